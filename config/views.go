package config

import (
	"maps"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
)

// QueriesTable lists running and recent statements. Unlike the other tables that the server keeps, it gives way to one of the same name in the config.
const QueriesTable = "queries"

// HistorySchema has, for each table with a HistorySink, the rows in its lake and those that have yet to reach it.
const HistorySchema = "history"

// checkViews checks the views' names. Their SQL is for the engine to check.
func (c *Config) checkViews(at place) {
	if len(c.Views) > 0 && c.SQL.Trino != nil {
		at.fail("views are for the built-in SQL, and sql.trino takes its place; define them in Trino")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Views)) {
		checkTableName(at.key(name), name)
		if at.key(name).require(c.Views[name]); c.Tables[name] != nil || c.State[name] != nil {
			at.key(name).fail("a table has the same name")
		}
	}
}

// Readable returns the names of the tables that a view may read, each with its static schema or with nil. A history is named as history.TABLE.
func (c *Config) Readable() map[string]column.Schema {
	tables := map[string]column.Schema{}
	for _, name := range slices.Concat(c.StateNames(), c.RollupNames(), []string{NodesTable, LogsTable, RejectedTable, ParkedTable, QueriesTable}) {
		tables[name] = nil
	}
	for name, t := range c.Tables {
		tables[name] = t.Schema.Columns
		if _, ok := t.HistorySink(); ok {
			tables[HistorySchema+"."+name] = t.Schema.Columns
		}
	}
	return tables
}
