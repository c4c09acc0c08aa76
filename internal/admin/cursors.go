package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/hotfootdb/hotfoot/compact"
	"github.com/hotfootdb/hotfoot/internal/auth"
	"github.com/hotfootdb/hotfoot/internal/transport"
	"github.com/hotfootdb/hotfoot/storage"
)

// CursorChange is the body of POST /v1/cursors/{drop,rename,skip,rewind}.
type CursorChange struct {
	Table   string `json:"table"`
	Name    string `json:"name"`
	NewName string `json:"new_name,omitempty"` // for rename
	To      *int64 `json:"to,omitempty"`       // for skip and rewind: a position,
	All     bool   `json:"all,omitempty"`      // or as far as the table goes
}

// CursorChanged is the answer to a CursorChange.
type CursorChanged struct {
	Message string `json:"message"`
}

// CursorStatus is a cursor of the node that is asked or, if Node is set, a sink that is failing on another.
type CursorStatus struct {
	compact.Status
	Node string `json:"node,omitempty"` // its address
	Log  string `json:"log,omitempty"`  // if the sink is that of a log which the node has adopted
}

// ListCursors describes the cursors of every stored table, with nothing of their deliveries.
func ListCursors(store *storage.Store) []CursorStatus {
	list := []CursorStatus{}
	for _, t := range store.AllStored() {
		for _, c := range t.Cursors() {
			list = append(list, CursorStatus{Status: compact.Status{Cursor: compact.Describe(t.Name(), c, store.Clock().Now())}})
		}
	}
	return list
}

// delivery returns a table's delivery to a sink, or nil.
func (a *Admin) delivery(table, sink string) *compact.Delivery {
	for _, d := range a.Current().Deliveries {
		if s := d.Status(); s.Table == table && s.Name == sink {
			return d
		}
	}
	return nil
}

// cursors describes those that the caller may see.
func (a *Admin) cursors(ctx context.Context) []CursorStatus {
	list := ListCursors(a.Store)
	for i, c := range list {
		if d := a.delivery(c.Table, c.Name); d != nil {
			list[i].Status = d.Status()
		}
	}
	for _, m := range a.Node.Statuses() {
		if r, ok := a.reportOf(m.ID); ok && m.ID != a.Store.ID() {
			for _, failing := range r.Failing {
				c := CursorStatus{Status: failing, Node: m.Address}
				if m.Owner != "" {
					c.Log = m.ID
				}
				list = append(list, c)
			}
		}
	}
	return slices.DeleteFunc(list, func(c CursorStatus) bool { return !a.mayRead(ctx, c.Table) })
}

// Mend applies the action drop or rename, which need no running delivery, and says what it did.
func (c CursorChange) Mend(store *storage.Store, action string) (string, error) {
	table := store.Stored(c.Table)
	switch {
	case table == nil:
		return "", fmt.Errorf("%w: %q", storage.ErrNoTable, c.Table)
	case action == "drop":
		return fmt.Sprintf("dropped cursor %q of table %s", c.Name, c.Table), table.DropCursor(c.Name)
	case c.NewName == "":
		return "", errors.New("the new name is empty")
	default:
		return fmt.Sprintf("renamed cursor %q of table %s to %q", c.Name, c.Table, c.NewName), table.RenameCursor(c.Name, c.NewName)
	}
}

func (a *Admin) serveCursorChange(w http.ResponseWriter, r *http.Request) {
	var c CursorChange
	if !transport.ReadJSON(w, r, &c) {
		return
	}
	if err := a.Tokens.Allow(r.Context(), auth.Admin, c.Table); err != nil {
		transport.WriteDenial(w, err)
		return
	}
	var message string
	var err error
	switch action := r.PathValue("action"); action {
	case "drop", "rename":
		message, err = c.Mend(a.Store, action)
	case "skip", "rewind":
		message, err = a.moveCursor(r.Context(), c, action == "skip")
	default:
		err = fmt.Errorf("unknown action %.100q: want drop, rename, skip or rewind", action)
	}
	switch {
	case errors.Is(err, storage.ErrNoTable), errors.Is(err, storage.ErrNoCursor):
		transport.WriteError(w, http.StatusNotFound, err)
	case err != nil:
		transport.WriteError(w, http.StatusBadRequest, err)
	default:
		a.Log.Warn("an operator changed a cursor", "change", message)
		transport.WriteJSON(w, http.StatusOK, CursorChanged{message})
	}
}

func (a *Admin) moveCursor(ctx context.Context, c CursorChange, forward bool) (string, error) {
	a.moving.RLock()
	defer a.moving.RUnlock()
	d := a.delivery(c.Table, c.Name)
	switch {
	case d == nil:
		return "", fmt.Errorf("%w: table %q has no sink %q", storage.ErrNoCursor, c.Table, c.Name)
	case c.To != nil && c.All, c.To == nil && !c.All && !forward:
		return "", errors.New("give either a position or all")
	case c.To == nil && !c.All:
		rows, err := d.SkipPart(ctx)
		return fmt.Sprintf("skipped %d rows of table %s for %q", rows, c.Table, c.Name), err
	}
	held := a.Store.Table(c.Table).Snapshot()
	move, to := d.Rewind, held.Oldest
	if forward {
		move, to = d.Skip, held.To
	}
	if c.To != nil {
		to = *c.To
	}
	return fmt.Sprintf("moved cursor %q of table %s to position %d", c.Name, c.Table, to), move(ctx, to)
}
