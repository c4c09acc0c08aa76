//go:build integration

package test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/internal/cluster"
	"github.com/hotfootdb/hotfoot/test/testenv"
	"github.com/hotfootdb/hotfoot/test/testenv/cloud"
	"github.com/hotfootdb/hotfoot/test/testenv/postgres"
)

// wipe kills a node, and destroys its disk.
func wipe(t *testing.T, n *testenv.Node) {
	n.Kill()
	require.NoError(t, os.RemoveAll(n.DataDir()))
}

// awaitLogs waits until a node reaches every log, of which some are adopted, and returns them.
func awaitLogs(t *testing.T, n *testenv.Node, adopted int) (logs []cluster.Status) {
	t.Helper()
	n.Await(t, func() error {
		code, body, err := n.Request(t.Context(), http.MethodGet, "/v1/nodes", "", "")
		if logs = nil; err == nil && code == http.StatusOK {
			require.NoError(t, json.Unmarshal([]byte(body), &logs))
		}
		if len(logs) == 0 || strings.Count(body, `"owner"`) != adopted || slices.ContainsFunc(logs, func(s cluster.Status) bool { return !s.Up }) {
			return fmt.Errorf("logs: %s %w", body, err)
		}
		return nil
	})
	return logs
}

func TestNodesAndTheirDisksAreLostAndNoRowIs(t *testing.T) {
	minio := cloud.StartMinIO(t)
	minio.NewBucket("logs")
	lake := minio.NewBucket("lake")
	a, b, c := testenv.NewNode(t), testenv.NewNode(t), testenv.NewNode(t)
	nodes := []*testenv.Node{a, b, c}
	yaml := fmt.Sprintf(`
cluster: {join: [%s]}
storage: {bucket: "s3://logs/of"}
stateStore: {postgres: %q}
state: {totals: {from: eventlog, key: event, mutate: {$increment: {rows: 1}}}}
tables: {eventlog: {compact: {interval: 1, encoder: json, s3: {bucket: lake, endpoint: %q}, iceberg: {warehouse: "s3://logs/warehouse"}}}}
`, grpcAddresses(nodes...), postgres.Start(t).NewDatabase(t), minio.Endpoint)
	startAll(t, nodes, yaml, minio.Env...)
	signal := func(n *testenv.Node, s syscall.Signal) { require.NoError(t, n.Cmd.Process.Signal(s)) }

	all := dialAll(t, nodes)
	acknowledged := sendThrough(t, func(id int64) (bool, error) { return true, all.IngestBatch(t.Context(), numberedRequest(id)) },
		func() { // a query waits for the takeover
			wipe(t, c)
			require.Equal(t, []string{"0"}, csvRows(a, fmt.Sprintf("SELECT count(*) %% %d AS part FROM eventlog", requestRows)))
			c.Launch()
		},
		func() {
			awaitLogs(t, c, 0)
			signal(b, syscall.SIGSTOP)
			awaitLogs(t, a, 1)
			signal(b, syscall.SIGCONT)
			b.Until(t, "it has noticed", func() bool { return strings.Contains(b.Output(), "starts again, to rejoin") })
			awaitLogs(t, b, 0)
		},
		func() {
			require.Contains(t, b.Run("node", "drain", "--wait"), "has handed over")
			b.Stop()
			wipe(t, c)
		},
	)

	logs := awaitLogs(t, a, 2)
	require.Len(t, logs, 3)
	metrics := get(t, a, "/metrics")
	require.Contains(t, metrics, "hotfoot_cluster_adopted_logs 2")
	require.Equal(t, 3, strings.Count(metrics, `hotfoot_bucket_requests_total{kind="put"`), "one for each log")
	rows := len(acknowledged) * requestRows
	require.Equal(t, []string{fmt.Sprint(rows)}, csvRows(a, "SELECT count(*) FROM eventlog"))

	for _, log := range logs {
		a.Until(t, "the cursors of log "+log.ID+" have caught up", func() bool {
			cursors := get(t, a, "/v1/cursors?log="+log.ID)
			return strings.Count(cursors, `"lag_rows":0`) == 3
		})
	}
	require.Equal(t, []string{fmt.Sprintf("%d,%[1]d", rows)}, csvRows(a, "SELECT count(*), count(DISTINCT text) AS n FROM history.eventlog"))
	require.Equal(t, []string{fmt.Sprint(rows)}, csvRows(a, "SELECT sum((document->>'rows')::bigint) AS n FROM totals"))
	var lines []string
	for name, data := range lake.Files() {
		if strings.HasSuffix(name, ".json") {
			for line := range bytes.Lines(data) {
				lines = append(lines, string(line))
			}
		}
	}
	require.Len(t, lines, rows)
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(lines))), rows)

	var want []string
	for _, id := range acknowledged {
		want = append(want, fmt.Sprint(id, requestRows, requestRows))
	}
	sql := sharedTrino(t).AddCatalog(t, testenv.TrinoThrift(a.ThriftPort), "data")
	require.Equal(t, strings.Join(want, "; "), engineRows(t, sql, fmt.Sprintf(requestsQuery, "eventlog")))
}

func TestALoneNodeMovesToABucketOutlastsItsOutageAndIsRestored(t *testing.T) {
	t.Parallel()
	minio := cloud.StartMinIO(t)
	minio.NewBucket("logs")
	var down atomic.Bool
	endpoint := cloud.Proxy(t, minio.Endpoint, func(w http.ResponseWriter, r *http.Request, emulator http.Handler) {
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			emulator.ServeHTTP(w, r)
		}
	})
	const yaml, count = `storage: {bucket: "s3://logs"}`, "SELECT count(*) FROM eventlog"
	first, second := testenv.NewNode(t), testenv.NewNode(t)
	first.Env, second.Env = []string{"AWS_ENDPOINT_URL_S3=" + endpoint}, minio.Env
	send := func(n *testenv.Node, key string) (int, string) {
		code, body, err := n.Request(t.Context(), http.MethodPost, "/v1/events/eventlog", "", `{"event": "a"}`, "Idempotency-Key", key)
		require.NoError(t, err)
		return code, body
	}
	stores := func(n *testenv.Node, key string) {
		n.Until(t, "it has stored "+key, func() bool { code, _ := send(n, key); return code == http.StatusOK })
	}
	stores(first.Configure("").Start(), "local")
	first.Stop()
	stores(first.Configure(yaml).Start(), "before")

	down.Store(true)
	code, body := send(first, "during")
	require.Equal(t, http.StatusServiceUnavailable, code, body)
	require.NoError(t, first.Ready())
	require.Equal(t, []string{"2"}, csvRows(first, count))
	first.Until(t, "status shows the outage", func() bool { return strings.Contains(first.Run("status"), "Writes are refused") })
	down.Store(false)
	stores(first, "during")

	stores(second.Configure(yaml).Start(), "before")
	require.Equal(t, []string{"3"}, csvRows(second, count))
	_, _, _ = first.Request(t.Context(), http.MethodPost, "/v1/events/eventlog", "", `{"event": "late"}`) // it may end before it answers
	require.Eventually(t, first.Exited, patience, 20*time.Millisecond)
	require.NotZero(t, first.Wait())
	require.Contains(t, first.Output(), "has been taken over by the node at "+grpcAddresses(second))

	wipe(t, second)
	require.Equal(t, []string{"3"}, csvRows(second.Start(), count))
}
