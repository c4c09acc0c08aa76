package setup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// Move is state.Move from a stopped node's data directory to the database that its config names.
// If a server has the directory, the error is vfs.ErrLocked; if there is none, fs.ErrNotExist.
func Move(ctx context.Context, cfg *config.Config) (keys int, err error) {
	connection, folder := cfg.StateStore.Postgres.Reveal(), filepath.Join(cfg.Storage.Dir, Dir)
	if connection == "" {
		return 0, errors.New("the config must name the database, in stateStore.postgres")
	}
	if err := storage.CheckFormat(vfs.OS, cfg.Storage.Dir); err != nil {
		return 0, err
	}
	lock, err := vfs.OS.Lock(cfg.Storage.Dir)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if _, err := vfs.OS.List(folder); errors.Is(err, fs.ErrNotExist) {
		return 0, fmt.Errorf("there is no state to move, since there is no folder %s", folder)
	}
	to, err := kv.OpenPostgres(ctx, connection)
	if err != nil {
		return 0, fmt.Errorf("stateStore.postgres: %w", err)
	}
	defer func() { err = errors.Join(err, to.Close()) }()
	from, err := kv.OpenPebble(vfs.OS, folder, slog.Default())
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, from.Close()) }()
	return state.Move(ctx, from, to)
}
