package json

import "github.com/hotfootdb/hotfoot/column"

// arrayNesting bounds the values of SplitArray, which are not stored and so may be deeper than a column's.
const arrayNesting = 10_000

// SplitArray appends the values of an array that has no white space between them, and reports whether text is one.
func SplitArray(values [][]byte, text []byte) ([][]byte, bool) {
	var c checker
	for i, before := 0, byte('['); is(text, i, before); before = ',' {
		end, err := c.value(text, i+1, column.MaxNesting-arrayNesting)
		if err != nil {
			return values, string(text) == "[]"
		}
		if values, i = append(values, text[i+1:end]), end; string(text[i:]) == "]" {
			return values, true
		}
	}
	return values, false
}

// AppendText appends the contents of a valid string, or any other value as it is.
func AppendText(dst, value []byte) []byte {
	if value[0] != '"' {
		return append(dst, value...)
	}
	return appendUnescaped(dst, value[1:len(value)-1])
}
