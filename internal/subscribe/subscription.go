package subscribe

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/storage"
)

const (
	// messageBytes is well under the 4 MiB that a gRPC client takes by default.
	messageBytes = 1 << 20
	// cellBytes is the most that a value takes in a message, besides its text. A sparse column's also has its row.
	cellBytes, rowBytes = 11, 3
	// nearRows is how far behind a subscriber may be and still count as keeping up: about a message.
	nearRows = 4096
	// maxTurn is how long a subscriber keeps its scanner. It is many times what a segment takes to load.
	maxTurn = 3 * time.Second
	// minIdle is how long it may spend on a message before it gives its scanner to one that waits.
	minIdle = 20 * time.Millisecond
	// heartbeat keeps proxies from closing a quiet stream.
	heartbeat = 15 * time.Second
	// progressEvery is how often a subscriber hears of rows that its filter has passed over.
	progressEvery = time.Second
)

// Rows is a message's worth of rows, or none. It shares no memory with the table.
type Rows struct {
	Batch     column.Batch // without the columns that are null in every row; others may be sparse
	Positions []int64
	Next      int64 // where to resume after these
}

// Subscription reads a table from a position on. It is not safe for concurrent use.
type Subscription struct {
	service *Service
	table   *storage.Table
	where   where
	cursor  string // as stored
	ctx     context.Context
	cancel  context.CancelCauseFunc
	next    int64
	end     int64 // where it stops
	told    int64 // the last Rows.Next
	toldAt  time.Time

	mu      sync.Mutex // against the timer that ends a turn
	reading *reading
}

// reading is a turn with a scanner.
type reading struct {
	scanner     *storage.Scanner
	lane        *lane
	timer       *time.Timer
	began, used time.Time
	// slowest is the longest that the scanner has taken. It may stand idle for as long, since to load its rows again would cost as much.
	slowest time.Duration
	batch   *column.Batch
	rows    []int32 // of the batch, still to send
	sizes   []int   // the most that each row of the batch takes in a message
}

// Close ends the subscription.
func (s *Subscription) Close() {
	s.cancel(nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endTurn()
	s.service.open.Add(-1)
}

// Next waits for rows. The first call returns none, at once, as does any that has only progress
// to report or has waited long. A subscription with an end gives io.EOF there.
func (s *Subscription) Next() (*Rows, error) {
	for s.ctx.Err() == nil {
		due := s.toldAt.Add(heartbeat)
		if s.next != s.told {
			due = s.toldAt.Add(progressEvery)
		}
		rows := &Rows{}
		switch {
		case s.toldAt.IsZero(), s.next >= s.end && s.next != s.told:
		case s.next >= s.end:
			return nil, io.EOF
		default:
			if err := s.read(rows, due); err != nil {
				return nil, s.explain(err)
			}
			if rows.Batch.Rows == 0 && time.Now().Before(due) {
				continue
			}
		}
		rows.Next, s.told, s.toldAt = s.next, s.next, time.Now()
		return rows, nil
	}
	return nil, s.explain(s.ctx.Err())
}

func (s *Subscription) explain(err error) error {
	switch {
	case s.ctx.Err() != nil:
		return toStatus(context.Cause(s.ctx))
	case errors.Is(err, storage.ErrGone):
		return behind(s.table, s.next)
	}
	return toStatus(err)
}

// read moves on by some rows, of which those that match go into out, unless none has come when due.
func (s *Subscription) read(out *Rows, due time.Time) error {
	wait, cancel := context.WithDeadline(s.ctx, due)
	defer cancel()
	if err := s.table.Wait(wait, s.next); err != nil {
		if errors.Is(err, context.DeadlineExceeded) {
			return nil
		}
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reading == nil {
		if err := s.beginTurn(); err != nil {
			return err
		}
	}
	r := s.reading
	if len(r.rows) == 0 {
		started := time.Now()
		b, err := r.scanner.Next()
		if r.slowest = max(r.slowest, time.Since(started)); err != nil && !errors.Is(err, io.EOF) {
			if s.endTurn(); errors.Is(err, storage.ErrAltered) { // the next turn reads the table as it is now
				return nil
			}
			return err
		}
		if r.batch = b; err == nil {
			r.rows, r.sizes = s.where.choose(b), rowSizes(r.sizes, b)
		}
	}
	if len(r.rows) > 0 {
		r.rows = r.rows[out.fill(r.batch, r.rows, r.sizes):]
	}
	rest := r.scanner.Rest(r.batchRows())
	if s.next = rest.From; len(r.rows) > 0 {
		s.next = r.batch.Columns[0].Ints[r.rows[0]]
	}
	if r.used = time.Now(); s.next >= rest.To || r.used.Sub(r.began) > maxTurn {
		s.endTurn()
	}
	return nil
}

func (r *reading) batchRows() int {
	if r.batch == nil {
		return 0
	}
	return r.batch.Rows
}

func (s *Subscription) beginTurn() error {
	to, lane := min(s.table.Snapshot().To, s.end), &s.service.near
	if to-s.next > nearRows {
		lane = &s.service.far
	}
	left, err := lane.enter(s.ctx)
	if err != nil {
		return err
	}
	layout, now := s.table.Layout(), s.table.Snapshot()
	if s.next < now.From {
		lane.leave(left)
		return storage.ErrGone
	}
	q := s.where.scan(s.next, to, now.Schema)
	q.Layout, q.Ordered = layout, true
	r := &reading{scanner: s.table.ScanAfter(left, q), lane: lane, began: time.Now()}
	r.timer, s.reading = time.AfterFunc(minIdle, func() { s.checkTurn(r) }), r
	return nil
}

// checkTurn takes the scanner from a subscriber that has stalled.
func (s *Subscription) checkTurn(r *reading) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch idle := time.Since(r.used); {
	case s.reading != r:
	case idle > maxTurn, idle > max(minIdle, r.slowest) && r.lane.contended():
		s.endTurn()
	default:
		r.timer.Reset(minIdle)
	}
}

func (s *Subscription) endTurn() {
	if r := s.reading; r != nil {
		r.timer.Stop()
		r.lane.leave(r.scanner)
		s.reading = nil
	}
}

// rowSizes returns the most that each row of b takes in a message, in the memory of buf.
func rowSizes(buf []int, b *column.Batch) []int {
	sizes := append(buf[:0], make([]int, b.Rows)...)
	for i := range b.Columns {
		c, each := &b.Columns[i], cellBytes
		if c.Sparse {
			each += rowBytes
		}
		for slot := range c.Len() {
			if sizes[c.Row(slot)] += each; len(c.Codes) > 0 && !c.IsNull(slot) {
				sizes[c.Row(slot)] += len(c.Bytes(slot))
			}
		}
	}
	return sizes
}

// fill copies the first of some rows of a scan's batch, at least one, and returns how many.
func (r *Rows) fill(b *column.Batch, rows []int32, sizes []int) int {
	n := 1
	for size := sizes[rows[0]]; n < len(rows) && size+sizes[rows[n]] <= messageBytes; n++ {
		size += sizes[rows[n]]
	}
	if b = b.Slice(int(rows[0]), int(rows[n-1])+1); b.Rows > n {
		chosen := make([]int32, n)
		for i := range chosen {
			chosen[i] = rows[i] - rows[0]
		}
		b = b.Take(chosen)
	}
	r.Positions, b.Columns = slices.Clone(b.Columns[0].Ints), b.Columns[1:]
	r.Batch = *withValues(b)
	for i := range r.Batch.Columns {
		c := &r.Batch.Columns[i]
		shared := c.Vector
		c.Vector = column.Vector{Type: c.Type, Nulls: slices.Clone(c.Nulls), Ints: slices.Clone(c.Ints), Floats: slices.Clone(c.Floats), Codes: make([]uint32, len(c.Codes))}
		for slot := range c.Codes {
			if !c.IsNull(slot) {
				c.Dict.Data = append(c.Dict.Data, shared.Bytes(slot)...)
			}
			c.Codes[slot] = c.Dict.End()
		}
	}
	return n
}

// withValues removes the columns that are null in every row of b.
func withValues(b *column.Batch) *column.Batch {
	b.Columns = slices.DeleteFunc(b.Columns, func(c column.Column) bool { return c.NullCount() == c.Len() })
	return b
}
