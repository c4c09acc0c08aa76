package compact

import (
	"context"
	"errors"
	"io"
	"syscall"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/storage"
)

const (
	// maxRoundBytes ends a round, at the end of the segment in hand. It makes files of a size
	// that query engines like, and that are soon sent again after a failure.
	maxRoundBytes = 128 << 20
	maxRoundRows  = 1 << 30
	// minRoundRows is the least to which a full disk cuts a round.
	minRoundRows = 1024
)

var errRoundTooLarge = errors.New("too many files or rejected rows for one round")

// stager turns a round's rows into the parts of an outbox. Within a batch, a name has one column.
type stager interface {
	add(context.Context, *column.Batch) error
	full(roundBytes int64) bool
	finish(context.Context) error
	close()
}

// stage encodes the next rows before a position into a synced outbox, and returns the plan for it and the rows on which the filter failed.
func (d *Delivery) stage(ctx context.Context, to int64) (plan, *rejections, error) {
	return d.nextRound(ctx, to, func(fill fillFunc) (plan, error) { return d.stageWith(ctx, nil, fill) })
}

// nextRound offers with the next rows before a position. A round that does not fit in memory, or on the disk, is tried again at half the size.
func (d *Delivery) nextRound(ctx context.Context, to int64, with func(fillFunc) (plan, error)) (plan, *rejections, error) {
	for {
		rows, failed, layout := min(to-d.position, d.roundRows), new(rejections), d.table.Layout()
		p, err := with(func(s stager, schema column.Schema) (int64, error) {
			// A file takes its rows as segments have them, sorted by their keys, which is cheaper and compresses better.
			files := d.sink.Store != nil || d.sink.Lake != nil
			return d.encode(ctx, s, storage.Scan{
				From: d.position, To: d.position + rows, Columns: schema, Layout: layout, Ordered: !files, Sparse: files && d.sink.NameFunc == nil,
			}, failed)
		})
		if errors.Is(err, storage.ErrAltered) { // its values may now be in other columns
			continue
		}
		if err == nil {
			d.roundRows = min(2*d.roundRows, maxRoundRows)
		}
		if (rows == 1 || !errors.Is(err, errRoundTooLarge)) && (rows <= minRoundRows || !errors.Is(err, syscall.ENOSPC)) {
			return p, failed, err
		}
		d.roundRows = rows / 2
	}
}

// fillFunc gives a stager its rows, and returns the position that they reach. The schema is the table's.
type fillFunc func(stager, column.Schema) (to int64, err error)

// stageWith makes an outbox of the rows that fill gives, which have the table's columns or those of another schema.
func (d *Delivery) stageWith(ctx context.Context, others []column.Schema, fill fillFunc) (p plan, err error) {
	schema, columns := d.table.Schema(), layout{}
	if d.sink.Store != nil {
		schema = fileColumns(d.table)
		if columns, err = d.layoutFor(ctx, append([]column.Schema{schema}, others...)...); err != nil {
			return p, err
		}
	}
	if err := d.fs.MkdirAll(d.dir); err != nil {
		return p, err
	}
	name := newID()
	file, err := d.fs.Create(d.path(name))
	if err != nil {
		return p, err
	}
	out := newOutbox(file)
	to, err := d.fillOutbox(ctx, out, columns, schema, fill)
	if err == nil && len(out.parts) > 0 {
		p, err = out.page()
		err = errors.Join(err, out.sync(), d.fs.SyncDir(d.dir))
	}
	if err = errors.Join(err, file.Close()); err != nil || len(out.parts) == 0 {
		d.discard(name)
		return plan{To: to, State: d.plan.State}, err
	}
	p.Outbox, p.To, p.State = name, to, d.plan.State
	return p, nil
}

func (d *Delivery) fillOutbox(ctx context.Context, out *outbox, columns layout, schema column.Schema, fill fillFunc) (to int64, err error) {
	var s stager = &chunker{out: out}
	if d.sink.Store != nil {
		files := newFileWriter(out, &d.sink, columns, d.clock.Now())
		if s = files; d.sink.NameFunc != nil {
			if s, err = newSplitter(d, files); err != nil {
				return 0, err
			}
		}
	}
	defer s.close()
	if to, err = fill(s, schema); err != nil {
		return 0, err
	}
	return to, s.finish(ctx)
}

// encode gives s the rows of a scan, to its end or until the round is full, and returns where it stopped.
func (d *Delivery) encode(ctx context.Context, s stager, scan storage.Scan, failed *rejections) (int64, error) {
	scanner := d.table.Scan(scan)
	defer scanner.Close()
	var rejected []int64
	if d.sink.Lake != nil {
		rejected = decodeLakeState(d.plan.State).Rejected
	}
	for inSegment := false; ; {
		b, err := scanner.Next()
		if errors.Is(err, io.EOF) {
			return scan.To, nil
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return 0, err
		}
		// In mid-segment, the rows read so far are not those before any position.
		rest := scanner.Rest(0)
		if rest.Row == 0 && s.full(d.roundBytes) {
			return rest.From, nil
		}
		if lake, ok := s.(lakeStager); ok && rest.Row == 0 && inSegment {
			if err := lake.Cut(ctx); err != nil {
				return 0, err
			}
		}
		inSegment = rest.Row > 0
		b = withoutRejected(b, rejected)
		undecided, err := d.feed(ctx, s, b)
		for _, bad := range undecided {
			if failed.bytes > maxRoundRejectedBytes {
				return 0, errRoundTooLarge
			}
			d.reject(failed, b, bad)
		}
		if err == nil && len(undecided) > 0 {
			err = d.roomFor(failed)
		}
		if err != nil {
			return 0, err
		}
	}
}

// feed gives s the rows of b that the sink's filter lets through, and returns those on which it failed.
func (d *Delivery) feed(ctx context.Context, s stager, b *column.Batch) (undecided []column.BadRow, err error) {
	if d.sink.Filter != nil {
		b, undecided, err = d.sink.Filter(ctx, b)
	}
	if err != nil || b.Rows == 0 {
		return undecided, err
	}
	return undecided, s.add(ctx, b)
}
