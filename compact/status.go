package compact

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/hotfootdb/hotfoot/ingress/rejected"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
	"github.com/hotfootdb/hotfoot/storage"
)

// hangAfter is how long a sink may be silent before Status calls it failing. The attempt goes on until its timeout.
const hangAfter = 5 * time.Second

// Cursor is where a cursor stands.
type Cursor struct {
	Table      string  `json:"table"`
	Name       string  `json:"name"`
	Position   int64   `json:"position"`
	LagRows    int64   `json:"lag_rows"`
	LagSeconds float64 `json:"lag_seconds"`     // about how long the oldest of them has waited
	Unpinned   bool    `json:"loose,omitempty"` // not in the config, so it keeps no rows
}

// Describe returns where any cursor of a table stands, a sink's or not.
func Describe(table string, c storage.CursorInfo, now time.Time) Cursor {
	out := Cursor{Table: table, Name: c.Name, Position: c.Position, LagRows: c.Lag, Unpinned: c.Unpinned}
	if c.Lag > 0 && !c.Since.IsZero() {
		out.LagSeconds = max(now.Sub(c.Since).Seconds(), 0)
	}
	return out
}

// Status is how a delivery is doing. Its counts start at zero with the process.
type Status struct {
	Cursor
	Rows         int64           `json:"rows"`
	Files        int64           `json:"files"` // or chunks
	Bytes        int64           `json:"bytes"`
	Errors       int64           `json:"errors"`
	Rejected     int64           `json:"rejected,omitempty"`   // rows that went to the table rejected instead
	Warnings     []string        `json:"warnings,omitempty"`   // about the files' columns, and a lake
	LastError    string          `json:"last_error,omitempty"` // empty unless the last attempt failed, or this one hangs
	FailingSince time.Time       `json:"failing_since,omitzero"`
	Lake         *iceberg.Health `json:"lake,omitempty"` // of an Iceberg sink that has read its table
}

// Status never waits for the sink.
func (d *Delivery) Status() Status {
	d.mu.Lock()
	s := d.status
	if silent := d.clock.Now().Sub(d.active); s.LastError == "" && d.calls > 0 && silent >= hangAfter {
		s.LastError, s.FailingSince = fmt.Sprintf("the sink has not answered for %s", silent.Round(time.Second)), d.active
	}
	d.mu.Unlock()
	s.Warnings = d.layout.Load().warnings()
	if d.sink.Lake != nil {
		if v := d.sink.Lake.Last(); v != nil {
			s.Lake, s.Warnings = new(v.Health()), v.Warnings()
		}
	}
	for _, c := range d.table.Cursors() {
		if c.Name == d.sink.Name {
			s.Cursor = Describe(d.table.Name(), c, d.clock.Now())
		}
	}
	return s
}

// call notes that the sink is being waited for, until done is called.
func (d *Delivery) call(ctx context.Context, timeout time.Duration) (_ context.Context, done func()) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	d.progress(1)
	return ctx, func() {
		cancel()
		d.progress(-1)
	}
}

func (d *Delivery) progress(calls int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calls, d.active = d.calls+calls, d.clock.Now()
}

// watchedBody tells a long upload from one that hangs.
type watchedBody struct {
	io.ReaderAt
	d *Delivery
}

func (w watchedBody) ReadAt(p []byte, offset int64) (int, error) {
	w.d.progress(0)
	return w.ReaderAt.ReadAt(p, offset)
}

// countRejected records rows that went to the table rejected, and logs that once a minute at most.
func (d *Delivery) countRejected(entries []rejected.Entry) {
	d.mu.Lock()
	d.status.Rejected += int64(len(entries))
	due := d.due(&d.warned)
	d.mu.Unlock()
	if due {
		d.log.Warn("rows went to the table rejected instead of the sink", "rows", len(entries), "reason", entries[0].Reason)
	}
}

// due reports whether a minute has passed since last, and if so resets it.
func (d *Delivery) due(last *time.Time) bool {
	if d.clock.Now().Sub(*last) < time.Minute {
		return false
	}
	*last = d.clock.Now()
	return true
}

// count records parts that have arrived.
func (d *Delivery) count(parts ...part) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range parts {
		d.status.Rows += int64(p.Rows)
		d.status.Bytes += p.Size
		d.status.Files++
	}
}

func (d *Delivery) succeeded() {
	d.mu.Lock()
	wasFailing := d.status.LastError != ""
	d.status.LastError, d.status.FailingSince = "", time.Time{}
	d.mu.Unlock()
	if wasFailing {
		d.log.Info("the sink has recovered")
	}
}

// failed records an attempt's error, and logs it unless another was logged within the last minute.
func (d *Delivery) failed(err error) {
	now := d.clock.Now()
	d.mu.Lock()
	if d.status.LastError == "" {
		d.status.FailingSince = now
	}
	d.status.LastError = err.Error()
	d.status.Errors++
	due := d.due(&d.logged)
	d.mu.Unlock()
	if due {
		d.log.Error("delivery failed; its rows are kept and it will be retried", "error", err)
	}
}
