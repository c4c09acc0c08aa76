package bucketlog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hotfootdb/hotfoot/internal/bucket"
)

// Log is one owner's hold on a log. Record and Retire must not run at the same time; all else is safe for concurrent use.
type Log struct {
	*Client
	id    string
	epoch uint64
	claim string

	mu   sync.Mutex
	head Head // as last recorded
}

// New returns a log that is not yet in the bucket. Its first Record puts it there.
func (c *Client) New(id, owner string) *Log {
	return c.hold(Head{Format: format, ID: id, Owner: owner})
}

// hold returns the hold that follows a head.
func (c *Client) hold(h Head) *Log {
	h.Epoch, h.Claim, h.Released = h.Epoch+1, rand.Text(), false
	return &Log{Client: c, id: h.ID, epoch: h.Epoch, claim: h.Claim, head: h}
}

// Take deposes a log's owner, if its head is still the version seen, and otherwise fails with ErrChanged.
// The caller must Replay, and Record a checkpoint, before it serves anything.
func (c *Client) Take(ctx context.Context, seen Head, owner string) (*Log, error) {
	if seen.Retired {
		return nil, fmt.Errorf("log %s is retired", seen.ID)
	}
	seen.Owner = owner
	l := c.hold(seen)
	err := l.swap(ctx, fewTries, func(*Head) {})
	if _, lost := errors.AsType[*DeposedError](err); lost {
		return nil, fmt.Errorf("%w: %s", ErrChanged, err.Error())
	} else if err != nil {
		return nil, err
	}
	return l, nil
}

// Head returns the head as this owner last recorded it.
func (l *Log) Head() Head {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.head
}

// Check reads the head, and fails with a *DeposedError if the log has another owner. If it returns nil,
// every successor will find the objects whose writes had ended before the call.
func (l *Log) Check(ctx context.Context) error {
	_, err := l.check(ctx)
	return err
}

func (l *Log) check(ctx context.Context) (Head, error) {
	h, err := l.ReadHead(ctx, l.id)
	switch {
	case errors.Is(err, bucket.ErrNotFound):
		return h, &DeposedError{Head{ID: l.id}}
	case err == nil && (h.Claim != l.claim || h.Retired):
		return h, &DeposedError{h}
	}
	return h, err
}

// Confirm is Check, repeated until the bucket answers or ctx ends.
func (l *Log) Confirm(ctx context.Context) error {
	return l.retry(ctx, forEver, func() error { return l.Check(ctx) })
}

// Record makes c the log's checkpoint, and with c.Final releases the log. After any error the outcome is unknown, so
// the owner must stop. Once it has recorded one, it therefore tries until the bucket answers or ctx ends.
func (l *Log) Record(ctx context.Context, c Checkpoint) error {
	tries := forEver
	if c.Epoch = l.epoch; l.Head().Checkpoint.Epoch != l.epoch {
		tries = fewTries
	}
	return l.swap(ctx, tries, func(h *Head) { h.Checkpoint, h.Released = c, c.Final })
}

// Release gives up a log that was taken and could not be served.
func (l *Log) Release(ctx context.Context) error {
	return l.swap(ctx, 1, func(h *Head) { h.Released = true })
}

// Retire ends the log for good. RemoveRetired then deletes its objects.
func (l *Log) Retire(ctx context.Context) error {
	return l.swap(ctx, forEver, func(h *Head) { h.Retired, h.Checkpoint = true, Checkpoint{} })
}

func (l *Log) swap(ctx context.Context, tries int, change func(*Head)) error {
	next := l.Head()
	old := []byte(next.stored)
	next.Version++
	change(&next)
	data := next.encode()
	err := l.retry(ctx, tries, func() error {
		err := l.request(ctx, Swap, 0, func(ctx context.Context) error {
			if len(old) == 0 {
				return l.Bucket.Create(ctx, headsPrefix+l.id, bucket.Bytes(data))
			}
			return l.Bucket.Swap(ctx, headsPrefix+l.id, old, data)
		})
		if !refused(err) {
			return err
		}
		// An earlier attempt of this same swap may have landed late, and be what this one met.
		switch now, deposed := l.check(ctx); {
		case now == next:
			return nil
		case deposed != nil:
			return deposed
		case now.stored != string(old):
			return &DeposedError{now} // the bucket has been set back
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("writing the head of log %s: %w", l.id, err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.head = next
	return nil
}

// refused reports whether an error is the bucket's answer, and not a failure to get one.
func refused(err error) bool {
	return errors.Is(err, bucket.ErrChanged) || errors.Is(err, bucket.ErrNotFound) || errors.Is(err, bucket.ErrTaken)
}

// The kinds of request that Stats counts. A Swap is a read and a write.
const (
	Get    = "get"
	Put    = "put"
	Swap   = "swap"
	List   = "list"
	Delete = "delete"
)

// Stats describes the calls that one store has made to its bucket.
type Stats struct {
	Requests  map[string]int64 // by kind
	Failures  int64
	LastError error // of the last call that failed
	FailedAt  time.Time
}

// Client bounds, repeats and counts the requests to a bucket.
type Client struct {
	Bucket Bucket
	Clock  interface {
		Now() time.Time
		After(time.Duration) <-chan time.Time
	}

	statsMu sync.Mutex
	stats   Stats
}

const (
	// A request gets baseTimeout, and a second more for every slowestRate bytes.
	baseTimeout = 10 * time.Second
	slowestRate = 512 << 10
	// The pause after a failure doubles from firstPause to lastPause.
	firstPause, lastPause = 50 * time.Millisecond, 2 * time.Second
	fewTries, forEver     = 5, -1
)

// Stats returns the counts so far.
func (c *Client) Stats() Stats {
	c.statsMu.Lock()
	defer c.statsMu.Unlock()
	stats := c.stats
	stats.Requests = map[string]int64{}
	for _, kind := range []string{Get, Put, Swap, List, Delete} {
		stats.Requests[kind] = c.stats.Requests[kind]
	}
	return stats
}

// CheckConditions fails if the bucket cannot be reached, or cannot keep two writers apart.
func (c *Client) CheckConditions(ctx context.Context) error {
	return c.try(ctx, Swap, 0, c.Bucket.CheckConditions)
}

// ReadHead is the function of that name.
func (c *Client) ReadHead(ctx context.Context, id string) (h Head, err error) {
	err = c.try(ctx, Get, 0, func(ctx context.Context) (err error) {
		h, err = ReadHead(ctx, c.Bucket, id)
		return err
	})
	return h, err
}

// request makes one attempt at a call that moves about size bytes.
func (c *Client) request(ctx context.Context, kind string, size int64, call func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, baseTimeout+time.Duration(size/slowestRate)*time.Second)
	defer cancel()
	err := call(bounded)
	c.statsMu.Lock()
	defer c.statsMu.Unlock()
	if c.stats.Requests == nil {
		c.stats.Requests = map[string]int64{}
	}
	if c.stats.Requests[kind]++; err != nil && !refused(err) && ctx.Err() == nil {
		c.stats.Failures, c.stats.LastError, c.stats.FailedAt = c.stats.Failures+1, err, c.Clock.Now()
	}
	return err
}

// try makes a few attempts at a call, until the bucket answers.
func (c *Client) try(ctx context.Context, kind string, size int64, call func(context.Context) error) (err error) {
	_ = c.retry(ctx, fewTries, func() error { // it returns err, or nil for a refusal
		if err = c.request(ctx, kind, size, call); refused(err) {
			return nil
		}
		return err
	})
	return err
}

// retry repeats an attempt until it succeeds or finds another owner, and returns its last error.
func (c *Client) retry(ctx context.Context, tries int, attempt func() error) error {
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		err := attempt()
		if _, deposed := errors.AsType[*DeposedError](err); err == nil || deposed || tries == 1 {
			return err
		}
		tries--
		select {
		case <-c.Clock.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}
