// Package kv is the ordered, transactional key-value store under state tables: Pebble in a
// node's data directory, or a PostgreSQL database that all nodes share.
package kv

import (
	"bytes"
	"context"
)

// Store holds keys in the order of their bytes. Values are never empty. Nothing can be read before it is durable.
type Store interface {
	Reader
	// Snapshot returns the store as it is now.
	Snapshot(ctx context.Context) (Snapshot, error)
	// Update runs a transaction, and returns nil once it is durable. If change fails, nothing is
	// written; after another error, all or nothing was. Transactions that share a lock's name run one
	// at a time, on all nodes together, and each reads what those before it wrote.
	Update(ctx context.Context, locks []string, change func(Tx) error) error
	// Shared reports whether other nodes can use the store.
	Shared() bool
	Close() error
}

// SetupLock is the lock of the one small transaction without which a node cannot start for the first time.
// It may use the free space that others leave alone.
const SetupLock = ""

// Reader reads a store. It is safe for concurrent use.
type Reader interface {
	// Get visits, in any order, those of keys that exist; sorted keys are the quickest.
	// A value is valid only during the visit, which must not use the Reader.
	Get(ctx context.Context, keys [][]byte, visit func(i int, value []byte) error) error
	// Scan returns the first pairs of a range: at most its Limit, and no more once they hold PageBytes.
	// If more is set, others may follow.
	Scan(ctx context.Context, r Range) (pairs []Pair, more bool, err error)
}

// PageBytes ends a scan's page, which with its last value still fits gRPC's usual limit of 4 MiB.
const PageBytes = 2 << 20

// Snapshot is a store at one moment.
type Snapshot interface {
	Reader
	Close()
}

// Tx is a transaction. Its reads do not see its own writes, which take effect in order.
// It copies what it is given. Writes must not be concurrent with each other.
type Tx interface {
	Reader
	Put(key, value []byte)
	Delete(key []byte)
	DeleteRange(from, to []byte)
}

// Range is the keys from From up to but not including To.
type Range struct {
	From, To []byte
	Reverse  bool
	Limit    int // at least 1
}

// Pair is a key and its value.
type Pair struct{ Key, Value []byte }

// End returns the first key after all those that start with prefix, which has some byte below 0xff.
func End(prefix []byte) []byte {
	last := len(prefix) - 1
	for prefix[last] == 0xff {
		last--
	}
	end := bytes.Clone(prefix[:last+1])
	end[last]++
	return end
}

// Prefix returns the range of the keys that start with prefix.
func Prefix(prefix []byte, limit int) Range {
	return Range{From: prefix, To: End(prefix), Limit: limit}
}

// One returns the value of one key, or nil.
func One(ctx context.Context, r Reader, key []byte) (value []byte, err error) {
	err = r.Get(ctx, [][]byte{key}, func(_ int, v []byte) error {
		value = bytes.Clone(v)
		return nil
	})
	return value, err
}

// page gathers the result of a scan.
type page struct {
	pairs       []Pair
	limit, size int
}

func (p *page) add(key, value []byte) {
	both := append(append(make([]byte, 0, len(key)+len(value)), key...), value...)
	p.pairs, p.size = append(p.pairs, Pair{both[:len(key):len(key)], both[len(key):]}), p.size+len(both)
}

func (p *page) full() bool { return len(p.pairs) >= p.limit || p.size >= PageBytes }
