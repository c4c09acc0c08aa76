package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// FormatVersion is the version of the data directory's layout and files. Every earlier one can be opened too.
const FormatVersion = 3

const (
	formatFile   = "FORMAT"
	formatLine   = "hotfoot %d\n"
	manifestFile = "MANIFEST"
	walDir       = "wal"
	tablesDir    = "tables"
	damagedDir   = "damaged"
	tempSuffix   = ".tmp"
)

func (s *Store) path(parts ...string) string {
	return filepath.Join(append([]string{s.opts.Dir}, parts...)...)
}

// claimDir locks the directory if it is empty or ours, and otherwise leaves it untouched.
func (s *Store) claimDir() (err error) {
	if err := s.fs.MkdirAll(s.opts.Dir); err != nil {
		return err
	}
	if s.lock, err = s.fs.Lock(s.opts.Dir); err != nil {
		return err
	}
	if s.format, err = readFormat(s.fs, s.opts.Dir); errors.Is(err, fs.ErrNotExist) {
		err = s.formatDir()
	} else if err == nil { // a killed process may have left names that are visible and not yet durable
		err = s.fs.SyncDir(s.opts.Dir)
	}
	if err != nil {
		return errors.Join(err, s.lock.Close())
	}
	return nil
}

// CheckFormat returns nil if dir is a data directory that this program can open, and an
// error that is fs.ErrNotExist if it is no data directory at all.
func CheckFormat(files vfs.FS, dir string) error {
	_, err := readFormat(files, dir)
	return err
}

func readFormat(files vfs.FS, dir string) (version int, err error) {
	text, err := vfs.ReadFile(files, filepath.Join(dir, formatFile))
	if err != nil {
		return 0, err
	}
	if _, err := fmt.Sscanf(string(text), formatLine, &version); err != nil || version < 1 {
		return 0, fmt.Errorf("%s is not a Hotfoot data directory: its %s file begins %.20q", dir, formatFile, text)
	}
	if version > FormatVersion {
		return 0, fmt.Errorf("%s has data format %d, and this Hotfoot reads up to format %d: run a newer one", dir, version, FormatVersion)
	}
	return version, nil
}

// upgrade brings a recovered store to the current format. Each format only adds to the last, so no segment is
// rewritten. The new number goes first, so that an older program never meets what it would misread.
func (s *Store) upgrade() error {
	if s.format == FormatVersion {
		return nil
	}
	if err := s.writeFormat(); err != nil {
		return err
	}
	s.manifestMu.Lock()
	defer s.manifestMu.Unlock()
	s.report(s.replaceManifest()) // which sheds each segment's list of columns; the old one serves if there is no room
	return s.Err()
}

func (s *Store) writeFormat() error {
	s.format = FormatVersion
	return vfs.WriteFile(s.fs, s.path(formatFile), fmt.Appendf(nil, formatLine, FormatVersion))
}

func (s *Store) formatDir() error {
	names, err := s.fs.List(s.opts.Dir)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { // what a fresh volume or an interrupted start holds
		return name == "lost+found" || name == formatFile+tempSuffix || strings.HasPrefix(name, ".")
	})
	if len(names) > 0 {
		return fmt.Errorf("%s holds another program's data (%q): set storage.dir to an empty folder", s.opts.Dir, names[0])
	}
	return s.writeFormat()
}

// remove removes a file or a folder, if it exists. It leaves a folder that is not empty, as a merge in progress makes it.
func (s *Store) remove(path string) error {
	if err := s.fs.Remove(path); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTEMPTY) {
		return err
	}
	return nil
}

// removeAll removes the files of a folder that keep does not want. A missing folder has none.
func (s *Store) removeAll(dir string, keep func(name string) bool) error {
	names, err := s.fs.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, name := range slices.DeleteFunc(names, keep) {
		err = errors.Join(err, s.fs.Remove(filepath.Join(dir, name)))
	}
	return err
}
