package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/hotfootdb/hotfoot/client"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

const (
	pendingTimers = "a timer for each key"
	idleCPU       = "CPU while idle, % of a core"
	latest        = "the latest timer, s after it was due"

	// Every sampledEvery-th key emits the time at which the benchmark meant its timer to be due.
	sampledEvery = 50
	timersConfig = `
tables: {eventlog: {}, fired: {}}
state:
  waiting:
    from: eventlog
    key: user
    handler: |
      function on_event(grain, event)
        grain.value.due = event.due
        grain:after(event.seconds, "t")
      end
      function on_timer(grain)
        if grain.value.due then grain:emit("fired", grain.value) end
        grain.value = nil
      end`
)

// measureTimers sets a timer for each of a quarter as many keys as there are events. After a quiet spell, 40,000 fall due each second.
// A timer's lateness runs until a subscriber has its event.
func measureTimers(r *run) {
	const quiet, perSecond = 5 * time.Second, 40_000
	ctx, n, count := context.Background(), testenv.StartNode(r, timersConfig), r.events/4/bulkRows*bulkRows
	c, spread := r.client(n), time.Duration(count)*time.Second/perSecond
	first := time.Now().Add(spread + 2*quiet)
	_, err := drive(count/bulkRows, bulkConnections, func(_, batch int) error {
		events, now := make([]client.Event, bulkRows), time.Now()
		for i := range events {
			key := batch*bulkRows + i
			due := first.Add(time.Duration(key*7919%count) * time.Second / perSecond)
			if events[i] = (client.Event{"user": strconv.Itoa(key), "seconds": due.Sub(now).Seconds()}); key%sampledEvery == 0 {
				events[i]["due"] = due.UnixMicro()
			}
		}
		return c.IngestBatch(ctx, events, client.Tables("eventlog"))
	})
	r.must(err)
	n.Await(r, func() error { return r.caughtUp(n, "state") })
	r.expect("the pending timers", r.timers(n), count)
	if time.Until(first) < quiet {
		r.Fatalf("the timers took too long to set, and leave no quiet spell")
	}
	time.Sleep(time.Until(first) - quiet)
	before := r.cpu(n.Process)
	time.Sleep(quiet - time.Second)
	r.record(idleCPU, pendingTimers, 100*(r.cpu(n.Process)-before)/(quiet-time.Second).Seconds())

	var late time.Duration
	fired := 0
	for rows, err := range c.Subscribe(ctx, client.Subscription{Table: "fired", From: client.Oldest()}) {
		r.must(err)
		for _, event := range rows.Events {
			due, err := strconv.ParseInt(fmt.Sprint(event["due"]), 10, 64)
			r.must(err)
			late = max(late, time.Since(time.UnixMicro(due)))
		}
		if fired += len(rows.Events); fired >= count/sampledEvery {
			break
		}
	}
	r.record(latest, pendingTimers, late.Seconds())
	r.record(peakMemory, pendingTimers, r.peakMiB(n.Process))
	n.Until(r, "every timer has fired", func() bool { return r.timers(n) == 0 })
	r.expect("the events that timers emitted", r.sqlNumber(n, "SELECT count(*) FROM fired"), count/sampledEvery)
}

// timers returns how many the node's one state table has pending.
func (r *run) timers(n *testenv.Node) int {
	var status struct{ State []struct{ Timers int } }
	_, answer, err := n.Request(context.Background(), http.MethodGet, "/v1/status", "", "")
	r.must(err)
	r.must(json.Unmarshal([]byte(answer), &status))
	return status.State[0].Timers
}

func judgeTimers(r *results) {
	r.atMost("CPU while the timers are pending, % of a core", r.of(idleCPU, pendingTimers), 0.5)
	r.atMost("The latest timer, s after it was due", r.of(latest, pendingTimers), 1)
}
