package state

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"sync"

	"github.com/hotfootdb/hotfoot/internal/state/kv"
)

// partCount is how many parts a table's keys are spread over. It and partOf are fixed by the stored format.
const partCount = 32

// partSet has a bit for each of some parts.
type partSet uint32

func (s partSet) has(id int) bool { return s>>id&1 != 0 }

func (s partSet) first() int { return bits.TrailingZeros32(uint32(s)) }

func (s partSet) len() int { return bits.OnesCount32(uint32(s)) }

func (s partSet) each(yield func(id int) bool) {
	for ; s != 0 && yield(s.first()); s &= s - 1 {
	}
}

func (t *Table) all() partSet { return partSet(uint64(1)<<t.parts - 1) }

// partOf is the high bits of a key's FNV-1a hash, mixed so that they depend on its last byte too.
func (t *Table) partOf(key string) int {
	hash := uint32(2166136261)
	for i := range len(key) {
		hash = (hash ^ uint32(key[i])) * 16777619
	}
	return int(uint64((hash^hash>>15)*0x9e3779b1) * uint64(t.parts) >> 32)
}

// where returns the parts of which something holds.
func (h *header) where(holds func(*part) bool) (parts partSet) {
	for id := range h.parts {
		if holds(&h.parts[id]) {
			parts |= 1 << id
		}
	}
	return parts
}

func (t *Table) locks(parts partSet) (names []string) {
	for id := range parts.each {
		names = append(names, fmt.Sprintf("%s#%02d", t.name, id))
	}
	return names
}

const (
	// laneInputs is about the work that is worth a transaction of its own on a shared store.
	laneInputs = 64
	// sharedLanes is the least that a node runs at once there, since each mostly waits for the network.
	sharedLanes = 4
)

// inLanes divides some parts, which have about so many inputs, among transactions that run side by side. On a shared
// store they are many, and each node starts at a different one, so that nodes seldom wait for each other. On a
// node's own disk, few and large are cheaper.
func (t *Table) inLanes(parts partSet, inputs int, run func(lane partSet) error) error {
	workers := max(runtime.GOMAXPROCS(0)/4, 1)
	count := workers
	if t.engine.opts.Store.Shared() {
		workers, count = min(max(runtime.GOMAXPROCS(0), sharedLanes), 2*sharedLanes), partCount
	}
	lanes := make([]partSet, min(count, parts.len(), inputs/laneInputs+1))
	i := 0
	for id := range parts.each {
		lanes[i*len(lanes)/parts.len()] |= 1 << id
		i++
	}
	next, start := make(chan partSet, len(lanes)), rand.IntN(partCount)
	for i := range lanes {
		next <- lanes[(start+i)%len(lanes)]
	}
	close(next)
	var all sync.WaitGroup
	errs := make([]error, min(workers, len(lanes)))
	for i := range errs {
		all.Go(func() {
			for lane := range next {
				if errs[i] = run(lane); errs[i] != nil {
					return
				}
			}
		})
	}
	all.Wait()
	var worst error
	for _, err := range errs {
		if worst == nil || err != nil && errors.Is(worst, errRedo) {
			worst = err
		}
	}
	return worst
}

// split gives a new table its header, or divides that of formats 1 and 2 among the parts. Nothing else has to
// move, so it is one small transaction. It also takes the one lock that those versions used.
func (t *Table) split(ctx context.Context) error {
	return t.engine.opts.Store.Update(ctx, append(t.locks(t.all()), t.name), func(tx kv.Tx) (err error) {
		r := &round{Table: t, tx: tx, held: t.all()}
		if r.header, err = t.readHeader(ctx, tx, r.held); r.header.split || err != nil {
			return err
		}
		r.header.parts[0].Parked = 0
		start := prefix(parkings, t.name)
		err = eachPage(ctx, tx, start, func(page []kv.Pair) error {
			for _, p := range page {
				r.part(string(p.Key[len(start):])).Parked++
			}
			return nil
		})
		r.putHeader()
		r.putParts()
		return err
	})
}
