// Bench measures the real binary, with fsync on, beside its peers in the same run. It prints
// medians and their ratios as Markdown. docs/performance.md explains the method.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// section is one group of measurements, and the targets that it is held to.
type section struct {
	name    string
	measure func(*run)
	judge   func(*results)
	bulk    bool // it sends the bulk workload
	once    bool // one pass takes long, or already gives medians
}

var sections = []section{
	{name: "core", measure: measureCore, judge: judgeCore, bulk: true},
	{name: "ways", measure: measureWays, judge: judgeWays, bulk: true},
	{name: "sql", measure: measureSQL, judge: judgeSQL, once: true},
	{name: "logs", measure: measureLogs, judge: judgeLogs, once: true},
	{name: "dashboards", measure: measureDashboards, judge: judgeDashboards, bulk: true, once: true},
	{name: "tenfold", measure: measureTenfold, judge: judgeTenfold, once: true},
	{name: "lake", measure: measureLake, judge: judgeLake, bulk: true},
	{name: "history", measure: measureHistory, judge: judgeHistory, bulk: true, once: true},
	{name: "iceberg", measure: measureIceberg, judge: judgeIceberg, bulk: true},
	{name: "files", measure: measureFiles, judge: judgeFiles, bulk: true},
	{name: "state", measure: measureState, judge: judgeState, bulk: true},
	{name: "shared-state", measure: measureSharedState, judge: judgeSharedState, bulk: true, once: true},
	{name: "timers", measure: measureTimers, judge: judgeTimers, bulk: true, once: true},
	{name: "rollups", measure: measureRollups, judge: judgeRollups, bulk: true},
	{name: "queues", measure: measureQueues, judge: judgeQueues, bulk: true},
	{name: "otlp", measure: measureOTLP, judge: judgeOTLP, bulk: true},
	{name: "postgres", measure: measurePostgres, judge: judgePostgres, bulk: true, once: true},
	{name: "shapes", measure: measureShapes, judge: judgeShapes, bulk: true},
	{name: "width", measure: measureWidth, judge: func(*results) {}, bulk: true, once: true},
	{name: "scale", measure: measureScale, judge: judgeScale, bulk: true, once: true},
	{name: "bucket", measure: measureBucket, judge: judgeBucket, bulk: true, once: true},
	{name: "trino", measure: measureTrino, judge: func(*results) {}, bulk: true, once: true},
	{name: "before", measure: measureBefore, judge: judgeBefore, bulk: true},
}

// options is the flags that sections read.
type options struct {
	rows      int
	match     *regexp.Regexp
	before    string
	keep      string
	temporary bool // keep is to be removed
}

func (o *options) exit(code int) {
	if o.temporary {
		_ = os.RemoveAll(o.keep) // it is only scratch
	}
	os.Exit(code)
}

func main() {
	log.SetFlags(log.Ltime)
	var names []string
	for _, s := range sections {
		names = append(names, s.name)
	}
	o := &options{match: regexp.MustCompile("")}
	only := flag.String("only", strings.Join(names, ","), "the sections to run")
	events := flag.Int("events", 4_000_000, "events in the bulk workload")
	flag.IntVar(&o.rows, "rows", 20_000_000, "events in the table that is queried; the logs have a tenth as many")
	flag.TextVar(o.match, "match", o.match, "time only the queries whose names match this `expression`")
	flag.StringVar(&o.keep, "keep", "", "a `folder` in which to work, and to keep loaded tables for the next run")
	flag.StringVar(&o.before, "before", "", "an earlier hotfoot `binary`, which the section before compares with this one")
	runs := flag.Int("runs", 3, "runs of which to take the median")
	chart := flag.String("chart", "docs/performance.svg", "where to draw the sections core and sql, if both run; empty for nowhere")
	limit := flag.String("limit", "", "run as the limit server on this address")
	flag.Parse()
	if *limit != "" {
		log.Fatal(serveLimit(*limit))
	}
	chosen := strings.Split(*only, ",")
	if i := slices.IndexFunc(chosen, func(name string) bool { return !slices.Contains(names, name) }); i >= 0 {
		log.Fatalf("no section %q: choose from %v", chosen[i], names)
	}
	if err := o.prepare(); err != nil {
		log.Fatal(err)
	}

	var bulk *load
	all := &results{}
	var panels []panel
	for _, s := range sections {
		if !slices.Contains(chosen, s.name) || s.name == "before" && o.before == "" {
			continue
		}
		if s.bulk && bulk == nil {
			bulk = newLoad(*events)
		}
		start := time.Now()
		for i := 0; i == 0 || i < *runs && !s.once; i++ {
			log.Printf("%s, run %d", s.name, i+1)
			(&run{load: bulk, results: all, options: o, index: i}).do(s.measure)
		}
		s.judge(all)
		panels = append(panels, panelsOf(s.name, all)...)
		fmt.Printf("\n## %s (%s)\n", s.name, time.Since(start).Round(time.Second))
		all.flush(os.Stdout)
	}
	if *chart != "" && slices.Contains(chosen, "core") && slices.Contains(chosen, "sql") {
		if err := os.WriteFile(*chart, drawChart(panels), 0o644); err != nil {
			log.Print(err)
			o.exit(1)
		}
	}
	o.exit(0)
}

// prepare rounds the rows to whole requests, and makes the folder to work in.
func (o *options) prepare() (err error) {
	o.rows = max(o.rows/bulkRows, 20) * bulkRows
	if o.temporary = o.keep == ""; o.temporary {
		o.keep, err = os.MkdirTemp("", "hotfoot-bench-")
		return err
	}
	if o.keep, err = filepath.Abs(o.keep); err != nil {
		return err
	}
	return os.MkdirAll(o.keep, 0o755)
}
