package json

// Scanner reads one JSON value a part at a time, for a caller that knows its shape. It allocates nothing per value.
type Scanner struct {
	in      []byte
	at      int
	scratch []byte
}

// NewScanner returns a scanner at the start of a value.
func NewScanner(in []byte) *Scanner { return &Scanner{in: in} }

// Peek returns the first byte of the next value, or zero at the end of the input.
func (s *Scanner) Peek() byte {
	if s.at = skipSpace(s.in, s.at); s.at < len(s.in) {
		return s.in[s.at]
	}
	return 0
}

// take passes a punctuation mark if it is next.
func (s *Scanner) take(mark byte) bool {
	if s.Peek() != mark {
		return false
	}
	s.at++
	return true
}

// Each reads an array or an object, whose first byte is opener. It calls item, which must read the value, for each
// value in it. The name is nil in an array, and otherwise valid until the value is read.
func (s *Scanner) Each(opener byte, item func(name []byte) error) (err error) {
	closer := opener + 2 // } and ] each lie two after their opener
	if !s.take(opener) {
		return unexpected(s.in, s.at, string(rune(opener)))
	}
	for first := true; !s.take(closer); first = false {
		if !first && !s.take(',') {
			return unexpected(s.in, s.at, "a comma or "+string(rune(closer)))
		}
		var name []byte
		if opener == '{' {
			if name, err = s.String(); err != nil {
				return err
			}
			if !s.take(':') {
				return unexpected(s.in, s.at, "a colon")
			}
		}
		if err := item(name); err != nil {
			return err
		}
	}
	return nil
}

// String reads a string, and returns its text, which is valid until the next value is read.
func (s *Scanner) String() ([]byte, error) {
	if s.Peek() != '"' {
		return nil, unexpected(s.in, s.at, "a string")
	}
	end, verbatim, err := scanString(s.in, s.at)
	if err != nil {
		return nil, err
	}
	text := s.in[s.at+1 : end-1]
	if s.at = end; !verbatim {
		s.scratch = appendUnescaped(s.scratch[:0], text)
		text = s.scratch
	}
	return text, nil
}

// Raw reads any value, and returns it without white space. That is valid until the next value is read.
func (s *Scanner) Raw() (text []byte, err error) {
	text, s.at, err = compact(&s.scratch, s.in, skipSpace(s.in, s.at))
	return text, err
}

// End returns an error unless only white space is left.
func (s *Scanner) End() error {
	if s.Peek(); s.at < len(s.in) {
		return unexpected(s.in, s.at, "the end of the JSON")
	}
	return nil
}
