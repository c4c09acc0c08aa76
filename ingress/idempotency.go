package ingress

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress/claim"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/storage"
)

// KeepKeys is how much uptime an idempotency key outlasts.
const KeepKeys = 10 * time.Minute

// keepSequences is how long a sender of numbered keys, such as another node's sink, may be down with a request in doubt.
const keepSequences = 30 * 24 * time.Hour

// SetKey gives a request, whose tables are known, the mark of an idempotency key and a hash of its data.
func (r *Request) SetKey(key string, data uint64) {
	for _, table := range slices.Sorted(slices.Values(r.Tables)) {
		data = xxh3.HashStringSeed(table, data)
	}
	r.Marks, r.Shared = []storage.Mark{keyMark(key, data)}, !strings.HasPrefix(key, proto.OnceKeyPrefix)
}

func keyMark(key string, digest uint64) storage.Mark {
	if sender, n, ok := proto.ParseSequenceKey(key); ok {
		return storage.Mark{Key: "sequence:" + sender, From: n, To: n + 1, Digest: digest, Keep: keepSequences}
	}
	return storage.Mark{Key: "idempotency-key:" + key, To: 1, Digest: digest, Keep: KeepKeys}
}

// claimKey lets this log judge a key for the whole cluster. It does not wait for a takeover, since the request holds memory that others need.
func (p *Pipeline) claimKey(ctx context.Context, m storage.Mark) (release func(), err error) {
	const patience = 10 * time.Second // for another attempt with the same key, or a log that is slow to answer
	if at, _ := p.Store.Mark(m.Key); at >= m.To {
		return func() {}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return p.Claims.Marks(ctx, 0, claim.Key{Prefix: m.Key, From: m.From, Keep: m.Keep})
}

// hashBatch hashes a decoded batch rather than its bytes on the wire. Protobuf libraries write
// a map in a new order each time, so an honest retry of one message often has other bytes.
func hashBatch(b *column.Batch) uint64 {
	scratch := buffers.Get(8 * b.Rows)
	defer buffers.Put(scratch)
	h := uint64(b.Rows)
	for i := range b.Columns {
		c := &b.Columns[i]
		h = xxh3.HashSeed(c.Dict.Data, xxh3.HashStringSeed(c.Name, h+uint64(c.Type)))
		for _, values := range []any{c.At, c.Nulls, c.Ints, c.Floats, c.Codes, c.Dict.Offsets} {
			encoded, _ := binary.Append((*scratch)[:0], binary.LittleEndian, values) // fails only for other types
			h = xxh3.HashSeed(encoded, h)
		}
	}
	return h
}
