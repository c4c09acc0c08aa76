package state

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotfootdb/hotfoot/internal/state/document"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/internal/state/rollup"
	"github.com/hotfootdb/hotfoot/storage"
)

// Options configures an Engine.
type Options struct {
	Events *storage.Store
	Store  kv.Store
	// OpenStore takes the place of a Store that is nil, and is called once there is a table.
	OpenStore   func(context.Context) (kv.Store, error)
	Tables      []TableConfig // at first
	EventTables []string      // at first: those to which a handler may emit
	Emitter     Emitter
	// Reject stores the failed writes of write-only callers, all or none, under a mark. Only WriteOptions.WriteOnly needs it.
	Reject func(ctx context.Context, table string, writes []FailedWrite, mark storage.Mark) error
	// Accepting, if not nil, says why the log takes no new work, as while its node drains or once it is adopted.
	Accepting func() error
	// Logs, if not nil, gives the id of each log of the cluster, and whether it is up. Timers wait for them all.
	Logs func() map[string]bool
	// Replacement is the id of a store that may take the place of the one that this log has used.
	Replacement string
	Log         *slog.Logger
}

// TableConfig describes a state table. With From, it needs Mutate, Handler or Rollup, and that
// event table needs the cursor that CursorName gives.
type TableConfig struct {
	Name    string
	From    string // an event table
	Key     *document.Key
	TTL     time.Duration // removes a key that long after its last change; zero is never
	Mutate  *document.Template
	Handler Handler
	Rollup  *rollup.Rollup
	// Reads, if not nil, is the only columns that Handler reads of an event. It may then be given no others.
	Reads []string
	// Settings is whatever the rest was made from. A table keeps running through a Replacement if they are deeply equal.
	Settings any
	// Close, if not nil, is called once the handler is no longer needed.
	Close func() error
}

// CursorName returns the cursor that keeps an event table's rows until a state table has them.
// It only follows the true position, which is committed with the state.
func CursorName(table string) string { return "state:" + table }

// Engine is a node's state tables. Its methods and theirs are safe for concurrent use.
type Engine struct {
	opts    Options
	current atomic.Pointer[tableSet]
	stopped chan struct{}

	mu      sync.Mutex      // held while tables start and stop
	running context.Context // Run's, once it has been called
}

type tableSet struct {
	tables      []*Table // by name
	eventTables []string
}

// channels are how a table is reached. They pass to the table that replaces it, so no request or signal is lost.
type channels struct {
	mutations, actions *requestQueues
	work, emitted      signal        // wake the follower and the relay
	removed            chan struct{} // closed when the table has left the config
}

// Table is a state table.
type Table struct {
	engine  *Engine
	name    string
	parts   int
	config  TableConfig
	handler Handler // nil if only mutations of the API change the table
	log     *slog.Logger

	source *storage.Table // nil without From
	cursor *storage.Cursor

	*channels
	retire  func() // tells the workers to stop; nil until they start
	workers sync.WaitGroup

	seen                atomic.Pointer[header] // as last read or written
	followErr, relayErr atomic.Pointer[failure]
	usesTime            atomic.Bool
	quickest            atomic.Int64 // of its calls to the handler, as a time.Duration
}

// New reads where each table stands. Nothing can be written until Run is called.
func New(ctx context.Context, opts Options) (*Engine, error) {
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	e := &Engine{opts: opts, stopped: make(chan struct{})}
	e.current.Store(&tableSet{})
	change, err := e.Prepare(ctx, opts.Tables, opts.EventTables)
	if err != nil {
		return nil, err
	}
	return e, change.Apply(func() error { return nil })
}

// draining reports whether the node takes no new work and shares its store. It then leaves messages
// and retries to the other nodes, since any event that they emitted here would be stranded.
func (e *Engine) draining() bool {
	return e.opts.Store.Shared() && e.opts.Accepting != nil && e.opts.Accepting() != nil
}

// Tables returns the state tables, by name.
func (e *Engine) Tables() []*Table { return e.current.Load().tables }

// Table returns a state table, or ErrNotFound.
func (e *Engine) Table(name string) (*Table, error) {
	tables := e.Tables()
	i, ok := slices.BinarySearchFunc(tables, name, func(t *Table, name string) int { return cmp.Compare(t.name, name) })
	if !ok {
		return nil, errorf(ErrNotFound, "the config has no state table %.100q", name)
	}
	return tables[i], nil
}

// Name returns the table's name.
func (t *Table) Name() string { return t.name }

// Run does the tables' work until ctx ends, and then takes a few seconds to catch up. It retries whatever fails.
func (e *Engine) Run(ctx context.Context) {
	defer close(e.stopped)
	e.mu.Lock()
	e.running = ctx
	e.startTables(e.Tables())
	e.mu.Unlock()
	<-ctx.Done()
	e.mu.Lock()
	defer e.mu.Unlock()
	stopTables(e.Tables())
	e.forgetRetired(ctx)
	closeTables(e.Tables())
}

// start has the table work until ctx ends or it is retired. Only the first cuts a request short.
func (t *Table) start(ctx context.Context) {
	following, retire := context.WithCancel(ctx)
	followed, finish := context.WithCancel(context.WithoutCancel(ctx)) // ends after the last round, which may emit
	act := (*round).act
	if t.config.Handler == nil {
		act = (*round).refuseActions
	}
	t.retire = retire
	t.workers.Go(func() {
		defer finish()
		t.follow(following)
	})
	if t.IsRollup() {
		return
	}
	for i := range t.writers() {
		t.workers.Go(func() { t.serve(ctx, followed.Done(), t.mutations[i], (*round).mutate) })
		t.workers.Go(func() { t.serve(ctx, followed.Done(), t.actions[i], act) })
	}
	t.workers.Go(func() { t.ageReceipts(following) })
	t.workers.Go(func() { t.relay(followed) })
}

// startTables does nothing before Run, which then starts them. The caller holds mu.
func (e *Engine) startTables(tables []*Table) {
	for i := 0; i < len(tables) && e.running != nil; i++ {
		tables[i].start(e.running)
	}
}

// stopTables lets some tables catch up together, and waits until they have stopped.
func stopTables(tables []*Table) {
	for _, t := range tables {
		if t.retire != nil {
			t.retire()
		}
	}
	for _, t := range tables {
		t.workers.Wait()
	}
}

func closeTables(tables []*Table) {
	for _, t := range tables {
		t.config.close()
	}
}

func (c *TableConfig) close() {
	if c.Close != nil {
		_ = c.Close() // no call is in progress
	}
}

// signal wakes a goroutine, now or when it next waits.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
