package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/sink/iceberg/datafile"
)

// A rewrite commits after this many files or bytes, so that little is lost to a conflict or a stop.
const (
	rewriteFiles = 1000
	rewriteBytes = 64 << 20
)

var errRolledBack = errors.New("another engine has rolled the table back")

// choice narrows in place some rows of a batch, whose columns are named by key, to those that stay.
type choice func(b *column.Batch, rows []int32) []int32

// rewrite replaces some files of v by new ones, with the rows that stay or, if that is nil, with all. It is how files
// are merged, columns are folded and rows are deleted. It returns how many rows it has removed, also after an error.
func (v *Version) rewrite(ctx context.Context, files []*File, stay choice) (removed int64, _ error) {
	for began := v; len(files) > 0; {
		n, size := 0, int64(0)
		for ; n < min(len(files), rewriteFiles) && size < rewriteBytes; n++ {
			size += files[n].Size
		}
		r := rewriter{writer: writer{v: began}, stay: stay, inexact: ice.Properties{}}
		for _, f := range files[:n] {
			if err := r.copy(ctx, f); err != nil {
				return removed, err
			}
		}
		c := &change{operation: table.OpReplace, properties: r.inexact}
		if stay != nil {
			c.operation = table.OpOverwrite
		}
		err := r.flush(ctx, false)
		if err == nil {
			began, err = r.replace(ctx, files[:n], c)
		}
		if err != nil {
			return removed, err
		}
		removed, files = removed+r.removed, files[n:]
	}
	return removed, nil
}

// replace commits the writer's files in place of some others, provided that those are still in the table and have no new deletes.
func (w *writer) replace(ctx context.Context, old []*File, c *change) (*Version, error) {
	if w.v.RolledBack {
		return nil, errRolledBack
	}
	deletes := map[string][]*File{}
	for _, f := range old {
		deletes[f.Path] = f.Deletes
	}
	return w.v.lake.commit(ctx, w.v, func(v *Version) (_ *change, err error) {
		c.added = w.files
		c.removed, err = v.Files(ctx, func(f *File) bool {
			_, replaced := deletes[f.Path]
			// A file keeps its sequence as it moves from one manifest to another.
			return replaced || f.Path == "" && slices.ContainsFunc(old, func(o *File) bool { return f.sequence <= o.sequence && o.sequence <= f.newest })
		})
		if err != nil {
			return nil, err
		}
		hasNewDeletes := func(f *File) bool {
			return slices.ContainsFunc(f.Deletes, func(d *File) bool {
				return !slices.ContainsFunc(deletes[f.Path], func(known *File) bool { return known.Path == d.Path })
			})
		}
		if len(c.removed) != len(old) || slices.ContainsFunc(c.removed, hasNewDeletes) || !w.fits(v) {
			return nil, ErrStale
		}
		return c, nil
	})
}

type rewriter struct {
	writer
	stay    choice
	removed int64
	inexact ice.Properties // the sources of columns that turn out not to fold
}

// rewritable returns why Hotfoot cannot copy a file's rows, or nil.
func (v *Version) rewritable(f *File) error {
	for _, field := range v.Fields {
		if field.Type == 0 && f.Stats(field.ID).Values {
			return fmt.Errorf("%s cannot be rewritten: another engine has added the column %s, of a type that Hotfoot lacks", f.Path, field.Name)
		}
	}
	return f.Readable()
}

// copy adds the rows of a file that stay.
func (r *rewriter) copy(ctx context.Context, f *File) error {
	if err := r.v.rewritable(f); err != nil {
		return err
	}
	derived := r.v.Own(TimeName)
	fields := slices.DeleteFunc(slices.Clone(r.v.Fields), func(field Field) bool { return field == derived || !f.Stats(field.ID).Values })
	folds := r.v.folds()
	var rows []int32
	return r.v.lake.read(ctx, f, fields, func(b *column.Batch) error {
		if all := b.Rows; r.stay != nil {
			if rows = r.stay(b, column.Sequence(rows, all)); len(rows) < all {
				b, r.removed = b.Take(rows), r.removed+int64(all-len(rows))
			}
		}
		for _, fold := range folds {
			var exact bool
			if b, exact = fold.fill(b); !exact {
				fold.ints.Inexact = true
				r.inexact[sourceKey(fold.ints)] = sourceOf(fold.ints).String()
			}
		}
		return r.add(ctx, b)
	})
}

// read gives use some fields of a file's rows, without those that other engines have deleted, in batches whose columns are named by key.
func (l *Lake) read(ctx context.Context, f *File, fields []Field, use func(*column.Batch) error) error {
	if err := f.Readable(); err != nil {
		return err
	}
	scan := datafile.Scan{Sources: map[string]datafile.Source{}}
	for _, field := range fields {
		scan.Columns = append(scan.Columns, column.Field{Name: key(field), Type: field.fileType()})
		scan.Sources[key(field)] = datafile.Source{Fields: []datafile.Field{{ID: field.ID, Type: field.fileType()}}}
	}
	open := l.opener(ctx)
	var err error
	if scan.Deleted, err = f.DeletedRows(open); err != nil {
		return err
	}
	file, err := open(f)
	if err != nil {
		return err
	} else if file.Len() != f.Rows {
		return fmt.Errorf("%s has %d rows, and its manifest says %d", f.Path, file.Len(), f.Rows)
	}
	scanner := file.Scan(scan)
	defer scanner.Close()
	for {
		b, err := scanner.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil && b.Rows > 0 {
			err = errors.Join(use(b), ctx.Err())
		}
		if err != nil {
			return err
		}
	}
}

// opener returns what opens files through a cache of its own, so that neighbouring chunks come in one request.
func (l *Lake) opener(ctx context.Context) func(*File) (*datafile.File, error) {
	cache := datafile.NewCache(rewriteBytes)
	return func(f *File) (*datafile.File, error) { return cache.Open(ctx, l, f.Path, f.Size) }
}

// again calls f with the current version for as long as that fails with ErrStale.
func (l *Lake) again(ctx context.Context, f func(*Version) error) error {
	for {
		v, err := l.Current(ctx)
		if err == nil {
			err = f(v)
		}
		if !errors.Is(err, ErrStale) {
			return err
		}
	}
}
