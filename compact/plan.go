package compact

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/hotfootdb/hotfoot/sink/iceberg"
	"github.com/hotfootdb/hotfoot/storage"
)

// plan is what a cursor's state holds. While it has parts, they and those in More are all that is left
// to deliver of the rows from the cursor's position up to To, or of rows replayed from the table rejected.
type plan struct {
	Outbox string `json:"outbox,omitempty"` // the file that holds the parts' bytes
	To     int64  `json:"to,omitempty"`
	Parts  []part `json:"parts,omitempty"`
	// More is a piece of the outbox that holds the next Parts and More, so that a plan stays small.
	More *part `json:"more,omitempty"`
	// Pending is set only while commitWith is at work, or was when the node stopped.
	Pending *pending `json:"pending,omitempty"`
	// State belongs to a sink.Preparer, and passes from each plan to the next.
	State []byte `json:"state,omitempty"`
	// Folder, which write sets, says that the log has marked the folder of a file sink: see checkFolder.
	Folder bool `json:"folder,omitempty"`
	// Lake is set by write, under the name by which iceberg.ReadProgress finds it.
	Lake iceberg.Progress `json:"lake,omitzero"`
}

// part is a file for a store, or a chunk for a receiver.
type part struct {
	ID      string  `json:"id"`
	Offset  int64   `json:"offset"`
	Size    int64   `json:"size"`
	SHA256  string  `json:"sha256"`
	Rows    int     `json:"rows"`
	Name    string  `json:"name,omitempty"` // only a file has one
	Place   string  `json:"place,omitempty"`
	Refused []int32 `json:"refused,omitempty"` // the rows of a chunk that have gone to the table rejected, ascending
}

// pending is a plan that takes effect if a mark has reached an offset.
type pending struct {
	Plan   plan   `json:"plan"`
	Mark   string `json:"mark"`
	Offset int64  `json:"offset"`
}

func decodePlan(state []byte) (p plan, err error) {
	if len(state) == 0 {
		return p, nil
	}
	if err := json.Unmarshal(state, &p); err != nil {
		return p, fmt.Errorf("reading the cursor's plan: %w", err)
	}
	return p, nil
}

// load takes the position and the plan from the cursor.
func (d *Delivery) load() error {
	p, err := decodePlan(d.cursor.State())
	if err != nil {
		return err
	}
	d.adopt(d.cursor.Position(), p)
	d.lake, d.joined, d.folderMarked = p.Lake, false, d.folderMarked || p.Folder
	if err := d.settle(); err != nil {
		return err
	}
	if p = d.plan; len(p.Parts) > 0 && ((p.Parts[0].Name != "") != (d.sink.Store != nil) || d.sink.Lake != nil && p.To > d.position) {
		return d.save(plan{To: d.position}) // the cursor has passed to another kind of sink, which gets the whole round
	}
	// The round's last rows were set aside as damaged. New rows will take their positions, and are not part of it.
	if end := d.table.Snapshot().To; p.To > end {
		p.To = end
		return d.save(p)
	}
	return nil
}

// save makes p the cursor's plan. With no parts left, it also moves the cursor to p.To.
func (d *Delivery) save(p plan) (err error) {
	if len(p.Parts) == 0 && p.More != nil {
		if p.Parts, p.More, err = d.readPage(p.Outbox, *p.More); err != nil {
			return err
		}
	}
	if len(p.Parts) == 0 {
		return d.write(p.To, plan{State: p.State})
	}
	return d.write(d.position, p)
}

func (d *Delivery) write(position int64, p plan) error {
	p.Lake, p.Folder = d.lake, d.folderMarked
	state, err := json.Marshal(p)
	if err == nil {
		err = d.cursor.Save(position, state)
	}
	if err != nil {
		return fmt.Errorf("saving the cursor: %w", err)
	}
	d.adopt(position, p)
	return nil
}

// commitWith commits w, and makes p the plan if and only if w is stored, also across a crash. The cursor and
// the log cannot be written together, so p is first saved as pending on a mark that w carries.
// It returns nil if w is stored. In either case settle must follow, before any other change to the plan.
func (d *Delivery) commitWith(ctx context.Context, p plan, w storage.Write) error {
	mark := "sink/" + d.table.Name() + "/" + d.sink.Name
	offset, _ := d.store.Mark(mark)
	waiting := d.plan
	waiting.Pending = &pending{Plan: p, Mark: mark, Offset: offset + 1}
	if err := d.write(d.position, waiting); err != nil {
		d.discardUnlessPlanned(p.Outbox)
		return err
	}
	w.Marks = append(w.Marks, storage.Mark{Key: mark, From: offset, To: offset + 1})
	if _, err := d.store.Commit(ctx, w); err != nil {
		return fmt.Errorf("writing to the table rejected: %w", err)
	}
	return nil
}

// settle takes up or drops a pending plan.
func (d *Delivery) settle() error {
	p, next := d.plan, d.plan.Pending
	if next == nil {
		return nil
	}
	if err := d.store.MarksKnown(); err != nil { // the commit may yet reach a bucket
		return err
	}
	if offset, _ := d.store.Mark(next.Mark); offset >= next.Offset {
		return d.save(next.Plan)
	}
	p.Pending = nil
	err := d.write(d.position, p)
	if err == nil {
		d.discardUnlessPlanned(next.Plan.Outbox)
	}
	return err
}

func (d *Delivery) discardUnlessPlanned(outbox string) {
	if outbox != "" && outbox != d.plan.Outbox {
		d.discard(outbox)
	}
}

// adopt follows what the cursor now holds, and removes an outbox that it no longer names.
func (d *Delivery) adopt(position int64, p plan) {
	old := d.plan.Outbox
	d.position, d.plan, d.unsaved = position, p, false
	d.discardUnlessPlanned(old)
}
