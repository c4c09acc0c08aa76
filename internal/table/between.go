package table

import "github.com/hotfootdb/hotfoot/storage"

// Between returns the rows of an event table from one position up to another, even if they have expired.
func Between(t *storage.Table, from, to int64) Table {
	return stored{table: t, layout: t.Layout(), frozen: &storage.Snapshot{From: from, To: to, Schema: t.Schema()}}
}
