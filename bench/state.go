package main

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hotfootdb/hotfoot/test/testenv"
	"github.com/hotfootdb/hotfoot/test/testenv/postgres"
)

const (
	withMutate  = "with `mutate`"
	withHandler = "with a Lua handler"
	upserts     = "PostgreSQL, 1,000-row upserts"

	mutateConfig  = "state: {spend: {from: eventlog, key: user, mutate: {$increment: {total: latency}}}}"
	handlerConfig = `
state:
  spend:
    from: eventlog
    key: user
    handler: |
      function on_event(grain, event)
        grain.value.total = (grain.value.total or 0) + event.latency
      end`
)

// measureState times events from the first request until the state reflects the last.
func measureState(r *run) {
	r.bulkCost(batchIngest, "", nil)
	for _, system := range [][2]string{{withMutate, mutateConfig}, {withHandler, handlerConfig}} {
		r.do(func(r *run) {
			n := testenv.StartNode(r, system[1])
			seconds, sent := r.send(n.GRPCPort, bulkConnections, r.bulk), time.Now()
			n.Await(r, func() error { return r.caughtUp(n, "state") })
			r.record(eventsPerSecond, system[0], float64(r.events)/(seconds+time.Since(sent).Seconds()))
			r.record(peakMemory, system[0], r.peakMiB(n.Process))
			n.Stop()
			r.record(cpuPerMillion, system[0], r.perMillion(r.cpu(n.Process)))
			r.expectTotal(n.Start()) // only now, since SQL has a cost of its own
		})
	}
	r.do(measureUpserts)
}

func (r *run) expectTotal(n *testenv.Node) {
	r.expect("the total in state", r.sqlNumber(n, "SELECT sum((document->>'total')::BIGINT) FROM spend"), r.sqlNumber(n, "SELECT sum(latency) FROM eventlog"))
}

// measureUpserts gives PostgreSQL a quarter of the events, each batch already summed by key and
// sorted, which it needs in order not to deadlock.
func measureUpserts(r *run) {
	const upsert = `INSERT INTO spend SELECT * FROM unnest($1::text[], $2::bigint[])
		ON CONFLICT (key) DO UPDATE SET total = spend.total + excluded.total`
	ctx, url := context.Background(), postgres.Start(r).NewDatabase(r)
	var conns []*pgx.Conn
	for range bulkConnections {
		conn, err := pgx.Connect(ctx, url)
		r.must(err)
		defer conn.Close(ctx)
		conns = append(conns, conn)
	}
	_, err := conns[0].Exec(ctx, `CREATE TABLE spend (key text COLLATE "C" PRIMARY KEY, total bigint NOT NULL) WITH (fillfactor = 70)`)
	r.must(err)

	batches := r.batches[:len(r.batches)/4]
	keys, totals := make([][]string, len(batches)), make([][]int64, len(batches))
	for i, b := range batches {
		sums, users, latencies := map[string]int64{}, b.Column("user"), b.Column("latency")
		for row := range b.Rows {
			sums[string(users.Bytes(row))] += latencies.Ints[row]
		}
		keys[i] = slices.Sorted(maps.Keys(sums))
		for _, key := range keys[i] {
			totals[i] = append(totals[i], sums[key])
		}
	}
	seconds, err := drive(len(batches), len(conns), func(worker, i int) error {
		_, err := conns[worker].Exec(ctx, upsert, keys[i], totals[i])
		return err
	})
	r.must(err)
	r.record(eventsPerSecond, upserts, float64(len(batches)*bulkRows)/seconds)
}

func judgeState(r *results) {
	r.atLeast("Ingest with `mutate` ÷ plain ingest, in rows per CPU second", r.ratio(cpuPerMillion, batchIngest, withMutate), 0.8)
	r.atLeast("The same with a Lua handler", r.ratio(cpuPerMillion, batchIngest, withHandler), 0.5)
	r.atLeast("`mutate` ÷ bulk ingest", r.ratio(eventsPerSecond, withMutate, batchIngest), 0.5)
	r.atLeast("A Lua handler ÷ bulk ingest", r.ratio(eventsPerSecond, withHandler, batchIngest), 0.1)
	r.atLeast("`mutate` ÷ PostgreSQL's upserts", r.ratio(eventsPerSecond, withMutate, upserts), 10)
}
