//go:build integration

package test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/client"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/test/testenv"
	"github.com/hotfootdb/hotfoot/test/testenv/postgres"
)

func TestClusterKeepsEachKeysOrderAndShowsSharedStateOnce(t *testing.T) {
	const keys, rounds = 20, 10
	one, two := testenv.NewNode(t), testenv.NewNode(t)
	yaml := fmt.Sprintf(`
cluster: {join: [%q, %q]}
stateStore: {postgres: %q}
state:
  trails: {from: eventlog, key: user, handler: 'function on_event(grain, e) grain.value.trail = (grain.value.trail or "") .. e.n end'}
`, testenv.Addr(one.GRPCPort), testenv.Addr(two.GRPCPort), postgres.Start(t).NewDatabase(t))
	one.Configure(yaml).Start()
	two.Configure(yaml).Start()

	c, want := dialAll(t, []*testenv.Node{one, two}), map[any]string{}
	for n := range rounds {
		for key := range keys {
			user := fmt.Sprint("user-", key)
			require.NoError(t, c.IngestBatch(t.Context(), []client.Event{{"user": user, "n": n}}, client.RouteBy(user)))
			want[user] = `{"trail":"0123456789"}`
		}
	}
	for _, n := range []*testenv.Node{one, two} {
		awaitState(t, n)
	}
	for _, n := range []*testenv.Node{one, two} {
		thrift := dialThrift(n)
		defer thrift.Close()
		splits, err := thrift.Splits(t.Context(), config.DefaultTable, nil, nil)
		require.NoError(t, err)
		require.Len(t, splits, 2, "both nodes took events")
		rows, err := thrift.Rows(t.Context(), "trails", nil, nil)
		require.NoError(t, err)
		require.Len(t, rows, keys)
		for _, row := range rows {
			require.Equal(t, want[row["key"]], fmt.Sprintf("%s", row["document"]))
		}
	}
}

func TestThreeNodesEndEachSessionOnceAndWaitForOneThatIsDown(t *testing.T) {
	const users = 30
	nodes := []*testenv.Node{testenv.NewNode(t), testenv.NewNode(t), testenv.NewNode(t)}
	yaml := fmt.Sprintf(`
cluster: {join: [%q, %q, %q]}
stateStore: {postgres: %q}
tables: {eventlog: {}, sessions: {}}
state:
  visits:
    from: eventlog
    key: user
    handler: |
      function on_event(g, e) g.value.trail = (g.value.trail or "") .. e.n; g:after(e.seconds, "idle") end
      function on_timer(g) g:emit("sessions", {user = g.key, trail = g.value.trail}); g.value = nil end
`, testenv.Addr(nodes[0].GRPCPort), testenv.Addr(nodes[1].GRPCPort), testenv.Addr(nodes[2].GRPCPort), postgres.Start(t).NewDatabase(t))
	for _, n := range nodes {
		n.Configure(yaml).Start()
	}
	visit := func(n *testenv.Node, id int, seconds float64) {
		events := make([]client.Event, users)
		for i := range events {
			events[i] = client.Event{"user": fmt.Sprint("user-", i), "n": id, "seconds": seconds}
		}
		ingest(t, n, "eventlog", events...)
	}
	awaitStatus := func(holds func(state.Status) bool) {
		nodes[0].Await(t, func() error {
			var tables []state.Status
			if require.NoError(t, json.Unmarshal([]byte(nodes[0].Run("state", "list", "--json")), &tables)); !holds(tables[0]) {
				time.Sleep(200 * time.Millisecond) // each look starts a process
				return fmt.Errorf("the status is %+v", tables[0])
			}
			return nil
		})
	}
	visit(nodes[0], 0, 3600)
	awaitStatus(func(s state.Status) bool { return s.Timers == users })
	for id := 1; id <= 6; id++ {
		visit(nodes[id%3], id, 3600)
	}
	awaitStatus(func(state.Status) bool {
		return strings.Contains(nodes[0].Run("state", "get", "visits", "user-0"), "0123456")
	})
	for _, n := range nodes {
		awaitState(t, n)
	}
	nodes[2].Kill()
	visit(nodes[0], 7, 0)
	time.Sleep(10 * time.Millisecond)
	visit(nodes[1], 8, 0)
	awaitStatus(func(s state.Status) bool { return len(s.WaitingFor) == 1 && s.Waiting == users && s.Timers == users })
	require.Contains(t, nodes[0].Run("state", "list"), "timers wait for")

	nodes[2].Start()
	awaitStatus(func(s state.Status) bool { return s.Timers == 0 && s.Documents == 0 && s.Waiting == 0 })
	nodes[0].Await(t, func() error {
		got, _ := nodes[0].Command("sql", "--format", "csv", "select trail, count(*) n, count(distinct user) users from sessions group by 1 order by 1").CombinedOutput()
		if want := "trail,n,users\n01234567,30,30\n8,30,30\n"; string(got) != want {
			return fmt.Errorf("the sessions are %s", got)
		}
		return nil
	})
}
