package storage

import (
	"maps"

	"github.com/hotfootdb/hotfoot/column"
)

// Retired tells what became of the columns that were dropped, retyped or folded, for a reader of rows that were
// delivered before that. By folded name, it gives the column that took the values, or "" if they were dropped.
// A name may have come back since. The caller must not change the result.
func (t *Table) Retired() map[string]string {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	return t.state.Retired
}

// retire adds to Retired what the edit does to columns.
func (e *tableEdit) retire() {
	fold := e.Fold
	if e.DropColumn != "" {
		fold = &Fold{From: []string{e.DropColumn}}
	}
	if fold == nil {
		return
	}
	e.Retired = maps.Collect(maps.All(e.Retired))
	for _, name := range fold.From {
		e.Retired[column.Fold(name)] = fold.Name
	}
}
