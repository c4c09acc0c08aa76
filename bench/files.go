package main

import (
	"bufio"
	"encoding/csv"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/hotfootdb/hotfoot/bench/workload"
	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/format/parquet"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

const (
	parquetLoad = "Parquet load"
	csvLoad     = "CSV load"
	largeLoad   = "Parquet load, ten times larger"
	flightLoad  = "Flight SQL bulk ingest"
)

func measureFiles(r *run) {
	r.bulkCost(batchIngest, "", nil)
	r.do(func(r *run) { r.measureLoad(parquetLoad, r.writeFile("events.parquet", 1, writeParquet), r.events) })
	r.do(func(r *run) { r.measureLoad(csvLoad, r.writeFile("events.csv", 1, writeCSV), r.events) })
	if r.index == 0 { // it is long, and its memory varies little
		r.do(func(r *run) { r.measureLoad(largeLoad, r.writeFile("events.parquet", 10, writeParquet), 10*r.events) })
	}
	r.do(measureFlight)
}

// measureLoad counts the CPU of `hotfoot ingest` and the server together.
func (r *run) measureLoad(system, path string, events int) {
	n := testenv.StartNode(r, "")
	idle := r.cpu(n.Process)
	client := n.Command("ingest", "--table", config.DefaultTable, path)
	seconds, _ := drive(1, 1, func(int, int) error { // Run reports failure
		testenv.Run(r, client)
		return nil
	})
	r.expectRows(n, config.DefaultTable, events)
	peak := r.peakMiB(n.Process)
	n.Stop()
	cpu := r.cpu(n.Process) - idle + (client.ProcessState.UserTime() + client.ProcessState.SystemTime()).Seconds()
	r.record(eventsPerSecond, system, float64(events)/seconds)
	r.record(cpuPerMillion, system, cpu/float64(events)*1e6)
	r.record(peakMemory, system, peak)
}

// writeFile writes the clickstream, some times over, to a new file.
func (r *run) writeFile(name string, times int, write fileWriter) string {
	file, err := os.Create(filepath.Join(r.TempDir(), name))
	r.must(err)
	defer file.Close()
	w := bufio.NewWriterSize(file, 1<<20)
	r.must(write(w, slices.Repeat(r.batches, times)))
	r.must(w.Flush())
	r.must(file.Sync()) // so that its pages are not written while the clock runs
	return file.Name()
}

func writeParquet(out io.Writer, batches []*column.Batch) error {
	w := parquet.NewWriter(out, workload.Schema)
	for _, b := range batches {
		if err := w.Write(b); err != nil {
			return err
		}
	}
	return w.Close()
}

func writeCSV(out io.Writer, batches []*column.Batch) error {
	w, cells := csv.NewWriter(out), workload.Schema.LakeNames()
	_ = w.Write(cells) // Error reports it
	var text []byte
	for _, b := range batches {
		for row := range b.Rows {
			for i := range b.Columns {
				text = b.Columns[i].AppendText(text[:0], row)
				cells[i] = string(text)
			}
			_ = w.Write(cells)
		}
	}
	w.Flush()
	return w.Error()
}

func judgeFiles(r *results) {
	r.atLeast("Parquet rows per CPU second ÷ `Batch`", r.ratio(cpuPerMillion, batchIngest, parquetLoad), 1)
	r.atLeast("CSV rows per CPU second ÷ `Batch`", r.ratio(cpuPerMillion, batchIngest, csvLoad), 0.5)
	r.atMost("Memory for a file ten times larger ÷ the smaller's", r.ratio(peakMemory, largeLoad, parquetLoad), 1.2)
	r.atLeast("Flight events/s ÷ `Batch`", r.ratio(eventsPerSecond, flightLoad, batchIngest), 1)
}
