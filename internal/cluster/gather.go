package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// probeTimeout is how long a node has to answer a call that asks no work of it.
	probeTimeout = 3 * time.Second
	// readTimeout ends an attempt at an operation that only reads, so that the next can follow a node to its new address.
	readTimeout = 5 * time.Second
	// doubtTimeout is all that Some spends on a node that was down when last called.
	doubtTimeout = 500 * time.Millisecond
	// retryPause is the time between attempts to reach a node.
	retryPause = 250 * time.Millisecond
)

// All runs an operation that is safe to repeat on every member, and returns their answers by ID. It
// keeps trying for about wait, and then fails with ErrUnavailable and the nodes that have not answered.
func (n *Node) All(ctx context.Context, wait time.Duration, operation string, body []byte) ([]Answer, error) {
	until := time.Now().Add(wait)
	return n.gather(operation, func(members []Member, got map[string]Answer) error {
		err := n.whole()
		if err == nil {
			timeout := min(max(time.Until(until), probeTimeout), readTimeout)
			answers := inParallel(members, func(m Member) Answer { return n.call(ctx, m, operation, body, timeout) })
			err = n.keep(answers, got)
		}
		if err == nil || errors.Is(err, errLeft) || errors.Is(err, errDeposed) || time.Until(until) < retryPause {
			return err
		}
		select {
		case <-time.After(retryPause):
			return nil
		case <-ctx.Done():
			return err
		}
	}, n.whole)
}

// Some is All for the members that are up. It does not wait for the others.
func (n *Node) Some(ctx context.Context, operation string, body []byte) ([]Answer, error) {
	answers, err := n.gather(operation, func(members []Member, got map[string]Answer) error {
		if err := n.Serving(); err != nil {
			return err
		}
		for _, a := range inParallel(members, func(m Member) Answer {
			if n.contact(m).err != nil {
				return n.call(ctx, m, operation, body, doubtTimeout)
			}
			return n.call(ctx, m, operation, body, probeTimeout)
		}) {
			got[a.Node.ID] = a
		}
		return ctx.Err()
	}, n.Serving)
	return slices.DeleteFunc(answers, Answer.lost), err
}

// Each runs an operation once on every member. Unless all are up it runs on none, and the error names those that are not.
// The operation can still fail on some, as their answers say; one that went unanswered may have been carried out.
func (n *Node) Each(ctx context.Context, operation string, body []byte) ([]Answer, error) {
	up, err := n.All(ctx, 0, "", nil)
	if err != nil {
		return nil, err
	}
	up = slices.DeleteFunc(up, func(a Answer) bool { return !n.concerns(operation, a.Node) })
	return inParallel(up, func(a Answer) Answer { return n.call(ctx, a.Node, operation, body, 0) }), nil
}

// gather repeats ask, for the members that have no answer, until there are none and fit holds.
// Each answer may have brought further members.
func (n *Node) gather(operation string, ask func(missing []Member, got map[string]Answer) error, fit func() error) ([]Answer, error) {
	for got := map[string]Answer{}; ; {
		var answers []Answer
		var missing []Member
		for _, m := range n.roster().live() {
			if a, ok := got[m.ID]; ok && a.Node.Epoch == m.Epoch {
				a.Node = m
				answers = append(answers, a)
			} else if n.concerns(operation, m) {
				missing = append(missing, m)
			}
		}
		if len(answers) > 0 && len(missing) == 0 && fit() == nil {
			return answers, nil
		}
		if err := ask(missing, got); err != nil {
			return nil, err
		}
	}
}

// concerns reports whether an operation is to be run on a member.
func (n *Node) concerns(operation string, m Member) bool {
	return m.Owner == "" || n.nodeWide[operation] == nil
}

// keep adds the answers that came to got. Its error names the members that gave none and have not left meanwhile.
func (n *Node) keep(answers []Answer, got map[string]Answer) error {
	var lost []string
	for _, a := range answers {
		if !a.lost() {
			got[a.Node.ID] = a
		} else if n.roster().member(a.Node.ID).State != Left {
			lost = append(lost, a.Err.Error())
		}
	}
	if len(lost) > 0 {
		return unavailable{errors.New(strings.Join(lost, "; "))}
	}
	return nil
}

// Serving returns why the node may answer no query at all, or nil.
func (n *Node) Serving() error {
	if err := n.serving(); err != nil {
		return unavailable{err}
	}
	return nil
}

// whole returns why the roster may not be all of the cluster, or nil.
func (n *Node) whole() error {
	if err := n.Serving(); err != nil {
		return err
	} else if err := n.rival.Load(); err != nil {
		return unavailable{*err}
	} else if !n.roster().Settled {
		return unavailable{fmt.Errorf("cluster %q is new, and its nodes may hold an older one: it answers once every host in cluster.join has joined, "+
			"and waits for [%s]; if a host is gone for good, run `hotfoot node forget HOST`", n.opts.Name, strings.Join(n.awaited(), ", "))}
	}
	return nil
}
