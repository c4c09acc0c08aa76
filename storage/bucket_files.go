package storage

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// OutboxDir has a folder for each table, where its cursors' owners stage files. With a bucket, a file
// there is saved with any cursor whose state contains its name, so that must be a long and random one.
const OutboxDir = "outbox"

// transfersAtOnce is enough to fill a network, and leaves some of it for commits.
const transfersAtOnce = 4

// storedFile is a file's copy in the bucket.
type storedFile struct {
	Key  string `json:"key"`
	Size int64  `json:"size"`
}

// cachedFiles is the filesystem of a store with a bucket. A file that only the bucket has is listed
// and removed like any other, and is downloaded when it is first opened.
type cachedFiles struct {
	vfs.FS
	dir    string
	remote *remote

	mu  sync.Mutex
	all map[string]*cachedFile // by path: those that are in the bucket or on their way, until they are removed here
}

type cachedFile struct {
	key     string
	missing atomic.Bool // from the disk

	transfer sync.Mutex
	size     int64 // changes only while it is neither stored nor missing
	stored   bool
}

// Open implements vfs.FS.
func (c *cachedFiles) Open(name string) (vfs.File, error) {
	if err := c.fetch(name); err != nil {
		return nil, err
	}
	return c.FS.Open(name)
}

// Create implements vfs.FS.
func (c *cachedFiles) Create(name string) (vfs.File, error) {
	c.forget(name)
	return c.FS.Create(name)
}

// Remove implements vfs.FS.
func (c *cachedFiles) Remove(name string) error {
	if f := c.forget(name); f != nil && f.missing.Load() {
		return nil
	}
	return c.FS.Remove(name)
}

// List implements vfs.FS.
func (c *cachedFiles) List(dir string) ([]string, error) {
	missing, _ := c.missing()
	names, err := c.FS.List(dir)
	for _, path := range missing {
		if filepath.Dir(path) == dir {
			names = append(names, filepath.Base(path))
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

func (c *cachedFiles) forget(path string) *cachedFile {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.all[path]
	if f != nil {
		delete(c.all, path)
		c.remote.dirty.Store(true)
	}
	return f
}

// missing returns the paths of the files that only the bucket has, and their size.
func (c *cachedFiles) missing() (paths []string, size int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for path, f := range c.all {
		if f.missing.Load() {
			paths, size = append(paths, path), size+f.size
		}
	}
	return paths, size
}

// keys returns the keys that the files have or are being given.
func (c *cachedFiles) keys() map[string]bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	keys := make(map[string]bool, len(c.all))
	for _, f := range c.all {
		keys[f.key] = true
	}
	return keys
}

// inherit takes note of a file that an earlier owner uploaded.
func (c *cachedFiles) inherit(name string, stored storedFile, onDisk bool) {
	f := &cachedFile{key: stored.Key, size: stored.Size, stored: true}
	f.missing.Store(!onDisk)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all[filepath.Join(c.dir, name)] = f
}

// fetch downloads a file, if only the bucket has it. c may be nil.
func (c *cachedFiles) fetch(path string) error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	f := c.all[path]
	c.mu.Unlock()
	if f == nil || !f.missing.Load() {
		return nil
	}
	f.transfer.Lock()
	defer f.transfer.Unlock()
	if !f.missing.Load() {
		return nil
	}
	temp := path + tempSuffix
	file, err := c.FS.Create(temp)
	if err != nil {
		return err
	}
	defer c.FS.Remove(temp) //nolint:errcheck // it is gone if all went well, and else the next start removes it
	if err = c.remote.log.Download(c.remote.ctx, f.key, f.size, file); err != nil {
		err = unreachable(err)
	} else {
		err = file.Sync() // the next start trusts a file that has its name
	}
	err = errors.Join(err, file.Close())
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.all[path] != f { // it has been removed, as its reader is about to find
		return nil
	}
	if err == nil {
		err = c.Rename(temp, path)
	}
	f.missing.Store(err != nil)
	return err
}

// upload makes sure that the bucket has some files, and returns their copies. A staged file that has gone is left out.
func (c *cachedFiles) upload(segments, staged []string) (map[string]storedFile, error) {
	paths := slices.Concat(segments, staged)
	copies := make([]storedFile, len(paths))
	group, failed := errgroup.WithContext(c.remote.ctx)
	group.SetLimit(transfersAtOnce)
	for i, path := range paths {
		group.Go(func() (err error) {
			if failed.Err() != nil {
				return unreachable(failed.Err())
			}
			if copies[i], err = c.uploadOne(path); i >= len(segments) && errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	files := make(map[string]storedFile, len(paths))
	for i, path := range paths {
		if copies[i].Key != "" {
			files[c.name(path)] = copies[i]
		}
	}
	return files, err
}

// name returns a file's path within the data directory.
func (c *cachedFiles) name(path string) string {
	name, _ := filepath.Rel(c.dir, path) // the path begins with dir
	return name
}

func (c *cachedFiles) uploadOne(path string) (storedFile, error) {
	c.mu.Lock()
	f := c.all[path]
	if f == nil { // its key is known before it is written, so that no sweep takes it for garbage
		f = &cachedFile{key: c.remote.log.NewKey(c.name(path))}
		c.all[path] = f
	}
	c.mu.Unlock()
	if f.missing.Load() { // its download need not be waited for
		return storedFile{f.key, f.size}, nil
	}
	f.transfer.Lock()
	defer f.transfer.Unlock()
	if !f.stored {
		file, err := c.FS.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			c.forget(path)
		}
		if err != nil {
			return storedFile{}, err
		}
		defer file.Close()
		if f.size, err = file.Size(); err != nil {
			return storedFile{}, err
		}
		if err := c.remote.log.Upload(c.remote.ctx, f.key, file, f.size); err != nil {
			return storedFile{}, unreachable(err)
		}
		f.stored = true
	}
	return storedFile{f.key, f.size}, nil
}

// clearCache durably removes the segments and staged files that keep does not want, and returns the others' names.
func (s *Store) clearCache(keep func(name string) bool) (kept map[string]bool, _ error) {
	kept = map[string]bool{}
	for _, root := range []string{tablesDir, OutboxDir} {
		tables, err := s.fs.List(s.path(root))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, table := range tables {
			err := s.removeAll(s.path(root, table), func(base string) bool {
				name := filepath.Join(root, table, base)
				kept[name] = keep(name)
				return kept[name]
			})
			if err = errors.Join(err, s.fs.SyncDir(s.path(root, table))); err != nil {
				return nil, err
			}
		}
	}
	return kept, nil
}

// stagedFiles returns the paths of the files in a table's outbox that some of its cursors name.
func (s *Store) stagedFiles(table string, cursors map[string]cursorState) (paths []string, err error) {
	names, err := s.fs.List(s.path(OutboxDir, table))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, name := range names {
		if namesFile(cursors, name) {
			paths = append(paths, s.path(OutboxDir, table, name))
		}
	}
	return paths, err
}

func namesFile(cursors map[string]cursorState, name string) bool {
	for _, c := range cursors {
		if bytes.Contains(c.State, []byte(name)) {
			return true
		}
	}
	return false
}

// prefetch downloads the segments that only the bucket has, the newest first, and reports whether none is left.
func (s *Store) prefetch() bool {
	files := s.remote.files
	var segments []*Segment
	s.mu.Lock()
	for _, t := range s.tables {
		segments = append(segments, t.segments...)
	}
	s.mu.Unlock()
	missing, _ := files.missing()
	slices.Sort(missing)
	slices.SortFunc(segments, func(a, b *Segment) int { return cmp.Compare(b.Last, a.Last) })
	group, failed := errgroup.WithContext(s.remote.ctx)
	group.SetLimit(transfersAtOnce)
	for _, g := range segments {
		if _, wanted := slices.BinarySearch(missing, g.path); wanted && failed.Err() == nil {
			group.Go(func() error {
				if s.Room() < 2*(g.Bytes+s.opts.MemoryBytes) { // commits come first
					return fmt.Errorf("%w: there is no room for all the segments of log %s", ErrDiskFull, s.id)
				}
				return files.fetch(g.path)
			})
		}
	}
	err := group.Wait()
	if !s.stopping() {
		s.report(err)
	}
	return err == nil
}
