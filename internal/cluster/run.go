package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// surveyRounds is how often a member of a healthy cluster looks at the hosts to join.
const surveyRounds = 10

var errCopy = errors.New("two nodes run on copies of one data directory, and the rows of only one could be found")

// progress is what one round leaves to the next.
type progress struct {
	rounds   int // as a member
	listened int
	empty    int // rounds in a row in which a draining node held nothing
}

// Run joins the cluster and keeps in touch with it until ctx ends. It fails only if another process has this node's identity.
func (n *Node) Run(ctx context.Context) error {
	var p progress
	for logged := ""; !n.Alone() && ctx.Err() == nil; {
		err := n.round(ctx, &p)
		if errors.Is(err, errCopy) {
			return err
		}
		if err != nil && err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			n.opts.Log.Warn(logged)
		}
		n.pause(ctx, 1)
	}
	return nil
}

func (n *Node) rounds(count int) time.Duration { return time.Duration(count) * n.opts.Interval }

// pause waits for some rounds, and reports whether ctx has outlasted them.
func (n *Node) pause(ctx context.Context, rounds int) bool {
	select {
	case <-ctx.Done():
	case <-time.After(n.rounds(rounds)):
	}
	return ctx.Err() == nil
}

func (n *Node) round(ctx context.Context, p *progress) error {
	if n.roster().ID == "" {
		p.rounds = 0
		if err := n.enter(ctx, &p.listened); err != nil {
			err = fmt.Errorf("this node is not yet in cluster %q: %w", n.opts.Name, err)
			n.obstacle.Store(&err)
			return err
		}
	}
	before := n.roster()
	if before.member(n.opts.ID).State == Left {
		return errLeft
	}
	if err := n.announce(ctx); err != nil {
		return err
	} else if n.deposed() {
		return errDeposed
	}
	r := n.roster()
	missing := slices.ContainsFunc(n.others(r), func(m Member) bool { return n.contact(m).err != nil })
	if missing || !r.Settled || n.rival.Load() != nil || len(n.recentCallers()) > 0 || p.rounds%surveyRounds == 0 {
		if err := n.survey(ctx); err != nil {
			return err
		}
	}
	p.rounds++
	// Before its first write a node tells every member that is up where it is, those that it has only just heard
	// of too. It then no longer depends on the one that admitted it, and knows if it has been forgotten.
	if ctx.Err() == nil && n.obstacle.Load() != nil {
		if !n.roster().equal(before) {
			if err := n.announce(ctx); err != nil {
				return err
			}
		}
		if unheard := n.unheard(); len(unheard) > 0 && n.logs != nil {
			n.obstacle.Store(new(fmt.Errorf("this node is waiting for %s to answer, or for its log to be taken over", unheard[0])))
			return nil
		}
		n.obstacle.Store(nil)
	}
	return n.leaveOnceEmpty(ctx, p)
}

// announce puts this process in the roster, and merges rosters with all the members. A directory
// restored from a backup may learn of a later incarnation of itself, and then announces again.
func (n *Node) announce(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := n.checkUnique(ctx, n.roster().member(n.opts.ID)); err != nil {
			return err
		}
		err := n.update(func(s *saved) {
			if s.Roster.ID != "" {
				n.renew(s)
			}
		})
		if err != nil {
			return err
		}
		n.exchange(ctx)
		if s := n.state.Load(); n.current(s) || n.deposed() || s.Roster.ID == "" || s.Roster.member(n.opts.ID).State == Left {
			return nil
		}
	}
	return ctx.Err()
}

// checkUnique fails if the roster's entry for this node is at another address, where it still answers.
func (n *Node) checkUnique(ctx context.Context, entry Member) error {
	if entry.Address == "" || entry.Address == n.opts.Address || n.logs != nil { // a log's head settles who has it
		return nil
	}
	if g := n.identify(ctx, entry.Address); g.node.ID == n.opts.ID && g.node.Started != n.started {
		return fmt.Errorf("%s is already running: %w; start a new node on an empty directory", entry, errCopy)
	}
	return nil
}

// exchange merges rosters with every other member. The outcomes are kept as contacts.
func (n *Node) exchange(ctx context.Context) {
	inParallel(n.others(n.roster()), func(m Member) Answer { return n.call(ctx, m, "", nil, probeTimeout) })
}
