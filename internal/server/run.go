package server

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/cluster"
)

// rejoinPause is the time between a deposed node's attempts to start again.
const rejoinPause = 5 * time.Second

// Run serves until ctx ends, and then finishes requests, delivers what it holds and closes the store.
func Run(ctx context.Context, cfg *config.Config, log *slog.Logger, o Options) error {
	for _, note := range cfg.Unused {
		log.Warn("a config key has no effect", "key", note)
	}
	s, err := start(ctx, cfg, log, o)
	for err == nil {
		if err = s.serve(ctx); cluster.Deposed(err) == nil {
			if s.store.Err() != nil {
				return err // nothing more can be made durable, so there is nothing to finish
			}
		} else if err = cluster.Deposed(err); !s.node.Alone() {
			s.log.Warn("this node starts again, to rejoin", "reason", err)
			_ = s.stop() // its log is no longer its concern
			s, err = restart(ctx, s.current.Load().Config, log, o)
			continue
		}
		break
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) { // it was stopped while it waited for a log
		err = nil
	}
	if stopped := s.stop(); cluster.Deposed(stopped) == nil {
		err = errors.Join(err, stopped)
	}
	return err
}

// restart starts a node again, and outlasts whatever cut it off.
func restart(ctx context.Context, cfg *config.Config, log *slog.Logger, o Options) (*Server, error) {
	for o.Ready = nil; ; {
		s, err := start(ctx, cfg, log, o)
		if err == nil || ctx.Err() != nil {
			return s, err
		}
		log.Warn("cannot rejoin yet", "error", errors.Join(err, s.stop()))
		select {
		case <-ctx.Done():
			return newServer(cfg, o), ctx.Err()
		case <-time.After(rejoinPause):
		}
	}
}

// serve returns when the node is to stop.
func (s *Server) serve(ctx context.Context) error {
	cfg, ports := s.cfg, s.plainLog
	if port := cfg.Readers.Postgres.Port; port != 0 {
		ports = ports.With("postgres", cfg.ListenAddress(port))
	}
	ports.Info("ready", "grpc", cfg.ListenAddress(cfg.Writers.GRPC.Port), "thrift", cfg.ListenAddress(cfg.Readers.Presto.Port),
		"http", cfg.ListenAddress(cfg.HTTP.Port), "dir", cfg.Storage.Dir, "node", s.store.ID(), "version", Version())
	if s.options.Ready != nil {
		s.options.Ready()
	}
	for failed := s.store.Failed(); ; failed = nil {
		select {
		case <-ctx.Done():
			s.plainLog.Info("stopping")
			return nil
		case err := <-s.fatal:
			return err
		case <-failed:
			if cluster.Deposed(s.store.Err()) == nil || !s.node.Draining() {
				return s.store.Err()
			}
			s.plainLog.Info("this node has handed its log over, and can be stopped")
			s.cancel[delivery]()
		}
	}
}
