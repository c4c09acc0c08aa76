package parquet

import (
	"bytes"
	"math/bits"
	"math/rand/v2"

	"github.com/zeebo/xxh3"

	"github.com/hotfootdb/hotfoot/column"
)

const (
	// sampleValues is how many values are seen before an encoding is chosen for the rest.
	sampleValues = 2048
	// dictionaryBytes bounds a dictionary of text that could be written another way, since a reader holds all of it.
	dictionaryBytes = 16 << 20
	// warmValues is how many texts are brought into the processor's cache at once.
	warmValues = 128
	// cachedBytes is the size of a Dict that stays in the cache unaided.
	cachedBytes = 256 << 10
)

// hashSeed keeps senders from choosing values that collide. Entries are numbered
// in order of first use, so it does not show in a file.
var hashSeed = rand.Uint64() | 1

// dictionary finds the distinct values of a chunk.
type dictionary struct {
	indexes []int32 // each value's entry
	words   []int64
	texts   column.Dict

	slots  []int32 // a hash table of entries plus one, with linear probing
	byCode []int32 // the entry plus one for each code of the source that has been seen; zero between calls
	warmed byte    // keeps the compiler from dropping the loads of warm
}

// start empties the table and makes room for that many entries. It returns the shift that turns a hash into a slot.
func (d *dictionary) start(values, entries int) (shift uint) {
	size := bits.Len(uint(entries)) + 1
	d.indexes, d.slots = resize(d.indexes, values), resize(d.slots, 1<<size)
	clear(d.slots)
	return uint(64 - size)
}

// tooVaried reports whether a sample with so few repeats foretells that most of the values are distinct.
// As with birthdays, k draws from n values repeat about k²/2n times.
func tooVaried(distinct, values int) bool {
	return (sampleValues-distinct)*values < sampleValues*sampleValues*3/4 && distinct > sampleValues/2
}

// indexWords fills words and indexes, or gives up on finding more than limit distinct values or on foreseeing it.
func (d *dictionary) indexWords(values []int64, limit int) bool {
	shift := d.start(len(values), limit)
	slots, indexes, words := d.slots, d.indexes, resize(d.words, limit)[:0]
	d.words = words
	for i, x := range values {
		if i == sampleValues && tooVaried(len(words), len(values)) {
			return false
		}
		high, low := bits.Mul64(uint64(x)^hashSeed, 0x9e3779b97f4a7c15)
		slot := int((high ^ low) * 0x9e3779b97f4a7c15 >> shift)
		for slots[slot] != 0 && words[slots[slot]-1] != x {
			slot = (slot + 1) & (len(slots) - 1)
		}
		if slots[slot] == 0 {
			if len(words) == limit {
				return false
			}
			words = append(words, x)
			slots[slot] = int32(len(words))
		}
		indexes[i] = slots[slot] - 1
	}
	d.words = words
	return true
}

// indexFew fills texts and indexes from v if its Dict is so small that a dictionary is sure to pay.
func (d *dictionary) indexFew(v *column.Vector) bool {
	if v.Dict.Len() > len(v.Codes)*3/4 || len(v.Dict.Data) > cachedBytes {
		return false
	}
	shift := d.startText(v)
	byCode, indexes := d.byCode[:v.Dict.Len()], d.indexes[:len(v.Codes)]
	for i, code := range v.Codes {
		if byCode[code] == 0 {
			byCode[code] = d.findText(v.Dict.At(code), shift)
		}
		indexes[i] = byCode[code] - 1
	}
	clear(byCode)
	return true
}

func (d *dictionary) startText(v *column.Vector) (shift uint) {
	if len(d.byCode) < v.Dict.Len() {
		d.byCode = make([]int32, v.Dict.Len()*5/4)
	}
	d.texts.Reset()
	return d.start(len(v.Codes), min(len(v.Codes), v.Dict.Len()))
}

// indexText fills texts and indexes from v, whose rows lie at spans. It hashes each of v's codes once.
// Unless it must go on, it gives up where a dictionary would not pay.
func (d *dictionary) indexText(v *column.Vector, spans []span, must bool) bool {
	shift := d.startText(v)
	byCode, indexes, done := d.byCode, d.indexes, 0
	for i, code := range v.Codes {
		if i == sampleValues && !must && tooVaried(d.texts.Len(), len(spans)) {
			break
		}
		if i%warmValues == 0 {
			d.warm(v.Dict.Data, spans[i:])
			for _, code := range v.Codes[i:min(i+warmValues, len(spans))] {
				d.warmed += byte(byCode[code])
			}
		}
		if byCode[code] == 0 {
			if len(d.texts.Data) > dictionaryBytes && !must {
				break
			}
			byCode[code] = d.findText(v.Dict.Data[spans[i].from:spans[i].to], shift)
		}
		indexes[i] = byCode[code] - 1
		done++
	}
	for _, code := range v.Codes[:done] {
		byCode[code] = 0
	}
	return must || done == len(spans) && d.texts.Len() <= done*3/4
}

// warm loads both ends of the next texts. Sorted rows lie all over their Dict, and only
// in a loop this tight does the processor wait for many cache misses at once.
func (d *dictionary) warm(data []byte, spans []span) {
	var sum byte
	for _, s := range spans[:min(len(spans), warmValues)] {
		if s.from < s.to {
			sum += data[s.from] + data[s.to-1]
		}
	}
	d.warmed += sum
}

// findText returns the entry for text plus one, and adds it if it is new.
func (d *dictionary) findText(text []byte, shift uint) int32 {
	slots := d.slots
	slot := int(xxh3.HashSeed(text, hashSeed) >> shift)
	for slots[slot] != 0 {
		if bytes.Equal(d.texts.At(uint32(slots[slot]-1)), text) {
			return slots[slot]
		}
		slot = (slot + 1) & (len(slots) - 1)
	}
	slots[slot] = int32(d.texts.Add(text) + 1)
	return slots[slot]
}

// Distinct returns v with each of its texts in Dict once, if they are few, and otherwise v as it is.
// It is for rows that are about to be sorted and written. Here their Dict is read from
// end to end, whereas WriteGroup would miss the processor's cache on each row.
func Distinct(v column.Vector) column.Vector {
	const few = 4096
	if len(v.Dict.Data) <= cachedBytes {
		return v
	}
	var d dictionary
	shift := d.start(v.Dict.Len(), 4*few) // a roomy table spares mispredicted probes
	for code := range d.indexes {
		d.indexes[code] = d.findText(v.Dict.At(uint32(code)), shift) - 1
		if d.texts.Len() > few || len(d.texts.Data) > cachedBytes {
			return v
		}
	}
	codes := make([]uint32, len(v.Codes))
	for row, code := range v.Codes {
		codes[row] = uint32(d.indexes[code])
	}
	v.Codes, v.Dict = codes, d.texts
	return v
}
