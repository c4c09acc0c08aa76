package storage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotfootdb/hotfoot/internal/bucket"
	"github.com/hotfootdb/hotfoot/storage/bucketlog"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// BucketFile marks a data directory as the cache of a log in a bucket.
const BucketFile = "BUCKET"

// cacheMark is what that file holds.
type cacheMark struct {
	ID    string `json:"log"`
	Epoch uint64 `json:"epoch"` // in which the directory was last used; zero while the log may not have reached the bucket
}

func readCacheMark(files vfs.FS, dir string) (mark cacheMark, local bool, err error) {
	data, err := vfs.ReadFile(files, filepath.Join(dir, BucketFile))
	if err == nil {
		err = json.Unmarshal(data, &mark)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return mark, false, fmt.Errorf("%s: %w", filepath.Join(dir, BucketFile), err)
	}
	names, err := files.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return mark, mark.Epoch == 0 && slices.Contains(names, manifestFile), err
}

func (s *Store) writeCacheMark(epoch uint64) error {
	data, err := json.Marshal(cacheMark{ID: s.id, Epoch: epoch})
	if err != nil {
		return err
	}
	return vfs.WriteFile(s.fs, s.path(BucketFile), data)
}

// DirLog returns the id of the log in a bucket that a data directory caches, or "". If local, the
// directory has a log that no bucket is known to have, and an id only if its upload was begun. One that is empty or absent has neither.
func DirLog(files vfs.FS, dir string) (id string, local bool, err error) {
	mark, local, err := readCacheMark(files, dir)
	return mark.ID, local, err
}

// openLog recovers the log that Options call for.
func (s *Store) openLog(onDamage func(*CorruptError) error) error {
	mark, local, err := readCacheMark(s.fs, s.opts.Dir)
	switch {
	case err != nil:
		return err
	case s.opts.Bucket == nil && mark.ID != "":
		return fmt.Errorf("%s is only a cache of log %s, which is in a bucket, and only a running node with that storage.bucket can use it; "+
			"`hotfoot reset` empties the directory and leaves the log there", s.opts.Dir, mark.ID)
	case s.opts.Bucket == nil:
		return s.recover(onDamage)
	case local && (s.opts.Take != nil || s.opts.NewLog):
		return fmt.Errorf("%s has a log of its own, which is not yet in the bucket", s.opts.Dir)
	}
	ctx, client := context.Background(), &bucketlog.Client{Bucket: s.opts.Bucket, Clock: s.opts.Clock}
	if err := client.CheckConditions(ctx); err != nil {
		return unreachable(err)
	}
	if seen := s.opts.Take; seen != nil {
		return s.take(client, *seen, mark)
	}
	for mark.ID != "" && !s.opts.NewLog {
		head, err := client.ReadHead(ctx, mark.ID)
		switch absent := errors.Is(err, bucket.ErrNotFound); {
		case absent && local:
			return s.upload(client)
		case absent || err == nil && head.Epoch < mark.Epoch:
			return fmt.Errorf("%s is only a cache of log %s, and the bucket does not have that log as it was left: correct storage.bucket and cluster.name; "+
				"or, to go on without its rows, run `hotfoot reset`", s.opts.Dir, mark.ID)
		case err != nil:
			return unreachable(err)
		case head.Retired:
			mark.ID, local = "", false
		default:
			if err := s.take(client, head, mark); !errors.Is(err, bucketlog.ErrChanged) {
				return err
			}
		}
	}
	if !local {
		if _, err := s.clearCache(func(string) bool { return false }); err != nil {
			return err
		}
		if err := errors.Join(s.removeLocalLog(), s.remove(s.path(walDir)), s.remove(s.path(BucketFile)), s.fs.SyncDir(s.opts.Dir)); err != nil {
			return err
		}
	}
	return s.upload(client)
}

// attach makes the store one with a bucket.
func (s *Store) attach(log *bucketlog.Log) *remote {
	b := &remote{log: log, places: map[*Table]tablePlace{}, marks: map[markKey]markValue{}}
	b.ctx, b.stop = context.WithCancel(context.Background())
	b.files = &cachedFiles{FS: s.fs, dir: s.opts.Dir, remote: b, all: map[string]*cachedFile{}}
	s.remote, s.fs, s.cache.fs, s.wals = b, b.files, b.files, walFiles{}
	return b
}

// upload puts the directory's own log, which may be a new one, into the bucket.
func (s *Store) upload(client *bucketlog.Client) error {
	if err := s.recover(nil); err != nil {
		return err
	}
	if _, err := client.ReadHead(context.Background(), s.id); err == nil {
		return fmt.Errorf("%s is a copy, made before log %s went into the bucket: run `hotfoot reset`", s.opts.Dir, s.id)
	} else if !errors.Is(err, bucket.ErrNotFound) {
		return unreachable(err)
	}
	if err := errors.Join(s.upgrade(), s.exclusive(s.removeSpares)); err != nil {
		return err
	}
	// From here on the bucket may have the log, so the directory must not go on without it.
	if err := s.writeCacheMark(0); err != nil {
		return err
	}
	b := s.attach(client.New(s.id, s.opts.Owner))
	var size int64
	for _, t := range s.tables {
		size += t.segmentBytes
	}
	if size > 0 {
		s.opts.Log.Info("uploading the stored rows to the bucket", "log", s.id, "bytes", size)
	}
	if err := s.record(nil, false); err != nil {
		return err
	}
	if err := s.writeCacheMark(b.log.Head().Epoch); err != nil {
		return err
	}
	b.serving = true
	return s.removeLocalLog()
}

// removeLocalLog leaves the write-ahead log's folder, so that the directory does not pass for a new one if it loses its BucketFile.
func (s *Store) removeLocalLog() error {
	err := errors.Join(s.manifest.file.close(), s.removeAll(s.path(walDir), func(string) bool { return false }))
	s.manifest.file = nil
	return errors.Join(err, s.fs.MkdirAll(s.path(walDir)), s.remove(s.path(manifestFile)), s.remove(s.path(manifestFile+tempSuffix)))
}

// take deposes a log's owner, and restores the log.
func (s *Store) take(client *bucketlog.Client, seen bucketlog.Head, mark cacheMark) error {
	log, err := client.Take(context.Background(), seen, s.opts.Owner)
	if errors.Is(err, bucketlog.ErrChanged) || seen.Retired {
		return err
	} else if err != nil {
		return unreachable(err)
	}
	if s.id = seen.ID; mark.ID != seen.ID || mark.Epoch > seen.Epoch {
		mark.Epoch = 0
	}
	b := s.attach(log)
	if err := s.restore(mark.Epoch); err != nil {
		// An owner that came after this one deletes what this one was reading.
		if deposed, ok := errors.AsType[*bucketlog.DeposedError](log.Check(b.ctx)); ok {
			err = deposed
		}
		return fmt.Errorf("restoring log %s: %w", s.id, err)
	}
	b.serving = true
	return nil
}

// restore rebuilds the store from the bucket, and downloads no file. The directory was last used for this log in some epoch, or zero.
func (s *Store) restore(cached uint64) error {
	b, head := s.remote, s.remote.log.Head()
	data, err := b.log.ReadManifest(b.ctx)
	if err != nil {
		return unreachable(err)
	}
	manifest := storedManifest{Files: map[string]storedFile{}}
	if err := json.Unmarshal(data, &manifest); err != nil {
		return err
	}
	// A file that a later owner uploaded may have the name of one here, and other rows.
	kept, err := s.clearCache(func(name string) bool {
		epoch, ok := b.log.EpochOf(manifest.Files[name].Key)
		return ok && epoch <= cached
	})
	if err != nil {
		return err
	}
	if s.format != FormatVersion {
		err = s.writeFormat()
	}
	if err == nil {
		err = s.writeCacheMark(head.Epoch)
	}
	if err != nil {
		return err
	}
	for _, e := range manifest.Edits {
		err = errors.Join(err, s.load(e))
	}
	if err = errors.Join(err, s.removeLocalLog(), s.loadShapes()); err != nil {
		return err
	}
	if err := s.replayBucket(head.Checkpoint, manifest.Files); err != nil {
		return err
	}
	if err := s.inherit(manifest.Files, kept); err != nil {
		return err
	}
	if !head.Checkpoint.Final {
		// The last owner may have cut other segments than this one will, so a scan that was in the middle of one must fail.
		for _, t := range s.tables {
			t.state.Drops++
		}
	}
	s.wals = walFiles{} // this epoch's objects count from zero
	s.freezeWhere(func(*Table, *memtable) bool { return true })
	if err := s.sealFrozen(); err != nil {
		return err
	}
	if err := s.resume(); err != nil {
		return err
	}
	return s.record(nil, false)
}

// replayBucket publishes the write-ahead log again, and adds the files that it names to some.
func (s *Store) replayBucket(c bucketlog.Checkpoint, files map[string]storedFile) error {
	var failed error // of the store, and not of the bucket
	err := s.remote.log.Replay(s.remote.ctx, func(sequence uint64, object []byte) error {
		failed = eachRecord(object, func(kind byte, payload []byte) error {
			if kind == rowsKind {
				return s.replayRecord(payload, false)
			}
			var move cursorRecord
			if err := json.Unmarshal(payload, &move); err != nil || sequence < c.Next {
				return err
			}
			s.applyMove(&move)
			maps.Copy(files, move.Files)
			return nil
		})
		if s.relieveMemory(); failed == nil && s.memory >= s.opts.MemoryBytes {
			failed = s.sealFrozen()
		}
		return failed
	})
	if err != nil && failed == nil {
		return unreachable(err)
	}
	return err
}

// inherit takes note of those of the earlier owners' files that the log still needs.
func (s *Store) inherit(files map[string]storedFile, kept map[string]bool) error {
	needed := map[string]bool{}
	for _, t := range s.tables {
		for _, g := range slices.Concat(t.segments, t.replaced) {
			needed[s.remote.files.name(g.path)] = true
		}
	}
	dirs := map[string]bool{}
	for name, file := range files {
		dir, base := filepath.Split(name)
		if table, staged := strings.CutPrefix(filepath.Clean(dir), OutboxDir+"/"); staged && s.tables[table] != nil {
			needed[name] = namesFile(s.tables[table].state.Cursors, base)
		}
		if needed[name] {
			s.remote.files.inherit(name, file, kept[name])
			dirs[dir] = true
		}
	}
	var err error
	for dir := range dirs {
		err = errors.Join(err, s.fs.MkdirAll(s.path(dir)))
	}
	return err
}
