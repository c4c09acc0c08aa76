package engine

import (
	"context"
	"errors"
	"time"

	"github.com/hotfootdb/hotfoot/internal/query"
)

// errForgotten ends a worker quietly, and has a statement that was about to begin there begin in the next.
var errForgotten = &query.Error{Kind: query.Unavailable, Err: errors.Join(errStuck, errClosed)}

// Forget ends the shared worker, and with it all that it has cached or spilled, once its statements have ended.
// Later ones get a new worker.
func (e *Engine) Forget(ctx context.Context) error {
	e.mu.Lock()
	p := e.shared
	e.shared = nil
	e.mu.Unlock()
	if p == nil {
		return nil
	}
	go func() {
		for p.open.Load() > 0 {
			time.Sleep(memoryPeriod)
		}
		p.kill(errForgotten)
	}()
	select {
	case <-p.exited:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
