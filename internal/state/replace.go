package state

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
)

// Replacement is a set of tables that is ready to replace an engine's. Either Apply or Discard is called, before the next Prepare.
type Replacement struct {
	engine *Engine
	next   tableSet
	made   []*Table // those that are new or differ
}

// Prepare checks some tables against the store, and changes none that runs. It takes over their Close, even if it fails.
func (e *Engine) Prepare(ctx context.Context, configs []TableConfig, eventTables []string) (*Replacement, error) {
	c := &Replacement{engine: e, next: tableSet{eventTables: eventTables}}
	for _, config := range configs {
		t, _ := e.Table(config.Name)
		if t != nil && reflect.DeepEqual(t.config.Settings, config.Settings) {
			config.close()
		} else {
			t = e.newTable(config, t)
			c.made = append(c.made, t)
		}
		c.next.tables = append(c.next.tables, t)
	}
	slices.SortFunc(c.next.tables, func(a, b *Table) int { return cmp.Compare(a.name, b.name) })
	if err := e.check(ctx, c.made); err != nil {
		c.Discard()
		return nil, err
	}
	return c, nil
}

// newTable returns a table that is to replace another, or nil.
func (e *Engine) newTable(c TableConfig, replaced *Table) *Table {
	t := &Table{engine: e, name: c.Name, parts: partCount, config: c, handler: c.Handler, log: e.opts.Log.With("state", c.Name)}
	if c.Mutate != nil {
		t.handler, t.config.Reads = mutator{c.Mutate}, append([]string{}, c.Mutate.Columns()...)
	}
	if t.IsRollup() {
		t.parts = 1
	}
	if replaced != nil {
		t.channels = replaced.channels
	} else {
		t.channels = &channels{
			mutations: newRequestQueues(), actions: newRequestQueues(),
			work: newSignal(), emitted: newSignal(), removed: make(chan struct{}),
		}
	}
	return t
}

// check reads where some new tables stand.
func (e *Engine) check(ctx context.Context, tables []*Table) error {
	if len(tables) == 0 {
		return nil
	}
	if e.opts.Store == nil { // nothing reads it until there is a table
		store, err := e.opts.OpenStore(ctx)
		if err != nil {
			return err
		}
		e.opts.Store = store
	}
	replaced, err := e.checkStore(ctx)
	if err != nil {
		return err
	}
	for _, t := range tables {
		if t.config.From != "" && t.handler == nil && !t.IsRollup() {
			return fmt.Errorf("state table %s needs a handler", t.name)
		}
		h, err := t.readHeader(ctx, e.opts.Store, t.all())
		if err != nil {
			return fmt.Errorf("state table %s: %w", t.name, err)
		}
		if err := t.checkKind(ctx, &h); err != nil {
			return err
		}
		t.findSource()
		known := h.where(func(p *part) bool { return p.Logs[e.opts.Events.ID()] != progress{} }) != 0
		if !known && !replaced && t.cursor != nil && string(t.cursor.State()) == inStore {
			return fmt.Errorf("state table %s has been built from this node's events, but the state store has no trace of it: "+
				"restore the state folder or correct stateStore; or, to start again from the events still held, and emit for them again, "+
				"run `hotfoot cursor drop %s %s`", t.name, t.config.From, t.cursor.Name())
		}
		t.seen.Store(&h)
	}
	return nil
}

// findSource looks up the table's event table and cursor, which before Apply need not exist.
func (t *Table) findSource() {
	if t.source = t.engine.opts.Events.Stored(t.config.From); t.source != nil {
		t.cursor = t.source.Cursor(CursorName(t.name))
	}
}

// Discard gives up the replacement.
func (c *Replacement) Discard() { closeTables(c.made) }

// Apply stops the tables that are replaced or removed, calls commit, which must give the event tables their cursors,
// and starts the new ones. If commit fails, the old ones go on instead, and the replacement is still to be discarded.
//
// A replaced table's requests wait for its successor, which goes on from the position that was committed with the state.
func (c *Replacement) Apply(commit func() error) error {
	e := c.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	gone := slices.DeleteFunc(slices.Clone(e.Tables()), func(t *Table) bool { return slices.Contains(c.next.tables, t) })
	stopTables(gone) // while the tables that they emit to are still there
	if err := commit(); err != nil {
		e.startTables(gone)
		return err
	}
	closeTables(gone)
	for _, old := range gone {
		if i := slices.IndexFunc(c.made, func(t *Table) bool { return t.name == old.name }); i < 0 {
			close(old.removed)
		} else if c.made[i].parts == old.parts {
			c.made[i].seen.Store(old.seen.Load())
		}
	}
	for _, t := range c.made {
		t.findSource()
	}
	e.current.Store(&c.next)
	e.startTables(c.made)
	return nil
}
