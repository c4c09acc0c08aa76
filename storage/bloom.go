package storage

import (
	"hash/crc32"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format/parquet"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// A bloom filter tells which row groups of a segment may hold a value of one column. Parquet's own has a
// filter for each row group, and so takes a read for each. Here the value chooses one block of the segment's
// filter, and the value and the group together choose bits in that block, so one read answers for all groups.
// A block has its own checksum, so that the read can be that small.
const (
	bloomBitsLog = 12
	bloomBlock   = 1 << bloomBitsLog / 8
	bloomStride  = bloomBlock + crc32.Size

	// bloomShare is the most that filters add to a segment's size.
	bloomShare = 0.09
	// With fewer bits for each value a filter rules out little, and more are wasted.
	minBloomBits, maxBloomBits = 4, 20
	// minBloomValues is the fewest distinct values that cost more to decode than a filter does to read.
	minBloomValues = 1024
	// maxLookupValues bounds the reads that one condition makes in a filter.
	maxLookupValues = 64
	// maxProbeFiles bounds the files that a store keeps open for their filters.
	maxProbeFiles = 1024
)

// bloom says where a filter is in its segment's file.
type bloom struct {
	Type   column.Type `json:"type"`
	Offset int64       `json:"offset"`
	Blocks int         `json:"blocks"`
	Hashes int         `json:"hashes"` // bits set for each value and group
}

func hashInt(x int64) uint64 {
	var b [8]byte
	le.PutUint64(b[:], uint64(x))
	return xxh3.Hash(b[:])
}

// blockAt returns where a value's block starts in the filter.
func (b *bloom) blockAt(hash uint64) int { return int(hash>>32*uint64(b.Blocks)>>32) * bloomStride }

const bloomMultiplier = 0x9e3779b97f4a7c15

// bloomSeed starts the series of a value's bits for a group. Each step multiplies it, and takes the top bits.
func bloomSeed(hash uint64, group int) uint64 {
	x := (hash + uint64(group)) * bloomMultiplier
	return x ^ x>>32
}

func (b *bloom) add(filter []byte, hash uint64, group uint16) {
	block, x := (*[bloomBlock]byte)(filter[b.blockAt(hash):]), bloomSeed(hash, int(group))
	for range b.Hashes {
		x *= bloomMultiplier
		bit := x >> (64 - bloomBitsLog)
		block[bit/8] |= 1 << (bit % 8)
	}
}

func (b *bloom) has(block []byte, hash uint64, group int) bool {
	x := bloomSeed(hash, group)
	for range b.Hashes {
		x *= bloomMultiplier
		if bit := x >> (64 - bloomBitsLog); block[bit/8]&(1<<(bit%8)) == 0 {
			return false
		}
	}
	return true
}

// bloomChecksum ties a block to its place in the table.
func bloomChecksum(seg *Segment, at int64, block []byte) uint32 {
	return crc32.Update(uint32(seg.From)^uint32(at), castagnoli, block[:bloomBlock])
}

// bloomBits decides how many bits each column's filter gets for a distinct value; zero is no filter. Columns
// of many strings or integers get one, larger the more a value costs to decode, for which its size stands.
func bloomBits(columns []column.Column, totals []parquet.Totals, fileBytes int64) []float64 {
	const shareOfValue, leastTextBits = 0.2, 6
	bits, wanted := make([]float64, len(columns)), 0.0
	for i := range columns {
		t, total := columns[i].Type, totals[i]
		if (t == column.String || t.IsInteger()) && total.Distinct >= max(minBloomValues, total.Values/8) {
			want := min(shareOfValue*8*float64(total.Bytes)/float64(total.Distinct), maxBloomBits)
			if t == column.String { // it takes longer to decode than its size says, if its start is left out
				want = max(want, leastTextBits)
			}
			if want >= minBloomBits {
				bits[i], wanted = want, wanted+want*float64(total.Distinct)
			}
		}
	}
	scale := min(bloomShare*8*float64(fileBytes)/wanted, 1)
	for i := range bits {
		if bits[i] *= scale; bits[i] < minBloomBits {
			bits[i] = 0
		}
	}
	return bits
}

// writeBlooms writes the filters for rows that have been written in an order, as row groups that end at ends.
func (w *segmentWriter) writeBlooms(rows *frame, order []int32, ends []int, totals []parquet.Totals) error {
	w.seg.Groups = len(ends)
	var groupOf []uint16 // by row
	for i, bits := range bloomBits(rows.columns, totals, w.seg.Bytes) {
		if bits == 0 || len(ends) > math.MaxUint16 {
			continue
		}
		if groupOf == nil {
			groupOf, w.seg.Blooms = make([]uint16, rows.rows), map[string]bloom{}
			from := 0
			for group, end := range ends {
				for _, row := range order[from:end] {
					groupOf[row] = uint16(group)
				}
				from = end
			}
		}
		c, groups := &rows.columns[i], groupOf
		if c.Sparse {
			groups = make([]uint16, len(c.At))
			for slot, row := range c.At {
				groups[slot] = groupOf[row]
			}
		}
		b := bloom{Type: c.Type, Offset: w.seg.Bytes, Blocks: max(int(bits*float64(totals[i].Distinct))/(8*bloomBlock), 1), Hashes: int(math.Ceil(bits / 2))}
		filter := b.build(&c.Vector, groups)
		for at := 0; at < len(filter); at += bloomStride {
			le.PutUint32(filter[at+bloomBlock:], bloomChecksum(w.seg, b.Offset+int64(at), filter[at:]))
		}
		if _, err := w.Write(filter); err != nil {
			return err
		}
		w.seg.Blooms[column.Fold(c.Name)] = b
	}
	return nil
}

func (b *bloom) build(v *column.Vector, groups []uint16) []byte {
	filter := make([]byte, b.Blocks*bloomStride)
	for slot, group := range groups {
		switch {
		case v.IsNull(slot):
		case v.Type == column.String:
			b.add(filter, xxh3.Hash(v.Bytes(slot)), group)
		default:
			b.add(filter, hashInt(v.Ints[slot]), group)
		}
	}
	return filter
}

// lookup is a condition that a column has one of a few values.
type lookup struct {
	folded string
	text   bool
	hashes []uint64
}

func lookupsOf(filter column.Filter) (lookups []lookup) {
	for i := range filter {
		d := &filter[i]
		points, ok := d.Points(maxLookupValues)
		if !ok || d.Type != column.String && !d.Type.IsInteger() {
			continue
		}
		l := lookup{folded: column.Fold(d.Column), text: d.Type == column.String}
		for _, x := range points {
			if l.text {
				l.hashes = append(l.hashes, xxh3.Hash(x.Bytes))
			} else {
				l.hashes = append(l.hashes, hashInt(x.Int))
			}
		}
		lookups = append(lookups, l)
	}
	return lookups
}

// bloomFor returns the segment's filter that answers a lookup, if it has one.
func (g *Segment) bloomFor(l lookup) (bloom, bool) {
	b, ok := g.Blooms[l.folded]
	return b, ok && l.text == (b.Type == column.String) && !g.altered(l.folded)
}

// probe returns for each row group whether the filters rule it out, or nil if no filter applies.
func (r *segmentReader) probe(lookups []lookup) (ruledOut []bool, err error) {
	for _, l := range lookups {
		b, ok := r.seg.bloomFor(l)
		if !ok {
			continue
		}
		absent, block := slices.Repeat([]bool{true}, r.seg.Groups), make([]byte, bloomStride)
		for _, hash := range l.hashes {
			at := b.Offset + int64(b.blockAt(hash))
			if err := r.unchecked(block, at); err != nil {
				return nil, err
			}
			if bloomChecksum(r.seg, at, block) != le.Uint32(block[bloomBlock:]) {
				return nil, &CorruptError{File: r.seg.path, Offset: at, Reason: "a block of a bloom filter fails its checksum"}
			}
			for group := range absent {
				absent[group] = absent[group] && !b.has(block, hash, group)
			}
		}
		for group, out := range ruledOut {
			absent[group] = absent[group] || out
		}
		ruledOut = absent
	}
	return ruledOut, nil
}

// mayHold reports whether a segment may meet some lookups. If it cannot be read, it may: its Scanner has the error.
func (t *Table) mayHold(seg *Segment, lookups []lookup) bool {
	if !slices.ContainsFunc(lookups, func(l lookup) bool { _, ok := seg.bloomFor(l); return ok }) {
		return true
	}
	r := &segmentReader{fs: t.store.fs, seg: seg, file: t.probeFile(seg)}
	if r.file == nil {
		defer r.close()
	}
	ruledOut, err := r.probe(lookups)
	return err != nil || slices.Contains(ruledOut, false)
}

// probeFile returns a segment's file, which stays open for the next lookup because opening costs several
// times what a probe does. It returns nil if it cannot. The file is closed whenever the segment is removed.
func (t *Table) probeFile(seg *Segment) vfs.File {
	s := t.store
	s.mu.Lock()
	file, full := t.probeFiles[seg], s.probeFiles >= maxProbeFiles
	s.mu.Unlock()
	if file != nil || full {
		return file
	}
	file, err := s.fs.Open(seg.path)
	if err != nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := firstEndingAfter(t.segments, seg.From); i == len(t.segments) || t.segments[i] != seg || t.probeFiles[seg] != nil || s.probeFiles >= maxProbeFiles {
		_ = file.Close() // it was not read
		return nil
	}
	if t.probeFiles == nil {
		t.probeFiles = map[*Segment]vfs.File{}
	}
	t.probeFiles[seg] = file
	s.probeFiles++
	return file
}
