// Package server makes a node's parts, hands each what it needs, and starts and stops them in order. It has no logic of its own.
package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotfootdb/hotfoot/compact"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/config/scripts"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/ingress/load"
	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/internal/admin"
	"github.com/hotfootdb/hotfoot/internal/bucket"
	"github.com/hotfootdb/hotfoot/internal/cluster"
	"github.com/hotfootdb/hotfoot/internal/console"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/internal/state/setup"
	"github.com/hotfootdb/hotfoot/internal/subscribe"
	"github.com/hotfootdb/hotfoot/internal/table"
	"github.com/hotfootdb/hotfoot/internal/table/history"
	"github.com/hotfootdb/hotfoot/internal/telemetry"
	"github.com/hotfootdb/hotfoot/internal/transport"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/storage"
)

// Server is a node with its own log or, if it has a host, just the parts of a log that the host has adopted. Its fields are set while it starts and then only read.
type Server struct {
	lifecycle
	host    *Server
	guests  sync.Map       // the ID of each adopted log to its *Server
	cfg     *config.Config // as at the start, so only for the keys that need a restart
	current atomic.Pointer[generation]
	options Options
	started time.Time
	serving atomic.Bool // every part has been made

	plainLog  *slog.Logger // which does not write to the table logs
	telemetry *telemetry.Telemetry
	ports     transport.Options
	http      *transport.HTTP
	grpc      *transport.GRPC
	bucket    *bucket.Bucket // with logs, nil without storage.bucket
	logs      *cluster.Logs
	store     *storage.Store
	node      *cluster.Node // on its own, a cluster of one that calls nobody
	schemas   *table.Schemas
	scripts   scripts.Options
	pipeline  *ingress.Pipeline // every way in writes through it
	loader    *load.Loader      // shared by every source of files, so that its limits hold
	documents setup.Store       // an adopted log uses its host's
	state     *state.Engine
	local     *table.Local
	catalog   *history.Catalog
	subscribe *subscribe.Service
	admin     *admin.Admin
	forgetSQL func(context.Context) error // nil with no embedded engine
}

// Options is how a program runs a node. Any field may be left out.
type Options struct {
	Ready  func()                                        // is called once every port is being served
	Load   func(context.Context) (*config.Config, error) // reads the config again, for a reload
	Hangup <-chan os.Signal                              // asks for a reload
	Watch  time.Duration                                 // how often to look whether the config has changed
}

// start makes the parts and sets them going. The caller stops the server, even after an error.
func start(ctx context.Context, cfg *config.Config, log *slog.Logger, o Options) (s *Server, err error) {
	s = newServer(cfg, o)
	s.plainLog = log
	if s.telemetry, err = telemetry.New(cfg, log); err != nil {
		return s, err
	}
	s.log = s.telemetry.Log
	s.onClose(s.telemetry.Close)
	return s, s.open(ctx, s.openHTTP, s.openOwnLog, s.openGRPC, s.openCluster, s.openLogParts, s.openThrift, s.openSQL, s.openConsole)
}

func newServer(cfg *config.Config, o Options) *Server {
	s := &Server{cfg: cfg, options: o, started: time.Now()}
	s.init()
	s.current.Store(&generation{Configured: admin.Configured{Config: &config.Config{}}})
	return s
}

// step makes some parts, and may use those that the steps before it have made.
type step func(context.Context) error

func inOrder(ctx context.Context, steps ...step) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// open takes some steps and then those that every server ends with, and sets the parts going.
func (s *Server) open(ctx context.Context, steps ...step) error {
	if err := inOrder(ctx, append(steps, s.configure, s.openAdmin)...); err != nil {
		return err
	}
	s.serving.Store(true)
	s.http.Open()
	s.launch()
	return nil
}

// openLogParts makes what each log has, a node's own or an adopted one.
func (s *Server) openLogParts(ctx context.Context) error {
	return inOrder(ctx, s.openSchemas, s.openIngest, s.openState, s.openTables, s.openSubscriptions)
}

func (s *Server) openConsole(context.Context) error {
	s.loop(intake, console.New(s.cfg, s.store, s.http).Run)
	return nil
}

func (s *Server) openAdmin(context.Context) error {
	current := func() *admin.Configured { return &s.current.Load().Configured }
	s.admin = &admin.Admin{
		Version: Version(), Started: s.started, Ready: s.ready, Tokens: s.ports.Tokens, Store: s.store, Node: s.node,
		Pipeline: s.pipeline, State: s.state, Log: s.log, Current: current, Load: s.options.Load, Prepare: s.prepare,
		Catalog: s.catalog, ForgetSQL: s.forgetSQL,
		Adopted: func(id string) *admin.Admin { return cmp.Or(s.hosted(id), &Server{}).admin },
	}
	s.loop(intake, func(ctx context.Context) { s.admin.RunReloads(ctx, s.options.Hangup, s.options.Watch) })
	s.loop(intake, s.admin.RunDeletions)
	parts := telemetry.Parts{
		Version: Version(), Ready: s.ready, Certificates: s.ports.Certificates, Store: s.store, Node: s.node, State: s.state, Subscriptions: s.subscribe,
		Deliveries:   func() []*compact.Delivery { return current().Deliveries },
		Sources:      func() []*queue.Monitor { return current().Sources },
		ReloadFailed: func() bool { return s.admin.LastReload().Error != "" },
	}
	if s.host == nil {
		s.telemetry.Register(s.http)
		s.telemetry.Watch(parts)
	} else {
		s.admin.Host = s.host.admin
		s.untilClose(s.telemetry.WatchAdopted(parts))
	}
	return s.admin.Register(s.http)
}

func (s *Server) stop() error {
	if s.admin != nil {
		s.admin.StopReloads() // so that none starts a part in a stage that has stopped
	}
	return s.lifecycle.stop()
}

// accepting returns why the node refuses writes from outside for now, or nil.
func (s *Server) accepting() error {
	if err := s.node.Accepting(); err != nil {
		return proto.Refuse(err.Error())
	}
	return nil
}

// ready returns why the node should get no new writes, or nil.
func (s *Server) ready() error {
	switch {
	case !s.serving.Load():
		return transport.ErrStarting
	case s.stopped.Load():
		return errors.New("the server is stopping")
	}
	if err := s.store.Writable(); err != nil && !errors.Is(err, storage.ErrUnreachable) { // every node shares that, and queries go on
		return err
	}
	return s.node.Accepting()
}

// version is set by `make dist`.
var version string

// Version returns the program's version.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
