package kv

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
)

// purgeLock keeps one purge's compaction, which may begin a new log, from another's emptying of the old ones.
const purgeLock = "\x00purge"

// Purge removes from a store's files what has been deleted between two keys, neither of which may be in use. It
// spares what an open snapshot can still read, and does nothing to PostgreSQL, which vacuums by itself.
func Purge(ctx context.Context, store Store, from, to []byte) error {
	s, ok := store.(*pebbleStore)
	if !ok {
		return nil
	}
	// A file that spans the range has every older one there written again, where Pebble would just move or keep them.
	err := s.Update(ctx, []string{purgeLock}, func(tx Tx) error {
		tx.Delete(from)
		tx.Delete(to)
		return nil
	})
	if err != nil {
		return err
	}
	return s.disk.await(ctx, func() error {
		done, err := s.locks.take(ctx, purgeLock)
		if err != nil {
			return err
		}
		defer done()
		release, err := s.locks.take(ctx, commitLock)
		if err != nil {
			return err
		}
		db := s.db
		if db == nil {
			release()
			return errClosed
		}
		db.views.Add(1)
		defer db.views.Done()
		// Pebble writes a new log over an old one, whose end stays. So the second turn is the first to begin on an empty file.
		err = errors.Join(s.emptyLogs(), s.emptyLogs())
		if release(); err != nil {
			return err
		}
		return db.Compact(ctx, from, to, false)
	})
}

// emptyLogs begins a new log, and empties those that Pebble keeps to be used again. The caller holds commitLock.
func (s *pebbleStore) emptyLogs() error {
	if err := s.db.Flush(); err != nil {
		return err
	}
	names, err := s.disk.List(s.disk.dir)
	names = slices.DeleteFunc(names, func(name string) bool { return filepath.Ext(name) != ".log" })
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	for _, name := range names[:max(len(names)-1, 0)] {
		if file, failed := s.disk.Edit(filepath.Join(s.disk.dir, name)); failed == nil {
			err = errors.Join(err, file.Truncate(0), file.Sync(), file.Close())
		} else if !errors.Is(failed, fs.ErrNotExist) {
			err = errors.Join(err, failed)
		}
	}
	return err
}
