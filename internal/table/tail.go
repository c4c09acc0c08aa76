package table

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/hotfootdb/hotfoot/internal/cluster"
	"github.com/hotfootdb/hotfoot/internal/table/pushdown"
	"github.com/hotfootdb/hotfoot/storage"
)

const tailOperation = "tail"

// Tail is the rows of an event table that one log has from some position on, whether or not their ttl has ended.
type Tail struct {
	Log              string
	Host             Address // as in Split
	From, To, Layout int64
	State            []byte // of the cursor that was at From
	Info             Info
	Retired          map[string]string // as storage.Table.Retired
}

// Logs is a Catalog that can also read event tables from given positions. Local and Cluster implement it.
type Logs interface {
	Catalog
	// Tails returns the rows that a cursor has yet to pass in each log, and the table that they make together.
	Tails(ctx context.Context, schema, table, cursor string) (Info, []Tail, error)
	// SnapshotOf returns a table that has the pieces which earlier plans, and then some tails.
	SnapshotOf(info Info, earlier Planner, tails []Tail) (*Snapshot, error)
}

// Planner divides a scan of some rows into pieces, oldest first.
type Planner func(context.Context, pushdown.Scan) ([]Piece, error)

// Partial returns the schema in which a catalog answers from the nodes that are up.
func Partial(c Catalog) string {
	schemas := c.Schemas()
	if partial := schemas[0] + partialSuffix; slices.Contains(schemas, partial) {
		return partial
	}
	return schemas[0]
}

// Splits divides a tail among splits, which the log's event table reads.
func (t Tail) Splits() (splits []Split) {
	const rows = 1 << 20
	for from, step := t.From, max(rows, (t.To-t.From)/maxSmallParts); from < t.To; from += step {
		splits = append(splits, Split{Node: t.Log, Host: t.Host, Part: storedPart(storage.Scan{From: from, To: min(from+step, t.To), Layout: t.Layout})})
	}
	return splits
}

func (l *Local) events(table string) (*storage.Table, error) {
	t, err := l.Table(table)
	if events, ok := t.(stored); ok {
		return events.table, nil
	} else if err == nil {
		err = fmt.Errorf("%w: %s is not an event table", ErrNoTable, table)
	}
	return nil, err
}

// Tails implements Logs. A table that lacks the cursor gives all the rows that it has, as it will to a new cursor.
func (l *Local) Tails(ctx context.Context, _, table, cursor string) (Info, []Tail, error) {
	events, err := l.events(table)
	if err = cmp.Or(err, l.owned(ctx)); err != nil {
		return Info{}, nil, err
	}
	tail := Tail{Log: l.node, Layout: events.Layout(), Retired: events.Retired()}
	if c := events.Cursor(cursor); c != nil {
		tail.From, tail.State = c.Position(), c.State()
	}
	now := events.Snapshot()
	tail.From, tail.To, tail.Info = max(tail.From, now.Oldest), now.To, stored{table: events, frozen: &now}.Info()
	return tail.Info, []Tail{tail}, nil
}

// SnapshotOf implements Logs.
func (l *Local) SnapshotOf(info Info, earlier Planner, tails []Tail) (*Snapshot, error) {
	s := &Snapshot{Info: info, earlier: earlier, release: func() {}}
	for _, t := range tails {
		if t.Log != l.node || t.From == t.To {
			continue
		}
		events, err := l.events(info.Name)
		if err != nil {
			return nil, err
		}
		s.local = stored{table: events, layout: t.Layout, frozen: &storage.Snapshot{From: t.From, To: t.To, Schema: t.Info.Columns}}
	}
	return s, nil
}

type tailRequest struct{ Table, Cursor string }

// serveTails answers tailOperation.
func serveTails(local *Local) cluster.Handler {
	return func(ctx context.Context, body []byte) ([]byte, error) {
		var request tailRequest
		if err := json.Unmarshal(body, &request); err != nil {
			return nil, err
		}
		_, tails, err := local.Tails(ctx, "", request.Table, request.Cursor)
		if err != nil {
			return nil, catalogStatus(err)
		}
		return json.Marshal(tails[0])
	}
}

// Tails implements Logs.
func (c Cluster) Tails(ctx context.Context, schema, table, cursor string) (Info, []Tail, error) {
	info, tails, err := c.tails(ctx, schema, table, cursor)
	if err != nil || len(info.Conflicts) == 0 {
		return info, tails, err
	}
	if _, err := c.Describe(ctx, schema, table); err != nil { // which has the nodes agree
		return Info{}, nil, err
	}
	return c.tails(ctx, schema, table, cursor)
}

func (c Cluster) tails(ctx context.Context, schema, table, cursor string) (_ Info, tails []Tail, _ error) {
	body, err := json.Marshal(tailRequest{table, cursor})
	if err != nil {
		return Info{}, nil, err
	}
	answers, err := askNodes[Tail](ctx, c, schema, tailOperation, body)
	if err != nil {
		return Info{}, nil, err
	} else if len(answers) == 0 {
		return Info{}, nil, fmt.Errorf("%w: %.100q", ErrNoTable, table)
	}
	var infos []cluster.Result[Info]
	for _, a := range answers {
		a.Value.Host = Address{Host: a.Node.Host(), Port: a.Node.ThriftPort}
		tails, infos = append(tails, a.Value), append(infos, cluster.Result[Info]{Node: a.Node, Value: a.Value.Info})
	}
	return unite(c.withAbsent(table, infos)), tails, nil
}

// SnapshotOf implements Logs.
func (c Cluster) SnapshotOf(info Info, earlier Planner, tails []Tail) (*Snapshot, error) {
	s, err := c.local.SnapshotOf(info, earlier, tails)
	if err != nil {
		return nil, err
	}
	for _, t := range tails {
		if t.Log != c.local.node && t.From < t.To {
			s.others = append(s.others, remoteParts{cluster: c, node: t.Log, parts: [][]byte{storedPart(storage.Scan{From: t.From, To: t.To, Layout: t.Layout})}})
		}
	}
	return s, nil
}
