// Package queue is what the queue sources share: it stores their messages, sets aside and replays
// those that cannot be stored, and keeps a source running and reported on.
//
// One rule serves every source. Its position is committed with the rows, as a mark, and the queue is
// told only afterwards, so a message is never lost and its redelivery to this node adds nothing.
// Without a bucket, other nodes know nothing of the mark, so messages are stored only under a lease that keeps them
// from those. With one, they are also claimed, as package claim describes.
package queue

import (
	"context"
	"errors"
	"fmt"
	"sort"

	"google.golang.org/grpc/codes"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/ingress/rejected"
	"github.com/hotfootdb/hotfoot/internal/format/json"
	"github.com/hotfootdb/hotfoot/storage"
)

// These bound a commit of messages that give no rows, as bad ones do, and so never fill a builder.
const (
	maxChunkMessages = 32 << 10
	maxChunkBytes    = 8 << 20
)

// BucketBytes is how much a source fetches, and commits at once, when the log is in a bucket. A source waits for each
// commit, which then takes up to half a second, so small ones would throttle it.
const BucketBytes = 32 << 20

// Writer stores messages of one format in one table. It is not safe for concurrent use.
type Writer struct {
	Pipeline *ingress.Pipeline
	Source   string // as in ingress.Request
	Table    string // if it is empty, rows are routed by their hash columns
	Format   string // one of package rejected's

	builder builder
}

// Messages are some messages of a source, in order.
type Messages interface {
	Len() int
	Body(i int) []byte
	// Describe fills in where a message came from, which is at least the position.
	Describe(i int, e *rejected.Entry)
	// Marks returns the marks that cover some messages, once all before them are stored.
	Marks(from, to int) []storage.Mark
}

// Tally counts what has been committed.
type Tally struct {
	Messages int // stored or set aside; they are the first so many
	Rows     int
	Rejected []rejected.Entry // without their data
}

// Write stores each message whole or, if that can never be done, sets it aside in the same commit.
// It begins no commit once ctx has ended. An error may be temporary, and the tally then says how far it came.
func (w *Writer) Write(ctx context.Context, m Messages) (t Tally, err error) {
	if w.builder == nil {
		w.builder = newBuilder(w.Format)
	}
	c := chunk{Writer: w, messages: m, reasons: map[int]string{}}
	most := maxChunkMessages
	if c.large = w.Pipeline.Claims != nil; c.large {
		most *= BucketBytes / maxChunkBytes
	}
	for limit := most; t.Messages < m.Len(); {
		c.build(t.Messages, min(t.Messages+limit, m.Len()))
		err := c.commit(ctx, &t)
		reject, byRow := errors.AsType[*column.RejectError](err)
		switch code := ingress.Code(err); {
		case err == nil:
			limit = min(2*limit, most)
		case byRow:
			c.blameRows(reject, err)
		case c.batch == nil, code != codes.InvalidArgument && code != codes.ResourceExhausted && code != codes.NotFound:
			return t, err
		case c.to-c.from > 1 && code != codes.NotFound: // no row is named, so halves find the message
			limit = (c.to - c.from) / 2
		default:
			for i := c.from; i < c.to; i++ {
				c.reasons[i] = err.Error()
			}
		}
	}
	return t, nil
}

// chunk is the messages of one commit.
type chunk struct {
	*Writer
	messages Messages
	reasons  map[int]string // why each bad message is
	large    bool           // it is for a bucket
	from, to int
	ends     []int         // for each message, the rows up to its end
	batch    *column.Batch // nil if there are no rows
}

// build decodes messages, up to end or a good size.
func (c *chunk) build(from, end int) {
	c.builder.Reset()
	c.from, c.to, c.ends, c.batch = from, from, c.ends[:0], nil
	rows := 0
	for size := 0; c.to < end && !c.full(size); c.to++ {
		body := c.messages.Body(c.to)
		if _, bad := c.reasons[c.to]; !bad {
			n, err := c.builder.Add(body)
			if errors.Is(err, json.ErrFull) {
				break
			} else if err != nil {
				c.reasons[c.to] = err.Error()
			}
			rows += n
		}
		c.ends, size = append(c.ends, rows), size+len(body)
	}
	if rows > 0 {
		c.batch = c.builder.Batch()
	}
}

// full reports whether the chunk should end, after so many bytes of messages.
func (c *chunk) full(size int) bool {
	if c.large {
		return size >= BucketBytes
	}
	return size >= maxChunkBytes || c.builder.Full()
}

func (c *chunk) commit(ctx context.Context, t *Tally) (err error) {
	r := ingress.Request{Batch: c.batch, Marks: c.messages.Marks(c.from, c.to), Source: c.Source, Whole: true}
	var rows []storage.Rows
	if c.batch != nil {
		if c.Table != "" {
			r.Tables = []string{c.Table}
		}
		if rows, err = c.Pipeline.Prepare(ctx, r); err != nil {
			return err
		}
	}
	aside, entries := c.setAside()
	if aside != nil {
		rows = append(rows, storage.Rows{Table: rejected.Table, Batch: aside})
	}
	if err := ctx.Err(); err != nil { // the store heeds it only when it has to wait
		return err
	}
	result, err := c.Pipeline.Commit(ctx, r, rows)
	if err != nil {
		return err
	}
	if t.Messages = c.to; !result.Duplicate {
		t.Rows, t.Rejected = t.Rows+result.Rows, append(t.Rejected, entries...)
	}
	return nil
}

func (c *chunk) setAside() (aside *column.Batch, entries []rejected.Entry) {
	for i := c.from; i < c.to && len(c.reasons) > 0; i++ {
		reason, bad := c.reasons[i]
		if !bad {
			continue
		}
		if aside == nil {
			aside = rejected.NewBatch()
		}
		e := rejected.Entry{Time: c.Pipeline.Store.Clock().Now(), Source: c.Source, Table: c.Table, Reason: reason, Format: c.Format}
		c.messages.Describe(i, &e)
		entries = append(entries, e)
		e.Data = c.messages.Body(i)
		rejected.Add(aside, e)
	}
	return aside, entries
}

// blameRows finds the messages that a refusal's rows came from.
func (c *chunk) blameRows(reject *column.RejectError, err error) {
	bad := reject.Rows
	if table, ok := errors.AsType[*storage.TableError](err); ok {
		bad = ingress.Culprits(reject, c.Pipeline.Store.Stored(table.Table).Schema())
	}
	for _, row := range bad {
		i, first := sort.SearchInts(c.ends, row.Row+1), 0
		if _, known := c.reasons[c.from+i]; known {
			continue
		}
		if i > 0 {
			first = c.ends[i-1]
		}
		if c.reasons[c.from+i] = ingress.Reason(row); c.ends[i]-first > 1 {
			c.reasons[c.from+i] = fmt.Sprintf("row %d, %s", row.Row-first, ingress.Reason(row))
		}
	}
}
