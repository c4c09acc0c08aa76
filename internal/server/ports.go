package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/config/scripts"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/internal/auth"
	"github.com/hotfootdb/hotfoot/internal/cluster"
	"github.com/hotfootdb/hotfoot/internal/state/setup"
	"github.com/hotfootdb/hotfoot/internal/transport"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// Check returns what in a config would stop a node from starting, short of its ports and data, and the number of its scripts.
func Check(ctx context.Context, cfg *config.Config) (int, error) {
	count, scriptsErr := scripts.Check(ctx, cfg)
	_, portsErr := portOptions(cfg, nil)
	return count, errors.Join(scriptsErr, setup.Check(cfg), checkViews(ctx, cfg), portsErr)
}

func portOptions(cfg *config.Config, log *slog.Logger) (o transport.Options, err error) {
	o = transport.Options{Tokens: cfg.Tokens(), Loopback: cfg.Loopback(), Origins: cfg.HTTP.CORS, Log: log}
	if c := cfg.TLS; c != nil {
		o.ClientAuth = c.ClientAuth
		o.Certificates, err = auth.LoadCertificates(auth.Files{Cert: c.Cert, Key: c.Key, CA: c.CA}, log)
	}
	return o, errors.Join(err, cfg.CheckThriftExposure())
}

// listen opens a port on the bind address, named by its config key. It is closed when the server stops.
func (s *Server) listen(key string, port config.Port) (net.Listener, error) {
	l, err := s.ports.Limits.Listen(s.cfg.ListenAddress(port))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	s.onClose(func() error {
		_ = l.Close() // its server has usually closed it already
		return nil
	})
	return l, nil
}

func (s *Server) openHTTP(context.Context) (err error) {
	if s.ports, err = portOptions(s.cfg, s.log); err != nil {
		return err
	}
	s.ports.Ready, s.ports.Limits = s.ready, transport.NewLimits(int64(s.cfg.Writers.GRPC.MaxRecvMsgSize), s.telemetry.Refusals())
	l, err := s.listen("http.port", s.cfg.HTTP.Port)
	if err != nil {
		return err
	}
	s.http = transport.NewHTTP(s.ports)
	go func() {
		if err := s.http.Serve(l); err != nil {
			s.fail(fmt.Errorf("HTTP: %w", err))
		}
	}()
	s.onClose(s.http.Close)
	s.run(intake, "HTTP", func(ctx context.Context) error {
		<-ctx.Done()
		return s.http.Shutdown()
	})
	return nil
}

func (s *Server) openGRPC(context.Context) error {
	c := s.cfg.Writers.GRPC
	l, err := s.listen("writers.grpc.port", c.Port)
	if err != nil {
		return err
	}
	s.grpc = transport.NewGRPC(s.ports,
		append(ingress.ServerOptions(s.store.ID()), grpc.MaxRecvMsgSize(int(c.MaxRecvMsgSize)), grpc.MaxSendMsgSize(int(c.MaxSendMsgSize)))...)
	s.run(intake, "gRPC", func(ctx context.Context) error { return s.grpc.Serve(ctx, l) })
	return nil
}

// clusterOptions returns all but the node's ID.
func (s *Server) clusterOptions() cluster.Options {
	c, file := s.cfg, filepath.Join(s.cfg.Storage.Dir, cluster.FileName)
	options := cluster.Options{
		Name: c.Cluster.Name, Address: c.OwnAddress(), ThriftPort: c.Readers.Presto.Port,
		Version: Version(), Token: c.Cluster.Token.Reveal(), Transport: insecure.NewCredentials(), Log: s.log,
		// These two are first called once the node runs.
		Holding: func(ctx context.Context) string { return s.admin.Holding(ctx) },
		Report:  func() []byte { return s.admin.Report() },
		Load:    func() ([]byte, error) { return vfs.ReadFile(vfs.OS, file) },
		Save:    func(data []byte) error { return vfs.WriteFile(vfs.OS, file, data) },
	}
	if s.ports.Certificates != nil {
		options.Transport = s.ports.Certificates.Dial()
	}
	for _, host := range c.Cluster.Join {
		options.Join = append(options.Join, c.NodeAddress(host))
	}
	if c.Domain != "" {
		options.Domain = c.NodeAddress(c.Domain)
	}
	return options
}

func (s *Server) openCluster(ctx context.Context) (err error) {
	if s.logs != nil {
		s.node, err = s.logs.Open(ctx, s.store)
	} else {
		options := s.clusterOptions()
		options.ID = s.store.ID()
		s.node, err = cluster.Open(options)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.store.Dir(), err)
	}
	s.onClose(s.node.Close)
	if !s.node.Alone() {
		proto.RegisterClusterServer(s.grpc.Register(auth.Node), s.node.Service())
		s.run(intake, "cluster", s.node.Run)
	}
	return nil
}
