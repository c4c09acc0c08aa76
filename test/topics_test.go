//go:build integration

package test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/client"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

func TestTailAndHTTPFollowATableThroughRestarts(t *testing.T) {
	node := testenv.NewNode(t)
	node.Env = []string{"HOTFOOT_TOKEN=reader-reader-reader"}
	node.Configure(`
tables: {a: {}, b: {}}
auth:
  tokens:
    - {name: reader, token: reader-reader-reader, scopes: [read], tables: [a]}
    - {name: writer, token: writer-writer-writer, scopes: [write]}
`).Start()
	c := dial(t, node, client.WithToken("writer-writer-writer"))
	add := func(events ...client.Event) {
		require.NoError(t, c.IngestBatch(t.Context(), events, client.Tables("a")))
	}
	open := func(method, path, body string, code int) *bufio.Reader {
		req, err := http.NewRequestWithContext(t.Context(), method, node.URL("/v1/events/"+path), strings.NewReader(body))
		require.NoError(t, err)
		req.Header.Set("Authorization", "Bearer reader-reader-reader")
		resp, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		t.Cleanup(func() { _ = resp.Body.Close() })
		require.Equal(t, code, resp.StatusCode)
		return bufio.NewReader(resp.Body)
	}
	add(client.Event{"n": 1 << 60, "text": "\x1b[2J\u009b\u202e"}, client.Event{"n": 2})
	first := `{"n":1152921504606846976,"text":"\u001b[2J\u009b\u202e"}` + "\n" + `{"n":2}` + "\n"
	require.Equal(t, first, node.Run("tail", "a", "--once", "--cursor", "c"))
	require.Contains(t, node.Fail("tail", "b"), "not for table")
	require.Contains(t, node.Fail("tail", "a", "--token", "writer-writer-writer"), "lacks the read scope")
	require.Contains(t, node.Fail("tail", "a", "--from", "soon"), `--from="soon"`)
	open("GET", "b", "", http.StatusForbidden)
	open("GET", "a?where=typo=1", "", http.StatusBadRequest)

	tail := testenv.Start(t, node.Command("tail", "a"))
	printed := func(want string) {
		tail.Until(t, "it has printed "+want, func() bool { return strings.HasSuffix(tail.Output(), want) })
	}
	printed(first)
	node.Kill()
	node.Start()
	add(client.Event{"n": 3})
	printed(first + `{"n":3}` + "\n")
	require.Equal(t, `{"position":2,"row":{"n":3}}`+"\n", node.Run("tail", "a", "--once", "--cursor", "c", "--positions"))

	open("POST", "a/cursors/web", `{"next":1}`, http.StatusNoContent)
	stream := open("GET", "a?cursor=web&where=n=2", "", http.StatusOK)
	line, err := stream.ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, line, `"cluster":false,"next":1}`)
	line, err = stream.ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, `{"position":1,"row":{"n":2}}`+"\n", line)
	node.Stop()
	rest, err := io.ReadAll(stream)
	require.NoError(t, err)
	require.True(t, bytes.HasSuffix(rest, []byte(`{"error":"the server is stopping"}`+"\n")), string(rest))
	require.Zero(t, tail.Terminate())
}

// startApp runs `hotfoot init`, and starts a node with that config but for its ports.
func startApp(t *testing.T, scheme string, port int, more string) (node *testenv.Node, dir string) {
	node = testenv.NewNode(t)
	node.Run("init", "shop")
	dir = filepath.Join(node.Dir, "shop")
	config, err := os.ReadFile(filepath.Join(dir, "hotfoot.yaml"))
	require.NoError(t, err)
	require.Contains(t, string(config), "http://127.0.0.1:8090")
	return node.Configure(strings.ReplaceAll(string(config), "http://127.0.0.1:8090", scheme+"://"+testenv.Addr(port)+more)).Start(), dir
}

func TestInitWritesAnAppThatRuns(t *testing.T) {
	port := testenv.FreePort(t)
	node, dir := startApp(t, "http", port, "")
	python := func(args ...string) *exec.Cmd {
		cmd := exec.Command("python3", args...)
		cmd.Dir, cmd.Env = dir, node.Command().Env
		return cmd
	}
	testenv.Start(t, python("handler.py", strconv.Itoa(port))).AwaitPort(t, port)
	for range 2 {
		require.Equal(t, `c1: {"bonus": 500, "orders": 2, "spent": 2000}`+"\n"+
			`latest: [{"cents": 800, "order": "0003"}, {"cents": 1200, "order": "0001"}]`+"\n", string(testenv.Run(t, python("client.py"))))
	}
	require.Contains(t, node.Run("sql", "select * from customers"), "5000")
	node.Until(t, "the sessions have ended", func() bool {
		return node.Run("state", "scan", "visitors") == "" && strings.Contains(node.Run("sql", "select * from sessions"), "v1")
	})

	mine := filepath.Join(node.Dir, "mine", "handler.py")
	require.NoError(t, os.Mkdir(filepath.Dir(mine), 0o700))
	require.NoError(t, os.WriteFile(mine, []byte("mine"), 0o600))
	require.Contains(t, node.Fail("init", "mine"), "nothing was written")
	files, err := os.ReadDir(filepath.Dir(mine))
	require.NoError(t, err)
	require.Len(t, files, 1)
	kept, err := os.ReadFile(mine)
	require.NoError(t, err)
	require.Equal(t, "mine", string(kept))
}

func TestExampleHandlersCountEachOrderOnceThroughKills(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "handler")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, "./examples/go")
	build.Dir = testenv.Root()
	testenv.Run(t, build)
	t.Run("Go", func(t *testing.T) {
		checkOrders(t, "grpc", func(_ string, port int) *exec.Cmd { return exec.Command(binary, "-listen", testenv.Addr(port)) })
	})
	t.Run("Python", func(t *testing.T) {
		checkOrders(t, "http", func(dir string, port int) *exec.Cmd {
			return exec.Command("python3", filepath.Join(dir, "handler.py"), strconv.Itoa(port))
		})
	})
}

func checkOrders(t *testing.T, scheme string, command func(dir string, port int) *exec.Cmd) {
	const token, customers, batches, batchRows = "the-handlers-token", 50, 3, 500
	port := testenv.FreePort(t)
	node, dir := startApp(t, scheme, port, "\n      token: "+token)
	start := func() *testenv.Process {
		cmd := command(dir, port)
		cmd.Env = append(os.Environ(), "HANDLER_TOKEN="+token)
		p := testenv.Start(t, cmd)
		p.AwaitPort(t, port)
		return p
	}
	c := dial(t, node)
	type customer struct{ Orders, Spent, Bonus int64 }
	want, sent := make([]customer, customers), 0
	send := func() {
		var events []client.Event
		for range batchRows {
			who, referrer, cents := sent%customers, sent*7%customers, int64(1)<<50+int64(sent)
			events = append(events, client.Event{"customer": fmt.Sprint(who), "order": fmt.Sprint(sent), "cents": cents, "referrer": fmt.Sprint(referrer)})
			want[who].Orders, want[who].Spent, sent = want[who].Orders+1, want[who].Spent+cents, sent+1
			want[referrer].Bonus += cents / 10
		}
		require.NoError(t, c.IngestBatch(t.Context(), events, client.Tables("orders")))
	}
	// A customer has no document, and the answer is an error, until the handler has run.
	read := func(path string, into any) {
		_, answer, err := node.Request(t.Context(), http.MethodGet, path, "", "")
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal([]byte(answer), into))
	}
	receipts := func(atLeast int) (orders map[any]int) {
		orders = map[any]int{}
		for rows, err := range c.Subscribe(t.Context(), client.Subscription{Table: "receipts", From: client.Oldest(), Once: atLeast == 0}) {
			require.NoError(t, err)
			for _, event := range rows.Events {
				orders[event["order"]]++
			}
			if atLeast > 0 && len(orders) >= atLeast {
				break
			}
		}
		return orders
	}

	send() // while the handler is down
	require.NoError(t, c.IngestBatch(t.Context(), []client.Event{{"customer": "bad", "order": "x", "cents": -1}}, client.Tables("orders")))
	handler := start()
	receipts(1)
	send()
	handler.Kill()
	start()
	receipts(batchRows + 1)
	send()
	node.Kill()
	require.NotContains(t, node.Output(), token)
	node.Start()

	receipts(batches * batchRows)
	node.Await(t, func() error {
		for i := range want {
			var got customer
			if read("/v1/state/customers/"+fmt.Sprint(i), &got); got != want[i] {
				return fmt.Errorf("customer %d is %+v, not %+v", i, got, want[i])
			}
		}
		return nil
	})
	for order, n := range receipts(0) {
		require.Equal(t, 1, n, order)
	}
	var parked struct{ Keys []struct{ Key, Error string } }
	getJSON(t, node, "/v1/parked/customers", &parked)
	require.Len(t, parked.Keys, 1)
	require.Equal(t, "bad", parked.Keys[0].Key)
	require.Contains(t, parked.Keys[0].Error, "cannot be negative")
}
