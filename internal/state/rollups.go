package state

import (
	"context"
	"errors"
	"fmt"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/state/rollup"
)

// A rollup is a Table of one part, with no keys. Its rounds are short, since events are folded before the lock is taken.

// rollupGather takes the place of gatherFactor. Folding costs so little that a rollup's work is mostly its commits.
const rollupGather = 20

// IsRollup reports whether t has groups, which only SQL reads, in place of documents.
func (t *Table) IsRollup() bool { return t.config.Rollup != nil }

// Groups returns a rollup as a table.
func (t *Table) Groups() rollup.View { return t.config.Rollup.View(t.engine.opts.Store, t.source) }

// RollupStatus is what only a rollup has of a Status.
type RollupStatus struct {
	rollup.Counts
	Columns column.Schema `json:"columns"`
}

func (t *Table) rollupStatus() *RollupStatus {
	if !t.IsRollup() {
		return nil
	}
	columns, _ := t.Groups().Describe()
	return &RollupStatus{t.config.Rollup.Counts(), columns}
}

// checkKind fails if the store has the table's name for the other kind of table, whose positions would pass for its own.
func (t *Table) checkKind(ctx context.Context, h *header) error {
	if t.IsRollup() {
		if err := t.config.Rollup.Refresh(ctx, t.engine.opts.Store); err != nil {
			return err
		}
	}
	if used := h.split || len(h.parts[0].Logs) > 0; used && h.Rollup != t.IsRollup() {
		return fmt.Errorf("the state store has %s as a %s; choose another name", t.name, map[bool]string{true: "rollup", false: "state table"}[h.Rollup])
	}
	return nil
}

// rollUp adds a stretch of events, which it may shorten, to a rollup.
func (f *follower) rollUp(ctx context.Context, s *stretch) error {
	s.to = min(s.to, s.from+int64(f.limit))
	inputs := int(s.to - s.from)
	delta, folding := f.config.Rollup.Fold(ctx, f.source, s.from, s.to)
	if folding != nil && !errors.Is(folding, rollup.ErrTooLarge) {
		return folding
	}
	return f.step(ctx, s.parts, 0, func(r *round) (int, error) {
		_, err := r.claim(s)
		if err = errors.Join(err, folding); err == nil {
			err = delta.Write(r.ctx, r.tx, r.engine.opts.Events.Clock().Now())
		}
		if errors.Is(err, rollup.ErrTooLarge) {
			err = ErrTooLarge
		}
		return inputs, err
	})
}

// expireBuckets also learns what the rounds of every node have added, and tells the other nodes once this one's first events have expired.
func (f *follower) expireBuckets(ctx context.Context) (bool, error) {
	rolled, store, now := f.config.Rollup, f.engine.opts.Store, f.engine.opts.Events.Clock().Now()
	due, err := rolled.Due(ctx, store, now)
	if h := f.seen.Load(); err == nil && (due || !h.parts[0].External && f.outlives(h)) {
		err = f.update(ctx, f.all(), func(r *round) error {
			r.header.parts[0].External = r.outlives(&r.header)
			return rolled.Expire(r.ctx, r.tx, now)
		})
	}
	if err != nil {
		return false, err
	}
	return due, rolled.Refresh(ctx, store)
}

// outlives reports whether a rollup is known to count events that have expired, in this log or another.
func (t *Table) outlives(h *header) bool {
	end := t.end()
	return h.parts[0].External || h.parts[0].Retired || t.behind(h, end).First < end.oldest
}

// checkRollupRebuild refuses to give up the totals of events that are no longer held, which are what a rollup is for.
func (r *round) checkRollupRebuild() error {
	if r.IsRollup() && r.outlives(&r.header) {
		return errorf(ErrInvalid, "rollup %s counts events that have expired, so it cannot be rebuilt; to start again, give it a new name", r.name)
	}
	return nil
}
