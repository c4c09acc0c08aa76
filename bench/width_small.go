package main

import (
	"context"
	"iter"
	"math/rand/v2"

	"github.com/chromedp/chromedp"

	"github.com/hotfootdb/hotfoot/bench/workload"
	"github.com/hotfootdb/hotfoot/client"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/format/json"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/test/testenv"
	"github.com/hotfootdb/hotfoot/test/testenv/chromium"
)

// smallDistances times one row at a time, and starting.
func (r *run) smallDistances() (all []distance) {
	const calls, starts = 201, 5
	ctx, one := context.Background(), r.batches[0].Slice(0, 1)
	r.do(func(r *run) {
		var peer string
		var theirs float64
		beside := func(name string, calls int, f func()) { peer, theirs = name, medianMillis(calls, f) }
		add := func(what string, calls int, f func()) {
			all = append(all, distance{what + ", ms", peer, medianMillis(calls, f), theirs})
		}
		n := testenv.StartNode(r, "state: {counts: {}}")
		c, flight := r.client(n), r.flight(n)

		_, port := r.startLimit()
		limit, request := r.dial(port, 1)[0], workload.Encode(one, rand.New(rand.NewPCG(seed, 0)))
		beside("a call of the limit server", calls, func() { r.must(workload.Send(ctx, limit, proto.Ingress_Ingest_FullMethodName, request)) })
		text, events := json.AppendRow(nil, one, 0), one.ToRows()
		add("One event over HTTP", calls, func() { r.must(postBody(n, eventsPath, jsonLines, text)) })
		add("One event by the Go client", calls, func() { r.must(c.IngestBatch(ctx, events)) })
		record := r.flightRecords(flight, "FROM eventlog LIMIT 1")
		add("One event by Flight", calls, func() { r.must(flightIngest(flight, record)) })
		next, stop := iter.Pull2(c.Subscribe(ctx, client.Subscription{Table: config.DefaultTable}))
		defer stop()
		_, err, _ := next() // it has started
		r.must(err)
		add("One event, until a subscriber has it", calls, func() {
			r.must(c.IngestBatch(ctx, events))
			for got := 0; got == 0; {
				rows, err, _ := next()
				r.must(err)
				got = len(rows.Events)
			}
		})
		mutation := map[string]any{"$increment": map[string]any{"n": 1}}
		add("One change of state", calls, func() { r.must(c.State("counts").Mutate(ctx, "a", mutation)) })

		beside("a health check", calls, func() { r.get(n, "/healthz") })
		add("One read of state", calls, func() { r.get(n, "/v1/state/counts/a") })
		const query = "SELECT message FROM eventlog LIMIT 1"
		beside("that over HTTP", calls/4, func() { r.sql(n, query) })
		add("One row by Flight", calls/4, func() { r.expect("rows", r.flightRows(flight, query), 1) })

		beside("`hotfoot version`", starts, func() { n.Run("version") })
		add("`hotfoot tail` of ten rows", starts, func() { n.Run("tail", config.DefaultTable, "--once") })
		add("`hotfoot sql` of one row", starts, func() { n.Run("sql", query) })

		tab := chromium.Start(r)
		paint := func(path string) func() {
			return func() {
				r.must(chromedp.Do(tab, chromedp.Navigate(n.URL(path))))
				_, err := chromedp.Run(tab, chromedp.Poll[bool](`performance.getEntriesByName("first-contentful-paint").length > 0`))
				r.must(err)
			}
		}
		beside("a page of one word", starts, paint("/healthz"))
		add("The console's first paint", starts, paint("/"))

		beside("ClickHouse's", 1, func() { r.do(func(r *run) { r.startClickHouse(r.TempDir()).exec(r, "SELECT 1") }) })
		add("Start-up, until a query is answered", starts, func() { r.do(func(r *run) { r.sql(testenv.StartNode(r, ""), "SELECT 1") }) })
	})
	return all
}
