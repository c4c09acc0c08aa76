package server

import (
	"context"
	"crypto/tls"
	"errors"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/auth"
	"github.com/hotfootdb/hotfoot/internal/subscribe"
	"github.com/hotfootdb/hotfoot/internal/table"
	"github.com/hotfootdb/hotfoot/internal/table/history"
	"github.com/hotfootdb/hotfoot/internal/transport"
	"github.com/hotfootdb/hotfoot/presto"
	"github.com/hotfootdb/hotfoot/presto/talaria"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
)

func (s *Server) openTables(context.Context) error {
	s.local = table.NewLocal(s.store.ID(), s.cfg.Readers.Presto.Schema)
	if s.logs != nil {
		s.local.Owned = s.logs.Owned
	}
	var hot table.Logs = s.local
	if !s.node.Alone() {
		hot = table.NewCluster(s.node, s.local, s.schemas)
	}
	s.catalog = history.New(hot, history.Options{
		Tables: func() map[string]*config.Table { return s.current.Load().Config.Tables }, Lake: s.lake, CacheBytes: int64(s.cfg.SQL.LakeCache),
	})
	return nil
}

func (s *Server) lake(table, sink string) *iceberg.Lake {
	for _, p := range s.current.Load().parts {
		if c, ok := p.settings.(sinkSettings); ok && c.table == table && c.sink.Name == sink {
			return p.delivery.Lake()
		}
	}
	return nil
}

// publishTables lets queries see the tables that the store and the state engine now have.
func (s *Server) publishTables() {
	tables := append(table.States(s.state, s.cfg.StateStore.Postgres != ""), table.Nodes(s.node))
	for _, t := range s.store.Tables() {
		tables = append(tables, table.Stored(t))
	}
	s.local.Set(tables...)
}

// openThrift serves the tables to Trino and Presto, and to the clients of Talaria's Query service.
func (s *Server) openThrift(context.Context) error {
	port := s.cfg.Readers.Presto.Port
	options := talaria.Options{
		Local: s.local, Catalog: s.catalog.Logs, ThriftPort: port, MaxBytes: int(s.cfg.Writers.GRPC.MaxSendMsgSize), Allow: s.ports.Tokens.For(auth.Read),
	}
	if !s.node.Alone() {
		options.Node = s.node
	}
	proto.RegisterQueryServer(s.grpc.Register(auth.Read), talaria.New(options))

	l, err := s.listen("readers.presto.port", port)
	if err != nil {
		return err
	}
	if s.ports.Certificates != nil {
		l = tls.NewListener(l, s.ports.Certificates.Server(s.thriftTLS()))
	}
	server := presto.NewServer(presto.Options{Local: s.local, Catalog: s.catalog.ForThrift(), Log: s.log, Observe: s.telemetry.ThriftCalls()})
	s.run(intake, "Thrift", func(ctx context.Context) (err error) {
		ended := make(chan error, 1)
		go func() { ended <- server.Serve(l) }()
		select {
		case err = <-ended:
		case <-ctx.Done():
		}
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), transport.Grace)
		defer cancel()
		return errors.Join(err, server.Shutdown(grace))
	})
	return nil
}

func (s *Server) thriftTLS() *tls.Config {
	c, base := s.cfg.TLS, &tls.Config{}
	if s.cfg.GuardsThrift() {
		base.ClientAuth = tls.RequireAndVerifyClientCert
	}
	if len(c.Engines) > 0 {
		base.VerifyConnection = auth.OnlyNames(c.Engines)
	} else if c.ClientAuth && s.ports.Tokens.Required() && s.cfg.GuardsThrift() {
		s.log.Warn("any certificate that tls.ca signed can read every table on the Thrift port, whatever its holder's token; name Trino's in tls.engines")
	}
	return base
}

func (s *Server) openSubscriptions(context.Context) error {
	s.subscribe = subscribe.New(subscribe.Options{
		Store: s.store, Clustered: s.cfg.Clustered(), Stopping: s.stopping, Allow: s.ports.Tokens.For(auth.Read),
		Hosted: func(log string) *subscribe.Service {
			if hosted := s.hosted(log); hosted != nil {
				return hosted.subscribe
			}
			return nil
		},
	})
	proto.RegisterTopicsServer(s.grpc.Register(auth.Read), s.subscribe)
	s.subscribe.Register(s.http)
	return nil
}
