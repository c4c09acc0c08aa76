package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/hotfootdb/hotfoot/internal/auth"
	"github.com/hotfootdb/hotfoot/internal/cluster"
	"github.com/hotfootdb/hotfoot/internal/transport"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
	"github.com/hotfootdb/hotfoot/sink/iceberg/restcatalog"
)

// lakeOf names a table's Iceberg sink between nodes.
type lakeOf struct{ Table, Sink string }

func (a *Admin) registerLakes(web *transport.HTTP) {
	a.lakeIdentity = cluster.NewOperation(a.Node, "lake-identity", func(_ context.Context, of lakeOf) (iceberg.Identity, error) {
		if d := a.delivery(of.Table, of.Sink); d != nil && d.Lake() != nil {
			return d.LakeIdentity(), nil
		}
		return iceberg.Identity{}, nil
	})
	web.Handle("POST /v1/tables/{table}/fold", auth.Admin, a.serveFold)
	catalog := restcatalog.Catalog{Lakes: func(ctx context.Context) []*iceberg.Lake {
		return slices.DeleteFunc(a.lakes(), func(l *iceberg.Lake) bool { return l.Catalog != nil || !a.mayRead(ctx, l.Table()) })
	}}
	for pattern, handler := range catalog.Routes() {
		web.HandleProtocol(pattern, auth.Read, handler, restcatalog.Deny)
	}
}

func (a *Admin) lakes() (all []*iceberg.Lake) {
	for _, d := range a.Current().Deliveries {
		if l := d.Lake(); l != nil {
			all = append(all, l)
		}
	}
	return all
}

// PeerLakes returns by address the tables that the other nodes use for an Iceberg sink. It fails if there are others and none answers.
func (a *Admin) PeerLakes(ctx context.Context, table, sink string) (map[string]iceberg.Identity, error) {
	if a.Node.Alone() {
		return nil, nil
	}
	answers, err := a.lakeIdentity.Some(ctx, lakeOf{table, sink})
	theirs, heard := map[string]iceberg.Identity{}, len(a.Node.Statuses()) == 1
	for _, answer := range answers {
		if answer.Node.ID == a.Store.ID() || answer.Err != nil {
			continue
		}
		if heard = true; answer.Value.UUID != "" {
			theirs[answer.Node.Address] = answer.Value
		}
	}
	if err == nil && !heard {
		err = errors.New("none answers")
	}
	if err != nil {
		return theirs, fmt.Errorf("asking the other nodes whether they have made the Iceberg table: %w", err)
	}
	return theirs, nil
}

func (a *Admin) serveFold(w http.ResponseWriter, r *http.Request) {
	table := r.PathValue("table")
	if err := a.Tokens.Allow(r.Context(), auth.Admin, table); err != nil {
		transport.WriteDenial(w, err)
		return
	}
	var answer TableChanged
	for _, l := range a.lakes() {
		if l.Table() != table {
			continue
		}
		names, err := l.Fold(r.Context())
		if err != nil {
			transport.WriteError(w, http.StatusServiceUnavailable, fmt.Errorf("folding the columns of %s: %w", l.Name(), err))
			return
		}
		message := l.Name() + " has no column to fold"
		if len(names) > 0 {
			message = fmt.Sprintf("folded %s in %s", strings.Join(names, ", "), l.Name())
			a.Log.Warn("an operator changed a table", "change", message)
		}
		answer.Messages = append(answer.Messages, message)
	}
	if answer.Messages == nil {
		transport.WriteError(w, http.StatusNotFound, fmt.Errorf("there is no table %.100q with an Iceberg sink", table))
		return
	}
	transport.WriteJSON(w, http.StatusOK, answer)
}
