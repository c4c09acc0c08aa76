package cell

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/hotfootdb/hotfoot/column"
)

// Number is an Int64 for an integer and the nearest Float64 for another number. Its
// type is String if it is out of that type's range, since only its digits then hold it.
type Number struct {
	Type  column.Type
	Int   int64
	Float float64
}

var powersOfTen = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// ScanNumber reads a number in JSON's grammar from the start of b and returns
// its length, which is zero if there is none.
func ScanNumber(b []byte) (Number, int) {
	start, sign := 0, 1.0
	if len(b) > 0 && b[0] == '-' {
		start, sign = 1, -1
	}
	mantissa, end := scanDigits(b, start, 0)
	digits, decimals := end-start, 0
	if digits == 0 || digits > 1 && b[start] == '0' {
		return Number{}, 0
	}
	if end < len(b) && b[end] == '.' {
		point := end
		mantissa, end = scanDigits(b, point+1, mantissa)
		if decimals = end - point - 1; decimals == 0 {
			return Number{}, 0
		}
	}
	if end < len(b) && b[end]|0x20 == 'e' {
		from := end + 1
		if from < len(b) && (b[from] == '+' || b[from] == '-') {
			from++
		}
		if _, end = scanDigits(b, from, 0); end == from {
			return Number{}, 0
		}
		return longFloat(b[:end]), end
	}
	switch {
	case decimals == 0 && (mantissa != 0 || start == 0 || digits > 1):
		if digits > 19 || mantissa > math.MaxInt64+uint64(start) {
			return Number{Type: column.String}, end
		}
		return Number{Type: column.Int64, Int: int64(mantissa) * int64(sign)}, end
	case digits+decimals <= FloatDigits: // both operands are exact, so the quotient is rounded correctly
		return Number{Type: column.Float64, Float: sign * float64(int64(mantissa)) / powersOfTen[decimals]}, end
	}
	return longFloat(b[:end]), end
}

var wholePowers = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// scanDigits adds the digits at b[i:] to x, which wraps after 19 of them. It takes eight bytes at a
// time, where b has the capacity, since a branch on each would be mispredicted for most numbers.
func scanDigits(b []byte, i int, x uint64) (uint64, int) {
	for i+8 <= cap(b) {
		word := binary.LittleEndian.Uint64(b[i : i+8])
		n := min(First(NotDigit(word)), len(b)-i)
		word = (word ^ Ones*'0') << uint(64-8*n)
		word = (word*10 + word>>8) & 0x00ff00ff00ff00ff
		word = (word*100 + word>>16) & 0x0000ffff0000ffff
		if x, i = x*wholePowers[n]+(word*10000+word>>32)&0xffffffff, i+n; n < 8 {
			return x, i
		}
	}
	for ; i < len(b) && b[i]-'0' <= 9; i++ {
		x = x*10 + uint64(b[i]-'0')
	}
	return x, i
}

// longFloat gives the nearest float64, unless the number is out of the range of all of them.
func longFloat(text []byte) Number {
	x, err := strconv.ParseFloat(string(text), 64)
	if err != nil || x == 0 && !isZero(text) {
		return Number{Type: column.String}
	}
	return Number{Type: column.Float64, Float: x}
}

func isZero(number []byte) bool {
	rest := bytes.TrimLeft(number, "-0.")
	return len(rest) == 0 || rest[0]|0x20 == 'e'
}
