// Package iceberg keeps a table's rows in an Apache Iceberg table, and says what that table holds.
//
// The table's properties have each log's next position. A commit adds a log's rows only if that position is
// its first row's, and sets the new one in the same step. So a commit that is repeated, or made by a former
// owner of the log, adds nothing, and after any error a writer reads the table and goes on from there.
//
// Every commit adds a snapshot, even for no rows, and requires that the snapshot which it read is still
// the current one. That puts all commits in one order, whatever they change.
//
// iceberg-go reads and writes the metadata. Its transactions are not used: they repeat a commit whose reply was lost.
package iceberg

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/hotfootdb/hotfoot/config"
)

// ErrNoTable means that the catalog has no such table. A sink makes it with its first rows.
var ErrNoTable = errors.New("the Iceberg table does not exist")

// callTimeout bounds a call to a catalog, and the reading or writing of a small file.
const callTimeout = time.Minute

// Lake is the Iceberg table of one sink. It is safe for concurrent use.
type Lake struct {
	config.IcebergSink
	table   *config.Table
	now     func() time.Time
	store   *warehouse
	catalog catalog

	lists     *lru.Cache[string, []manifestRef] // these three by URI
	summaries *lru.Cache[string, *File]
	manifests *lru.Cache[string, []*File]
	cached    atomic.Int64 // the weight of manifests

	last   atomic.Pointer[Version] // as last read or committed
	turn   *semaphore.Weighted     // held during a commit, so that those of one process do not conflict
	wake   chan struct{}           // for upkeep
	upkept atomic.Pointer[lease]   // as last seen

	spare      atomic.Pointer[buffer]
	spareTimer *time.Timer // drops it
}

// Open returns the lake of one of a table's Iceberg sinks. It makes no request.
func Open(table *config.Table, sink config.Sink, now func() time.Time) (_ *Lake, err error) {
	l := &Lake{IcebergSink: *sink.Iceberg, table: table, now: now, turn: semaphore.NewWeighted(1), wake: make(chan struct{}, 1)}
	l.spareTimer = time.AfterFunc(spareTime, func() { l.spare.Store(nil) })
	l.lists, _ = lru.New[string, []manifestRef](8) // only a size under 1 is an error
	l.summaries, _ = lru.New[string, *File](4096)
	l.manifests, _ = lru.NewWithEvict(128, func(_ string, files []*File) { l.cached.Add(-weight(files)) })
	if l.store, err = newWarehouse(sink.Iceberg); err != nil {
		return nil, err
	}
	location := ""
	if l.store.root != "" {
		location = l.store.root + "/" + l.Namespace + "/" + table.Name
	}
	if l.Catalog == nil {
		l.catalog = &pointer{store: l.store, location: location}
	} else {
		l.catalog, err = newRemote(l.Catalog, []string{l.Namespace, table.Name}, location)
	}
	return l, err
}

// Name returns the table's name in its catalog, such as data.eventlog.
func (l *Lake) Name() string { return l.Namespace + "." + l.table.Name }

// Table returns the name of the table that feeds the lake.
func (l *Lake) Table() string { return l.table.Name }

// Close releases the connections.
func (l *Lake) Close() error { return l.store.client.Close() }

// Current returns the table as it is now, or ErrNoTable. If that has not changed, it costs one small request.
func (l *Lake) Current(ctx context.Context) (*Version, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	known, last := metadata{}, l.last.Load()
	if last != nil {
		known = last.meta
	}
	switch meta, err := l.catalog.load(ctx, known); {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", l.Name(), err)
	case meta.Metadata == known.Metadata:
		return last, nil
	default:
		return l.adopt(meta)
	}
}

func (l *Lake) adopt(meta metadata) (*Version, error) {
	v, err := l.newVersion(meta)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", l.Name(), err)
	}
	l.last.Store(v)
	return v, nil
}
