package erase

import (
	"context"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/internal/table"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
)

// Count says which rows a deletion covers, and how many they are. The caller gives Table and Where to
// POST /v1/deletions/count, and that route's answer, as it is, to POST /v1/deletions.
type Count struct {
	Table string `json:"table"`
	Where string `json:"where"`

	Columns column.Schema    `json:"columns,omitempty"` // as the condition sees them, even if one later widens
	Logs    map[string]Bound `json:"logs,omitempty"`    // by ID

	Rows     int64            `json:"rows"`            // each once, wherever it is
	Stored   int64            `json:"stored"`          // on the nodes
	Lakes    map[string]int64 `json:"lakes,omitempty"` // by sink
	Rejected int64            `json:"rejected"`
	Parked   int64            `json:"parked"`
	Kept     []string         `json:"kept,omitempty"` // what the deletion cannot clear
}

// Bound is where a deletion ends in a log.
type Bound struct {
	To     int64     `json:"to"`               // the position after its last matching row
	Layout int64     `json:"layout,omitempty"` // as in storage.Scan
	Time   time.Time `json:"time,omitzero"`    // of the count, by its clock
}

// logCount is a log's part of a Count.
type logCount struct {
	Bound
	Oldest, End              int64 // the positions that it held
	Stored, Rejected, Parked int64
	Kept                     []string
}

// Count finds the rows of a table that match a condition, and changes nothing. Every node must be up.
func (e *Eraser) Count(ctx context.Context, name, where string) (*Count, error) {
	if e.Config().Tables[name] == nil {
		return nil, status.Errorf(codes.NotFound, "there is no event table %.100q", name)
	}
	if _, err := each(ctx, e.stepOp, order{}); err != nil { // a query would wait for a node that is down
		return nil, err
	}
	c := &Count{Table: name, Where: where, Logs: map[string]Bound{}, Lakes: map[string]int64{}}
	if err := e.describe(ctx, c); err != nil {
		return nil, err
	}
	if err := e.check(ctx, c); err != nil {
		return nil, err
	}
	answers, err := each(ctx, e.countOp, *c)
	if err != nil {
		return nil, err
	}
	logs := map[string]logCount{}
	for _, a := range answers {
		n := a.Value
		logs[a.Node.ID], c.Logs[a.Node.ID], c.Kept = n, n.Bound, append(c.Kept, n.Kept...)
		if c.Stored, c.Rejected = c.Stored+n.Stored, c.Rejected+n.Rejected; e.Config().StateStore.Postgres != "" { // which all logs share
			c.Parked = n.Parked
		} else {
			c.Parked += n.Parked
		}
	}
	if err := e.countLakes(ctx, c, logs); err != nil {
		return nil, err
	}
	slices.Sort(c.Kept)
	c.Kept = slices.Compact(c.Kept)
	return c, nil
}

// check returns what is wrong with a condition, as far as that shows without rows.
func (e *Eraser) check(ctx context.Context, c *Count) error {
	_, err := e.match(ctx, c.Where, c.view(table.Fixed(table.Info{}, &column.Batch{}), positionField))
	return err
}

// describe sets c.Columns to those of the nodes and of the lakes, which may have more.
func (e *Eraser) describe(ctx context.Context, c *Count) error {
	info, err := e.Catalog.Describe(ctx, e.Catalog.Schemas()[0], c.Table)
	if err != nil {
		return err
	}
	if names := slices.Sorted(maps.Keys(info.Conflicts)); len(names) > 0 {
		return status.Errorf(codes.FailedPrecondition, "column %q cannot be read: %s", names[0], info.Conflicts[names[0]])
	}
	c.Columns = slices.Clone(info.Columns)
	for _, sink := range e.lakes(c.Table) {
		lake, _, err := e.Catalog.Lake(ctx, c.Table, sink)
		if err != nil {
			return err
		}
		for _, f := range lake.Info().Columns {
			if i := c.Columns.Index(f.Name); i >= 0 {
				if wide, ok := column.Widen(c.Columns[i], f); ok {
					c.Columns[i] = wide
				}
			} else if f != positionField && f != logField {
				c.Columns = append(c.Columns, f)
			}
		}
	}
	return nil
}

// lakes returns the names of a table's Iceberg sinks.
func (e *Eraser) lakes(name string) (sinks []string) {
	if t := e.Config().Tables[name]; t != nil {
		for _, s := range t.Sinks() {
			if s.Iceberg != nil {
				sinks = append(sinks, s.Name)
			}
		}
	}
	return sinks
}

// countLakes comes after the logs' own counts, so that a row which leaves a log meanwhile is in one of the two.
func (e *Eraser) countLakes(ctx context.Context, c *Count, logs map[string]logCount) error {
	inLakes, earlier := positions{}, positions{} // the latter are from before a log's positions began again
	for _, sink := range e.lakes(c.Table) {
		lake, version, err := e.Catalog.Lake(ctx, c.Table, sink)
		if err != nil {
			return err
		}
		if c.Lakes[sink] = 0; version == nil {
			continue
		}
		found, err := e.matchLake(ctx, c, sink, lake, version, func(log string) int64 {
			if n, ok := logs[log]; ok {
				return n.End
			}
			return math.MaxInt64 // its node has left
		})
		if err != nil {
			return err
		}
		for name, rows := range found {
			c.Lakes[sink] += int64(rows.GetCardinality())
			if log, current := version.LogOf(name); current {
				inLakes.of(log).Or(rows)
			} else if !strings.HasSuffix(name, iceberg.ReplaySuffix) {
				earlier.of(log).Or(rows)
			}
		}
		for _, reason := range version.Keeps() {
			c.Kept = append(c.Kept, fmt.Sprintf("in the lake of sink %s, %s", sink, reason))
		}
	}
	c.Rows = c.Stored
	for log, rows := range inLakes {
		bound := c.Logs[log]
		bound.To = max(bound.To, int64(rows.Maximum())+1)
		if n, ok := logs[log]; ok {
			rows.RemoveRange(uint64(n.Oldest), uint64(n.End))
		}
		c.Logs[log], c.Rows = bound, c.Rows+int64(rows.GetCardinality())
	}
	for _, rows := range earlier {
		c.Rows += int64(rows.GetCardinality())
	}
	for _, rows := range c.Lakes { // a row that was replayed has no position to know it by, and may be nowhere else
		c.Rows = max(c.Rows, rows)
	}
	return nil
}

func (e *Eraser) countLog(ctx context.Context, c Count) (n logCount, err error) {
	t := e.Store.Stored(c.Table)
	if t == nil {
		return n, nil
	}
	n.Layout, n.End = t.Layout(), t.Snapshot().To
	n.Time = time.UnixMicro(e.Store.Horizon()).UTC() // no row so far has arrived later
	found, oldest, err := e.matchStored(ctx, &c, t, n.End)
	if err != nil {
		return n, err
	}
	if n.Oldest, n.Stored = oldest, int64(found.GetCardinality()); n.Stored > 0 {
		n.To = int64(found.Maximum()) + 1
	}
	entries, err := e.matchRejected(ctx, &c, n.Time)
	if err != nil {
		return n, err
	}
	events, err := e.matchParked(ctx, &c, n.Time)
	if err != nil {
		return n, err
	}
	n.Rejected, n.Parked = entries.count(), events.count()

	for _, cursor := range t.Cursors() {
		if !cursor.Unpinned && !slices.Contains(e.lakes(c.Table), cursor.Name) {
			n.Kept = append(n.Kept, e.follower(cursor.Name))
		}
	}
	if entries.untested > 0 {
		n.Kept = append(n.Kept, fmt.Sprintf("%d entries of the table rejected on node %s, which cannot be read as rows of this table", entries.untested, e.Store.ID()))
	}
	if damaged, _ := e.Store.FS().List(filepath.Join(e.Store.Dir(), "damaged")); len(damaged) > 0 { // most nodes have no such folder
		n.Kept = append(n.Kept, fmt.Sprintf("the files in damaged/ on node %s", e.Store.ID()))
	}
	return n, nil
}

// follower says what the owner of a cursor has made of the rows.
func (e *Eraser) follower(cursor string) string {
	switch name, ok := strings.CutPrefix(cursor, state.CursorName("")); {
	case !ok:
		return "what sink " + cursor + " has been sent"
	case e.Config().Rollups[name] != nil:
		return "the groups and values of rollup " + name
	default:
		return "the documents of state table " + name + ", and the events that it has emitted"
	}
}
