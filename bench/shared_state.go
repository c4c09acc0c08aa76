package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/hotfootdb/hotfoot/client"
	"github.com/hotfootdb/hotfoot/test/testenv"
	"github.com/hotfootdb/hotfoot/test/testenv/postgres"
)

const (
	oneNode, threeNodes = "one node", "three nodes"
	writesPerSecond     = "API writes/s"
	roundTrip           = 5 * time.Millisecond
)

// measureSharedState gives each node the same load, on a PostgreSQL that is a round trip away: four callers that each
// wait for their write, and then a backlog of events. Keys are uniform, and every node gets all of them.
func measureSharedState(r *run) {
	const callers, keys = 4, 100_000
	ctx, server := context.Background(), postgres.Start(r)
	writes, batches := max(r.events/8000, 50), max(r.events/bulkRows/100, 1)
	for i, system := range []string{oneNode, threeNodes} {
		r.do(func(r *run) {
			database, err := url.Parse(server.NewDatabase(r))
			r.must(err)
			database.Host = r.delayed(database.Host, roundTrip/2)
			var nodes []*testenv.Node
			var seeds []string
			for range 1 + 2*i {
				n := testenv.NewNode(r)
				nodes, seeds = append(nodes, n), append(seeds, strconv.Quote(testenv.Addr(n.GRPCPort)))
			}
			var clients []*client.Client
			for _, n := range nodes {
				n.Configure(fmt.Sprintf("cluster: {join: [%s]}\nstateStore: {postgres: %q}\n%s", strings.Join(seeds, ","), database, mutateConfig)).Start()
				clients = append(clients, r.client(n))
			}
			seconds, err := drive(writes*len(nodes), callers*len(nodes), func(worker, i int) error {
				return clients[worker%len(nodes)].State("spend").Mutate(ctx, strconv.Itoa(i*7919%keys), json.RawMessage(`{"$increment": {"writes": 1}}`))
			})
			r.must(err)
			r.record(writesPerSecond, system, float64(writes*len(nodes))/seconds)

			seconds, err = drive(len(nodes), len(nodes), func(_, i int) error {
				r.send(nodes[i].GRPCPort, 1, r.bulk[i*batches:][:batches])
				nodes[i].Await(r, func() error { return r.caughtUp(nodes[i], "state") })
				return nil
			})
			r.must(err)
			r.record(eventsPerSecond, system, float64(batches*bulkRows*len(nodes))/seconds)
			r.expect("the writes in state", r.sqlNumber(nodes[0], "SELECT sum((document->>'writes')::BIGINT) FROM spend"), writes*len(nodes))
			r.expectTotal(nodes[0])
		})
	}
}

func judgeSharedState(r *results) {
	r.atLeast("Three nodes ÷ one, in API writes", r.ratio(writesPerSecond, threeNodes, oneNode), 2)
	r.atLeast("The same in events", r.ratio(eventsPerSecond, threeNodes, oneNode), 2)
}

// delayed returns a loopback address whose connections reach another, with a delay each way.
func (r *run) delayed(address string, delay time.Duration) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	r.Cleanup(func() { _ = listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", address)
			if err != nil {
				_ = near.Close() // which tells the caller
				continue
			}
			go relayLate(near, far, delay)
			go relayLate(far, near, delay)
		}
	}()
	return listener.Addr().String()
}

func relayLate(from, to net.Conn, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 256)
	go func() {
		defer to.Close()
		for p := range packets {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // the reader of the other direction sees a failure too
		}
	}()
	defer close(packets)
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		packets <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(delay)}
	}
}
