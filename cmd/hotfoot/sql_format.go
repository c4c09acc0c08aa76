package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/mattn/go-runewidth"

	rowjson "github.com/hotfootdb/hotfoot/internal/format/json"
	"github.com/hotfootdb/hotfoot/internal/query/jsonrows"
)

// sqlFormats print a result. Each returns what ended it, which is io.EOF if it is whole.
var sqlFormats = map[string]func(*sqlClient, *bufio.Writer, *jsonrows.Reader) error{
	"table": (*sqlClient).printTable, "csv": (*sqlClient).printCSV, "jsonl": (*sqlClient).printJSONLines,
}

// cellText returns a string's contents, or any other value as JSON.
func cellText(value []byte) string { return string(rowjson.AppendText(nil, value)) }

var numericType = regexp.MustCompile(`^(U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|FLOAT|REAL|DOUBLE|DECIMAL\([\d,]+\))$`)

const (
	// measuredRows are held back to find a table's widths. A later value that is wider pushes its row out.
	measuredRows = 1000
	// widestColumn keeps one long value from padding every other row. No value is cut.
	widestColumn = 80
)

func (c *sqlClient) printTable(out *bufio.Writer, rows *jsonrows.Reader) error {
	columns := rows.Columns
	if last := columns[len(columns)-1].Name; last == "explain_value" || last == "Query Plan" {
		return printPlan(out, rows)
	}
	t := textTable{out: out, widths: make([]int, len(columns)), right: make([]bool, len(columns))}
	header := make([]string, len(columns))
	for i, column := range columns {
		header[i], t.right[i] = harmless(column.Name), numericType.MatchString(column.Type)
	}
	t.hold(header)
	for count := 0; ; count++ {
		row, err := rows.Next()
		if err != nil {
			t.release()
			if errors.Is(err, io.EOF) {
				fmt.Fprintf(out, "(%s, %s)\n", counted(int64(count), "row"), rows.Elapsed)
			}
			return err
		}
		cells := make([]string, len(row))
		for i, value := range row {
			if cells[i] = harmless(cellText(value)); value[0] == 'n' {
				cells[i] = "NULL"
			}
		}
		if !t.released {
			t.hold(cells)
		} else if err := t.print(cells); err != nil {
			return err
		}
	}
}

// textTable prints aligned rows, the first of which is the header.
type textTable struct {
	out      *bufio.Writer
	widths   []int
	right    []bool
	held     [][]string
	released bool
}

func (t *textTable) hold(cells []string) {
	for i, cell := range cells {
		t.widths[i] = max(t.widths[i], min(runewidth.StringWidth(cell), widestColumn))
	}
	if t.held = append(t.held, cells); len(t.held) > measuredRows {
		t.release()
	}
}

// release prints the rows held. A failure to write stays in t.out, and shows at the next print or flush.
func (t *textTable) release() {
	for i, cells := range t.held {
		_ = t.print(cells)
		if i == 0 {
			rule := make([]string, len(cells))
			for c, width := range t.widths {
				rule[c] = strings.Repeat("-", width)
			}
			_ = t.print(rule)
		}
	}
	t.held, t.released = nil, true
}

func (t *textTable) print(cells []string) error {
	padded := make([]string, len(cells))
	for i, cell := range cells {
		if t.right[i] {
			cell = runewidth.FillLeft(cell, t.widths[i])
		} else if i < len(cells)-1 {
			cell = runewidth.FillRight(cell, t.widths[i])
		}
		padded[i] = cell
	}
	_, err := t.out.WriteString(strings.Join(padded, "  ") + "\n")
	return err
}

// printPlan prints the drawing that EXPLAIN returns, with its line breaks.
func printPlan(out *bufio.Writer, rows *jsonrows.Reader) error {
	for {
		row, err := rows.Next()
		if err != nil {
			return err
		}
		for line := range strings.Lines(cellText(row[len(row)-1])) {
			fmt.Fprintln(out, harmless(strings.TrimSuffix(line, "\n")))
		}
	}
}

// printCSV writes a null as nothing and an empty string as "", which encoding/csv cannot.
func (c *sqlClient) printCSV(out *bufio.Writer, rows *jsonrows.Reader) error {
	var line, text []byte
	numeric := make([]bool, len(rows.Columns))
	for i, column := range rows.Columns {
		line, numeric[i] = append(c.appendField(line, []byte(column.Name)), ','), numericType.MatchString(column.Type)
	}
	for {
		line[len(line)-1] = '\n'
		if _, err := out.Write(line); err != nil {
			return err
		}
		row, err := rows.Next()
		if err != nil {
			return err
		}
		line = line[:0]
		for i, value := range row {
			switch {
			case value[0] == 'n':
			case numeric[i]:
				line = rowjson.AppendText(line, value)
			default:
				text = rowjson.AppendText(text[:0], value)
				line = c.appendField(line, text)
			}
			line = append(line, ',')
		}
	}
}

var (
	formulaStart = regexp.MustCompile(`^(?:[\t\r\n]|[\s\p{Z}]*[-=+@＝＋－＠])`)
	signedNumber = regexp.MustCompile(`^[-+]\d+(\.\d+)?([eE][-+]?\d+)?$`)
	needsQuotes  = [256]bool{',': true, ';': true, '\t': true, '"': true, '\r': true, '\n': true}
)

func (c *sqlClient) appendField(line, text []byte) []byte {
	plain := len(text) > 0 && '-' < text[0] && text[0] <= '~' && text[0] != '=' && text[0] != '@' // which spares most text the expressions
	if !c.exact && !plain && formulaStart.Match(text) && !signedNumber.Match(text) {
		text = append([]byte("'"), text...)
	}
	if c.terminal {
		text = []byte(harmless(string(text)))
	}
	if len(text) > 0 && len(bytes.TrimSpace(text)) == len(text) && !slices.ContainsFunc(text, func(b byte) bool { return needsQuotes[b] }) {
		return append(line, text...)
	}
	for part := range bytes.SplitAfterSeq(text, []byte(`"`)) { // the quote before each part opens the field, or doubles the last part's
		line = append(append(line, '"'), part...)
	}
	return append(line, '"')
}

// printJSONLines writes an object for each row. A JSON column is embedded, and a repeated name gets a number.
func (c *sqlClient) printJSONLines(out *bufio.Writer, rows *jsonrows.Reader) error {
	keys, taken := make([][]byte, len(rows.Columns)), map[string]bool{}
	for i, column := range rows.Columns {
		name := column.Name
		for n := 2; taken[name]; n++ {
			name = fmt.Sprintf("%s_%d", column.Name, n)
		}
		taken[name] = true
		quoted, _ := json.Marshal(name) // a string cannot fail
		keys[i] = fmt.Appendf(nil, "%c%s:", "{,"[min(i, 1)], quoted)
	}
	var line bytes.Buffer
	for {
		row, err := rows.Next()
		if err != nil {
			return err
		}
		line.Reset()
		for i, value := range row {
			line.Write(keys[i])
			if rows.Columns[i].Type != "JSON" || json.Compact(&line, rowjson.AppendText(nil, value)) != nil {
				line.Write(value)
			}
		}
		_, _ = out.WriteString(harmlessJSON(line.String())) // out keeps a failure
		if _, err := out.WriteString("}\n"); err != nil {
			return err
		}
	}
}
