// Package claimtest is a cluster in one process, for tests of claims.
package claimtest

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hotfootdb/hotfoot/ingress/claim"
	"github.com/hotfootdb/hotfoot/storage"
)

// Cluster is some logs. The zero value has none.
type Cluster struct {
	mu   sync.Mutex
	logs []*Log
}

// Log is a member, and a claim.Cluster.
type Log struct {
	Claims *claim.Claims
	Down   atomic.Bool // it has no owner

	cluster    *Cluster
	operations sync.Map
}

type handler = func(context.Context, []byte) ([]byte, error)

// Join adds a log.
func (c *Cluster) Join(store *storage.Store) *Log {
	l := &Log{cluster: c}
	l.Claims = claim.New(store, l)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.logs = append(c.logs, l)
	return l
}

// Handle adds an operation.
func (l *Log) Handle(operation string, do handler) { l.operations.Store(operation, do) }

// All runs an operation on every log.
func (l *Log) All(ctx context.Context, operation string, body []byte) (answers [][]byte, err error) {
	l.cluster.mu.Lock()
	logs := slices.Clone(l.cluster.logs)
	l.cluster.mu.Unlock()
	for _, other := range logs {
		if runtime.Gosched(); other.Down.Load() {
			return nil, errors.New("a log is unreachable")
		}
		do, _ := other.operations.Load(operation)
		answer, err := do.(handler)(ctx, body)
		if err != nil {
			return nil, err
		}
		answers = append(answers, answer)
	}
	return answers, nil
}
