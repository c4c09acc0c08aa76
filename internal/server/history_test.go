package server

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

// sqlRequest returns the body of a request to /v1/sql.
func sqlRequest(sql string) string {
	body, _ := json.Marshal(map[string]string{"sql": sql})
	return string(body)
}

// resultRows returns the rows in an answer of /v1/sql, on one line, or else all of the answer.
func resultRows(answer string) string {
	if lines := strings.Split(strings.TrimSpace(answer), "\n"); strings.HasPrefix(lines[len(lines)-1], `],"count"`) {
		return strings.Join(lines[1:len(lines)-1], "")
	}
	return answer
}

func TestHistoryInEveryWayOfAskingSQL(t *testing.T) {
	t.Parallel()
	lake, port := filepath.Join(t.TempDir(), "lake"), testenv.FreePort(t)
	o := openServer(t, testenv.NewNode(t), fmt.Sprintf(`
readers: {postgres: {port: %d}}
tables:
  a: {streams: [{iceberg: {warehouse: %[2]q}}]}
  b: {streams: [{iceberg: {warehouse: %[2]q}}]}
  filtered: {streams: [{iceberg: {warehouse: %[2]q, filter: "function main(row) return true end"}}]}
views: {ever: "SELECT history.a.n FROM history.a", closed: FROM history.b}
auth: {tokens: [{name: admin, token: admin, scopes: [admin]}, {name: narrow, token: narrow, scopes: [read], tables: [a, filtered]}]}`, port, lake))
	ask := func(sql string) string { return resultRows(o.ask("narrow", "POST /v1/sql", sqlRequest(sql))) }
	require.Equal(t, "[0]", ask("select count(*) from history.a"))
	require.Regexp(t, "^200", o.ask("admin", "POST /v1/events/a", `{"event": "old", "n": 1}`))
	require.Eventually(t, func() bool {
		return strings.HasPrefix(o.ask("admin", "POST /v1/tables/truncate", `{"table": "a"}`, "Content-Type", "application/json"), "200")
	}, time.Minute, 20*time.Millisecond)
	require.Regexp(t, "^200", o.ask("admin", "POST /v1/events/a", `{"event": "new", "n": 2}`))

	for sql, want := range map[string]string{
		"from a":                            `["new",2]`,
		"from history.a order by n":         `["old",1],["new",2]`,
		"select count(*) from history.a":    `[2]`,
		"select sum(n)::int from ever":      `[3]`,
		"from history.a order by n limit 1": `["old",1]`,
		`select max("history"."a"."n") from "history"."a" where history.a.event = 'old'`:             `[1]`,
		"select h.n from history.a h anti join a using (event)":                                      `[1]`,
		"select column_name from (describe history.a)":                                               `["event"],["n"]`,
		"select column_name from information_schema.columns where table_schema = 'history'":          `["event"],["n"]`,
		"select schema_name from information_schema.schemata where catalog_name = 'temp' order by 1": `["history"],["main"]`,
		"select table_schema, table_name, table_type from information_schema.tables where table_name <> 'queries' order by all": `["history","a","BASE TABLE"],` +
			`["main","a","BASE TABLE"],["main","ever","VIEW"],["main","filtered","BASE TABLE"]`,
	} {
		require.Equal(t, want, ask(sql), sql)
	}
	for sql, want := range map[string]string{
		"from history.b":        "^403",
		"from closed":           "^403",
		"from history.queries":  "^403",
		"from history.filtered": "^400 .*table filtered has no history: that needs an `iceberg` sink with no `filter`",
	} {
		require.Regexp(t, want, ask(sql), sql)
	}
	require.Regexp(t, "^400 .*no table .*history.nodes", o.ask("admin", "POST /v1/sql", sqlRequest("from history.nodes")))

	pg, err := pgconn.Connect(t.Context(), "postgres://user:narrow@"+testenv.Addr(port)+"?sslmode=disable")
	require.NoError(t, err)
	defer pg.Close(t.Context())
	results, err := pg.Exec(t.Context(), `select sum(n) from history.a; select relname from pg_catalog.pg_class c
		join pg_catalog.pg_namespace n on n.oid = c.relnamespace where nspname = 'history'`).ReadAll()
	require.NoError(t, err)
	require.Equal(t, "[[3]] [[a]]", fmt.Sprintf("%s %s", results[0].Rows, results[1].Rows))

	flight, err := flightsql.NewClient(testenv.Addr(o.node.GRPCPort), nil, nil, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer flight.Close()
	listed := func() (names []string) {
		info, err := flight.GetTables(o.as("narrow"), &flightsql.GetTablesOpts{TableNameFilterPattern: new("a"), IncludeSchema: true})
		require.NoError(t, err)
		rows, err := flight.DoGet(o.as("narrow"), info.Endpoint[0].Ticket)
		require.NoError(t, err)
		defer rows.Release()
		for rows.Next() {
			b := rows.RecordBatch()
			for i := range int(b.NumRows()) {
				names = append(names, b.Column(1).(*array.String).Value(i)+"."+b.Column(2).(*array.String).Value(i))
			}
		}
		require.NoError(t, rows.Err())
		return names
	}
	require.Equal(t, []string{".a", "history.a"}, listed())

	t.Log("a lake that cannot be read fails the history, and nothing else")
	require.Eventually(t, func() bool { return o.store.Table("a").Cursors()[0].Lag == 0 }, time.Minute, 20*time.Millisecond)
	require.NoError(t, os.Rename(lake, lake+".away"))
	require.NoError(t, os.WriteFile(lake, nil, 0o600))
	require.Regexp(t, "^50[03] .*table a", ask("select count(*) from history.a"))
	require.Equal(t, `["new",2]`, ask("from a"))
	require.Equal(t, `[2]`, ask("select count(*) from information_schema.tables where table_name = 'a'"))
	require.Equal(t, []string{".a"}, listed())
	require.NoError(t, os.Remove(lake))
	require.NoError(t, os.Rename(lake+".away", lake))
	require.Equal(t, "[2]", ask("select count(*) from history.a"))
}

func TestAViewOfAHistoryIsCheckedWithTheConfig(t *testing.T) {
	cfg, err := config.Parse([]byte(`
tables: {a: {schema: {n: int64}, compact: {iceberg: {warehouse: lake}}}, b: {}}
views: {good: SELECT a.n FROM history.a, typo: SELECT m FROM history.a, lakeless: FROM history.b}`))
	require.NoError(t, err)
	err = checkViews(t.Context(), cfg)
	require.ErrorContains(t, err, "views.typo: ")
	require.ErrorContains(t, err, "views.lakeless: table b has no history")
	require.NotContains(t, err.Error(), "views.good")
}

func TestHistoryOfThreeNodesIsExactWhileTheyDeliver(t *testing.T) {
	t.Parallel()
	nodes := []*clusterNode{newClusterNode(t), newClusterNode(t), newClusterNode(t)}
	yaml := fmt.Sprintf("cluster: {join: ['%s']}\ntables: {t: {ttl: 1s, streams: [{iceberg: {warehouse: %q}}]}}", testenv.Addr(nodes[0].GRPCPort), t.TempDir())
	for _, n := range nodes {
		require.NoError(t, n.launch(yaml))
		n.await("/readyz", "200 ")
	}
	// Each node gets the numbers from 1 up, two to a request. So a history is right if it has an even number of each node's first numbers.
	var acknowledged [3]atomic.Int64
	send := func(i int) {
		n := acknowledged[i].Load()
		assert.Regexp(t, "^200 ", nodes[i].ask("/v1/events/t", fmt.Sprintf(`{"node": %[1]d, "n": %d}{"node": %[1]d, "n": %[3]d}`, i, n+1, n+2)))
		acknowledged[i].Add(2)
	}
	var writers sync.WaitGroup
	var stopped atomic.Bool
	stop := func() { stopped.Store(true); writers.Wait() }
	defer stop()
	for i := range nodes {
		send(i)
		writers.Go(func() {
			for ; !stopped.Load(); time.Sleep(50 * time.Millisecond) {
				send(i)
			}
		})
	}
	check := func(n *clusterNode, thrift bool) {
		least := []int64{acknowledged[0].Load(), acknowledged[1].Load(), acknowledged[2].Load()}
		totals := make([][2]int64, len(nodes)) // the count and the sum
		if thrift {
			rows, err := n.thrift("history").Rows(t.Context(), "t", nil, nil)
			require.NoError(t, err)
			for _, row := range rows {
				total := &totals[number(row, "node")]
				total[0], total[1] = total[0]+1, total[1]+number(row, "n")
			}
		} else {
			answer := resultRows(n.ask("/v1/sql", sqlRequest("select count(*), sum(n)::bigint from history.t group by node order by node")))
			require.NoError(t, json.Unmarshal([]byte("["+answer+"]"), &totals), answer)
		}
		for i, rows := range least {
			count, sum := totals[i][0], totals[i][1]
			require.True(t, count >= rows && count%2 == 0 && sum == count*(count+1)/2, "node %d had %d rows, and the history has %v", i, rows, totals)
		}
	}
	expired := func(n *clusterNode) bool {
		return resultRows(n.ask("/v1/sql", sqlRequest("select min(n) > 20 from t"))) == "[true]"
	}
	for round := 0; round < 12 || !expired(nodes[0]); round++ {
		require.Less(t, round, 2000, "no row expires")
		check(nodes[round%3], round%2 == 0)
		time.Sleep(50 * time.Millisecond)
	}

	t.Log("the rows of a node that has left are all in the lake")
	stop()
	require.Regexp(t, "^200 ", nodes[2].ask("/v1/nodes/drain", "{}"))
	for _, n := range nodes[:2] {
		require.Eventually(t, func() bool { return strings.Count(n.ask("/v1/nodes", ""), `"id"`) == 2 }, time.Minute, 50*time.Millisecond)
	}
	require.NoError(t, nodes[2].stop())
	check(nodes[0], false)
	check(nodes[1], true)
}

func number(row column.Row, name string) int64 {
	if n, ok := row[name].(int32); ok {
		return int64(n)
	}
	return row[name].(int64)
}
