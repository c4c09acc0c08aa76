// Package setup makes the state tables that a config describes, with their store and handlers.
package setup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/config/scripts"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/internal/state/document"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/internal/state/remote"
	"github.com/hotfootdb/hotfoot/internal/state/rollup"
	"github.com/hotfootdb/hotfoot/storage"
)

// Dir is the folder of storage.dir that holds state, unless PostgreSQL does.
const Dir = "state"

// Check reports the mistakes in a config's `mutate` sections, and the columns that a static schema lacks.
func Check(cfg *config.Config) (errs error) {
	for _, name := range cfg.StateNames() {
		_, err := stateTable(cfg, cfg.State[name])
		errs = errors.Join(errs, err)
	}
	for _, name := range cfg.RollupNames() {
		errs = errors.Join(errs, checkRollup(cfg, cfg.Rollups[name]))
	}
	return errs
}

// stateTable returns a table without its handler.
func stateTable(cfg *config.Config, c *config.State) (t state.TableConfig, err error) {
	t = state.TableConfig{Name: c.Name, From: c.From, Key: document.NewKey(c.Key...), TTL: c.TTL, Settings: c}
	if c.From == "" {
		return t, nil
	}
	fields := t.Key.Fields
	if c.Mutate != nil {
		text, err := json.Marshal(c.Mutate)
		if err == nil {
			t.Mutate, err = document.ParseTemplate(text)
		}
		if err != nil {
			return t, fmt.Errorf("state.%s.mutate: %w", c.Name, err)
		}
		fields = slices.Concat(fields, t.Mutate.Fields())
	}
	return t, checkFields("state."+c.Name, cfg.Tables[c.From], fields)
}

// Tables returns a config's state tables, with their handlers, and its rollups.
func Tables(cfg *config.Config, lua *scripts.Set) (tables []state.TableConfig, err error) {
	for _, name := range cfg.RollupNames() {
		c := cfg.Rollups[name]
		if err := checkRollup(cfg, c); err != nil {
			return nil, err
		}
		tables = append(tables, state.TableConfig{Name: name, From: c.From, Rollup: rollup.New(c, lua.RollupFilter(name)), Settings: c})
	}
	for _, name := range cfg.StateNames() {
		c := cfg.State[name]
		t, err := stateTable(cfg, c)
		if handler := lua.Handler(name); handler != nil {
			if t.Handler = state.Lua(handler); !c.Handler.IsURI() {
				t.Reads = state.LuaReads(handler)
			}
		} else if err == nil && c.Endpoint != nil {
			err = dial(&t, c.Endpoint)
		}
		if err != nil {
			for _, made := range tables {
				if made.Close != nil {
					_ = made.Close() // it was never called
				}
			}
			return nil, err
		}
		tables = append(tables, t)
	}
	return tables, nil
}

func dial(t *state.TableConfig, endpoint *config.Endpoint) error {
	h, err := remote.New(t.Name, endpoint)
	if err != nil {
		return fmt.Errorf("state.%s.endpoint: %w", t.Name, err)
	}
	t.Handler, t.Close = h, h.Close
	return nil
}

// OpenStore opens the store that a config names, or else the one in the data directory.
func OpenStore(ctx context.Context, cfg *config.Config, events *storage.Store, log *slog.Logger) (kv.Store, error) {
	connection := cfg.StateStore.Postgres.Reveal()
	if connection == "" {
		return kv.OpenPebble(events.FS(), filepath.Join(events.Dir(), Dir), log)
	}
	store, err := kv.OpenPostgres(ctx, connection)
	if err != nil {
		return nil, fmt.Errorf("stateStore.postgres: %w", err)
	}
	return store, nil
}

// checkFields fails if a table's static schema can never have one of some values.
func checkFields(key string, table *config.Table, fields []document.Field) error {
	for _, f := range fields {
		if static := table.Schema.Columns; len(static) > 0 && !f.In(static) {
			return fmt.Errorf("%s: the schema of table %s has no column %q", key, table.Name, f)
		}
	}
	return nil
}

func checkRollup(cfg *config.Config, c *config.Rollup) error {
	return checkFields("rollups."+c.Name, cfg.Tables[c.From], rollup.New(c, nil).Fields())
}
