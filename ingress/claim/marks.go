package claim

import (
	"context"
	"fmt"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/hotfootdb/hotfoot/storage"
)

// Key names a mark in every log. With a Table, the mark's key has that table's name and its epoch, which differs from
// log to log, between Prefix and Suffix. So truncating the table frees the key.
type Key struct {
	Prefix, Table, Suffix string
	From                  int64         // another log's offset matters only beyond this
	Keep                  time.Duration // for a copy of another log's mark
}

// In returns the mark's key in a log.
func (k Key) In(store *storage.Store) string {
	if t := store.Stored(k.Table); t != nil {
		return fmt.Sprint(k.Prefix, k.Table, "/", t.Epoch(), k.Suffix)
	}
	return k.Prefix + k.Table + k.Suffix
}

// sentKey is bytes, since JSON would change text that is not UTF-8.
type sentKey [3][]byte

type position struct {
	To     int64  `json:",omitempty"`
	Digest uint64 `json:",omitempty"`
}

var readMarks = Question[[]sentKey, []position]{Operation: "claim.marks", Answer: func(store *storage.Store, keys []sentKey) []position {
	found := make([]position, len(keys))
	for i, k := range keys {
		found[i].To, found[i].Digest = store.MarkDigest(Key{Prefix: string(k[0]), Table: string(k[1]), Suffix: string(k[2])}.In(store))
	}
	return found
}}

// Marks claims some marks, and brings this log's up to the furthest in any other. Until release is called, a
// commit with those marks is judged as if the cluster had one log. If c is nil, it does nothing.
func (c *Claims) Marks(ctx context.Context, patience time.Duration, keys ...Key) (release func(), err error) {
	if c == nil || len(keys) == 0 {
		return func() {}, nil
	}
	own, names, sent := make([]string, len(keys)), make([]uint64, len(keys)), make([]sentKey, len(keys))
	for i, k := range keys {
		own[i] = k.In(c.store) // before the answers, so that a truncation meanwhile frees the copy too
		names[i], sent[i] = xxh3.HashString(k.Prefix+k.Table+k.Suffix), sentKey{[]byte(k.Prefix), []byte(k.Table), []byte(k.Suffix)}
	}
	answers, release, err := readMarks.Claim(ctx, c, patience, names, sent)
	if err != nil {
		return nil, err
	}
	var copies storage.Write
	for i, k := range keys {
		at, _ := c.store.Mark(own[i])
		furthest := storage.Mark{Key: own[i], From: at, To: at, Keep: k.Keep}
		for _, found := range answers {
			if found[i].To > furthest.To {
				furthest.To, furthest.Digest = found[i].To, found[i].Digest
			}
		}
		if furthest.To > max(at, k.From) {
			copies.Marks = append(copies.Marks, furthest)
		}
	}
	if len(copies.Marks) > 0 {
		if _, err := c.store.Commit(ctx, copies); err != nil {
			release()
			return nil, fmt.Errorf("%w: %v", ErrUnavailable, err) //nolint:errorlint // whatever became of the copy, no row is in doubt
		}
	}
	return release, nil
}
