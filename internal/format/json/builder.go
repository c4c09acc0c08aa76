// Package json turns JSON objects into rows, and rows into JSON objects.
//
// Input is any sequence of objects and arrays of objects, which covers JSON Lines.
// An integer is an int64 and another number the nearest float64; one that is too large for
// its type keeps its digits as a string. Objects and arrays in a row become json. The rest is
// left to column.Fit: a name gives a column for each type of its values and for each time that
// it is repeated in a row, times stay strings, and bytes that are not UTF-8 stay as they are.
package json

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format/internal/cell"
)

// ErrFull is Add's answer to a message that is too large only together with
// the rows before it. Take the batch, reset the builder and add the message again.
var ErrFull = errors.New("the batch is full")

// maxVectors bounds the columns of a batch, of which one name may have many.
const maxVectors = 3 * cell.MaxColumns

var (
	errLongName = fmt.Errorf("%w of %d bytes", column.ErrLimit, column.MaxNameBytes)
	errCells    = fmt.Errorf("the number of values is %w of %d", column.ErrLimit, column.MaxCells)
	errColumns  = fmt.Errorf("the number of names is %w of %d", column.ErrLimit, cell.MaxColumns)
)

// Builder gathers the rows of many messages into one batch. The zero value is ready to use.
type Builder struct {
	rows    int
	size    int
	values  int
	held    int // the memory of the keys' vectors at the last Reset
	vectors []*vector
	keys    map[string]*key      // with those of earlier batches, for the memory of their vectors
	names   map[string]*name     // by folded name, for those that some key spells otherwise
	repeats map[vectorID]*vector // for the values that are not the first of their name in a row
	order   []*key               // the batch's keys as they appeared
	start   key                  // precedes each row's first key
	object  int                  // counts the objects begun
	saved   savepoint
	scratch []byte
	batch   column.Batch
}

// key is a spelling of a name.
type key struct {
	spelling string
	name     *name // its own, or that of an earlier spelling
	own      name
	inBatch  bool
	label    label
	next     *key // what followed last time, and most likely does again
	byType   [column.JSON + 1]*vector
}

// name is what the keys that differ only in letter case share.
type name struct {
	folded string
	object int // the last object that had a value for it
	values int // how many that had
}

type vectorID struct {
	key  *key
	kind column.Type
	nth  int // among a row's values of the name, from 0
}

type vector struct {
	column.Column
	id       vectorID
	inBatch  bool
	interner cell.Interner
	held     int            // its part of Builder.held
	filled   *column.Vector // memory for the column with its nulls filled in
	// The lengths at the savepoint of that id, noted by the first append after it.
	savedID, savedSlots, savedEntries int
}

type savepoint struct{ id, rows, size, values, vectors, keys int }

// Add appends the rows of one message and returns their number. After an error the batch is as it was.
func (b *Builder) Add(message []byte) (int, error) {
	b.save()
	var doc document
	for i := 0; ; {
		var err error
		if i, err = doc.seek(message, i); err == nil {
			i, err = b.addObject(message, i)
			doc.passObject()
		} else if errors.Is(err, errShort) && doc == outside {
			return b.rows - b.saved.rows, nil
		}
		if err != nil {
			b.restore()
			if b.rows > 0 && crowded(err) {
				return 0, ErrFull
			}
			return 0, located(err, 0, message[:i])
		}
	}
}

func crowded(err error) bool { return errors.Is(err, errCells) || errors.Is(err, errColumns) }

// located adds the line of an error, given the lines before some text and the text up to the error.
func located(err error, lines int, before []byte) error {
	return fmt.Errorf("JSON line %d: %w", lines+bytes.Count(before, []byte("\n"))+1, err)
}

// Rows returns the number of rows added.
func (b *Builder) Rows() int { return b.rows }

// Full reports whether the batch has reached a good size to commit.
func (b *Builder) Full() bool {
	return b.rows >= cell.BatchRows || b.size >= cell.BatchBytes || b.values >= cell.BatchCells
}

// Batch returns the rows added, with the columns that are mostly null sparse. It is valid until the next call of Add or Reset.
func (b *Builder) Batch() *column.Batch {
	b.batch.Rows, b.batch.Columns = b.rows, slices.Grow(b.batch.Columns[:0], len(b.vectors))
	vectors := b.vectors
	if len(b.repeats) > 0 { // the order of the columns tells which of a row's values came first
		vectors = slices.SortedStableFunc(slices.Values(vectors), func(a, b *vector) int { return cmp.Compare(a.id.nth, b.id.nth) })
	}
	for _, v := range vectors {
		if v.filled == nil && v.Len() < b.rows {
			v.filled = new(column.Vector)
		}
		b.batch.Columns = append(b.batch.Columns, v.Finished(b.rows, v.filled))
	}
	return &b.batch
}

// Reset empties the builder, and keeps its memory unless that is much.
func (b *Builder) Reset() {
	for _, v := range b.vectors {
		if v.inBatch = false; v.id.nth == 0 {
			held := cell.Held(&v.Column) + v.interner.Held()
			if v.filled != nil {
				held += 9 * cap(v.filled.Nulls)
			}
			b.held, v.held = b.held+held-v.held, held
		}
	}
	for _, k := range b.order {
		k.inBatch, k.next = false, nil
	}
	clear(b.repeats)
	clear(b.vectors)
	clear(b.batch.Columns)
	b.rows, b.size, b.values, b.vectors, b.order, b.start.next = 0, 0, 0, b.vectors[:0], b.order[:0], nil
	const keyBytes = 1 << 10
	if b.held+cap(b.scratch)+keyBytes*(len(b.keys)+len(b.names)) > cell.MaxIdleBytes {
		*b = Builder{}
	}
}

func (b *Builder) save() {
	b.saved = savepoint{id: b.saved.id + 1, rows: b.rows, size: b.size, values: b.values, vectors: len(b.vectors), keys: len(b.order)}
}

// restore undoes all that was added since save.
func (b *Builder) restore() {
	for _, v := range b.vectors[b.saved.vectors:] {
		if delete(b.repeats, v.id); v.id.nth == 0 {
			v.id.key.byType[v.Type] = nil
		}
	}
	for _, k := range b.order[b.saved.keys:] {
		delete(b.keys, k.spelling)
		k.label = label{} // others may still expect it next
	}
	b.rows, b.size, b.values = b.saved.rows, b.saved.size, b.saved.values
	b.vectors, b.order = b.vectors[:b.saved.vectors], b.order[:b.saved.keys]
	for _, v := range b.vectors {
		if v.savedID != b.saved.id {
			continue
		}
		n := v.savedSlots
		v.At, v.Ints, v.Floats, v.Codes = head(v.At, n), head(v.Ints, n), head(v.Floats, n), head(v.Codes, n)
		if v.Type.IsText() {
			v.Dict.Offsets = v.Dict.Offsets[:v.savedEntries+1]
			v.Dict.Data = v.Dict.Data[:v.Dict.Offsets[v.savedEntries]]
		}
	}
}

func head[T any](s []T, n int) []T { return s[:min(n, len(s))] }

// key returns the key that is spelled so.
func (b *Builder) key(spelling []byte) (*key, error) {
	k := b.keys[string(spelling)]
	switch {
	case k != nil && k.inBatch:
		return k, nil
	case len(spelling) > column.MaxNameBytes:
		return nil, fmt.Errorf("the name %.40q… is %w", spelling, errLongName)
	case len(b.order) == cell.MaxColumns:
		return nil, errColumns
	case k != nil:
		k.inBatch, b.order = true, append(b.order, k)
		return k, nil
	case b.keys == nil:
		b.keys, b.names, b.repeats = map[string]*key{}, map[string]*name{}, map[vectorID]*vector{}
	}
	k = &key{spelling: string(spelling), inBatch: true}
	folded := column.Fold(k.spelling)
	if k.name = b.names[folded]; k.name == nil {
		k.name, k.own.folded = &k.own, folded
	}
	if folded != k.spelling {
		if lower := b.keys[folded]; lower != nil {
			k.name = lower.name
		}
		b.names[folded] = k.name
	}
	b.keys[k.spelling], b.order = k, append(b.order, k)
	return k, nil
}

// cell returns the vector to which the current row's next value of that key and type must be appended.
func (b *Builder) cell(k *key, t column.Type) (v *vector, err error) {
	if k.name.object != b.object {
		k.name.object, k.name.values, v = b.object, 0, k.byType[t]
	} else {
		v = b.repeats[vectorID{k, t, k.name.values}]
	}
	if v == nil || !v.inBatch {
		if v, err = b.startVector(v, vectorID{k, t, k.name.values}); err != nil {
			return nil, err
		}
	}
	k.name.values++
	if b.values++; b.values > column.MaxCells {
		return nil, errCells
	}
	slots := v.Len()
	if v.savedID != b.saved.id {
		v.savedID, v.savedSlots, v.savedEntries = b.saved.id, slots, v.Dict.Len()
	}
	if v.Sparse || slots != b.rows { // spares the usual case a call
		v.Seek(b.rows)
	}
	return v, nil
}

// startVector adds a vector to the batch: v, which is from an earlier one, or a new one if that is nil.
func (b *Builder) startVector(v *vector, id vectorID) (*vector, error) {
	if len(b.vectors) == maxVectors {
		return nil, errColumns
	}
	if v == nil {
		v = new(vector)
	}
	v.inBatch = true
	v.Reset(id.kind)
	v.id, v.Name, v.Sparse, v.At, v.MayBeTime = id, id.key.spelling, false, v.At[:0], id.kind == column.String
	if b.vectors = append(b.vectors, v); id.nth == 0 {
		id.key.byType[id.kind] = v
	} else {
		b.repeats[id] = v
	}
	return v, nil
}
