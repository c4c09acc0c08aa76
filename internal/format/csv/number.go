package csv

import (
	"bytes"
	"encoding/binary"
	"math"
	"regexp"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format/internal/cell"
)

// number is a parsed number and how it was written.
type number struct {
	cell.Number
	marked  bool // it has a decimal mark or thousands separators
	grouped bool // it has the latter
}

// grouped matches a number with thousands separators, by its decimal mark. With spaces it needs a fraction, or it may be a phone number.
var grouped = map[byte]*regexp.Regexp{
	'.': regexp.MustCompile(`^-?\d{1,3}(((,\d{3})+|(['’\x{a0}\x{202f}]\d{3})+)(\.\d+)?|( \d{3})+\.\d+)$`),
	',': regexp.MustCompile(`^-?\d{1,3}((\.\d{3}){1,2}|(['’\x{a0}\x{202f}]\d{3})+|([.'’\x{a0}\x{202f} ]\d{3})+,\d+)$`), // three points make an IP address
}

// parseNumber reads a number with the given decimal mark. It refuses what only looks
// like one: leading zeros, a plus sign as in phone numbers, and digits that no type holds.
func parseNumber(b []byte, mark byte) (x number, ok bool) {
	n := 0
	if x.Number, n = cell.ScanNumber(b); n == len(b) && x.Type == column.Int64 {
		return x, true
	}
	if n != len(b) || mark != '.' {
		var buf [64]byte
		if b, x.grouped = standardize(buf[:0], b, mark); b == nil {
			return x, false
		}
		if x.Number, n = cell.ScanNumber(b); n != len(b) {
			return x, false
		}
	}
	x.marked = x.grouped || slices.Contains(b, '.')
	return x, x.Type == column.Int64 || x.Type == column.Float64 && (x.marked || !isCode(b))
}

// isCode reports whether a number without a point is such as 12e45: more likely hex than an exponent.
func isCode(b []byte) bool {
	e := bytes.IndexAny(b, "eE")
	return e > 1 && b[0] != '-' && isDigit(b[e+1])
}

// standardize appends b in JSON's notation, or returns nil.
func standardize(dst, b []byte, mark byte) (_ []byte, isGrouped bool) {
	if hasPrefix(b, "−") {
		b = append([]byte("-"), b[len("−"):]...)
	}
	for i, c := range b {
		switch {
		case c == mark && (i == 0 || b[i-1] == '-' && i == 1):
			dst = append(dst, "0."...)
		case c == mark:
			dst = append(dst, '.')
		case isDigit(c), c == '-', c == '+', c|0x20 == 'e':
			dst = append(dst, c)
		case !isGrouped && (i == 0 || i > 4 || !grouped[mark].Match(b)):
			return nil, false
		default:
			isGrouped = true
		}
	}
	return dst, isGrouped
}

// parseNonFinite reads NaN and the infinities as programs print them.
func parseNonFinite(b []byte) (float64, bool) {
	switch string(b) {
	case "NaN", "nan":
		return math.NaN(), true
	case "Infinity", "+Infinity", "infinity", "Inf", "+Inf", "inf":
		return math.Inf(1), true
	case "-Infinity", "-infinity", "-Inf", "-inf":
		return math.Inf(-1), true
	}
	return 0, false
}

func parseBool(b []byte) (x, ok bool) {
	const lower = 0x20
	x = len(b) == 4 && b[0]|lower == 't' && b[1]|lower == 'r' && b[2]|lower == 'u' && b[3]|lower == 'e'
	return x, x || len(b) == 5 && bytes.EqualFold(b, []byte("false"))
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// countDigits returns how many digits b starts with. Like cell.ScanNumber, it reads into b's spare capacity.
func countDigits(b []byte) (n int) {
	for ; n < len(b) && n+8 <= cap(b); n += 8 {
		if found := cell.NotDigit(binary.LittleEndian.Uint64(b[n : n+8])); found != 0 {
			return min(n+cell.First(found), len(b))
		}
	}
	for n < len(b) && isDigit(b[n]) {
		n++
	}
	return min(n, len(b))
}

func hasPrefix(b []byte, prefix string) bool {
	return len(b) >= len(prefix) && string(b[:len(prefix)]) == prefix
}
