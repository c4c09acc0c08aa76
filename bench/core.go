package main

import (
	"fmt"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

// The systems and measures of the core section.
const (
	hotfoot         = "Hotfoot"
	limitServer     = "Append and fsync only"
	clickHouseSmall = "ClickHouse, 1,000-row inserts with fsync"
	clickHouseLarge = "ClickHouse, 100,000-row inserts"

	eventsPerSecond = "events/s"
	cpuPerMillion   = "CPU s per million events"
	peakMemory      = "peak MiB"
	diskPerEvent    = "bytes on disk per event"
	chattyCalls     = "chatty calls/s"
	pacedP99        = "p99 acknowledgement at half speed, ms"
	busyP99         = "p99 while answering dashboards too, ms"
	groupByMillis   = "`sum(amount)` by country, ms"
	scanTwo         = "Thrift scan of 2 columns, rows/s"
	scanAll         = "Thrift scan of 12 columns, rows/s"
	recentMillis    = "one key's last 20 s, ms"
	lookupMillis    = "one id through Thrift, ms"
)

func measureCore(r *run) {
	var topSpeed float64
	r.do(func(r *run) { topSpeed = r.measureBulk(hotfoot, testenv.StartNode(r, "")) })
	r.do(func(r *run) {
		n := testenv.StartNode(r, "")
		r.record(chattyCalls, hotfoot, chattyRequests/r.send(n.GRPCPort, chattyConnections, r.chatty))
		r.expectRows(n, config.DefaultTable, chattyRequests*chattyRows)
	})
	r.do(func(r *run) {
		r.record(pacedP99, hotfoot, r.pace(testenv.StartNode(r, lakeConfig(r.TempDir(), "parquet")).GRPCPort, topSpeed/2))
	})
	r.do(func(r *run) { r.record(busyP99, hotfoot, r.paceUnderDashboards(topSpeed/2)) })

	r.do(func(r *run) {
		p, port := r.startLimit()
		r.record(eventsPerSecond, limitServer, float64(r.events)/r.send(port, bulkConnections, r.bulk))
		r.record(cpuPerMillion, limitServer, r.perMillion(r.cpu(p)))
		r.record(chattyCalls, limitServer, chattyRequests/r.send(port, chattyConnections, r.chatty))
		r.record(pacedP99, limitServer, r.pace(port, topSpeed/2))
	})
	r.do(func(r *run) { r.measureClickHouse(clickHouseLarge, r.batches, largeInsert, "") })
	r.do(func(r *run) { // an eighth of the events, since all would take minutes
		r.measureClickHouse(clickHouseSmall, r.batches[:(len(r.batches)+7)/8], bulkRows, durable)
	})
}

// paceUnderDashboards is pace for a node that delivers to a lake, and answers as many queries as it can.
func (r *run) paceUnderDashboards(eventsPerSecond float64) float64 {
	n, a := testenv.StartNode(r, lakeConfig(r.TempDir(), "parquet")), newArguments(clicks, r.events)
	r.send(n.GRPCPort, 1, r.bulk[:1]) // which makes the columns
	var done atomic.Bool
	var clients errgroup.Group
	defer done.Store(true)
	for first := range dashboards {
		clients.Go(func() (err error) {
			for call := first; err == nil && !done.Load(); call++ {
				_, _, err = nodeEngine(n).ask(dashboard[call%len(dashboard)], a, call)
			}
			return err
		})
	}
	p99 := r.pace(n.GRPCPort, eventsPerSecond)
	done.Store(true)
	r.must(clients.Wait())
	return p99
}

// measureBulk sends the bulk workload to a new node, queries it and stops it. It returns the events a second.
func (r *run) measureBulk(system string, n *testenv.Node) float64 {
	idle := r.cpu(n.Process)
	speed := float64(r.events) / r.send(n.GRPCPort, bulkConnections, r.bulk)
	ingesting, peak := r.settle(n.Process)-idle, r.peakMiB(n.Process)
	r.expectRows(n, config.DefaultTable, r.events)
	r.record(eventsPerSecond, system, speed)
	r.measureQueries(system, n)
	beforeStop := r.settle(n.Process)
	n.Stop() // seals the last memtable
	r.record(cpuPerMillion, system, r.perMillion(ingesting+max(r.cpu(n.Process)-beforeStop, 0)))
	r.record(peakMemory, system, peak)
	r.record(diskPerEvent, system, r.dirBytes(n.DataDir())/float64(r.events))
	return speed
}

const earlier = "the earlier binary"

// measureBefore shows what a change costs ingest, and what it gains the connector.
func measureBefore(r *run) {
	r.do(func(r *run) { r.measureBulk(hotfoot, testenv.StartNode(r, "")) })
	r.do(func(r *run) {
		n := testenv.NewNode(r).Configure("")
		cmd := n.Command("serve", "--config", n.ConfigFile())
		var err error
		cmd.Path, err = filepath.Abs(r.before)
		r.must(err)
		n.Process = testenv.Start(r, cmd)
		n.Await(r, n.Ready)
		r.measureBulk(earlier, n)
	})
}

func judgeBefore(r *results) {
	r.atMost("CPU for ingest ÷ before", r.ratio(cpuPerMillion, hotfoot, earlier), 1.1)
	r.atMost("Disk ÷ before", r.ratio(diskPerEvent, hotfoot, earlier), 1.1)
}

func lakeConfig(dir, encoder string) string {
	return fmt.Sprintf("tables: {eventlog: {compact: {interval: 1, encoder: %s, file: {dir: %q}}}}", encoder, dir)
}

func judgeCore(r *results) {
	r.atLeast("Bulk ingest ÷ ClickHouse's on the same batches", r.ratio(eventsPerSecond, hotfoot, clickHouseSmall), 3.6)
	r.atLeast("Bulk ingest ÷ ClickHouse's with 100,000-row inserts", r.ratio(eventsPerSecond, hotfoot, clickHouseLarge), 2)
	r.atLeast("Bulk ingest ÷ the limit, which may be met in place of that", r.ratio(eventsPerSecond, hotfoot, limitServer), 0.8)
	r.atLeast("Events per CPU second ÷ ClickHouse's with 100,000-row inserts", r.ratio(cpuPerMillion, clickHouseLarge, hotfoot), 2.5)
	r.atLeast("Events per byte of disk ÷ ClickHouse's", r.ratio(diskPerEvent, clickHouseLarge, hotfoot), 1.85)
	r.atLeast("Chatty calls ÷ the limit's", r.ratio(chattyCalls, hotfoot, limitServer), 1)
	r.atMost("p99 acknowledgement ÷ the limit's", r.ratio(pacedP99, hotfoot, limitServer), 2.5)
	r.atMost("The same, while answering dashboards", r.of(busyP99, hotfoot)/r.of(pacedP99, limitServer), 2.5)
	r.atMost("Peak MiB", r.of(peakMemory, hotfoot), 350)
	// The scan targets are for a machine on which the limit server takes this many events a second.
	machine := r.of(eventsPerSecond, limitServer) / 2_120_000
	r.atLeast("Thrift rows/s with 2 columns", r.of(scanTwo, hotfoot), 13e6*machine)
	r.atLeast("Thrift rows/s with 12 columns", r.of(scanAll, hotfoot), 3.7e6*machine)
	r.atMost("One key's last 20 s, ms", r.of(recentMillis, hotfoot), 15/machine)
}
