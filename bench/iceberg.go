package main

import (
	"context"
	"fmt"
	"time"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

const (
	withIceberg  = "with an Iceberg sink"
	commitMillis = "a commit of one row, mean ms"
	firstCommits = "the first hundred commits"
	lastCommits  = "a hundred after all the others"
	// eventsPerCommit makes 10,000 commits of the bulk workload's usual size.
	eventsPerCommit = 400
)

func icebergConfig(dir string) string {
	return fmt.Sprintf("tables: {eventlog: {compact: {interval: 1, iceberg: {warehouse: %q}}}}", dir)
}

func measureIceberg(r *run) {
	for _, system := range []string{withParquet, withIceberg} {
		dir := r.TempDir()
		settings := map[string]string{withParquet: lakeConfig(dir, "parquet"), withIceberg: icebergConfig(dir)}[system]
		r.bulkCost(system, settings, func(r *run, n *testenv.Node) {
			n.Await(r, func() error { return r.caughtUp(n, "cursors") })
			r.record(peakMemory, system, r.peakMiB(n.Process))
		})
		r.record("lake bytes per event", system, r.dirBytes(dir)/float64(r.events))
	}
	if r.index == 0 {
		r.measureCommits(r.events / eventsPerCommit)
	}
}

// measureCommits times all that a round asks of a lake in a folder. No upkeep runs, so the table keeps a file for each commit.
func (r *run) measureCommits(commits int) {
	c, err := config.Parse([]byte(icebergConfig(r.TempDir())))
	r.must(err)
	ctx, table := context.Background(), c.Tables[config.DefaultTable]
	lake, err := iceberg.Open(table, table.Sinks()[0], time.Now)
	r.must(err)
	v, err := lake.Create(ctx)
	r.must(err)
	row := r.batches[0].Slice(0, 1)
	commit := func(n int) (meanMillis float64) {
		start := time.Now()
		for range n {
			v, err = lake.Current(ctx)
			r.must(err)
			at := v.Positions["log"]
			rows, err := v.Begin(ctx, "log", row.Schema())
			r.must(err)
			position := column.Column{Name: iceberg.PositionName, Vector: column.Vector{Type: column.Int64, Ints: []int64{at}}}
			r.must(rows.Add(ctx, &column.Batch{Rows: 1, Columns: append([]column.Column{position}, row.Columns...)}))
			r.must(rows.Flush(ctx))
			v, err = rows.Commit(ctx, iceberg.Span{From: at, To: at + 1})
			r.must(err)
		}
		return time.Since(start).Seconds() * 1000 / float64(n)
	}
	r.record(commitMillis, firstCommits, commit(100))
	commit(max(commits-100, 0))
	r.record(commitMillis, lastCommits, commit(100))
	r.expect("files", int(v.Health().Files), max(commits, 100)+100)
}

func judgeIceberg(r *results) {
	r.atMost("CPU with an Iceberg sink ÷ with a Parquet file sink", r.ratio(cpuPerMillion, withIceberg, withParquet), 1.1)
	r.atMost("A late commit ÷ one of the first hundred", r.ratio(commitMillis, lastCommits, firstCommits), 2)
}
