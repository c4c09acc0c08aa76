package state

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/storage"
)

// maxEventBytes bounds the events that a round holds in memory.
const maxEventBytes = 64 << 20

// extent is the positions that the event table holds.
type extent struct {
	epoch, oldest, to int64
	owner             uint64 // the log's own epoch
}

func (t *Table) end() extent {
	if t.source == nil {
		return extent{}
	}
	epoch, snapshot := t.source.Epoch(), t.source.Snapshot()
	return extent{epoch, snapshot.Oldest, snapshot.To, t.engine.opts.Events.Head().Epoch}
}

// resolve returns where a part goes on in this log, given what the store says.
func (t *Table) resolve(h *header, p *part, end extent) progress {
	old, known := p.Logs[t.engine.opts.Events.ID()]
	fresh := progress{From: t.config.From, Epoch: end.epoch, Build: h.Build, First: end.oldest, Next: end.oldest, Passed: old.Passed, Owner: end.owner}
	old.Owner = end.owner
	switch sameRows := old.From == fresh.From && old.Epoch == fresh.Epoch; {
	case !known:
		return fresh
	case !sameRows: // the table has been emptied, or the config names another
		fresh.Gap = old.Build == h.Build && (old.Gap || old.Next > old.First)
		return fresh
	case old.Build != h.Build:
		fresh.Replay = min(max(old.Next, old.Replay), end.to)
		return fresh
	case old.Next < end.oldest: // its cursor was dropped for a time
		old.Next, old.Gap = end.oldest, true
	}
	return old
}

// behind returns the least progress among the parts, which differ only if some rounds of a step have failed.
func (t *Table) behind(h *header, end extent) progress {
	least := t.resolve(h, &h.parts[0], end)
	for id := range h.parts {
		if at := t.resolve(h, &h.parts[id], end); at.Next < least.Next {
			least = at
		}
	}
	return least
}

// ahead reports whether this log should pause for others that are far behind it. With no held event, they would have no cause to move on.
func (t *Table) ahead(h *header) bool {
	if h.sum(func(p *part) int64 { return p.Waiting }) < maxWaiting || h.where(func(p *part) bool { return p.Held != 0 }) == 0 {
		return false
	}
	logs := t.engine.logs()
	return h.where(func(p *part) bool {
		horizon, _ := t.horizon(h, p, 0, logs)
		return p.Logs[t.engine.opts.Events.ID()].Passed <= horizon
	}) == 0
}

// stretch is the events that some parts take in one step.
type stretch struct {
	parts    partSet
	build    int64
	end      extent
	from, to int64
	replayed bool

	events  *column.Batch
	times   []int64 // when each arrived, if the table is timed or any may have to wait
	narrow  bool
	keyless int
	groups  []group
	rows    []int32
}

// plan returns the parts that are furthest behind, and how far they may go before others join them.
func (t *Table) plan(h *header) (*stretch, error) {
	end := t.end()
	least := t.behind(h, end)
	s := &stretch{build: h.Build, end: end, from: least.Next, to: end.to, replayed: least.Next < least.Replay}
	for id := range h.parts {
		switch at := t.resolve(h, &h.parts[id], end); {
		case at.Next > end.to:
			return nil, fmt.Errorf("the state reflects %d events of table %s on this node, which has only %d, as after a restore from a backup; "+
				"run `hotfoot state rebuild %s`", at.Next, at.From, end.to, t.name)
		case at.Next > s.from:
			s.to = min(s.to, at.Next)
		case at.Next < at.Replay != s.replayed, at.Next == end.to && at == h.parts[id].Logs[t.engine.opts.Events.ID()]:
		default:
			if s.parts |= 1 << id; s.replayed {
				s.to = min(s.to, at.Replay)
			}
		}
	}
	return s, nil
}

// advance runs a step of events, and reports whether there was one to run.
func (f *follower) advance(ctx context.Context) (bool, error) {
	if f.source == nil {
		return false, nil
	}
	h, err := f.readHeader(ctx, f.engine.opts.Store, f.all())
	if err != nil {
		return false, err
	}
	f.see(h, f.all())
	started := time.Now()
	s, err := f.plan(&h)
	if err != nil {
		return false, err
	}
	if f.stored = s.from; s.from < f.cursor.Position() { // hold the rows that are to be read again
		if err := f.cursor.Save(s.from, f.cursor.State()); err != nil {
			return false, err
		}
	}
	if s.parts == 0 || f.ahead(&h) {
		return false, nil
	}
	gather := time.Duration(gatherFactor)
	if f.IsRollup() {
		gather, err = rollupGather, f.rollUp(ctx, s)
	} else if err = f.read(&h, s); err == nil {
		err = f.step(ctx, s.parts, len(s.groups), func(r *round) (int, error) { return r.take(s) })
	}
	if f.feed.widen = errors.Is(err, errNarrow); err != nil {
		if f.feed.close(); f.feed.widen || errors.Is(err, errRedo) || errors.Is(err, storage.ErrAltered) {
			return true, nil
		}
		return false, err
	}
	if f.stored = f.behind(f.seen.Load(), s.end).Next; !f.feed.open() && f.source.Snapshot().To-f.stored < int64(f.limit) {
		f.gather = time.Now().Add(min(gather*time.Since(started), maxGather) + min(time.Duration(len(s.groups))*gatherPerKey, maxKeyGather))
	}
	return true, nil
}

// read fills in a stretch, which it may shorten.
func (f *follower) read(h *header, s *stretch) (err error) {
	mayWait := f.feed.widen || f.isTimed(h) && len(f.engine.logs()) > 1 || h.where(func(p *part) bool { return p.Parked+p.Backlogs+p.Held > 0 }) != 0
	whole, timed := mayWait || f.config.Reads == nil, mayWait || f.isTimed(h)
	if !f.feed.open() || f.feed.next != s.from || f.feed.scan.To > s.to || whole && f.feed.narrow {
		layout := f.source.Layout()
		f.feed.start(f.source, storage.Scan{From: s.from, To: s.to, Columns: f.columns(f.source.Schema(), whole), Layout: layout, Ordered: true}, !whole)
	}
	if s.events, s.times, err = f.feed.take(f.limit, timed); err != nil {
		return err
	}
	if s.to, s.narrow = f.feed.next, f.feed.narrow; timed {
		runs, err := f.source.Arrivals(s.from, s.to)
		if err != nil {
			return err
		}
		var at int64
		for i, position := range s.times {
			for ; len(runs) > 0 && runs[0].Position <= position; runs = runs[1:] {
				at = max(at, runs[0].Time)
			}
			s.times[i] = at
		}
	}
	s.groups, s.rows = groupRows(f.config.Key.Values(s.events))
	s.keyless = s.events.Rows - len(s.rows)
	for i := range s.groups {
		s.groups[i].part = int32(f.partOf(s.groups[i].key))
	}
	return nil
}

// claim moves the round's parts past a stretch, if that is where they stand, and returns the time that each had passed.
// So whoever else may think that the log is theirs, each event is taken once.
func (r *round) claim(s *stretch) (floors [partCount]int64, err error) {
	for id := range r.held.each {
		p := &r.header.parts[id]
		at := r.resolve(&r.header, p, s.end)
		if r.header.Build != s.build || at.Next != s.from {
			return floors, errRedo // a rebuild has begun, or a commit that seemed to fail did not
		}
		if at.Next, floors[id] = s.to, at.Passed; id == 0 {
			at.Keyless += int64(s.keyless)
		}
		if len(s.times) > 0 && r.timed {
			at.Passed = max(at.Passed, s.times[len(s.times)-1])
		}
		p.note(r.engine.opts.Events.ID(), at)
	}
	r.passTime()
	return floors, nil
}

// columns returns all of a schema, or only what the table reads.
func (t *Table) columns(schema column.Schema, whole bool) column.Schema {
	if whole {
		return schema
	}
	return slices.DeleteFunc(slices.Clone(schema), func(f column.Field) bool { return !t.reads(f.Name) && !belongs(f.Name, t.config.Key.Columns()) })
}

// reads reports whether the table reads a column for more than its key.
func (t *Table) reads(name string) bool {
	return column.BelongsTo(name, LineageColumn) || belongs(name, t.config.Reads)
}

func belongs(name string, among []string) bool {
	return slices.ContainsFunc(among, func(wanted string) bool { return column.BelongsTo(name, wanted) })
}

// feed cuts one ordered scan into rounds, since opening such a scan sorts a whole segment.
type feed struct {
	scanner *storage.Scanner
	scan    storage.Scan
	batch   *column.Batch // the scanner's last
	used    int           // of its rows
	next    int64         // the position after what has been taken
	narrow  bool
	widen   bool // the next scan needs every column
}

func (f *feed) open() bool { return f.scanner != nil }

func (f *feed) start(table *storage.Table, scan storage.Scan, narrow bool) {
	f.close()
	*f = feed{scanner: table.Scan(scan), scan: scan, batch: &column.Batch{}, next: scan.From, narrow: narrow}
}

func (f *feed) close() {
	if f.open() {
		f.scanner.Close()
	}
	f.scanner, f.batch = nil, nil
}

// take returns a copy of the next rows, with their positions if asked, and closes the feed if they are the last.
func (f *feed) take(limit int, placed bool) (_ *column.Batch, positions []int64, err error) {
	limit = min(limit, int(f.scan.To-f.next))
	out := column.NewBatch(f.scan.Columns)
	for out.Rows < limit && out.Size() < maxEventBytes {
		if f.used == f.batch.Rows {
			if f.batch, err = f.scanner.Next(); errors.Is(err, io.EOF) {
				f.next = f.scan.To
				break
			} else if err != nil {
				return nil, nil, err
			}
			f.used = 0
		}
		n := min(f.batch.Rows-f.used, limit-out.Rows)
		if out.Append(f.batch.Slice(f.used, f.used+n)); out.Rows == n && n > 0 {
			reserve(out, min(float64(limit)/float64(n), maxEventBytes/float64(out.Size()+1)+1))
		}
		for i := 0; i < n && placed; i++ {
			positions = append(positions, f.scanner.Rest(f.used+i).From)
		}
		f.used += n
		f.next = f.scanner.Rest(f.used).From
	}
	if f.next >= f.scan.To {
		f.close()
	}
	return out, positions, nil
}

// reserve makes room for a batch to grow to so many times its size, which append would do by many copies.
func reserve(b *column.Batch, times float64) {
	for i := range b.Columns {
		v := &b.Columns[i].Vector
		v.Ints, v.Floats, v.Codes = grown(v.Ints, times), grown(v.Floats, times), grown(v.Codes, times)
		v.Dict.Offsets, v.Dict.Data = grown(v.Dict.Offsets, times), grown(v.Dict.Data, times)
	}
}

func grown[T any](s []T, times float64) []T { return slices.Grow(s, int(float64(len(s))*(times-1))) }

// take gives each key of the round's parts its events, or holds them for other logs, and returns about how many there are.
func (r *round) take(s *stretch) (int, error) {
	floors, err := r.claim(s)
	inputs, holding := s.events.Rows*r.held.len()/s.parts.len(), r.timed && (len(r.logs) > 1 || r.header.where(func(p *part) bool { return p.Held != 0 }) != 0)
	switch {
	case err != nil:
		return 0, err
	case r.timed && len(s.times) < s.events.Rows:
		return 0, errRedo
	case holding && s.narrow:
		return 0, errNarrow
	case holding:
		return inputs, r.post(s, &floors)
	}
	groups := s.groups
	if r.held != r.all() {
		groups = nil
		for _, g := range s.groups {
			if r.held.has(int(g.part)) {
				groups = append(groups, g)
			}
		}
	}
	read := &column.Batch{Rows: s.events.Rows, Columns: slices.DeleteFunc(slices.Clone(s.events.Columns), func(c column.Column) bool { return !r.reads(c.Name) })}
	r.replayed, r.narrow = func(*column.Batch) bool { return s.replayed }, s.narrow
	return inputs, r.deliver(len(groups), func(w *workspace, from, to int) []job {
		own, times := w.rows[:0], w.times[:0]
		for _, g := range groups[from:to] {
			own = append(own, s.rows[g.start:][:g.rows]...)
			for i := g.start; i < g.start+g.rows && s.times != nil; i++ {
				times = append(times, max(s.times[s.rows[i]], floors[g.part]))
			}
		}
		w.rows, w.times = own, times
		jobs, inputs, batch := zeroed(&w.jobs, to-from), zeroed(&w.inputs, len(own)), s.events
		if r.narrow { // a few columns are quicker to gather in one pass than to visit row by row
			batch = read.Take(own)
			own = column.Sequence(own, len(own))
		}
		for i, row := range own {
			inputs[i].Batch, inputs[i].Row = batch, int(row)
		}
		for i, g := range groups[from:to] {
			if jobs[i].key, jobs[i].inputs, inputs = g.key, inputs[:g.rows:g.rows], inputs[g.rows:]; s.times != nil {
				jobs[i].times, times = times[:g.rows], times[g.rows:]
			}
		}
		return jobs
	})
}
