package iceberg

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	ice "github.com/apache/iceberg-go"

	"github.com/hotfootdb/hotfoot/column"
)

// cutBytes is the memory from which rows are worth files of their own.
const cutBytes = 8 << 20

// Append is some rows of one log on their way into the lake. It is for one goroutine and one commit.
type Append struct {
	writer
	log      string
	bySource map[string][]Field // by folded name
	arranged column.Batch
}

// Begin returns an Append of rows that have the columns of a schema, which it first adds to the table if need be.
func (v *Version) Begin(ctx context.Context, log string, schema column.Schema) (*Append, error) {
	v, err := v.lake.evolve(ctx, v, schema)
	if err != nil {
		return nil, err
	}
	a := &Append{writer: writer{v: v}, log: log, bySource: map[string][]Field{}}
	for _, f := range v.Fields {
		source := column.Fold(f.Source)
		a.bySource[source] = append(a.bySource[source], f)
	}
	a.bySource[column.Fold(PositionName)] = []Field{v.Own(PositionName)}
	return a, nil
}

// Add takes rows with some of the schema's columns, and PositionName.
func (a *Append) Add(ctx context.Context, b *column.Batch) error {
	log := column.Column{Name: key(a.v.Own(LogName)), Vector: column.Vector{Type: column.String, Codes: make([]uint32, b.Rows)}}
	log.Dict.Add([]byte(a.v.logName(a.log)))
	out := &a.arranged
	out.Rows, out.Columns = b.Rows, append(out.Columns[:0], log)
	for i := range b.Columns {
		c, held := &b.Columns[i], false
		if c.NullCount() == c.Len() {
			continue
		}
		for _, f := range a.bySource[column.Fold(c.Name)] {
			values, inexact := column.Convert(&c.Vector, f.Type)
			values.Type, held = f.fileType(), held || len(inexact) == 0
			out.Columns = append(out.Columns, column.Column{Name: key(f), Vector: values, Sparse: c.Sparse, At: c.At})
		}
		if !held {
			return fmt.Errorf("no column of %s holds every value of %q", a.v.lake.Name(), c.Name)
		}
	}
	return a.add(ctx, out)
}

// Cut is Flush, unless there are only a few rows. Between two segments it spares their rows a sort, since each is in order.
func (a *Append) Cut(ctx context.Context) error {
	if a.pending == nil || a.pending.size < cutBytes {
		return nil
	}
	return a.Flush(ctx)
}

// Flush uploads the rows that have been added. They are no part of the table until Commit.
func (a *Append) Flush(ctx context.Context) error { return a.flush(ctx, false) }

// Written returns what has been uploaded.
func (a *Append) Written() (files int, rows, bytes int64) {
	for _, f := range a.files {
		rows, bytes = rows+f.Count(), bytes+f.FileSizeBytes()
	}
	return len(a.files), rows, bytes
}

// Commit adds the uploaded rows, which are those of the log in a span. It fails with ErrStale unless the lake's
// position for the log is the span's start, or it has none. After any other error, the lake's position says what happened.
func (a *Append) Commit(ctx context.Context, rows Span) (*Version, error) {
	return a.v.lake.commit(ctx, a.v, func(v *Version) (*change, error) {
		if at, known := v.Positions[a.log]; known && at != rows.From || v.logName(a.log) != a.v.logName(a.log) || !a.fits(v) {
			return nil, ErrStale
		}
		return &change{added: a.files, properties: ice.Properties{positionKey + a.log: strconv.FormatInt(rows.To, 10)}}, nil
	})
}

// Move sets the lake's position for a log, which must be the span's start or absent, and adds no rows.
// A move forward is recorded in Skipped, and one back gives later rows another LogName.
func (v *Version) Move(ctx context.Context, log string, by Span) (*Version, error) {
	return v.lake.commit(ctx, v, func(v *Version) (*change, error) {
		if at, known := v.Positions[log]; known && at != by.From {
			return nil, ErrStale
		}
		c := &change{properties: ice.Properties{positionKey + log: strconv.FormatInt(by.To, 10)}}
		if spans := slices.Clone(v.Skipped[log]); by.From < by.To {
			if last := len(spans) - 1; last >= 0 && spans[last].To == by.From {
				spans[last].To = by.To
			} else {
				spans = append(spans, by)
			}
			text, _ := json.Marshal(spans) // numbers cannot fail
			c.properties[skippedKey+log] = string(text)
		} else if by.To < by.From {
			c.properties[restartsKey+log] = strconv.FormatInt(v.number(restartsKey+log)+1, 10)
		}
		return c, nil
	})
}

// AcceptRollback makes a table that was rolled back an ordinary one, which lacks the rows that the rollback took.
func (v *Version) AcceptRollback(ctx context.Context) (*Version, error) {
	return v.lake.commit(ctx, v, func(*Version) (*change, error) {
		return &change{properties: ice.Properties{rollbackKey: v.lake.now().UTC().Format(time.RFC3339)}}, nil
	})
}
