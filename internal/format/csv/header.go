package csv

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hotfootdb/hotfoot/column"
)

var (
	// excelHint is the line with which a file may tell Excel its delimiter.
	excelHint = regexp.MustCompile(`^"?sep=([[:ascii:]])"?[\r\n]`)
	// fieldsLine names the columns in the W3C's log format and in Zeek's.
	fieldsLine = regexp.MustCompile(`(?i)^#fields(?::|\t)(.*)`)
)

// readHeader settles the delimiter and the columns' names, and moves s to the first row of data.
func (l *Layout) readHeader(s *scanner) error {
	if err := s.fillTo(sampleBytes); err != nil {
		return err
	}
	skip := l.HeaderLine - 1
	if hint := excelHint.FindSubmatch(s.in.Data); hint != nil {
		l.Delimiter, skip = cmp.Or(l.Delimiter, hint[1][0]), max(skip, 1)
	}
	if err := s.skipLines(skip); err != nil {
		return err
	}
	if err := s.fillTo(sampleBytes); err != nil {
		return err
	}
	top := *s
	comments := s.passComments()
	for _, comment := range comments {
		if names := fieldNames(comment); names != nil {
			*s = top
			s.noQuotes = s.noQuotes || strings.HasPrefix(comment, "#fields\t") // Zeek's form, which has no quoting
			return l.useFields(s, names)
		}
	}
	told := l.HeaderLine > 0 || len(l.Columns) > 0
	if told || s.in.At == len(s.in.Data) { // then # is part of the data
		*s, comments = top, nil
	}
	var rows []sampleRow
	if l.Delimiter == 0 {
		l.Delimiter, rows = l.findDelimiter(s)
	} else if !told {
		rows = s.sample(l.Delimiter, sampleRows)
	}
	if s.setDelimiter(l.Delimiter); len(l.Columns) > 0 && l.HeaderLine == 0 {
		return l.name(l.Columns)
	}
	if !told && len(rows) > 0 {
		at := findHeader(rows)
		line := rows[at].line
		if at > 0 {
			l.note("the header is on line %d; the lines above it were left out", line)
		} else {
			line -= l.headerInComments(comments, rows)
		}
		*s = top
		if err := s.skipLines(line - 1); err != nil {
			return err
		}
	}
	s.setDelimiter(l.Delimiter)
	if err := s.next(); err != nil {
		return err
	}
	if s.dropPadding(); len(l.Columns) > 0 {
		return l.name(l.Columns)
	}
	return l.name(l.headerNames(s))
}

// passComments moves past the lines in the window that are empty or start with #, and returns them.
func (s *scanner) passComments() (comments []string) {
	for {
		rest := s.in.Data[s.in.At:]
		end := bytes.IndexAny(rest, "\r\n")
		if end < 0 {
			end = len(rest)
		}
		if len(rest) == 0 || end > 0 && rest[0] != '#' {
			return comments
		}
		comments = append(comments, string(rest[:end]))
		s.passLineEnd(s.in.At + end)
	}
}

// headerInComments returns how many of the last lines that start with # are really the header, as #id,name is, and rows.
// Such a line has a name for each column, and either stands above data or is not spaced like a sentence.
func (l *Layout) headerInComments(comments []string, rows []sampleRow) (n int) {
	for _, line := range slices.Backward(comments) {
		names := strings.Split(line, string(l.Delimiter))
		width, filled := len(names), len(slices.DeleteFunc(names, func(name string) bool { return name == "" }))
		prose := width == 1 || strings.HasPrefix(line, "# ") || strings.Contains(line, string(l.Delimiter)+" ")
		if line == "" || width != len(rows[0].fields) || filled < rows[0].filled() || prose && !rows[0].hasData() {
			break
		}
		n++
	}
	return n
}

// fieldNames returns the names in a #Fields: line, or nil for any other.
func fieldNames(line string) []string {
	match := fieldsLine.FindStringSubmatch(line)
	if match == nil {
		return nil
	}
	separator := " "
	if at := strings.IndexAny(strings.TrimSpace(match[1]), "\t,"); at >= 0 {
		separator = strings.TrimSpace(match[1])[at:][:1]
	}
	var names []string
	for name := range strings.SplitSeq(match[1], separator) {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// useFields sets up a log whose #Fields: line has the given names. In such logs, a dash is null.
func (l *Layout) useFields(s *scanner, names []string) error {
	s.names, l.Nulls = names, append(slices.Clip(l.Nulls), "-")
	for _, delimiter := range []byte("\t ,;|") {
		if l.Delimiter == 0 && s.try(delimiter).width == len(names) {
			l.Delimiter = delimiter
		}
	}
	usual := byte('\t') // for when most rows have another width, so that the error names the one at fault
	if len(names) > 1 && bytes.IndexByte(s.in.Data, usual) < 0 {
		usual = ' '
	}
	if s.setDelimiter(cmp.Or(l.Delimiter, usual)); len(l.Columns) > 0 {
		names = l.Columns
	}
	return l.name(names)
}

func (l *Layout) headerNames(s *scanner) (names []string) {
	l.checkEncoding(s.raw(), s.row.line)
	l.padded = slices.ContainsFunc(s.fields[1:], func(f field) bool { return !f.quoted })
	for i, f := range s.fields {
		names = append(names, string(column.AppendUTF8(nil, bytes.TrimSpace(s.text(f)))))
		l.padded = l.padded && (i == 0 || f.quoted || bytes.HasPrefix(s.text(f), []byte(" ")))
		l.quotedHeader = l.quotedHeader || f.quoted
	}
	if data := slices.IndexFunc(names, isData); data >= 0 && l.HeaderLine == 0 {
		l.ambiguous("line %d has the value %q where a column's name belongs: name the columns with %s, or give the header's line with %s",
			s.row.line, names[data], l.Syntax.Option("columns", "a,b,c"), l.Syntax.Option("header-line", "N"))
	}
	return names
}

// name makes a column for each name. As in any row, a repeated name becomes name__2. A missing one becomes column_N.
func (l *Layout) name(names []string) error {
	taken := map[string]bool{}
	for _, name := range names {
		taken[column.Fold(name)] = true
	}
	for i, name := range names {
		if strings.ContainsRune(name, 0) {
			return fmt.Errorf("this is not CSV in UTF-8: the header has NUL bytes; for UTF-16, use %s", l.Syntax.Option("encoding", "utf-16le"))
		}
		if len(name) > column.MaxNameBytes {
			return fmt.Errorf("the name of column %d, %.40q…, is %w of %d bytes", i+1, name, column.ErrLimit, column.MaxNameBytes)
		}
		if name != "" {
			l.required = i + 1
		}
		for n := i + 1; name == "" || name != names[i] && taken[column.Fold(name)]; n++ {
			name = fmt.Sprint("column_", n)
		}
		taken[column.Fold(name)] = true
		l.columns = append(l.columns, plan{name: name, written: names[i]})
	}
	return nil
}
