package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"unsafe"

	"github.com/parquet-go/parquet-go/format"

	"github.com/hotfootdb/hotfoot/column"
)

// File is the index of a file that a Writer made. It holds neither the file nor its footer,
// so many can be cached. It is safe for concurrent use.
type File struct {
	schema column.Schema
	rows   []int
	chunks []chunk // by group, then by column
	bounds []byte  // the statistics of all chunks, end to end
}

type chunk struct {
	offset, size           int64
	boundsAt               uint32
	minBytes, maxBytes     uint8
	nulls, values, bounded bool
	sparse                 bool
}

var cursors = sync.Pool{New: func() any { return new(cursor) }}

// OpenFile reads the footer of a file that a Writer made.
func OpenFile(r io.ReaderAt, size int64) (*File, error) {
	meta, err := readFooter(r, size)
	if err != nil {
		return nil, fmt.Errorf("parquet: %w", err)
	}
	return ownFile(meta)
}

func ownFile(meta *footer) (*File, error) {
	f := &File{schema: make(column.Schema, len(meta.Schema)-1), rows: make([]int, len(meta.Groups))}
	for i, e := range meta.Schema[1:] {
		if f.schema[i] = (column.Field{Name: strings.Clone(e.Name), Type: ownType(&e)}); !f.schema[i].Type.Valid() {
			return nil, fmt.Errorf("parquet: column %q is of a type that Hotfoot does not write", e.Name)
		}
	}
	for g, group := range meta.Groups {
		if f.rows[g] = int(group.Rows); len(group.Chunks) != len(f.schema) || group.Rows > math.MaxInt32 {
			return nil, fmt.Errorf("parquet: row group %d has %d rows in %d of %d columns", g, group.Rows, len(group.Chunks), len(f.schema))
		}
	}
	f.chunks = make([]chunk, 0, len(f.rows)*len(f.schema))
	for _, group := range meta.Groups {
		for i := range group.Chunks {
			f.addChunk(&group.Chunks[i].Meta, group.Rows)
		}
	}
	return f, nil
}

// ownType is the inverse of elementOf. It returns zero for any other element.
func ownType(e *format.SchemaElement) column.Type {
	for t := column.String; t <= column.JSON; t++ {
		if own := elementOf(column.Field{Type: t}); e.Type == own.Type && e.ConvertedType == own.ConvertedType && e.RepetitionType == own.RepetitionType {
			return t
		}
	}
	return 0
}

func (f *File) addChunk(m *chunkMeta, rows int64) {
	s := &m.Stats
	c := chunk{offset: m.start(), size: m.Size, nulls: s.Nulls > 0, values: s.Nulls < rows, sparse: column.MostlyNull(int(rows-s.Nulls), int(rows))}
	if c.bounded = s.Min != nil && s.Max != nil && max(len(s.Min), len(s.Max)) <= math.MaxUint8; c.bounded {
		c.boundsAt, c.minBytes, c.maxBytes = uint32(len(f.bounds)), uint8(len(s.Min)), uint8(len(s.Max))
		f.bounds = append(append(f.bounds, s.Min...), s.Max...)
	}
	f.chunks = append(f.chunks, c)
}

// Schema returns the file's columns, which the caller must not change.
func (f *File) Schema() column.Schema { return f.schema }

// Groups returns the number of row groups.
func (f *File) Groups() int { return len(f.rows) }

// Rows returns the number of rows in a group.
func (f *File) Rows(group int) int { return f.rows[group] }

// Stats bounds a column's values in a group. The bounds of long text enclose the values without being among them.
func (f *File) Stats(group, col int) column.Stats {
	c := &f.chunks[group*len(f.schema)+col]
	s := column.Stats{Type: f.schema[col].Type, Nulls: c.nulls, Values: c.values, Bounded: c.bounded}
	if b := f.bounds[c.boundsAt:]; c.bounded {
		s.Min, s.Max = scalar(s.Type, b[:c.minBytes:c.minBytes]), scalar(s.Type, b[c.minBytes:][:c.maxBytes:c.maxBytes])
	}
	return s
}

func scalar(t column.Type, b []byte) column.Scalar {
	var word [8]byte
	copy(word[:], b)
	switch x := binary.LittleEndian.Uint64(word[:]); {
	case t.IsText():
		return column.Scalar{Bytes: b}
	case t == column.Float64:
		return column.Scalar{Float: math.Float64frombits(x)}
	case t == column.Int32:
		return column.Scalar{Int: int64(int32(x))}
	default:
		return column.Scalar{Int: int64(x)}
	}
}

// Size returns about how many bytes of memory f takes.
func (f *File) Size() int {
	const fieldBytes = 64
	return len(f.chunks)*int(unsafe.Sizeof(chunk{})) + cap(f.bounds) + len(f.schema)*fieldBytes
}

// Read replaces dst with one column of one group, which it gets from r, the file that was opened, in one call.
// A column that is mostly null comes sparse. It reuses the memory of dst, which must be its own.
func (f *File) Read(r io.ReaderAt, group, col int, dst *column.Column) error {
	chunk := &f.chunks[group*len(f.schema)+col]
	dst.Name, dst.Sparse, dst.At = f.schema[col].Name, chunk.sparse, dst.At[:0]
	return f.decode(r, group, col, &dst.Vector, func(c *cursor) error {
		c.pages.readAhead = int(chunk.size)
		return readChunk(c, dst, f.rows[group])
	})
}

// ReadRows is Read for a few rows of the group, in ascending order. It reads no page that holds none of them.
func (f *File) ReadRows(r io.ReaderAt, group, col int, rows []int32, dst *column.Vector) error {
	return f.decode(r, group, col, dst, func(c *cursor) error {
		const headerBytes = 256
		c.pages.readAhead = headerBytes
		return pickRows(c, dst, rows)
	})
}

// decode empties dst, and has read fill it from a cursor at the start of a chunk.
func (f *File) decode(r io.ReaderAt, group, col int, dst *column.Vector, read func(*cursor) error) error {
	field, chunk := f.schema[col], &f.chunks[group*len(f.schema)+col]
	physical := physicalTypes[field.Type]
	c := cursors.Get().(*cursor)
	defer func() {
		c.pages.r = nil
		cursors.Put(c)
	}()
	c.open(&leaf{path: field.Name, physical: physical, width: physicalWidths[physical], maxDef: 1, typ: field.Type}, r, format.Zstd, chunk.offset, chunk.size)
	dst.Reset(field.Type)
	if err := read(c); err != nil {
		dst.Reset(field.Type)
		return fmt.Errorf("parquet: row group %d, %w", group, c.place(err))
	}
	return nil
}

// ownPage moves to a page that has slots left, in a file that a Writer made.
func (c *cursor) ownPage() error {
	more, err := c.more()
	switch {
	case err != nil:
		return err
	case !more:
		return errShort
	case c.indexed != (c.dict.Len() > 0):
		return errors.New("only some pages use the dictionary")
	}
	return nil
}

func pickRows(c *cursor, dst *column.Vector, rows []int32) error {
	for row := 0; len(rows) > 0; {
		if c.left == 0 {
			passed, err := c.pages.pass(int(rows[0]) - row)
			if err != nil {
				return err
			}
			row += passed
		}
		if err := c.ownPage(); err != nil {
			return err
		}
		if c.coded() && dst.Dict.Len() == 0 {
			dst.Dict.Offsets, dst.Dict.Data = append(dst.Dict.Offsets[:0], c.dict.Dict.Offsets...), append(dst.Dict.Data, c.dict.Dict.Data...)
		}
		gap := min(int(rows[0])-row, c.left)
		if gap > 0 && c.indexed && c.ready == 0 && c.defRuns.skip(gap, 1) { // with no null among them, each has an index
			if err := c.indexes.pass(gap); err != nil {
				return err
			}
			row, c.left = row+gap, c.left-gap
			continue
		}
		const leastStep = 32 // enough that close rows share the cost of a step
		v := &c.stretch
		v.Reset(c.typ)
		if err := c.rows(v, max(gap+1, leastStep), unbounded); err != nil {
			return err
		}
		for ; len(rows) > 0 && int(rows[0]) < row+v.Len(); rows = rows[1:] {
			switch i := int(rows[0]) - row; {
			case v.IsNull(i):
				dst.AppendNulls(1)
			case c.coded():
				dst.AppendCode(v.Codes[i])
			case c.typ.IsText():
				dst.AppendBytes(v.Bytes(i))
			case c.typ == column.Float64:
				dst.AppendFloat(v.Floats[i])
			default:
				dst.AppendInt(v.Ints[i])
			}
		}
		row += v.Len()
	}
	return nil
}

func readChunk(c *cursor, dst *column.Column, rows int) error {
	for row := 0; row < rows; {
		err := c.ownPage()
		if err != nil {
			return err
		}
		if dst.Sparse {
			var slots int
			var defs []byte
			slots, defs, _, err = c.step(&dst.Vector, rows-row, unbounded)
			dst.At, row = appendDefined(dst.At, defs, row, slots), row+slots
		} else {
			err = c.rows(&dst.Vector, rows-row, unbounded)
			row = dst.Len()
		}
		if err != nil {
			return err
		}
	}
	if c.coded() {
		dst.Dict.Offsets, dst.Dict.Data = append(dst.Dict.Offsets, c.dict.Dict.Offsets...), append(dst.Dict.Data, c.dict.Dict.Data...)
	} else if dst.Type.IsText() && dst.Dict.Len() == 0 {
		dst.Dict.End() // for the codes of nulls
	}
	return nil
}
