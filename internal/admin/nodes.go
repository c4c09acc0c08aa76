package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hotfootdb/hotfoot/compact"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/internal/admin/erase"
	"github.com/hotfootdb/hotfoot/internal/auth"
	"github.com/hotfootdb/hotfoot/internal/cluster"
	"github.com/hotfootdb/hotfoot/internal/transport"
)

// NodeChange is the body of POST /v1/nodes/{drain,resume,forget}. The answer is a NodeChanged.
type NodeChange struct {
	Node  string `json:"node"`            // an ID, the start of one, an address or a host; empty for the node that is asked
	Check bool   `json:"check,omitempty"` // for forget: only say what it would give up
}

// NodeChanged is a node's entry in the roster, with what it last said it held.
type NodeChanged struct {
	cluster.Member
	Held *Held `json:"held,omitempty"` // nil if the node that was asked has not heard from it since its own start
}

// Held counts the rows that only one node has.
type Held struct {
	Rows        int64     `json:"rows"`        // that queries see, in the event tables
	Undelivered int64     `json:"undelivered"` // that a sink or a state table has yet to get
	At          time.Time `json:"at"`
}

// report is what a node tells the others every second.
type report struct {
	Held
	Failing   []compact.Status
	Deletions []erase.Progress `json:",omitempty"`
}

// Report returns this node's report, for cluster.Options.
func (a *Admin) Report() []byte {
	r := report{Deletions: a.eraser.Jobs()}
	for _, t := range a.Store.AllStored() {
		if t.Name() == config.LogsTable {
			continue
		}
		var behind int64
		for _, c := range t.Cursors() {
			if !c.Unpinned {
				behind = max(behind, c.Lag)
			}
		}
		r.Rows, r.Undelivered = r.Rows+t.Stats().Rows, r.Undelivered+behind
	}
	for _, d := range a.Current().Deliveries {
		if s := d.Status(); s.LastError != "" {
			r.Failing = append(r.Failing, s)
		}
	}
	body, _ := json.Marshal(r) // it is plain data
	return body
}

// reportOf returns a member's last report, if there is one.
func (a *Admin) reportOf(id string) (r report, ok bool) {
	last := a.Node.Report(id)
	ok = json.Unmarshal(last.Body, &r) == nil
	r.At = last.At.UTC()
	return r, ok
}

// nodes describes the members. What a draining one holds names tables, so a token for only some is not told.
func (a *Admin) nodes(ctx context.Context) []cluster.Status {
	list := a.Node.Statuses()
	if a.Tokens.AllowNodeWide(ctx, auth.Read) != nil {
		for i := range list {
			list[i].Holding = ""
		}
	}
	return list
}

func (a *Admin) serveNodeChange(w http.ResponseWriter, r *http.Request) {
	var change NodeChange
	if !transport.ReadJSON(w, r, &change) {
		return
	}
	var m cluster.Member
	var err error
	switch action := r.PathValue("action"); {
	case change.Check && action != "forget":
		err = errors.New("only forget takes check")
	case action == "drain", action == "resume":
		m, err = a.Node.Drain(r.Context(), change.Node, action == "resume")
	case action != "forget":
		err = fmt.Errorf("unknown action %.100q: want drain, resume or forget", action)
	case change.Node == "":
		err = errors.New("name the node to forget")
	case change.Check:
		m, err = a.Node.Forgettable(r.Context(), change.Node)
	default:
		m, err = a.Node.Forget(r.Context(), change.Node)
	}
	if err != nil {
		transport.WriteError(w, http.StatusBadRequest, err)
		return
	}
	if !change.Check {
		a.Log.Warn("an operator changed a node", "node", m.ID, "address", m.Address, "state", m.State)
	}
	answer := NodeChanged{Member: m}
	if last, ok := a.reportOf(m.ID); ok {
		answer.Held = &last.Held
	}
	transport.WriteJSON(w, http.StatusOK, answer)
}

// Holding says what keeps a draining node from leaving. Its log does not, since that never runs dry.
func (a *Admin) Holding(ctx context.Context) string {
	var held []string
	for _, t := range a.Store.Tables() {
		if rows := t.Stats().Rows; rows > 0 && t.Name() != config.LogsTable {
			when := "that have not expired"
			if t.Config().TTL == 0 {
				when = "that never expire"
			}
			held = append(held, fmt.Sprintf("%d rows of %s %s", rows, t.Name(), when))
		}
	}
	for _, t := range a.Store.AllStored() {
		for _, c := range t.Cursors() {
			if c.Lag > 0 && !c.Unpinned {
				held = append(held, fmt.Sprintf("%d rows of %s for %s", c.Lag, t.Name(), c.Name))
			}
		}
		if erase.Busy(t) != nil {
			held = append(held, "a deletion from "+t.Name())
		}
	}
	for _, d := range a.Current().Deliveries {
		if s := d.Status(); s.LagRows == 0 && d.Unfinished() {
			held = append(held, fmt.Sprintf("replayed rows of %s for %s", s.Table, s.Name))
		}
	}
	if slices.ContainsFunc(a.Current().Sources, func(m *queue.Monitor) bool { return m.Status().State != queue.Paused }) {
		held = append(held, "messages from a queue")
	}
	if len(a.State.Tables()) == 0 {
		return strings.Join(held, ", ")
	}
	if idle, err := a.State.Idle(ctx); err != nil {
		held = append(held, "state whose store does not answer")
	} else if !idle {
		held = append(held, "work for state tables")
	}
	return strings.Join(held, ", ")
}
