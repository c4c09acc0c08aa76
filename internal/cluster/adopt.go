package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/bucketlog"
)

const (
	// AdoptedDir is the folder of a data directory that caches the logs which its node has adopted.
	AdoptedDir = "adopted"

	// patienceRounds is how long most of the nodes wait for one that has stopped answering.
	patienceRounds = 4
	// turnRounds is how long a node leaves a log to each node that is to try before it, and to those that start with it.
	turnRounds = 3
	// retryRounds is the pause after a log could not be run.
	retryRounds = 10
	// listRounds is how often a node looks for a log whose owner died before it had told anyone.
	listRounds = 300
)

// Guest is the running parts of an adopted log.
type Guest struct {
	Store   *storage.Store
	Node    *Node                        // from Node.Guest
	Holding func(context.Context) string // as in Options
	Stop    func() error                 // closes Store too
}

// Adopt starts a log's parts, with its cache in a directory. It gets the log's store from open.
type Adopt func(ctx context.Context, dir string, open func(storage.Options) (*storage.Store, error)) (*Guest, error)

// keeper is the state of Run.
type keeper struct {
	*Logs
	start  Adopt
	guests map[string]*Guest
	due    map[string]time.Time // when this node's turn comes to take a log
}

// Run adopts the logs whose owners have gone or are draining, and retires each once it is empty. When ctx ends it releases them.
func (l *Logs) Run(ctx context.Context, start Adopt) error {
	k, n := &keeper{Logs: l, start: start, guests: map[string]*Guest{}, due: map[string]time.Time{}}, l.node
	if err := os.RemoveAll(k.dir("")); err != nil || n.Alone() || !n.pause(ctx, turnRounds) {
		return err
	}
	for round, logged := 1, ""; n.pause(ctx, 1); round++ {
		err := errors.Join(k.tend(ctx), k.lookAround(ctx))
		if round%listRounds == 0 {
			err = errors.Join(err, l.list(ctx))
		}
		if err != nil && err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			n.opts.Log.Warn(logged)
		}
	}
	var all sync.WaitGroup
	for _, g := range k.guests {
		all.Go(func() { k.stop(g) })
	}
	all.Wait()
	return nil
}

func (k *keeper) dir(id string) string { return filepath.Join(k.own.Dir(), AdoptedDir, id) }

// tend lets go of the logs that have another owner, have failed or are empty.
func (k *keeper) tend(ctx context.Context) (err error) {
	if k.node.deposed() && k.own.Err() == nil {
		_ = k.own.CheckOwner(ctx) // which stops the store
	}
	for id, g := range k.guests {
		if k.node.host(id) == nil {
			_ = g.Store.CheckOwner(ctx) // likewise
		}
		switch failure := g.Store.Err(); {
		case Deposed(failure) != nil:
			k.node.opts.Log.Info(Deposed(failure).Error())
		case failure != nil:
			err, k.due[id] = errors.Join(err, fmt.Errorf("adopted log %s: %w", id, failure)), time.Now().Add(k.node.rounds(retryRounds))
		case g.Store.Empty() && g.idle(ctx) && g.Store.Retire() == nil:
			k.node.opts.Log.Info("an adopted log is empty, and has been retired", "log", id)
			err = errors.Join(err, k.node.remove(id))
		default:
			continue
		}
		k.stop(g)
		delete(k.guests, id)
	}
	return err
}

// idle reports whether the guest holds nothing. A state store that hangs must not hold up other takeovers.
func (g *Guest) idle(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return g.Holding(ctx) == ""
}

func (k *keeper) stop(g *Guest) {
	k.node.hosted.CompareAndDelete(g.Node.id, g.Node)
	ended := g.Store.Err() != nil
	if err := errors.Join(g.Stop(), os.RemoveAll(g.Store.Dir())); err != nil && !ended && Deposed(err) == nil {
		k.node.opts.Log.Warn("an adopted log did not stop cleanly", "log", g.Store.ID(), "error", err)
	}
}

// lookAround reads the head of each log that is not being served as it should be, and takes it when that is due.
func (k *keeper) lookAround(ctx context.Context) (err error) {
	n := k.node
	for _, m := range n.others(n.roster()) {
		if m.Epoch == 0 || k.guests[m.ID] != nil || n.Draining() || n.deposed() || k.own.Writable() != nil {
			continue
		} else if n.contact(m).err == nil && !n.handingOver(m) {
			delete(k.due, m.ID)
			continue
		}
		h, failed := bucketlog.ReadHead(ctx, k.bucket, m.ID)
		switch {
		case failed != nil:
		case h.Epoch != m.Epoch || h.Retired:
			delete(k.due, m.ID)
			failed = k.learn(ctx, h)
		case !k.orphaned(ctx, m, h):
		case k.due[m.ID].IsZero() && n.turn(m) > 0:
			k.due[m.ID] = time.Now().Add(n.rounds(turnRounds * n.turn(m)))
		case time.Now().After(k.due[m.ID]):
			failed = k.adopt(ctx, h)
		}
		if failed != nil {
			err = errors.Join(err, fmt.Errorf("cannot take over log %s: %w", m.ID, failed))
		}
	}
	return err
}

// handingOver reports whether a log's owner is draining, or has lost its own log.
func (n *Node) handingOver(m Member) bool {
	node := n.roster().member(cmp.Or(m.Owner, m.ID))
	return node.State == Draining || node.Epoch > 0 && node.Started != m.Started
}

// orphaned reports whether a log, which has not answered or is being handed over, needs a new owner.
func (k *keeper) orphaned(ctx context.Context, m Member, h bucketlog.Head) bool {
	n, o := k.node, ownerOf(h)
	if h.Released || n.handingOver(m) || o == k.self(n.opts.ID) {
		return true
	} else if found := n.identify(ctx, o.Address); found.err == nil {
		return found.node.Started != o.Started
	}
	up, all := n.reachable()
	if c := n.contact(m); c.answered && 2*len(up) > all {
		return c.err != nil && time.Since(c.since) >= n.rounds(patienceRounds)
	}
	return k.silent(ctx, o)
}

// reachable returns the nodes that answer, this one too, and how many nodes there are.
func (n *Node) reachable() (up []Member, all int) {
	nodes := slices.DeleteFunc(n.roster().live(), func(m Member) bool { return m.Owner != "" })
	all = len(nodes)
	return slices.DeleteFunc(nodes, func(m Member) bool { return n.contact(m).err != nil }), all
}

// turn returns how many nodes are to try for a log before this one: those that have adopted fewer, or as many and have a lesser ID.
func (n *Node) turn(wanted Member) int {
	adopted := map[string]int{}
	for _, m := range n.roster().live() {
		adopted[m.Owner]++
	}
	up, _ := n.reachable()
	return len(slices.DeleteFunc(up, func(m Member) bool {
		later := cmp.Or(cmp.Compare(adopted[m.ID], adopted[n.opts.ID]), cmp.Compare(m.ID, n.opts.ID)) >= 0
		return later || m.ID == wanted.ID || m.Epoch == 0 || m.State != Active
	}))
}

func (k *keeper) adopt(ctx context.Context, h bucketlog.Head) error {
	// A node that was frozen or cut off must not take the logs of those that have taken its own.
	if err := k.own.CheckOwner(ctx); err != nil {
		return err
	}
	began := time.Now()
	g, err := k.start(ctx, k.dir(h.ID), func(o storage.Options) (*storage.Store, error) {
		o.Bucket, o.Owner, o.Take = k.bucket.Bucket, k.self(k.node.opts.ID).String(), &h
		store, err := storage.Open(o)
		if err == nil {
			if err = k.list(ctx); err != nil {
				return nil, errors.Join(err, store.Close())
			}
		}
		return store, err
	})
	if err == nil {
		if err = g.Node.serve(); err != nil {
			k.stop(g)
		}
	}
	if errors.Is(err, bucketlog.ErrChanged) {
		return os.RemoveAll(k.dir(h.ID)) // another node has won it
	} else if err != nil {
		k.due[h.ID] = time.Now().Add(k.node.rounds(retryRounds))
		return errors.Join(err, os.RemoveAll(k.dir(h.ID))) // no deletion would reach the rows there
	}
	k.guests[h.ID] = g
	go k.node.exchange(ctx) // so that the others need not wait for their next round
	delete(k.due, h.ID)
	k.node.takeovers.Add(1)
	k.dropNote(ctx, ownerOf(h))
	k.node.opts.Log.Warn("this node has adopted a log", "log", h.ID, "from", ownerOf(h).Address, "took", time.Since(began).Round(time.Millisecond))
	return nil
}
