package engine

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/hotfootdb/hotfoot/internal/query"
	"github.com/hotfootdb/hotfoot/internal/query/worker"
)

// stopWait is ample for an interrupted statement to end. DuckDB heeds an interrupt only between steps, and a step can take hours.
const stopWait = 2 * time.Second

const progressInterval = 500 * time.Millisecond

var lastID atomic.Uint64

// statement is one run of a statement in a worker. It implements query.Rows.
type statement struct {
	query.Request
	id      uint64
	engine  *Engine
	process *process
	ctx     context.Context
	cancel  context.CancelCauseFunc
	tables  tables
	end     func() // once; returns when the worker has let go of it

	starting, done atomic.Bool // Start is under way; the worker has forgotten it
	schema, params *arrow.Schema
	reader         *ipc.Reader // of the last reply
	ahead          chan answer // gives the reply after that, once it has been asked for
	err            error       // what Next gives once reader is empty
}

func newStatement(ctx context.Context, e *Engine, p *process, req query.Request, leave func()) *statement {
	s := &statement{Request: req, id: lastID.Add(1), engine: e, process: p}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	s.starting.Store(true)
	p.statements.Store(s.id, s)
	p.open.Add(1)
	select {
	case p.opened <- struct{}{}:
	default:
	}
	unwatch := context.AfterFunc(p.life, func() { s.cancel(context.Cause(p.life)) })
	follow := time.AfterFunc(progressInterval, s.followWork)
	s.end = sync.OnceFunc(func() {
		follow.Stop()
		unwatch()
		s.cancel(io.ErrClosedPipe)
		s.stop()
		p.statements.Delete(s.id)
		p.open.Add(-1)
		s.tables.close()
		leave()
	})
	context.AfterFunc(s.ctx, s.end)
	return s
}

// stop has the worker drop the statement, and kills it if it will not.
func (s *statement) stop() {
	if s.done.Load() {
		return
	}
	defer time.AfterFunc(stopWait, func() { s.process.kill(errStuck) }).Stop()
	for { // Stop may overtake Start
		starting := s.starting.Load()
		if s.count("Stop") != nil || !starting {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// count calls a method that answers with the statement's work.
func (s *statement) count(method string) error {
	var work worker.Work
	err := s.process.call(method, s.id, &work)
	if err == nil {
		s.Read.Add(work.Rows, work.Bytes)
	}
	return err
}

// followWork keeps the counters of a long statement up to date between its replies.
func (s *statement) followWork() {
	for s.count("Progress") == nil {
		select {
		case <-time.After(progressInterval):
		case <-s.ctx.Done():
			return
		}
	}
}

// begin fetches the first reply.
func (s *statement) begin(goal worker.Goal) error {
	// Two workers can spill at once, and ingest goes on meanwhile.
	start := worker.Statement{ID: s.id, SQL: s.SQL, Goal: goal, Condition: s.Condition, SpillBytes: s.engine.Room() / 3}
	for _, value := range s.Params {
		start.Params = append(start.Params, worker.Param{Value: value})
	}
	if s.accept(s.fetch("Start", start)); s.err == io.EOF { //nolint:errorlint // only accept sets it
		return nil
	}
	return s.err
}

// answer is a reply, or why there is none.
type answer struct {
	worker.Reply
	err error
}

func (s *statement) fetch(method string, args any) (a answer) {
	a.err = s.process.call(method, args, &a.Reply)
	s.Read.Add(a.Work.Rows, a.Work.Bytes)
	s.done.Store(a.Done)
	s.starting.Store(false)
	return a
}

// accept makes a reply the one that is read, and ends the statement if that is its last.
func (s *statement) accept(a answer) {
	reply, err := a.Reply, a.err
	switch {
	case s.ctx.Err() != nil:
		err = query.Stopped(s.ctx)
	case err != nil:
	case reply.Failure != nil:
		err = s.explain(reply.Failure)
	default:
		err = s.decode(reply)
	}
	if s.err = err; err == nil && reply.Done {
		s.err = io.EOF
	}
	if s.err != nil {
		s.end()
	}
}

func (s *statement) explain(f *worker.Failure) error {
	e := query.Errorf(f.Kind, "%s", f.Message)
	if f.Memory {
		e = doubtfulf(f.Kind, "%s", f.Message)
	} else if cause := s.tables.failure.Load(); f.Server && cause != nil {
		e.Kind, e.Err = cause.Kind, cause.Err
	}
	e.Line, e.Column = f.Line, f.Column
	return e
}

func (s *statement) decode(reply worker.Reply) (err error) {
	if len(reply.Params) > 0 {
		_, s.params, err = openStream(reply.Params)
	}
	if err == nil && len(reply.Rows) > 0 {
		s.reader, s.schema, err = openStream(reply.Rows)
	}
	return err
}

func openStream(stream []byte) (*ipc.Reader, *arrow.Schema, error) {
	reader, err := ipc.NewReaderFromMessageReader(&messages{stream})
	if err != nil {
		return nil, nil, undecodable(err)
	}
	fields := reader.Schema().Fields()
	for i, f := range fields {
		name, _ := f.Metadata.GetValue(worker.TypeKey)
		fields[i] = query.NewField(f.Name, name, f.Type)
	}
	return reader, arrow.NewSchema(fields, nil), nil
}

func undecodable(err error) error {
	return query.Errorf(query.Failed, "reading the result of the SQL process: %w", notEOF{err})
}

func (s *statement) Schema() *arrow.Schema { return s.schema }

func (s *statement) Next() (arrow.RecordBatch, error) {
	for {
		if s.err == nil && s.ahead == nil { // the worker makes the next reply while the caller uses this one
			ahead := make(chan answer, 1)
			go func() { ahead <- s.fetch("Next", s.id) }()
			s.ahead = ahead
		}
		if s.reader != nil && s.reader.Next() {
			b := s.reader.RecordBatch()
			return array.NewRecordBatch(s.schema, b.Columns(), b.NumRows()), nil
		} else if s.reader != nil && s.reader.Err() != nil {
			s.err = undecodable(s.reader.Err())
		}
		if s.reader = nil; s.err != nil {
			return nil, s.err
		}
		s.accept(<-s.ahead)
		s.ahead = nil
	}
}

func (s *statement) Close() { s.end() }
