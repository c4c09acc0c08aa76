// Package storage keeps tables durably. A table is a log: each row gets a position when it
// is committed, queries read a range of positions, and whatever follows the data is a cursor.
//
// A request is one record in the write-ahead log. After its fsync it is added to its tables'
// memtables, which are later sealed into sorted Parquet segments. The manifest records the
// segments, schemas, cursors and marks, so that the log can be let go. docs/formats.md draws the files.
package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotfootdb/hotfoot/storage/bucketlog"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

const (
	// DefaultMemoryBytes lets one memtable fill while two are sealed.
	DefaultMemoryBytes = 96 << 20
	// maxSegmentBytes is large enough for few files and small enough to sort in cache.
	maxSegmentBytes = 36 << 20
	// footerBytes is the memory for a store's parsed footers: those of a thousand or more segments of a narrow table.
	footerBytes = 32 << 20
)

// Options configures a Store. Only Dir is required.
type Options struct {
	Dir    string
	FS     vfs.FS
	Clock  Clock
	Log    *slog.Logger
	Tables []TableConfig // a stored table that is not listed is kept as it is: see Stored

	MemoryBytes  int64 // writers wait while the memtables hold this much
	SegmentBytes int64 // a memtable is sealed at this size; by default it follows MemoryBytes

	OnSync func(time.Duration) // told how long each write of the log took to become durable

	// Bucket, if not nil, holds the log, and Dir is a cache. Open then takes back the log that Dir has cached, from
	// whoever has it, unless it is retired. Failing that it uploads Dir's own log, or makes a new one.
	Bucket bucketlog.Bucket
	Owner  string          // recorded in the log's head
	Take   *bucketlog.Head // take this log instead, or fail with bucketlog.ErrChanged if its head is no longer this
	NewLog bool            // make a new log instead
}

// Store is a data directory, open and locked. Its methods are safe for concurrent use.
//
// Locks are taken in the order in which they are declared.
type Store struct {
	opts   Options
	fs     vfs.FS
	lock   io.Closer
	id     string
	format int // the version in the FORMAT file
	cache  *Cache
	remote *remote // nil without a bucket

	groupRows int64 // the most in a row group; tests lower it

	commitMu sync.Mutex // held while a group is written, and by whatever needs the log to stand still
	wal      *logFile   // nil until the next group needs a file
	group    []byte

	mergeMu    sync.Mutex // held while segments are merged
	maintainMu sync.Mutex

	sealMu sync.Mutex // held while memtables become segments

	manifestMu sync.Mutex // held from deciding on an edit until it is applied
	manifest   manifest

	mu         sync.Mutex // guards what follows, and the changing parts of tables and memtables
	tables     map[string]*Table
	queue      []*request // waiting for the committer
	queued     signal
	marks      markSet
	time       logTime
	wals       walFiles
	memory     int64     // bytes in memtables
	freed      signal    // memory fell, or sealErr changed
	sealErr    error     // why the last seal failed
	failure    error     // why the store has stopped
	probeFiles int       // open, in all tables
	reported   time.Time // when an error of background work was last logged

	ahead      atomic.Pointer[roomAhead]
	sealMemory atomic.Pointer[sealMemory]
	sealWanted chan struct{}
	failed     chan struct{}
	closing    chan struct{}
	workers    sync.WaitGroup
	close      func() error
}

// Open locks a data directory, creating it if need be, and recovers its contents.
func Open(opts Options) (*Store, error) {
	s, err := open(opts, nil)
	if err != nil {
		return nil, err
	}
	if err := s.upgrade(); err != nil {
		return nil, errors.Join(err, s.release())
	}
	if s.remote != nil {
		s.startRemote()
	} else {
		s.workers.Go(s.commitLoop)
	}
	s.workers.Go(s.sealLoop)
	s.workers.Go(func() { s.every(maintainEvery, s.Maintain) })
	s.workers.Go(func() { s.every(mergeEvery, s.Merge) })
	return s, nil
}

// open recovers a store and starts nothing. With onDamage, replay goes on past damage in the log.
func open(opts Options, onDamage func(*CorruptError) error) (*Store, error) {
	opts.FS = cmp.Or(opts.FS, vfs.OS)
	opts.Clock = cmp.Or[Clock](opts.Clock, systemClock{})
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	opts.MemoryBytes = cmp.Or(opts.MemoryBytes, DefaultMemoryBytes)
	opts.SegmentBytes = cmp.Or(opts.SegmentBytes, min(opts.MemoryBytes*3/8, maxSegmentBytes))
	s := &Store{
		opts: opts, fs: opts.FS, tables: map[string]*Table{}, marks: newMarkSet(opts.Clock.Now()),
		cache: &Cache{fs: opts.FS, limit: footerBytes, footersOnly: true}, groupRows: maxGroupRows,
		time:       logTime{clock: opts.Clock.Now().UnixMicro()},
		sealWanted: make(chan struct{}, 1),
		failed:     make(chan struct{}), closing: make(chan struct{}),
	}
	s.close = sync.OnceValue(s.shutDown)
	if err := s.claimDir(); err != nil {
		return nil, err
	}
	if err := s.openLog(onDamage); err != nil {
		return nil, errors.Join(err, s.release())
	}
	return s, nil
}

// ID returns the identity of the log, which is made with it and never changes.
func (s *Store) ID() string { return s.id }

// Dir returns the data directory. Other packages may keep folders of their own in it.
func (s *Store) Dir() string { return s.opts.Dir }

// TablesDir returns the folder under which every segment's file lies.
func (s *Store) TablesDir() string { return s.path(tablesDir) }

// FS returns the filesystem that holds Dir.
func (s *Store) FS() vfs.FS { return s.fs }

// Clock returns the store's clock.
func (s *Store) Clock() Clock { return s.opts.Clock }

// Table returns a table that Options or Reconfigure lists, or nil.
func (s *Store) Table(name string) *Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tables[name]; t != nil && t.configured {
		return t
	}
	return nil
}

// Tables returns the listed tables, by name.
func (s *Store) Tables() []*Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(s.sortedTables(), func(t *Table) bool { return !t.configured })
}

// Stored returns a table, listed in Options or not, or nil. An unlisted table takes no rows and
// loses none. Opening a store with no Tables therefore lets a command mend it.
func (s *Store) Stored(name string) *Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tables[name]
}

// AllStored returns every table, listed in Options or not, by name.
func (s *Store) AllStored() []*Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sortedTables()
}

func (s *Store) sortedTables() []*Table {
	return slices.SortedFunc(maps.Values(s.tables), func(a, b *Table) int { return cmp.Compare(a.name, b.name) })
}

// Failed is closed when the store can no longer tell what is on disk, as after a failed fsync, or when
// its log has another owner. It then changes nothing more, and the process should end so that recovery can.
func (s *Store) Failed() <-chan struct{} { return s.failed }

// Err returns why Failed is closed, or nil.
func (s *Store) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}

// check passes err on, and first stops the store if it is a failed sync.
func (s *Store) check(err error) error {
	if errors.Is(err, ErrFailed) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.failure == nil {
			s.failure = err
			close(s.failed)
		}
	}
	return err
}

// Close finishes the commits in progress and seals every memtable, so that the next Open
// has no log to replay. An error loses nothing: what is not sealed stays in the log.
func (s *Store) Close() error { return s.close() }

func (s *Store) shutDown() error {
	close(s.closing)
	s.workers.Wait()
	return errors.Join(s.handOver(), s.release())
}

// Flush seals every memtable into a segment and empties the log. Commits wait until it has finished.
func (s *Store) Flush() error { return s.exclusive(func() error { return s.record(nil, false) }) }

// exclusive runs change while no commit does, with every row in a segment and the log empty.
func (s *Store) exclusive(change func() error) error {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	if err := cmp.Or(s.Err(), s.endWAL(), s.drain()); err != nil {
		return err
	}
	s.freezeWhere(func(*Table, *memtable) bool { return true })
	if err := s.sealFrozen(); err != nil {
		return fmt.Errorf("sealing memtables: %w", err)
	}
	if err := s.checkpoint(); err != nil {
		return err
	}
	return change()
}

func (s *Store) release() error {
	s.remote.close()
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	s.manifestMu.Lock()
	defer s.manifestMu.Unlock()
	s.manifest.closed = true
	s.mu.Lock()
	for _, t := range s.tables {
		for seg := range t.probeFiles {
			t.release(seg)
		}
	}
	s.probeFiles = maxProbeFiles // so that no other is kept open
	s.mu.Unlock()
	return errors.Join(s.removeSpares(), s.wal.close(), s.manifest.file.close(), s.lock.Close())
}

// signal wakes all who wait for something that Store.mu guards.
type signal struct{ c chan struct{} }

func (g *signal) next() <-chan struct{} {
	if g.c == nil {
		g.c = make(chan struct{})
	}
	return g.c
}

func (g *signal) raise() {
	if g.c != nil {
		close(g.c)
		g.c = nil
	}
}

// await returns once done does. It calls done with s.mu held, at first and whenever g is raised.
func (s *Store) await(ctx context.Context, g *signal, done func() (bool, error)) error {
	for {
		s.mu.Lock()
		if ok, err := done(); ok || err != nil {
			s.mu.Unlock()
			return err
		}
		raised := g.next()
		s.mu.Unlock()
		select {
		case <-raised:
		case <-ctx.Done():
			return ctx.Err()
		case <-s.closing:
			return ErrClosed
		case <-s.failed:
			return s.Err()
		}
	}
}
