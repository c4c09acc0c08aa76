package storage

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Cursor is a named, durable position in a table: whatever follows the table has dealt with every row before it.
// A cursor in the table's config keeps the rows ahead of it from being deleted. Any other is unpinned, and does not.
type Cursor struct {
	table *Table
	name  string
}

type cursorState struct {
	Position int64  `json:"position"`
	State    []byte `json:"state,omitempty"`
	Unpinned bool   `json:"loose,omitempty"`
}

// CursorInfo describes a cursor for people and metrics.
type CursorInfo struct {
	Name     string
	Position int64
	Lag      int64     // rows ahead of it
	Since    time.Time // about when the first of them arrived; zero if there is none
	Unpinned bool
}

// maxCursors bounds the unpinned cursors that clients can leave behind, since every edit of a table rewrites them all.
const maxCursors = 1000

// Cursor returns a cursor, or nil if the table has none of that name.
func (t *Table) Cursor(name string) *Cursor {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	if _, ok := t.state.Cursors[name]; !ok {
		return nil
	}
	return &Cursor{table: t, name: name}
}

// UnpinnedCursor returns an unpinned cursor, which it first makes at position if there is none of that name.
func (t *Table) UnpinnedCursor(name string, position int64) (*Cursor, error) {
	return &Cursor{table: t, name: name}, t.update(func(e *tableEdit) error {
		c, exists := e.Cursors[name]
		switch {
		case exists && !c.Unpinned:
			return fmt.Errorf("cursor %q of table %s belongs to the config", name, t.name)
		case !exists && len(e.Cursors) >= maxCursors:
			return fmt.Errorf("table %s is at the limit of %d cursors: drop some", t.name, maxCursors)
		case !exists:
			e.Cursors[name] = cursorState{Position: min(max(position, e.Oldest), t.next), Unpinned: true}
		}
		return nil
	})
}

// Cursors describes the table's cursors, by name.
func (t *Table) Cursors() []CursorInfo {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	var infos []CursorInfo
	for _, name := range slices.Sorted(maps.Keys(t.state.Cursors)) {
		c := t.state.Cursors[name]
		infos = append(infos, CursorInfo{Name: name, Position: c.Position, Lag: t.next - c.Position, Since: t.arrivalOf(c.Position), Unpinned: c.Unpinned})
	}
	return infos
}

// DropCursor forgets a cursor that is not in the config, and so gives up the rows ahead of it.
func (t *Table) DropCursor(name string) error {
	return t.update(func(e *tableEdit) error { return t.removeCursor(e, name) })
}

// RenameCursor gives the position and state of a cursor that is not in the config to a new name.
func (t *Table) RenameCursor(from, to string) error {
	return t.update(func(e *tableEdit) error {
		if _, taken := e.Cursors[to]; taken {
			return fmt.Errorf("table %s already has a cursor %q", t.name, to)
		}
		e.Cursors[to] = e.Cursors[from]
		return t.removeCursor(e, from)
	})
}

func (t *Table) removeCursor(e *tableEdit, name string) error {
	if _, ok := e.Cursors[name]; !ok {
		return t.noCursor(name)
	}
	if slices.Contains(t.config.Cursors, name) {
		return fmt.Errorf("cursor %q of table %s is in use: take it out of the config first", name, t.name)
	}
	delete(e.Cursors, name)
	return nil
}

func (t *Table) noCursor(name string) error {
	return fmt.Errorf("%w: %q in table %s", ErrNoCursor, name, t.name)
}

// Name returns the cursor's name.
func (c *Cursor) Name() string { return c.name }

// Position returns the position last saved.
func (c *Cursor) Position() int64 { return c.current().Position }

// State returns the bytes last saved, which the caller must not change.
func (c *Cursor) State() []byte { return c.current().State }

func (c *Cursor) current() cursorState {
	c.table.store.mu.Lock()
	defer c.table.store.mu.Unlock()
	return c.table.state.Cursors[c.name]
}

// Save durably moves the cursor, forward or back, together with bytes of its owner's choosing, such as
// a plan for the next rows. It fails with ErrGone if the table no longer holds the position.
func (c *Cursor) Save(position int64, state []byte) error {
	if c.table.store.remote != nil && position >= c.Position() {
		return c.saveInLog(position, state)
	}
	return c.saveInManifest(position, state, false)
}

// Trail is Save for an owner that keeps its own position, and moves the cursor only to let rows go.
// It does not wait for a bucket, so the log's next owner may find the cursor where it was a minute before.
func (c *Cursor) Trail(position int64, state []byte) error {
	now := c.current()
	return c.saveInManifest(position, state, position >= now.Position && bytes.Equal(state, now.State))
}

func (c *Cursor) saveInManifest(position int64, state []byte, lazy bool) error {
	return c.table.updateUntilOutage(func(e *tableEdit) error {
		e.Cursors[c.name], e.lazy = cursorState{Position: position, State: bytes.Clone(state), Unpinned: e.Cursors[c.name].Unpinned}, lazy
		return c.table.checkMove(c.name, position)
	})
}

// checkMove returns why a cursor cannot move to a position, or nil. The caller holds mu.
func (t *Table) checkMove(name string, position int64) error {
	switch _, ok := t.state.Cursors[name]; {
	case !ok:
		return t.noCursor(name)
	case position < t.state.Oldest:
		return t.gone(position)
	case position > t.next:
		return fmt.Errorf("position %d is past the end of table %s, %d", position, t.name, t.next)
	}
	return nil
}
