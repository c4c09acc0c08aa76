// Package erase deletes the rows that match a condition from all that Hotfoot keeps.
//
// A deletion is counted first, which fixes a position in each log. It then becomes a job in the log of the node that
// was asked, and that log's owner takes it through its steps, asking every log to do its own part. A step finds its rows by
// running the condition again, so it can be repeated after any failure, and a job is small however many rows it covers.
// Positions alone would not do: a row that a sink rejects or a state table parks while the job runs has none.
package erase

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/compact"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/internal/cluster"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/internal/table/history"
	"github.com/hotfootdb/hotfoot/storage"
)

// Parts are those of one log. The functions follow a reload.
type Parts struct {
	Store      *storage.Store
	Node       *cluster.Node
	Pipeline   *ingress.Pipeline
	State      *state.Engine
	Catalog    *history.Catalog
	Config     func() *config.Config
	Deliveries func() []*compact.Delivery
	Rejects    func() (*queue.Rejects, error) // nil if the store lacks their table
	ForgetSQL  func(context.Context) error    // drops what the node's SQL engine has cached; nil if it has none
	Log        *slog.Logger
}

// Eraser counts and deletes for one log.
type Eraser struct {
	Parts
	countOp  cluster.Operation[Count, logCount]
	stepOp   cluster.Operation[order, string]
	forgetOp cluster.Operation[struct{}, struct{}]

	matching chan struct{} // the turn to run a condition, which takes as much memory as a statement may
	added    chan struct{}
	stopped  chan struct{} // closed when Run ends

	mu   sync.Mutex // guards jobs and their progress
	jobs map[string]*job
}

// New adds the operations that other logs ask of this one.
func New(p Parts) *Eraser {
	e := &Eraser{Parts: p, matching: make(chan struct{}, 1), added: make(chan struct{}, 1), stopped: make(chan struct{}), jobs: map[string]*job{}}
	e.countOp = cluster.NewOperation(p.Node, "count-deletion", e.countLog)
	e.stepOp = cluster.NewOperation(p.Node, "delete", e.obey)
	e.forgetOp = cluster.NewNodeOperation(p.Node, "forget-rows", func(ctx context.Context, _ struct{}) (_ struct{}, err error) {
		if e.ForgetSQL != nil {
			err = e.ForgetSQL(ctx)
		}
		return struct{}{}, err
	})
	e.load()
	return e
}

// each runs an operation on every log, and fails unless all are up and succeed. The error has the gRPC code of the first that fails.
func each[In, Out any](ctx context.Context, op cluster.Operation[In, Out], in In) ([]cluster.Result[Out], error) {
	answers, err := op.Each(ctx, in)
	for _, a := range answers {
		if a.Err != nil {
			return nil, a.Err
		}
	}
	return answers, err
}

// deliveries returns those of a table.
func (e *Eraser) deliveries(table string) (own []*compact.Delivery) {
	for _, d := range e.Deliveries() {
		if d.Status().Table == table {
			own = append(own, d)
		}
	}
	return own
}

func message(err error) error { return errors.New(status.Convert(err).Message()) }
