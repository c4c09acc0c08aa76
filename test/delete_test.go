//go:build integration

package test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/client"
	"github.com/hotfootdb/hotfoot/compact"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/admin"
	"github.com/hotfootdb/hotfoot/internal/admin/erase"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
	"github.com/hotfootdb/hotfoot/test/testenv"
	"github.com/hotfootdb/hotfoot/test/testenv/cloud"
	"github.com/hotfootdb/hotfoot/test/testenv/postgres"
)

// erased is the greatest of the customers, so that it is also a bound in statistics.
const erased = "zq7-Xk2@wv9.Jf4"

// filesWithErased has pyarrow search some folders.
func filesWithErased(t *testing.T, folders ...string) string {
	return string(testenv.Python(t, "testdata/find_text.py", append([]string{erased}, folders...)...))
}

func awaitDeletions(t *testing.T, n *testenv.Node, want string) {
	t.Helper()
	n.Await(t, func() error {
		var s admin.Status
		getJSON(t, n, "/v1/status", &s)
		if got := fmt.Sprint(s.Deletions); !strings.Contains(got, want) {
			return fmt.Errorf("deletions: %s", got)
		}
		return nil
	})
}

func TestDeleteClearsAClusterAndItsLakeThroughKills(t *testing.T) {
	t.Parallel()
	nodes, shared := []*testenv.Node{testenv.NewNode(t), testenv.NewNode(t), testenv.NewNode(t)}, t.TempDir()
	lake, files := filepath.Join(shared, "lake"), filepath.Join(shared, "files")
	yaml := fmt.Sprintf(`
cluster: {join: [%s]}
tables:
  events:
    hashBy: customer
    streams:
      - iceberg: {name: lake, warehouse: %q}
      - file: {name: files, encoder: parquet, dir: %q, filter: 'function main(row) if row.n == 21 then error("no") end return true end'}
`, grpcAddresses(nodes...), lake, files)
	startAll(t, nodes, yaml)
	folders := []string{lake}
	for _, n := range nodes {
		folders = append(folders, n.DataDir())
	}
	// Of each ten rows, the one that ends in 1 is the customer's, and the one that ends in 2 is of the bad batch.
	var left []string
	add := func(n *testenv.Node, first int) {
		var events []client.Event
		for i := first; i < first+10; i++ {
			e := client.Event{"n": i, "time": time.Now().UnixMilli(), "customer": fmt.Sprint("c", i%3), "batch": 7}
			switch i % 10 {
			case 1:
				e["customer"] = erased
			case 2:
				e["batch"] = "bad" // which goes to a sibling
			default:
				left = append(left, fmt.Sprint(i))
			}
			events = append(events, e)
		}
		ingest(t, n, "events", events...)
	}
	nodes[0].Run("sql", "from nodes") // which waits for the cluster
	add(nodes[0], 0)
	awaitSinks(t, nodes[0])
	nodes[0].Run("table", "truncate", "events", "--yes") // so these rows are only in the lake
	for i, n := range nodes {
		add(n, 10+10*i)
		awaitSinks(t, n)
	}
	year := fmt.Sprint("year=", time.Now().UTC().Year())
	require.NoError(t, os.Rename(filepath.Join(files, year), filepath.Join(shared, "before")))
	obstacle := writeFile(t, files, year, "in the way of the next round")
	add(nodes[2], 40)
	onlyInLake := func(c compact.Status) bool { return c.Name == "lake" && c.LagRows == 0 || c.LastError != "" }
	awaitCursors(t, nodes[2], onlyInLake)
	require.Equal(t, []string{"5"}, csvRows(nodes[1], "select count(*) from history.events where customer = '"+erased+"'"))
	found := filesWithErased(t, folders...)
	for _, place := range []string{"/wal/", "/outbox/", ".parquet", ".avro"} {
		require.Contains(t, found, place, "the search must be able to find it")
	}

	where := "customer = '" + erased + "' OR batch = 'bad'"
	command := []string{"delete", "--table", "events", "--where", where}
	require.Equal(t, `Matching rows of events: 10
  on the nodes  8
  in sink lake  10
Matching rows that are set aside:
  rejected  1
  parked    0
This cannot clear:
  what sink files has been sent
This cannot be undone.
Type events to go on: hotfoot: not confirmed, so nothing was changed; a script can pass --yes
`, nodes[0].Fail(command...))
	asked, _ := json.Marshal(erase.Count{Table: "events", Where: where})
	count := post(t, nodes[0], "/v1/deletions/count", string(asked), "Content-Type", "application/json")
	ingest(t, nodes[1], "events", client.Event{"n": 52, "time": time.Now().UnixMilli(), "customer": "late", "batch": "bad"})
	left = append(left, "52")
	awaitCursors(t, nodes[1], onlyInLake)

	t.Log("a node is down")
	nodes[1].Kill()
	require.Contains(t, nodes[0].Fail(append(command, "--yes")...), testenv.Addr(nodes[1].GRPCPort))
	call(t, nodes[0], http.StatusServiceUnavailable, http.MethodPost, "/v1/deletions", "", count, "Content-Type", "application/json")
	awaitDeletions(t, nodes[0], "[]")
	nodes[1].Start()
	require.Equal(t, []string{"41"}, csvRows(nodes[0], "select count(*) from events"))

	t.Log("two nodes are killed as the deletion begins")
	resp, err := http.Post(nodes[0].URL("/v1/deletions"), "application/json", strings.NewReader(count))
	require.NoError(t, err)
	defer resp.Body.Close()
	line, err := bufio.NewReader(resp.Body).ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, line, `"step":"clearing the nodes"`)
	nodes[0].Kill()
	nodes[1].Kill()
	logs := nodes[0].Output() + nodes[1].Output()
	awaitDeletions(t, nodes[0].Start(), "unreachable")
	nodes[1].Start()

	t.Log("a failing sink holds up the end, and not the lake")
	awaitDeletions(t, nodes[1], "sink files has rows to deliver first, and is failing")
	require.Regexp(t, `DELETION.*\n\w+ +events +10 .*waiting for other sinks`, nodes[1].Run("status"))
	require.Equal(t, left, csvRows(nodes[1], "select n from history.events order by n"))
	require.Contains(t, nodes[1].Fail("column", "drop", "events", "batch", "--force", "--yes"), "has yet to finish")
	nodes[2].Kill()
	require.NoError(t, os.Remove(obstacle))
	logs += nodes[2].Output()
	nodes[2].Start()
	awaitDeletions(t, nodes[0], "[]")
	require.Subset(t, lakeNumbers(t, files)[year], []int{40, 41, 42}, "the planned round is delivered unchanged")
	require.Equal(t, left[8:], csvRows(nodes[2], "select n from events order by n"))
	require.Equal(t, []string{"0"}, csvRows(nodes[2], "select count(*) from rejected"))
	require.Empty(t, filesWithErased(t, folders[1:]...))
	var inLake []string
	for _, row := range pyiceberg(t, nodes[0], "events", "true", "--sink", "lake") {
		inLake = append(inLake, fmt.Sprint(row["n"]))
	}
	require.Equal(t, left, inLake)
	for _, n := range nodes {
		n.Kill()
		logs += n.Output()
	}
	require.NotContains(t, logs, erased)

	t.Log("the lake's upkeep removes the bytes within a day")
	cfg, err := config.Parse([]byte(yaml))
	require.NoError(t, err)
	now := time.Now()
	kept, err := iceberg.Open(cfg.Tables["events"], cfg.Tables["events"].Streams[0], func() time.Time { return now })
	require.NoError(t, err)
	for range 23 {
		now = now.Add(time.Hour)
		require.NoError(t, kept.Upkeep(t.Context(), false))
	}
	require.Empty(t, filesWithErased(t, lake))
	require.Len(t, pyiceberg(t, nodes[0].Start(), "events", "true", "--sink", "lake"), len(left))
}

func TestDeleteClearsWhatIsSetAsideAndARebuildDoesNotBringItBack(t *testing.T) {
	t.Parallel()
	n := testenv.StartNode(t, `
tables:
  events: {onBadRow: quarantine, schema: {event: string, customer: string, amount: int64, time: int64}}
state:
  totals: {from: events, key: event, handler: 'function on_event(grain, e) assert(e.amount > 0) grain.value.sum = (grain.value.sum or 0) + e.amount end'}
rollups:
  hourly: {from: events, every: 1h, values: {events: count(*)}}
`)
	row := func(event, customer, amount string) string {
		return fmt.Sprintf(`{"event": %q, "customer": %q, "amount": %s}`+"\n", event, customer, amount)
	}
	post(t, n, "/v1/events/events", row("a", erased, "100")+row("a", "bo", "1")+row("b", erased, "0")+row("b", "bo", "2")+row("b", erased, "200")+
		row("c", erased, `"many"`)+row("c", "bo", `"few"`))
	awaitState(t, n)
	n.Stop()
	n.Start()
	for range 3 { // which has the worker cache the column
		require.Equal(t, []string{erased}, csvRows(n, "select max(trim(customer)) as m from events"))
	}
	require.Contains(t, filesWithErased(t, n.DataDir()), "/state/")
	require.Contains(t, n.Fail("delete", "--table", "events", "--where", "custmer = 'x'"), "line 1, column 1")
	require.Contains(t, n.Fail("delete", "--table", "rejected", "--where", "true"), "no event table")
	require.Equal(t, "Matching rows of events: 0", strings.Split(n.Run("delete", "--table", "events", "--where", "customer = 'nobody'"), "\n")[0])

	require.Equal(t, `Matching rows of events: 3
  on the nodes  3
Matching rows that are set aside:
  rejected  1
  parked    2
This cannot clear:
  the documents of state table totals, and the events that it has emitted
  the groups and values of rollup hourly
Deleted.
`, n.Run("delete", "--table", "events", "--where", "customer = '"+erased+"'", "--yes"))
	n.Until(t, "Pebble has removed its old files", func() bool { return filesWithErased(t, n.DataDir()) == "" })
	require.NotContains(t, get(t, n, "/v1/queries")+n.Output(), erased)
	require.Equal(t, []string{"bo"}, csvRows(n, "select max(trim(customer)) as m from events"))
	require.Equal(t, []string{"1,1"}, csvRows(n, "select count(*) as n, count(*) filter (body like '%few%') as few from rejected"))
	require.Equal(t, `{"amount":1,"customer":"bo","event":"a"}`+"\n"+`{"amount":2,"customer":"bo","event":"b"}`+"\n", n.Run("tail", "events", "--last", "2", "--once"))
	sums := func() string {
		return fmt.Sprint(csvRows(n, "select document->>'sum' as total from totals order by key"))
	}
	n.Until(t, "the key is no longer parked", func() bool { return sums() == "[101 2]" })
	n.Run("state", "rebuild", "totals", "--yes")
	n.Until(t, "the table is rebuilt", func() bool { return sums() == "[1 2]" })
}

func TestDeleteReachesTheBucketAndAdoptedLogs(t *testing.T) {
	t.Parallel()
	minio := cloud.StartMinIO(t)
	bucket, files := minio.NewBucket("logs"), t.TempDir()
	a, b, c := testenv.NewNode(t), testenv.NewNode(t), testenv.NewNode(t)
	nodes := []*testenv.Node{a, b, c}
	yaml := fmt.Sprintf(`
cluster: {join: [%s]}
storage: {bucket: "s3://logs"}
stateStore: {postgres: %q}
tables:
  events:
    hashBy: customer
    streams:
      - iceberg: {name: lake, warehouse: %q}
      - file: {name: files, encoder: json, dir: %q}
state:
  totals: {from: events, key: event, handler: 'function on_event(grain, e) assert(e.n ~= 21) grain.value.rows = (grain.value.rows or 0) + 1 end'}
`, grpcAddresses(nodes...), postgres.Start(t).NewDatabase(t), t.TempDir(), files)
	startAll(t, nodes, yaml, minio.Env...)
	var left []string
	add := func(n *testenv.Node, first int) {
		var events []client.Event
		for i := first; i < first+3; i++ {
			events = append(events, client.Event{"n": i, "event": fmt.Sprint("key", first), "customer": "bo"})
		}
		events[1]["customer"], left = erased, append(left, fmt.Sprint(first), fmt.Sprint(first+2))
		ingest(t, n, "events", events...)
	}
	inBucket := func() string {
		copied := t.TempDir()
		for name, data := range bucket.Files() {
			cloud.Folder{T: t, Dir: copied}.Put(name, data)
		}
		return filesWithErased(t, copied)
	}
	a.Run("sql", "from nodes") // which waits for the cluster
	for i, n := range nodes {
		add(n, 10*i)
		awaitSinks(t, n)
		awaitState(t, n)
	}
	year := fmt.Sprint("year=", time.Now().UTC().Year())
	require.NoError(t, os.RemoveAll(filepath.Join(files, year)))
	obstacle := writeFile(t, files, year, "in the way of the next round")
	add(b, 30)
	wipe(t, c)
	awaitLogs(t, a, 1)
	require.NotEmpty(t, inBucket(), "the search must be able to find it")

	t.Log("the node that has the deletion is lost part-way, with its disk")
	asked, _ := json.Marshal(erase.Count{Table: "events", Where: "customer = '" + erased + "'"})
	count := post(t, b, "/v1/deletions/count", string(asked), "Content-Type", "application/json")
	var counted erase.Count
	require.NoError(t, json.Unmarshal([]byte(count), &counted))
	require.Equal(t, []int64{4, 4, 1}, []int64{counted.Rows, counted.Stored, counted.Parked})
	resp, err := http.Post(b.URL("/v1/deletions"), "application/json", strings.NewReader(count))
	require.NoError(t, err)
	defer resp.Body.Close()
	awaitDeletions(t, a, "sink files has rows to deliver first")
	wipe(t, b)
	awaitLogs(t, a, 2)
	awaitDeletions(t, a, "sink files has rows to deliver first")
	require.NoError(t, os.Remove(obstacle))
	awaitDeletions(t, a, "[]")
	require.Empty(t, filesWithErased(t, a.DataDir()))
	a.Until(t, "the bucket has none of it", func() bool { return inBucket() == "" })

	t.Log("the rows stay gone when every log is restored")
	wipe(t, a)
	for _, n := range nodes {
		n.Launch()
	}
	awaitLogs(t, c, 0)
	for _, table := range []string{"events", "history.events"} {
		require.Equal(t, left, csvRows(c, "select n from "+table+" order by n"))
	}
	c.Until(t, "the key is no longer parked", func() bool {
		return fmt.Sprint(csvRows(c, "select document->>'rows' as n from totals where key = 'key20'")) == "[2]"
	})
}
