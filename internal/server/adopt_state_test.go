//go:build integration

package server

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/test/testenv"
	"github.com/hotfootdb/hotfoot/test/testenv/postgres"
)

func TestAnAdoptedLogLeavesTimersToTheNodes(t *testing.T) {
	folder, first := t.TempDir(), testenv.NewNode(t)
	yaml := fmt.Sprintf(`
cluster: {join: [%q]}
stateStore: {postgres: %q}
tables: {a: {}, ticks: {}}
state:
  clocks:
    from: a
    key: k
    handler: |
      function on_event(grain) grain:after(0.05, "tick") end
      function on_timer(grain)
        grain:emit("ticks", {k = grain.key})
        grain:after(0.05, "tick")
      end
`, testenv.Addr(first.GRPCPort), postgres.Start(t).NewDatabase(t))
	one, two := openWithFolder(t, first, folder, yaml), openWithFolder(t, testenv.NewNode(t), folder, yaml)
	two.await("POST /v1/events/a", `{"n":1}`, "200") // or its log would end at once
	guest := one.adoptFrom(two)
	one.await("POST /v1/events/a", `[{"k":"a"},{"k":"b"},{"k":"c"},{"k":"d"}]`, "200")

	ticks := func(s *Server) int64 { return s.store.Table("ticks").Stats().Rows }
	require.Eventually(t, func() bool { return ticks(one.Server)+ticks(guest) >= 60 }, time.Minute, 20*time.Millisecond)
	require.Zero(t, ticks(guest), "it would never be empty")
}
