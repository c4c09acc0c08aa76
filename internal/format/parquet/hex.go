package parquet

import (
	"encoding/binary"

	"github.com/hotfootdb/hotfoot/internal/format/internal/cell"
)

// hexTable describes the Huffman code that gives each hex digit its own value in four bits, as RFC 8878
// lays it out in section 4.2.1.1: the number of weights, and then four bits for each byte before the last digit.
var hexTable = func() []byte {
	table := make([]byte, 1+'f'/2)
	table[0] = 127 + 'f'
	for _, c := range "0123456789abcde" {
		table[1+c/2] |= 0x10 >> (c % 2 * 4)
	}
	return table
}()

// appendHexCode appends what huff0.Compress4X would, if a block is lower-case hex digits, as trace ids and hashes
// are. With the code known it takes eight at a time. Decimal digits alone are left to huff0, which does better on them.
func appendHexCode(dst, block []byte) (_ []byte, ok bool) {
	const streams = 4
	if len(block)%(8*streams) != 0 {
		return dst, false
	}
	dst = append(dst, hexTable...)
	each := len(block) / streams
	for range streams - 1 {
		dst = binary.LittleEndian.AppendUint16(dst, uint16(each/2+1))
	}
	for ; len(block) > 0; block = block[each:] {
		out, letters := extend(&dst, each/2), uint64(0)
		for at := each - 8; at >= 0; at -= 8 { // a stream is read from its end
			word := binary.BigEndian.Uint64(block[at : at+8])
			isLetter := word >> 6 & cell.Ones
			x := (word + 9*isLetter) & (0x0f * cell.Ones)
			if word != x+'0'*cell.Ones+(x+6*cell.Ones)>>4&cell.Ones*('a'-'0'-10) {
				return dst, false
			}
			x = (x | x>>4) & 0x00ff00ff00ff00ff
			x = (x | x>>8) & 0x0000ffff0000ffff
			binary.LittleEndian.PutUint32(out, uint32(x|x>>16))
			if out, letters = out[4:], letters|isLetter; letters == 0 && at < each-64 {
				return dst, false
			}
		}
		dst = append(dst, 1) // marks the end
	}
	return dst, true
}
