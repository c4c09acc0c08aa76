package split

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/table"
)

// Page takes rows in one protocol's form.
type Page interface {
	// Add appends rows of v to a column.
	Add(column int, v *column.Vector)
}

// Limits says when a page ends. Sizes are upper bounds on the encoded rows.
type Limits struct {
	Widths   *[column.JSON + 1]int // bytes for each row of a type, besides text
	Enough   int                   // end with the batch that reaches this size, so that none is read twice
	Bytes    int                   // cut a batch rather than pass this size
	Rows     int                   // likewise
	RowBytes int                   // a row up to this size may pass Bytes, alone
	Until    time.Time             // end with the batch that passes this time, unless it is zero
}

// size bounds the encoded size of the first n rows of some vectors.
func (l *Limits) size(vectors []*column.Vector, n int) (size int) {
	for _, v := range vectors {
		size += n * l.Widths[v.Type]
		if v.Type.IsText() {
			size += TextSize(v, n)
		}
	}
	return size
}

// TextSize returns the bytes of text in the first n rows of v.
func TextSize(v *column.Vector, n int) (size int) {
	offsets := v.Dict.Offsets
	for row, code := range v.Codes[:n] {
		if !v.IsNull(row) {
			size += int(offsets[code+1] - offsets[code])
		}
	}
	return size
}

// Reader reads one page of a split.
type Reader struct {
	reader table.Reader
	id     []byte
	query  table.Query
	output []int // the query's column for each one that the client asked for
	exact  bool
}

// Open checks a split's id and token, and opens it. With exact, it applies the split's filter
// to every row, for a client that will not. The caller closes the result.
func (c Source) Open(ctx context.Context, id, token []byte, wanted []string, exact bool) (*Reader, error) {
	p, split, err := ParseID(id)
	if err != nil {
		return nil, err
	}
	local := c.Local.For(split)
	if local == nil {
		return nil, Invalidf("this split belongs to node %.100q and was sent to node %q; "+
			"nodes that share an address must form a cluster, and each split must go to its own host", split.Node, c.Local.Node())
	}
	var rest []byte
	if token != nil {
		if rest, err = verify(token, kindMoreRows, id); err != nil {
			return nil, err
		}
	}
	var t table.Table
	if more, ok := c.Catalog.(table.Holders); ok {
		t, err = more.Holder(p.Schema, p.Query.Table, split)
	}
	if t == nil && err == nil {
		t, err = local.Table(p.Query.Table)
	}
	if err != nil {
		return nil, err
	}
	r := &Reader{id: id, query: p.Query, exact: exact}
	if r.query.Columns, r.output, err = c.resolve(ctx, p, wanted); err != nil {
		return nil, err
	}
	if exact {
		for _, d := range p.Query.Filter {
			if r.query.Columns.Index(d.Column) < 0 {
				r.query.Columns = append(r.query.Columns, column.Field{Name: d.Column, Type: d.Type})
			}
		}
	}
	r.reader, err = t.Read(ctx, r.query, split.Part, rest)
	return r, err
}

// resolve returns the columns to read, and the place among them of each wanted one.
// They have the plan's types; one that the plan did not foresee has its present type.
func (c Source) resolve(ctx context.Context, p Plan, wanted []string) (column.Schema, []int, error) {
	if err := CheckColumns(len(wanted)); err != nil {
		return nil, nil, err
	}
	known, info := &Names{}, table.Info{Name: p.Query.Table}
	for i, f := range p.Query.Columns {
		known.add(f, p.SQL[i])
	}
	unforeseen := slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { _, ok := known.Find(name); return ok })
	if len(unforeseen) > 0 {
		now, err := c.Describe(ctx, p.Schema, p.Query.Table)
		if err != nil {
			return nil, nil, err
		}
		more, err := NamesOf(now.Columns).Pick(now, unforeseen)
		if err != nil {
			return nil, nil, err
		}
		for i, f := range more.Fields {
			known.add(f, more.SQL[i])
		}
	}
	picked, err := known.Pick(info, wanted)
	if err != nil {
		return nil, nil, err
	}
	output := make([]int, len(wanted))
	for i, name := range wanted {
		output[i], _ = picked.Find(name)
	}
	return picked.Fields, output, nil
}

// Close ends the read.
func (r *Reader) Close() { r.reader.Close() }

// Types returns the type of each column that the client asked for.
func (r *Reader) Types() []column.Type {
	types := make([]column.Type, len(r.output))
	for i, c := range r.output {
		types[i] = r.query.Columns[c].Type
	}
	return types
}

// Fill moves rows to a page until a limit is met. It always gets further
// in the split, and returns a token unless it got to the end.
func (r *Reader) Fill(ctx context.Context, p Page, limits Limits) (rows int, token []byte, err error) {
	vectors := make([]*column.Vector, len(r.output))
	for size := 0; ctx.Err() == nil; {
		batch, kept, err := r.next()
		if errors.Is(err, io.EOF) {
			return rows, nil, nil
		} else if err != nil {
			return 0, nil, fmt.Errorf("reading table %s: %w", r.query.Table, err)
		}
		used := batch.Rows
		if kept != nil {
			batch = batch.Take(kept)
		}
		for i, c := range r.output {
			vectors[i] = &batch.Columns[c].Vector
		}

		n := min(batch.Rows, limits.Rows-rows)
		added := limits.size(vectors, n)
		if n > 0 && size+added > limits.Bytes {
			n = sort.Search(n, func(i int) bool { return size+limits.size(vectors, i+1) > limits.Bytes })
			if n == 0 && rows == 0 {
				if n, added = 1, limits.size(vectors, 1); added > limits.RowBytes {
					return 0, nil, fmt.Errorf("a row of table %s takes %d bytes, %w of %d for one reply; ask for fewer columns",
						r.query.Table, added, column.ErrLimit, limits.RowBytes)
				}
			}
		}
		for i, v := range vectors {
			part := v.Slice(0, n)
			p.Add(i, &part)
		}
		rows, size = rows+n, size+added

		if n < batch.Rows {
			if used = n; kept != nil {
				used = int(kept[n])
			}
		} else if size < limits.Enough && (limits.Until.IsZero() || time.Now().Before(limits.Until)) {
			continue
		}
		return rows, Token(r.id, r.reader.Rest(used)), nil
	}
	return 0, nil, context.Cause(ctx)
}

// next returns a batch and, unless they are all, the rows of it that the client is to get.
func (r *Reader) next() (batch *column.Batch, kept []int32, err error) {
	if batch, err = r.reader.Next(); err != nil {
		return nil, nil, err
	}
	if batch.Rows == 0 {
		return column.NewBatch(r.query.Columns), nil, nil
	}
	if !slices.EqualFunc(batch.Columns, r.query.Columns, func(c column.Column, f column.Field) bool {
		return c.Type == f.Type && c.Len() == batch.Rows
	}) {
		return nil, nil, errors.New("the table gave other columns than were asked for")
	}
	if !r.exact {
		return batch, nil, nil
	}
	kept = column.Sequence(nil, batch.Rows)
	for i := range r.query.Filter {
		d := &r.query.Filter[i]
		v := &batch.Columns[r.query.Columns.Index(d.Column)].Vector
		if kept = d.Select(v, kept); v.Type == column.Float64 {
			kept = slices.DeleteFunc(kept, func(row int32) bool { return math.IsNaN(v.Floats[row]) })
		}
	}
	if len(kept) == batch.Rows {
		kept = nil
	}
	return batch, kept, nil
}
