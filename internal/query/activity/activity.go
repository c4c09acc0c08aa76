// Package activity keeps a list of the SQL statements that are running or have run lately, shows it as the table queries, and stops one on request.
package activity

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/hotfootdb/hotfoot/internal/auth"
	"github.com/hotfootdb/hotfoot/internal/cluster"
	"github.com/hotfootdb/hotfoot/internal/query"
)

const (
	// keptStatements is how many that have ended a node remembers.
	keptStatements = 1000
	// keptBytes is how much it remembers of a statement's text, and of its error.
	keptBytes = 2 << 10
)

// Two of the outcomes.
const (
	Running = "running" // it has not ended, though it may still be waiting for its turn
	Failed  = "failed"  // through no fault of its caller
)

var outcomes = [...]string{
	query.Invalid: "invalid", query.Denied: "denied", query.Exhausted: "exhausted", query.TimedOut: "timeout",
	query.Cancelled: "cancelled", query.Unavailable: "unavailable", query.Failed: Failed,
}

// Statement is a row of the table queries, and an item in the answer of GET /v1/queries. Parameters' values are not kept.
type Statement struct {
	ID           string    `json:"id"`
	Node         string    `json:"node"`   // the ID of the node that was asked
	Caller       string    `json:"caller"` // the name of its token
	Started      time.Time `json:"started"`
	Seconds      float64   `json:"seconds"`
	RowsRead     int64     `json:"rows_read"`
	BytesRead    int64     `json:"bytes_read"`
	RowsReturned int64     `json:"rows_returned"`
	Outcome      string    `json:"outcome"` // Running, "ok", or the kind of its error
	Error        string    `json:"error,omitempty"`
	SQL          string    `json:"sql"`
}

// entry is a statement in a Log, whose mutex guards it.
type entry struct {
	Statement
	read query.Counters
	stop context.CancelCauseFunc // nil once it has ended
}

// Log is a node's statements. Through its cluster it reaches those of the other nodes.
type Log struct {
	tokens  *auth.Tokens
	observe func(Statement)
	listOp  cluster.Operation[viewer, []Statement]
	stopOp  cluster.Operation[stopRequest, bool]

	mu      sync.Mutex
	running map[string]*entry
	ended   []*entry // oldest first
}

// New returns an empty log. It tells observe of each statement that ends.
func New(node *cluster.Node, tokens *auth.Tokens, observe func(Statement)) *Log {
	l := &Log{tokens: tokens, observe: observe, running: map[string]*entry{}}
	l.listOp, l.stopOp = cluster.NewNodeOperation(node, "list-queries", l.listOwn), cluster.NewNodeOperation(node, "stop-query", l.stopOwn)
	return l
}

// Track returns a Runner whose statements are in the log.
func (l *Log) Track(r query.Runner) query.Runner { return tracked{r, l} }

type tracked struct {
	query.Runner
	log *Log
}

func (t tracked) Query(ctx context.Context, req query.Request) (query.Rows, error) {
	const idLength = 10 // 50 bits, which no two of a cluster's statements will share
	e := &entry{Statement: Statement{
		ID: strings.ToLower(rand.Text()[:idLength]), Caller: auth.Caller(ctx), Started: time.Now(), Outcome: Running, SQL: shorten(req.SQL),
	}}
	ctx, e.stop = context.WithCancelCause(ctx)
	t.log.mu.Lock()
	t.log.running[e.ID] = e
	t.log.mu.Unlock()

	req.Read = &e.read
	rows, err := t.Runner.Query(ctx, req)
	if err != nil {
		t.log.end(e, err)
		return nil, err
	}
	// Its client may have stopped reading, and would then not learn of this for a while.
	unwatch := context.AfterFunc(ctx, func() { t.log.end(e, query.Stopped(ctx)) })
	return &trackedRows{Rows: rows, log: t.log, entry: e, unwatch: unwatch}, nil
}

// shorten returns a copy of the start of a text, so that the rest can be freed.
func shorten(text string) string {
	if len(text) > keptBytes {
		text = text[:keptBytes] + "…"
	}
	return strings.Clone(strings.ToValidUTF8(text, ""))
}

// end records the first outcome of a statement. A nil error means that its result was whole.
func (l *Log) end(e *entry, err error) {
	l.mu.Lock()
	stop := e.stop
	if stop == nil {
		l.mu.Unlock()
		return
	}
	e.stop, e.Seconds, e.Outcome = nil, time.Since(e.Started).Seconds(), "ok"
	if err != nil {
		e.Outcome, e.Error = Failed, shorten(err.Error())
	}
	if failure, ok := errors.AsType[*query.Error](err); ok {
		e.Outcome = outcomes[failure.Kind]
	}
	delete(l.running, e.ID)
	if l.ended = append(l.ended, e); len(l.ended) > keptStatements {
		l.ended = slices.Delete(l.ended, 0, 1)
	}
	done := e.Statement
	l.mu.Unlock()
	stop(nil)
	l.observe(done)
}

type trackedRows struct {
	query.Rows
	log     *Log
	entry   *entry
	unwatch func() bool
}

func (r *trackedRows) Next() (arrow.RecordBatch, error) {
	batch, err := r.Rows.Next()
	switch {
	case err == nil:
		r.log.mu.Lock()
		r.entry.RowsReturned += batch.NumRows()
		r.log.mu.Unlock()
	case errors.Is(err, io.EOF):
		r.end(nil)
	default:
		r.end(err)
	}
	return batch, err
}

var errUnread = query.Errorf(query.Cancelled, "the client did not read the result to its end")

func (r *trackedRows) Close() {
	r.Rows.Close()
	r.end(errUnread)
}

func (r *trackedRows) end(err error) {
	r.unwatch()
	r.log.end(r.entry, err)
}
