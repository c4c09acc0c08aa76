// Package history is the schema history, in which a table is the rows in its Iceberg lake and those that have yet to reach it.
//
// The lake records each log's position in the same commit as the files that reach it. So the files of one version
// of the lake, and each log from that version's position on, hold every row once, whatever is delivered meanwhile.
package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/table"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
	"github.com/hotfootdb/hotfoot/sink/iceberg/datafile"
)

const (
	// Schema is the schema's name.
	Schema = config.HistorySchema

	// describeWait is how long a list of tables and columns waits for a lake, since it has the hot tables too.
	// It then asks no lake for describePause, or else it would wait as long again for each table.
	describeWait, describePause = 2 * time.Second, 10 * time.Second
)

// Options configure a Catalog. Its functions are called for each query, so that they can follow a reload.
type Options struct {
	Tables     func() map[string]*config.Table
	Lake       func(table, sink string) *iceberg.Lake // nil if the sink is not running
	CacheBytes int64
}

// Catalog is another catalog with the schema history added, unless that is the name of its own schema.
type Catalog struct {
	table.Logs
	options   Options
	cache     *datafile.Cache
	described *sync.Map     // a table's name to its table.Info, when the lake last answered
	stalled   *atomic.Int64 // when one last did not, in Unix nanoseconds
}

// New returns a catalog.
func New(hot table.Logs, o Options) *Catalog {
	return &Catalog{Logs: hot, options: o, cache: datafile.NewCache(o.CacheBytes), described: &sync.Map{}, stalled: &atomic.Int64{}}
}

// ForThrift is table.Cluster.ForThrift. The result shares c's cache.
func (c *Catalog) ForThrift() *Catalog {
	other := *c
	if cluster, ok := c.Logs.(table.Cluster); ok {
		other.Logs = cluster.ForThrift()
	}
	return &other
}

// Purge forgets all that has been read from lakes' data files.
func (c *Catalog) Purge() { c.cache.Purge() }

func (c *Catalog) hotSchema() string { return c.Logs.Schemas()[0] }

func (c *Catalog) owns(schema string) bool { return schema == Schema && c.hotSchema() != Schema }

// Schemas implements table.Catalog.
func (c *Catalog) Schemas() []string {
	if !c.owns(Schema) {
		return c.Logs.Schemas()
	}
	return append(c.Logs.Schemas(), Schema)
}

// Tables implements table.Catalog.
func (c *Catalog) Tables(ctx context.Context, schema string) (names []string, _ error) {
	if !c.owns(schema) {
		return c.Logs.Tables(ctx, schema)
	}
	for name, t := range c.options.Tables() {
		if _, ok := t.HistorySink(); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

// Describe implements table.Catalog. It does without a node that is down or a lake that does not answer, on which a plan fails.
func (c *Catalog) Describe(ctx context.Context, schema, name string) (table.Info, error) {
	if !c.owns(schema) {
		return c.Logs.Describe(ctx, schema, name)
	}
	s, err := c.sink(name, "")
	if err != nil {
		return table.Info{}, err
	}
	hot, tails, err := c.Tails(ctx, table.Partial(c.Logs), name, s.name)
	if err != nil {
		return table.Info{}, err
	}
	if began := time.Now(); began.Sub(time.Unix(0, c.stalled.Load())).Abs() > describePause {
		ctx, cancel := context.WithTimeout(ctx, describeWait)
		defer cancel()
		if version, err := s.current(ctx); err == nil {
			if t, err := s.table(ctx, version, hot, tails); err == nil {
				c.described.Store(name, t.info)
				return t.info, nil
			}
		}
		if time.Since(began) > describeWait/2 {
			c.stalled.Store(time.Now().UnixNano())
		}
	}
	if last, ok := c.described.Load(name); ok {
		known := last.(table.Info).Columns
		added := slices.DeleteFunc(slices.Clone(hot.Columns), func(f column.Field) bool { return known.Index(f.Name) >= 0 })
		hot.Columns = slices.Concat(known, added)
	}
	return hot, nil
}

// Plan implements table.Catalog. Any node can read a split of the lake.
func (c *Catalog) Plan(ctx context.Context, schema string, q table.Query) (splits []table.Split, _ error) {
	if !c.owns(schema) {
		return c.Logs.Plan(ctx, schema, q)
	}
	t, tails, err := c.seam(ctx, q.Table, "")
	if err != nil {
		return nil, err
	}
	parts, err := t.Plan(ctx, q)
	for i, part := range parts {
		splits = append(splits, table.Split{Host: tails[i%len(tails)].Host, Part: part})
	}
	for _, tail := range tails {
		splits = append(splits, tail.Splits()...)
	}
	return splits, err
}

// Snapshot implements table.Catalog.
func (c *Catalog) Snapshot(ctx context.Context, schema, name string) (*table.Snapshot, error) {
	if !c.owns(schema) {
		return c.Logs.Snapshot(ctx, schema, name)
	}
	t, tails, err := c.seam(ctx, name, "")
	if err != nil {
		return nil, err
	}
	info := t.info
	for _, tail := range tails {
		info.Rows += tail.To - tail.From
	}
	return c.SnapshotOf(info, t.pieces, tails)
}

// Holder implements table.Holders.
func (c *Catalog) Holder(schema, name string, split table.Split) (table.Table, error) {
	if !c.owns(schema) || split.Node != "" {
		return nil, nil
	}
	s, err := c.sink(name, "")
	return &lakeTable{sink: s, info: table.Info{Name: name}}, err
}

// Lake returns the rows that any one of a table's Iceberg sinks has delivered, and the version that holds them, which is nil if
// there is none yet. The table has the columns of the history, and then iceberg.LogName and iceberg.PositionName.
func (c *Catalog) Lake(ctx context.Context, name, sink string) (table.Table, *iceberg.Version, error) {
	t, _, err := c.seam(ctx, name, sink)
	if err != nil {
		return nil, nil, err
	}
	for _, own := range (column.Schema{{Name: iceberg.LogName, Type: column.String}, {Name: iceberg.PositionName, Type: column.Int64}}) {
		if t.info.Columns = append(t.info.Columns, own); t.version != nil {
			t.moves = append(t.moves, place{field: t.version.Own(own.Name).ID, home: own})
		}
	}
	return t, t.version, nil
}

// sink is an Iceberg sink of a table.
type sink struct {
	name   string
	config *config.Table
	lake   *iceberg.Lake
	cache  *datafile.Cache
}

// sink finds one by its name or, given none, the one that holds a table's history.
func (c *Catalog) sink(tableName, name string) (sink, error) {
	s := sink{name: name, config: c.options.Tables()[tableName], cache: c.cache}
	if s.config == nil {
		return s, fmt.Errorf("%w: the schema %s has only event tables, and %.100q is none", table.ErrNoTable, Schema, tableName)
	}
	if name == "" {
		found, ok := s.config.HistorySink()
		if !ok {
			return s, table.NoHistory(tableName)
		}
		s.name = found.Name
	}
	if s.lake = c.options.Lake(tableName, s.name); s.lake == nil {
		return s, fmt.Errorf("%w: the sink %s of table %s is not running", table.ErrUnavailable, s.name, tableName)
	}
	return s, nil
}

// current returns the lake as it is now, or nil if it has no table yet.
func (s sink) current(ctx context.Context) (*iceberg.Version, error) {
	version, err := s.lake.Current(ctx)
	if errors.Is(err, iceberg.ErrNoTable) {
		return nil, nil
	}
	return version, s.unreadable(err)
}

// ReadAt implements datafile.Store.
func (s sink) ReadAt(ctx context.Context, path string, p []byte, offset int64) error {
	return s.unreadable(s.lake.ReadAt(ctx, path, p, offset))
}

func (s sink) unreadable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the lake of table %s is %w: %w", s.config.Name, table.ErrUnavailable, err)
}

// seam returns one version of a table's lake, and the rows of each log that it lacks.
func (c *Catalog) seam(ctx context.Context, name, sinkName string) (*lakeTable, []table.Tail, error) {
	s, err := c.sink(name, sinkName)
	if err != nil {
		return nil, nil, err
	}
	// A cursor moves after its commit, so a lake that is read after it has its rows, unless those were given up or are lost.
	// The logs' ends are read last, since a round of delivery may end within a request.
	var cursors []table.Tail
	for {
		version, err := s.current(ctx)
		if err != nil {
			return nil, nil, err
		}
		hot, tails, err := c.Tails(ctx, c.hotSchema(), name, s.name)
		if err != nil {
			return nil, nil, err
		}
		if cursors == nil {
			if cursors = tails; slices.ContainsFunc(tails, func(t table.Tail) bool { return t.From > position(version, t.Log) || s.check(version, t) != nil }) {
				continue
			}
		}
		tails = slices.Clone(tails)
		for i := range tails {
			// The positions of a table that was dropped and made again start afresh, as the sink tells the lake when it starts.
			known, at := iceberg.ReadProgress(tails[i].State), position(version, tails[i].Log)
			if known.UUID == "" && at > tails[i].From || known.Unchecked != nil && at > *known.Unchecked {
				return nil, nil, s.unreadable(fmt.Errorf("the sink of log %s has yet to compare its position with the lake's", tails[i].Log))
			}
			tails[i].From, tails[i].State = 0, nil
			if at := slices.IndexFunc(cursors, func(t table.Tail) bool { return t.Log == tails[i].Log }); at >= 0 {
				tails[i].From, tails[i].State = cursors[at].From, cursors[at].State
			}
			if err := s.check(version, tails[i]); err != nil {
				return nil, nil, fmt.Errorf("the history of table %s cannot be read: %w", name, err)
			}
			tails[i].From = max(tails[i].From, position(version, tails[i].Log))
		}
		t, err := s.table(ctx, version, hot, tails)
		return t, tails, err
	}
}

func position(v *iceberg.Version, log string) int64 {
	if v == nil {
		return 0
	}
	return v.Positions[log]
}

// check returns why a version of the lake does not join a log.
func (s sink) check(v *iceberg.Version, t table.Tail) error {
	switch known, at := iceberg.ReadProgress(t.State), position(v, t.Log); {
	case v == nil && known.UUID != "":
		return fmt.Errorf("log %s has delivered to %s, which this node does not find in its warehouse", t.Log, s.lake.Name())
	case v == nil:
	case v.RolledBack:
		return fmt.Errorf("another engine has rolled %s back to a snapshot that lacks delivered rows", s.lake.Name())
	case known.UUID != "" && known.UUID != v.UUID:
		return fmt.Errorf("log %s has delivered to another table than the %s that this node finds in its warehouse", t.Log, s.lake.Name())
	case known.UUID != "" && at < known.Reached:
		return fmt.Errorf("%s has the rows of log %s only up to position %d, of the %d that were delivered", s.lake.Name(), t.Log, at, known.Reached)
	case at > t.To:
		return fmt.Errorf("%s has the rows of log %s up to position %d, but that log ends at %d", s.lake.Name(), t.Log, at, t.To)
	}
	return nil
}
