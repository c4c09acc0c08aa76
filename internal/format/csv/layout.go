// Package csv reads delimited text as people save it, and infers types without changing a value.
//
// It takes two passes. Survey reads the whole input to settle the delimiter, the header and
// each column's type; the Layout that it returns then reads the same input into batches.
// So no value is ever forced into a type that was guessed from earlier rows.
package csv

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format/internal/cell"
)

// Layout is how one file is to be read.
type Layout struct {
	Options
	Rows    int
	Notes   []string // what the user may want to know, such as why a column is text
	NotUTF8 bool     // the rows have bytes that a table stores as \xNN

	ambiguities  []string // what is ambiguous, each with the option that settles it
	scanner      scanner  // with the settings that split the file, and no input
	skip         int      // lines before the data
	required     int      // fields that a row must have
	padded       bool     // a space follows each delimiter
	quotedHeader bool
	allQuoted    bool // so "" is the file's only way to leave a value out
	columns      []plan
	whole        *block // all the rows, if they make one block, so that the first reader need not split them again
}

// plan is how one column is read.
type plan struct {
	name    string
	written string      // in the header
	known   column.Type // in the table
	typ     column.Type // zero if the column has no values
	reading reading
	mixed   bool // some values are not of typ, and go to the table as text
	sparse  bool
}

// maxRemarks keeps the notes and the ambiguities of a wide file readable.
const maxRemarks = 10

func (l *Layout) note(format string, args ...any) {
	if len(l.Notes) < maxRemarks {
		l.Notes = append(l.Notes, fmt.Sprintf(format, args...))
	}
}

func (l *Layout) ambiguous(format string, args ...any) {
	if len(l.ambiguities) < maxRemarks {
		l.ambiguities = append(l.ambiguities, fmt.Sprintf(format, args...))
	}
}

// Survey checks all of a file and decides how to read it. Each call of open gives the file's text from its start,
// without a byte-order mark. known gives a column's type in the table, or zero. One that is string or json keeps its text exactly.
func Survey(open func() (io.Reader, error), o Options, known func(name string) column.Type) (*Layout, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	l, err := survey(open, o, known)
	if err != nil && l.mayLackQuoting() && !o.NoQuotes {
		o.NoQuotes = true
		if plain, plainErr := survey(open, o, known); plainErr == nil {
			plain.note("quotes were kept as text, since some do not enclose a field")
			l, err = plain, nil
		}
	}
	switch {
	case errors.Is(err, errQuote):
		return nil, fmt.Errorf("%w; if quotes are plain text, use %s", err, o.Syntax.Option("no-quotes", ""))
	case err != nil:
		return nil, err
	case o.Strict && len(l.ambiguities) > 0:
		return nil, fmt.Errorf("%s (%s takes the file as it stands)", strings.Join(l.ambiguities, "; "), o.Syntax.Option("as-is", ""))
	}
	l.Notes = append(l.ambiguities, l.Notes...)
	return l, nil
}

// mayLackQuoting reports whether the file is TSV or a log with a #Fields: line. Many programs
// write those with no quoting at all, which shows only where a value starts with a quote.
func (l *Layout) mayLackQuoting() bool {
	return l.scanner.delimiter == '\t' && !l.quotedHeader || l.scanner.names != nil
}

var totals = regexp.MustCompile(`(?i)^\s*((grand )?totals?|sum):?\s*$`)

func survey(open func() (io.Reader, error), o Options, known func(string) column.Type) (*Layout, error) {
	r, err := open()
	l, s := &Layout{Options: o, allQuoted: true}, &scanner{in: cell.Window{Source: r}, noQuotes: o.NoQuotes}
	if err == nil {
		err = l.readHeader(s)
	}
	l.skip, l.scanner = s.lines, scanner{delimiter: s.delimiter, ends: s.ends, noQuotes: s.noQuotes, names: s.names}
	if errors.Is(err, io.EOF) {
		return l, nil
	} else if err != nil {
		return l, err
	}
	guesses, err := l.startGuesses(known)
	if err == nil {
		err = s.fillTo(blockBytes)
	}
	if err != nil {
		return l, err
	}
	sample := s.sample(s.delimiter, 3)
	l.checkUnits(sample)
	var second []string
	if len(sample) > 1 {
		second = sample[1].cells()
	}
	if err := l.surveyRows(s, guesses); err != nil {
		return l, err
	}
	return l, l.decide(guesses, second)
}

// surveyRows checks the rows of data, and gives their values to the guesses.
func (l *Layout) surveyRows(s *scanner, guesses []guess) error {
	b, check := blocks.Get().(*block), l.checkRow
	var last example // the last row's first field
	for whole := true; ; whole = false {
		if err := l.nextBlock(s, b, check); errors.Is(err, io.EOF) {
			b.release()
			break
		} else if err != nil {
			return err
		}
		if !l.NotUTF8 && !utf8.Valid(b.raw()) {
			for _, row := range b.rows {
				l.checkEncoding(b.data[row.from:row.to], row.line)
			}
		}
		for i := range guesses {
			l.surveyColumn(b, i, &guesses[i])
		}
		n := len(b.rows)
		l.Rows, last = l.Rows+n, example{b.rows[n-1].line, string(b.text(b.fields[(n-1)*b.width]))}
		if whole && s.in.EOF && s.in.At == len(s.in.Data) {
			l.whole = b
			break
		}
	}
	if l.Rows > 1 && totals.MatchString(last.text) {
		l.ambiguous("the last row, on line %d, looks like totals and not data: remove it", last.line)
	}
	return nil
}

func (l *Layout) surveyColumn(b *block, col int, g *guess) {
	filled, quoted, hasText, known := 0, 0, false, l.columns[col].known
	for row := range b.rows {
		f := b.fields[row*b.width+col]
		if f.quoted {
			quoted++
		} else if f.empty() {
			continue
		}
		if filled, hasText = filled+1, hasText || !f.empty(); g.left == 0 || g.expects(b.data[f.from:f.to]) {
			continue
		}
		if text := trim(b.text(f)); len(text) > 0 {
			g.add(text, b.rows[row].line, known, &l.Options)
		}
	}
	g.filled, g.text, l.allQuoted = g.filled+filled, g.text || hasText, l.allQuoted && quoted == len(b.rows)
}

// startGuesses looks the columns up in the table, and gives each the readings that it may have.
func (l *Layout) startGuesses(known func(string) column.Type) ([]guess, error) {
	text := map[string]column.Type{}
	for _, name := range l.Text {
		if text[column.Fold(name)] = column.String; !l.Has(name) {
			return nil, fmt.Errorf("%s names no column of the file", l.Syntax.Option("text", name))
		}
	}
	guesses := make([]guess, len(l.columns))
	for i := range l.columns {
		p := &l.columns[i]
		switch p.known = cmp.Or(text[column.Fold(p.name)], known(p.name)); p.known {
		case column.String, column.JSON:
		case column.Bool: // 0 and 1 stay text, which a declared bool column takes
			guesses[i].left = asBool
		default:
			guesses[i].left = allReadings
		}
	}
	return guesses, nil
}

// Has reports whether the file has a column of that name, even one with no values.
func (l *Layout) Has(name string) bool {
	return slices.ContainsFunc(l.columns, func(p plan) bool { return strings.EqualFold(p.name, name) })
}

// checkUnits looks for a second header: a first row with no data, whose words stand over the data in the next.
func (l *Layout) checkUnits(rows []sampleRow) {
	if len(rows) < 3 || rows[0].hasData() {
		return
	}
	var words []string
	first, second := rows[0].cells(), rows[1].cells()
	for i, text := range first[:min(len(first), len(second))] {
		if text != "" && isData(second[i]) && !slices.Contains(l.Nulls, text) {
			words = append(words, text)
		}
	}
	unnamed := slices.ContainsFunc(l.columns[:l.required], func(p plan) bool { return p.written == "" })
	if len(words) > 1 || len(words) == 1 && (unnamed || first[0] == "") {
		l.ambiguous("line %d, with %.40q, looks like names or units and not data: remove it, make it the header with %s, or use %s", rows[0].line,
			words[0], l.Syntax.Option("header-line", fmt.Sprint(rows[0].line)), l.Syntax.Option("null", words[0]))
	}
}

// checkRow looks for what would make a row something other than it seems.
func (l *Layout) checkRow(s *scanner) error {
	if len(s.fields) > 1 && slices.EqualFunc(s.fields, l.columns, func(f field, p plan) bool {
		return string(trim(bytes.TrimPrefix(s.text(f), []byte("\ufeff")))) == p.written
	}) {
		l.ambiguous("line %d repeats the header: remove it, or load the joined files one by one", s.row.line)
	}
	if s.lines > s.row.line && l.mayLackQuoting() && len(l.columns) > 1 && !slices.ContainsFunc(bytes.FieldsFunc(s.raw(), isLineEnd),
		func(line []byte) bool { return bytes.Count(line, []byte{s.delimiter}) != len(l.columns)-1 }) {
		return fmt.Errorf("%w: it would make one value of lines that are each a whole row", errQuote)
	}
	for i := 0; i < len(s.fields) && len(s.raw()) > column.MaxValueBytes; i++ {
		if len(s.text(s.fields[i])) > column.MaxValueBytes {
			return fmt.Errorf("the value of %q is %w of %d bytes", l.columns[i].name, column.ErrLimit, column.MaxValueBytes)
		}
	}
	return nil
}

func isLineEnd(c rune) bool { return c == '\n' || c == '\r' }

func (l *Layout) checkEncoding(row []byte, line int) {
	if !l.NotUTF8 && !utf8.Valid(row) {
		l.NotUTF8 = true
		advice := l.Syntax.Option("encoding", "windows-1252")
		if l.Syntax == Query {
			advice += " or a charset in Content-Type"
		}
		l.ambiguous("line %d is not UTF-8: name the file's encoding, as with %s", line, advice)
	}
}
