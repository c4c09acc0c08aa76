package server

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"runtime"

	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/auth"
	"github.com/hotfootdb/hotfoot/internal/format/parquet"
	"github.com/hotfootdb/hotfoot/internal/query"
	"github.com/hotfootdb/hotfoot/internal/query/activity"
	"github.com/hotfootdb/hotfoot/internal/query/engine"
	"github.com/hotfootdb/hotfoot/internal/query/flight"
	"github.com/hotfootdb/hotfoot/internal/query/httpsql"
	"github.com/hotfootdb/hotfoot/internal/query/postgres"
	"github.com/hotfootdb/hotfoot/internal/query/trino"
	"github.com/hotfootdb/hotfoot/internal/table"
)

// trinoConcurrency bounds the statements passed on to Trino. Each holds one page of its result here.
const trinoConcurrency = 32

// flightExpansion is how many times the size of a gRPC message a record batch may be once decompressed and converted.
const flightExpansion = 4

func checkViews(ctx context.Context, cfg *config.Config) error {
	return engine.CheckViews(ctx, cfg.Views, cfg.Readers.Presto.Schema, cfg.Readable())
}

func (s *Server) openSQL(context.Context) error {
	statements := activity.New(s.node, s.ports.Tokens, s.telemetry.SQL())
	statements.Register(s.http)
	var runner query.Runner
	if c := s.cfg.SQL; c.Trino != nil {
		remote := &trino.Runner{URL: c.Trino.URL, User: c.Trino.User, Catalog: c.Trino.Catalog, Schema: s.cfg.Readers.Presto.Schema, Client: &http.Client{}}
		runner = query.Limit(remote, trinoConcurrency, c.Timeout)
	} else {
		embedded, err := engine.New(engine.Options{
			Catalog: s.catalog, TablesDir: s.store.TablesDir(), MemoryBytes: int64(c.Memory),
			SpillDir: filepath.Join(s.cfg.Storage.Dir, "spill"), Room: s.store.Room, Log: s.log,
			Views: func() map[string]string { return s.current.Load().Config.Views }, System: []table.Table{statements.Table()},
		})
		if err != nil {
			return err
		}
		s.untilClose(embedded.Close)
		s.forgetSQL = embedded.Forget
		// Any one statement can use every core. Further turns only keep short ones from waiting behind long ones.
		runner = query.Limit(embedded, max(8, runtime.GOMAXPROCS(0)), c.Timeout)
	}
	runner = statements.Track(runner)
	s.http.Handle(httpsql.Route, auth.Read, httpsql.Handler{Runner: runner, Allow: s.allowSQL, Timeout: s.cfg.SQL.Timeout}.ServeHTTP)
	flight.Register(s.grpc.Register(auth.Read), flight.Options{
		Runner: runner, AllowRead: s.allowSQL, AllowWrite: s.ports.Tokens.For(auth.Write), Pipeline: s.pipeline, Distinct: parquet.Distinct,
		Version: Version(), MaxBatchBytes: flightExpansion * min(int(s.cfg.Writers.GRPC.MaxRecvMsgSize), 256<<20),
	})
	s.grpc.Require(auth.Any, flight.PutMethod)
	return s.openPostgres(runner)
}

func (s *Server) openPostgres(runner query.Runner) error {
	port := s.cfg.Readers.Postgres.Port
	if port == 0 {
		return nil
	}
	l, err := s.listen("readers.postgres.port", port)
	if err != nil {
		return err
	}
	server := &postgres.Server{Port: &s.ports, Runner: runner, Allow: s.allowSQL, Version: Version()}
	s.run(intake, "PostgreSQL", func(ctx context.Context) error { return server.Serve(ctx, l) })
	return nil
}

// allowSQL returns a caller's right to read each table, with plain errors that SQL can give a place.
func (s *Server) allowSQL(ctx context.Context, table string) error {
	if err := s.ports.Tokens.Allow(ctx, auth.Read, table); err != nil {
		return errors.New(status.Convert(err).Message())
	}
	return nil
}
