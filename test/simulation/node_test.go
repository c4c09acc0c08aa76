package simulation

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/hotfootdb/hotfoot/compact"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/ingress"
	jsonformat "github.com/hotfootdb/hotfoot/internal/format/json"
	"github.com/hotfootdb/hotfoot/internal/script"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/internal/state/document"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/sink"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
	"github.com/hotfootdb/hotfoot/storage"
)

const (
	dataDir  = "/data"
	stateDir = dataDir + "/state"
	ttl      = 10 * time.Minute
)

// The handler's document tells a lost, doubled or reordered event, and its echo goes through the outbox.
const handler = `
function on_event(grain, event)
  grain.value.chain = ((grain.value.chain or 0) * 31 + event.id) % 1000003
  grain:emit("echoes", {id = event.id})
end`

// node is the parts that server wires together.
type node struct {
	store    *storage.Store
	events   *storage.Table
	pipeline *ingress.Pipeline
	delivery *compact.Delivery
	iceberg  *compact.Delivery // optional
	state    *state.Engine
	closers  []func() error
}

// shared is what a log in a bucket has in place of a node's own parts. The zero value is for a node with no bucket.
type shared struct {
	storage.Options
	files     sink.Store
	lake      *iceberg.Lake // optional
	documents kv.Store
}

func startNode(w *world, clock storage.Clock, s shared) (_ *node, err error) {
	n, log := &node{}, slog.New(slog.DiscardHandler)
	defer func() {
		if err != nil {
			_ = n.stop() // the first error is the one to tell
		}
	}()
	events := storage.TableConfig{Name: "events", HashBy: "event", SortBy: "time", TTL: ttl, Cursors: []string{"lake", state.CursorName("users")}}
	if s.Bucket != nil { // its clock runs on while it waits
		events.TTL = 24 * time.Hour
	}
	if s.lake != nil {
		events.Cursors = append(events.Cursors, "iceberg")
	}
	s.Dir, s.FS, s.Clock, s.MemoryBytes, s.Tables = cmp.Or(s.Dir, dataDir), w, clock, 8<<10, []storage.TableConfig{events, {Name: "echoes"}}
	if n.store, err = storage.Open(s.Options); err != nil {
		return nil, err
	}
	n.events, n.pipeline, n.closers = n.store.Table("events"), &ingress.Pipeline{Store: n.store}, append(n.closers, n.store.Close)

	n.delivery, err = compact.Open(n.store, "events", compact.Sink{Name: "lake", Store: cmp.Or[sink.Store](s.files, store{w}), Encoder: config.Parquet, Interval: time.Hour}, log)
	if err != nil {
		return nil, err
	}
	if s.lake != nil {
		if n.iceberg, err = compact.Open(n.store, "events", compact.Sink{Name: "iceberg", Lake: s.lake, Interval: time.Hour}, log); err != nil {
			return nil, err
		}
	}
	if err := compact.Sweep(n.store); err != nil {
		return nil, err
	}

	if s.documents == nil {
		if s.documents, err = kv.OpenPebble(w, stateDir, log); err != nil {
			return nil, err
		}
		n.closers = append(n.closers, s.documents.Close)
	}
	lua, err := script.Compile("users", handler, "", script.Env{})
	if err != nil {
		return nil, err
	}
	n.state, err = state.New(context.Background(), state.Options{
		Events: n.store, Store: s.documents, EventTables: []string{"echoes"}, Emitter: n,
		Tables: []state.TableConfig{{Name: "users", From: "events", Key: document.NewKey("user"), Handler: state.Lua(lua)}},
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() {
		n.state.Run(ctx)
		ended <- nil
	}()
	n.closers = append(n.closers, func() error {
		cancel()
		return <-ended
	})
	return n, nil
}

func (n *node) Emit(ctx context.Context, table string, events [][]byte, mark storage.Mark) error {
	var rows jsonformat.Builder
	for _, event := range events {
		if _, err := rows.Add(event); err != nil {
			return err
		}
	}
	_, err := n.pipeline.Write(ctx, ingress.Request{Tables: []string{table}, Batch: rows.Batch(), Marks: []storage.Mark{mark}})
	return err
}

func (n *node) stop() (err error) {
	for _, closer := range slices.Backward(n.closers) {
		err = errors.Join(err, closer())
	}
	n.closers = nil
	return err
}
