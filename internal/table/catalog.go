package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

var (
	// ErrNoTable is wrapped by a Catalog's error for a schema or table that does not exist.
	ErrNoTable = errors.New("no such table")
	// ErrUnavailable is wrapped by a temporary error, such as a node that is restarting.
	// An engine then makes six attempts, with three seconds of pauses in all, so a Catalog
	// that waits four and a half seconds in each rides out an absence of half a minute.
	ErrUnavailable = errors.New("unavailable")
)

// NoHistory is the error for the history of the table of that name, which has no lake to read it from.
type NoHistory string

func (e NoHistory) Error() string {
	return fmt.Sprintf("table %s has no history: that needs an `iceberg` sink with no `filter`", string(e))
}

// Catalog answers for all the nodes that a query covers. Local is the catalog of a single
// node; a cluster's asks the Local of each member and merges the answers.
type Catalog interface {
	// Schemas returns the schemas' names, the default first.
	Schemas() []string
	// Tables returns the names of the tables in one of Schemas.
	Tables(ctx context.Context, schema string) ([]string, error)
	// Describe returns a table's columns on all nodes.
	Describe(ctx context.Context, schema, table string) (Info, error)
	// Plan returns splits that together hold every row that matches q, or an error.
	Plan(ctx context.Context, schema string, q Query) ([]Split, error)
	// Snapshot fixes a table on all nodes, for embedded SQL. The caller closes it.
	Snapshot(ctx context.Context, schema, table string) (*Snapshot, error)
	// Nodes returns the gRPC address of each member, or nothing for a node on its own.
	Nodes() []Address
}

// Holders is a Catalog that has tables besides those of a Local.
type Holders interface {
	// Holder returns the table that reads a split, or nil if that is a Local's.
	Holder(schema, table string, split Split) (Table, error)
}

// Split is a part of a table and where to read it. It is plain data.
type Split struct {
	// Node is the identity of the log whose owner alone may read the part, or empty if any node may.
	Node string
	// Host is that node's Thrift address. The zero value leaves the reader to use the one it has.
	Host Address
	Part []byte
}

// Address is a host and a port.
type Address struct {
	Host string
	Port int
}

// Local is the tables of this node. Its splits name no host, so they work behind any address.
type Local struct {
	// Owned, unless nil, is asked before each query, and returns an error if another node may have later rows.
	Owned func(context.Context) error

	node, schema string
	tables       atomic.Pointer[map[string]Table]
	guests       sync.Map // the ID of each adopted log to its *Local
}

// NewLocal returns a catalog of one schema for the node with that identity.
func NewLocal(node, schema string, tables ...Table) *Local {
	l := &Local{node: node, schema: schema}
	l.Set(tables...)
	return l
}

// Set replaces the tables. A read that has begun keeps the table that it has.
func (l *Local) Set(tables ...Table) {
	byName := map[string]Table{}
	for _, t := range tables {
		byName[t.Info().Name] = t
	}
	l.tables.Store(&byName)
}

// Schemas implements Catalog.
func (l *Local) Schemas() []string { return []string{l.schema} }

// Nodes implements Catalog.
func (l *Local) Nodes() []Address { return nil }

// Tables implements Catalog. Like Describe and Plan, it answers alike for any schema that a cluster passes on.
func (l *Local) Tables(context.Context, string) ([]string, error) {
	return slices.Sorted(maps.Keys(*l.tables.Load())), nil
}

// Describe implements Catalog.
func (l *Local) Describe(_ context.Context, _, table string) (Info, error) {
	t, err := l.Table(table)
	if err != nil {
		return Info{}, err
	}
	return t.Info(), nil
}

// Plan implements Catalog.
func (l *Local) Plan(ctx context.Context, _ string, q Query) ([]Split, error) {
	t, err := l.Table(q.Table)
	if err = cmp.Or(err, l.owned(ctx)); err != nil {
		return nil, err
	}
	parts, err := t.Plan(ctx, q)
	if err != nil {
		return nil, err
	}
	owner := l.node
	if t.Info().Shared {
		owner = ""
	}
	splits := make([]Split, len(parts))
	for i, part := range parts {
		splits[i] = Split{Node: owner, Part: part}
	}
	return splits, nil
}

func (l *Local) owned(ctx context.Context) error {
	if l.Owned == nil {
		return nil
	} else if err := l.Owned(ctx); err != nil {
		return retryable(err.Error())
	}
	return nil
}

// Node returns the identity of this node.
func (l *Local) Node() string { return l.node }

// Holds reports whether these tables can read a split.
func (l *Local) Holds(s Split) bool { return s.Node == "" || s.Node == l.node }

// Host has l find an adopted log's tables, until stop is called.
func (l *Local) Host(guest *Local) (stop func()) {
	l.guests.Store(guest.node, guest)
	return func() { l.guests.CompareAndDelete(guest.node, guest) }
}

// For returns the tables of the log on this node that can read a split, or nil.
func (l *Local) For(s Split) *Local {
	if l.Holds(s) {
		return l
	}
	found, _ := l.guests.Load(s.Node)
	guest, _ := found.(*Local)
	return guest
}

// Table returns a table, or an error that wraps ErrNoTable.
func (l *Local) Table(name string) (Table, error) {
	if t := (*l.tables.Load())[name]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("%w: %.100q", ErrNoTable, name)
}
