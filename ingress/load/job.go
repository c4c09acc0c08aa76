package load

import (
	"context"
	"fmt"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/ingress/claim"
	"github.com/hotfootdb/hotfoot/ingress/rejected"
	"github.com/hotfootdb/hotfoot/internal/bucket/fetch"
	"github.com/hotfootdb/hotfoot/internal/format"
	"github.com/hotfootdb/hotfoot/storage"
)

// job is one load.
type job struct {
	*Loader
	Request
	ctx     context.Context
	name    string
	origin  string // names the file in the table rejected
	id      string
	tables  []*storage.Table
	data    *spool
	spools  []*spool
	release func() // ends the claim; nil until there is one

	file     *format.File
	targets  []*target
	progress Progress
}

// newJob refuses what it can before any of the file is read.
func (l *Loader) newJob(ctx context.Context, name string, r Request) (*job, error) {
	j := &job{Loader: l, Request: r, ctx: ctx, name: name, origin: fetch.Redact(name)}
	_, err := l.pipeline.Prepare(ctx, j.request(nil))
	if err == nil {
		j.tables, err = l.pipeline.Tables(r.Tables)
	}
	if err == nil && len(j.tables) == 0 {
		err = fmt.Errorf("%w: the config has no event table", storage.ErrNoTable)
	}
	return j, err
}

func (j *job) close() {
	if j.release != nil {
		j.release()
	}
	for _, s := range j.spools {
		s.file.Close()
	}
}

func (j *job) request(b *column.Batch) ingress.Request {
	return ingress.Request{Tables: j.Tables, Batch: b, Source: j.Source, Allow: j.Allow, Gate: j.Gate}
}

func (j *job) accepting() error { return j.pipeline.Accepting(j.request(nil)) }

// routed reports whether each table gets only some of the rows.
func (j *job) routed() bool { return len(j.Tables) == 0 && len(j.tables) > 1 }

func (j *job) key(table *storage.Table) claim.Key {
	return claim.Key{Prefix: "load/", Table: table.Name(), Suffix: fmt.Sprintf("/%t/%s", j.routed(), j.id), Keep: keepMarks}
}

// claim keeps the file from other nodes until j is closed.
func (j *job) claim() (err error) {
	keys := make([]claim.Key, len(j.tables))
	for i, table := range j.tables {
		keys[i] = j.key(table)
	}
	j.release, err = j.pipeline.Claims.Marks(j.ctx, claim.Takeover, keys...)
	return err
}

func (j *job) target(table string) *target {
	if at := slices.IndexFunc(j.targets, func(t *target) bool { return t.table.Name() == table }); at >= 0 {
		return j.targets[at]
	}
	return nil
}

func (j *job) run() (Progress, error) {
	yield, leave, err := j.enter(j.ctx, j.id)
	if err != nil {
		return Progress{}, err
	}
	defer leave()
	if j.targets = j.pending(); len(j.targets) == 0 {
		return Progress{AlreadyLoaded: true}, nil
	}
	for settled := false; !settled; {
		if err := j.check(); err != nil {
			return Progress{}, err
		}
		if settled, err = j.settle(); err != nil {
			return Progress{}, err
		}
	}
	p := &j.progress
	p.Earlier = p.Rows
	for _, t := range j.targets {
		p.Earlier = min(p.Earlier, t.stored(p.Rows))
	}
	j.report(0)
	if j.pipeline.Claims == nil {
		err = j.eachBatch(j.commitBatch)
	} else {
		err = j.commitToBucket(yield)
	}
	return *p, err
}

// commitToBucket gathers batches into large chunks, since a commit to a bucket takes about as long whatever its size.
// For the same reason, a load gives up its slot once it has read a small file.
func (j *job) commitToBucket(yield func()) error {
	const chunkBytes, chunkCells = 16 << 20, 2 << 20
	var chunk column.Merger
	var first int64
	commit := func() error {
		defer chunk.Reset()
		return j.commitBatch(chunk.Batch(), first)
	}
	err := j.eachBatch(func(b *column.Batch, offset int64) error {
		if offset+int64(b.Rows) <= j.progress.Earlier {
			return nil
		}
		if chunk.Rows() > 0 && (chunk.Size()+b.Size() > chunkBytes || chunk.Cells()+b.Cells() > chunkCells) {
			if err := commit(); err != nil {
				return err
			}
		}
		if chunk.Rows() == 0 {
			first = offset
		}
		chunk.Add(b)
		return nil
	})
	if err != nil || chunk.Rows() == 0 {
		return err
	}
	if first == 0 && chunk.Size() <= smallBytes {
		yield()
	}
	return commit()
}

func (j *job) report(stored int64) {
	if j.progress.Stored = max(stored, j.progress.Earlier); j.Report != nil {
		j.Report(j.progress)
	}
}

// eachBatch reads the file from its start, and gives visit each batch with the number of rows before it.
func (j *job) eachBatch(visit func(b *column.Batch, offset int64) error) error {
	var offset int64
	var failure error // that is not the file's
	err := j.file.Each(func(b *column.Batch) error {
		if failure = j.ctx.Err(); failure == nil {
			failure = visit(b, offset)
		}
		offset += int64(b.Rows)
		return failure
	})
	if err != nil && failure == nil {
		return blame(err)
	}
	return err
}

// commitBatch stores the rows of b that are missing, in chunks that end wherever a table's stored rows do.
func (j *job) commitBatch(b *column.Batch, offset int64) error {
	b = j.file.AddFolders(b)
	rows, end := j.progress.Rows, offset+int64(b.Rows)
	for from := max(offset, j.progress.Earlier); from < end; {
		to := end
		for _, t := range j.targets {
			if stored := t.stored(rows); stored > from {
				to = min(to, stored)
			}
		}
		if err := j.commitChunk(b.Slice(int(from-offset), int(to-offset)), from, to); err != nil {
			return fmt.Errorf("after %d of %d rows: %w", from, rows, err)
		}
		j.report(to)
		from = to
	}
	return nil
}

func (j *job) commitChunk(chunk *column.Batch, from, to int64) error {
	r, rows := j.request(chunk), j.progress.Rows
	r.Place = func(row int) string { return fmt.Sprintf("%s, data row %d", j.origin, from+int64(row)+1) }
	parts, err := j.pipeline.Prepare(j.ctx, r)
	if err != nil {
		return err
	}
	due := func(t *target) bool { return t != nil && t.stored(rows) <= from }
	for _, t := range j.targets {
		if due(t) {
			r.Marks = append(r.Marks, storage.Mark{Key: t.key, From: t.end - rows + from, To: t.end - rows + to, Keep: keepMarks})
		}
	}
	parts = slices.DeleteFunc(parts, func(part storage.Rows) bool {
		if part.Table == rejected.Table { // rows that fit no table were set aside when any table first got this chunk
			return len(r.Marks) < len(j.tables)
		}
		return !due(j.target(part.Table))
	})
	result, err := j.pipeline.Commit(j.ctx, r, parts)
	j.progress.Run.Add(result)
	return err
}
