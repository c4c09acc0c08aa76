package telemetry

import (
	"errors"
	"slices"

	"github.com/hotfootdb/hotfoot/compact"
	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/ingress/rejected"
	"github.com/hotfootdb/hotfoot/internal/auth"
	"github.com/hotfootdb/hotfoot/internal/cluster"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/internal/subscribe"
	"github.com/hotfootdb/hotfoot/storage"
)

// Parts is what is read at each scrape.
type Parts struct {
	Version       string
	Ready         func() error
	ReloadFailed  func() bool
	Certificates  *auth.Certificates // nil without TLS
	Store         *storage.Store
	Node          *cluster.Node
	Deliveries    func() []*compact.Delivery
	Sources       func() []*queue.Monitor
	State         *state.Engine
	Subscriptions *subscribe.Service
}

// Watch adds the metrics of a node's parts.
func (t *Telemetry) Watch(p Parts) {
	for _, c := range []collector{p.node, p.storage, p.bucket, p.tables, p.sinks, p.sources, p.state} {
		t.registry.MustRegister(c)
	}
	t.registry.MustRegister(collector(t.adoptedLogs))
}

// WatchAdopted adds the metrics of an adopted log's tables, sinks and state, with the label log, until stop is called.
func (t *Telemetry) WatchAdopted(p Parts) (stop func()) {
	t.adopted.Store(p.Store, p)
	return func() { t.adopted.Delete(p.Store) }
}

func (t *Telemetry) adoptedLogs(add sample) {
	for _, parts := range t.adopted.Range {
		p := parts.(Parts)
		labelled := func(m *Metric, value float64, labels ...string) {
			withLog := *m
			withLog.Labels = append(slices.Clip(m.Labels), "log")
			add(&withLog, value, append(labels, p.Store.ID())...)
		}
		p.bucket(labelled)
		p.tables(labelled)
		p.sinks(labelled)
		p.state(labelled)
	}
}

type sample = func(m *Metric, value float64, labels ...string)

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (p Parts) node(add sample) {
	add(buildInfo, 1, p.Version)
	add(ready, oneIf(p.Ready() == nil))
	add(reloadFailed, oneIf(p.ReloadFailed()))
	add(subscriptions, float64(p.Subscriptions.Subscriptions()))
	if p.Certificates != nil {
		add(certificateExpiry, float64(p.Certificates.Expiry().Unix()))
	}
	states, down, adopted := map[cluster.State]float64{}, 0.0, 0.0
	for _, m := range p.Node.Statuses() {
		states[m.State] += oneIf(m.Owner == "")
		down, adopted = down+oneIf(!m.Up), adopted+oneIf(m.Owner == p.Store.ID())
	}
	for _, s := range []cluster.State{cluster.Active, cluster.Draining} {
		add(clusterNodes, states[s], string(s))
	}
	add(clusterUnreachable, down)
	add(clusterAdopted, adopted)
	add(clusterTakeovers, float64(p.Node.Takeovers()))
}

func (p Parts) bucket(add sample) {
	st := p.Store.BucketStats()
	for kind, n := range st.Requests {
		add(bucketRequests, float64(n), kind)
	}
	add(bucketFailures, float64(st.Failures))
	add(bucketDown, oneIf(errors.Is(p.Store.Writable(), storage.ErrUnreachable)))
}

func (p Parts) storage(add sample) {
	st := p.Store.Stats()
	add(diskFree, float64(st.FreeBytes))
	add(diskTotal, float64(st.TotalBytes))
	add(storageMemory, float64(st.MemoryBytes))
	add(storageMemoryLimit, float64(st.MemoryLimit))
	add(walFiles, float64(st.WALFiles))
}

func (p Parts) tables(add sample) {
	for _, t := range p.Store.AllStored() {
		st := t.Stats()
		add(tableRows, float64(st.Rows), t.Name())
		add(tableColumns, float64(len(t.Schema())), t.Name())
		add(tableSegments, float64(st.Segments), t.Name())
		add(tableDisk, float64(st.DiskBytes), t.Name())
		add(tableMemory, float64(st.MemoryBytes), t.Name())
		if !st.Last.IsZero() {
			add(tableLastArrival, float64(st.Last.Unix()), t.Name())
		}
	}
	if t := p.Store.Table(rejected.Table); t != nil {
		now := t.Snapshot()
		add(rejectedRows, float64(now.To-now.From))
	}
}

func (p Parts) sinks(add sample) {
	for _, d := range p.Deliveries() {
		s := d.Status()
		add(sinkLagRows, float64(s.LagRows), s.Table, s.Name)
		add(sinkLagSeconds, s.LagSeconds, s.Table, s.Name)
		add(sinkFailing, oneIf(s.LastError != ""), s.Table, s.Name)
		add(sinkRows, float64(s.Rows), s.Table, s.Name)
		add(sinkFiles, float64(s.Files), s.Table, s.Name)
		add(sinkBytes, float64(s.Bytes), s.Table, s.Name)
		add(sinkRejected, float64(s.Rejected), s.Table, s.Name)
		add(sinkErrors, float64(s.Errors), s.Table, s.Name)
		if lake := s.Lake; lake != nil {
			add(lakeFiles, float64(lake.Files), s.Table, s.Name)
			add(lakeBytes, float64(lake.Bytes), s.Table, s.Name)
			add(lakeSnapshots, float64(lake.Snapshots), s.Table, s.Name)
			add(lakeGapRows, float64(lake.GapRows()), s.Table, s.Name)
			add(lakeUpkeep, float64(max(lake.LastUpkeep.Unix(), 0)), s.Table, s.Name)
			add(lakeFailing, oneIf(lake.UpkeepError != ""), s.Table, s.Name)
		}
	}
}

func (p Parts) sources(add sample) {
	for _, m := range p.Sources() {
		s := m.Status()
		add(sourceRows, float64(s.Rows), s.Name)
		add(sourceRejected, float64(s.Rejected), s.Name)
		add(sourceErrors, float64(s.Errors), s.Name)
		add(sourceLag, float64(s.Lag), s.Name)
		add(sourceUp, oneIf(s.State == queue.Running), s.Name)
	}
}

func (p Parts) state(add sample) {
	for _, t := range p.State.Tables() {
		s := t.Status()
		add(stateLagRows, float64(s.LagRows), s.Name)
		add(stateLagSeconds, s.LagSeconds, s.Name)
		add(stateFailing, oneIf(s.LastError != ""), s.Name)
		if r := s.Rollup; r != nil {
			add(rollupGroups, float64(r.Groups), s.Name)
			add(rollupLeftOut, float64(r.Expired), s.Name, "expired")
			add(rollupLeftOut, float64(r.Failed), s.Name, "failed")
			continue
		}
		add(stateKeyless, float64(s.Keyless), s.Name)
		add(stateDocuments, float64(s.Documents), s.Name)
		add(stateParked, float64(s.Parked), s.Name)
		add(stateWaiting, float64(s.Waiting), s.Name)
		add(stateTimers, float64(s.Timers), s.Name)
	}
}
