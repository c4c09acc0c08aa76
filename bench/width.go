package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/hotfootdb/hotfoot/bench/workload"
	"github.com/hotfootdb/hotfoot/client"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

// lines is the data set of the section width, which nothing has been tuned to.
var lines = &dataset{
	table: config.DefaultTable, hashBy: "event", schema: workload.LineSchema,
	fewValues: regexp.MustCompile(`^(event|level|host|path)$`), nullable: regexp.MustCompile(`^(stack|key_\d+)$`),
}

// distance is what one interface costs, beside its peer or its limit.
type distance struct {
	what, peer   string
	ours, theirs float64
}

// measureWidth uses every interface on log lines, a few at a time and in bulk, and ranks them by their distance.
func measureWidth(r *run) {
	g, rows := workload.NewLogs(seed, 0), max(r.events/25/bulkRows, bulkConnections)*bulkRows
	r.load = &load{events: rows}
	for range rows / bulkRows {
		r.batches = append(r.batches, g.Lines(bulkRows))
	}
	r.bulk = encodeRequests(r.batches)
	all := slices.Concat(r.largeDistances(), r.smallDistances())
	slices.SortFunc(all, func(a, b distance) int { return cmp.Compare(b.ours/b.theirs, a.ours/a.theirs) })
	for _, d := range all {
		name := d.what + "; beside " + d.peer
		r.record(hotfoot, name, d.ours)
		r.record("the other", name, d.theirs)
		r.record(overClickHouse, name, d.ours/d.theirs)
	}
}

// cost returns the CPU seconds per million rows that a measure of another section records.
func (r *run) cost(measure func(r *run, system string)) float64 {
	private := *r.results
	*r.results = results{}
	defer func() { *r.results = private }()
	r.do(func(r *run) { measure(r, hotfoot) })
	return r.of(cpuPerMillion, r.fresh[0].system)
}

// spent returns the CPU seconds per million rows that a server and this process, with its children, spend on f.
func (r *run) spent(server *testenv.Process, f func()) float64 {
	before := r.settle(server) + ownCPU()
	f()
	return r.perMillion(ownCPU() + r.settle(server) - before)
}

func (r *run) largeDistances() (all []distance) {
	add := func(what string, ours float64, peer string, theirs float64) {
		all = append(all, distance{what + ", CPU s per million", peer, ours, theirs})
	}
	exports := map[string]float64{} // ClickHouse's, by format
	inserts := r.cost(func(r *run, system string) {
		c, dir := r.measureInserts(system, lines, "JSONEachRow", writeJSON), r.TempDir()
		for _, format := range []string{"CSV", "JSONEachRow", "Parquet", "ORC", "Arrow"} {
			statement := fmt.Sprintf("INSERT INTO FUNCTION file('%s', %s) SELECT * FROM eventlog", filepath.Join(dir, format), format)
			exports[format] = r.spent(c.Process, func() { c.exec(r, statement) })
		}
	})
	out := func(what string, ours float64, format string) {
		add(what, ours, "ClickHouse writing "+format, exports[format])
	}
	with := func(yaml string) float64 {
		return r.cost(func(r *run, system string) {
			r.bulkCost(system, yaml, func(r *run, n *testenv.Node) { n.Await(r, func() error { return r.caughtUp(n, "cursors") }) })
		})
	}
	plain := with("")
	add(jsonOverHTTP, r.cost(func(r *run, system string) { r.measurePosts(system, jsonLines, writeJSON) }), "ClickHouse", inserts)
	add("Flight in", r.cost(func(r *run, _ string) { measureFlight(r) }), batchIngest, plain)
	add("A computed column", with(`computed: [{name: slow, type: bool, func: "function main(row) return row.level == 'warn' end"}]`), "none", plain)

	sink := func(keys string) float64 {
		return with(fmt.Sprintf("tables: {eventlog: {compact: {interval: 1, "+keys+"}}}", r.TempDir()))
	}
	parquet := sink("encoder: parquet, file: {dir: %q}")
	out("A Parquet sink", parquet-plain, "Parquet")
	out("An ORC sink", sink("encoder: orc, file: {dir: %q}")-plain, "ORC")
	out("A JSON sink", sink("encoder: json, file: {dir: %q}")-plain, "JSONEachRow")
	out("An Iceberg sink", sink("iceberg: {warehouse: %q}")-plain, "Parquet")
	add("Ingest and a sink with `filter`", sink(`encoder: parquet, file: {dir: %q}, filter: "function main(row) return row.level ~= 'debug' end"`), "none", parquet)
	add("Ingest and a sink with `nameFunc`", sink(`encoder: parquet, file: {dir: %q}, nameFunc: "function main(row) return row.level .. '/a.parquet' end"`), "none", parquet)
	r.do(func(r *run) {
		receiver := testenv.Addr(testenv.StartNode(r, "").GRPCPort)
		out("A sink to another node", with(fmt.Sprintf("tables: {eventlog: {streams: [{talaria: {endpoint: %q}}]}}", receiver))-plain, "Arrow")
	})

	r.do(func(r *run) {
		ctx, n := context.Background(), testenv.StartNode(r, "")
		c, events := r.client(n), make([][]client.Event, len(r.batches))
		for i, b := range r.batches {
			events[i] = b.ToRows()
		}
		add("The Go client, with the node", r.spent(n.Process, func() {
			_, err := driveNow(len(events), bulkConnections, func(_, i int) error { return c.IngestBatch(ctx, events[i]) })
			r.must(err)
		}), batchIngest, plain)
		events = nil
		n.Stop() // which seals the rows
		n.Start()
		r.sql(n, "SELECT 1")

		read := func(what, format string, f func() int) {
			out(what, r.spent(n.Process, func() { r.expect("rows of "+what, f(), r.events) }), format)
		}
		read("Flight out", "Arrow", func() int { return r.flightRows(r.flight(n), "FROM eventlog") })
		read("A subscription over HTTP", "JSONEachRow", func() int { return r.get(n, eventsPath+"?from=oldest&follow=false") - 1 })
		read("A subscription in Go", "JSONEachRow", func() (rows int) {
			for some, err := range r.client(n).Subscribe(ctx, client.Subscription{Table: config.DefaultTable, From: client.Oldest(), Once: true}) {
				r.must(err)
				rows += len(some.Events)
			}
			return rows
		})
		read("`hotfoot tail`", "JSONEachRow", func() int { return r.linesOf(n.Command("tail", config.DefaultTable, "--from", "oldest", "--once")) })
		read("`hotfoot sql` as JSON", "JSONEachRow", func() int { return r.linesOf(n.Command("sql", "-f", "jsonl", "FROM eventlog")) })
		read("`hotfoot sql` as CSV", "CSV", func() int {
			stacks := r.sqlNumber(n, "SELECT sum(length(stack) - length(replace(stack, chr(10), ''))) FROM eventlog")
			return r.linesOf(n.Command("sql", "-f", "csv", "FROM eventlog")) - stacks - 1
		})
	})
	return all
}

func (r *run) client(n *testenv.Node) *client.Client {
	c, err := client.Dial(testenv.Addr(n.GRPCPort), client.WithTimeout(time.Minute))
	r.must(err)
	r.Cleanup(func() { _ = c.Close() }) // the server may have gone first
	return c
}

// lineCounter counts the lines that are written to it.
type lineCounter int

func (n *lineCounter) Write(p []byte) (int, error) {
	*n += lineCounter(bytes.Count(p, []byte("\n")))
	return len(p), nil
}

// linesOf runs a command, and counts the lines that it prints.
func (r *run) linesOf(cmd *exec.Cmd) int {
	var n lineCounter
	cmd.Stdout, cmd.Stderr = &n, os.Stderr
	r.must(cmd.Run())
	return int(n)
}

// get counts the lines of a page.
func (r *run) get(n *testenv.Node, path string) int {
	resp, err := httpClient.Get(n.URL(path))
	r.must(err)
	defer resp.Body.Close()
	r.expect("the status of "+path, resp.StatusCode, http.StatusOK)
	var count lineCounter
	_, err = io.Copy(&count, resp.Body)
	r.must(err)
	return int(count)
}
