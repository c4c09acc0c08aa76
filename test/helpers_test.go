//go:build integration

package test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/hotfootdb/hotfoot/client"
	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/compact"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/presto/prestotest"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

// patience is how long anything may take on a loaded machine.
const patience = 5 * time.Minute

const adminToken, readerToken, writerToken = "admin-0123456789abcdef", "reader-0123456789abcdef", "writer-0123456789abcdef"

// grpcAddresses joins the nodes' addresses with commas.
func grpcAddresses(nodes ...*testenv.Node) string {
	var list []string
	for _, n := range nodes {
		list = append(list, testenv.Addr(n.GRPCPort))
	}
	return strings.Join(list, ",")
}

// startAll starts some nodes together, with one config and environment, and waits until each is ready.
func startAll(t *testing.T, nodes []*testenv.Node, config string, env ...string) {
	t.Helper()
	for _, n := range nodes {
		n.Env = env
		n.Configure(config).Launch()
	}
	for _, n := range nodes {
		n.Await(t, n.Ready)
	}
}

// dial returns a Go client that is patient enough to outlast restarts, unless opts give it another timeout.
func dial(t *testing.T, n *testenv.Node, opts ...client.Option) *client.Client {
	return dialAll(t, []*testenv.Node{n}, opts...)
}

func dialAll(t *testing.T, nodes []*testenv.Node, opts ...client.Option) *client.Client {
	c, err := client.Dial(grpcAddresses(nodes...), append([]client.Option{client.WithTimeout(patience)}, opts...)...)
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func dialGRPC(t *testing.T, n *testenv.Node) *grpc.ClientConn {
	conn, err := grpc.NewClient(grpcAddresses(n), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// dialThrift returns a client that connects on first use. The caller closes it.
func dialThrift(n *testenv.Node) *prestotest.Client {
	return &prestotest.Client{Addr: testenv.Addr(n.ThriftPort), Schema: config.DefaultSchema, TLS: n.TLS}
}

// ingest stores events over a connection of their own.
func ingest(t *testing.T, n *testenv.Node, table string, events ...client.Event) {
	t.Helper()
	c := dial(t, n)
	defer c.Close()
	require.NoError(t, c.IngestBatch(t.Context(), events, client.Tables(table)))
}

// call returns the body of an HTTP answer, which must have the status wanted.
func call(t *testing.T, n *testenv.Node, want int, method, path, token, body string, header ...string) string {
	t.Helper()
	code, answer, err := n.Request(t.Context(), method, path, token, body, header...)
	require.NoError(t, err)
	require.Equal(t, want, code, "%s %s %.500s: %.500s", method, path, body, answer)
	return answer
}

func get(t *testing.T, n *testenv.Node, path string) string {
	t.Helper()
	return call(t, n, http.StatusOK, http.MethodGet, path, "", "")
}

func getJSON(t *testing.T, n *testenv.Node, path string, into any) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(get(t, n, path)), into))
}

func post(t *testing.T, n *testenv.Node, path, body string, header ...string) string {
	t.Helper()
	return call(t, n, http.StatusOK, http.MethodPost, path, "", body, header...)
}

// sqlBody returns the body of a request to /v1/sql.
func sqlBody(sql string, params ...any) string {
	body, _ := json.Marshal(map[string]any{"sql": sql, "params": params})
	return string(body)
}

// csvRows returns the rows of a result of `hotfoot sql`, which must have no spaces, as lines of CSV.
func csvRows(n *testenv.Node, sql string) []string {
	return strings.Fields(n.Run("sql", "--format", "csv", sql))[1:]
}

// engineRows runs a query in Trino or Presto and returns its rows as text, such as "a 1; b <nil>".
func engineRows(t *testing.T, sql testenv.Session, query string) string {
	t.Helper()
	var lines []string
	for _, row := range sql.Rows(t, query) {
		lines = append(lines, strings.TrimSuffix(fmt.Sprintln(row...), "\n"))
	}
	return strings.Join(lines, "; ")
}

// storedRows returns a table's rows from the directory of a node that has stopped.
func storedRows(t *testing.T, n *testenv.Node, table string) []column.Row {
	store, err := storage.Open(storage.Options{Dir: n.DataDir()})
	require.NoError(t, err)
	defer store.Close()
	return storagetest.Rows(t, store.Stored(table))
}

// awaitCursors waits until every cursor that keeps rows meets a condition.
func awaitCursors(t *testing.T, n *testenv.Node, condition func(compact.Status) bool) {
	t.Helper()
	n.Await(t, func() error {
		var cursors []compact.Status
		getJSON(t, n, "/v1/cursors", &cursors)
		require.NotEmpty(t, cursors)
		if slices.ContainsFunc(cursors, func(c compact.Status) bool { return !c.Unpinned && !condition(c) }) {
			return fmt.Errorf("cursors: %+v", cursors)
		}
		return nil
	})
}

// awaitSinks waits until a node's sinks have every row.
func awaitSinks(t *testing.T, n *testenv.Node) {
	t.Helper()
	awaitCursors(t, n, func(c compact.Status) bool { return c.LagRows == 0 })
}

// awaitState waits until a node's state tables reflect all of its events. It asks with the token in the node's Env.
func awaitState(t *testing.T, n *testenv.Node) {
	t.Helper()
	n.Await(t, func() error {
		var tables []state.Status
		require.NoError(t, json.Unmarshal([]byte(n.Run("state", "list", "--json")), &tables))
		if slices.ContainsFunc(tables, func(s state.Status) bool { return s.LagRows > 0 }) {
			time.Sleep(200 * time.Millisecond) // each look starts a process
			return fmt.Errorf("state tables: %+v", tables)
		}
		return nil
	})
}

// writeFile writes a file, with any folders that it needs, and returns its path.
func writeFile(t *testing.T, dir, name, content string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
