package storage

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"time"

	"github.com/hotfootdb/hotfoot/storage/bucketlog"
)

const (
	// A checkpoint is due checkpointEvery after the last if anything has changed, and checkpointGap after it if the write-ahead
	// log has grown by more than the memtables hold. Google Cloud Storage takes one write a second to the head.
	checkpointEvery = time.Minute
	checkpointGap   = 2 * time.Second
	// sweepEvery has an idle owner delete what landed late, or was written by an owner that did not know of its end.
	sweepEvery = time.Hour
)

// storedManifest is a checkpoint's manifest.
type storedManifest struct {
	Edits []edit                `json:"edits"` // the whole state, and then the edit that called for the checkpoint, if any
	Files map[string]storedFile `json:"files"` // by their paths in the data directory
}

// recorded describes the last checkpoint.
type recorded struct {
	at    time.Time
	size  int64 // of its manifest
	files map[string]storedFile
	swept time.Time // zero until what it has freed is deleted
}

// saveRemote is save for a store with a bucket. The caller holds manifestMu.
func (s *Store) saveRemote(e edit) error {
	lazy := true
	for _, change := range e.Tables {
		lazy = lazy && change.lazy
	}
	if s.remote.serving && !lazy {
		return s.record(&e, false)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.apply(e)
	s.remote.dirty.Store(true)
	return nil
}

// updateUntilOutage is update for a caller that must be able to stop while a bucket does not answer. An edit that has been
// decided on by then goes on by itself, ahead of any later one, so the change must need nothing done after it.
func (t *Table) updateUntilOutage(change func(*tableEdit) error) error {
	s, b := t.store, t.store.remote
	if b == nil {
		return t.update(change)
	}
	var decided, abandoned bool // guarded by mu
	done := make(chan error, 1)
	go func() {
		done <- t.update(func(e *tableEdit) error {
			if decided = !abandoned; abandoned {
				return ErrUnreachable
			}
			return change(e)
		})
	}()
	for {
		s.mu.Lock()
		outage, moved := b.outage, b.moved.next()
		if abandoned = outage != nil; abandoned && decided {
			outage = unsettledError{outage}
		}
		s.mu.Unlock()
		if outage != nil {
			return outage
		}
		select {
		case err := <-done:
			return err
		case <-moved:
		}
	}
}

// record makes a checkpoint, if there is a bucket. An edit is part of it, and is then applied.
// After any error but ErrFailed, no successor will see the edit.
func (s *Store) record(e *edit, final bool) (err error) {
	b := s.remote
	if b == nil {
		return nil
	}
	b.checkpointMu.Lock()
	defer b.checkpointMu.Unlock()
	if b.serving && b.log.Head().Released {
		return ErrClosed
	}
	s.mu.Lock()
	if err := cmp.Or(s.failure, b.outage); err != nil {
		s.mu.Unlock()
		return err
	}
	manifest, c := s.describe(e)
	logged := b.logged
	b.dirty.Store(false)
	s.mu.Unlock()
	defer func() { b.dirty.CompareAndSwap(false, err != nil) }()

	var segments, staged []string
	for _, e := range manifest.Edits {
		for name, change := range e.Tables {
			for _, g := range change.Add {
				segments = append(segments, g.path)
			}
			if change.Merge != nil {
				segments = append(segments, change.Merge.Segment.path)
			}
			some, err := s.stagedFiles(name, change.Cursors)
			if staged = append(staged, some...); err != nil {
				return err
			}
		}
	}
	if manifest.Files, err = b.files.upload(segments, staged); err != nil {
		return err
	}
	data, err := json.Marshal(manifest)
	if err != nil {
		return err
	}
	if c.Manifest, err = b.log.WriteManifest(b.ctx, data); err != nil {
		return unreachable(err)
	}
	c.Final = final
	if err := s.swap(func(ctx context.Context) error { return b.log.Record(ctx, c) }); err != nil {
		return err
	}
	b.recorded = recorded{at: s.opts.Clock.Now(), size: int64(len(data)), files: manifest.Files}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wals.first, b.logged = c.First, b.logged-logged; e != nil {
		s.apply(*e)
		b.dirty.Store(true) // the manifest still has what the edit removes
	}
	return nil
}

// describe returns a checkpoint of the store as it is now, and then with an edit, which may be nil. The caller holds mu.
func (s *Store) describe(e *edit) (storedManifest, bucketlog.Checkpoint) {
	whole, c := s.snapshot(), bucketlog.Checkpoint{First: s.wals.current, Next: s.wals.current}
	edits := []edit{whole}
	if e != nil {
		edits = append(edits, edit{Uptime: whole.Uptime, Tables: maps.Clone(e.Tables)})
	}
	for name, t := range s.tables {
		if len(t.memtables) > 0 {
			c.First = min(c.First, t.memtables[0].wal)
		}
		for _, e := range edits { // the objects before First may have added columns
			if change, ok := e.Tables[name]; ok && change.shape == nil {
				change.setShape(t.Shape())
				e.Tables[name] = change
			}
		}
	}
	return storedManifest{Edits: edits}, c
}

// swap changes the head, and stops the store if it cannot tell that it has. The caller holds checkpointMu.
func (s *Store) swap(change func(context.Context) error) error {
	b := s.remote
	s.mu.Lock()
	b.swapping = s.opts.Clock.Now()
	s.mu.Unlock()
	if err := change(b.ctx); err != nil {
		return s.fail(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	b.swapping = time.Time{}
	s.noticeOutage()
	return nil
}

func (s *Store) checkpointLoop() {
	b := s.remote
	for b.sleep(s.opts.Clock, checkpointGap/4) && !s.stopping() {
		now := s.opts.Clock.Now()
		s.freezeWhere(func(_ *Table, m *memtable) bool {
			return now.Sub(time.UnixMicro(m.Arrivals[0].Time)).Abs() >= maxMemtableAge
		})
		b.checkpointMu.Lock()
		last := b.recorded
		b.checkpointMu.Unlock()
		s.mu.Lock()
		grown, outage := b.logged >= s.opts.MemoryBytes+last.size, b.outage
		s.mu.Unlock()
		var err error
		switch age := now.Sub(last.at).Abs(); {
		case outage != nil:
		case grown && age >= checkpointGap || b.dirty.Load() && age >= checkpointEvery:
			if err = s.record(nil, false); err == nil {
				err = s.sweep()
			}
		case now.Sub(last.swept).Abs() >= sweepEvery:
			err = s.sweep()
		}
		if err != nil && !s.stopping() {
			s.report(err)
			b.sleep(s.opts.Clock, patience)
		}
	}
}

// sweep deletes the objects that neither the recorded checkpoint nor a later one can need.
func (s *Store) sweep() error {
	b := s.remote
	b.checkpointMu.Lock()
	at, kept := b.recorded.at, b.recorded.files
	var live map[string]bool
	keys, err := b.log.Garbage(b.ctx, func(key string) bool {
		if live == nil {
			live = b.files.keys()
			for _, file := range kept {
				live[file.Key] = true
			}
		}
		return live[key]
	})
	b.checkpointMu.Unlock()
	if err == nil {
		err = b.log.Delete(b.ctx, keys)
	}
	if err != nil {
		return unreachable(err)
	}
	b.checkpointMu.Lock()
	defer b.checkpointMu.Unlock()
	if b.recorded.at.Equal(at) {
		b.recorded.swept = s.opts.Clock.Now()
	}
	return nil
}

// handOver ends a store's work with a checkpoint that leaves nothing to replay, and releases its log.
func (s *Store) handOver() error {
	if s.Head().Retired {
		return nil
	}
	err := s.exclusive(func() error { return s.record(nil, true) })
	if err == nil && s.remote != nil {
		s.report(s.sweep())
	}
	return err
}
