// Package telemetry is what a node tells of itself: Prometheus metrics, Talaria's StatsD names, and the table logs.
//
// No other package imports Prometheus. A part either calls a function that it was given when something
// happens (events.go), or has a status that is read at each scrape (watch.go). metrics.go defines every metric.
package telemetry

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"sync"

	"github.com/DataDog/datadog-go/v5/statsd"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/auth"
	"github.com/hotfootdb/hotfoot/internal/transport"
)

// Telemetry is one node's metrics and logs.
type Telemetry struct {
	// Log writes to the node's log, and to the table logs.
	Log *slog.Logger

	registry *prometheus.Registry
	logs     *logQueue
	statsd   *statsd.Client // nil unless the config has statsd
	adopted  sync.Map       // an adopted log's *storage.Store to its Parts
}

// New returns the telemetry of a node that logs to log.
func New(cfg *config.Config, log *slog.Logger) (_ *Telemetry, err error) {
	t := &Telemetry{registry: prometheus.NewRegistry()}
	t.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	t.logs = &logQueue{records: make(chan column.Row, logsQueue), address: cfg.OwnAddress(), levels: t.counter(logRecords, levelName(slog.LevelError))}
	t.logs.dropped = t.counter(logsDropped).WithLabelValues()
	t.Log = slog.New(slog.NewMultiHandler(log.Handler(), logHandler{queue: t.logs}))
	t.statsd, err = dialStatsd(cfg, t.Log)
	return t, err
}

// Close sends what StatsD's client still holds.
func (t *Telemetry) Close() error {
	if t.statsd != nil {
		_ = t.statsd.Close() // nobody may be listening
	}
	return nil
}

// Register adds the routes of the metrics and of Go's profiles.
func (t *Telemetry) Register(web *transport.HTTP) {
	web.HandleNodeWide("GET /metrics", auth.Read, t.ServeHTTP)
	// The command line is left out, since it may hold a secret.
	for path, handler := range map[string]http.HandlerFunc{"": pprof.Index, "profile": pprof.Profile, "symbol": pprof.Symbol, "trace": pprof.Trace} {
		web.HandleNodeWide("GET /debug/pprof/"+path, auth.Admin, handler)
	}
}

// ServeHTTP answers a scrape.
func (t *Telemetry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	promhttp.HandlerFor(t.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
}

// counter registers a counter. The series for some values of its one label start at zero, so that their first rise shows.
func (t *Telemetry) counter(m *Metric, values ...string) *prometheus.CounterVec {
	c := register(t, prometheus.NewCounterVec(prometheus.CounterOpts{Name: m.Name, Help: m.Help}, m.Labels))
	for _, value := range values {
		c.WithLabelValues(value)
	}
	return c
}

func (t *Telemetry) histogram(m *Metric) *prometheus.HistogramVec {
	return register(t, prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: m.Name, Help: m.Help, Buckets: m.buckets}, m.Labels))
}

// register returns c, or the one that was registered for the same metric before: a node's logs count together.
func register[C prometheus.Collector](t *Telemetry, c C) C {
	if earlier, ok := errors.AsType[prometheus.AlreadyRegisteredError](t.registry.Register(c)); ok {
		return earlier.ExistingCollector.(C)
	}
	return c
}

// collector is called at each scrape. Its series come and go, so it describes none beforehand.
type collector func(add func(m *Metric, value float64, labels ...string))

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	c(func(m *Metric, value float64, labels ...string) {
		kind := prometheus.GaugeValue
		if m.Kind == "counter" {
			kind = prometheus.CounterValue
		}
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(m.Name, m.Help, m.Labels, nil), kind, value, labels...)
	})
}
