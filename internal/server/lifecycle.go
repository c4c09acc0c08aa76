package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
)

// stage orders shutdown. Each stage's work has ended before the next is told to stop,
// so whatever one stage stores, the later ones still see.
type stage int

const (
	intake   stage = iota // ports and queues
	handlers              // state tables, which may emit events
	delivery              // sinks, which make a last round once their context ends
	stages
)

type lifecycle struct {
	log      *slog.Logger
	work     [stages][]func(context.Context)
	running  [stages]sync.WaitGroup
	ctx      [stages]context.Context
	cancel   [stages]context.CancelFunc
	closers  []func() error
	fatal    chan error
	stopping chan struct{} // closed as shutdown begins: a stream with no end of its own must end then
	stopped  atomic.Bool
}

func (l *lifecycle) init() {
	l.fatal, l.stopping = make(chan error, 1), make(chan struct{})
	for st := range stages {
		l.ctx[st], l.cancel[st] = context.WithCancel(context.Background())
	}
}

// run has work run in the background, from the end of setup until its context ends. An error before then stops the server.
func (l *lifecycle) run(st stage, name string, work func(context.Context) error) {
	l.work[st] = append(l.work[st], func(ctx context.Context) {
		switch err := work(ctx); {
		case err == nil, ctx.Err() != nil && errors.Is(err, context.Canceled):
		case ctx.Err() != nil:
			l.log.Warn(name+" did not stop cleanly", "error", err)
		default:
			l.fail(fmt.Errorf("%s: %w", name, err))
		}
	})
}

// loop is run for work that ends only with its context.
func (l *lifecycle) loop(st stage, work func(context.Context)) { l.work[st] = append(l.work[st], work) }

// fail stops the server with an error.
func (l *lifecycle) fail(err error) {
	select {
	case l.fatal <- err:
	default:
	}
}

// onClose has f called after all background work has ended, the last added first.
func (l *lifecycle) onClose(f func() error) { l.closers = append(l.closers, f) }

// untilClose is onClose for what cannot fail.
func (l *lifecycle) untilClose(stop func()) { l.onClose(func() error { stop(); return nil }) }

func (l *lifecycle) launch() {
	for st := range stages {
		for _, work := range l.work[st] {
			l.spawn(st, work)
		}
	}
}

// spawn runs work from now until its stage stops, or until stop, which waits for it.
func (l *lifecycle) spawn(st stage, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(l.ctx[st])
	ended := make(chan struct{})
	l.running[st].Go(func() {
		defer close(ended)
		work(ctx)
	})
	return func() {
		cancel()
		<-ended
	}
}

func (l *lifecycle) stop() (err error) {
	l.stopped.Store(true)
	close(l.stopping)
	for st, cancel := range l.cancel {
		cancel()
		l.running[st].Wait()
	}
	for _, f := range slices.Backward(l.closers) {
		err = errors.Join(err, f())
	}
	return err
}
