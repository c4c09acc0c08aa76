package server

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/admin"
	"github.com/hotfootdb/hotfoot/internal/cluster"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

// withFolder returns a config in which a folder stands in for storage.bucket.
func withFolder(t *testing.T, n *testenv.Node, folder, yaml string) *config.Config {
	cfg, err := config.Load(t.Context(), n.Configure(yaml).ConfigFile())
	require.NoError(t, err)
	cfg.Storage.Bucket = config.Secret(folder)
	return cfg
}

func openWithFolder(t *testing.T, n *testenv.Node, folder, yaml string) *opened {
	s, err := start(t.Context(), withFolder(t, n, folder, yaml), slog.New(slog.DiscardHandler), Options{})
	o := &opened{Server: s, node: n, t: t, halt: sync.OnceValue(s.stop)}
	t.Cleanup(func() { require.NoError(t, o.halt()) })
	require.NoError(t, err)
	o.await("GET /readyz", "", "200")
	return o
}

// adoptFrom stops another node, and returns the parts of its log once o has adopted that.
func (o *opened) adoptFrom(other *opened) *Server {
	require.NoError(o.t, other.halt())
	require.Eventually(o.t, func() bool { return o.Server.node.Takeovers() > 0 }, time.Minute, 20*time.Millisecond)
	return o.hosted(other.store.ID())
}

func TestALogIsAdoptedWithRowsForASinkThatIsGone(t *testing.T) {
	t.Parallel()
	folder, first := t.TempDir(), testenv.NewNode(t)
	join := fmt.Sprintf("cluster: {join: [%q]}\n", testenv.Addr(first.GRPCPort))
	one := openWithFolder(t, first, folder, join+"tables: {a: {}}")
	two := openWithFolder(t, testenv.NewNode(t), folder, join+"tables: {a: {compact: {file: {name: f, dir: /dev/null/x}}}}")
	two.await("POST /v1/events/a", `{"n":1}`, "200")

	guest := one.adoptFrom(two)
	require.EqualValues(t, 1, guest.store.Table("a").Stats().Rows)
	require.Contains(t, guest.admin.Holding(t.Context()), "1 rows of a for f")
	require.Regexp(t, "^200 ", one.ask("", "POST /v1/cursors/drop?log="+guest.store.ID(), `{"table":"a","name":"f"}`))
	require.NotContains(t, guest.admin.Holding(t.Context()), "for f")
}

func TestResetRemovesTheAdoptedLogsThatACrashHasLeft(t *testing.T) {
	t.Parallel()
	n := testenv.NewNode(t)
	require.NoError(t, openWithFolder(t, n, t.TempDir(), "").halt())
	require.NoError(t, os.MkdirAll(filepath.Join(n.DataDir(), cluster.AdoptedDir, "log"), 0o700))
	left, err := admin.Reset(n.DataDir())
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestANodeThatCannotReachItsStateTakesNoLog(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	owner := openWithFolder(t, testenv.NewNode(t), folder, "")
	yaml := fmt.Sprintf("state: {s: {}}\nstateStore: {postgres: 'postgres://%s/state'}", testenv.Addr(testenv.FreePort(t)))
	err := Run(t.Context(), withFolder(t, testenv.NewNode(t), folder, yaml), slog.New(slog.DiscardHandler), Options{})
	require.ErrorContains(t, err, "stateStore.postgres")
	require.NoError(t, owner.store.CheckOwner(t.Context()))
}

func TestANodeThatWaitsForALogStopsCleanly(t *testing.T) {
	t.Parallel()
	folder, n := t.TempDir(), testenv.NewNode(t)
	openWithFolder(t, testenv.NewNode(t), folder, "") // on its own, it answers no other node
	cfg := withFolder(t, n, folder, fmt.Sprintf("cluster: {join: [%q]}", testenv.Addr(n.GRPCPort)))
	ctx, cancel := context.WithCancel(t.Context())
	defer time.AfterFunc(200*time.Millisecond, cancel).Stop()
	require.NoError(t, Run(ctx, cfg, slog.New(slog.DiscardHandler), Options{}))
}

func TestANodeWithRowsTurnsTheBucketOn(t *testing.T) {
	t.Parallel()
	const yaml = "tables: {a: {}}"
	folder, n := t.TempDir(), testenv.NewNode(t)
	local := openWithFolder(t, n, "", yaml)
	local.await("POST /v1/events/a", `{"n":1}`, "200")
	require.NoError(t, local.halt())
	require.NoError(t, openWithFolder(t, n, folder, yaml).halt())

	restored := openWithFolder(t, testenv.NewNode(t), folder, yaml)
	require.EqualValues(t, 1, restored.store.Table("a").Stats().Rows)
}
