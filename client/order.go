package client

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/internal/nodes"
	"github.com/hotfootdb/hotfoot/proto"
)

// orderFor is how long routed calls wait for their keys' earlier events before they give up the order. It outlasts a takeover.
const orderFor = 30 * time.Second

// route stands for the keys that one address owns, among some.
type route struct {
	all   []*nodes.Node
	owner string
}

func routeOf(all []*nodes.Node, key string) route {
	return route{all, all[nodes.Owner(all, key)].Address}
}

// order keeps a key's events in order when it moves to another log of a cluster with a bucket. Each log's events reach
// state on their own, so before the first call to the new log, state must have taken those in the old.
type order struct {
	mu     sync.Mutex
	all    []*nodes.Node
	trails map[string]*trail // by owner, among all
	before []string          // the logs that were used under earlier addresses, when any key may have had any owner
}

// trail is the logs that may hold events of a route that state has yet to take.
type trail struct {
	logs    []string
	waiting time.Time // since when a call has wanted another log; zero if none has
}

// behind returns a route's trail, the logs in it besides one, and for how long they have been waited for.
func (o *order) behind(r route, log string) (t *trail, others []string, waited time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !nodes.Same(o.all, r.all) {
		for _, t := range o.trails {
			o.before = append(o.before, t.logs...)
		}
		slices.Sort(o.before)
		o.trails, o.before = map[string]*trail{}, slices.Compact(o.before)
	}
	if o.all, t = r.all, o.trails[r.owner]; t == nil {
		t = &trail{logs: slices.Clone(o.before)}
		o.trails[r.owner] = t
	}
	for _, other := range t.logs {
		if other != log {
			others = append(others, other)
		}
	}
	if len(others) == 0 {
		t.logs, t.waiting = append(t.logs[:0], log), time.Time{}
	} else if t.waiting.IsZero() {
		t.waiting = time.Now()
	}
	return t, others, time.Since(t.waiting)
}

// await returns once a route's events may go to a node's log.
func (o *order) await(ctx context.Context, r route, n *nodes.Node, log string) error {
	for pauses := newPauses(); ; {
		t, others, waited := o.behind(r, log)
		if len(others) == 0 {
			return nil
		}
		if waited < orderFor {
			_, err := proto.NewIngressClient(n.Conn).AwaitState(ctx, &proto.AwaitStateRequest{Logs: others})
			if proto.IsRefusal(err) && sleep(ctx, pauses.NextBackOff()) {
				continue
			} else if err != nil && status.Code(err) != codes.FailedPrecondition { // else the node has no bucket by now
				return err
			}
		}
		o.mu.Lock()
		t.logs = slices.DeleteFunc(t.logs, func(l string) bool { return slices.Contains(others, l) })
		o.mu.Unlock()
	}
}
