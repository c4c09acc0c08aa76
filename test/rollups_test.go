//go:build integration

package test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/client"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/test/testenv"
	"github.com/hotfootdb/hotfoot/test/testenv/postgres"
)

func TestRollupsAndStateMoveToPostgreSQLAndGoOnInACluster(t *testing.T) {
	const tables = `
state: {carts: {from: eventlog, key: [shop, ctx.user], mutate: {$max: {most: ctx.sum}}}}
views: {totals: "select shop[:4] as shop, sum(n) as n, max(most) as most from daily group by all"}
rollups: {daily: {from: eventlog, every: 24h, by: shop, values: {n: count(*), most: max(ctx.sum)}}}
`
	long := "long" + strings.Repeat("0123456789", 1000)
	send := func(n *testenv.Node, sum int) {
		ctx := map[string]any{"user": "ana", "sum": sum}
		ingest(t, n, config.DefaultTable, client.Event{"shop": "acme", "ctx": ctx}, client.Event{"shop": long})
		awaitState(t, n)
	}
	one, two := testenv.StartNode(t, tables), testenv.NewNode(t)
	send(one, 5)
	require.Regexp(t, `(?s)WITHOUT A KEY.*carts +eventlog +1 +0 +0 +1 .*GROUPS.*daily +eventlog +2 `, one.Run("state", "list"))
	require.Regexp(t, `state_keyless_events_total{table="carts"} 1\n`, get(t, one, "/metrics"))
	require.Contains(t, call(t, one, http.StatusBadRequest, http.MethodPost, "/v1/state/daily/k", "", "{}"), "is a rollup")
	require.Contains(t, csvRows(one, "select data_type from information_schema.columns where table_name = 'daily'"), "BIGINT")

	one.Configure(strings.Replace(tables, "24h", "1h", 1))
	require.Contains(t, one.Fail("reload"), "give it a new name")
	one.Configure(strings.Replace(tables, "rollups: {", "rollups: {all: {from: eventlog, every: 24h, values: {n: count(*)}}, ", 1))
	require.Contains(t, one.Run("reload"), "rollups.all")
	awaitQuery(t, one, `select sum(n) = 2 from "all"`)

	shared := tables + fmt.Sprintf("stateStore: {postgres: %q}\n", postgres.Start(t).NewDatabase(t))
	one.Configure(shared)
	require.Contains(t, one.Fail("state", "move", "--config", one.ConfigFile()), "stop it first")
	one.Stop()
	require.Contains(t, one.Fail("serve", "--config", one.ConfigFile()), "hotfoot state move")
	require.Contains(t, one.Run("state", "move", "--config", one.ConfigFile()), "Copied and compared")
	require.NotContains(t, one.Run("state", "move", "--config", one.ConfigFile()), "Copied")
	require.Contains(t, one.Configure(tables).Fail("serve", "--config", one.ConfigFile()), "has been moved")
	require.NoError(t, os.RemoveAll(one.DataDir()+"/state"))

	shared += fmt.Sprintf("cluster: {join: [%q, %q]}", testenv.Addr(one.GRPCPort), testenv.Addr(two.GRPCPort))
	one.Configure(shared).Start()
	two.Configure(shared).Start()
	send(one, 3)
	send(two, 4)
	for _, n := range []*testenv.Node{one, two} {
		require.Equal(t, []string{"acme,3,5", "long,3,"}, csvRows(n, "from totals order by all"))
		require.JSONEq(t, `{"most":5}`, n.Run("state", "get", "carts", "acme:ana"))
	}
}
