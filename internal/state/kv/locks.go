package kv

import (
	"context"
	"slices"
	"sync"
)

// locks has a lock for each name. Waiters are served in order, so a stream of rounds cannot starve a request.
type locks struct{ byName sync.Map }

// take takes some locks in order of their names, so that no two takers wait for each other.
func (l *locks) take(ctx context.Context, names ...string) (release func(), err error) {
	var held []chan struct{}
	release = func() {
		for _, turn := range held {
			<-turn
		}
	}
	for _, name := range slices.Sorted(slices.Values(names)) {
		lock, ok := l.byName.Load(name)
		if !ok {
			lock, _ = l.byName.LoadOrStore(name, make(chan struct{}, 1))
		}
		select {
		case lock.(chan struct{}) <- struct{}{}:
			held = append(held, lock.(chan struct{}))
		case <-ctx.Done():
			release()
			return nil, ctx.Err()
		}
	}
	return release, nil
}
