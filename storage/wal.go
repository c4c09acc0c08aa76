package storage

import (
	"errors"
	"fmt"
	"slices"
)

// walFiles tracks the log's files, which are numbered without gaps.
type walFiles struct {
	first   uint64 // recovery starts here; the manifest says the same
	current uint64 // takes the next record, and may not exist yet
	end     uint64 // one past the last that exists
	// spares are used files, kept to be written over. A sync then has no blocks to allocate and no
	// size to record, so it need not wait for the filesystem's journal.
	spares []string
}

// maxWALFiles caps the log, and so the time that recovery takes. A memtable that pins more is sealed.
const maxWALFiles = 8

func (s *Store) walFileBytes() int64 { return s.opts.MemoryBytes / 4 }

func walName(number uint64) string { return fmt.Sprintf("%016d.log", number) }

// beginWAL makes sure that there is a file to write to. The caller holds commitMu.
func (s *Store) beginWAL() (err error) {
	if err := s.Err(); err != nil || s.wal != nil {
		return err
	}
	name := s.path(walDir, walName(s.wals.current))
	temp := name + tempSuffix
	s.mu.Lock()
	if n := len(s.wals.spares); n > 0 {
		temp, s.wals.spares = s.wals.spares[n-1], s.wals.spares[:n-1]
	}
	s.mu.Unlock()
	if s.wal, err = createLog(s.fs, temp, name); err != nil {
		return s.check(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wals.end = s.wals.current + 1
	return nil
}

// endWAL leaves the current file whole and synced, as recovery expects of all but the last. The caller holds commitMu.
func (s *Store) endWAL() error {
	if err := s.Err(); err != nil || s.wal == nil {
		return err
	}
	s.wal.markSynced()
	if err := s.check(s.wal.cut()); err != nil {
		return err
	}
	_ = s.wal.close() // everything is synced
	s.wal = nil
	s.mu.Lock()
	s.wals.current++
	current := s.wals.current
	s.mu.Unlock()
	s.freezeWhere(func(_ *Table, m *memtable) bool { return m.wal+maxWALFiles <= current })
	return nil
}

// checkpoint saves the schemas and marks that only the log holds, and then retires the files whose rows are all sealed.
func (s *Store) checkpoint() error {
	s.manifestMu.Lock()
	defer s.manifestMu.Unlock()
	s.mu.Lock()
	if s.remote != nil { // which has checkpoints of its own, with every mark
		s.marks.unsaved = nil
		s.mu.Unlock()
		return nil
	}
	old, first := s.wals.first, s.wals.current
	e := edit{Tables: map[string]tableEdit{}, Marks: s.marks.encode(s.marks.unsaved)}
	saved := len(s.marks.unsaved)
	for _, t := range s.tables {
		if len(t.memtables) > 0 {
			first = min(first, t.memtables[0].wal)
		}
		if next := t.nextState(); !slices.Equal(next.Schema, t.state.Schema) {
			e.Tables[t.name] = tableEdit{tableState: next}
		}
	}
	e.WAL = &walRange{First: first, End: s.wals.end}
	s.mu.Unlock()
	if *e.WAL == s.manifest.wal {
		return nil
	}
	if err := s.save(e); err != nil {
		return err
	}
	s.mu.Lock()
	s.marks.unsaved = slices.Clone(s.marks.unsaved[saved:])
	s.mu.Unlock()
	var err error
	for number := old; number < first; number++ {
		err = errors.Join(err, s.retire(s.path(walDir, walName(number))))
	}
	return err
}

// retire keeps a file as a spare, or deletes it if there are enough or the disk is short.
func (s *Store) retire(name string) error {
	const maxSpares = 2
	s.mu.Lock()
	wanted := len(s.wals.spares) < maxSpares
	s.mu.Unlock()
	if !wanted || s.Room() < maxWALFiles*s.walFileBytes() || s.fs.Rename(name, name+tempSuffix) != nil {
		return s.remove(name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wals.spares = append(s.wals.spares, name+tempSuffix)
	return nil
}

// removeSpares is for a store that takes no more writes.
func (s *Store) removeSpares() (err error) {
	for _, name := range s.wals.spares {
		err = errors.Join(err, s.remove(name))
	}
	s.wals.spares = nil
	return err
}
