package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	drainOperation, resumeBody = "cluster.drain", "resume"
	leaveOperation             = "cluster.leave"
	// lingerRounds is how long a draining node stays once it is empty, for writes that were let in just before the drain.
	lingerRounds = 10
	// shortestPrefix of an ID that may stand for it.
	shortestPrefix = 4
)

var errAlone = errors.New("this node is not part of a cluster")

// find returns the member that has a name as its ID, the start of its ID, its address or its host. No name is this node.
func (n *Node) find(name string) (Member, error) {
	if n.Alone() {
		return Member{}, errAlone
	} else if err := n.serving(); err != nil {
		return Member{}, err
	}
	var found []Member
	for _, m := range n.roster().live() {
		if name == "" && m.ID == n.opts.ID || name == m.ID || m.Owner == "" && (name == m.Address || name == m.Host()) ||
			len(name) >= shortestPrefix && strings.HasPrefix(m.ID, name) {
			found = append(found, m)
		}
	}
	switch len(found) {
	case 0:
		return Member{}, fmt.Errorf("the cluster has no node %.100q; `hotfoot node list` shows them", name)
	case 1:
		return found[0], nil
	}
	return Member{}, fmt.Errorf("%.100q is both %s and %s; give an ID", name, found[0], found[1])
}

// Drain has a member take no more writes and leave once it holds nothing, or with resume has it take them again.
// Either outlasts a restart. The name is an ID, the start of one, an address or a host, or empty for this node.
func (n *Node) Drain(ctx context.Context, name string, resume bool) (Member, error) {
	m, err := n.find(name)
	if err != nil {
		return Member{}, err
	}
	if m.Owner != "" {
		return Member{}, fmt.Errorf("%s is no node: node %s has adopted it", m, m.Owner)
	}
	var body []byte
	if resume {
		body = []byte(resumeBody)
	}
	if a := n.call(ctx, m, drainOperation, body, readTimeout); a.Err != nil {
		return Member{}, plain(a.Err)
	}
	n.exchange(ctx)
	return n.roster().member(m.ID), nil
}

func (n *Node) serveDrain(_ context.Context, body []byte) ([]byte, error) {
	return nil, n.update(func(s *saved) {
		s.Draining = string(body) != resumeBody
		n.renew(s)
	})
}

// Forgettable returns the member that Forget would take out, or why it would refuse. A host in
// cluster.join that a new cluster is waiting for counts as a member, whose ID is its address.
func (n *Node) Forgettable(ctx context.Context, name string) (Member, error) {
	for _, host := range n.awaited() {
		if m := (Member{ID: host, Address: host}); n.serving() == nil && (name == host || name == m.Host()) {
			if g := n.identify(ctx, host); g.err == nil {
				return Member{}, fmt.Errorf("%s is up: wait for it to join, or stop it first", g.node)
			}
			return m, ctx.Err()
		}
	}
	m, err := n.find(name)
	if err != nil {
		return Member{}, err
	}
	if m.Epoch > 0 && !n.logs.lacks(ctx, m.ID) {
		return Member{}, fmt.Errorf("the rows of %s are in the bucket, and another node takes them over unasked; to give them up, delete the log's objects first", m)
	}
	if a := n.call(ctx, m, "", nil, probeTimeout); a.Err == nil && a.Node.State == Active {
		return Member{}, fmt.Errorf("%s is up and takes writes: drain it or stop it first", m)
	}
	return m, ctx.Err()
}

// Forget takes a member out for good, and its rows out of every query. It refuses one that still takes writes.
func (n *Node) Forget(ctx context.Context, name string) (Member, error) {
	m, err := n.Forgettable(ctx, name)
	if err != nil {
		return Member{}, err
	}
	if m.State = Left; m.ID == n.opts.ID {
		err = n.leave(ctx)
	} else {
		err = n.update(func(s *saved) { s.Roster = s.Roster.with(m) })
	}
	// The node itself is told too, if it can be.
	inParallel(append(n.others(n.roster()), m), func(m Member) Answer { return n.call(ctx, m, "", nil, probeTimeout) })
	return n.roster().member(m.ID), err
}

func (n *Node) remove(id string) error {
	return n.update(func(s *saved) {
		if m := s.Roster.member(id); m.ID != "" {
			m.State = Left
			s.Roster = s.Roster.with(m)
		}
	})
}

func (n *Node) holding() string {
	if held := n.held.Load(); held != nil && n.roster().member(n.opts.ID).State == Draining {
		return *held
	}
	return ""
}

func (n *Node) leaveOnceEmpty(ctx context.Context, p *progress) error {
	held, draining := "", n.state.Load().Draining
	if draining && n.logs != nil {
		held = "its log, until another node has taken that over"
	} else if draining {
		asking, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		held = n.opts.Holding(asking)
	}
	n.held.Store(&held)
	if p.empty++; !draining || held != "" {
		p.empty = 0
	}
	if p.empty < lingerRounds {
		return nil
	}
	return n.leave(ctx)
}

// leave has the others remove this node, which learns of it from their replies. So by the time that
// it says it has left, and may be switched off, a member has saved that and all else that it knew.
func (n *Node) leave(ctx context.Context) error {
	others := n.others(n.roster())
	if len(others) == 0 {
		return n.remove(n.opts.ID)
	}
	answers := inParallel(others, func(m Member) Answer { return n.call(ctx, m, leaveOperation, []byte(n.opts.ID), probeTimeout) })
	if i := slices.IndexFunc(answers, func(a Answer) bool { return a.Err != nil }); i >= 0 && n.roster().member(n.opts.ID).State != Left {
		return fmt.Errorf("this node cannot leave until another has saved that: %w", plain(answers[i].Err))
	}
	return nil
}

func (n *Node) serveLeave(_ context.Context, id []byte) ([]byte, error) {
	return nil, n.remove(string(id))
}
