// Package admin is what an operator sees and does: the status, reloads, and changes to tables, cursors, nodes and
// rejected rows. Each file has one subject's routes. The command line calls them or, in offline.go, a stopped node's files.
package admin

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotfootdb/hotfoot/compact"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/internal/admin/erase"
	"github.com/hotfootdb/hotfoot/internal/auth"
	"github.com/hotfootdb/hotfoot/internal/cluster"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/internal/table/history"
	"github.com/hotfootdb/hotfoot/internal/transport"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
	"github.com/hotfootdb/hotfoot/storage"
)

// Admin acts on a node's parts and, through Node, on those of the other members.
type Admin struct {
	Version  string
	Started  time.Time
	Ready    func() error
	Tokens   *auth.Tokens
	Store    *storage.Store
	Node     *cluster.Node
	Pipeline *ingress.Pipeline
	State    *state.Engine
	Catalog  *history.Catalog
	Log      *slog.Logger

	ForgetSQL func(context.Context) error // as in erase.Parts

	Host    *Admin                  // of the node's own log, if this one's is adopted
	Adopted func(log string) *Admin // of a log that the node owns, or nil

	Current func() *Configured
	Load    func(context.Context) (*config.Config, error) // reads the config again; nil if it came from no file
	Prepare func(context.Context, *config.Config) (Change, error)

	reloading sync.Mutex // held for a whole reload; guards stopping
	stopping  bool
	reloaded  atomic.Pointer[ReloadStatus]
	// moving is read-locked while an operator has a delivery change its cursor, which its successor would not see.
	moving sync.RWMutex

	lakeIdentity cluster.Operation[lakeOf, iceberg.Identity]

	eraser *erase.Eraser

	rejectsMu sync.Mutex
	rejects   *queue.Rejects // nil until the store has the table
}

// Configured is the config in force, and the parts that a reload replaces with it.
type Configured struct {
	Config     *config.Config
	Deliveries []*compact.Delivery
	Sources    []*queue.Monitor
}

// Register adds the routes, and the operations that other nodes ask of this one.
func (a *Admin) Register(web *transport.HTTP) error {
	web.Handle("GET /v1/status", auth.Read, a.ofLog(show((*Admin).status)))
	web.Handle("GET /v1/nodes", auth.Read, a.ofLog(show((*Admin).nodes)))
	web.HandleNodeWide("POST /v1/nodes/{action}", auth.Admin, a.serveNodeChange)
	web.Handle("GET /v1/cursors", auth.Read, a.ofLog(show((*Admin).cursors)))
	web.Handle("POST /v1/cursors/{action}", auth.Admin, a.ofLog((*Admin).serveCursorChange))
	web.Handle("GET /v1/tables/{table}/ddl", auth.Read, a.serveDDL)
	web.Handle("POST /v1/tables/{action}", auth.Admin, a.changeTables())
	web.HandleNodeWide("POST /v1/reload", auth.Admin, a.reloadNodes())
	a.registerLakes(web)
	a.registerDeletions(web)
	return a.registerRejected(web)
}

// logHandler serves a route that concerns one log.
type logHandler func(*Admin, http.ResponseWriter, *http.Request)

// ofLog serves a route from the node's own log, or from the adopted one that the parameter log names.
func (a *Admin) ofLog(serve logHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if id := r.URL.Query().Get("log"); id == "" {
			serve(a, w, r)
		} else if adopted := a.Adopted(id); adopted != nil {
			serve(adopted, w, r)
		} else {
			transport.WriteError(w, http.StatusNotFound, fmt.Errorf("this node does not own a log %.100q; `hotfoot node list` shows where each is", id))
		}
	}
}

func show[T any](describe func(*Admin, context.Context) T) logHandler {
	return func(a *Admin, w http.ResponseWriter, r *http.Request) {
		transport.WriteJSON(w, http.StatusOK, describe(a, r.Context()))
	}
}

func (a *Admin) mayRead(ctx context.Context, table string) bool {
	return a.Tokens.Allow(ctx, auth.Read, table) == nil
}
