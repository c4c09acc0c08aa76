package state

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/hotfootdb/hotfoot/column"
)

// group is a key, and where its rows are in a list.
type group struct {
	key             string
	id, start, rows int32
	part            int32
}

// groupRows returns the keys in order, and a list of the rows by key and then position.
func groupRows(keys column.Values) (groups []group, rows []int32) {
	set := newKeySet()
	for _, c := range keys {
		rows = append(rows, c.Present(nil)...)
	}
	if len(keys) > 1 {
		slices.Sort(rows)
		rows = slices.Compact(rows)
	}
	ids := make([]int32, len(rows))
	var block column.Dict
	for from := 0; from < len(rows); from += keysPerBlock {
		block.Reset()
		for _, row := range rows[from:min(from+keysPerBlock, len(rows))] {
			start := len(block.Data)
			v, slot := keys.At(int(row))
			if block.Data = v.AppendText(block.Data, slot); len(block.Data)-start > MaxKeyBytes {
				// Still too long, so it is parked, but short enough to be stored.
				long := block.Data[start:]
				block.Data = fmt.Appendf(block.Data[:start], "%s%x", shorten(long, MaxKeyBytes), sha256.Sum256(long))
			}
			block.End()
		}
		set.number(&block, ids[from:])
	}

	text, next := string(set.keys.Data), make([]int32, set.keys.Len())
	for _, id := range ids {
		next[id]++
	}
	groups = make([]group, len(next))
	for id := range groups {
		groups[id] = group{key: text[set.keys.Offsets[id]:set.keys.Offsets[id+1]], id: int32(id), rows: next[id]}
	}
	slices.SortFunc(groups, func(a, b group) int { return strings.Compare(a.key, b.key) })
	var total int32
	for i := range groups {
		g := &groups[i]
		g.start, next[g.id], total = total, total, total+g.rows
	}
	ordered := make([]int32, total)
	for i, id := range ids {
		ordered[next[id]] = rows[i]
		next[id]++
	}
	return groups, ordered
}

// keysPerBlock is how many keys are hashed before any is looked up, so that the look-ups wait for memory together.
const keysPerBlock = 256

// keySet numbers distinct keys. It is several times faster than a map, whose keys lie all over the heap.
type keySet struct {
	seed  maphash.Seed
	keys  column.Dict
	slots []slot // open addressing; at most half are used
}

type slot struct{ hash, idPlusOne uint32 }

func newKeySet() *keySet {
	return &keySet{seed: maphash.MakeSeed(), slots: make([]slot, 2*keysPerBlock)}
}

// number puts the number of each of a block's keys in ids.
func (s *keySet) number(block *column.Dict, ids []int32) {
	if 2*(s.keys.Len()+block.Len()) > len(s.slots) {
		s.grow()
	}
	var hashes [keysPerBlock]uint32
	var first [keysPerBlock]slot
	mask := uint32(len(s.slots) - 1)
	for i := range block.Len() {
		hashes[i] = uint32(maphash.Bytes(s.seed, block.At(uint32(i))))
	}
	for i := range block.Len() {
		first[i] = s.slots[hashes[i]&mask]
	}
	for i := range block.Len() {
		key, at, found := block.At(uint32(i)), hashes[i]&mask, first[i]
		if found.idPlusOne == 0 {
			found = s.slots[at] // an earlier key of the block may have taken it
		}
		for found.idPlusOne != 0 && (found.hash != hashes[i] || !bytes.Equal(s.keys.At(found.idPlusOne-1), key)) {
			at = (at + 1) & mask
			found = s.slots[at]
		}
		if found.idPlusOne == 0 {
			found = slot{hashes[i], s.keys.Add(key) + 1}
			s.slots[at] = found
		}
		ids[i] = int32(found.idPlusOne - 1)
	}
}

func (s *keySet) grow() {
	old := s.slots
	s.slots = make([]slot, 2*len(old))
	mask := uint32(len(s.slots) - 1)
	for _, used := range old {
		if used.idPlusOne != 0 {
			at := used.hash & mask
			for s.slots[at].idPlusOne != 0 {
				at = (at + 1) & mask
			}
			s.slots[at] = used
		}
	}
}
