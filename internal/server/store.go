package server

import (
	"context"
	"fmt"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/ingress/rejected"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/internal/table"
	"github.com/hotfootdb/hotfoot/internal/telemetry"
	"github.com/hotfootdb/hotfoot/storage"
)

func (s *Server) storeOptions() storage.Options {
	return storage.Options{
		Dir: s.cfg.Storage.Dir, Log: s.log, Tables: s.tableConfigs(s.cfg), MemoryBytes: int64(s.cfg.Storage.Memory), OnSync: s.telemetry.Syncs(),
	}
}

func (s *Server) openOwnLog(ctx context.Context) (err error) {
	if s.cfg.Storage.Bucket != "" {
		err = s.openBucketLog(ctx)
	} else if s.store, err = storage.Open(s.storeOptions()); err != nil {
		err = fmt.Errorf("opening storage.dir: %w", err)
	}
	if err != nil {
		return err
	}
	s.onClose(s.store.Close)
	s.loop(delivery, func(ctx context.Context) { s.telemetry.StoreLogs(ctx, s.store) })
	s.untilClose(func() { s.telemetry.FlushLogs(s.store) })
	for _, t := range s.store.AllStored() {
		if s.store.Table(t.Name()) == nil {
			s.log.Warn("a stored table is not in the config; it keeps its files until `hotfoot table drop`", "table", t.Name())
		}
	}
	return nil
}

// tableConfigs returns the event tables, each with a cursor for its sinks and state tables, and the system tables.
func (s *Server) tableConfigs(cfg *config.Config) (tables []storage.TableConfig) {
	for _, name := range cfg.TableNames() {
		t := cfg.Tables[name]
		c := storage.TableConfig{
			Name: t.Name, HashBy: t.HashBy, SortBy: t.SortBy, TTL: t.TTL, Static: t.Schema.Columns,
			Declared: column.Schema(t.Columns), Zone: t.Zone(), Flatten: t.Flatten, MaxColumns: t.MaxColumns, MaxBytes: int64(t.MaxDisk),
		}
		for _, sink := range t.Sinks() {
			c.Cursors = append(c.Cursors, sink.Name)
		}
		for _, follower := range cfg.Followers(name) {
			c.Cursors = append(c.Cursors, state.CursorName(follower))
		}
		tables = append(tables, c)
	}
	tables = append(tables, telemetry.LogsTable())
	if w := cfg.Writers; w.Kafka != nil || w.NATS != nil || len(quarantining(cfg)) > 0 || len(cfg.State) > 0 ||
		slices.ContainsFunc(tables, func(t storage.TableConfig) bool { return len(t.Cursors) > 0 }) ||
		s.store != nil && s.store.Table(rejected.Table) != nil { // it stays for the parts that a reload has yet to stop
		tables = append(tables, rejected.Config())
	}
	for i, t := range tables {
		tables[i].PeerType = func(name string) (column.Type, bool) { return s.schemas.PeerType(t.Name, name) } // first called by a write
	}
	return tables
}

func quarantining(cfg *config.Config) []string {
	return slices.DeleteFunc(cfg.TableNames(), func(name string) bool { return cfg.Tables[name].OnBadRow != config.Quarantine })
}

func (s *Server) openSchemas(context.Context) error {
	if s.schemas = table.NewSchemas(s.node, s.store, s.log); !s.node.Alone() {
		s.loop(intake, s.schemas.Run)
	}
	return nil
}

func (s *Server) setSchema(name string, schema column.Schema) error {
	t := s.store.Table(name)
	if slices.Equal(schema, t.Shape().Static()) {
		return nil
	}
	if err := t.SetStatic(schema); err != nil {
		return err
	}
	s.log.Info("the static schema changed", "table", name, "columns", len(schema))
	return nil
}
