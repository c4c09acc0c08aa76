package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/internal/admin/erase"
	"github.com/hotfootdb/hotfoot/internal/auth"
	"github.com/hotfootdb/hotfoot/internal/cluster"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/storage"
)

// Status is the answer to GET /v1/status, which `hotfoot status` and the console show. It leaves out the tables that the caller may not read.
type Status struct {
	Node     string           `json:"node"`
	Version  string           `json:"version"`
	Started  time.Time        `json:"started"`
	NotReady string           `json:"not_ready,omitempty"`
	Reload   ReloadStatus     `json:"reload,omitzero"`
	Storage  StorageStatus    `json:"storage"`
	Nodes    []cluster.Status `json:"nodes"`
	Tables   []TableStatus    `json:"tables"`
	Cursors  []CursorStatus   `json:"cursors"`
	Sources  []queue.Status   `json:"sources"`
	State    []state.Status   `json:"state,omitempty"`

	Deletions []erase.Progress `json:"deletions,omitempty"` // that have yet to finish, on any node
}

// TableStatus is a table of a Status. It counts the rows of one node.
type TableStatus struct {
	Name        string         `json:"name"`
	Kind        string         `json:"kind"`      // events, system, or unlisted if it has left the config
	Rows        int64          `json:"rows"`      // visible
	Committed   int64          `json:"committed"` // ever
	Oldest      int64          `json:"oldest"`    // the position of the first visible row
	DiskBytes   int64          `json:"disk_bytes"`
	MemoryBytes int64          `json:"memory_bytes"`
	First       time.Time      `json:"first,omitzero"` // when the oldest visible row arrived
	Last        time.Time      `json:"last,omitzero"`
	HashBy      string         `json:"hash_by"`
	SortBy      string         `json:"sort_by"`
	TTLSeconds  float64        `json:"ttl_seconds"` // zero: for ever
	Columns     []ColumnStatus `json:"columns"`
}

// ColumnStatus is a column of a TableStatus.
type ColumnStatus struct {
	Name string      `json:"name"`
	Type column.Type `json:"type"`
	// SiblingOf names the column whose values this one takes when they do not convert, or when a row has that name twice.
	SiblingOf string `json:"sibling_of,omitempty"`
}

// StorageStatus is the node's disk and memory.
type StorageStatus struct {
	FreeBytes        int64 `json:"free_bytes"` // of the volume
	TotalBytes       int64 `json:"total_bytes"`
	MemoryBytes      int64 `json:"memory_bytes"` // in rows not yet sealed
	MemoryLimitBytes int64 `json:"memory_limit_bytes"`

	Bucket *BucketStatus `json:"bucket,omitempty"` // nil without storage.bucket
}

// BucketStatus is how a log in a bucket is doing.
type BucketStatus struct {
	Epoch     uint64 `json:"epoch"`           // rises each time that the log is taken
	Takeovers int64  `json:"takeovers"`       // the logs that its node has adopted since it started
	Error     string `json:"error,omitempty"` // why the bucket is out of reach
}

func (a *Admin) bucketStatus() *BucketStatus {
	if a.Current().Config.Storage.Bucket == "" {
		return nil
	}
	b := &BucketStatus{Epoch: a.Store.Head().Epoch, Takeovers: a.Node.Takeovers()}
	if err := a.Store.Writable(); errors.Is(err, storage.ErrUnreachable) {
		b.Error = err.Error()
	}
	return b
}

func (a *Admin) status(ctx context.Context) Status {
	st := a.Store.Stats()
	s := Status{
		Node: a.Store.ID(), Version: a.Version, Started: a.Started.UTC(), Storage: StorageStatus{st.FreeBytes, st.TotalBytes, st.MemoryBytes, st.MemoryLimit, a.bucketStatus()},
		Nodes: a.nodes(ctx), Tables: a.tables(ctx), Cursors: a.cursors(ctx), Sources: []queue.Status{}, Deletions: a.deletions(ctx),
	}
	if err := a.Ready(); err != nil {
		s.NotReady = err.Error()
	}
	if s.Reload = a.LastReload(); s.Reload.Error != "" && a.Tokens.AllowNodeWide(ctx, auth.Read) != nil {
		s.Reload.Error = "only a token for all tables is told why"
	}
	for _, m := range a.Current().Sources {
		// An error may tell of any of the source's tables.
		if source := m.Status(); !slices.ContainsFunc(source.Tables, func(table string) bool { return !a.mayRead(ctx, table) }) {
			s.Sources = append(s.Sources, source)
		}
	}
	for _, t := range a.State.Tables() {
		if a.mayRead(ctx, t.Name()) {
			s.State = append(s.State, t.Status())
		}
	}
	return s
}

// tables reads no file, so it can be polled.
func (a *Admin) tables(ctx context.Context) []TableStatus {
	list := []TableStatus{}
	for _, t := range a.Store.AllStored() {
		if !a.mayRead(ctx, t.Name()) {
			continue
		}
		c, st := t.Config(), t.Stats()
		item := TableStatus{
			Name: t.Name(), Kind: "unlisted", Rows: st.Rows, Committed: st.Committed, Oldest: t.Snapshot().From, DiskBytes: st.DiskBytes, MemoryBytes: st.MemoryBytes,
			First: st.First.UTC(), Last: st.Last.UTC(), HashBy: c.HashBy, SortBy: c.SortBy, TTLSeconds: c.TTL.Seconds(), Columns: []ColumnStatus{},
		}
		if a.Current().Config.Tables[t.Name()] != nil {
			item.Kind = "events"
		} else if a.Store.Table(t.Name()) != nil {
			item.Kind = "system"
		}
		schema := t.Schema()
		for _, f := range schema {
			col := ColumnStatus{Name: f.Name, Type: f.Type}
			if base := column.BaseName(f.Name); base != f.Name && schema.Index(base) >= 0 {
				col.SiblingOf = schema[schema.Index(base)].Name
			}
			item.Columns = append(item.Columns, col)
		}
		list = append(list, item)
	}
	return list
}
