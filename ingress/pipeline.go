// Package ingress turns requests into committed rows. Every way in writes through a
// Pipeline, which chooses the tables, adds computed columns and makes one atomic commit.
package ingress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress/claim"
	"github.com/hotfootdb/hotfoot/ingress/rejected"
	"github.com/hotfootdb/hotfoot/storage"
)

// Computer adds computed columns.
type Computer interface {
	// Compute returns b with the columns added for a table of that static schema, which may be nil. It leaves b as it is.
	// It counts the values that are null because their script failed.
	Compute(ctx context.Context, b *column.Batch, static column.Schema) (out *column.Batch, failed int, err error)
}

// Rules is what a config says about the rows of every way in.
type Rules struct {
	EventTables []string // the only tables that are written to; nil means all of the store's
	Quarantine  []string // the tables whose bad rows go to the table rejected, which the store must then have
	Computer    Computer // may be nil
}

// Pipeline writes to a store's event tables. Set its fields before its first use; it is then safe for concurrent use.
type Pipeline struct {
	Rules // in force until SetRules

	Store      *storage.Store
	Claims     *claim.Claims      // nil unless the log is in a bucket
	Gate       func() error       // says why the node takes no new rows for now; may be nil
	NewColumns func(table string) // is called before a write that would add columns to a table; may be nil
	Observe    func(Outcome)      // is told of every request; may be nil
	Log        *slog.Logger       // nil means the default

	replaced atomic.Pointer[Rules]
	budget   budget
}

// SetRules replaces the rules of a pipeline that may be in use.
func (p *Pipeline) SetRules(r Rules) { p.replaced.Store(&r) }

func (p *Pipeline) rules() *Rules { return cmp.Or(p.replaced.Load(), &p.Rules) }

// Computes reports whether rows get computed columns.
func (p *Pipeline) Computes() bool { return p.rules().Computer != nil }

// Request is rows to store, all or none.
type Request struct {
	// Tables each get every row. If there are none, the rows go to the only event
	// table or, of several, each row goes to those whose hash column it has.
	Tables []string
	Batch  *column.Batch // neither changed nor kept; nil commits the marks alone
	Marks  []storage.Mark
	Shared bool                     // the only mark is an idempotency key, which its sender may have given to another node too
	Source string                   // the way in, as a metric's label
	Allow  func(table string) error // is asked about each table that would get rows; nil allows all

	Gate  func() error         // takes the place of the pipeline's; may be nil
	Whole bool                 // a bad row refuses the request even where its table quarantines
	Place func(row int) string // says where a row that is set aside came from; nil gives its number
}

// Result says what a write did. Its JSON form is the answer to an HTTP request. A row or value
// that goes to several tables counts once for each in all but Rows.
type Result struct {
	Rows      int  `json:"rows"`                // in the request
	Rejected  int  `json:"rejected,omitempty"`  // rows set aside by this write
	Duplicate bool `json:"duplicate,omitempty"` // its marks show that it was stored before, so nothing was added
	// Siblings counts, by column, the values that went to a sibling such as level__string, or to a repeat such as host__2.
	Siblings map[string]int `json:"siblings,omitempty"`
	Failed   int            `json:"failed,omitempty"`  // computed values that failed, and are null
	Escaped  int            `json:"escaped,omitempty"` // values with bytes that are not UTF-8, which are kept as \xNN
}

// Add adds the counts of another write, for a caller that stores its input in parts.
func (r *Result) Add(more Result) {
	r.Rows, r.Rejected, r.Failed, r.Escaped = r.Rows+more.Rows, r.Rejected+more.Rejected, r.Failed+more.Failed, r.Escaped+more.Escaped
	for name, values := range more.Siblings {
		r.countSibling(name, values)
	}
}

func (r *Result) countSibling(name string, values int) {
	if r.Siblings == nil {
		r.Siblings = map[string]int{}
	}
	r.Siblings[name] += values
}

// Outcome is how a request ended, for metrics and the log.
type Outcome struct {
	Source    string
	Err       error
	Tables    []string // with Err: the table that refused the request, or else those of the store that it was for
	Column    string   // with Err: that of the first bad row, if any
	Duplicate bool
	Stored    []storage.Rows // valid only during the call
	LeftOut   int            // values in columns that a static schema does not declare
	Escaped   int            // values with bytes that are not UTF-8
	Siblings  []storage.Sibling
	Commit    time.Duration // zero if the request did not get that far
}

// Write stores a request, which is on disk when it returns nil. Status and HTTPStatus classify its errors.
func (p *Pipeline) Write(ctx context.Context, r Request) (Result, error) {
	rows, err := p.Prepare(ctx, r)
	if err != nil {
		return Result{}, err
	}
	result, err := p.Commit(ctx, r, rows)
	if len(r.Tables) == 0 && errors.Is(err, storage.ErrNoTable) { // a reload has just removed one of the tables that it was routed to
		if rows, err = p.Prepare(ctx, r); err == nil {
			return p.Commit(ctx, r, rows)
		}
	}
	return result, err
}

// Prepare is the half of Write that stores nothing: it gives each table its rows and computed
// columns. The result may share the memory of r.Batch, and may end with rows for the table rejected.
func (p *Pipeline) Prepare(ctx context.Context, r Request) (rows []storage.Rows, err error) {
	defer p.observeFailure(&r, &err)
	defer p.catch(&err)
	rows, err = p.route(r)
	computer := p.rules().Computer
	if err != nil || computer == nil {
		return rows, err
	}
	for i, part := range rows {
		if part.Table == rejected.Table {
			continue
		}
		static := p.Store.Stored(part.Table).Shape().Static()
		if rows[i].Batch, rows[i].Failed, err = computer.Compute(ctx, part.Batch, static); err != nil {
			return nil, fmt.Errorf("table %q: %w", part.Table, err)
		}
	}
	return rows, nil
}

// Commit is the other half of Write. It stores what Prepare returned for r.
func (p *Pipeline) Commit(ctx context.Context, r Request, rows []storage.Rows) (result Result, err error) {
	outcome, started := Outcome{Source: r.Source}, time.Now()
	defer func() {
		if err != nil {
			outcome = p.refusal(&r, err)
		}
		outcome.Commit = time.Since(started)
		p.observe(outcome)
	}()
	defer p.catch(&err)
	if err := p.admit(r); err != nil {
		return Result{}, err
	}
	if r.Shared && p.Claims != nil {
		release, err := p.claimKey(ctx, r.Marks[0])
		if err != nil {
			return Result{}, err
		}
		defer release()
	}
	for _, part := range rows {
		if p.NewColumns != nil && p.Store.Stored(part.Table).Shape().Lacks(part.Batch) {
			p.NewColumns(part.Table)
		}
	}
	rows, done, err := p.store(ctx, r, rows)
	if err != nil {
		if !errors.Is(err, storage.ErrFailed) {
			err = unstored{err}
		}
		return Result{}, err
	}
	if outcome.Duplicate = done.Duplicate; !done.Duplicate {
		outcome.Stored, outcome.LeftOut, result.Rejected = rows, done.LeftOut, rejected.Count(rows)
		outcome.Siblings, outcome.Escaped, result.Escaped = done.Siblings, done.Escaped, done.Escaped
		for _, sibling := range done.Siblings {
			result.countSibling(sibling.Column, sibling.Values)
		}
		for _, part := range rows {
			result.Failed += part.Failed
		}
	}
	if r.Batch != nil {
		result.Rows = r.Batch.Rows
	}
	result.Duplicate = done.Duplicate
	return result, nil
}

// Accepting returns why the node takes no new rows from r for now, or nil.
func (p *Pipeline) Accepting(r Request) error {
	switch {
	case r.Gate != nil:
		return r.Gate()
	case p.Gate != nil:
		return p.Gate()
	}
	return nil
}

// admit asks the gate. A repeat passes even a closed one: it adds nothing, and only this node can tell its sender so.
func (p *Pipeline) admit(r Request) error {
	err := p.Accepting(r)
	if err != nil && len(r.Marks) > 0 {
		if at, ok := p.Store.Mark(r.Marks[0].Key); ok && at >= r.Marks[0].To {
			return nil
		}
	}
	return err
}

func (p *Pipeline) observe(o Outcome) {
	if p.Observe != nil {
		p.Observe(o)
	}
}

// Refused counts and logs a request that a way in has turned down before it came to Write or Prepare.
func (p *Pipeline) Refused(r Request, err error) { p.observeFailure(&r, &err) }

func (p *Pipeline) observeFailure(r *Request, err *error) {
	if *err != nil {
		p.observe(p.refusal(r, *err))
	}
}

func (p *Pipeline) refusal(r *Request, err error) Outcome {
	o, names := Outcome{Source: r.Source, Err: err}, r.Tables
	if table, ok := errors.AsType[*storage.TableError](err); ok {
		names = []string{table.Table}
	}
	if reject, ok := errors.AsType[*column.RejectError](err); ok {
		o.Column = reject.Rows[0].Column
	}
	// A name that the caller made up gives none, and so never becomes a metric's label.
	if tables, _ := p.Tables(names); len(names) > 0 || len(tables) == 1 {
		for _, t := range tables {
			o.Tables = append(o.Tables, t.Name())
		}
	}
	return o
}

// catch, when deferred, turns a panic into an error, so that it is never an acknowledgement.
func (p *Pipeline) catch(err *error) {
	cause := recover()
	if cause == nil {
		return
	}
	log := p.Log
	if log == nil {
		log = slog.Default()
	}
	log.Error("panic in ingest", "cause", cause, "stack", string(debug.Stack()))
	*err = errPanic
}
