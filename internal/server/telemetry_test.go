package server

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/admin"
	"github.com/hotfootdb/hotfoot/internal/telemetry"
	"github.com/hotfootdb/hotfoot/presto/prestotest"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

func TestStatusAndMetricsDescribeTables(t *testing.T) {
	o := openServer(t, testenv.NewNode(t), "tables: {clicks: {ttl: 60}}")
	require.Regexp(t, "^200", o.ask("", "POST /v1/events/clicks", `[{"event":"a"},{"event":"b"}]`))
	var body struct {
		Tables  []admin.TableStatus
		Storage admin.StorageStatus
	}
	require.NoError(t, json.Unmarshal([]byte(o.ask("", "GET /v1/status", "")[4:]), &body))
	got := body.Tables[0]
	require.WithinDuration(t, time.Now(), got.First, time.Minute)
	require.Equal(t, admin.TableStatus{
		Name: "clicks", Kind: "events", Rows: 2, Committed: 2, MemoryBytes: got.MemoryBytes, DiskBytes: got.DiskBytes, First: got.First, Last: got.First,
		HashBy: "event", SortBy: "time", TTLSeconds: 60, Columns: []admin.ColumnStatus{{Name: "event", Type: column.String}},
	}, got)
	require.Positive(t, got.MemoryBytes+got.DiskBytes)
	require.Equal(t, "system", body.Tables[1].Kind)
	require.Positive(t, body.Storage.FreeBytes)

	metrics := o.ask("", "GET /metrics", "")
	for _, line := range []string{`hotfoot_table_rows{table="clicks"} 2`, "hotfoot_ready 1", "go_goroutines ", "hotfoot_fsync_seconds_count "} {
		require.Contains(t, metrics, "\n"+line)
	}
}

func TestManualAlertsAndDashboardNameTheMetricsThatANodeExports(t *testing.T) {
	n, ca := testenv.NewNode(t), testenv.NewCA(t)
	schema := filepath.Join(n.Dir, "schema.yaml")
	require.NoError(t, os.WriteFile(schema, []byte("{event: string}"), 0o600))
	o := openServer(t, n, ca.Secure(n)+fmt.Sprintf(`
tables: {free: {}, eventlog: {schema: "file://%s", compact: {file: {dir: %q, filter: "function main(row) return true end"}}, streams: [{iceberg: {warehouse: %q}}]}}
rollups: {totals: {from: eventlog, every: 1m, values: {n: count(*)}}}
state: {counts: {from: eventlog, key: event, mutate: {$increment: {n: 1}}}}
writers: {nats: {host: "nats://127.0.0.1", port: %d, split: [{subject: s, table: eventlog, queueGroup: g}]}}`, schema, t.TempDir(), t.TempDir(), testenv.FreePort(t)))
	require.Contains(t, o.ports(n.TLS), "thrift")
	for range 2 {
		require.Regexp(t, "^200", o.ask("", "POST /v1/events/eventlog", `{"event":"a","undeclared":1}`, "Idempotency-Key", "k"))
	}
	require.Regexp(t, "^200", o.ask("", "POST /v1/events/free", "[{\"n\":1},{\"n\":\"\xff\"}]")) // a sibling, and a byte to escape
	require.Regexp(t, "^400", o.ask("", "POST /v1/events/free", "{"))
	require.Regexp(t, "^200", o.ask("", "POST /v1/sql", `{"sql":"select 1"}`))
	require.Eventually(t, func() bool { return strings.Contains(o.ask("", "GET /metrics", ""), "hotfoot_lake_files") }, time.Minute, 20*time.Millisecond)
	scrape := httptest.NewRecorder()
	o.telemetry.ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/", nil))

	read := func(path string) string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(text)
	}
	manual, exported := read("../../docs/operations.md"), map[string]bool{}
	for _, name := range regexp.MustCompile(`(?m)^\w+`).FindAllString(scrape.Body.String(), -1) {
		exported[name] = true
	}
	for _, m := range telemetry.All {
		if m.Name != "hotfoot_bucket_requests_total" { // the tests of failover have a bucket
			assert.Contains(t, scrape.Body.String(), "# TYPE "+m.Name+" "+m.Kind+"\n")
		}
		exported[m.Name] = true
	}
	// These are a file, columns, a Python module and PostgreSQL's tables.
	others := strings.Fields("hotfoot_history hotfoot_id hotfoot_position hotfoot_lineage hotfoot_handler hotfoot_locks hotfoot_state hotfoot_table")
	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	for _, path := range append(pages, "../../README.md", "../../helm/files/alerts.yaml", "../../helm/files/dashboard.json") {
		for _, name := range regexp.MustCompile(`\b(hotfoot|process)_\w+`).FindAllString(read(path), -1) {
			assert.True(t, exported[name] || slices.Contains(others, name), "%s: no node exports %s", path, name)
		}
	}

	var alerts struct {
		Groups []struct {
			Rules []struct{ Alert string }
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(read("../../helm/files/alerts.yaml")), &alerts))
	var shipped []string
	for _, rule := range alerts.Groups[0].Rules {
		shipped = append(shipped, rule.Alert)
	}
	require.Equal(t, shipped, regexp.MustCompile(`\bHotfoot[A-Z]\w+`).FindAllString(manual, -1))
}

func TestLogsAreQueriedAsInTalariaAndTakeNoEvents(t *testing.T) {
	n := testenv.NewNode(t)
	o := openServer(t, n, "")
	o.log.Debug("hidden")
	o.log.With("table", "t").WithGroup("g").Warn("bad \xff", "why", "a b", "key", config.Secret("hush"))
	require.NoError(t, o.halt()) // what is logged last is stored too

	o = openServer(t, n, "")
	thrift := &prestotest.Client{Addr: testenv.Addr(n.ThriftPort), Schema: config.DefaultSchema}
	defer thrift.Close()
	rows, err := thrift.Rows(t.Context(), "logs", []string{"address", "level", "message"}, prestotest.Where{"level": prestotest.In("warning")})
	require.NoError(t, err)
	require.Equal(t, []column.Row{{"address": testenv.Addr(n.GRPCPort), "level": "warning", "message": "bad \ufffd table=t g.why=\"a b\" g.key=[secret]"}}, rows)
	require.NotContains(t, o.ask("", "POST /v1/sql", `{"sql":"select * from logs"}`), "hidden")
	tables, err := o.pipeline.Tables(nil)
	require.NoError(t, err)
	require.Len(t, tables, 1)
}

func TestStatsdHasTalariasNames(t *testing.T) {
	agent, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	defer agent.Close()
	o := openServer(t, testenv.NewNode(t), fmt.Sprintf(`
env: prod
statsd: {host: 127.0.0.1, port: %d}
computed: [{name: c, type: bool, func: 'local stats = require("stats") function main(row) stats.count("seen", 1) return true end'}]
tables: {clicks: {compact: {sinks: [{file: {name: up, dir: %s}}, {file: {name: down, dir: /dev/null/x}}]}}}`, agent.LocalAddr().(*net.UDPAddr).Port, t.TempDir()))
	o.ask("", "POST /v1/events/clicks", `[{"n":1},{"n":2}]`)
	o.ask("", "POST /v1/events/clicks", `{"n":`)
	require.NotEmpty(t, o.ports(nil))
	require.NoError(t, o.halt())

	var got string
	require.NoError(t, agent.SetReadDeadline(time.Now().Add(time.Minute)))
	for _, want := range []string{
		`server.clicks.ingest.row.count:2\|c\|#app_name:talaria,env:prod\n`, `server.clicks.ingest.block.count:1\|c`, `server.ingest.error:1\|c.*type:convert`,
		`compaction.error:1\|c`, `compaction.compactlatency:\d+\|h`, `server.func:.*\|ms.*func:get_table_metadata`, `stats.seen:2\|c`, `main.start:1\|c`,
	} {
		for buffer := make([]byte, 64<<10); !regexp.MustCompile(want).MatchString(got); {
			n, _, err := agent.ReadFrom(buffer)
			require.NoError(t, err, "no %s in\n%s", want, got)
			got += string(buffer[:n])
		}
	}
}
