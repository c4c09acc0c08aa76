package ingress

import (
	"context"
	"sync"

	"github.com/hotfootdb/hotfoot/internal/format"
)

// budgetBytes is how much decoded input all ways in may hold at once. Fitting and encoding it, and the
// garbage of decoding, take about three times as much again.
const budgetBytes = 96 << 20

// bucketBudgetBytes takes its place with a bucket, where a request holds its share for up to half a second.
// It is then 64 MiB of batches on the wire, or a million events a second.
const bucketBudgetBytes = 256 << 20

// budget counts the decoded bytes of the requests in progress.
//
// A request learns its size only as it is decoded, so several could each hold a part of the budget and
// wait for the rest. To prevent that, one request at a time may go over, and so always finishes.
type budget struct {
	mu    sync.Mutex
	held  int
	over  *Lease        // the request that may go over
	freed chan struct{} // closed at the next release; nil if nobody waits
}

// Lease is one request's share of the memory for decoded input. It is not safe for concurrent use.
type Lease struct {
	ctx     context.Context
	budget  *budget
	limit   int
	held    int
	counted int          // the part of held that is in budget.held
	file    *format.File // whose rows take those bytes; may be nil
}

// Lease returns an empty lease, which the caller must release. Others may be waiting for its
// bytes, so it should hold none while it waits for a client.
func (p *Pipeline) Lease(ctx context.Context) *Lease {
	l := &Lease{ctx: ctx, budget: &p.budget, limit: budgetBytes}
	if p.Claims != nil {
		l.limit = bucketBudgetBytes
	}
	return l
}

// Hold raises the lease to that many bytes in all. It waits for room, and fails only when the context ends.
func (l *Lease) Hold(bytes int) error {
	for bytes > l.held {
		if freed := l.try(bytes); freed != nil {
			select {
			case <-freed:
			case <-l.ctx.Done():
				return l.ctx.Err()
			}
		}
	}
	return nil
}

// try raises the lease, or returns what to wait for.
func (l *Lease) try(bytes int) <-chan struct{} {
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.over != l && b.held+bytes-l.held > l.limit {
		if b.over != nil {
			if b.freed == nil {
				b.freed = make(chan struct{})
			}
			return b.freed
		}
		b.over = l
	}
	if b.over != l { // what it goes over by is not counted, so that small requests still find room
		b.held, l.counted = b.held+bytes-l.held, bytes
	}
	l.held = bytes
	return nil
}

// Release gives back the lease's bytes, which ends the life of the rows read under it. It may then be used again.
func (l *Lease) Release() {
	if l.file != nil {
		l.file.Release()
		l.file = nil
	}
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held, l.held, l.counted = b.held-l.counted, 0, 0
	if b.over == l {
		b.over = nil
	}
	if b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}
