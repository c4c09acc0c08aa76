package compact

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/sink"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
)

// errOtherLake means that the lake is not the one that has the rows which were delivered. Skip accepts it.
var errOtherLake = errors.New("refusing to commit")

// lakeState is a plan's State for an Iceberg sink.
type lakeState struct {
	// Rejected lists in order the positions of rows that are in the table rejected and that the lake has not passed.
	// A round that is made again leaves them out, whatever the filter then says.
	Rejected []int64 `json:"rejected,omitempty"`
	// Replay is the position that the next chunk of replayed rows gets, once that has been chosen.
	Replay *int64 `json:"replay,omitempty"`
}

func decodeLakeState(state []byte) (s lakeState) {
	_ = json.Unmarshal(state, &s) // it is empty at first, and another kind of sink's if the name has passed to this one
	return s
}

func (s lakeState) encode() []byte {
	state, _ := json.Marshal(s) // numbers cannot fail
	return state
}

// Lake returns the Iceberg table that the delivery writes, or nil for any other sink.
func (d *Delivery) Lake() *iceberg.Lake { return d.sink.Lake }

// LakeIdentity says which table the delivery has committed to, or is about to. It is zero if there is none.
func (d *Delivery) LakeIdentity() iceberg.Identity {
	if known := iceberg.ReadProgress(d.cursor.State()).Identity; known.UUID != "" || d.sink.Lake.Last() == nil {
		return known
	}
	return d.sink.Lake.Last().Identity
}

// commitRows delivers to a lake up to a position. It saves no plan, since the lake itself says where the next round begins.
func (d *Delivery) commitRows(ctx context.Context, to int64) error {
	for !d.joined || d.position < to {
		v, err := d.join(ctx, d.position < to)
		if v == nil && err == nil {
			return nil
		}
		for err == nil && d.position < to {
			v, err = d.commitRound(ctx, v, to)
		}
		if d.joined, d.refused = err == nil, errors.Is(err, errOtherLake); err != nil && !errors.Is(err, iceberg.ErrStale) {
			return err
		}
	}
	return nil
}

// join reads the lake, makes sure that it is the right one, and has it and the cursor agree on a position.
// Unless it is to create the table, it returns nil if there is none yet.
func (d *Delivery) join(ctx context.Context, create bool) (v *iceberg.Version, err error) {
	if err := d.noteFirstEnd(); err != nil {
		return nil, err
	}
	if v, err = d.findLake(ctx, create); v == nil {
		return nil, err
	}
	log := d.store.ID()
	at, known := v.Positions[log]
	switch {
	case v.RolledBack && d.lake.Accepted:
		v, err = v.AcceptRollback(ctx)
	case v.RolledBack:
		err = d.otherLake("another engine has rolled %s back, so it lacks rows that were delivered; make its newest snapshot current again")
	case d.lake.UUID != "" && at < d.lake.Reached:
		err = d.otherLake("%s lacks rows that were delivered to it, as if an older copy had been restored")
	}
	if !known {
		at = *cmp.Or(d.lake.SkippedFrom, &d.position)
	}
	// Rows that were damaged, or those of a table that was dropped and made again, have left their positions to new ones.
	if err == nil && at > d.firstEnd && !d.compared {
		if err = d.write(d.position, d.plan); err == nil { // which fails if the log has a new owner
			d.log.Warn("the lake has positions that this log has given to new rows, which will be delivered too", "from", d.firstEnd, "to", at)
			v, err = v.Move(ctx, log, iceberg.Span{From: at, To: d.firstEnd})
			at = d.firstEnd
		}
	}
	if err == nil && at < d.position {
		v, err = v.Move(ctx, log, iceberg.Span{From: at, To: d.position})
		at = d.position
	}
	if err != nil {
		return nil, err
	}
	d.compared = true
	return v, d.reach(v, at)
}

// noteFirstEnd saves firstEnd until the lake has been compared with it. If the node restarted first, new rows would hide that the log had been shorter.
func (d *Delivery) noteFirstEnd() error {
	known := d.lake
	if d.compared || known.Unchecked != nil && *known.Unchecked <= d.firstEnd {
		d.firstEnd = *cmp.Or(known.Unchecked, &d.firstEnd)
		return nil
	}
	d.lake.Unchecked = new(d.firstEnd)
	err := d.write(d.position, d.plan)
	if err != nil {
		d.lake = known
	}
	return err
}

// findLake returns the table that this node has used before and that the others use, or nil if none of them has one.
func (d *Delivery) findLake(ctx context.Context, create bool) (*iceberg.Version, error) {
	ctx, done := d.call(ctx, baseTimeout)
	defer done()
	v, err := d.sink.Lake.Current(ctx)
	absent := errors.Is(err, iceberg.ErrNoTable)
	switch {
	case absent && d.lake.UUID != "":
		return nil, d.otherLake("%s, to which rows were delivered, is not in the warehouse or the catalog")
	case absent && !create:
		return nil, nil
	case absent:
		var theirs map[string]iceberg.Identity
		if theirs, err = d.peerLakes(ctx); err == nil && len(theirs) == 0 {
			v, err = d.sink.Lake.Create(ctx)
		} else if err == nil {
			if v, err = d.sink.Lake.Current(ctx); errors.Is(err, iceberg.ErrNoTable) { // it may just have been made
				return nil, d.unshared(slices.Min(slices.Collect(maps.Keys(theirs))))
			}
		}
	case err == nil && d.lake.UUID != "" && v.UUID != d.lake.UUID:
		return nil, d.otherLake("%s is not the table of that name to which rows were delivered")
	}
	if err != nil {
		return nil, err
	}
	// Two nodes may each have made one at the same moment. The older is the cluster's.
	theirs, _ := d.peerLakes(ctx) // a node that is down has no say
	for node, other := range theirs {
		if cmp.Or(cmp.Compare(other.Created, v.Created), cmp.Compare(other.UUID, v.UUID)) < 0 {
			return nil, d.unshared(node)
		}
	}
	return v, nil
}

func (d *Delivery) peerLakes(ctx context.Context) (map[string]iceberg.Identity, error) {
	if d.sink.PeerLakes == nil {
		return nil, nil
	}
	return d.sink.PeerLakes(ctx)
}

func (d *Delivery) unshared(node string) error {
	return fmt.Errorf("refusing to commit: this node does not see the table %s that node %s commits to; every node needs the same warehouse",
		d.sink.Lake.Name(), node)
}

func (d *Delivery) otherLake(why string) error {
	return fmt.Errorf("%w: %s. `hotfoot cursor skip --to %d` goes on with the lake as it is", errOtherLake, fmt.Sprintf(why, d.sink.Lake.Name()), d.position)
}

// reach moves the cursor to the position that a lake has.
func (d *Delivery) reach(v *iceberg.Version, position int64) error {
	known, next := d.lake, iceberg.Progress{Identity: v.Identity, Reached: v.Positions[d.store.ID()]}
	if next == known && position == d.position {
		return nil
	}
	state := decodeLakeState(d.plan.State)
	state.Rejected = slices.DeleteFunc(state.Rejected, func(at int64) bool { return at < position })
	d.lake = next
	err := d.write(position, plan{State: state.encode()})
	if err != nil {
		d.lake = known
	}
	return err
}

// commitRound commits the next rows before a position.
func (d *Delivery) commitRound(ctx context.Context, v *iceberg.Version, to int64) (*iceberg.Version, error) {
	var rows *iceberg.Append
	p, failed, err := d.nextRound(ctx, to, func(fill fillFunc) (p plan, err error) {
		schema := fileColumns(d.table)
		if rows, err = v.Begin(ctx, d.store.ID(), schema); err != nil {
			return p, err
		}
		s := lakeStager{rows}
		if p.To, err = fill(s, append(slices.Clip(schema), column.Field{Name: column.PositionName, Type: column.Int64})); err != nil {
			return p, err
		}
		return p, s.finish(ctx)
	})
	if err != nil {
		return nil, err
	}
	if len(failed.entries) > 0 {
		state := decodeLakeState(d.plan.State)
		state.Rejected = slices.Sorted(slices.Values(append(state.Rejected, failed.positions...)))
		if err := d.saveRejecting(ctx, plan{To: d.position, State: state.encode()}, failed); err != nil {
			return nil, err
		}
	}
	if v, err = d.commit(ctx, rows, iceberg.Span{From: d.position, To: p.To}); err != nil {
		return nil, err
	}
	files, count, bytes := rows.Written()
	d.mu.Lock()
	d.status.Files, d.status.Rows, d.status.Bytes = d.status.Files+int64(files), d.status.Rows+count, d.status.Bytes+bytes
	d.mu.Unlock()
	return v, d.reach(v, p.To)
}

func (d *Delivery) commit(ctx context.Context, rows *iceberg.Append, span iceberg.Span) (*iceberg.Version, error) {
	d.progress(1)
	defer d.progress(-1)
	return rows.Commit(ctx, span)
}

// withoutRejected returns the rows of b that are not in the table rejected already.
func withoutRejected(b *column.Batch, rejected []int64) *column.Batch {
	if len(rejected) == 0 {
		return b
	}
	positions := b.Column(column.PositionName).Ints
	return b.Take(slices.DeleteFunc(column.Sequence(nil, b.Rows), func(row int32) bool {
		_, found := slices.BinarySearch(rejected, positions[row])
		return found
	}))
}

type lakeStager struct{ *iceberg.Append }

func (s lakeStager) add(ctx context.Context, b *column.Batch) error { return s.Add(ctx, b) }
func (s lakeStager) finish(ctx context.Context) error               { return s.Flush(ctx) }
func (s lakeStager) close()                                         {}

func (s lakeStager) full(roundBytes int64) bool {
	files, _, bytes := s.Written()
	return bytes >= roundBytes || files >= maxFiles
}

// lakeReplay is the sink.Preparer for the rows that are replayed to a lake. They are in no table, and so are
// staged as chunks. In the lake they are a log of their own, whose position tells a chunk's repeat.
type lakeReplay struct{ *Delivery }

func (r lakeReplay) log() string { return r.store.ID() + iceberg.ReplaySuffix }

func (r lakeReplay) Prepare(ctx context.Context, saved []byte) ([]byte, error) {
	state := decodeLakeState(saved)
	if state.Replay == nil {
		v, err := r.findLake(ctx, true)
		if err != nil {
			return nil, err
		}
		state.Replay = new(v.Positions[r.log()])
	}
	return state.encode(), nil
}

func (r lakeReplay) Send(ctx context.Context, c sink.Chunk) ([]byte, error) {
	state := decodeLakeState(c.State)
	span := iceberg.Span{From: *state.Replay, To: *state.Replay + int64(c.Rows.Rows)}
	v, err := r.findLake(ctx, true)
	if err != nil {
		return nil, err
	} else if v.RolledBack {
		return nil, fmt.Errorf("another engine has rolled %s back", r.sink.Lake.Name())
	}
	if state.Replay = nil; v.Positions[r.log()] > span.From {
		return state.encode(), nil
	}
	positions := column.Column{Name: column.PositionName, Vector: column.Vector{Type: column.Int64}}
	for at := span.From; at < span.To; at++ {
		positions.AppendInt(at)
	}
	rows, err := v.Begin(ctx, r.log(), exactSchema(c.Rows))
	if err != nil {
		return nil, err
	}
	if err = rows.Add(ctx, &column.Batch{Rows: c.Rows.Rows, Columns: append(slices.Clip(c.Rows.Columns), positions)}); err == nil {
		err = rows.Flush(ctx)
	}
	if err == nil {
		_, err = rows.Commit(ctx, span)
	}
	if err != nil {
		return nil, err
	}
	return state.encode(), nil
}

func (lakeReplay) Close() error { return nil }

// skipInLake is Skip for a lake, which need not be reachable. The next round records in it what was given up.
func (d *Delivery) skipInLake(to, least, most int64) error {
	known := d.lake
	if d.refused {
		d.lake = iceberg.Progress{Accepted: true}
	}
	if d.lake.SkippedFrom == nil {
		d.lake.SkippedFrom = &least
	}
	err := d.move(to, least, most)
	if d.joined = false; err != nil {
		d.lake = known
	}
	return err
}

// keepLake does a lake's upkeep until ctx ends.
func (d *Delivery) keepLake(ctx context.Context) {
	var logged string
	for urgent := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-d.sink.Lake.Woken():
			urgent = true
		case <-d.clock.After(iceberg.UpkeepEvery):
			urgent = false
		}
		if err := d.sink.Lake.Upkeep(ctx, urgent); err == nil {
			logged = ""
		} else if ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			d.log.Warn("the lake's upkeep failed, and will be tried again", "error", err)
		}
	}
}
