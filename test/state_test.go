//go:build integration

package test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/client"
	"github.com/hotfootdb/hotfoot/test/testenv"
	"github.com/hotfootdb/hotfoot/test/testenv/postgres"
)

// workThroughKills kills and restarts the nodes by turns, each time that work has made so much more progress, and then stops it.
func workThroughKills(t *testing.T, nodes []*testenv.Node, kills int, every int64, callers int, work func(caller int) error) (done int64) {
	var progress atomic.Int64
	var stop atomic.Bool
	all, failed := errgroup.WithContext(t.Context())
	for caller := range callers {
		all.Go(func() (err error) {
			for ; !stop.Load() && err == nil; progress.Add(1) {
				err = work(caller)
			}
			return err
		})
	}
	defer stop.Store(true)
	for kill := range kills {
		goal := progress.Load() + every
		require.Eventually(t, func() bool { return progress.Load() >= goal || failed.Err() != nil }, patience, 2*time.Millisecond)
		nodes[kill%len(nodes)].Kill()
		stop.Store(kill == kills-1) // the calls in flight still have to be settled
		nodes[kill%len(nodes)].Start()
	}
	require.NoError(t, all.Wait())
	return progress.Load()
}

func TestStateCallersThroughKills(t *testing.T) {
	const config = "state: {counters: {}}\n"
	run := func(t *testing.T, nodes ...*testenv.Node) {
		var tables []client.State
		for _, node := range nodes {
			tables = append(tables, dial(t, node).State("counters"))
		}
		t.Run("64 increments of one key end on the exact total", func(t *testing.T) {
			total := workThroughKills(t, nodes, 4, 500, 64, func(caller int) error {
				return tables[caller%len(tables)].Mutate(t.Context(), "hot", json.RawMessage(`{"$increment":{"n":1}}`))
			})
			for _, table := range tables {
				doc, err := table.Get(t.Context(), "hot")
				require.NoError(t, err)
				require.Equal(t, fmt.Sprintf(`{"n":%d}`, total), string(doc))
			}
		})
		t.Run("mutations and reads are linearizable", func(t *testing.T) { checkLinearizable(t, nodes, tables) })
	}
	t.Run("Pebble", func(t *testing.T) { run(t, testenv.StartNode(t, config)) })
	t.Run("PostgreSQL from two nodes", func(t *testing.T) {
		shared := config + fmt.Sprintf("stateStore: {postgres: %q}", postgres.Start(t).NewDatabase(t))
		run(t, testenv.StartNode(t, shared), testenv.StartNode(t, shared))
	})
}

// stateOp is a call on a document {"n": …}, which the model has as that number, or -1 if there is none.
type stateOp struct {
	kind    string
	n       int
	applied bool
	after   int // as the call returned it
}

var stateModel = porcupine.Model{
	Init: func() any { return -1 },
	Step: func(before, input, _ any) (bool, any) {
		op, n, applied := input.(stateOp), before.(int), true
		switch op.kind {
		case "add":
			n = max(n, 0) + op.n
		case "set":
			n = op.n
		case "swap":
			if applied = n == op.n; applied {
				n += 10
			}
		case "delete":
			n, applied = -1, n >= 0
		}
		return op.applied == applied && op.after == n, n
	},
}

func (op *stateOp) run(ctx context.Context, table client.State) error {
	change, result := client.Change{Key: "register", Return: true, Delete: op.kind == "delete"}, []client.Changed{{Applied: true}}
	switch op.kind {
	case "add":
		change.Mutation = map[string]any{"$increment": map[string]int{"n": op.n}}
	case "set":
		change.Mutation = map[string]any{"$set": map[string]int{"n": op.n}}
	case "swap":
		change.Mutation, change.If = map[string]any{"$set": map[string]int{"n": op.n + 10}}, map[string]any{"$eq": map[string]int{"n": op.n}}
	}
	var err error
	if op.kind == "get" {
		result[0].Document, err = table.Get(ctx, change.Key)
	} else if result, err = table.MutateBatch(ctx, []client.Change{change}); err != nil {
		return err
	}
	doc := struct{ N int }{-1}
	if result[0].Document != nil {
		err = json.Unmarshal(result[0].Document, &doc)
	}
	op.applied, op.after = result[0].Applied, doc.N
	return err
}

func checkLinearizable(t *testing.T, nodes []*testenv.Node, tables []client.State) {
	var mu sync.Mutex
	var history []porcupine.Operation
	rng, began := rand.New(rand.NewPCG(1, 2)), time.Now()
	workThroughKills(t, nodes, 2, 300, 6, func(caller int) error {
		mu.Lock()
		op := stateOp{kind: []string{"get", "get", "add", "add", "set", "swap", "delete"}[rng.IntN(7)], n: 1 + rng.IntN(3)}
		mu.Unlock()
		called := time.Since(began)
		err := op.run(t.Context(), tables[caller%len(tables)])
		returned := time.Since(began)
		mu.Lock()
		defer mu.Unlock()
		history = append(history, porcupine.Operation{ClientId: caller, Input: op, Call: int64(called), Return: int64(returned)})
		return err
	})
	require.Equal(t, porcupine.Ok, porcupine.CheckOperationsTimeout(stateModel, history, patience))
}

const bankConfig = `
tables:
  transfers: {hashBy: user}
  receipts: {hashBy: payee}
state:
  spend:
    from: transfers
    key: user
    mutate: {$increment: {cents: cents, fee: fee, n: 1}}
  accounts:
    from: transfers
    key: user
    handler: |
      function on_event(grain, event)
        assert(event.cents >= 0, "a negative amount")
        grain.value.balance = (grain.value.balance or 0) - event.cents
        grain:send("accounts", event.payee, event.cents)
      end
      function on_message(grain, cents)
        grain.value.balance = (grain.value.balance or 0) + cents
        grain:emit("receipts", {payee = grain.key, cents = cents})
      end
      function action_note(grain, text)
        grain.maps.notes:put(text, true)
        return grain.value.balance
      end
rollups:
  paid: {from: transfers, every: 1h, by: [user], values: {n: count(*), cents: sum(cents), top_fee: max(fee)}}
`

func sendTransfers(t *testing.T, c *client.Client, n int) error {
	events := make([]client.Event, n)
	for i := range events {
		events[i] = client.Event{"user": fmt.Sprint("u", rand.IntN(300)), "payee": fmt.Sprint("u", rand.IntN(300)), "cents": rand.Int64N(1e4), "fee": rand.Float64()}
	}
	return c.IngestBatch(t.Context(), events, client.Tables("transfers"))
}

// awaitQuery waits until a query of embedded SQL gives true.
func awaitQuery(t *testing.T, node *testenv.Node, sql string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, answer, err := node.Request(t.Context(), http.MethodPost, "/v1/sql", "", sqlBody(sql))
		require.NoError(c, err)
		require.Contains(c, answer, "[true]")
	}, time.Minute, 200*time.Millisecond, sql)
}

func TestStateFromEventsThroughKills(t *testing.T) {
	run := func(t *testing.T, config string) *testenv.Node {
		node := testenv.StartNode(t, config)
		c := dial(t, node)
		batches := workThroughKills(t, []*testenv.Node{node}, 4, 40, 1, func(int) error {
			time.Sleep(5 * time.Millisecond) // so that each life is long enough for rounds to commit
			return sendTransfers(t, c, 100)
		})
		awaitState(t, node)
		awaitQuery(t, node, fmt.Sprintf(`SELECT (SELECT count(*) FROM transfers) = %[1]d AND count(*) = %[1]d FROM receipts`, 100*batches))
		awaitQuery(t, node, `SELECT count(*) = 0 FROM spend
			FULL JOIN (SELECT "user" AS key, sum(cents) AS cents, sum(fee) AS fee, count(*) AS n FROM transfers GROUP BY 1) USING (key)
			WHERE ((document->>'cents')::bigint = cents AND (document->>'n')::bigint = n AND abs((document->>'fee')::double - fee) < 1e-9) IS NOT TRUE`)
		awaitQuery(t, node, `SELECT sum(balance) = 0 AND bool_and(balance IS NOT DISTINCT FROM want)
			FROM (SELECT key, (document->>'balance')::bigint AS balance FROM accounts)
			FULL JOIN (SELECT key, sum(cents) AS want
				FROM (SELECT payee AS key, cents FROM transfers UNION ALL SELECT "user", -cents FROM transfers) GROUP BY 1) USING (key)`)
		return node
	}
	t.Run("PostgreSQL", func(t *testing.T) {
		run(t, bankConfig+fmt.Sprintf("stateStore: {postgres: %q}", postgres.Start(t).NewDatabase(t)))
	})
	t.Run("Pebble", func(t *testing.T) { checkStateCommands(t, run(t, bankConfig)) })
}

func checkStateCommands(t *testing.T, node *testenv.Node) {
	event := func(cents int64) client.Event { return client.Event{"user": "ana", "payee": "bo", "cents": cents} }
	require.NoError(t, dial(t, node).IngestBatch(t.Context(), []client.Event{event(-1), event(5)}, client.Tables("transfers")))
	awaitQuery(t, node, `SELECT queued = 2 AND error LIKE '%a negative amount' FROM parked WHERE state = 'accounts' AND key = 'ana'`)
	require.Contains(t, node.Run("state", "parked", "accounts"), "a negative amount")
	node.Run("state", "skip", "accounts", "ana")
	awaitQuery(t, node, `SELECT count(*) = 2 AND sum(abs((document->>'balance')::int)) = 10 FROM accounts WHERE key IN ('ana', 'bo', 'nobody')`)
	require.Equal(t, "5\n", node.Run("state", "call", "accounts", "bo", "note", `"paid"`))
	require.Equal(t, `{"key":"paid","value":true}`+"\n", node.Run("state", "scan", "accounts", "bo", "notes"))

	awaitState(t, node)
	node.Run("state", "mutate", "spend", "ana", `{"$set":{"n":99}}`, "--if", `{"$eq":{"n":2}}`)
	require.Contains(t, node.Fail("state", "delete", "spend", "ana", "--if", `{"$eq":{"n":2}}`), "nothing was changed")
	batch := node.Command("state", "batch", "spend")
	batch.Stdin = strings.NewReader(`{"key": "x", "mutation": {"$set": {"n": 9007199254740993}}}
		{"key": "ana", "delete": true, "if": {"$eq": {"n": 2}}}`)
	require.Equal(t, `{"key":"x","applied":true}`+"\n"+`{"key":"ana","applied":false}`+"\n", string(testenv.Run(t, batch)))
	require.Equal(t, `{"n":9007199254740993}`+"\n", node.Run("state", "get", "spend", "x"))
	require.Contains(t, node.Fail("state", "rebuild", "spend"), "--yes")
	node.Run("state", "rebuild", "spend", "--yes")
	awaitState(t, node)
	require.Equal(t, `{"cents":4,"n":2}`+"\n", node.Run("state", "get", "spend", "ana"))
	node.Stop()
}

func TestStateJoinsEventsInTrino(t *testing.T) {
	node := testenv.StartNode(t, bankConfig)
	require.NoError(t, sendTransfers(t, dial(t, node), 2000))
	awaitState(t, node)
	sql := sharedTrino(t).AddCatalog(t, testenv.TrinoThrift(node.ThriftPort), "data")

	require.Equal(t, sql.Rows(t, `SELECT user, count(*), sum(cents), max(fee) FROM transfers GROUP BY 1 ORDER BY 1`),
		sql.Rows(t, `SELECT user, sum(n), sum(cents), max(top_fee) FROM paid WHERE time > TIMESTAMP '2020-01-01' GROUP BY 1 ORDER BY 1`))
	require.Empty(t, sql.Rows(t, `SELECT * FROM paid WHERE time < TIMESTAMP '2020-01-01'`))

	const join = `SELECT count(*), sum(CAST(json_extract_scalar(s.document, '$.n') AS bigint)) FROM transfers t JOIN spend s ON s.key = t.user`
	require.Contains(t, fmt.Sprint(sql.Rows(t, "EXPLAIN "+join)), "IndexJoin")
	require.Equal(t, sql.Rows(t, `SELECT 2000, sum(n * n) FROM (SELECT count(*) AS n FROM transfers GROUP BY user)`), sql.Rows(t, join))
	require.Equal(t, sql.Rows(t, `SELECT DISTINCT user FROM transfers WHERE user > 'u1' AND user <= 'u2' OR user = 'u7' ORDER BY 1`),
		sql.Rows(t, `SELECT key FROM spend WHERE key > 'u1' AND key <= 'u2' OR key = 'u7' ORDER BY 1`))
	require.Equal(t, sql.Rows(t, `SELECT count(DISTINCT user), 0 FROM transfers`), sql.Rows(t, `SELECT count(*), (SELECT count(*) FROM parked) FROM spend`))
}

func TestStateExampleOfTheManualWithTokens(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "state.md"))
	require.NoError(t, err)
	_, example, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	const all, narrow, writer = "a-token-for-every-table-0123456789", "a-token-that-reads-spend-0123456789", "a-token-that-only-writes-0123456789"
	node := testenv.StartNode(t, example+fmt.Sprintf(`auth:
  tokens:
    - {name: all, token: %s, scopes: [admin]}
    - {name: narrow, token: %s, scopes: [read], tables: [spend]}
    - {name: writer, token: %s, scopes: [write]}`, all, narrow, writer))
	node.Env = []string{"HOTFOOT_TOKEN=" + all}
	require.NoError(t, dial(t, node, client.WithToken(all)).IngestBatch(t.Context(), []client.Event{
		{"event": "transfer", "time": time.Unix(1_900_000_009, 0), "user": "ana", "to": "bo", "amount": 5},
		{"event": "transfer", "time": time.Unix(1_900_000_001, 0), "user": "ana", "to": "cy", "amount": 2},
	}))
	awaitState(t, node)
	require.Equal(t, `{"amount":5,"to":"bo"}`+"\n", node.Run("state", "call", "accounts", "ana", "latest"))

	const accepted, fails = `{"accepted":true}` + "\n", `{"$set":{"total":"text"}}`
	require.Equal(t, accepted, call(t, node, http.StatusAccepted, http.MethodPost, "/v1/state/spend/ana", writer, fails))
	require.Equal(t, accepted, node.Run("state", "delete", "spend", "nobody", "--token", writer))
	node.Until(t, "the failure is in rejected", func() bool { return strings.Contains(node.Run("rejected", "list"), "is a number") })
	require.Contains(t, node.Fail("rejected", "replay"), "1 still")
	require.Contains(t, node.Run("sql", "select reason, body from rejected"), "is a number")

	c := dial(t, node, client.WithToken(narrow))
	doc, err := c.State("spend").Get(t.Context(), "ana")
	require.NoError(t, err)
	require.Equal(t, `{"events":2,"total":7}`, string(doc))
	_, err = c.State("accounts").Get(t.Context(), "ana")
	require.Equal(t, codes.PermissionDenied, status.Code(err))
	require.Equal(t, codes.PermissionDenied, status.Code(c.State("spend").Mutate(t.Context(), "ana", json.RawMessage(`{}`))))
	node.Env = []string{"HOTFOOT_TOKEN=" + narrow}
	require.NotContains(t, node.Run("state", "list"), "accounts")
	require.Contains(t, node.Fail("sql", "select * from accounts"), "not for table")
	require.Contains(t, node.Fail("state", "rebuild", "spend"), "admin")
}
