package bucket

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/singleflight"
)

const (
	// maxFolderCalls bounds the threads that a dead network mount can hold.
	maxFolderCalls = 64
	tempPrefix     = ".hotfoot-"
)

// folder is a store in the local or a mounted filesystem. It makes its folders when they are needed.
type folder struct {
	dir    string
	calls  chan struct{}
	writes singleflight.Group // by temporary name
}

func newFolder(dir string) *folder {
	if abs, err := filepath.Abs(dir); err == nil {
		dir = abs
	}
	return &folder{dir: dir, calls: make(chan struct{}, maxFolderCalls)}
}

func (f *folder) path(key string) string { return filepath.Join(f.dir, filepath.FromSlash(key)) }

// detach returns when call does or ctx ends. A call to a dead mount cannot be interrupted, so it is left behind.
func detach[T any](ctx context.Context, f *folder, call func() (T, error)) (none T, _ error) {
	select {
	case f.calls <- struct{}{}:
	case <-ctx.Done():
		return none, ctx.Err()
	}
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		<-f.calls
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func describeFile(key string, info fs.FileInfo) Object {
	return Object{Key: key, Size: info.Size(), Modified: info.ModTime(), Tag: fmt.Sprint(info.ModTime().UnixNano(), "-", info.Size())}
}

func (f *folder) stat(ctx context.Context, key, _ string) (Object, error) {
	info, err := detach(ctx, f, func() (fs.FileInfo, error) { return os.Stat(f.path(key)) })
	if err != nil {
		return Object{}, err
	} else if !info.Mode().IsRegular() {
		return Object{}, ErrFolder
	}
	return describeFile(key, info), nil
}

// read goes through a pipe, which ctx can end although the file's own read hangs.
func (f *folder) read(ctx context.Context, o Object, offset, length int64) (io.ReadCloser, string, error) {
	r, w := io.Pipe()
	tag, err := detach(ctx, f, func() (string, error) {
		file, err := os.Open(f.path(o.Key))
		if err != nil {
			return "", err
		}
		info, err := file.Stat()
		if err == nil && o.Tag == "" {
			o, length = describeFile(o.Key, info), info.Size()
		} else if err == nil && describeFile(o.Key, info).Tag != o.Tag {
			err = ErrChanged
		}
		if err != nil {
			return "", errors.Join(err, file.Close())
		}
		stop := context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
		go func() {
			defer stop()
			defer file.Close()
			_, err := io.Copy(w, io.NewSectionReader(file, offset, length))
			w.CloseWithError(err)
		}()
		return o.Tag, nil
	})
	return r, tag, err
}

// temp is the same on every attempt at one write, so a retry clears what a crash left. It differs
// for other bytes or another key, which another writer may be storing just now.
func (f *folder) temp(key string, c Content) string {
	return filepath.Join(filepath.Dir(f.path(key)), fmt.Sprintf("%s%x.tmp", tempPrefix, sha256.Sum256([]byte(c.SHA256+key))))
}

// Unfinished returns the names in a folder of the writes that are under way or that a crash has left. List leaves them out.
func Unfinished(dir string) ([]string, error) { return fs.Glob(os.DirFS(dir), tempPrefix+"*") }

// write syncs the file under a hidden name, and then gives it its own.
func (f *folder) write(ctx context.Context, key string, c Content, when condition) error {
	temp, name := f.temp(key, c), f.path(key)
	_, err := detach(ctx, f, func() (any, error) {
		_, err, _ := f.writes.Do(temp, func() (any, error) { // a retry waits for the attempt that was left behind
			err := writeFile(temp, c)
			if err == nil {
				err = publish(temp, name, when)
			}
			if _ = os.Remove(temp); err != nil { // often absent, and readers skip hidden files
				return nil, err
			}
			return nil, f.syncFolders(filepath.Dir(name))
		})
		return nil, err
	})
	return err
}

func (f *folder) finish(ctx context.Context, key string, c Content) error {
	_, err := detach(ctx, f, func() (any, error) {
		_ = os.Remove(f.temp(key, c)) // as in write
		return nil, f.syncFolders(filepath.Dir(f.path(key)))
	})
	return err
}

func writeFile(name string, c Content) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	// A leftover may be a link to a published file, so it must not be truncated.
	if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	out, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	if _, err = io.CopyBuffer(paced(out), c.Reader(), make([]byte, min(c.Size+1, 256<<10))); err == nil {
		err = out.Sync()
	}
	return errors.Join(err, out.Close())
}

// publish gives temp its name if the condition holds.
func publish(temp, name string, when condition) error {
	if when.plain {
		return os.Rename(temp, name)
	} else if when.absent { // unlike a rename, a link never replaces
		switch err := os.Link(temp, name); {
		case errors.Is(err, fs.ErrExist):
			return ErrChanged
		case !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, fs.ErrPermission): // SMB and most FUSE mounts have no links
			return err
		}
	}
	dir, err := os.Open(filepath.Dir(name))
	if err != nil {
		return err
	}
	defer dir.Close() // which unlocks it
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil && !when.absent {
		return &fs.PathError{Op: "lock", Path: dir.Name(), Err: err}
	}
	if when.absent {
		if _, err = os.Lstat(name); err == nil {
			return ErrChanged
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	} else if current, err := os.ReadFile(name); err != nil {
		return err
	} else if !bytes.Equal(current, when.old) {
		return ErrChanged
	}
	return os.Rename(temp, name)
}

// syncFolders syncs dir and all its parents, since any of them may be new.
func (f *folder) syncFolders(dir string) error {
	for ; ; dir = filepath.Dir(dir) {
		folder, err := os.Open(dir)
		if err == nil {
			err = errors.Join(folder.Sync(), folder.Close())
		}
		// Above the store lie folders that are closed to us or read-only. We made none of those.
		if err != nil && len(dir) >= len(f.dir) {
			return err
		}
		if dir == filepath.Dir(dir) {
			return nil
		}
	}
}

func (f *folder) list(ctx context.Context, prefix string, yield func(Object) bool) error {
	dir, _ := path.Split(prefix)
	_, err := f.walk(ctx, dir, prefix, yield)
	return err
}

// walk lists a folder, whose key is empty or ends in a slash, and reports whether to go on.
func (f *folder) walk(ctx context.Context, dir, prefix string, yield func(Object) bool) (bool, error) {
	found, err := detach(ctx, f, func() (found []Object, _ error) {
		entries, err := os.ReadDir(f.path(dir))
		for _, entry := range entries {
			key := dir + entry.Name()
			if !strings.HasPrefix(key, prefix) || strings.HasPrefix(entry.Name(), tempPrefix) {
				continue
			}
			if entry.IsDir() {
				found = append(found, Object{Key: key + "/"})
			} else if info, err := os.Stat(f.path(key)); err == nil { // else it has just been deleted
				found = append(found, describeFile(key, info))
			}
		}
		return found, err
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	slices.SortFunc(found, func(a, b Object) int { return strings.Compare(a.Key, b.Key) })
	for _, o := range found {
		if strings.HasSuffix(o.Key, "/") {
			if more, err := f.walk(ctx, o.Key, prefix, yield); !more {
				return false, err
			}
		} else if !yield(o) {
			return false, nil
		}
	}
	return true, nil
}

func (f *folder) remove(ctx context.Context, key string) error {
	_, err := detach(ctx, f, func() (any, error) { return nil, os.Remove(f.path(key)) })
	return err
}
