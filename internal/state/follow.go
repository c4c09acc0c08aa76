package state

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/hotfootdb/hotfoot/internal/state/kv"
)

const (
	// maxInputs lets a round fold many events into each key that it writes.
	maxInputs = 2 << 20
	// firstInputs is where a handler starts, until its speed is known.
	firstInputs = 4096
	// roundTime is the most that a round should take, since its parts' other writers wait for it. With
	// much less, a table that is behind would fold fewer events into each write, and fall further behind.
	roundTime = 4 * time.Second
	// A table that has caught up lets events gather for a few times as long as its last round took. So
	// a quiet one answers at once, and a busy one spends its time folding rather than writing.
	gatherFactor, maxGather = 4, time.Second
	// Writing a key costs as much as folding tens of events into it, so after a round with many keys, events gather longer still.
	gatherPerKey, maxKeyGather = 30 * time.Microsecond, 2 * time.Second
	// lull is a pause in the events that ends their gathering.
	lull = 250 * time.Millisecond
	// timerSlack is the longest that timers are left to gather, and how often a table with timers looks at what other logs have passed.
	timerSlack = 200 * time.Millisecond
	// pollEvery is how soon a node finds the messages and retries of another that has stopped.
	pollEvery = 5 * time.Second
	// stopGrace is how long each worker may go on catching up once it is told to stop.
	stopGrace = 3 * time.Second

	firstPause, longestPause = 100 * time.Millisecond, 10 * time.Second
)

// failure is the error that a worker is stuck on.
type failure struct {
	message string
	since   time.Time
}

// retryLoop calls work and wait by turns until ctx ends, and then work once more. After an error it pauses, longer each time.
func (t *Table) retryLoop(ctx context.Context, stuck *atomic.Pointer[failure], work func(context.Context) error, wait func(context.Context)) {
	working, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })()
	pauses := &backoff.ExponentialBackOff{InitialInterval: firstPause, MaxInterval: longestPause, Multiplier: 2}
	for {
		last, err := ctx.Err() != nil, work(working)
		switch {
		case last || working.Err() != nil:
			return
		case err == nil:
			stuck.Store(nil)
			pauses.Reset()
			wait(ctx)
			continue
		}
		now := failure{message: shorten([]byte(err.Error()), maxErrorBytes), since: time.Now()}
		if old := stuck.Load(); old != nil {
			now.since = old.since
		}
		pause := pauses.NextBackOff()
		if stuck.Store(&now); pause == firstPause || pause == longestPause {
			t.log.Warn("a state table is held up, and will try again", "error", err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// follower gives a table its queues, messages, events and timers. Being one goroutine, it
// takes in no more events while the messages that they caused are piling up.
type follower struct {
	*Table
	limit   int // inputs in the rounds of one step
	feed    feed
	retimer *retimer
	gather  time.Time // until when events are left to gather
	quiet   time.Time // and timers
	noticed int64     // the end of the event table, when last looked at
	grew    time.Time // when that had moved
	looked  int64     // the wakeups up to this time have had their turn, and any that are left wait for something else
	stored  int64     // the position in the state store
	saved   time.Time // when the cursor last followed it
}

func (t *Table) follow(ctx context.Context) {
	f := &follower{Table: t, limit: firstInputs, stored: -1}
	if t.config.Mutate != nil || t.IsRollup() {
		f.limit = maxInputs
	}
	t.retryLoop(ctx, &t.followErr, func(working context.Context) error { return f.catchUp(working, ctx) }, f.wait)
	if err := f.saveCursor(); err != nil {
		t.log.Warn("could not save a state table's cursor", "error", err)
	}
}

// catchUp takes a step of each kind by turns, until there is no more to do for now.
func (f *follower) catchUp(ctx, running context.Context) error {
	defer f.feed.close()
	events := func(ctx context.Context) (took bool, err error) {
		if !f.feed.open() && running.Err() == nil && f.gathering() {
			return false, nil
		}
		// The cursor follows only a position that has just been read, since a rebuild may have taken both back.
		if took, err = f.advance(ctx); err == nil && time.Since(f.saved) >= maxGather {
			err = f.saveCursor()
		}
		return took, err
	}
	steps := []func(context.Context) (bool, error){f.takeOver, f.retime, f.resume, f.receive, f.merge, events, f.fire}
	if f.IsRollup() {
		steps = []func(context.Context) (bool, error){f.takeOver, events, f.expireBuckets}
	}
	for more := true; more; f.followErr.Store(nil) {
		h, err := f.readHeader(ctx, f.engine.opts.Store, f.all())
		if err != nil {
			return err
		}
		f.see(h, f.all())
		more = false
		for _, step := range steps {
			took, err := step(ctx)
			if err != nil && !errors.Is(err, errRedo) {
				return err
			}
			more = more || took
		}
	}
	return nil
}

// gathering reports whether events are to be left a while longer.
func (f *follower) gathering() bool {
	now := time.Now()
	if !now.Before(f.gather) {
		return false
	}
	if to := f.source.Snapshot().To; to != f.noticed {
		f.noticed, f.grew = to, now
	}
	if now.Sub(f.grew) >= lull || f.noticed-f.stored >= int64(f.limit) {
		f.gather = now
		return false
	}
	return now.Before(f.quiet) || !f.holdsUp(f.seen.Load())
}

// waiting returns the first of the table's keys of a kind, unless the node is to leave them to others.
func (f *follower) waiting(ctx context.Context, kind byte) (page []kv.Pair, err error) {
	if !f.engine.draining() {
		page, _, err = f.engine.opts.Store.Scan(ctx, kv.Prefix(prefix(kind, f.name), MaxPage))
	}
	return page, err
}

func (f *follower) merge(ctx context.Context) (bool, error) {
	parts, _ := f.due(f.seen.Load())
	return parts != 0, f.shared(ctx, parts, maxInputs, (*round).merge)
}

func (f *follower) fire(ctx context.Context) (bool, error) {
	_, parts := f.due(f.seen.Load())
	started := time.Now()
	if parts == 0 || started.Before(f.quiet) {
		return false, nil
	}
	err := f.shared(ctx, parts, maxInputs, (*round).fire)
	f.quiet = started.Add(min((gatherFactor+1)*time.Since(started), timerSlack))
	return true, err
}

// shared runs a step of the work that any node may do. On one that is draining, its rounds only say what time it has passed.
func (f *follower) shared(ctx context.Context, parts partSet, inputs int, take func(r *round, limit int) (int, error)) error {
	return f.step(ctx, parts, inputs, func(r *round) (int, error) {
		if f.engine.draining() { // asked under the lock, which Idle relies on
			return 0, nil
		}
		return take(r, max(f.limit*r.held.len()/parts.len(), 1))
	})
}

var errRedo = errors.New("the round must be made again")

// step runs rounds that cover some parts, each of which says how many inputs it has, and sizes the next step by how they went.
func (f *follower) step(ctx context.Context, parts partSet, estimate int, run func(*round) (inputs int, err error)) error {
	if parts == 0 {
		return nil
	}
	var total atomic.Int64
	started := time.Now()
	err := f.inLanes(parts, estimate, func(lane partSet) error {
		return f.update(ctx, lane, func(r *round) error {
			n, err := run(r)
			total.Add(int64(n))
			return err
		})
	})
	switch inputs, took := int(total.Load()), time.Since(started); {
	case errors.Is(err, ErrTooLarge) && f.limit > 1:
		if inputs > 0 {
			f.limit = min(f.limit, inputs)
		}
		if f.limit = max(f.limit/8, 1); errors.Is(err, errRoundTime) { // which may as well be an outage, and so is shown
			return err
		}
		return errRedo
	case errors.Is(err, kv.ErrFull): // a smaller round may fit
		f.limit = max(min(f.limit, inputs)/8, 1)
	case err != nil:
	case took > 2*roundTime && f.config.Mutate == nil:
		f.limit = max(min(f.limit, inputs)/2, 1)
	case 2*inputs > f.limit:
		const mostGrowth = 16
		f.limit = min(max(f.limit, int(float64(inputs)*min(float64(roundTime)/float64(took+1)*3/4, mostGrowth))), maxInputs)
	}
	return err
}

// wait returns when there may be more to do.
func (f *follower) wait(ctx context.Context) {
	h, pause, gathering := f.seen.Load(), pollEvery, time.Until(f.gather)
	if several := len(f.engine.logs()) > 1; several && f.isTimed(h) {
		pause = timerSlack
	} else if several && f.config.Handler != nil || f.cursor != nil && f.cursor.Position() != f.stored {
		pause = maxGather
	}
	if gathering > 0 {
		pause = min(pause, gathering, lull)
	}
	now, wake := f.engine.opts.Events.Horizon(), int64(never)
	for _, p := range h.parts {
		if p.Wake > f.looked {
			wake = min(wake, p.Wake)
		}
	}
	var due <-chan time.Time
	if quiet := time.Until(f.quiet); quiet > 0 {
		pause = min(pause, quiet)
	} else if f.looked = now; wake != never {
		due = f.engine.opts.Events.Clock().After(time.Duration(wake-now) * time.Microsecond)
	}
	ctx, cancel := context.WithTimeout(ctx, pause)
	defer cancel()
	if f.source != nil && gathering <= 0 && !f.ahead(h) {
		go func(position int64) {
			if f.source.Wait(ctx, position) == nil {
				cancel()
			}
		}(max(f.stored, 0))
	}
	select {
	case <-f.work:
	case <-due:
	case <-ctx.Done():
	}
}

// inStore, as a cursor's state, says that the state store has had this node's progress, and so must still have it.
const inStore = "in the state store"

// saveCursor lets go of the events that the state reflects.
func (f *follower) saveCursor() error {
	if f.cursor == nil || f.cursor.Position() >= f.stored {
		return nil
	}
	f.saved = time.Now()
	return f.cursor.Trail(f.stored, []byte(inStore))
}
