package storage

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/hotfootdb/hotfoot/column"
)

// The manifest is a log of edits in JSON. Its first record is the whole state. When it has grown to
// twice that, it is replaced, so an edit costs about its own size however many segments there are.
type manifest struct {
	file   *logFile
	base   int64 // the file's size when it was last replaced
	wal    walRange
	closed bool
}

type edit struct {
	ID     string               `json:"id,omitempty"`
	Uptime time.Duration        `json:"uptime"`
	Time   int64                `json:"time,omitempty"` // no later commit arrives before it
	WAL    *walRange            `json:"wal,omitempty"`
	Marks  []byte               `json:"marks,omitempty"`
	Tables map[string]tableEdit `json:"tables,omitempty"`
}

// walRange is the log files that recovery must find. Later ones may exist too.
type walRange struct {
	First uint64 `json:"first"`
	End   uint64 `json:"end"`
}

// tableEdit replaces a table's state. Segments that end at or before Oldest go with it.
type tableEdit struct {
	tableState
	Add        []*Segment `json:"add,omitempty"`
	Merge      *merge     `json:"merge,omitempty"`
	Purge      int64      `json:"purge,omitempty"`      // removes the segments that merges had replaced by this time
	Forget     []int64    `json:"forget,omitempty"`     // segments, by first position, that were set aside as damaged
	DropColumn string     `json:"dropColumn,omitempty"` // hides it in the segments so far
	Fold       *Fold      `json:"fold,omitempty"`       // applies to the segments so far
	Drop       bool       `json:"drop,omitempty"`

	shape *column.Shape // if not nil, takes effect with the edit
	lazy  bool          // a log's next owner can do without it, so it need not wait for a bucket
}

// removes reports whether the edit takes a segment out of its table.
func (e *tableEdit) removes(g *Segment) bool {
	if g.Replaced != 0 {
		return g.To <= e.Oldest || g.Replaced <= e.Purge
	}
	return g.To <= e.Oldest || slices.Contains(e.Forget, g.From)
}

// tableState is what the manifest knows of a table, but for its segments. It is replaced, never changed.
type tableState struct {
	HashBy   string                 `json:"hashBy,omitempty"`
	SortBy   string                 `json:"sortBy,omitempty"`
	TTL      time.Duration          `json:"ttl,omitempty"` // so that replay ends memtables where they ended before
	Schema   column.Schema          `json:"schema,omitempty"`
	Made     map[string]int64       `json:"made,omitempty"`     // as in column.Rules
	SortUnit time.Duration          `json:"sortUnit,omitempty"` // likewise
	Epoch    int64                  `json:"epoch"`
	Drops    int64                  `json:"drops,omitempty"`   // how many columns have been dropped
	Retired  map[string]string      `json:"retired,omitempty"` // see Table.Retired
	Oldest   int64                  `json:"oldest"`            // rows before this are deleted
	Expired  int64                  `json:"expired"`           // rows before this are not visible
	Sealed   int64                  `json:"sealed"`            // rows before this are in segments
	Cursors  map[string]cursorState `json:"cursors,omitempty"`
}

func (state *tableState) setShape(shape *column.Shape) {
	state.Schema, state.Made, state.SortUnit = shape.Schema(), shape.Rules().Made, shape.Rules().SortUnit
}

// nextState returns a copy of t's state to be changed and saved. The caller holds mu.
func (t *Table) nextState() tableState {
	next := t.state
	next.setShape(t.Shape())
	next.Cursors = map[string]cursorState{}
	maps.Copy(next.Cursors, t.state.Cursors)
	return next
}

// update saves a change to one table. change runs with mu held, and its error saves nothing.
func (t *Table) update(change func(e *tableEdit) error) error {
	s := t.store
	s.manifestMu.Lock()
	defer s.manifestMu.Unlock()
	s.mu.Lock()
	e, err := tableEdit{tableState: t.nextState()}, ErrNoTable
	if s.tables[t.name] == t {
		err = change(&e)
	}
	s.mu.Unlock()
	if err != nil {
		return err
	}
	return s.save(edit{Tables: map[string]tableEdit{t.name: e}})
}

// save makes an edit durable and then applies it. The caller holds manifestMu.
func (s *Store) save(e edit) error {
	const slack = 256 << 10
	if s.manifest.closed {
		return ErrClosed
	}
	if err := s.Err(); err != nil {
		return err
	}
	if s.remote != nil {
		return s.saveRemote(e)
	}
	if s.manifest.file.size > 2*s.manifest.base+slack {
		_ = s.replaceManifest() // if there is no room for a new file, the old one serves
	}
	s.mu.Lock()
	e.Uptime, e.Time = s.marks.uptime, s.time.now
	s.mu.Unlock()
	payload, err := json.Marshal(e)
	if err = cmp.Or(err, s.Err()); err != nil {
		return err
	}
	if err := s.check(s.manifest.file.write(s.manifest.file.frame(nil, payload))); err != nil {
		return err
	}
	s.manifest.file.markSynced()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.apply(e)
	return nil
}

// apply brings memory into line with an edit, but for its marks. The caller holds manifestMu and mu.
func (s *Store) apply(e edit) {
	if e.WAL != nil {
		s.manifest.wal, s.wals.first = *e.WAL, e.WAL.First
	}
	for name, change := range e.Tables {
		t := s.tables[name]
		if t == nil {
			t = &Table{store: s, name: name}
			s.tables[name] = t
		}
		t.apply(change)
		if change.Drop {
			delete(s.tables, name)
		}
	}
}

// snapshot returns the whole state as an edit, but for the local log's files. The caller holds mu.
func (s *Store) snapshot() edit {
	e := edit{
		ID: s.id, Uptime: s.marks.uptime, Time: s.time.now, Tables: map[string]tableEdit{},
		Marks: s.marks.encode(slices.Collect(maps.Keys(s.marks.all))),
	}
	for name, t := range s.tables {
		e.Tables[name] = tableEdit{tableState: t.state, Add: slices.Concat(t.segments, t.replaced)}
	}
	return e
}

// replaceManifest writes the whole state as a new manifest, or leaves that to a bucket's next checkpoint. The caller holds manifestMu.
func (s *Store) replaceManifest() error {
	if s.remote != nil {
		s.remote.dirty.Store(true)
		return nil
	}
	s.mu.Lock()
	e := s.snapshot()
	s.mu.Unlock()
	e.WAL = &s.manifest.wal
	payload, err := json.Marshal(e)
	if err != nil {
		return err
	}
	file, err := createLog(s.fs, s.path(manifestFile+tempSuffix), s.path(manifestFile), payload)
	if err != nil {
		return s.check(err)
	}
	file.markSynced()
	_ = s.manifest.file.close() // it has been replaced
	s.manifest.file, s.manifest.base = file, file.size
	return nil
}
