package storage

import (
	"errors"
	"time"
)

// maintainEvery is well inside the second by which a row may outstay its TTL.
const maintainEvery = 250 * time.Millisecond

// every does some work at intervals until the store closes.
func (s *Store) every(interval time.Duration, work func() error) {
	for {
		select {
		case <-s.opts.Clock.After(interval):
			s.report(work())
		case <-s.closing:
			return
		}
	}
}

// report logs an error of background work, unless it has just done so. The work is tried again.
func (s *Store) report(err error) {
	if err == nil {
		return
	}
	now := s.opts.Clock.Now()
	s.mu.Lock()
	due := now.Sub(s.reported).Abs() > 10*time.Second
	if due {
		s.reported = now
	}
	s.mu.Unlock()
	if due {
		s.opts.Log.Error("storage upkeep failed and will be retried", "error", err)
	}
}

// Maintain does what falls due with time: it expires rows and marks, deletes files and freezes
// old memtables. The store calls it often; a test calls it after moving the clock.
func (s *Store) Maintain() error {
	s.maintainMu.Lock() // so that no call returns while another is still deleting what was due
	defer s.maintainMu.Unlock()
	now := s.opts.Clock.Now()
	s.freezeWhere(func(t *Table, m *memtable) bool { return t.tooOld(m, now.UnixMicro()) })
	s.mu.Lock()
	s.marks.tick(now)
	s.marks.sweep()
	for _, t := range s.tables {
		if len(t.memtables) > 0 && t.memtables[0].frozen {
			s.freeze(t.memtables[0]) // wakes the sealer, whose last try may have failed
		}
	}
	s.mu.Unlock()
	err := s.checkpoint()
	for _, t := range s.Tables() {
		err = errors.Join(err, t.expireByTTL(now), t.purge(now))
	}
	return err
}
