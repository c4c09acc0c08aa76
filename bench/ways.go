package main

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/format/json"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

const (
	jsonOverHTTP, csvOverHTTP = "JSON Lines over HTTP", "CSV over HTTP"
	clickHouseJSON            = "ClickHouse, JSON Lines in 100,000-row inserts"
	clickHouseCSV             = "ClickHouse, CSV in 100,000-row inserts"
	clickHouseCSVFile         = "ClickHouse, a CSV file"
	clickHouseParquetFile     = "ClickHouse, a Parquet file"

	eventsPath, jsonLines = "/v1/events/" + config.DefaultTable, "application/x-ndjson"
)

// measureWays gives half of the bulk workload, in each format, to Hotfoot and to ClickHouse.
func measureWays(r *run) {
	half := (len(r.batches) + 1) / 2
	r.load = &load{events: half * bulkRows, batches: r.batches[:half], bulk: r.bulk[:half]}
	r.do(func(r *run) { r.measurePosts(jsonOverHTTP, jsonLines, writeJSON) })
	r.do(measureKafka)
	r.do(func(r *run) { r.measureInserts(clickHouseJSON, clicks, "JSONEachRow", writeJSON) })
	r.do(func(r *run) { r.measurePosts(csvOverHTTP, "text/csv", writeCSV) })
	r.do(func(r *run) { r.measureInserts(clickHouseCSV, clicks, "CSVWithNames", writeCSV) })
	for _, f := range []struct {
		ours, theirs, name, format string
		write                      fileWriter
	}{{csvLoad, clickHouseCSVFile, "events.csv", "CSVWithNames", writeCSV}, {parquetLoad, clickHouseParquetFile, "events.parquet", "Parquet", writeParquet}} {
		r.do(func(r *run) {
			path := r.writeFile(f.name, 1, f.write)
			r.measureLoad(f.ours, path, r.events)
			r.fillClickHouse(f.theirs, clicks, "", r.events, 1, func(c *clickHouse, _ int) error {
				_, _, err := c.post(fmt.Sprintf("INSERT INTO %s SELECT * FROM file('%s', %s)", clicks.table, path, f.format), nil)
				return err
			})
		})
	}
}

func judgeWays(r *results) {
	for _, pair := range [][2]string{
		{jsonOverHTTP, clickHouseJSON}, {kafkaLoad, clickHouseJSON}, {csvOverHTTP, clickHouseCSV}, {csvLoad, clickHouseCSVFile}, {parquetLoad, clickHouseParquetFile},
	} {
		r.atLeast(pair[0]+": events per CPU second ÷ ClickHouse's", r.ratio(cpuPerMillion, pair[1], pair[0]), 2)
	}
}

type fileWriter func(io.Writer, []*column.Batch) error

func writeJSON(out io.Writer, batches []*column.Batch) error {
	w := json.NewWriter(out)
	for _, b := range batches {
		if err := w.Write(b); err != nil {
			return err
		}
	}
	return nil
}

// bodies encodes the workload as files of that many rows.
func (l *load) bodies(rows int, write fileWriter) [][]byte {
	groups := slices.Collect(slices.Chunk(l.batches, rows/bulkRows))
	return encodeAll(len(groups), func(i int, _ *rand.Rand) []byte {
		var body bytes.Buffer
		_ = write(&body, groups[i]) // a count of the rows would miss them
		return body.Bytes()
	})
}

func (r *run) measurePosts(system, media string, write fileWriter) {
	bodies, n := r.bodies(bulkRows, write), testenv.StartNode(r, "")
	idle := r.cpu(n.Process)
	r.record(eventsPerSecond, system, float64(r.events)/r.post(n, eventsPath, media, bodies))
	r.record(peakMemory, system, r.peakMiB(n.Process))
	r.expectRows(n, config.DefaultTable, r.events)
	n.Stop()
	r.record(cpuPerMillion, system, r.perMillion(r.cpu(n.Process)-idle))
}

func (r *run) measureInserts(system string, d *dataset, format string, write fileWriter) *clickHouse {
	bodies := r.bodies(largeInsert, write)
	return r.fillClickHouse(system, d, "", r.events, len(bodies), func(c *clickHouse, i int) error {
		_, _, err := c.post("INSERT INTO "+d.table+" FORMAT "+format, bodies[i])
		return err
	})
}
