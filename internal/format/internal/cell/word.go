package cell

import "math/bits"

// The parsers search text eight bytes at a time, as a little-endian word. A search sets the high bit of
// the first byte that matches, and of none before it. Those after it mean nothing.
const (
	Ones  = 0x0101010101010101
	Highs = 0x8080808080808080
)

// Below searches a word for a byte that is less than c, which is ASCII.
func Below(word uint64, c byte) uint64 { return (word - Ones*uint64(c)) &^ word & Highs }

// Equal searches a word for c.
func Equal(word uint64, c byte) uint64 { return Below(word^Ones*uint64(c), 1) }

// NotDigit searches a word for a byte that is not a digit.
func NotDigit(word uint64) uint64 {
	word ^= Ones * '0'
	return (word + Ones*(0x80-10) | word) & Highs
}

// First returns the place of the byte that any of some searches has found, or 8.
func First(found uint64) int { return bits.TrailingZeros64(found) >> 3 }
