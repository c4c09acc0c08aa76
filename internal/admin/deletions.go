package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/compact"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/admin/erase"
	"github.com/hotfootdb/hotfoot/internal/auth"
	"github.com/hotfootdb/hotfoot/internal/transport"
)

func (a *Admin) registerDeletions(web *transport.HTTP) {
	a.eraser = erase.New(erase.Parts{
		Store: a.Store, Node: a.Node, Pipeline: a.Pipeline, State: a.State, Catalog: a.Catalog, Rejects: a.openRejects, ForgetSQL: a.ForgetSQL, Log: a.Log,
		Config: func() *config.Config { return a.Current().Config }, Deliveries: func() []*compact.Delivery { return a.Current().Deliveries },
	})
	web.Handle("POST /v1/deletions/count", auth.Admin, a.ofDeletion(func(ctx context.Context, w http.ResponseWriter, asked *erase.Count) error {
		count, err := a.eraser.Count(ctx, asked.Table, asked.Where)
		if err == nil {
			transport.WriteJSON(w, http.StatusOK, count)
		}
		return err
	}))
	// The answer is a line of erase.Progress for each change.
	web.Handle("POST /v1/deletions", auth.Admin, a.ofDeletion(func(ctx context.Context, w http.ResponseWriter, count *erase.Count) error {
		return a.eraser.Start(ctx, count, func(p erase.Progress) {
			w.Header().Set("Content-Type", "application/x-ndjson")
			if json.NewEncoder(w).Encode(p) == nil {
				_ = http.NewResponseController(w).Flush() // if the caller has gone, ctx ends
			}
		})
	}))
}

func (a *Admin) ofDeletion(serve func(context.Context, http.ResponseWriter, *erase.Count) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var count erase.Count
		if !transport.ReadJSON(w, r, &count) {
			return
		}
		if err := a.Tokens.Allow(r.Context(), auth.Admin, count.Table); err != nil {
			transport.WriteDenial(w, err)
		} else if err := serve(r.Context(), w, &count); err != nil {
			transport.WriteError(w, cmp.Or(refusals[status.Code(err)], http.StatusServiceUnavailable), err)
		}
	}
}

// RunDeletions works on this log's deletions until ctx ends.
func (a *Admin) RunDeletions(ctx context.Context) { a.eraser.Run(ctx) }

// deletions describes the cluster's unfinished deletions from the tables that the caller may read.
func (a *Admin) deletions(ctx context.Context) []erase.Progress {
	list := a.eraser.Jobs()
	for _, m := range a.Node.Statuses() {
		if r, ok := a.reportOf(m.ID); ok && m.ID != a.Store.ID() {
			list = append(list, r.Deletions...)
		}
	}
	return slices.DeleteFunc(list, func(p erase.Progress) bool { return !a.mayRead(ctx, p.Table) })
}
