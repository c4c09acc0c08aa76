package main

import "github.com/hotfootdb/hotfoot/test/testenv"

const (
	withRollup     = "with a rollup"
	clickHouseView = "ClickHouse with the view"

	rollupConfig = `
rollups:
  per_minute:
    from: eventlog
    every: 1m
    by: [event, country]
    values: {events: count(*), revenue: sum(amount), mean: avg(latency), most: max(latency)}`

	rollupView = `CREATE MATERIALIZED VIEW per_minute ENGINE = AggregatingMergeTree ORDER BY (minute, event, country)` + durable + ` AS
		SELECT toStartOfMinute(fromUnixTimestamp64Milli(time)) AS minute, event, country,
			countState() AS events, sumState(amount) AS revenue, avgState(latency) AS mean, maxState(latency) AS most
		FROM eventlog GROUP BY minute, event, country`
)

// measureRollups counts CPU until the totals reflect the last event.
func measureRollups(r *run) {
	r.bulkCost(batchIngest, "", nil)
	r.do(func(r *run) {
		n := testenv.StartNode(r, rollupConfig)
		r.record(eventsPerSecond, withRollup, float64(r.events)/r.send(n.GRPCPort, bulkConnections, r.bulk))
		n.Await(r, func() error { return r.caughtUp(n, "state") })
		n.Stop()
		r.record(cpuPerMillion, withRollup, r.perMillion(r.cpu(n.Process)))
		n.Start() // only now, since SQL has a cost of its own
		r.expect("the events in the rollup", r.sqlNumber(n, "SELECT sum(events)::BIGINT FROM per_minute"), r.events)
		r.expect("its groups", r.sqlNumber(n, "SELECT count(*) FROM per_minute"), r.sqlNumber(n, "SELECT count(DISTINCT (time // 60000, event, country)) FROM eventlog"))
	})
	r.do(func(r *run) { // a sixteenth of the events, since all would take minutes
		batches := r.batches[:(len(r.batches)+15)/16]
		c, bodies := r.startClickHouse(r.TempDir()), clicks.inserts(batches, bulkRows)
		c.exec(r, clicks.createTable()+durable)
		c.exec(r, rollupView)
		idle, events := r.cpu(c.Process), float64(len(batches)*bulkRows)
		seconds, err := drive(len(bodies), bulkConnections, func(_, i int) error { return c.insert(clicks, bodies[i]) })
		r.must(err)
		r.record(eventsPerSecond, clickHouseView, events/seconds)
		r.record(cpuPerMillion, clickHouseView, (c.settle(r)-idle)/events*1e6)
		r.expect("the events in ClickHouse's view", c.number(r, "SELECT countMerge(events) FROM per_minute"), len(batches)*bulkRows)
	})
}

func judgeRollups(r *results) {
	r.atLeast("Ingest with a rollup ÷ plain ingest, in rows per CPU second", r.ratio(cpuPerMillion, batchIngest, withRollup), 0.85)
	r.atLeast("The same ÷ ClickHouse's with the view, on the same batches", r.ratio(cpuPerMillion, clickHouseView, withRollup), 2)
}
