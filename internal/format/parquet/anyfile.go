package parquet

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/parquet-go/parquet-go/format"

	"github.com/hotfootdb/hotfoot/column"
)

// maxSlices bounds the index of another writer's file, in columns times groups. Its footer could claim any number of rows.
const maxSlices = 4 << 20

// AnyFile is a File that any writer may have made, whose columns are found by their field ids. It leaves out nested
// columns. Another writer's row group can be of any size, so it is given as several groups that share its statistics.
type AnyFile struct {
	*File
	columns map[int]int // by field id; -1 for a nested one

	// These are nil for a Writer's file.
	leaves []leaf
	codecs []format.CompressionCodec // as File.chunks
	skips  []int                     // for each group, the rows of the file's row group that come before it
}

// OpenAny reads the footer of a file.
func OpenAny(r io.ReaderAt, size int64) (*AnyFile, error) {
	meta, err := readFooter(r, size)
	if err != nil {
		return nil, fmt.Errorf("parquet: %w", err)
	}
	f := &AnyFile{columns: map[int]int{}}
	if meta.Writer != createdBy {
		if err := f.index(meta); err != nil {
			return nil, fmt.Errorf("parquet: %w", err)
		}
		return f, nil
	}
	for col, e := range meta.Schema[1:] {
		f.columns[int(e.FieldID)] = col
	}
	delete(f.columns, 0)
	f.File, err = ownFile(meta)
	return f, err
}

func (f *AnyFile) index(meta *footer) error {
	root, err := parseSchema(meta.Schema)
	if err != nil {
		return fmt.Errorf("schema: %w", err)
	}
	f.File, f.skips = &File{}, []int{}
	var places []int // of the columns among the leaves
	place := 0
	for _, n := range root.children {
		if f.columns[int(n.FieldID)] = -1; n.isLeaf() && !n.isRepeated() {
			l := *n.leaves[0].leaf
			l.path = strings.Clone(l.path)
			f.columns[int(n.FieldID)], places = len(places), append(places, place)
			f.leaves, f.schema = append(f.leaves, l), append(f.schema, column.Field{Name: l.path, Type: l.typ})
		}
		place += len(n.leaves)
	}
	delete(f.columns, 0)
	for g, group := range meta.Groups {
		if len(group.Chunks) != len(root.leaves) {
			return fmt.Errorf("row group %d has %d of the %d columns", g, len(group.Chunks), len(root.leaves))
		}
		for skip := int64(0); skip < group.Rows; skip += groupRows {
			if size := len(f.chunks) + len(f.rows); size > maxSlices {
				return overLimit("parts of columns", int64(size), maxSlices)
			}
			f.rows, f.skips = append(f.rows, int(min(group.Rows-skip, groupRows))), append(f.skips, int(skip))
			for _, place := range places {
				m := &group.Chunks[place].Meta
				f.addChunk(m, group.Rows)
				// A count of nulls that is left out reads as zero.
				c := &f.chunks[len(f.chunks)-1]
				c.nulls, c.sparse, c.bounded = true, false, c.bounded && boundsHold(root.leaves[place])
				f.codecs = append(f.codecs, m.Codec)
			}
		}
	}
	return nil
}

// boundsHold reports whether a column's bounds in a footer are those of its values as they are read. Some writers leave NaN out of a float's.
func boundsHold(l *leafReader) bool {
	switch t := logicalType(l.element).(type) {
	case nil:
		return l.typ.IsInteger() || l.typ == column.Bool
	case *format.IntType:
		return t.IsSigned
	case *format.StringType:
		return true
	case *format.TimestampType:
		_, micros := t.Unit.Value.(*format.MicroSeconds)
		return micros && l.physical == format.Int64
	}
	return false
}

// Own reports whether a Writer made the file.
func (f *AnyFile) Own() bool { return f.skips == nil }

// Column returns the column with a field id, or -1 if the file has none.
func (f *AnyFile) Column(id int) (int, error) {
	col, ok := f.columns[id]
	switch {
	case len(f.columns) == 0 && len(f.schema) > 0:
		return -1, errors.New("parquet: the file's columns have no field ids")
	case !ok:
		return -1, nil
	case col < 0:
		return -1, fmt.Errorf("parquet: field %d is a list, map or struct", id)
	}
	return col, nil
}

// Read is File.Read.
func (f *AnyFile) Read(r io.ReaderAt, group, col int, dst *column.Column) error {
	if f.Own() {
		return f.File.Read(r, group, col, dst)
	}
	at := group*len(f.schema) + col
	c := cursors.Get().(*cursor)
	defer func() {
		c.pages.r, c.pages.budget = nil, nil
		cursors.Put(c)
	}()
	c.open(&f.leaves[col], r, f.codecs[at], f.chunks[at].offset, f.chunks[at].size)
	c.pages.budget, c.pages.readAhead = &budget{}, 4<<10
	dst.Reset(c.typ)
	dst.Name, dst.Sparse, dst.At = c.path, false, dst.At[:0]
	if err := readSlice(c, &dst.Vector, f.skips[group], f.rows[group]); err != nil {
		dst.Reset(c.typ)
		return fmt.Errorf("parquet: %w", c.place(err))
	}
	return nil
}

// ReadRows is File.ReadRows.
func (f *AnyFile) ReadRows(r io.ReaderAt, group, col int, rows []int32, dst *column.Vector) error {
	if f.Own() {
		return f.File.ReadRows(r, group, col, rows, dst)
	}
	var whole column.Column
	err := f.Read(r, group, col, &whole)
	if err == nil {
		*dst = whole.Take(rows)
	}
	return err
}

// readSlice reads some rows of a chunk, after the first skip. Its pages may stop using its dictionary at any point.
func readSlice(c *cursor, dst *column.Vector, skip, rows int) error {
	for dst.Len() < rows {
		if c.left == 0 && skip > 0 {
			passed, err := c.pages.pass(skip)
			if err != nil {
				return err
			}
			skip -= passed
		}
		if more, err := c.more(); err != nil {
			return err
		} else if !more {
			return errShort
		}
		if skip > 0 {
			c.stretch.Reset(c.typ)
			slots, _, _, err := c.step(&c.stretch, skip, unbounded)
			if err != nil {
				return err
			}
			skip -= slots
			continue
		}
		if dst.Len() == 0 && c.typ.IsText() { // the dictionary's entries keep their codes, and other texts follow them
			dst.Dict.Offsets, dst.Dict.Data = append(dst.Dict.Offsets, c.dict.Dict.Offsets...), append(dst.Dict.Data, c.dict.Dict.Data...)
		}
		if err := c.rows(dst, rows-dst.Len(), pageBytes); err != nil {
			return err
		}
		if size := len(dst.Dict.Data); size > maxHeldBytes {
			return overLimit("bytes of text in a column's rows", int64(size), maxHeldBytes)
		}
	}
	if c.typ.IsText() && dst.Dict.Len() == 0 {
		dst.Dict.End() // for the codes of nulls
	}
	return nil
}
