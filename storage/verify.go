package storage

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// Report is what Verify found.
type Report struct {
	Tables, Segments int
	Rows             int64 // in what is sound
	Damage           []*CorruptError
	LostRows         int64 // in damaged segments; those in damaged records of the log cannot be counted
}

// Verify checks every checksum in a data directory that no server has open. It stops at the first damage in the log or manifest.
//
// With setAside it goes on past damage in the log, and gives up the damaged records and segments so that the
// rest can be served. Their files are kept in the folder "damaged". A damaged manifest cannot be set aside.
func Verify(opts Options, setAside bool) (report Report, err error) {
	opts.Tables, opts.FS = nil, cmp.Or(opts.FS, vfs.OS)
	if err := CheckFormat(opts.FS, opts.Dir); err != nil {
		return report, err
	}
	var onDamage func(*CorruptError) error
	if setAside {
		onDamage = func(damage *CorruptError) error {
			report.Damage = append(report.Damage, damage)
			return keepDamaged(opts, damage.File, func(from, to string) error { // replay still needs it
				data, err := vfs.ReadFile(opts.FS, from)
				if err != nil {
					return err
				}
				return vfs.WriteFile(opts.FS, to, data)
			})
		}
	}
	s, err := open(opts, onDamage)
	if damage, ok := errors.AsType[*CorruptError](err); ok && !setAside {
		report.Damage = append(report.Damage, damage)
		return report, nil
	}
	if err != nil {
		return report, err
	}
	if setAside { // it seals what the log holds
		if err := s.upgrade(); err != nil {
			return report, errors.Join(err, s.release())
		}
	}
	for _, t := range s.AllStored() {
		err = errors.Join(err, t.verify(&report, setAside))
	}
	if !setAside {
		return report, errors.Join(err, s.release())
	}
	return report, errors.Join(err, s.exclusive(s.skipLostPositions), s.release())
}

func (t *Table) verify(report *Report, setAside bool) error {
	report.Tables++
	for _, m := range t.memtables {
		report.Rows += m.To - m.From
	}
	for _, seg := range t.segments {
		report.Segments++
		damage, ok := errors.AsType[*CorruptError](t.verifySegment(seg))
		if !ok {
			report.Rows += seg.Rows()
			continue
		}
		report.Damage, report.LostRows = append(report.Damage, damage), report.LostRows+seg.Rows()
		if !setAside {
			continue
		}
		if err := keepDamaged(t.store.opts, damage.File, t.store.fs.Rename); err != nil { // it may not be readable
			return err
		}
		if err := t.update(func(e *tableEdit) error { e.Forget = []int64{seg.From}; return nil }); err != nil {
			return err
		}
	}
	return nil
}

// verifySegment counts a file that cannot be read as damaged, as a bad sector makes it.
func (t *Table) verifySegment(seg *Segment) error {
	r := &segmentReader{fs: t.store.fs, seg: seg}
	defer r.close()
	var err error
	for at := int64(0); at < seg.Bytes && err == nil; at += 16 * blockSize {
		err = r.load(at, min(at+16*blockSize, seg.Bytes))
	}
	if err != nil && !errors.Is(err, ErrCorrupt) {
		return &CorruptError{File: seg.path, Reason: err.Error()}
	}
	return err
}

// keepDamaged moves or copies a file into the folder for damaged ones, if it exists.
func keepDamaged(opts Options, path string, transfer func(from, to string) error) error {
	dir := filepath.Join(opts.Dir, damagedDir)
	name, err := filepath.Rel(opts.Dir, path)
	if err = errors.Join(err, opts.FS.MkdirAll(dir)); err != nil {
		return err
	}
	if err := transfer(path, filepath.Join(dir, strings.ReplaceAll(name, string(filepath.Separator), "-"))); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// skipLostPositions moves each table's end past rows that a cursor or expiry has seen and the log has lost,
// so that no new row takes a position that counts as delivered.
func (s *Store) skipLostPositions() error {
	var err error
	for _, t := range s.AllStored() {
		err = errors.Join(err, t.update(func(e *tableEdit) error {
			e.Sealed = max(e.Sealed, e.Expired)
			for _, c := range e.Cursors {
				e.Sealed = max(e.Sealed, c.Position)
			}
			return nil
		}))
	}
	return errors.Join(err, s.removeSpares(), s.removeStrays())
}
