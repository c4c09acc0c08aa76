package queue

import (
	"context"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress/rejected"
	"github.com/hotfootdb/hotfoot/storage"
)

// Decode returns the rows of an entry that is no mutation.
func Decode(e *rejected.Entry) (*column.Batch, error) {
	b := newBuilder(e.Format)
	if _, err := b.Add(e.Data); err != nil {
		return nil, err
	}
	return b.Batch(), nil
}

// RemoveRows deletes some rows, which are listed in order by their entry's ID. Each other row of such an entry becomes an entry of its own.
func (r *Rejects) RemoveRows(ctx context.Context, rows map[string][]int) error {
	return r.pass(ctx, Choice{}, func(run *run) error {
		stay := rejected.NewBatch()
		for _, held := range run.held {
			doomed := rows[held.ID]
			if doomed == nil {
				rejected.Add(stay, held.Entry)
				continue
			}
			b, err := Decode(&held.Entry)
			if err != nil {
				return err
			}
			// The old reason may quote a row that is deleted.
			held.ID, held.Format, held.Reason = "", rejected.Row, "its message was refused, and other rows of that have since been deleted"
			for row := range b.Rows {
				if _, gone := slices.BinarySearch(doomed, row); !gone {
					held.Data = rejected.RowData(b, row)
					rejected.Add(stay, held.Entry)
				}
			}
		}
		_, err := r.pipeline.Store.Commit(ctx, storage.Write{Rows: []storage.Rows{{Table: rejected.Table, Batch: stay}}, Marks: run.Marks(0, run.Len())})
		return err
	})
}
