package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/hotfootdb/hotfoot/internal/query"
	"github.com/hotfootdb/hotfoot/internal/query/duck"
	"github.com/hotfootdb/hotfoot/internal/query/sqltext"
	"github.com/hotfootdb/hotfoot/internal/table/pushdown"
)

// session is one statement, from its text to its last row, on a connection of its own.
type session struct {
	Statement
	worker *Worker
	ctx    context.Context
	cancel context.CancelFunc
	read   query.Counters

	mu        sync.Mutex // held by the call that is working on it
	conn      *duck.Conn
	sent      string   // SQL, before its views were put in
	inlined   edits    // from that to SQL
	nested    []string // the queries of those views, if they stand where they could use another table's columns
	statement *duck.Statement
	edits     edits // from SQL to the text of statement
	result    *duck.Result
	schema    *arrow.Schema
	unsent    arrow.RecordBatch
	mergers   sync.Map // of *pushdown.Merger, which DuckDB's threads add
}

func (s *session) start(reply *Reply) error {
	tree, a, err := s.admitWithViews()
	if reply.Done = s.Goal == Admit; err != nil || reply.Done {
		return err
	}
	if s.conn, err = s.connect(a, mentionedColumns(tree)); err != nil {
		return err
	}
	if err := s.bindViewsAlone(); err != nil {
		return err
	}
	plain := a.edits(tree)
	if s.Condition {
		if plain, err = s.checkCondition(tree, a); err != nil {
			return err
		}
	}
	if err := s.prepare(plain); err != nil {
		return err
	}
	columns, err := s.statement.Columns()
	if err != nil {
		return err
	} else if s.Goal == Describe {
		return s.describe(columns, reply)
	}
	if ran, err := s.runRewritten(tree, a, columns); err != nil {
		return err
	} else if !ran {
		if err := s.run(plain, columns); err != nil {
			return err
		}
	}
	return s.next(reply)
}

func (s *session) takeWork() Work { return Work{s.read.Rows.Swap(0), s.read.Bytes.Swap(0)} }

func (s *session) open(path []string, view string) (*source, error) {
	t := &source{session: s}
	return t, s.worker.ask("Open", Open{s.ID, path, view}, &t.Opened)
}

// connect returns a connection with the tables that the statement names or, if it lists tables, all that its caller may read.
func (s *session) connect(a *admission, mentioned map[string]bool) (*duck.Conn, error) {
	var listed Listing
	if a.listing {
		if err := s.worker.ask("List", s.ID, &listed); err != nil {
			return nil, err
		}
	}
	views := map[string]*duck.Table{}
	for _, info := range listed.Tables {
		t := &source{session: s, Opened: Opened{View: info.Name, Info: info}}
		t.name(nil)
		views[t.View] = t.table(shortcut{})
	}
	for _, t := range a.tables {
		t.name(mentioned)
		views[t.View] = t.table(shortcut{})
	}
	s.listViews(listed, views)
	a.viewNames = slices.DeleteFunc(slices.Sorted(maps.Keys(listed.Views)), func(name string) bool { return views[name] == nil })
	return s.worker.db.Connect(s.ctx, views, s.SQL)
}

// prepare binds the statement with some edits, unless that is done already.
func (s *session) prepare(with edits) (err error) {
	if s.statement != nil && slices.Equal(s.edits, with) {
		return nil
	}
	s.closeStatement()
	s.edits = with
	s.statement, err = s.conn.Prepare(with.apply(sqltext.Trim(s.SQL)))
	return err
}

// parse returns the tree of the statement or, for an EXPLAIN, of the statement explained.
func (s *session) parse(sql string) (node, error) {
	start := sqltext.Explained(sql)
	text, err := s.worker.treeOf(s.ctx, strings.Repeat(" ", start)+sql[start:])
	if err != nil {
		return nil, err
	}
	var parsed node
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&parsed); err != nil {
		return nil, query.Errorf(query.Invalid, "the statement's parse tree cannot be checked: %w", err)
	}
	switch statements := parsed.children("statements"); {
	case parsed.text("error_type") == "not implemented":
		for t := range sqltext.Tokens(sql) {
			if t.Is("pivot") {
				return nil, query.Errorf(query.Invalid, "%s; PIVOT needs its values listed, as in ON country IN ('SG', 'ID')", readOnly)
			}
		}
		return nil, query.Errorf(query.Invalid, readOnly)
	case parsed["error"] != false:
		offset, err := strconv.Atoi(parsed.text("position"))
		if err != nil {
			offset = -1
		}
		return nil, query.Errorf(query.Invalid, "%s", parsed.text("error_message")).At(sql, offset)
	case len(statements) != 1:
		return nil, query.Errorf(query.Invalid, "a request holds one statement, not %d", len(statements))
	default:
		return statements[0], nil
	}
}

// each runs a statement of our own, whose columns are text, and calls f for each row.
func (w *Worker) each(ctx context.Context, f func(row func(int) string), sql string, params ...any) error {
	conn, err := w.db.Connect(ctx, nil, sql)
	if err != nil {
		return err
	}
	defer conn.Close()
	statement, err := conn.Prepare(sql)
	if err != nil {
		return err
	}
	defer statement.Close()
	result, err := statement.Run(params...)
	if err != nil {
		return err
	}
	defer result.Close()
	for schema := arrowSchema(result.Columns); ; {
		batch, err := result.Next(schema)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for i := range int(batch.NumRows()) {
			f(func(c int) string { return strings.Clone(batch.Column(c).(*array.String).Value(i)) })
		}
		batch.Release()
	}
}

func (s *session) describe(columns []duck.Column, reply *Reply) error {
	params, err := s.statement.ParamColumns()
	if err != nil {
		return err
	}
	if columns != nil {
		if reply.Rows, err = encode(arrowSchema(columns)); err != nil {
			return err
		}
	}
	reply.Params, err = encode(arrowSchema(params))
	reply.Done = true
	return err
}

// runRewritten runs the statement in a form that gives its scans more of the work, if it has one that gives the same columns.
func (s *session) runRewritten(tree node, a *admission, columns []duck.Column) (ran bool, err error) {
	if columns == nil || len(a.uses) == 0 || s.Condition {
		return false, nil
	}
	functions, err := s.worker.functions()
	if err != nil {
		return false, err
	}
	fast := rewrite(tree, a, functions, s.Params, s.conn.Source)
	if fast == nil || s.prepare(fast) != nil || len(s.statement.Params()) != len(s.Params) { // an edit may repeat a ?
		return false, s.ctx.Err()
	}
	got, err := s.statement.Columns()
	if err != nil || !slices.EqualFunc(got, columns, func(a, b duck.Column) bool { return a.SQL == b.SQL }) {
		return false, err
	}
	if err = s.run(fast, columns); errors.Is(err, duck.ErrCopied) {
		return false, nil
	}
	return true, err
}

func isUnfaithful(c duck.Column) bool { return c.Type == nil }

// run starts the statement. Its columns are nil if the parameters decide their types.
func (s *session) run(with edits, columns []duck.Column) error {
	if !slices.ContainsFunc(columns, isUnfaithful) {
		if err := s.execute(with); err != nil {
			return err
		}
		for i := range min(len(columns), len(s.result.Columns)) { // edits change the names that DuckDB makes up
			s.result.Columns[i].Name = columns[i].Name
		}
		columns = s.result.Columns
	}
	if s.schema = arrowSchema(columns); slices.ContainsFunc(columns, isUnfaithful) {
		return s.runAsText(with, columns)
	}
	return nil
}

func (s *session) execute(with edits) (err error) {
	if err := s.prepare(with); err != nil {
		return err
	}
	values := make([]any, len(s.Params))
	for i, p := range s.Params {
		values[i] = p.Value
	}
	s.result, err = s.statement.Run(values...)
	return err
}

// runAsText runs the statement inside one that casts to text the columns that Arrow cannot carry.
func (s *session) runAsText(with edits, columns []duck.Column) error {
	items := make([]string, len(columns))
	for i, c := range columns {
		if items[i] = fmt.Sprintf("#%d", i+1); isUnfaithful(c) {
			items[i] += "::VARCHAR"
		}
	}
	end := len(sqltext.Trim(s.SQL))
	if err := s.execute(slices.Concat(edits{{0, 0, "SELECT " + strings.Join(items, ", ") + " FROM ("}}, with, edits{{end, end, ")"}})); err != nil {
		return err
	}
	for i, c := range s.result.Columns {
		if c.Type == nil || !arrow.TypeEqual(c.Type, s.schema.Field(i).Type) {
			return query.Errorf(query.Invalid, "cast column %q to VARCHAR: its type cannot be returned", columns[i].Name)
		}
	}
	return nil
}

func (s *session) closeStatement() {
	if s.unsent != nil {
		s.unsent.Release()
	}
	if s.result != nil {
		s.result.Close()
	}
	if s.statement != nil {
		s.statement.Close()
	}
	s.unsent, s.result, s.statement = nil, nil, nil
}

func (s *session) close() {
	if s.closeStatement(); s.conn != nil {
		s.conn.Close()
		s.conn = nil
	}
	for merger := range s.mergers.Range {
		merger.(*pushdown.Merger).Close()
	}
	s.cancel()
}

// explain says whose fault a failure is. The server knows if it was stopped.
func (s *session) explain(err error) *Failure {
	e, ok := errors.AsType[*query.Error](err)
	memory := false
	if !ok {
		e = &query.Error{Kind: query.Failed, Err: err}
	}
	switch raised, ok := errors.AsType[*duck.Error](err); {
	case !ok || raised.Type == "INTERNAL" || raised.Type == "FATAL":
	case raised.Type == "Out of Memory":
		what, _, _ := strings.Cut(raised.Message, "\n") // the rest advises settings that are locked
		e, memory = query.Errorf(query.Exhausted, "the statement needs more than the memory limit, or the free disk space, allows: %s", what), true
	default:
		e = (&query.Error{Kind: query.Invalid, Err: raised}).At(s.sent, s.inlined.original(s.edits.original(raised.Offset)))
	}
	return &Failure{Kind: e.Kind, Message: e.Err.Error(), Line: e.Line, Column: e.Column, Memory: memory, Server: errors.Is(err, errServer)}
}
