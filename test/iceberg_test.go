//go:build integration

package test

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/client"
	"github.com/hotfootdb/hotfoot/compact"
	"github.com/hotfootdb/hotfoot/test/testenv"
	"github.com/hotfootdb/hotfoot/test/testenv/cloud"
)

// icebergSettings returns the part of `hotfoot table ddl` for one reader.
func icebergSettings(n *testenv.Node, reader string, args ...string) string {
	_, part, _ := strings.Cut(n.Run(append([]string{"table", "ddl"}, args...)...), "# "+reader)
	_, part, _ = strings.Cut(part, "\n")
	part, _, _ = strings.Cut(part, "\n\n")
	return strings.ReplaceAll(part, "YOUR_TOKEN", readerToken)
}

func trinoIceberg(t *testing.T, n *testenv.Node, table string) testenv.Session {
	properties := testenv.Properties{}
	for line := range strings.SplitSeq(icebergSettings(n, "Trino", table), "\n") {
		key, value, _ := strings.Cut(line, "=")
		properties[key] = value
	}
	return sharedTrino(t).AddCatalog(t, properties, "data")
}

// pyiceberg returns the rows of a table that match a filter, in the order of the column n.
func pyiceberg(t *testing.T, n *testenv.Node, table, filter string, flags ...string) (rows []map[string]any) {
	python := filepath.Join(testenv.Conda(t, "pyiceberg=0.11.1", "pyarrow", "python=3.13"), "bin", "python")
	cmd := exec.Command(python, "testdata/read_iceberg.py", filter)
	cmd.Env, cmd.Stdin = append(os.Environ(), testenv.CloudEnv...), strings.NewReader(icebergSettings(n, "pyiceberg", append(flags, table)...))
	require.NoError(t, json.Unmarshal(testenv.Run(t, cmd), &rows))
	return rows
}

// datedEvents have a time in milliseconds, on three days.
func datedEvents(from, to int) []client.Event {
	events := numberedEvents(from, to)
	for i, e := range events {
		e["time"] = time.Date(2026, 3, 1+i%3, 12, 0, 0, 0, time.UTC).UnixMilli() + int64(from+i)
	}
	return events
}

// everyNumberOnce is the answer to countNumbers for the numbers below one.
func everyNumberOnce(below int) string { return fmt.Sprint(below, below, 0, below-1) }

const countNumbers = "SELECT count(*), count(DISTINCT n) AS different, min(n), max(n) FROM "

func TestTrinoAndPyicebergReadTheAcknowledgedRowsAfterKills(t *testing.T) {
	t.Parallel()
	minio := cloud.StartMinIO(t)
	minio.NewBucket("lake")
	nodes := []*testenv.Node{testenv.NewNode(t), testenv.NewNode(t), testenv.NewNode(t)}
	type trap struct {
		path  string
		after bool
	}
	traps, sprung, dead := make([]atomic.Pointer[trap], len(nodes)), make(chan struct{}), make(chan struct{})
	for i, n := range nodes {
		endpoint := cloud.Proxy(t, minio.Endpoint, func(w http.ResponseWriter, r *http.Request, emulator http.Handler) {
			set := traps[i].Load()
			if set == nil || r.Method != http.MethodPut || !strings.HasSuffix(r.URL.Path, set.path) || !traps[i].CompareAndSwap(set, nil) {
				emulator.ServeHTTP(w, r)
				return
			}
			if set.after {
				emulator.ServeHTTP(httptest.NewRecorder(), r)
			}
			sprung <- struct{}{}
			<-dead
			panic(http.ErrAbortHandler)
		})
		n.Env = []string{"HOTFOOT_TOKEN=" + adminToken}
		n.Configure(fmt.Sprintf(`
tables:
  events: {compact: {interval: 50ms, iceberg: {warehouse: "s3://lake/house", endpoint: %[1]q}}}
  hidden: {compact: {interval: 50ms, iceberg: {warehouse: "s3://lake/house", endpoint: %[1]q}}}
auth: {tokens: [{name: admin, token: %s, scopes: [admin]}, {name: reader, token: %s, scopes: [read], tables: [events]}]}
cluster: {join: [%s], token: nodes-0123456789abcdef}`, endpoint, adminToken, readerToken, grpcAddresses(nodes...))).Launch()
	}
	sent := 0
	send := func(n *testenv.Node, table string, events ...client.Event) {
		c := dial(t, n, client.WithToken(adminToken))
		defer c.Close()
		require.NoError(t, c.IngestBatch(t.Context(), events, client.Tables(table)))
	}
	sendToAll := func() {
		for _, n := range nodes {
			n.Await(t, n.Ready)
			send(n, "events", datedEvents(sent, sent+300)...)
			sent += 300
		}
	}
	drained := func() {
		for _, n := range nodes {
			n.Await(t, func() error {
				if list := call(t, n, http.StatusOK, http.MethodGet, "/v1/cursors", adminToken, ""); strings.Count(list, `"lag_rows":`) != strings.Count(list, `"lag_rows":0`) {
					return fmt.Errorf("cursors: %s", list)
				}
				return nil
			})
		}
	}
	for _, n := range nodes {
		n.Await(t, n.Ready)
	}
	// A node dies while it holds a write, before or after the store has taken it. The last only loses the reply.
	for round, set := range []trap{{"version-hint.text", true}, {".parquet", true}, {"version-hint.text", false}, {"version-hint.text", true}, {"version-hint.text", true}} {
		victim := round % len(nodes)
		traps[victim].Store(&set)
		sendToAll()
		select {
		case <-sprung:
		case <-time.After(patience):
			t.Fatal("no write came")
		}
		if round < 4 {
			nodes[victim].Kill()
			nodes[victim].Start()
		}
		dead <- struct{}{}
		drained()
	}
	send(nodes[0], "hidden", datedEvents(0, 1)...)
	drained()
	sql := trinoIceberg(t, nodes[2], "events")
	require.Equal(t, everyNumberOnce(sent), engineRows(t, sql, countNumbers+"events"))
	require.Equal(t, fmt.Sprintf("2026-03-01 %d; 2026-03-02 %[1]d; 2026-03-03 %[1]d", sent/3),
		engineRows(t, sql, `SELECT partition._hotfoot_time_day, record_count FROM "events$partitions" ORDER BY 1`))
	require.Equal(t, "events", engineRows(t, sql, "SHOW TABLES"))
	_, err := sql.Query("SELECT * FROM hidden")
	require.ErrorContains(t, err, "does not exist")
	_, err = sql.Query("DELETE FROM events")
	require.ErrorContains(t, err, "this catalog is for reading")

	// New columns of every type appear, and integers that widen become one column of floats.
	send(nodes[0], "events", client.Event{"n": sent, "amount": 1, "Cost $": "é", "ok": true, "at": time.UnixMicro(1e15 + 1), "ctx": json.RawMessage(`{"a":1}`), "big": math.MaxInt64})
	drained()
	send(nodes[0], "events", client.Event{"n": sent + 1, "amount": 2.5, "time": 5})
	sent += 2
	drained()
	nodes[1].Run("table", "fold", "events")
	require.Equal(t, "double", engineRows(t, sql, "SELECT data_type FROM information_schema.columns WHERE column_name LIKE 'amount%'"))
	require.Equal(t, `1.0 é true 2001-09-09 01:46:40.000001 UTC {"a":1} 9223372036854775807; 2.5 <nil> <nil> <nil> <nil> <nil>`,
		engineRows(t, sql, "SELECT amount, cost, ok, at, ctx, big FROM events WHERE amount >= 1 ORDER BY n"))
	require.Equal(t, "2", engineRows(t, sql, "SELECT count(*) FROM events WHERE _hotfoot_time IS NULL"))

	rows := pyiceberg(t, nodes[0], "events", "n >= 0")
	require.Len(t, rows, sent)
	for n, row := range rows {
		require.EqualValues(t, n, row["n"])
	}
	require.Equal(t, []any{1.0, 2.5, `{"a":1}`}, []any{rows[sent-2]["amount"], rows[sent-1]["amount"], rows[sent-2]["ctx"]})
	require.Len(t, pyiceberg(t, nodes[0], "events", "_hotfoot_time >= '2026-03-03T00:00:00+00:00' and event = 'e2'"), (sent-2)/3)

	require.Regexp(t, fmt.Sprintf(`data.events has %d rows in \d+ files`, sent), nodes[1].Run("status"))
	require.Contains(t, call(t, nodes[1], http.StatusOK, http.MethodGet, "/metrics", adminToken, ""), "lake_snapshots{")
	require.Contains(t, nodes[0].Fail("cursor", "rewind", "events", "iceberg:lake/house", "--all"), "takes each position once")
	require.Contains(t, nodes[0].Run("table", "truncate", "events", "--yes"), "those in its Iceberg table stay")
	require.Equal(t, everyNumberOnce(sent), engineRows(t, sql, countNumbers+"events"))
}

func TestAnotherCatalogTakesOurCommitsAndOtherEnginesChanges(t *testing.T) {
	t.Parallel() // SeaweedFS takes no write for its first fifteen seconds
	weed := cloud.StartSeaweedFS(t)
	// The proxy adds OAuth, which this catalog lacks, and loses the reply to a commit when asked.
	var lose atomic.Bool
	guarded := cloud.Proxy(t, weed.Catalog, func(w http.ResponseWriter, r *http.Request, catalog http.Handler) {
		switch {
		case r.URL.Path == "/v1/oauth/tokens" && r.PostFormValue("client_secret") == "YOUR_SECRET":
			w.Header().Set("Content-Type", "application/json")
			life := 1 // so that the node renews it for each call
			if strings.Contains(r.UserAgent(), "Java") {
				life = 3600
			}
			fmt.Fprintf(w, `{"access_token":"granted","token_type":"bearer","expires_in":%d,"issued_token_type":"urn:ietf:params:oauth:token-type:access_token"}`, life)
			return
		case r.Header.Get("Authorization") != "Bearer granted":
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if r.Header.Del("Authorization"); r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/events") && lose.Swap(false) {
			catalog.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		catalog.ServeHTTP(w, r)
	})
	n := testenv.StartNode(t, fmt.Sprintf(`
tables:
  events: {compact: {interval: 50ms, iceberg: {name: lake, endpoint: %[1]q, catalog: {url: %[2]q, credential: "YOUR_CLIENT_ID:YOUR_SECRET"}}}}
  bearer: {compact: {interval: 50ms, iceberg: {endpoint: %[1]q, catalog: {url: %[2]q, token: granted}}}}`, weed.Endpoint, guarded))
	ingest(t, n, "bearer", datedEvents(0, 3)...)
	for round := range 3 {
		lose.Store(round == 1)
		ingest(t, n, "events", datedEvents(round*30, round*30+30)...)
		awaitSinks(t, n)
	}
	sql := trinoIceberg(t, n, "events")
	require.Equal(t, everyNumberOnce(90), engineRows(t, sql, countNumbers+"events"))
	require.Equal(t, everyNumberOnce(3), engineRows(t, sql, countNumbers+"bearer"))

	// Trino deletes by position. A fold rewrites those files, and must not bring the rows back.
	sql.Rows(t, "DELETE FROM events WHERE n IN (4, 50)")
	require.Equal(t, []string{"88"}, csvRows(n, "SELECT count(*) FROM history.events"))
	ingest(t, n, "events", client.Event{"n": 90.5})
	n.Await(t, func() error {
		var cursors []compact.Status
		getJSON(t, n, "/v1/cursors", &cursors)
		for _, c := range cursors {
			if c.Name == "lake" && (c.LagRows > 0 || len(c.Warnings) > 0 || c.Lake.LastUpkeep.IsZero()) {
				require.Empty(t, c.Lake.UpkeepError)
				return fmt.Errorf("upkeep has not folded: %+v", c)
			}
		}
		return nil
	})
	const sum = "SELECT count(*), sum(n) FROM "
	require.Equal(t, "89 4041.5", engineRows(t, sql, sum+"events"))

	sql.Rows(t, "ALTER TABLE events EXECUTE optimize")
	ingest(t, n, "events", client.Event{"n": 100})
	awaitSinks(t, n)
	n.Run("delete", "--table", "events", "--where", "n = 41", "--yes")
	require.Equal(t, "89 4100.5", engineRows(t, sql, sum+"events"))
	require.Equal(t, []string{"89,4100.5"}, csvRows(n, sum+"history.events"))
}

func TestIcebergInAFolderGCSAndAzure(t *testing.T) {
	t.Parallel()
	gcs, azurite := cloud.StartGCS(t), cloud.StartAzurite(t, "one")
	gcs.NewBucket("lake")
	azurite.NewBucket("one", "lake")
	folder := t.TempDir()
	nodes := []*testenv.Node{testenv.NewNode(t), testenv.NewNode(t)}
	configure := func(n *testenv.Node, folder string) *testenv.Node {
		n.Env = append(azurite.Env, gcs.Env...)
		return n.Configure(fmt.Sprintf(`
tables:
  folder: {ttl: 1s, compact: {interval: 50ms, iceberg: {name: lake, warehouse: %q, partitionBy: [event, month(time), "bucket(n, 2)"]}}}
  google: {ttl: 1s, compact: {interval: 50ms, iceberg: {warehouse: "gs://lake"}}}
  azure: {ttl: 1s, compact: {interval: 50ms, iceberg: {warehouse: "az://lake/house", blobServiceURL: "%s/%%s"}}}
cluster: {join: [%s], token: nodes-0123456789abcdef}`, folder, azurite.Endpoint, grpcAddresses(nodes...)))
	}
	configure(nodes[0], folder).Launch()
	configure(nodes[1], t.TempDir()).Launch()
	tables := []string{"folder", "google", "azure"}
	for i, n := range nodes {
		n.Await(t, n.Ready)
		for _, table := range tables {
			ingest(t, n, table, datedEvents(i*200, i*200+200)...)
		}
		awaitCursors(t, n, func(c compact.Status) bool {
			return c.LagRows == 0 || i == 1 && c.Table == "folder" && strings.Contains(c.LastError, "does not see the table data.folder")
		})
	}
	require.Contains(t, nodes[1].Run("status"), "every node needs the same warehouse")
	configure(nodes[1], folder).Run("reload")
	awaitSinks(t, nodes[1])
	for _, table := range tables {
		require.Equal(t, []string{"400,400,0,399"}, csvRows(nodes[0], countNumbers+"history."+table))
	}
	sql := trinoIceberg(t, nodes[0], "folder")
	require.Equal(t, everyNumberOnce(400), engineRows(t, sql, countNumbers+"folder"))
	require.Equal(t, "3", engineRows(t, sql, "SELECT count(*) FROM folder WHERE n IN (7, 10, 301) AND event = 'e1' AND _hotfoot_time < DATE '2026-04-01'"))
}
