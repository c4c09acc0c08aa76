package nats

import (
	"context"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/hotfootdb/hotfoot/ingress/claim"
	"github.com/hotfootdb/hotfoot/storage"
)

// pull is some messages of a reader, each as its sequence and time.
type pull struct {
	Reader   reader
	Messages [][2]int64
}

// whichStored asks a log which of some messages it has. Their marks are sets, which cannot be copied as offsets are.
var whichStored = claim.Question[pull, []int]{Operation: "nats.stored", Answer: func(store *storage.Store, p pull) (stored []int) {
	if store.Stored(p.Reader.Table) == nil {
		return nil
	}
	marks := openMarks(store, p.Reader)
	for i, m := range p.Messages {
		if marks.has(messageID{m[0], m[1]}) {
			stored = append(stored, i)
		}
	}
	return stored
}}

// Register has a log answer the claims of other nodes' sources, whether or not its own node runs one.
func Register(c *claim.Claims) { whichStored.Register(c) }

// claimMessages keeps messages from other nodes until release is called, and returns those that another log has. Without a bucket, it does nothing.
func claimMessages(ctx context.Context, c *claim.Claims, r reader, ids []messageID) (elsewhere map[messageID]bool, release func(), err error) {
	if c == nil {
		return nil, func() {}, nil
	}
	p, names := pull{r, make([][2]int64, len(ids))}, make([]uint64, len(ids))
	first := xxh3.HashString(fmt.Sprint("nats/", r.Stream, "/", r.Durable, "/", r.Table))
	for i, id := range ids {
		p.Messages[i], names[i] = [2]int64{id.seq, id.at}, first+uint64(id.seq)
	}
	answers, release, err := whichStored.Claim(ctx, c, claim.Takeover, names, p)
	elsewhere = map[messageID]bool{}
	for _, stored := range answers {
		for _, i := range stored {
			elsewhere[ids[i]] = true
		}
	}
	return elsewhere, release, err
}
