package storage

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/hotfootdb/hotfoot/column"
)

// recover rebuilds the store from its manifest and log. Nothing else runs yet, so it takes no locks.
func (s *Store) recover(onDamage func(*CorruptError) error) error {
	if err := s.loadManifest(); err != nil {
		return err
	}
	// A killed process may have left a log file whose name is not yet durable.
	if err := errors.Join(s.fs.MkdirAll(s.path(walDir)), s.fs.SyncDir(s.path(walDir))); err != nil {
		return err
	}
	if err := s.loadShapes(); err != nil {
		return err
	}
	if err := s.replay(onDamage); err != nil {
		return err
	}
	return s.resume()
}

func (s *Store) loadShapes() error {
	for _, t := range s.tables {
		shape, err := column.Rules{SortBy: t.state.SortBy, SortUnit: t.state.SortUnit, Made: t.state.Made}.Shape(t.state.Schema)
		if err != nil {
			return err
		}
		t.shape.Store(shape)
	}
	return nil
}

// resume applies the config to a store that has been rebuilt, and does what has fallen due.
func (s *Store) resume() error {
	if err := s.configure(s.opts.Tables, false); err != nil {
		return err
	}
	// Sealing what was replayed puts it on disk afresh, in case an fsync of the log failed before the restart.
	s.freezeWhere(func(*Table, *memtable) bool { return true })
	s.report(errors.Join(s.removeStrays(), s.Maintain()))
	return s.Err()
}

func (s *Store) loadManifest() error {
	r, err := newLogReader(s.fs, s.path(manifestFile))
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := s.fs.List(s.path(walDir)); !errors.Is(err, fs.ErrNotExist) {
			return cmp.Or(err, error(&CorruptError{File: s.path(manifestFile), Reason: "the file is missing"}))
		}
		s.id = strings.ToLower(rand.Text())
		return s.replaceManifest()
	}
	if err != nil {
		return err
	}
	err = r.each(false, func(payload []byte) error {
		var e edit
		if err := json.Unmarshal(payload, &e); err != nil {
			return err
		}
		s.manifest.base = cmp.Or(s.manifest.base, int64(len(payload)))
		return s.load(e)
	}, refuseDamage)
	if err == nil && s.id == "" { // the first record is synced before the file gets its name
		err = r.corrupt(fileHeaderSize, "the first record is damaged")
	}
	if err != nil {
		return err
	}
	s.manifest.file, err = r.resume(s.fs)
	return err
}

// load applies an edit that was read back.
func (s *Store) load(e edit) error {
	s.id, s.marks.uptime = cmp.Or(e.ID, s.id), e.Uptime
	s.time.now = max(s.time.now, e.Time)
	s.apply(e)
	return s.marks.load(e.Marks)
}

// replay reads the log from where the manifest says to its last file.
func (s *Store) replay(onDamage func(*CorruptError) error) error {
	names, err := s.fs.List(s.path(walDir))
	if err != nil {
		return err
	}
	s.wals.end = max(s.manifest.wal.End, s.wals.first)
	for _, name := range names {
		var number uint64
		if _, err := fmt.Sscanf(name, "%d.log", &number); err == nil && name == walName(number) {
			s.wals.end = max(s.wals.end, number+1)
		}
	}
	salvage := onDamage != nil
	if !salvage {
		onDamage = refuseDamage
	}
	for s.wals.current = s.wals.first; s.wals.current < s.wals.end; s.wals.current++ {
		name := s.path(walDir, walName(s.wals.current))
		r, err := newLogReader(s.fs, name)
		if errors.Is(err, fs.ErrNotExist) {
			err = &CorruptError{File: name, Reason: "the file is missing"}
		}
		if damage, ok := errors.AsType[*CorruptError](err); ok {
			err = onDamage(damage)
		} else if err == nil {
			err = s.replayFile(r, salvage, onDamage)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) replayFile(r *logReader, salvage bool, onDamage func(*CorruptError) error) error {
	last := s.wals.current == s.wals.end-1
	err := r.each(!last, func(payload []byte) error { return s.replayRecord(payload, salvage) }, onDamage)
	if err != nil || !last {
		return err
	}
	file, err := r.resume(s.fs)
	if err != nil {
		return err
	}
	file.markSynced()
	return errors.Join(file.cut(), file.close())
}

// replayRecord publishes a record again, without what segments already hold. With gaps, positions may be missing.
func (s *Store) replayRecord(payload []byte, gaps bool) error {
	r, err := decodeRecord(payload)
	if err != nil {
		return err
	}
	s.time.now = max(s.time.now, r.arrival)
	for _, e := range r.entries {
		t := s.tables[e.table]
		if t == nil {
			return fmt.Errorf("%w: %q", ErrNoTable, e.table)
		}
		shape, err := t.shape.Load().Absorb(e.batch)
		if err != nil {
			return err
		}
		t.shape.Store(shape.Dated(r.clock))
		if e.position < t.state.Sealed {
			continue
		}
		if e.position < t.next || e.position > t.next && !gaps {
			return fmt.Errorf("table %q goes on at position %d, not %d", e.table, e.position, t.next)
		}
		t.next = e.position
		t.append(e.batch, &r)
	}
	for _, m := range r.marks {
		s.marks.apply(m)
	}
	return nil
}

// removeStrays deletes what an interrupted seal, merge, checkpoint or expiry left behind.
func (s *Store) removeStrays() error {
	err := s.removeAll(s.path(walDir), func(name string) bool {
		return name >= walName(s.wals.first) && !strings.HasSuffix(name, tempSuffix)
	})
	names, _ := s.fs.List(s.path(tablesDir)) // there is none before the first seal
	for _, name := range names {
		var live []string
		if t := s.tables[name]; t != nil {
			for _, seg := range slices.Concat(t.segments, t.replaced) {
				live = append(live, seg.name())
			}
			slices.Sort(live)
		}
		err = errors.Join(err, s.removeAll(s.path(tablesDir, name), func(file string) bool {
			_, found := slices.BinarySearch(live, file)
			return found || !strings.HasSuffix(file, segmentSuffix)
		}))
	}
	return err
}
