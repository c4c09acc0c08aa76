//go:build integration

package test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/client"
	"github.com/hotfootdb/hotfoot/test/testenv"
	"github.com/hotfootdb/hotfoot/test/testenv/cloud"
)

func TestEnginesReadTheHistoryOfALakeThatTrinoChanges(t *testing.T) {
	weed := cloud.StartSeaweedFS(t)
	var down atomic.Bool
	catalog := cloud.Proxy(t, weed.Catalog, func(w http.ResponseWriter, r *http.Request, catalog http.Handler) {
		if down.Load() {
			http.Error(w, "closed for today", http.StatusForbidden)
			return
		}
		catalog.ServeHTTP(w, r)
	})
	presto, port := claimPresto(t, "history")
	nodes := []*testenv.Node{testenv.NewNode(t), testenv.NewNode(t)}
	nodes[0].ThriftPort = port
	configure := func(interval string) {
		for _, n := range nodes {
			n.Configure(fmt.Sprintf(`
tables:
  events: {compact: {interval: %[1]s, iceberg: &lake {noUpkeep: true, endpoint: %q, catalog: {url: %q}}}}
  types: {compact: {interval: %[1]s, iceberg: *lake}}
  plain: {}
cluster: {join: [%[4]s]}`, interval, weed.Endpoint, catalog, grpcAddresses(nodes...)))
		}
	}
	configure("50ms")
	nodes[0].Launch()
	nodes[1].Start()
	nodes[0].Await(t, nodes[0].Ready)

	// Trino's one file is to have a row group of more rows than are read at once.
	const archived, hot = 140_000, 10
	for i, n := range nodes {
		events := numberedEvents(i*archived/2, (i+1)*archived/2)
		for _, e := range events {
			e["id"] = fmt.Sprint("id-", e["n"])
		}
		ingest(t, n, "events", events...)
		ingest(t, n, "types", typedEvents[i])
		awaitSinks(t, n)
	}
	ingest(t, nodes[0], "types", typedEvents[2])
	awaitSinks(t, nodes[0])
	nodes[0].Run("table", "truncate", "events", "--yes")
	configure("1h")
	for i, n := range nodes {
		n.Run("reload")
		awaitSinks(t, n)
		ingest(t, n, "events", numberedEvents(archived+i*hot/2, archived+(i+1)*hot/2)...)
	}

	trino := sharedTrino(t).AddCatalog(t, testenv.TrinoThrift(port), "history")
	engines, lake := []testenv.Session{trino, presto}, trinoIceberg(t, nodes[0], "events")
	const totals = "SELECT count(*), count(DISTINCT n) AS d, sum(n), count(id), count_if(id = 'id-' || CAST(n AS varchar)) AS c FROM history.events"
	expect := func(gone ...int) {
		t.Helper()
		rows, sum := archived+hot-len(gone), (archived+hot)*(archived+hot-1)/2
		for _, n := range gone {
			sum -= n
		}
		want := fmt.Sprint(rows, rows, sum, rows-hot, rows-hot)
		require.Equal(t, want, engineRows(t, trino, totals))
		require.Equal(t, []string{strings.ReplaceAll(want, " ", ",")}, csvRows(nodes[1], totals))
		require.Equal(t, []string{fmt.Sprint(rows)}, csvRows(nodes[0], "SELECT count(*) FROM history.events"))
		require.Equal(t, []string{"135000"}, csvRows(nodes[0], "SELECT n FROM history.events WHERE id = 'id-135000'"))
	}
	expect()
	for _, sql := range engines {
		require.Equal(t, "events; types", engineRows(t, sql, "SHOW TABLES"))
		require.Equal(t, everyNumberOnce(archived+hot), engineRows(t, sql, countNumbers+"events"))
		require.Equal(t, fmt.Sprint(hot), engineRows(t, sql, "SELECT count(*) FROM data.events"))
		require.Equal(t, "139999 id-139999; 140000 <nil>", engineRows(t, sql, "SELECT n, id FROM events WHERE n BETWEEN 139999 AND 140000 ORDER BY n"))
		checkTypes(t, sql)
		_, err := sql.Query("SELECT * FROM plain")
		require.ErrorContains(t, err, "needs an `iceberg` sink")
	}

	t.Log("Trino deletes by position, compacts, and deletes from its own file")
	before := engineRows(t, lake, `SELECT snapshot_id FROM "types$snapshots" ORDER BY committed_at LIMIT 1`)
	lake.Rows(t, "DELETE FROM events WHERE n IN (0, 77777)")
	expect(0, 77777)
	lake.Rows(t, "ALTER TABLE events EXECUTE optimize")
	lake.Rows(t, "ALTER TABLE types EXECUTE optimize")
	for _, table := range []string{"events", "types"} {
		require.Equal(t, "0", engineRows(t, lake, `SELECT count(*) FROM "`+table+`$files" WHERE file_path LIKE '%hotfoot-%'`))
	}
	lake.Rows(t, "DELETE FROM events WHERE n IN (5, 139999)")
	expect(0, 77777, 5, 139999)
	checkTypes(t, trino)

	t.Log("a lake that cannot be reached fails only the history")
	down.Store(true)
	require.Contains(t, postSQL(t, nodes[0], "", http.StatusServiceUnavailable, totals), "the lake of table events is unavailable")
	_, err := trino.Query(totals)
	require.ErrorContains(t, err, "the lake of table events is unavailable")
	ingest(t, nodes[0], "events", client.Event{"n": -1})
	require.Equal(t, fmt.Sprint(hot+1), engineRows(t, trino, "SELECT count(*) FROM data.events"))
	down.Store(false)

	t.Log("what cannot be read is an error that says why")
	lake.Rows(t, "ALTER TABLE events SET PROPERTIES format = 'ORC'")
	lake.Rows(t, "UPDATE events SET id = 'changed' WHERE n = 1")
	require.Contains(t, postSQL(t, nodes[0], "", http.StatusInternalServerError, totals), ".orc, which is not Parquet")
	lake.Rows(t, "CALL system.rollback_to_snapshot('data', 'types', "+before+")")
	require.Contains(t, postSQL(t, nodes[0], "", http.StatusInternalServerError, "FROM history.types"), "has rolled data.types back")
}
