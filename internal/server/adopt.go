package server

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/bucket"
	"github.com/hotfootdb/hotfoot/internal/cluster"
	"github.com/hotfootdb/hotfoot/internal/transport"
	"github.com/hotfootdb/hotfoot/storage"
)

// followEvery is how soon an adopted log's parts follow a reload of their node.
const followEvery = time.Second

// openBucketLog opens the node's own log in storage.bucket.
func (s *Server) openBucketLog(ctx context.Context) (err error) {
	// What would fail the start is tried first, or each attempt would take a log from a node that can run it.
	if _, err := Check(ctx, s.cfg); err != nil {
		return err
	} else if len(s.cfg.State)+len(s.cfg.Rollups) > 0 {
		s.onClose(s.documents.Close)
		if _, err := s.documents.Open(ctx, s.cfg, nil, s.log); err != nil { // PostgreSQL, which needs no log
			return err
		}
	}
	at, _ := bucket.Parse(s.cfg.Storage.Bucket.Reveal()) // the config has checked it
	at.Key = path.Join(at.Key, s.cfg.Cluster.Name)
	client := new(bucket.Client)
	s.onClose(client.Close)
	s.bucket = client.Open(at)
	s.logs = cluster.NewLogs(s.bucket, s.clusterOptions())
	s.spawn(delivery, s.logs.AnswerNotes)
	if s.store, err = s.logs.OpenOwn(ctx, s.storeOptions()); err != nil {
		return fmt.Errorf("storage.bucket: %w", err)
	}
	s.run(handlers, "adopting logs", func(ctx context.Context) error { return s.logs.Run(ctx, s.adopt) })
	return nil
}

// adopt is a cluster.Adopt. The guest's ports take its parts' routes, and are never served.
func (s *Server) adopt(ctx context.Context, dir string, open func(storage.Options) (*storage.Store, error)) (*cluster.Guest, error) {
	current := func(context.Context) (*config.Config, error) {
		cfg := *s.current.Load().Config
		cfg.Storage.Dir = dir
		return &cfg, nil
	}
	cfg, _ := current(ctx)
	g := newServer(cfg, Options{Load: current, Watch: followEvery})
	g.host, g.telemetry, g.ports, g.bucket, g.log = s, s.telemetry, s.ports, s.bucket, s.log.With("log", path.Base(dir))
	g.http, g.grpc = transport.NewHTTP(s.ports), transport.NewGRPC(s.ports)
	g.untilClose(g.grpc.Close)
	openLog := func(context.Context) (err error) {
		if g.store, err = open(g.storeOptions()); err == nil {
			g.onClose(g.store.Close)
			g.node = s.node.Guest(g.store.ID(), g.store.Head().Epoch, func() []byte { return g.admin.Report() })
		}
		return err
	}
	if err := g.open(ctx, openLog, g.openLogParts); err != nil {
		return nil, errors.Join(err, g.stop())
	}
	s.guests.Store(g.store.ID(), g)
	g.untilClose(func() { s.guests.Delete(g.store.ID()) })
	g.untilClose(s.local.Host(g.local))
	return &cluster.Guest{Store: g.store, Node: g.node, Holding: g.admin.Holding, Stop: g.stop}, nil
}

// sharingWork returns why this log leaves timers and messages to the others, or nil. An adopted
// one always does: what they emitted would keep it from ending, or be lost if it ended just then.
func (s *Server) sharingWork() error {
	if s.host != nil {
		return errors.New("the log is adopted")
	}
	return s.accepting()
}

// hosted returns the parts of a log that this node owns, its own or an adopted one, or nil.
func (s *Server) hosted(id string) *Server {
	if id == s.store.ID() {
		return s
	}
	found, _ := s.guests.Load(id)
	guest, _ := found.(*Server)
	return guest
}
