// Package historytest joins stores and a lake in one process, for tests of the schema history.
package historytest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/compact"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/table"
	"github.com/hotfootdb/hotfoot/internal/table/history"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
	"github.com/hotfootdb/hotfoot/storage"
)

// Table is the name of a Node's one table.
const Table = "events"

// Node is a store whose table is delivered to a lake when a test drains its delivery.
type Node struct {
	*storage.Store
	Events   *storage.Table
	Delivery *compact.Delivery
	Local    *table.Local
	config   *config.Config
}

// Open starts a node. The options need no tables, and sink is the YAML of an Iceberg sink.
func Open(o storage.Options, sink string) (_ *Node, err error) {
	n := &Node{}
	if n.config, err = config.Parse(fmt.Appendf(nil, "tables: {%s: {ttl: 10m, compact: {iceberg: %s}}}", Table, sink)); err != nil {
		return nil, err
	}
	t := n.config.Tables[Table]
	to, _ := t.HistorySink()
	o.Tables = []storage.TableConfig{{Name: Table, HashBy: t.HashBy, SortBy: t.SortBy, TTL: t.TTL, Cursors: []string{to.Name}}}
	lake, err := iceberg.Open(t, to, o.Clock.Now)
	if err != nil {
		return nil, err
	}
	if n.Store, err = storage.Open(o); err != nil {
		return nil, err
	}
	n.Events = n.Table(Table)
	n.Local = table.NewLocal(n.ID(), config.DefaultSchema, table.Stored(n.Events))
	if n.Delivery, err = compact.Open(n.Store, Table, compact.Sink{Name: to.Name, Lake: lake, Interval: t.Compact.Interval}, slog.New(slog.DiscardHandler)); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// History returns the catalog with which the node reads its lake and some logs.
func (n *Node) History(logs table.Logs) *history.Catalog {
	return history.New(logs, history.Options{
		Tables: func() map[string]*config.Table { return n.config.Tables },
		Lake:   func(_, _ string) *iceberg.Lake { return n.Delivery.Lake() }, CacheBytes: 64 << 20,
	})
}

// Read reads a split as the Thrift connector does, in pages of at most so many rows, and calls between before each.
// The split is the lake's or the node's own.
func (n *Node) Read(ctx context.Context, q table.Query, split table.Split, pageRows int, between func()) (rows []column.Row, _ error) {
	for rest := []byte(nil); ; {
		between()
		t, err := n.History(n.Local).Holder(history.Schema, Table, split)
		if t == nil {
			t, err = n.Local.Table(Table)
		}
		if err != nil {
			return nil, err
		}
		r, err := t.Read(ctx, q, split.Part, rest)
		if err != nil {
			return nil, err
		}
		b, err := r.Next()
		if err == nil {
			used := min(b.Rows, pageRows)
			rows, rest = append(rows, b.Slice(0, used).ToRows()...), r.Rest(used)
		}
		if r.Close(); errors.Is(err, io.EOF) {
			return rows, nil
		} else if err != nil {
			return nil, err
		}
	}
}
