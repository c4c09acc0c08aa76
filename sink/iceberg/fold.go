package iceberg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hotfootdb/hotfoot/column"
)

// foldBytes is the size from which a table's columns are folded only by command.
const foldBytes = 10 << 30

// fold is a column of integers, and the column of floats that has taken its source's values since that widened.
// Iceberg cannot change the one type to the other.
type fold struct{ ints, floats Field }

// folds returns the columns that can be folded. One that partitions the table cannot be dropped.
func (v *Version) folds() (all []fold) {
	ints := map[string]Field{}
	for _, f := range v.Fields {
		if f.Source != "" && f.Type == column.Int64 && !f.Inexact {
			ints[column.Fold(f.Source)] = f
		}
	}
	for _, f := range v.Fields {
		if from, ok := ints[column.Fold(f.Source)]; ok && f.Type == column.Float64 && !v.partitionedBy(from) {
			all = append(all, fold{from, f})
		}
	}
	return all
}

func (v *Version) partitionedBy(f Field) bool {
	for _, spec := range v.meta.PartitionSpecs() {
		if len(spec.FieldsBySourceID(f.ID)) > 0 {
			return true
		}
	}
	return false
}

// fill returns b with each integer among the floats too, and whether floats hold them all exactly.
func (f fold) fill(b *column.Batch) (_ *column.Batch, exact bool) {
	ints, floats := b.Column(key(f.ints)), b.Column(key(f.floats))
	if ints == nil {
		return b, true
	}
	both, inexact := column.Convert(ints, column.Float64)
	for row := 0; floats != nil && row < b.Rows; row++ {
		if !floats.IsNull(row) {
			if both.Floats[row] = floats.Floats[row]; both.IsNull(row) {
				both.Nulls[row] = false
			}
		}
	}
	out := b.Without(key(f.floats))
	return &column.Batch{Rows: b.Rows, Columns: append(slices.Clip(out.Columns), column.Column{Name: key(f.floats), Vector: both})}, len(inexact) == 0
}

// unfilled reports whether a file may have an integer that its floats lack. Whenever Hotfoot writes both, it fills them.
func (f fold) unfilled(file *File) bool {
	return file.Stats(f.ints.ID).Values && (file.Path == "" || !file.complete || !file.Stats(f.floats.ID).Values)
}

// Fold makes one column of each that has widened from integers to floats, and returns their names.
// It first rewrites the files that have only the integers, which readers do not notice and a later call need not repeat.
// Then one commit drops each column of integers, and gives its name and place to the floats.
func (l *Lake) Fold(ctx context.Context) (names []string, _ error) {
	err := l.again(ctx, func(began *Version) error {
		folds := began.folds()
		unfilled := func(file *File) bool {
			return slices.ContainsFunc(folds, func(f fold) bool { return f.unfilled(file) })
		}
		if len(folds) == 0 {
			return nil
		} else if began.RolledBack {
			return errRolledBack
		}
		files, err := began.Files(ctx, unfilled)
		if err == nil {
			_, err = began.rewrite(ctx, files, nil)
		}
		if err != nil {
			return err
		}
		_, err = l.commit(ctx, began, func(v *Version) (*change, error) {
			if left, err := v.Files(ctx, unfilled); err != nil {
				return nil, err
			} else if len(left) > 0 || !slices.Equal(v.folds(), folds) {
				return nil, ErrStale
			}
			d := v.draft()
			for _, f := range folds {
				d.fold(f)
			}
			return d.change()
		})
		for i := 0; i < len(folds) && err == nil; i++ {
			names = append(names, folds[i].ints.Name)
		}
		return err
	})
	if errors.Is(err, ErrNoTable) {
		return nil, nil
	}
	return names, err
}

func (d *draft) fold(f fold) {
	d.Fields = slices.DeleteFunc(d.Fields, func(other Field) bool { return other == f.floats })
	f.floats.Name = f.ints.Name
	d.Fields[slices.Index(d.Fields, f.ints)] = f.floats
	d.sources[sourceKey(f.ints)] = source{Name: f.ints.Source, Folded: true}.String()
}

// siblings says which sources have more than one column, and what becomes of them.
func (v *Version) siblings(bytes int64) (warnings []string) {
	firsts, folds := map[string]Field{}, v.folds()
	for _, f := range v.Fields {
		base, known := firsts[column.Fold(f.Source)]
		if !known || f.Source == "" {
			firsts[column.Fold(f.Source)] = f
			continue
		}
		var text strings.Builder
		fmt.Fprintf(&text, "column %s is %s in the lake, so its %s values are in %s", base.Name, base.Type, f.Type, f.Name)
		switch {
		case !slices.ContainsFunc(folds, func(fold fold) bool { return fold.floats == f }):
		case bytes < foldBytes && !v.lake.NoUpkeep:
			text.WriteString(" until upkeep has folded the two")
		default:
			fmt.Fprintf(&text, "; `hotfoot table fold %s` makes them one", v.lake.table.Name)
		}
		warnings = append(warnings, text.String())
	}
	return warnings
}
