// Package setup makes the state tables that a config describes, with their store and handlers.
package setup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/config/scripts"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/internal/state/document"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/internal/state/remote"
	"github.com/hotfootdb/hotfoot/storage"
)

// Dir is the folder of storage.dir that holds state, unless PostgreSQL does.
const Dir = "state"

// Check reports the mistakes in a config's `mutate` sections.
func Check(cfg *config.Config) (errs error) {
	for _, name := range cfg.StateNames() {
		_, err := stateTable(cfg, cfg.State[name])
		errs = errors.Join(errs, err)
	}
	return errs
}

// stateTable returns a table without its handler.
func stateTable(cfg *config.Config, c *config.State) (t state.TableConfig, err error) {
	t = state.TableConfig{Name: c.Name, From: c.From, Key: document.NewKey(c.Key), TTL: c.TTL, Settings: c}
	if c.From == "" {
		return t, nil
	}
	columns := []string{c.Key}
	if c.Mutate != nil {
		text, err := json.Marshal(c.Mutate)
		if err == nil {
			t.Mutate, err = document.ParseTemplate(text)
		}
		if err != nil {
			return t, fmt.Errorf("state.%s.mutate: %w", c.Name, err)
		}
		columns = append(columns, t.Mutate.Columns()...)
	}
	for _, name := range columns {
		if static := cfg.Tables[c.From].Schema.Columns; len(static) > 0 && static.Index(name) < 0 {
			return t, fmt.Errorf("state.%s: the schema of table %s has no column %q", c.Name, c.From, name)
		}
	}
	return t, nil
}

// Tables returns a config's state tables, with their handlers.
func Tables(cfg *config.Config, lua *scripts.Set) (tables []state.TableConfig, err error) {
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
