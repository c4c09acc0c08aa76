package state

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// Follows reports whether any table takes events whose order matters, as it does not to a rollup.
func (e *Engine) Follows() bool {
	return slices.ContainsFunc(e.Tables(), func(t *Table) bool { return t.config.From != "" && !t.IsRollup() })
}

// Await waits until those tables have taken the events that the log now holds. It passes over one that is held up by an error.
func (e *Engine) Await(ctx context.Context) error {
	const lookEvery = 10 * time.Millisecond
	for _, t := range e.Tables() {
		if t.IsRollup() {
			continue
		}
		s := t.Status()
		for end := s.Position + s.LagRows; s.Position < end && s.ErrorSince == nil; s = t.Status() {
			select {
			case <-time.After(lookEvery):
			case <-ctx.Done():
				return fmt.Errorf("state table %s has %d events to go", s.Name, end-s.Position)
			}
		}
	}
	return nil
}
