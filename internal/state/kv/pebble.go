package kv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"golang.org/x/time/rate"

	"github.com/hotfootdb/hotfoot/storage/vfs"
)

const (
	// pebbleCacheBytes, from which the memtables are taken too, holds about a million small documents.
	pebbleCacheBytes = 64 << 20
	// pebbleMemtableBytes is small so that a large round goes straight to a file, which is cheaper than through a memtable.
	pebbleMemtableBytes = 8 << 20
)

var errClosed = errors.New("the state store is closed")

// commitLock is held from a commit until its snapshot is taken, which then holds no other's unsynced batch.
const commitLock = "\x00commit"

// pebbleStore reads only from a snapshot taken after the last sync, because Pebble itself shows
// a batch to readers while its sync is still under way.
type pebbleStore struct {
	disk  *disk
	log   *slog.Logger
	locks locks
	db    *pebbleDB // changes under commitLock

	mu      sync.Mutex
	durable *pebbleView // nil once closed
}

// pebbleDB is an open database, and the views that must end before it is closed.
type pebbleDB struct {
	*pebble.DB
	readOnly bool
	views    sync.WaitGroup
}

// OpenPebble opens or makes a store in a folder that the caller has locked.
//
// To open for writing, Pebble must first copy its log into a table. If the disk may have no room
// for that, the store is opened for reading, and for writing by the first Update that finds room.
func OpenPebble(files vfs.FS, dir string, log *slog.Logger) (Store, error) {
	s := &pebbleStore{disk: &disk{FS: files, dir: dir}, log: log}
	logBytes, exists := s.disk.logBytes()
	if !exists {
		if err := s.disk.has(setupBytes); err != nil {
			return nil, fmt.Errorf("making %s: %w", dir, err)
		}
	}
	if err := s.open(exists && s.disk.room(logBytes) != nil); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *pebbleStore) open(readOnly bool) error {
	opts := &pebble.Options{
		FS: pebbleFS{s.disk}, Logger: newPebbleLog(s.log), FormatMajorVersion: pebble.FormatTableFormatV6, ReadOnly: readOnly,
		CacheSize: pebbleCacheBytes, MemTableSize: pebbleMemtableBytes, MemTableStopWritesThreshold: 8,
	}
	if readOnly { // a query may outlast it, and then miss a file that its successor has merged away
		opts.EventListener = reportDamage()
	}
	db, err := pebble.Open(s.disk.dir, opts)
	if err != nil {
		return fmt.Errorf("opening %s: %w", s.disk.dir, err)
	}
	old := s.db
	s.db = &pebbleDB{DB: db, readOnly: readOnly}
	if s.publish(s.db.newView()); old != nil {
		go func() { _ = old.close() }() // it was only read
	}
	return nil
}

// reportDamage makes a damaged or missing file an error of the read. By default it ends the process.
func reportDamage() *pebble.EventListener {
	return &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) {}}
}

func (db *pebbleDB) close() error {
	db.views.Wait()
	return db.Close()
}

// CheckPebble reads all of a store, in a folder that the caller has locked, and returns the first damage. It changes nothing.
func CheckPebble(files vfs.FS, dir string) error {
	db, err := pebble.Open(dir, &pebble.Options{
		FS: pebbleFS{files}, Logger: newPebbleLog(slog.New(slog.DiscardHandler)), ReadOnly: true, EventListener: reportDamage(),
	})
	if err != nil {
		return err
	}
	return errors.Join(db.CheckLevels(nil), db.Close())
}

// pebbleView is a snapshot that is closed when its last user is done.
type pebbleView struct {
	snapshot *pebble.Snapshot
	users    atomic.Int64
	closed   func()
}

func (db *pebbleDB) newView() *pebbleView {
	db.views.Add(1)
	v := &pebbleView{snapshot: db.NewSnapshot(), closed: db.views.Done}
	v.users.Add(1)
	return v
}

func (s *pebbleStore) publish(v *pebbleView) {
	s.mu.Lock()
	old := s.durable
	s.durable = v
	if s.mu.Unlock(); old != nil {
		old.Close()
	}
}

func (s *pebbleStore) Snapshot(context.Context) (Snapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.durable == nil {
		return nil, errClosed
	}
	s.durable.users.Add(1)
	return s.durable, nil
}

func (s *pebbleStore) Get(ctx context.Context, keys [][]byte, visit func(int, []byte) error) error {
	v, err := s.Snapshot(ctx)
	if err != nil {
		return err
	}
	defer v.Close()
	return v.Get(ctx, keys, visit)
}

func (s *pebbleStore) Scan(ctx context.Context, r Range) ([]Pair, bool, error) {
	v, err := s.Snapshot(ctx)
	if err != nil {
		return nil, false, err
	}
	defer v.Close()
	return v.Scan(ctx, r)
}

// Update returns once the disk is found to be full, or ctx ends. A commit that has begun then goes on by
// itself when there is room, and keeps the lock until it has ended.
func (s *pebbleStore) Update(ctx context.Context, locks []string, change func(Tx) error) error {
	release, err := s.locks.take(ctx, locks...)
	if err != nil {
		return err
	}
	batch, err := s.prepare(ctx, change)
	if err != nil || batch.Empty() {
		release()
		return err
	}
	return s.disk.await(ctx, func() error {
		defer release()
		return s.commit(ctx, batch, slices.Contains(locks, SetupLock))
	})
}

func (s *pebbleStore) prepare(ctx context.Context, change func(Tx) error) (*pebble.Batch, error) {
	v, err := s.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	defer v.Close()
	tx := pebbleTx{v, new(pebble.Batch)}
	return tx.batch, change(tx)
}

func (s *pebbleStore) commit(ctx context.Context, batch *pebble.Batch, setup bool) error {
	release, err := s.locks.take(ctx, commitLock)
	if err != nil {
		return err
	}
	defer release()
	if s.db == nil {
		return errClosed
	}
	if setup {
		err = s.disk.has(setupBytes)
	} else {
		err = s.disk.room(2 * int64(batch.Len())) // for the log, and then a table
	}
	if err == nil && s.db.readOnly {
		err = s.open(false)
	}
	if err == nil {
		err = s.db.Apply(batch, pebble.Sync)
	}
	if err == nil {
		s.publish(s.db.newView())
	}
	return err
}

func (s *pebbleStore) Shared() bool { return false }

// Close waits for commits and snapshots to end. If Pebble is waiting for room on the disk, it
// is stopped where it is instead, which is as safe as a crash.
func (s *pebbleStore) Close() error {
	ctx := context.Background()
	err := s.disk.await(ctx, func() error {
		release, _ := s.locks.take(ctx, commitLock) // ctx never ends
		defer release()
		db := s.db
		s.db = nil
		s.publish(nil)
		return db.close()
	})
	if errors.Is(err, ErrFull) {
		s.disk.abandoned.Store(true)
		return nil
	}
	return err
}

func (v *pebbleView) Close() {
	if v.users.Add(-1) == 0 {
		_ = v.snapshot.Close() // it has no error to give
		v.closed()
	}
}

// Get uses one iterator. While the wanted keys lie close together it steps from one to the next, which is several times cheaper than to seek.
func (v *pebbleView) Get(ctx context.Context, keys [][]byte, visit func(int, []byte) error) error {
	it, err := v.snapshot.NewIterWithContext(ctx, nil)
	if err != nil {
		return err
	}
	const mostSteps = 8
	var limit []byte // keeps the search for an absent key from crossing every deleted one after it
	var at pebble.IterValidityState
	for i, steps := 0, mostSteps; i < len(keys) && err == nil; i++ {
		limit = append(append(limit[:0], keys[i]...), 0)
		order := -1 // of the iterator's key against the wanted one
		for n := 0; n < steps && order < 0 && at == pebble.IterValid && bytes.Compare(keys[i-1], keys[i]) < 0; n++ {
			if at, order = it.NextWithLimit(limit), 1; at == pebble.IterValid {
				order = bytes.Compare(it.Key(), keys[i])
			}
		}
		if order >= 0 {
			steps = mostSteps
		} else if at, steps = it.SeekGEWithLimit(keys[i], limit), max(steps-1, 1); at == pebble.IterValid {
			order = bytes.Compare(it.Key(), keys[i])
		}
		if order == 0 {
			var value []byte
			if value, err = it.ValueAndErr(); err == nil {
				err = visit(i, value)
			}
		} else {
			at, err = pebble.IterExhausted, it.Error() // so the next is sought
		}
	}
	return errors.Join(err, it.Close())
}

func (v *pebbleView) Scan(ctx context.Context, r Range) (_ []Pair, more bool, err error) {
	if bytes.Compare(r.From, r.To) >= 0 {
		return nil, false, nil
	}
	it, err := v.snapshot.NewIterWithContext(ctx, &pebble.IterOptions{LowerBound: r.From, UpperBound: r.To})
	if err != nil {
		return nil, false, err
	}
	first, next := it.First, it.Next
	if r.Reverse {
		first, next = it.Last, it.Prev
	}
	p := page{limit: r.Limit}
	for more = first(); more && !p.full(); more = next() {
		value, err := it.ValueAndErr()
		if err != nil {
			return nil, false, errors.Join(err, it.Close())
		}
		p.add(it.Key(), value)
	}
	return p.pairs, more, it.Close()
}

// pebbleTx ignores its batch's errors, which only an indexed batch has.
type pebbleTx struct {
	Reader
	batch *pebble.Batch
}

func (t pebbleTx) Put(key, value []byte)       { _ = t.batch.Set(key, value, nil) }
func (t pebbleTx) Delete(key []byte)           { _ = t.batch.Delete(key, nil) }
func (t pebbleTx) DeleteRange(from, to []byte) { _ = t.batch.DeleteRange(from, to, nil) }

type pebbleLog struct {
	log    *slog.Logger
	errors *rate.Sometimes // Pebble retries its background work for as long as that fails
}

func newPebbleLog(log *slog.Logger) pebbleLog {
	return pebbleLog{log, &rate.Sometimes{Interval: time.Minute}}
}

func (l pebbleLog) Infof(format string, args ...any) {
	l.log.Debug("state store", "message", fmt.Sprintf(format, args...))
}

func (l pebbleLog) Errorf(format string, args ...any) {
	l.errors.Do(func() { l.log.Error("state store", "error", fmt.Sprintf(format, args...)) })
}

// Fatalf must not return. Pebble calls it when it no longer knows what is on disk, as after a failed sync.
func (l pebbleLog) Fatalf(format string, args ...any) {
	l.log.Error("state store", "error", fmt.Sprintf(format, args...))
	os.Exit(1)
}
