// Package compact delivers a table's rows to its sinks, each through a cursor of its own.
//
// Delivery goes in rounds. A round's rows are encoded into a synced local file, the outbox,
// and a plan that lists its parts is saved with the cursor. Only then is anything sent, so
// every retry, also after a crash, sends the same bytes under the same names, and the sink can
// tell it from new rows. The cursor moves when the last part has arrived. Encoding again would
// be simpler, but sealing, a new column or a script would change the bytes.
//
// An Iceberg table needs neither, since it records how far each log has come: see lake.go.
package compact

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/semaphore"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/sink"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

const (
	// A stream pauses between rounds, so that a trickle of rows is not a round each.
	rowStreamPause  = 200 * time.Millisecond
	fileStreamPause = 500 * time.Millisecond
	// The pause after a failure doubles from firstRetry to earlyRetry, and after longOutage to lateRetry.
	firstRetry = 250 * time.Millisecond
	earlyRetry = 5 * time.Second
	lateRetry  = 30 * time.Second
	longOutage = 5 * time.Minute
)

// Filter returns the rows of a batch that a sink gets, and those about which it cannot tell.
// An error means that none was decided.
type Filter func(context.Context, *column.Batch) (kept *column.Batch, undecided []column.BadRow, err error)

// NameFunc returns a file name for each row of a batch, or "" for the default one.
type NameFunc func(context.Context, *column.Batch) ([]string, error)

// Sink is a destination, and how rows get there.
type Sink struct {
	Name     string        // of its cursor
	Store    sink.Store    // either this,
	Receiver sink.Receiver // or this,
	Lake     *iceberg.Lake // or this
	Interval time.Duration // between rounds; zero makes a stream
	// OnRound, if set, is told of each attempt that had rows to deliver and was not interrupted.
	OnRound  func(took time.Duration, err error)
	Filter   Filter   // optional
	Encoder  string   // for a Store
	NameFunc NameFunc // optional, for a Store
	// PeerLakes, if set, returns by node the tables that other nodes use for this Lake. With an error, it cannot tell whether any has one.
	PeerLakes func(context.Context) (map[string]iceberg.Identity, error)
}

// Delivery keeps one sink up to date with one table. Its methods are safe for concurrent use.
type Delivery struct {
	sink    Sink
	store   *storage.Store
	table   *storage.Table
	cursor  *storage.Cursor
	fs      vfs.FS
	dir     string
	clock   storage.Clock
	log     *slog.Logger
	wake    chan struct{}
	retries backoff.ExponentialBackOff // used by Run alone

	turn      *semaphore.Weighted // held during an attempt or a move; guards what follows
	position  int64
	plan      plan
	unsaved   bool // the plan is staged, and saving it has yet to succeed
	roundRows int64
	tally     tally
	lake      iceberg.Progress // passes from each plan to the next
	joined    bool             // the lake and the cursor agree
	refused   bool             // the last attempt found another lake
	compared  bool             // the lake has been found to have no position past firstEnd
	firstEnd  int64            // the end of the table when the delivery was opened
	// The plans say that the folder is marked, and this node has seen that it is.
	folderMarked, folderSeen bool

	// Limits, which tests lower.
	roundBytes, rejectedBytes int64
	roundFiles                int

	layout atomic.Pointer[layout] // as last used; never nil

	mu      sync.Mutex
	cancel  context.CancelFunc // ends the attempt in progress
	waiting int                // moves that want the turn
	status  Status
	logged  time.Time // when a failure was last logged
	warned  time.Time // and a rejected row
	calls   int       // to the sink, in progress
	active  time.Time // when one of them last began, ended or read its file
}

// Open returns the delivery of a table to a sink. The store must have the table, with a cursor of the sink's name.
func Open(store *storage.Store, table string, s Sink, log *slog.Logger) (*Delivery, error) {
	d := &Delivery{
		sink: s, store: store, table: store.Table(table), fs: store.FS(), dir: filepath.Join(store.Dir(), storage.OutboxDir, table), clock: store.Clock(),
		log: log.With("table", table, "sink", s.Name), wake: make(chan struct{}, 1),
		turn: semaphore.NewWeighted(1), roundRows: maxRoundRows, roundBytes: maxRoundBytes, rejectedBytes: maxRejectedBytes, roundFiles: maxFiles,
		// The pauses vary, so that nodes do not all come back at once.
		retries: backoff.ExponentialBackOff{InitialInterval: firstRetry, Multiplier: 2, RandomizationFactor: 0.1},
	}
	d.layout.Store(new(layout))
	d.cursor, d.firstEnd = d.table.Cursor(s.Name), d.table.Snapshot().To
	if s.Lake != nil {
		d.sink.Receiver = lakeReplay{d}
	}
	return d, d.load()
}

// Run delivers until ctx ends or the store closes. It begins with a round that was left unfinished.
func (d *Delivery) Run(ctx context.Context) {
	var beside sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	defer beside.Wait()
	defer cancel()
	if d.sink.Store != nil {
		beside.Go(func() { d.previewLayout(ctx) })
	} else if d.sink.Lake != nil {
		beside.Go(func() { d.keepLake(ctx) })
	}
	pause, failing := d.sink.Interval, false
	if d.Unfinished() || d.sink.Lake != nil {
		pause = 0
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.wake:
		case <-d.clock.After(pause):
		}
		if d.sink.Interval == 0 && !failing && d.awaitRows(ctx) != nil {
			return
		}
		began := d.clock.Now()
		if failing = d.Drain(ctx) != nil; !failing {
			d.retries.Reset()
		}
		switch {
		case failing:
			pause = d.nextRetry()
		case d.sink.Interval > 0:
			pause = d.sink.Interval - max(d.clock.Now().Sub(began), 0)
		case d.sink.Store != nil || d.sink.Lake != nil:
			pause = fileStreamPause
		default:
			pause = rowStreamPause
		}
	}
}

func (d *Delivery) nextRetry() time.Duration {
	d.retries.MaxInterval = earlyRetry
	if since := d.Status().FailingSince; !since.IsZero() && d.clock.Now().Sub(since) > longOutage {
		d.retries.MaxInterval = lateRetry
	}
	return d.retries.NextBackOff()
}

// Unfinished reports whether staged rows are waiting. Replayed ones are in no table, and are no part of the cursor's lag.
func (d *Delivery) Unfinished() bool {
	p, _ := decodePlan(d.cursor.State()) // Open has read it
	return len(p.Parts) > 0 || p.Pending != nil
}

// awaitRows returns when there are rows to deliver, or the cursor has been moved.
func (d *Delivery) awaitRows(ctx context.Context) error {
	waiting, release := d.interruptible(ctx)
	defer release()
	if d.Unfinished() || iceberg.ReadProgress(d.cursor.State()).SkippedFrom != nil {
		return nil
	}
	if err := d.table.Wait(waiting, d.cursor.Position()); !errors.Is(err, context.Canceled) {
		return err
	}
	return ctx.Err()
}

// Drain makes one attempt to deliver every row that the table now has.
func (d *Delivery) Drain(ctx context.Context) error {
	if err := d.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.turn.Release(1)
	ctx, release := d.interruptible(ctx)
	defer release()
	began, from, to := d.clock.Now(), d.cursor.Position(), d.table.Snapshot().To
	err := d.deliver(ctx, to)
	switch {
	case err == nil:
		d.succeeded()
	case errors.Is(ctx.Err(), context.Canceled):
		return err
	default:
		d.failed(err)
	}
	if d.sink.OnRound != nil && from < to {
		d.sink.OnRound(d.clock.Now().Sub(began), err)
	}
	return err
}

// deliver finishes the round in progress, and goes on to a position.
func (d *Delivery) deliver(ctx context.Context, to int64) error {
	if d.cursor.Position() != d.position { // the table was truncated
		if err := d.load(); err != nil {
			return err
		}
	}
	if err := d.settle(); err != nil {
		return err
	}
	if d.sink.Lake != nil {
		if len(d.plan.Parts) > 0 {
			if err := d.send(ctx, false); err != nil {
				return err
			}
		}
		return d.commitRows(ctx, to)
	}
	for d.position < to || len(d.plan.Parts) > 0 {
		if err := d.checkFolder(ctx); err != nil {
			return err
		}
		fresh := len(d.plan.Parts) == 0
		if fresh {
			p, failed, err := d.stage(ctx, to)
			if err != nil {
				return fmt.Errorf("staging rows: %w", err)
			}
			if len(failed.entries) == 0 {
				d.plan, d.unsaved = p, true
			} else if err := d.saveRejecting(ctx, p, failed); err != nil {
				return err
			}
		}
		if d.unsaved {
			if err := d.save(d.plan); err != nil {
				return err
			}
		}
		if len(d.plan.Parts) > 0 {
			if err := d.send(ctx, fresh); err != nil {
				return err
			}
		}
	}
	return nil
}
