package state

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/internal/state/rollup"
)

// Rebuild empties the table, after which every node replays the events that it still holds, in the
// background. Without force, it fails with ErrWouldLose unless those are known to bring everything back.
func (t *Table) Rebuild(ctx context.Context, force bool) error {
	if t.source == nil {
		return errorf(ErrInvalid, "state table %s has no `from`, and so no events to be rebuilt from", t.name)
	}
	defer t.work.raise()
	// Timers that are due run first, where they can, since the replay must know which have emitted. Another round may
	// run some of the next ones, so the rest of those run with the rebuild itself.
	fire := func(r *round) error { _, err := r.fire(maxInputs); return err }
	canFire := t.update(ctx, t.all(), fire) == nil
	return t.update(ctx, t.all(), func(r *round) error {
		if canFire {
			if err := fire(r); err != nil {
				return err
			}
		}
		dropped, err := r.dropOwnMessages()
		if err = cmp.Or(err, r.checkRollupRebuild()); err != nil {
			return err
		}
		if losses := r.losses(dropped); len(losses) > 0 && !force {
			return fmt.Errorf("%w: %s", ErrWouldLose, strings.Join(losses, "; "))
		}
		// Hold the events from now, or they might expire between the check above and the replay.
		if err := t.cursor.Save(t.source.Snapshot().Oldest, t.cursor.State()); err != nil {
			return err
		}
		for _, kind := range []byte{documents, entries, schedules, wakeups, holds, parkings, backlogs, queues, releases} {
			r.tx.DeleteRange(prefix(kind, t.name), kv.End(prefix(kind, t.name)))
		}
		r.tx.DeleteRange(rollup.Prefix(r.name), kv.End(rollup.Prefix(r.name)))
		for id := range r.held.each {
			p := &r.header.parts[id]
			fired := max(p.Fired, min(max(r.horizons[id], p.Ran), cmp.Or(p.Wake, never)-1))
			*p = part{Sequence: p.Sequence, Timed: p.Timed, Fired: fired, Logs: p.Logs}
			for log, at := range p.Logs {
				at.Passed = 0
				p.Logs[log] = at
			}
		}
		r.header.Build++
		r.putHeader()
		return nil
	})
}

// dropOwnMessages takes the table's messages to itself out of its inbox, since the replay sends them again.
func (r *round) dropOwnMessages() (dropped bool, err error) {
	sent := len(r.outgoing)
	r.outgoing = slices.DeleteFunc(r.outgoing, func(a addressed) bool { return a.to == r.name })
	dropped = len(r.outgoing) < sent
	err = eachPage(r.ctx, r.tx, prefix(inboxes, r.name), func(bundles []kv.Pair) error {
		for _, bundle := range bundles {
			if sender, _ := r.route(bundle.Key); sender == r.name {
				r.tx.Delete(bundle.Key)
				dropped = true
			}
		}
		return nil
	})
	return dropped, err
}

func (r *round) losses(messagesWaited bool) (losses []string) {
	h, end := &r.header, r.end()
	some := func(holds func(*part, progress) bool) bool {
		return h.where(func(p *part) bool { return holds(p, r.resolve(h, p, end)) }) != 0
	}
	if at := r.behind(h, end); at.First < end.oldest {
		losses = append(losses, fmt.Sprintf("%d of the events that it was built from have expired", end.oldest-at.First))
	}
	if some(func(_ *part, at progress) bool { return at.Gap || at.Next > end.to }) {
		losses = append(losses, "some of the events that it was built from have been deleted")
	}
	if some(func(p *part, _ progress) bool { return p.Retired }) {
		losses = append(losses, "some of the events that it was built from have expired with the log that held them")
	}
	if some(func(p *part, _ progress) bool { return p.External }) {
		losses = append(losses, "it has been changed through the API or by another table's messages")
	}
	if r.config.Handler != nil && (messagesWaited || some(func(p *part, _ progress) bool { return p.Parked+p.Waiting > 0 })) {
		losses = append(losses, "what its parked keys and waiting inputs have yet to emit would never be emitted")
	}
	if some(func(p *part, _ progress) bool {
		_, own := p.Logs[r.engine.opts.Events.ID()]
		return len(p.Logs) > 1 || len(p.Logs) == 1 && !own
	}) {
		losses = append(losses, "it has events from other nodes, and this one cannot tell whether they are still held")
	}
	return losses
}
