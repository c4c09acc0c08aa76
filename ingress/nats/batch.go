package nats

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/ingress/rejected"
	"github.com/hotfootdb/hotfoot/storage"
)

// batch is the messages of one pull.
type batch struct {
	marks         *markSet
	keep, lasting time.Duration
	stream        string
	fresh         []jetstream.Msg
	ids           []messageID     // of fresh
	repeats       []jetstream.Msg // stored before
	release       func()          // ends the claim on the messages
}

// newBatch claims messages, and sorts them into those that are known to be stored and those that are not.
func newBatch(ctx context.Context, w *queue.Writer, c *consumer, list []jetstream.Msg) (*batch, error) {
	ids := make([]messageID, len(list))
	for i, m := range list {
		meta, err := m.Metadata()
		if err != nil {
			return nil, err
		}
		ids[i] = messageID{int64(meta.Sequence.Stream), meta.Timestamp.UnixNano()}
	}
	r, claims := reader{c.name, c.config.Durable, w.Table, c.created.UnixNano()}, w.Pipeline.Claims
	elsewhere, release, err := claimMessages(ctx, claims, r, ids)
	if err != nil {
		return nil, err
	}
	b := &batch{marks: openMarks(w.Pipeline.Store, r), keep: keepMarks + c.config.AckWait, lasting: claims.Lasting(), stream: c.name, release: release}
	seen := make(map[messageID]bool, len(list))
	for i, id := range ids {
		switch {
		case elsewhere[id] || b.marks.has(id):
			b.repeats = append(b.repeats, list[i])
		case !seen[id]: // one acknowledgement serves every copy
			b.fresh, b.ids, seen[id] = append(b.fresh, list[i]), append(b.ids, id), true
		}
	}
	return b, nil
}

func (b *batch) Len() int          { return len(b.fresh) }
func (b *batch) Body(i int) []byte { return b.fresh[i].Data() }

func (b *batch) Describe(i int, e *rejected.Entry) {
	e.Position = fmt.Sprintf("%s/%s@%d", b.stream, b.fresh[i].Subject(), b.ids[i].seq)
}

func (b *batch) Marks(from, to int) []storage.Mark {
	return b.marks.add(b.ids[from:to], b.keep, b.lasting)
}
