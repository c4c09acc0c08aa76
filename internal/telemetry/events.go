package telemetry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hotfootdb/hotfoot/internal/script"
	"github.com/hotfootdb/hotfoot/internal/transport"
)

// Each method here registers its metrics and returns the function that a part calls.

// Refusals counts the connections and requests that the ports turn away.
func (t *Telemetry) Refusals() func(reason string) {
	c := t.counter(refusals, transport.Reasons...)
	return func(reason string) { c.WithLabelValues(reason).Inc() }
}

// Syncs times the log's writes.
func (t *Telemetry) Syncs() func(time.Duration) {
	h := t.histogram(fsync).WithLabelValues()
	return func(d time.Duration) { h.Observe(d.Seconds()) }
}

// Scripts returns what scripts log to and count with. Adding zero starts a series.
func (t *Telemetry) Scripts() (env script.Env, refreshFailed func(source string, times int)) {
	add := func(c *prometheus.CounterVec) func(string, int) {
		return func(name string, n int) { c.WithLabelValues(name).Add(float64(n)) }
	}
	env = script.Env{Log: t.Log, Failed: add(t.counter(scriptFailures))}
	if t.statsd != nil {
		env.Stats = scriptStats{t.statsd}
	}
	return env, add(t.counter(refreshFailures))
}

// ThriftCalls times the calls of Trino and Presto.
func (t *Telemetry) ThriftCalls() func(method string, took time.Duration, err error) {
	h := t.histogram(thriftSeconds)
	return func(method string, took time.Duration, err error) {
		outcome := "ok"
		if err != nil {
			outcome = "error"
		}
		h.WithLabelValues(method, outcome).Observe(took.Seconds())
		t.sendThriftCall(method, took)
	}
}
