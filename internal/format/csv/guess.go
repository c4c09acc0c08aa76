package csv

import (
	"cmp"
	"fmt"
	"regexp"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format/internal/cell"
)

// reading is a set of ways to read a value other than as text.
type reading uint8

const (
	asBool reading = 1 << iota
	asPointNumber
	asCommaNumber
	asDayFirst
	asMonthFirst

	asNumber    = asPointNumber | asCommaNumber
	asTime      = asDayFirst | asMonthFirst
	allReadings = asBool | asNumber | asTime
)

// guess gathers what a column's values have in common. Its type is decided only after the last of them.
type guess struct {
	filled  int     // fields that are not empty, or are quoted
	text    bool    // some field is not empty
	typed   bool    // some value has a reading, and is not NaN or infinite
	left    reading // the readings that fit every value so far
	floats  reading // those under which a number is not an integer
	grouped reading // those under which a number has thousands separators
	inexact bool    // an integer has no equal float64
	twoWays example // the first value whose meaning depends on the reading
	misfit  example // the first value that none of the readings fitted
}

type example struct {
	line int
	text string
}

func (e example) String() string { return fmt.Sprintf("%.40q on line %d", e.text, e.line) }

// add takes in a value that is trimmed and not empty. One that does not fit makes a new column text. If
// the table has given the column a type, it is passed over instead, so that the others keep their meaning.
func (g *guess) add(text []byte, line int, known column.Type, o *Options) {
	fit := g.readings(text, g.left, o)
	if fit == 0 && g.misfit.line == 0 {
		g.misfit = example{line, string(text[:min(len(text), 200)])}
	}
	if fit != 0 || known == 0 {
		g.left = fit
	}
	if g.twoWays.line == 0 && g.twoWays.text != "" {
		g.twoWays.line = line
	}
}

// expects reports whether text is a plain number like those before it, so that add would change nothing. It takes a third of the time.
func (g *guess) expects(text []byte) bool {
	if !g.typed || g.left&^asNumber != 0 || len(text) > cell.FloatDigits {
		return false
	}
	whole := countDigits(text)
	switch {
	case whole == 0, whole > 1 && text[0] == '0':
		return false
	case whole == len(text):
		return true
	}
	fraction := text[whole+1:]
	return g.left == asPointNumber && g.floats&asPointNumber != 0 && g.twoWays.line > 0 &&
		text[whole] == '.' && len(fraction) > 0 && countDigits(fraction) == len(fraction)
}

// readings returns those of the candidates that fit text.
func (g *guess) readings(text []byte, candidates reading, o *Options) (fit reading) {
	for as := asPointNumber; as <= asCommaNumber; as <<= 1 {
		if candidates&as == 0 {
			continue
		}
		x, ok := parseNumber(text, as.mark())
		if !ok {
			continue
		}
		if !x.marked { // then the mark makes no difference
			g.addNumber(x, asNumber)
			return candidates & asNumber
		}
		fit |= as
		g.addNumber(x, as)
		g.noteTwoWays(text)
	}
	if fit != 0 {
		return fit
	}
	if candidates&asNumber != 0 {
		if _, ok := parseNonFinite(text); ok {
			g.floats = asNumber
			return candidates & asNumber
		}
	}
	if _, ok := parseBool(text); ok && candidates&asBool != 0 {
		g.typed = true
		return asBool
	}
	if candidates&asTime == 0 {
		return 0
	}
	dayFirst, ok := o.parseTime(text, asDayFirst)
	if ok {
		fit = asDayFirst
	}
	if ok && countDigits(text) == 4 { // the year comes first
		fit = asTime
	} else if monthFirst, ok := o.parseTime(text, asMonthFirst); ok {
		if fit |= asMonthFirst; monthFirst != dayFirst {
			g.noteTwoWays(text)
		}
	}
	g.typed = g.typed || candidates&fit != 0
	return candidates & fit
}

func (g *guess) addNumber(x number, as reading) {
	g.typed = true
	if x.Type == column.Float64 {
		g.floats |= as
	} else if f := float64(x.Int); f >= 1<<63 || int64(f) != x.Int {
		g.inexact = true
	}
	if x.grouped {
		g.grouped |= as
	}
}

func (g *guess) noteTwoWays(text []byte) {
	if g.twoWays.text == "" {
		g.twoWays.text = string(text)
	}
}

func (r reading) mark() byte {
	if r == asCommaNumber {
		return ','
	}
	return '.'
}

// parseTime reads a time. A date with dots has the day first, as it does nearly everywhere, unless the options say otherwise.
func (o *Options) parseTime(text []byte, as reading) (micros int64, ok bool) {
	if lead := countDigits(text); lead <= 2 && lead < len(text) && text[lead] == '.' {
		as = dateOrders[o.Dates]
	}
	if as == asMonthFirst {
		return column.ParseTime(text, o.Zone, column.MonthFirst)
	}
	return column.ParseTime(text, o.Zone, column.DayFirst)
}

// proves returns the one reading that this column's values leave, or zero.
// Outside files with semicolons, 1,2 is as likely a list as a number.
func (g *guess) proves(delimiter byte) reading {
	if g.left&(g.left-1) != 0 || g.left == asCommaNumber && delimiter != ';' && g.grouped&asCommaNumber == 0 {
		return 0
	}
	return g.left
}

// choose returns the reading of the column, or zero if that is in doubt. The file's notation is
// the decimal mark and the order of dates that its options give, or else that its columns prove.
func (g *guess) choose(notation reading, delimiter byte) reading {
	switch fit := g.left & notation; {
	case g.twoWays.text == "", g.proves(delimiter) != 0:
		return g.left & -g.left // all that are left agree, so take the first
	case fit != 0 && fit&(fit-1) == 0:
		return fit
	case g.left&^g.grouped&asPointNumber != 0 && delimiter != ';':
		return asPointNumber
	}
	return 0
}

func (g *guess) typeOf(as reading) column.Type {
	switch {
	case as == 0 || !g.typed || g.floats&as != 0 && g.inexact:
		return column.String
	case as == asBool:
		return column.Bool
	case as&asTime != 0:
		return column.Timestamp
	case g.floats&as != 0:
		return column.Float64
	}
	return column.Int64
}

// amount matches a number that has a currency or a unit beside it.
var amount = regexp.MustCompile(`^(-?\p{Sc} ?-?\d[\d.,]*|-?\d[\d.,]*( ?[\p{Sc}%]| \S{1,4}))$`)

// decide gives each column its type. second is the file's second row of data, if it has one.
func (l *Layout) decide(guesses []guess, second []string) error {
	var proven reading
	for i := range guesses {
		proven |= guesses[i].proves(l.scanner.delimiter)
	}
	notation := cmp.Or(decimalMarks[l.Decimal], proven&asNumber) | cmp.Or(dateOrders[l.Dates], proven&asTime)
	for i := range guesses {
		p, g := &l.columns[i], &guesses[i]
		if g.filled == 0 || !g.text && l.allQuoted {
			if p.known == 0 && p.written != "" && l.Rows > 0 {
				l.note("column %q has no values, so it has no type yet and was left out", p.name)
			}
			continue
		}
		if p.name != p.written {
			l.note("column %d has no name of its own, so it is called %q", i+1, p.name)
		}
		p.reading, p.sparse = g.choose(notation, l.scanner.delimiter), column.MostlyNull(g.filled, l.Rows)
		p.typ = g.typeOf(p.reading)
		switch p.mixed = p.typ != column.String && g.misfit.line > 0; {
		case p.reading == 0 && g.left&asTime != 0:
			l.ambiguous("column %q: %s may have the day or the month first: use %s", p.name, g.twoWays, l.Syntax.either("dates", "dmy", "mdy"))
		case p.reading == 0 && g.left != 0:
			err := fmt.Errorf("column %q: %s depends on the decimal mark: use %s", p.name, g.twoWays, l.Syntax.either("decimal", "point", "comma"))
			if p.known != 0 && g.left&^g.grouped&asPointNumber != 0 {
				return err // it cannot stay text, since the table would take the point for a decimal mark
			}
			l.ambiguous("%v", err)
		case p.typ != column.String || p.known != 0:
		case g.left != 0 && g.inexact:
			l.note("column %q is text, since it has both fractions and integers that no float64 equals", p.name)
		case g.left == 0 && (g.typed || amount.MatchString(g.misfit.text) || i < len(second) && isTyped(second[i])):
			l.note("column %q is text because of %s", p.name, g.misfit)
		}
	}
	return nil
}
