package storage

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/hotfootdb/hotfoot/column"
)

// TableConfig describes a table.
type TableConfig struct {
	Name           string
	HashBy, SortBy string         // the columns that order a segment; either may be empty
	TTL            time.Duration  // how long rows are visible after they arrive; zero means for ever
	Static         column.Schema  // if not nil, the only columns that take values
	Declared       column.Schema  // columns whose types are fixed, beside which others may appear
	Zone           *time.Location // of times that name none; nil means UTC
	Flatten        int            // the levels of JSON objects that a writer is to make columns of
	MaxColumns     int            // zero means column.MaxColumns
	MaxBytes       int64          // writes are refused while the table holds this much; zero means no cap
	Cursors        []string       // no row is deleted before each of these has passed it
	// PeerType is as in column.Rules. It may be nil, and is called with the store's locks held.
	PeerType func(name string) (column.Type, bool)
}

// shape joins the config to some columns, and to what has been learned from their rows.
func (c *TableConfig) shape(stored, static column.Schema, learned column.Rules) (*column.Shape, error) {
	shape, err := column.Rules{
		Static: static, Declared: c.Declared, MaxColumns: c.MaxColumns, Zone: c.Zone, Flatten: c.Flatten,
		SortBy: c.SortBy, PeerType: c.PeerType, SortUnit: learned.SortUnit, Made: learned.Made,
	}.Shape(stored)
	if err != nil {
		return nil, fmt.Errorf("table %q: %w; change the schema, or run `hotfoot column retype` or `hotfoot column drop`", c.Name, err)
	}
	return shape, nil
}

// learned returns what a table's rows have told of it, for a sort key that may be a new one.
func (t *Table) learned(sortBy string) column.Rules {
	rules := t.Shape().Rules()
	if column.Fold(sortBy) != column.Fold(rules.SortBy) {
		rules.SortUnit = 0
	}
	for i := 0; i < len(t.segments) && rules.SortUnit == 0; i++ { // format 1 did not record the unit
		if key := t.segments[i].Keys[column.Fold(sortBy)]; key.Bounded {
			most := column.Vector{Type: key.Type, Ints: []int64{key.Max.Int}}
			if key.Type == column.Float64 {
				most = column.Vector{Type: key.Type, Floats: []float64{key.Max.Float}}
			}
			rules.SortUnit = most.TimeUnit()
		}
	}
	return rules
}

// Reconfigure replaces the tables of Options, all of them or none. Without force, it refuses to leave
// a cursor that has undelivered rows out of a table; with force, that cursor is unpinned.
func (s *Store) Reconfigure(tables []TableConfig, force bool) error {
	listed := s.Tables()
	if len(listed) == len(tables) && !slices.ContainsFunc(tables, func(c TableConfig) bool { return !s.Table(c.Name).hasConfig(c) }) {
		return nil
	}
	// The log is emptied, since replay would sort and seal its rows by the new keys and TTL.
	return s.exclusive(func() error { return s.configure(tables, force) })
}

// hasConfig reports whether a table, which may be nil, has a config already.
func (t *Table) hasConfig(c TableConfig) bool {
	if t == nil {
		return false
	}
	now := t.Config()
	now.Static, now.PeerType, c.PeerType = t.Shape().Static(), nil, nil
	return reflect.DeepEqual(now, c)
}

// Losses returns a phrase for each set of rows that Reconfigure would give up, or why it would fail even with force.
func (s *Store) Losses(tables []TableConfig) (losses []string, err error) {
	s.mu.Lock()
	_, err = s.planTables(tables, true)
	s.mu.Unlock()
	for _, t := range s.AllStored() {
		var next TableConfig
		if i := slices.IndexFunc(tables, func(c TableConfig) bool { return c.Name == t.name }); i >= 0 {
			next = tables[i]
		}
		now, held := t.Config(), t.Stats()
		switch shorter := next.TTL > 0 && (now.TTL == 0 || next.TTL < now.TTL); {
		case held.Rows == 0:
		case now.Name != "" && next.Name == "":
			losses = append(losses, fmt.Sprintf("remove table %s, which has %d rows", t.name, held.Rows))
		case shorter && s.opts.Clock.Now().Sub(held.First) > next.TTL:
			losses = append(losses, fmt.Sprintf("expire the rows of table %s that are older than %s", t.name, next.TTL))
		}
		for _, c := range t.Cursors() {
			if c.Lag > 0 && !c.Unpinned && (now.Name != "" || next.Name != "") && !slices.Contains(next.Cursors, c.Name) {
				losses = append(losses, fmt.Sprintf("remove %q, which has yet to get %d rows of table %s", c.Name, c.Lag, t.name))
			}
		}
	}
	return losses, err
}

// configure brings the stored tables into line with their configs. No commit may be running.
func (s *Store) configure(tables []TableConfig, force bool) error {
	s.manifestMu.Lock()
	defer s.manifestMu.Unlock()
	s.mu.Lock()
	planned, err := s.planTables(tables, force)
	changed := maps.Clone(planned)
	maps.DeleteFunc(changed, func(name string, e tableEdit) bool {
		return s.tables[name] != nil && reflect.DeepEqual(e.tableState, s.tables[name].state)
	})
	s.mu.Unlock()
	if err == nil && len(changed) > 0 {
		err = s.save(edit{Tables: changed})
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tables {
		if t.configured {
			t.config, t.configured = TableConfig{}, false
			t.grew.raise()
		}
	}
	for _, config := range tables {
		s.tables[config.Name].config, s.tables[config.Name].configured = config, true
	}
	for name, e := range planned {
		s.tables[name].shape.Store(e.shape) // a write that was fitted to the old one is fitted again, or refused
	}
	return nil
}

// planTables returns the state and shape that some configs give their tables, and those that they leave out. The caller holds mu.
func (s *Store) planTables(tables []TableConfig, force bool) (map[string]tableEdit, error) {
	planned := map[string]tableEdit{}
	for _, config := range tables {
		if !column.IsSQLName(config.Name) {
			return nil, fmt.Errorf("the table name %q does not match [a-z][a-z0-9_]*", config.Name)
		}
		t := s.tables[config.Name]
		var stored column.Schema
		var learned column.Rules
		if t == nil {
			t = &Table{name: config.Name}
		} else {
			stored, learned = t.Schema(), t.learned(config.SortBy)
		}
		shape, err := config.shape(stored, config.Static, learned)
		if err != nil {
			return nil, err
		}
		next, err := t.configuredState(config, force)
		if err != nil {
			return nil, err
		}
		next.setShape(shape)
		planned[t.name] = tableEdit{tableState: next, shape: shape}
	}
	for name, t := range s.tables {
		if _, listed := planned[name]; !listed && t.configured {
			rules := t.Shape().Rules()
			shape, err := column.Rules{SortBy: rules.SortBy, SortUnit: rules.SortUnit, Made: rules.Made}.Shape(t.Schema())
			if err != nil {
				return nil, err
			}
			planned[name] = tableEdit{tableState: t.state, shape: shape}
		}
	}
	return planned, nil
}

func (t *Table) configuredState(config TableConfig, force bool) (tableState, error) {
	next := t.state
	next.HashBy, next.SortBy, next.TTL = config.HashBy, config.SortBy, config.TTL
	if next.Epoch == 0 {
		next.Epoch = newEpoch()
	}
	if len(next.Cursors)+len(config.Cursors) > 0 {
		next.Cursors = maps.Collect(maps.All(next.Cursors))
	}
	for _, name := range slices.Sorted(maps.Keys(next.Cursors)) {
		c := next.Cursors[name]
		if c.Unpinned || slices.Contains(config.Cursors, name) {
			continue
		}
		if c.Position < t.next && !force {
			orphan := &OrphanError{Table: t.name, Cursor: name, Rows: t.next - c.Position}
			if b := t.store.remote; b == nil || b.serving {
				return next, orphan
			}
			// Only a running owner can mend a log in a bucket, and every query waits until it has one.
			t.store.opts.Log.Error(orphan.Error())
			continue
		}
		c.Unpinned = true // remembered, so that configuring it again does not deliver the same rows twice
		next.Cursors[name] = c
	}
	for _, name := range config.Cursors {
		c := next.Cursors[name]
		if c.Unpinned = false; c.Position < next.Oldest {
			c = cursorState{Position: next.Oldest} // whatever it had planned was for rows that are gone
		}
		next.Cursors[name] = c
	}
	return next, nil
}

// OrphanError means that a cursor with undelivered rows is no longer in the config.
type OrphanError struct {
	Table, Cursor string
	Rows          int64
}

func (e *OrphanError) Error() string {
	return fmt.Sprintf("table %[1]s has %[3]d rows not yet delivered to %[2]q, which is no longer in the config: put it back, "+
		"give its rows to a new name with `hotfoot cursor rename %[1]s %[2]q NEW`, or give them up with `hotfoot cursor drop %[1]s %[2]q`",
		e.Table, e.Cursor, e.Rows)
}

// SetStatic replaces the table's static schema, which may add columns and widen them.
func (t *Table) SetStatic(static column.Schema) error {
	t.store.commitMu.Lock()
	defer t.store.commitMu.Unlock()
	if err := t.store.drain(); err != nil {
		return err
	}
	shape, err := t.config.shape(t.Schema(), static, t.Shape().Rules())
	if err != nil {
		return err
	}
	return t.reshape(shape, func(*tableEdit) error { return nil })
}

// reshape saves a shape together with a change, and then puts it in force. The caller holds commitMu.
func (t *Table) reshape(shape *column.Shape, change func(*tableEdit) error) error {
	return t.update(func(e *tableEdit) error {
		e.setShape(shape)
		e.shape = shape
		err := change(e)
		e.retire()
		return err
	})
}
