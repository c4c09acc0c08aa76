package iceberg

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/hotfootdb/hotfoot/column"
)

// Delete removes the rows at some positions of some logs, by rewriting the files that have them, and returns how many
// it found. It may be called again after an error. Upkeep removes their bytes within a day, but for what Keeps lists.
func (l *Lake) Delete(ctx context.Context, rows map[string]*roaring64.Bitmap) (removed int64, _ error) {
	err := l.again(ctx, func(v *Version) error {
		log, position := v.Own(LogName), v.Own(PositionName)
		stay := func(b *column.Batch, all []int32) []int32 {
			logs, positions := b.Column(key(log)), b.Column(key(position))
			return slices.DeleteFunc(all, func(row int32) bool {
				if logs == nil || positions == nil || logs.IsNull(int(row)) || positions.IsNull(int(row)) {
					return false // another engine inserted it
				}
				doomed := rows[string(logs.Bytes(int(row)))]
				return doomed != nil && doomed.Contains(uint64(positions.Ints[row]))
			})
		}
		files, err := v.Files(ctx, func(f *File) bool { return mayHold(f.Stats(log.ID), f.Stats(position.ID), rows) })
		if err != nil {
			return err
		}
		var holding []*File
		for _, f := range files {
			whole, holds := *f, false
			whole.Deletes = nil // a row that another engine has deleted is still in the file
			err := l.read(ctx, &whole, []Field{log, position}, func(b *column.Batch) error {
				holds = holds || len(stay(b, column.Sequence(nil, b.Rows))) < b.Rows
				return nil
			})
			if err != nil {
				return err
			} else if holds {
				holding = append(holding, f)
			}
		}
		n, err := v.rewrite(ctx, holding, stay)
		removed += n
		return err
	})
	if errors.Is(err, ErrNoTable) && l.last.Load() == nil {
		return 0, nil
	}
	return removed, err
}

// applyDeletes rewrites the files that still have rows which another engine has deleted or updated. No condition
// matches such a row, so nothing else would remove its bytes.
func (v *Version) applyDeletes(ctx context.Context) error {
	list, err := v.lake.readList(ctx, v.list)
	if err != nil {
		return err
	}
	newest := int64(-1)
	for _, m := range list {
		if m.ManifestContent() != ice.ManifestContentData {
			newest = max(newest, m.SequenceNum())
		}
	}
	files, err := v.Files(ctx, func(f *File) bool { return f.sequence <= newest })
	if err != nil {
		return err
	}
	var holding []*File
	open := v.lake.opener(ctx)
	for _, f := range files {
		if v.rewritable(f) != nil {
			continue
		}
		if rows, err := f.DeletedRows(open); err != nil {
			return err
		} else if len(rows) > 0 {
			holding = append(holding, f)
		}
	}
	_, err = v.rewrite(ctx, holding, nil)
	return err
}

// mayHold reports whether rows with these statistics may be among some.
func mayHold(logs, positions column.Stats, rows map[string]*roaring64.Bitmap) bool {
	for log, doomed := range rows {
		if logs.Bounded && (log < string(logs.Min.Bytes) || log > string(logs.Max.Bytes)) {
			continue
		}
		low, high := uint64(positions.Min.Int), uint64(positions.Max.Int)
		if !positions.Bounded || doomed.Contains(low) || doomed.Rank(high) > doomed.Rank(low) {
			return true
		}
	}
	return false
}

// Keeps returns a phrase for each thing that keeps the bytes of deleted rows in the warehouse for more than a day.
func (v *Version) Keeps() (all []string) {
	if v.lake.NoUpkeep {
		all = append(all, fmt.Sprintf("the older snapshots of %s, which has noUpkeep", v.lake.Name()))
	}
	for name, ref := range v.meta.Refs() {
		if name != table.MainBranch {
			all = append(all, fmt.Sprintf("the %s %q of %s", ref.SnapshotRefType, name, v.lake.Name()))
		}
	}
	slices.Sort(all)
	return all
}
