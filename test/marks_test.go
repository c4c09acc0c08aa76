//go:build integration

package test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/client"
	"github.com/hotfootdb/hotfoot/test/testenv"
	"github.com/hotfootdb/hotfoot/test/testenv/postgres"
)

// Each way in has a range of this many ids.
const idsPerWay = 1_000_000

// postUntilStored sends a request to one node after another, with one idempotency key.
func postUntilStored(ctx context.Context, nodes []*testenv.Node, first int, id int64) {
	for i := first; ctx.Err() == nil; i++ {
		attempt, cancel := context.WithTimeout(ctx, 2*time.Second)
		code, _, _ := nodes[i%len(nodes)].Request(attempt, http.MethodPost, "/v1/events/eventlog", "", fmt.Sprintf(`{"id":%d}`, id), "Idempotency-Key", fmt.Sprint(id))
		if cancel(); code == http.StatusOK {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// awaitRows waits for a statement's result to be some rows, as fmt prints them.
func awaitRows(t *testing.T, n *testenv.Node, sql, want string) {
	t.Helper()
	n.Await(t, func() error {
		time.Sleep(200 * time.Millisecond)
		_, body, err := n.Request(t.Context(), http.MethodPost, "/v1/sql", "", sqlBody(sql))
		var result struct{ Rows [][]json.Number }
		if _ = json.Unmarshal([]byte(body), &result); fmt.Sprint(result.Rows) != want {
			return fmt.Errorf("want %s, got %s (%w)", want, body, err)
		}
		return nil
	})
}

func TestWithABucketNoWayInLosesOrDoublesARowWhenOneNodeDiesAndAnotherFreezes(t *testing.T) {
	t.Parallel()
	feeds := []*queueFeed{kafkaFeed(t, true), natsFeed(t, true), sqsFeed(t, true)}
	feeds[2].rows = 500
	nodes := []*testenv.Node{testenv.NewNode(t), testenv.NewNode(t), testenv.NewNode(t)}
	survivor, killed, frozen := nodes[0], nodes[1], nodes[2]
	config := fmt.Sprintf(`
cluster: {join: [%s]}
storage: {bucket: "s3://files/logs"}
stateStore: {postgres: %q}
writers: {%s, %s, %s}
tables: {eventlog: {hashBy: id}, clicks: {hashBy: user}}
state:
  users:
    from: clicks
    key: user
    handler: 'function on_event(grain, e) if e.n == (grain.value.run or 0) then grain.value.run = e.n + 1 end end'
`, grpcAddresses(nodes...), postgres.Start(t).NewDatabase(t), feeds[0].writers, feeds[1].writers, feeds[2].writers)
	startAll(t, nodes, config, feeds[2].env...)

	// The ways in: three queues, a producer, a caller's keys over HTTP, and a file. Clicks come in order for each user.
	const users, fileRows = 12, 1000
	var stop atomic.Bool
	var senders sync.WaitGroup
	every := func(pause time.Duration, send func()) {
		senders.Go(func() {
			for ; !stop.Load() && t.Context().Err() == nil; time.Sleep(pause) {
				send()
			}
		})
	}
	defer stop.Store(true)
	c := dialAll(t, nodes)
	unordered, ordered := c.NewProducer(client.ProducerConfig{}), c.NewProducer(client.ProducerConfig{RouteBy: "user"})
	var produced, keyed, clicks int64
	every(50*time.Millisecond, func() {
		assert.NoError(t, unordered.Send(t.Context(), client.Event{"id": 3*idsPerWay + produced}))
		for user := range users {
			assert.NoError(t, ordered.Send(t.Context(), client.Event{"user": fmt.Sprint("user-", user), "n": clicks}))
		}
		produced, clicks = produced+1, clicks+1
	})
	every(0, func() {
		postUntilStored(t.Context(), nodes, int(keyed), 4*idsPerWay+keyed)
		keyed++
	})
	file := "id\n"
	for i := range fileRows {
		file += fmt.Sprintln(5*idsPerWay + i)
	}
	path := writeFile(t, t.TempDir(), "ids.csv", file)
	killed.Run("ingest", "--table", "eventlog", path)
	for i, f := range feeds {
		f.sent = int64(i) * idsPerWay
	}
	feeds[0].forget()
	flow := func(rounds int) {
		for range rounds {
			for _, f := range feeds {
				f.publish(max(100/f.rows, 1))
			}
			time.Sleep(200 * time.Millisecond)
		}
	}

	// The subscriber knows only the address of the node that dies.
	lostLog := nodeID(t, killed)
	var seen atomic.Int64
	ended := make(chan error, 1)
	go func() {
		for rows, err := range dial(t, killed).Subscribe(t.Context(), client.Subscription{Table: "eventlog", From: client.Oldest(), Cursor: "c", Node: lostLog}) {
			if err != nil {
				ended <- err
				return
			}
			for _, position := range rows.Positions {
				assert.Equal(t, seen.Add(1)-1, position)
			}
			_ = rows.Ack(t.Context()) // the count shows it
		}
	}()

	flow(10)
	killed.Until(t, "the subscriber has begun", func() bool { return seen.Load() >= fileRows })
	flow(1)
	killed.Kill()
	require.NoError(t, os.RemoveAll(killed.DataDir()))
	require.NoError(t, frozen.Cmd.Process.Signal(syscall.SIGSTOP))
	flow(3)
	awaitRows(t, survivor, "select count(*) from eventlog where id >= 5000000", fmt.Sprintf("[[%d]]", fileRows))
	require.NoError(t, frozen.Cmd.Process.Signal(syscall.SIGCONT))
	flow(3)
	frozen.Await(t, frozen.Ready)
	stop.Store(true)
	senders.Wait()
	require.NoError(t, unordered.Close(t.Context()))
	require.NoError(t, ordered.Close(t.Context()))

	// Everything comes again, with a node that has never seen any of it.
	killed.Start()
	feeds[1].forget()
	feeds[2].forget()
	flow(1)
	for id := range keyed {
		senders.Go(func() { postUntilStored(t.Context(), nodes, int(id+1), 4*idsPerWay+id) })
	}
	senders.Wait()
	for _, n := range nodes {
		require.Contains(t, n.Run("ingest", "--table", "eventlog", path), "already loaded")
	}
	survivor.Until(t, "the queues are empty", func() bool { return !slices.ContainsFunc(feeds, func(f *queueFeed) bool { return !f.drained() }) })
	var want [][]int64
	for way, rows := range []int64{feeds[0].sent, feeds[1].sent % idsPerWay, feeds[2].sent % idsPerWay, produced, keyed, fileRows} {
		want = append(want, []int64{int64(way), rows, rows})
	}
	awaitRows(t, survivor, "select id // 1000000, count(*), count(distinct id) from eventlog group by 1 order by 1", fmt.Sprint(want))
	awaitRows(t, survivor, `select count(*), count(distinct ("user", n)) from clicks`, fmt.Sprintf("[[%d %[1]d]]", users*clicks))
	awaitRows(t, survivor, "select (document->>'run')::int, count(*) from users group by 1", fmt.Sprintf("[[%d %d]]", clicks, users))
	rows := strings.Count(survivor.Run("tail", "eventlog", "--node", lostLog, "--from", "oldest", "--once"), "\n")
	survivor.Until(t, "the subscriber has every row of the lost log", func() bool { return seen.Load() >= int64(rows) || len(ended) > 0 })
	if len(ended) > 0 {
		require.NoError(t, <-ended)
	}
	require.Equal(t, int64(rows), seen.Load())
}
