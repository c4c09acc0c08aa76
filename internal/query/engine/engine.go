// Package engine is the query.Runner that is built in: DuckDB, in a child process that package worker runs.
//
// Statements share one worker. A statement that fails there for want of memory, or because the worker dies, and that
// has sent no row, waits its turn and is run again in a worker of its own. Only what happens there is its own fault.
package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/query"
	"github.com/hotfootdb/hotfoot/internal/query/worker"
	"github.com/hotfootdb/hotfoot/internal/table"
)

// Options configure an Engine.
type Options struct {
	Catalog table.Catalog
	// Views, if not nil, gives the query of each view by its name. It is called for each statement.
	Views func() map[string]string
	// System has tables that are not in the catalog. Any caller may read one, and it gets the statement's context, so
	// that it can show each caller its own rows. A table or a view of the same name takes its place.
	System    []table.Table
	TablesDir string // holds the segment files of its tables
	// MemoryBytes is what the shared worker divides equally between statements and a cache. A statement that runs alone has it all.
	MemoryBytes int64
	SpillDir    string       // the engine's own, which it empties
	Room        func() int64 // how many bytes that folder's volume can spare now
	Log         *slog.Logger // nil for none
}

// Engine implements query.Runner. It starts a worker for the first statement. Wrap it with query.Limit to bound their number and time.
type Engine struct {
	Options
	closed context.Context
	stop   context.CancelFunc
	alone  chan struct{}  // the turn of the statement that has a worker to itself
	busy   sync.WaitGroup // statements and workers

	mu     sync.Mutex // guards shared, and orders busy.Add before Close
	shared *process
}

// New returns an engine.
func New(o Options) (*Engine, error) {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	e := &Engine{Options: o, alone: make(chan struct{}, 1)}
	e.closed, e.stop = context.WithCancel(context.Background())
	return e, os.RemoveAll(o.SpillDir)
}

// Close ends the workers and the statements that are running.
func (e *Engine) Close() {
	e.mu.Lock()
	e.stop()
	e.mu.Unlock()
	e.busy.Wait()
}

var errClosed = query.Errorf(query.Unavailable, "the server is stopping")

// Query implements query.Runner.
func (e *Engine) Query(ctx context.Context, req query.Request) (query.Rows, error) {
	s, err := e.start(ctx, req, worker.Run)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Describe implements query.Runner.
func (e *Engine) Describe(ctx context.Context, req query.Request) (columns, params *arrow.Schema, err error) {
	s, err := e.start(ctx, req, worker.Describe)
	if err != nil {
		return nil, nil, err
	}
	s.Close()
	return s.schema, s.params, nil
}

// Tables implements query.Runner.
func (e *Engine) Tables(ctx context.Context, allow func(table string) error) ([]string, error) {
	if len(e.views()) > 0 {
		return e.showTables(ctx, allow)
	}
	return e.tableNames(ctx, allow)
}

// tableNames returns the system tables, and those of the catalog that allow permits. A history is named as history.TABLE.
func (e *Engine) tableNames(ctx context.Context, allow func(table string) error) ([]string, error) {
	names, err := e.Catalog.Tables(ctx, e.Catalog.Schemas()[0])
	if err != nil {
		return nil, tableError(err)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return allow(name) != nil })
	if slices.Contains(e.Catalog.Schemas()[1:], config.HistorySchema) {
		histories, err := e.Catalog.Tables(ctx, config.HistorySchema)
		if err != nil {
			return nil, tableError(err)
		}
		for _, name := range histories {
			if allow(name) == nil {
				names = append(names, config.HistorySchema+"."+name)
			}
		}
	}
	for _, t := range e.System {
		if name := t.Info().Name; e.views()[name] == "" && e.system(ctx, name) != nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

// start runs a statement up to its first rows, as often as it takes.
func (e *Engine) start(ctx context.Context, req query.Request, goal worker.Goal) (*statement, error) {
	if err := query.CheckText(req.SQL); err != nil {
		return nil, err
	}
	for doubts := 0; ; {
		alone, err := e.awaitTurn(ctx, doubts)
		if err != nil {
			return nil, err
		}
		s, err := e.enter(ctx, req, alone)
		if err != nil {
			return nil, err
		}
		switch err = s.begin(goal); {
		case err == nil:
			return s, nil
		case errors.Is(err, errStuck):
		case !alone && errors.As(err, new(doubtful)):
			doubts++
		default:
			return nil, err
		}
	}
}

// patience is how long a statement that has failed once waits for a worker of its own before it tries the shared one
// again. Whichever holds the turn for longer is likely to be what made it fail, and may go on until its timeout.
const patience = time.Second

// awaitTurn reports whether a statement that has failed so often is to run alone. If so, it has the turn.
func (e *Engine) awaitTurn(ctx context.Context, doubts int) (alone bool, _ error) {
	var impatient <-chan time.Time
	switch doubts {
	case 0:
		return false, nil
	case 1:
		impatient = time.After(patience)
	}
	select {
	case e.alone <- struct{}{}:
		return true, nil
	case <-impatient:
		return false, nil
	case <-ctx.Done():
		return false, query.Stopped(ctx)
	}
}

// enter gives a statement a worker. One that is alone gives up its turn when it ends.
func (e *Engine) enter(ctx context.Context, req query.Request, alone bool) (*statement, error) {
	leave := func() {}
	if alone {
		leave = func() { <-e.alone }
	}
	p, err := e.worker(alone)
	if err != nil {
		leave()
		return nil, err
	}
	return newStatement(ctx, e, p, req, func() {
		if alone {
			p.kill(errClosed)
			<-p.exited
		}
		leave()
		e.busy.Done()
	}), nil
}

// threadBytes is the memory that DuckDB needs for each thread to be sure of finishing a sort or join that spills.
const threadBytes = 128 << 20

// worker returns the shared worker or a new one, and counts a statement.
func (e *Engine) worker(alone bool) (p *process, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	threads := min(runtime.GOMAXPROCS(0), runtime.NumCPU())
	switch {
	case e.closed.Err() != nil:
		return nil, errClosed
	case alone:
		p, err = e.spawn(worker.Setup{WorkBytes: e.MemoryBytes, Threads: int(min(int64(threads), max(e.MemoryBytes/threadBytes, 1)))})
	case e.shared == nil || e.shared.life.Err() != nil:
		p, err = e.spawn(worker.Setup{WorkBytes: e.MemoryBytes / 2, CacheBytes: e.MemoryBytes / 2, Threads: threads})
		e.shared = p
	default:
		p = e.shared
	}
	if err != nil {
		return nil, query.Errorf(query.Failed, "starting the SQL process: %w", err)
	}
	e.busy.Add(1)
	return p, nil
}
