package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotfootdb/hotfoot/storage/bucketlog"
)

// With Options.Bucket, the data directory is only a cache. A change reaches the bucket in one of three ways:
//
//   - Commits, and cursors that move forward, go into the write-ahead log (bucket_commit.go).
//   - What a successor can work out again (a seal, a merge, expiry) is a lazy edit: it takes effect at once, and goes with the next checkpoint.
//   - Any other edit is rare, and takes effect once a checkpoint that includes it is recorded (bucket_checkpoint.go).

const (
	// patience is how long the bucket may leave a small write unanswered before writers are told that it is unreachable.
	patience = 5 * time.Second
	// checkEvery is how often an idle owner looks whether it still is one.
	checkEvery = time.Minute
	// maxMemtableAge bounds how long a quiet table keeps other tables' expired or deleted rows in the write-ahead log.
	maxMemtableAge = time.Hour
)

// remote is what a store with a bucket has besides.
type remote struct {
	log     *bucketlog.Log
	files   *cachedFiles
	serving bool            // until then every edit is lazy, since a checkpoint ends the opening
	ctx     context.Context // ends when the store fails or is released
	stop    context.CancelFunc
	workers sync.WaitGroup // they outlast Store.workers, for the last checkpoint
	dirty   atomic.Bool    // a checkpoint would record something new, or free an object

	// Guarded by Store.commitMu.
	places   map[*Table]tablePlace // as the flights will leave the tables
	sequence uint64                // of the next object

	checkpointMu sync.Mutex // taken after manifestMu; held from a checkpoint's snapshot until it is in force
	recorded     recorded

	// Guarded by Store.mu.
	flights  []*flight
	marks    map[markKey]markValue // of the flights
	moved    signal                // flights or outage changed
	waiting  time.Time             // since when the first flight has been the first
	swapping time.Time             // since when a swap of the head has been unanswered, or zero
	outage   error                 // lasts until the outcome of every write is known
	logged   int64                 // bytes in the write-ahead log since the last checkpoint
	stretch  stretch
}

// unsettledError is for a write that is on its way to a bucket that does not answer. Unlike other ErrFailed, it does not stop the store.
type unsettledError struct{ outage error }

func (e unsettledError) Error() string {
	return "the write may or may not be stored, so retry it with the same idempotency key: " + e.outage.Error()
}

func (e unsettledError) Unwrap() []error { return []error{ErrFailed, e.outage} }

// unreachable hides the cause's identity, so that a missing object does not pass for a missing file, nor the bucket's timeout for the caller's.
func unreachable(cause error) error { return fmt.Errorf("%w: %s", ErrUnreachable, cause.Error()) }

// Head returns the log's head as this store last wrote it, or the zero value if it has no bucket.
func (s *Store) Head() bucketlog.Head {
	if s.remote == nil {
		return bucketlog.Head{}
	}
	return s.remote.log.Head()
}

// CheckOwner reads the log's head, if it has one. If the log has another owner, the store stops, and Err is a *bucketlog.DeposedError.
func (s *Store) CheckOwner(ctx context.Context) error {
	if err := s.Err(); err != nil || s.remote == nil {
		return err
	}
	err := s.remote.log.Check(ctx)
	if _, deposed := errors.AsType[*bucketlog.DeposedError](err); deposed {
		return s.fail(err)
	} else if err != nil {
		return unreachable(err)
	}
	return nil
}

// fail stops the store, and returns why it has stopped.
func (s *Store) fail(cause error) error {
	if deposed, ok := errors.AsType[*bucketlog.DeposedError](cause); ok {
		_ = s.check(fmt.Errorf("%w: %w", ErrFailed, deposed)) // Err has it
	} else {
		_ = s.check(fmt.Errorf("%w: %s", ErrFailed, cause.Error()))
	}
	return s.Err()
}

// BucketStats describes a store's bucket for people and metrics.
type BucketStats struct {
	bucketlog.Stats
	Unreachable  error // as in Writable
	MissingBytes int64 // of the files that are not yet downloaded
}

// BucketStats describes the bucket as it is now, or returns the zero value if there is none.
func (s *Store) BucketStats() BucketStats {
	if s.remote == nil {
		return BucketStats{}
	}
	stats := BucketStats{Stats: s.remote.log.Stats()}
	_, stats.MissingBytes = s.remote.files.missing()
	s.mu.Lock()
	defer s.mu.Unlock()
	stats.Unreachable = s.remote.outage
	return stats
}

// unreachable returns the outage, if there is a bucket and it has one. The caller holds mu.
func (b *remote) unreachable() error {
	if b == nil {
		return nil
	}
	return b.outage
}

// Empty reports whether the log has nothing left to answer for: no rows, no file that a cursor has yet to send, and no mark with time to run.
func (s *Store) Empty() bool {
	for _, t := range s.AllStored() {
		s.mu.Lock()
		state, held := t.state, len(t.segments)+len(t.memtables)
		s.mu.Unlock()
		if files, err := s.stagedFiles(t.name, state.Cursors); held > 0 || len(files) > 0 || err != nil {
			return false
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.marks.all {
		if m.expires > s.marks.uptime {
			return false
		}
	}
	return true
}

// Retire ends an Empty log for good, and deletes its objects. The store then stops as a deposed one does, and must still be closed.
func (s *Store) Retire() error {
	b := s.remote
	if b == nil {
		return errors.New("only a log in a bucket can be retired")
	}
	err := s.exclusive(func() error {
		if !s.Empty() {
			return fmt.Errorf("log %s is not empty", s.id)
		}
		b.checkpointMu.Lock()
		defer b.checkpointMu.Unlock()
		if err := s.swap(b.log.Retire); err != nil {
			return err
		}
		_ = s.fail(&bucketlog.DeposedError{Head: b.log.Head()}) // which is what was asked for
		return nil
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return bucketlog.RemoveRetired(ctx, s.opts.Bucket, b.log.Head())
}

// startRemote starts the work that a bucket needs.
func (s *Store) startRemote() {
	b := s.remote
	s.workers.Go(s.sendLoop)
	b.workers.Go(s.confirmLoop)
	b.workers.Go(s.watchLoop)
	b.workers.Go(s.checkpointLoop)
	b.workers.Go(func() {
		for !s.prefetch() && b.sleep(s.opts.Clock, patience) {
		}
	})
	b.workers.Go(func() {
		for b.sleep(s.opts.Clock, checkEvery) {
			_ = s.CheckOwner(b.ctx) // it stops the store, or BucketStats has the error
		}
	})
}

// sleep reports whether the store is still running after a pause.
func (b *remote) sleep(clock Clock, pause time.Duration) bool {
	select {
	case <-clock.After(pause):
		return true
	case <-b.ctx.Done():
		return false
	}
}

// close ends the requests in progress. It releases a log that was taken and never served.
func (b *remote) close() {
	if b == nil {
		return
	}
	if !b.serving && b.log.Head().Version > 0 {
		_ = b.log.Release(b.ctx) // it only spares the next owner a wait
	}
	b.stop()
	b.workers.Wait()
}

// watchLoop answers the writers that would otherwise wait for as long as the bucket does not answer.
func (s *Store) watchLoop() {
	b := s.remote
	for b.ctx.Err() == nil {
		select {
		case <-s.opts.Clock.After(patience / 20):
		case <-s.failed:
			b.stop()
		case <-b.ctx.Done():
		}
		s.mu.Lock()
		s.noticeOutage()
		s.giveUp()
		outage := b.outage
		s.mu.Unlock()
		if outage != nil && s.stopping() {
			_ = s.fail(outage) // which ends the retries that Close would wait for
		}
	}
}

// noticeOutage begins an outage if a write is overdue, and ends it once none is in doubt. The caller holds mu.
func (s *Store) noticeOutage() {
	b, now := s.remote, s.opts.Clock.Now()
	overdue := !b.swapping.IsZero() && now.Sub(b.swapping) > patience ||
		len(b.flights) > 0 && now.Sub(b.waiting) > patience+time.Duration(b.flights[0].size>>20)*time.Second
	switch {
	case overdue:
		cause := errors.New("it does not answer")
		if stats := b.log.Stats(); now.Sub(stats.FailedAt) < time.Minute {
			cause = cmp.Or(stats.LastError, cause)
		}
		b.outage = unreachable(cause)
		b.moved.raise()
	case len(b.flights) == 0 && b.swapping.IsZero():
		b.outage = nil
	}
}
