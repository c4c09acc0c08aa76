package column

import "slices"

// Dict is a list of byte strings laid end to end. Its entries need not be
// distinct, sorted or all in use. The zero value is empty.
type Dict struct {
	Offsets []uint32 // entry i is Data[Offsets[i]:Offsets[i+1]]; empty, or starts with 0
	Data    []byte
}

// Len returns the number of entries.
func (d *Dict) Len() int { return max(len(d.Offsets)-1, 0) }

// At returns an entry, which aliases d.
func (d *Dict) At(code uint32) []byte { return d.Data[d.Offsets[code]:d.Offsets[code+1]] }

// Add copies b into a new entry and returns its code.
func (d *Dict) Add(b []byte) uint32 {
	d.Data = append(d.Data, b...)
	return d.End()
}

// End makes an entry of whatever has been appended to Data since the last one, and returns its code.
func (d *Dict) End() uint32 {
	if len(d.Offsets) == 0 {
		d.Offsets = append(d.Offsets, 0)
	}
	d.Offsets = append(d.Offsets, uint32(len(d.Data)))
	return uint32(len(d.Offsets) - 2)
}

// Reset empties d and keeps its memory.
func (d *Dict) Reset() { d.Offsets, d.Data = d.Offsets[:0], d.Data[:0] }

// addAll copies every entry of src and returns the code of the first.
func (d *Dict) addAll(src *Dict) uint32 {
	if len(d.Offsets) == 0 {
		d.Offsets = append(d.Offsets, 0)
	}
	first, shift := uint32(d.Len()), uint32(len(d.Data))
	if src.Len() > 0 {
		d.Data = append(d.Data, src.Data[:src.Offsets[src.Len()]]...)
		d.Offsets = appendShifted(d.Offsets, src.Offsets[1:], shift)
	}
	return first
}

func appendShifted(dst, src []uint32, shift uint32) []uint32 {
	at := len(dst)
	dst = slices.Grow(dst, len(src))[:at+len(src)]
	added := dst[at:][:len(src)]
	for i, x := range src {
		added[i] = x + shift
	}
	return dst
}
