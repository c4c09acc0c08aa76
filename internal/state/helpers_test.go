package state

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	jsonformat "github.com/hotfootdb/hotfoot/internal/format/json"
	"github.com/hotfootdb/hotfoot/internal/script"
	"github.com/hotfootdb/hotfoot/internal/state/document"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/bucketlog"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

const patience = time.Minute

// node is an engine in memory, with the event tables "events" and "out".
type node struct {
	*Engine
	t      testing.TB
	files  *vfs.Mem
	clock  storage.Clock
	shared kv.Store // if not nil, takes the place of Pebble
	tables []TableConfig
	events *storage.Store
	halt   func() // stops the engine, and leaves its stores open
	stop   func()
	refuse error // is what Accepting says
	logs   func() map[string]bool

	replacement string
	bucket      bucketlog.Bucket
	take        *bucketlog.Head
}

func start(t testing.TB, tables ...TableConfig) *node {
	return (&node{t: t, files: vfs.NewMem(), tables: tables}).start()
}

func (n *node) start() *node {
	configs := []storage.TableConfig{{Name: "events", HashBy: "event", SortBy: "time"}, {Name: "out"}}
	for _, c := range n.tables {
		if i := slices.IndexFunc(configs, func(e storage.TableConfig) bool { return e.Name == c.From }); i >= 0 {
			configs[i].Cursors = append(configs[i].Cursors, CursorName(c.Name))
		}
	}
	events := storagetest.OpenWith(n.t, storage.Options{Dir: "/data", FS: n.files, Clock: n.clock, Tables: configs, Bucket: n.bucket, Take: n.take})
	store, closeStore := n.shared, func() error { return nil }
	var err error
	if store == nil {
		store, err = kv.OpenPebble(n.files, "/data/state", slog.New(slog.DiscardHandler))
		require.NoError(n.t, err)
		closeStore = store.Close
	}
	engine, err := New(n.t.Context(), Options{
		Events: events, Store: store, Tables: n.tables, EventTables: []string{"events", "out"}, Emitter: emitter{events},
		Reject: func(ctx context.Context, _ string, writes []FailedWrite, mark storage.Mark) error {
			var rows [][]byte
			for _, w := range writes {
				rows = append(rows, encode(map[string]string{"changes": string(w.Changes), "reason": w.Reason}))
			}
			return emitter{events}.Emit(ctx, "out", rows, mark)
		},
		Accepting: func() error { return n.refuse }, Logs: n.logs, Replacement: n.replacement,
	})
	require.NoError(n.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	go engine.Run(ctx)
	halt := func() {
		cancel()
		<-engine.stopped
	}
	n.Engine, n.events, n.halt, n.stop = engine, events, halt, sync.OnceFunc(func() {
		halt()
		err := errors.Join(closeStore(), events.Close())
		if _, deposed := errors.AsType[*bucketlog.DeposedError](err); !deposed {
			require.NoError(n.t, err)
		}
	})
	n.t.Cleanup(n.stop)
	return n
}

// cutPower starts again from what had been synced.
func (n *node) cutPower(rng *rand.Rand) {
	n.files = n.files.Crash(rng)
	n.stop()
	n.start()
}

type emitter struct{ store *storage.Store }

func (e emitter) Emit(ctx context.Context, table string, events [][]byte, mark storage.Mark) error {
	var rows jsonformat.Builder
	for _, event := range events {
		if _, err := rows.Add(event); err != nil {
			return err
		}
	}
	_, err := e.store.Commit(ctx, storage.Write{Rows: []storage.Rows{{Table: table, Batch: rows.Batch()}}, Marks: []storage.Mark{mark}})
	if _, ok := errors.AsType[*column.RejectError](err); ok {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return err
}

func mutating(t testing.TB, name, mutation string) TableConfig {
	template, err := document.ParseTemplate([]byte(mutation))
	require.NoError(t, err)
	return TableConfig{Name: name, From: "events", Key: document.NewKey("user"), Mutate: template}
}

func scripted(t testing.TB, name, source string) TableConfig {
	s, err := script.Compile(name, source, "", script.Env{})
	require.NoError(t, err)
	return TableConfig{Name: name, From: "events", Key: document.NewKey("user"), Handler: Lua(s), Reads: LuaReads(s)}
}

func (n *node) table(name string) *Table {
	t, err := n.Table(name)
	require.NoError(n.t, err)
	return t
}

func (n *node) add(rows ...column.Row) *node {
	storagetest.Add(n.t, n.events, "events", rows...)
	return n
}

func (n *node) settle() *node {
	n.t.Helper()
	require.EventuallyWithT(n.t, func(c *assert.CollectT) {
		idle, err := n.Idle(n.t.Context())
		require.NoError(c, err)
		for _, t := range n.Tables() {
			require.True(c, idle, "%+v", t.Status())
		}
	}, patience, 10*time.Millisecond)
	return n
}

func (n *node) doc(table, key string) string {
	doc, err := n.table(table).Get(n.t.Context(), key)
	require.NoError(n.t, err)
	return string(doc)
}

func (n *node) mutate(table, key, mutation string) {
	_, err := n.table(table).Mutate(n.t.Context(), []Change{{Key: key, Mutation: []byte(mutation)}}, WriteOptions{})
	require.NoError(n.t, err)
}

func (n *node) call(table, key, action, arguments string) string {
	reply, err := n.table(table).Call(n.t.Context(), key, action, []byte(arguments), "")
	require.NoError(n.t, err)
	return string(reply)
}

func (n *node) parked(table string) []ParkedKey {
	keys, _, err := n.table(table).Parked(n.t.Context(), Range{})
	require.NoError(n.t, err)
	return keys
}

func (n *node) emitted() []column.Row { return storagetest.Rows(n.t, n.events.Table("out")) }
