//go:build integration

package test

import (
	"testing"

	"github.com/hotfootdb/hotfoot/test/testenv"
)

func checkLake(tab *consoleTab) {
	tab.step("a table's page shows its lake", func(t *testing.T) {
		node := tab.open(testenv.StartNode(t, "tables: {events: {compact: {interval: 50ms, iceberg: {warehouse: lake}}}}"))
		ingest(t, node, "events", datedEvents(0, 30)...)
		tab.click("events")
		tab.see("[aria-label=Lake] td", "data.events|30|3|")
	})
}
