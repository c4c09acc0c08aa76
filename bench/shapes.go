package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotfootdb/hotfoot/bench/workload"
	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

const (
	cpuPerGB    = "CPU s per GB of requests"
	clickstream = "the clickstream"
	manyTables  = 100
)

// shape is a workload that could punish code tuned to the clickstream. Each is about half of the bulk workload's bytes.
type shape struct {
	name   string
	tables int
	batch  func(base *column.Batch, rng *rand.Rand) *column.Batch
}

var shapes = []shape{
	{clickstream, 1, func(b *column.Batch, _ *rand.Rand) *column.Batch { return b }},
	{"500 sparse columns, 10 to a row", 1, workload.Sparse},
	{"a million hash keys", 1, func(b *column.Batch, rng *rand.Rand) *column.Batch {
		return replace(b, "event", func(v *column.Vector) { v.AppendString(fmt.Sprintf("app.screen.%06d", rng.IntN(1e6))) })
	}},
	{"10 KB strings", 1, func(b *column.Batch, rng *rand.Rand) *column.Batch {
		return replace(b.Slice(0, 16), "city", func(v *column.Vector) {
			for start := len(v.Dict.Data); len(v.Dict.Data) < start+10_000; {
				v.Dict.Data = append(append(v.Dict.Data, b.Column("city").Bytes(rng.IntN(b.Rows))...), ' ')
			}
			v.AppendCode(v.Dict.End())
		})
	}},
	{"sort keys in random order", 1, func(b *column.Batch, rng *rand.Rand) *column.Batch {
		return replace(b, "time", func(v *column.Vector) { v.AppendInt(rng.Int64()) })
	}},
	{"100 tables", manyTables, func(b *column.Batch, _ *rand.Rand) *column.Batch { return b }},
}

// replace returns b with new values in one column.
func replace(b *column.Batch, name string, appendValue func(*column.Vector)) *column.Batch {
	b = b.Slice(0, b.Rows)
	v := b.Column(name)
	for *v = (column.Vector{Type: v.Type}); v.Len() < b.Rows; {
		appendValue(v)
	}
	return b
}

func measureShapes(r *run) {
	for _, s := range shapes {
		r.do(func(r *run) { r.measureShape(s) })
	}
	r.do(measureQueriesDuringIngest)
}

func (r *run) measureShape(s shape) {
	var rows, bytes atomic.Int64
	table := func(i int) string { return fmt.Sprint("t", i%s.tables) }
	requests := encodeAll(len(r.batches)/2, func(i int, rng *rand.Rand) []byte {
		b := s.batch(r.batches[i], rng)
		request := workload.Encode(b, rng, table(i))
		rows.Add(int64(b.Rows))
		bytes.Add(int64(len(request)))
		return request
	})
	var yaml strings.Builder
	for i := range s.tables {
		fmt.Fprintf(&yaml, "%s: {}, ", table(i))
	}
	n := testenv.StartNode(r, "tables: {"+yaml.String()+"}")
	idle := r.cpu(n.Process)
	seconds := r.sendTo(proto.Ingress_IngestWithTable_FullMethodName, n.GRPCPort, bulkConnections, requests)
	r.expectRows(n, table(0), int(rows.Load())/len(requests)*((len(requests)+s.tables-1)/s.tables))
	peak := r.peakMiB(n.Process)
	n.Stop()
	r.record(eventsPerSecond, s.name, float64(rows.Load())/seconds)
	r.record(cpuPerGB, s.name, (r.cpu(n.Process)-idle)/float64(bytes.Load())*1e9)
	r.record(peakMemory, s.name, peak)
}

// measureQueriesDuringIngest runs the group-by ten times a second meanwhile. Its CPU is counted too.
func measureQueriesDuringIngest(r *run) {
	const name = "queries during ingest"
	n, bytes := testenv.StartNode(r, ""), 0
	r.send(n.GRPCPort, 1, r.bulk[:1])
	var times []float64
	var done atomic.Bool
	var queries sync.WaitGroup
	queries.Go(func() {
		for tick := time.Tick(100 * time.Millisecond); !done.Load(); <-tick {
			start := time.Now()
			r.expect("countries", len(r.sql(n, groupByQuery)), countries)
			times = append(times, time.Since(start).Seconds()*1000)
		}
	})
	seconds := r.send(n.GRPCPort, bulkConnections, r.bulk[1:])
	done.Store(true)
	queries.Wait()
	r.expectRows(n, config.DefaultTable, r.events)
	peak := r.peakMiB(n.Process)
	n.Stop()
	for _, request := range r.bulk {
		bytes += len(request)
	}
	r.record(eventsPerSecond, name, float64(r.events)/seconds)
	r.record(cpuPerGB, name, r.cpu(n.Process)/float64(bytes)*1e9)
	r.record(peakMemory, name, peak)
	r.record(groupByMillis, name, median(times))
}

func judgeShapes(r *results) {
	for _, s := range shapes[1:] {
		r.atMost("CPU per byte with "+s.name+" ÷ the clickstream's", r.ratio(cpuPerGB, s.name, clickstream), 2)
	}
}
