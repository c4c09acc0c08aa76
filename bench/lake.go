package main

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/hotfootdb/hotfoot/test/testenv"
)

const (
	batchIngest = "`Batch` over gRPC"
	withParquet = "with a Parquet file sink"
	withORC     = "with an ORC file sink"
)

// bulkCost sends the bulk workload, calls finish, stops the node and records its CPU time since it was ready.
func (r *run) bulkCost(system, config string, finish func(*run, *testenv.Node)) {
	r.do(func(r *run) {
		n := testenv.StartNode(r, config)
		idle := r.cpu(n.Process)
		r.record(eventsPerSecond, system, float64(r.events)/r.send(n.GRPCPort, bulkConnections, r.bulk))
		if finish != nil {
			finish(r, n)
		}
		n.Stop()
		r.record(cpuPerMillion, system, r.perMillion(r.cpu(n.Process)-idle))
	})
}

func measureLake(r *run) {
	r.bulkCost(batchIngest, "", nil)
	for _, sink := range [][2]string{{withParquet, "parquet"}, {withORC, "orc"}} {
		dir := r.TempDir()
		r.bulkCost(sink[0], lakeConfig(dir, sink[1]), func(r *run, n *testenv.Node) {
			n.Await(r, func() error { return r.caughtUp(n, "cursors") })
			r.record(peakMemory, sink[0], r.peakMiB(n.Process))
		})
		r.record("lake bytes per event", sink[0], r.dirBytes(dir)/float64(r.events))
	}
}

func judgeLake(r *results) {
	r.atLeast("Rows per CPU second with a Parquet sink ÷ without", r.ratio(cpuPerMillion, batchIngest, withParquet), 0.6)
	plain := r.of(cpuPerMillion, batchIngest)
	r.atMost("CPU that ORC adds ÷ what Parquet adds", (r.of(cpuPerMillion, withORC)-plain)/(r.of(cpuPerMillion, withParquet)-plain), 1.5)
}

// caughtUp returns nil once nothing in a section of a node's status lags.
func (r *run) caughtUp(n *testenv.Node, section string) error {
	resp, err := http.Get(n.URL("/v1/status"))
	r.must(err)
	defer resp.Body.Close()
	var status map[string]json.RawMessage
	r.must(json.NewDecoder(resp.Body).Decode(&status))
	var followers []struct {
		Lag *int64 `json:"lag_rows"`
	}
	r.must(json.Unmarshal(status[section], &followers))
	for _, f := range followers {
		if *f.Lag > 0 {
			return fmt.Errorf("%s is %d rows behind", section, *f.Lag)
		}
	}
	return nil
}
