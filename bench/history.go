package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/hotfootdb/hotfoot/bench/workload"
	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

const (
	// eventsPerOlderFile makes 10,000 files for the usual bulk workload.
	eventsPerOlderFile = 400
	olderFileRows      = 10
	filesPerCommit     = 100

	onHistory, onHotTable = "the last minute of the history, among many files", "the last minute of the hot table"
)

// measureHistory delivers the bulk workload to a lake in a folder, and queries it there.
func measureHistory(r *run) {
	dir := r.TempDir()
	// With no upkeep, the files that ClickHouse finds in the folder are the table's, and the small ones are not merged.
	yaml := fmt.Sprintf("tables: {eventlog: {compact: {interval: 1, iceberg: {warehouse: %q, noUpkeep: true}}}}", dir)
	n, a := testenv.StartNode(r, yaml), newArguments(clicks, r.events)
	r.send(n.GRPCPort, bulkConnections, r.bulk)
	n.Await(r, func() error { return r.caughtUp(n, "cursors") })
	r.expect("rows in the history", r.sqlNumber(n, "select count(*) from history.eventlog"), r.events)
	r.settle(n.Process)

	hot := nodeEngine(n)
	history := engine{n.Process, func(s statement, a arguments, call int) ([][]any, float64, error) {
		s.sql = strings.ReplaceAll(s.sql, "from eventlog", "from history.eventlog")
		return hot.ask(s, a, call)
	}}
	r.do(func(r *run) {
		c := r.startClickHouse(r.TempDir())
		c.exec(r, fmt.Sprintf("CREATE VIEW eventlog AS SELECT * FROM file('%s', Parquet)", filepath.Join(dir, "data/eventlog/data/*.parquet")))
		c.settle(r)
		r.compareEngines(history, c.engine(), a, dashboard)
	})

	r.addOlderFiles(yaml, r.events/eventsPerOlderFile)
	r.expect("rows in the history", r.sqlNumber(n, "select count(*) from history.eventlog"), r.events+r.events/eventsPerOlderFile*olderFileRows)
	r.settle(n.Process)
	whole, recent := r.time(history, lastMinute, a, tenfoldCalls), r.time(hot, lastMinute, a, tenfoldCalls)
	if !sameRows(whole.answers[0], recent.answers[0]) {
		r.Fatalf("the history and the hot table differ on the last minute")
	}
	for system, t := range map[string]timing{onHistory: whole, onHotTable: recent} {
		r.record(hotfootMillis, system, t.median)
		r.record("Hotfoot, CPU ms", system, t.cpu)
	}
}

// addOlderFiles gives the lake small files, an hour apart and before the workload, from a log that has left.
func (r *run) addOlderFiles(yaml string, files int) {
	cfg, err := config.Parse([]byte(yaml))
	r.must(err)
	table := cfg.Tables[config.DefaultTable]
	sink, _ := table.HistorySink()
	lake, err := iceberg.Open(table, sink, time.Now)
	r.must(err)
	defer lake.Close()
	ctx, g := context.Background(), workload.New(seed)
	v, err := lake.Current(ctx)
	r.must(err)
	for done := 0; done < files; {
		rows, err := v.Begin(ctx, "earlier", workload.Schema)
		r.must(err)
		span := iceberg.Span{From: int64(done * olderFileRows)}
		for end := min(done+filesPerCommit, files); done < end; done++ {
			b, positions := g.Batch(olderFileRows), column.Column{Name: column.PositionName, Vector: column.Vector{Type: column.Int64}}
			for row := range b.Rows {
				b.Column("time").Ints[row] = workload.StartMillis - int64(files-done)*time.Hour.Milliseconds()
				positions.AppendInt(int64(done*olderFileRows + row))
			}
			b.Columns = append(b.Columns, positions)
			r.must(rows.Add(ctx, b))
			r.must(rows.Flush(ctx))
		}
		span.To = int64(done * olderFileRows)
		v, err = rows.Commit(ctx, span)
		r.must(err)
	}
}

func judgeHistory(r *results) {
	r.atMost("The last minute: the history's time ÷ the hot table's", r.ratio(hotfootMillis, onHistory, onHotTable), 2)
	if ratios := r.each(overClickHouse, dashboard); len(ratios) > 0 {
		r.atMost("Time ÷ ClickHouse's on the same files, geometric mean of the twelve", geometricMean(ratios), 1)
	}
}
