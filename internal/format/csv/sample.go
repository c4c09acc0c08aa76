package csv

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// The delimiter and the header are found in a sample from the top of the file.
const (
	sampleBytes = 64 << 10
	sampleRows  = 100
)

// sampleRow is valid for as long as its scanner's window.
type sampleRow struct {
	window
	line   int
	fields []field
}

// sample returns up to n rows as split by a delimiter, and leaves s where it is. A line that does not parse is one field.
func (s scanner) sample(delimiter byte, n int) []sampleRow {
	s.fields, s.window = nil, window{data: s.in.Data} // its memory is the caller's
	rows := make([]sampleRow, 0, n)
	var fields []field
	for s.setDelimiter(delimiter); len(rows) < n; {
		line := s.lines + 1
		if err := s.split(); err != nil {
			end := bytes.IndexAny(s.in.Data[s.in.At:], "\r\n")
			if errors.Is(err, errShort) || end < 0 {
				break
			}
			s.fields = append(s.fields[:0], field{from: uint32(s.in.At), to: uint32(s.in.At + end)})
			s.passLineEnd(s.in.At + end)
		}
		if s.isRow() {
			s.dropPadding()
			if fields == nil {
				fields = make([]field, 0, min(n*len(s.fields), len(s.in.Data)))
			}
			fields = append(fields, s.fields...)
			rows = append(rows, sampleRow{s.window, line, fields[len(fields)-len(s.fields):]})
		}
	}
	return rows
}

// cells returns the row's values, trimmed.
func (r sampleRow) cells() []string {
	cells := make([]string, len(r.fields))
	for i, f := range r.fields {
		cells[i] = string(trim(r.text(f)))
	}
	return cells
}

// split says how well a delimiter splits the sample.
type split struct {
	delimiter   byte
	sample      []sampleRow // nil if the delimiter is not in the window
	rows, width int         // the most rows that have one number of fields, and that number
	even        bool        // every row has that number, and no quote is left in the first
}

func (s *scanner) try(delimiter byte) split {
	best := split{delimiter: delimiter}
	if bytes.IndexByte(s.in.Data[s.in.At:], delimiter) < 0 {
		return best
	}
	rows, widths := s.sample(delimiter, sampleRows), map[int]int{}
	for _, row := range rows {
		width := len(row.fields)
		widths[width]++
		// A delimiter that misses the first row and most others is text in a file of one column.
		if n := widths[width]; width > 1 && (len(rows[0].fields) > 1 || n > 1 && 2*n >= len(rows)) && cmp.Or(n-best.rows, width-best.width) > 0 {
			best.rows, best.width = n, width
		}
	}
	best.sample, best.even = rows, best.rows > 0 && best.rows == len(rows) && !strings.Contains(strings.Join(rows[0].cells(), ""), `"`)
	return best
}

// findDelimiter returns the usual delimiter that gives the most rows one and the same number of fields.
// One that is often mere text, such as a space, is only suggested. It also returns the sample, as split by that.
func (l *Layout) findDelimiter(s *scanner) (byte, []sampleRow) {
	best := split{delimiter: ','}
	for _, delimiter := range []byte("\t;,|") {
		c := s.try(delimiter)
		if !best.even && (c.even || cmp.Or(c.rows-best.rows, c.width-best.width) > 0) {
			best = c
		} else if c.even && c.rows > 1 && best.delimiter != '\t' { // a tab is hardly ever mere text
			l.ambiguous("both %q and %q split every row evenly: use %s",
				best.delimiter, delimiter, l.Syntax.either("delimiter", string(best.delimiter), string(delimiter)))
		}
	}
	rows := best.sample
	if rows == nil {
		rows = s.sample(best.delimiter, sampleRows)
	}
	if best.even || len(rows) < 2 || rows[1].hasData() {
		return best.delimiter, rows
	}
	for _, delimiter := range []byte(" :^~") {
		if s.try(delimiter).even {
			l.ambiguous("the fields seem to be separated by %q: use %s", delimiter, l.Syntax.Option("delimiter", string(delimiter)))
			break
		}
	}
	return best.delimiter, rows
}

// findHeader returns the index of the header among rows: the first row, unless that is a title and the row after the titles
// clearly is a header. A title has fewer fields than most rows have values, fills at most half of them, or holds data.
func findHeader(rows []sampleRow) int {
	counts := make([]int, len(rows))
	for i, row := range rows {
		counts[i] = row.filled()
	}
	usual := slices.Sorted(slices.Values(counts))[len(rows)/2]
	apart := func(i int) bool { return i < len(rows) && rows[i].line > rows[i-1].line+1 }
	for i, row := range rows {
		sparse := 2*counts[i] <= usual && row.isFilled(row.fields[0]) // a data frame's index has no name
		switch data := row.hasData(); {
		case sparse, len(row.fields) < usual, counts[i] < usual && (data || apart(i+1)), data && apart(i+1):
		case i > 0 && !data && (apart(i) || i+1 < len(rows) && rows[i+1].hasData()):
			return i
		default:
			return 0
		}
	}
	return 0
}

func (r sampleRow) filled() (n int) {
	for _, f := range r.fields {
		if r.isFilled(f) {
			n++
		}
	}
	return n
}

func (r sampleRow) hasData() bool { return slices.ContainsFunc(r.cells(), isData) }

var year = regexp.MustCompile(`^(19|20)\d\d$`)

// isData reports whether text is unlikely to be a column's name: a boolean, a time, or a number other than a year.
func isData(text string) bool { return isTyped(text) && !year.MatchString(text) }

func isTyped(text string) bool {
	_, word := parseNonFinite([]byte(text))
	return text != "" && !word && new(guess).readings([]byte(text), allReadings, &Options{}) != 0
}
