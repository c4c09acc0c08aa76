// Package claim extends marks to a cluster whose logs are in a bucket.
//
// A mark lives in the log that has its rows. Input that may reach any node, such as a caller's idempotency key, a
// queue's message or a file, is therefore claimed before it is stored: the writer notes its names in memory, and then
// asks every log whether it holds one of them too, and what its marks say. It keeps the names until its commit's outcome is known.
//
// Of two writers, the later to note a name meets either the other's note or its mark. A note is lost only with its
// log's ownership, and a former owner can commit nothing more. So safety needs no clock, and nothing moves when logs
// come and go. The price is a call to each log, and that no claim succeeds while a log has no owner.
package claim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/hotfootdb/hotfoot/storage"
)

const (
	// Takeover is how long a writer that is in no hurry waits for a log to get a new owner.
	Takeover = 40 * time.Second
	// keepLasting takes the place of for ever in a mark, since a log is kept until its timed marks expire,
	// and the others go with it. It is twice as long as Kafka keeps an idle group's offsets by default.
	keepLasting = 14 * 24 * time.Hour
	// The pauses between attempts at a claim. A holder takes about one commit.
	firstPause, longestPause = 20 * time.Millisecond, 500 * time.Millisecond
)

var (
	// ErrUnavailable is wrapped by the error of a claim, which has had no effect and may succeed later.
	ErrUnavailable = errors.New("cannot tell whether another node has stored this")
	errHeld        = errors.New("it is being stored at this moment")
)

// Cluster reaches the present owner of each log.
type Cluster interface {
	// Handle adds an operation to this log.
	Handle(operation string, do func(ctx context.Context, body []byte) ([]byte, error))
	// All runs an operation on every log, this one included, or fails.
	All(ctx context.Context, operation string, body []byte) ([][]byte, error)
}

// Claims is one log's part in claims. It is safe for concurrent use.
type Claims struct {
	store   *storage.Store
	cluster Cluster

	mu      sync.Mutex
	held    map[uint64]bool
	inDoubt []uint64 // held names that were let go while a commit may still have been on its way to the bucket
}

// New adds the operations that claims need to a log's cluster.
func New(store *storage.Store, cluster Cluster) *Claims {
	c := &Claims{store: store, cluster: cluster, held: map[uint64]bool{}}
	readMarks.Register(c)
	return c
}

// Lasting returns the Keep of a mark that would last for ever without a bucket, when c is nil.
func (c *Claims) Lasting() time.Duration {
	if c == nil {
		return 0
	}
	return keepLasting
}

// note holds all of some names, or none.
func (c *Claims) note(names []uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holdsLocked(names) {
		return false
	}
	for _, name := range names {
		c.held[name] = true
	}
	return true
}

func (c *Claims) holds(names []uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.holdsLocked(names)
}

func (c *Claims) holdsLocked(names []uint64) bool {
	if len(c.inDoubt) > 0 && c.store.MarksKnown() == nil {
		c.drop(c.inDoubt)
		c.inDoubt = nil
	}
	return slices.ContainsFunc(names, func(name uint64) bool { return c.held[name] })
}

// release lets go of names: at once, or if a commit was made under them, when the marks are sure to show it.
func (c *Claims) release(names []uint64, used bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if used && c.store.MarksKnown() != nil {
		c.inDoubt = append(c.inDoubt, names...)
	} else {
		c.drop(names)
	}
}

func (c *Claims) drop(names []uint64) {
	for _, name := range names {
		delete(c.held, name)
	}
}

// Question is what a kind of claim asks of the other logs. In and Out travel as JSON.
type Question[In, Out any] struct {
	Operation string
	Answer    func(*storage.Store, In) Out
}

type request[In any] struct {
	From  string
	Names []uint64
	In    In
}

type reply[Out any] struct {
	Held bool `json:",omitempty"`
	Out  *Out `json:",omitempty"`
}

// Register has a log answer the question, before it is served.
func (q Question[In, Out]) Register(c *Claims) {
	c.cluster.Handle(q.Operation, func(_ context.Context, body []byte) ([]byte, error) {
		var r request[In]
		if err := json.Unmarshal(body, &r); err != nil {
			return nil, err
		}
		switch {
		case r.From == c.store.ID():
			return json.Marshal(reply[Out]{})
		case c.holds(r.Names): // before the marks are read, since a holder commits before it lets go
			return json.Marshal(reply[Out]{Held: true})
		}
		return json.Marshal(reply[Out]{Out: new(q.Answer(c.store, r.In))})
	})
}

// Claim holds some names, which are hashes, until release is called, and returns the other logs' answers. It waits
// for another holder until ctx ends, and for a log that does not answer as long as patience.
func (q Question[In, Out]) Claim(ctx context.Context, c *Claims, patience time.Duration, names []uint64, in In) (answers []Out, release func(), err error) {
	body, err := json.Marshal(request[In]{From: c.store.ID(), Names: names, In: in})
	if err != nil {
		return nil, nil, err
	}
	for pause, whole := firstPause, time.Now(); ; pause = min(2*pause, longestPause) {
		if err := c.store.MarksKnown(); err != nil { // it could commit nothing, and would only keep the names from others
			return nil, nil, fmt.Errorf("%w: %v", ErrUnavailable, err) //nolint:errorlint // this write is not in doubt
		}
		if err = errHeld; c.note(names) {
			if answers, err = q.ask(ctx, c, body); err == nil {
				return answers, sync.OnceFunc(func() { c.release(names, true) }), nil
			}
			c.release(names, false) // two that meet both step back, and the pause's jitter lets one go first
		}
		if errors.Is(err, errHeld) {
			whole = time.Now()
		}
		if errors.Is(err, errHeld) || time.Since(whole) < patience {
			select {
			case <-time.After(pause/2 + rand.N(pause)):
				continue
			case <-ctx.Done():
			}
		}
		return nil, nil, fmt.Errorf("%w: %v", ErrUnavailable, err) //nolint:errorlint // another node's code is not this write's
	}
}

func (q Question[In, Out]) ask(ctx context.Context, c *Claims, body []byte) (answers []Out, err error) {
	bodies, err := c.cluster.All(ctx, q.Operation, body)
	if err != nil {
		return nil, err
	}
	for _, body := range bodies {
		var r reply[Out]
		switch err := json.Unmarshal(body, &r); {
		case err != nil:
			return nil, err
		case r.Held:
			return nil, errHeld
		case r.Out != nil:
			answers = append(answers, *r.Out)
		}
	}
	return answers, nil
}
