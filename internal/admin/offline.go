package admin

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/cluster"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/internal/state/setup"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// OpenOffline opens the data directory of a server that is not running, for a command that mends it.
// It applies none of the config but time zones, so its tables are found with Stored. If a server has the
// directory, the error is vfs.ErrLocked; if there is none, fs.ErrNotExist.
func OpenOffline(cfg *config.Config, log *slog.Logger) (*storage.Store, error) {
	if err := storage.CheckFormat(vfs.OS, cfg.Storage.Dir); err != nil {
		return nil, fmt.Errorf("opening storage.dir: %w", err)
	}
	store, err := storage.Open(storage.Options{Dir: cfg.Storage.Dir, Log: log})
	if err != nil {
		return nil, err
	}
	for name, table := range cfg.Tables {
		if t := store.Stored(name); t != nil {
			t.SetZone(table.Zone())
		}
	}
	return store, nil
}

// VerifyState checks the state that a stopped node keeps in its data directory, if it keeps any there.
func VerifyState(dir string) (err error) {
	lock, err := vfs.OS.Lock(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	folder := filepath.Join(dir, setup.Dir)
	if _, err := vfs.OS.List(folder); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := kv.CheckPebble(vfs.OS, folder); err != nil {
		return fmt.Errorf("%s is damaged, and no part of it can be set aside: restore the data directory from a backup, "+
			"or remove that folder and lose the state: %w", folder, err)
	}
	return nil
}

// ownNames matches what the packages keep in a data directory, as docs/formats.md lists it. The manifest and BUCKET come last, so
// that an interrupted reset does not leave what passes for a new node with the old one's state. FORMAT is never removed:
// with it, a reset can be run again, and a server starts beside other people's files.
var ownNames = []string{
	"tables", "wal", storage.OutboxDir, state.IDFile, state.IDFile + ".tmp", setup.Dir, "damaged", ".load-*", ".hotfoot-fetch-*",
	"spill", cluster.AdoptedDir, cluster.DiskFile + ".tmp", cluster.DiskFile,
	cluster.FileName + ".tmp", cluster.FileName, "MANIFEST.tmp", "MANIFEST", storage.BucketFile + ".tmp", storage.BucketFile,
}

// Reset removes what is Hotfoot's from a data directory, and returns the names of what is not.
// If a server has the directory, the error is vfs.ErrLocked; if there is none, fs.ErrNotExist.
func Reset(dir string) (left []string, err error) {
	if err := storage.CheckFormat(vfs.OS, dir); err != nil {
		return nil, err
	}
	lock, err := vfs.OS.Lock(dir)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if left, err = vfs.OS.List(dir); err != nil {
		return nil, err
	}
	for _, pattern := range ownNames {
		left = slices.DeleteFunc(left, func(name string) bool {
			own, _ := filepath.Match(pattern, name) // the patterns are valid
			if own && err == nil {
				err = errors.Join(os.RemoveAll(filepath.Join(dir, name)), vfs.OS.SyncDir(dir))
			}
			return own || name == "FORMAT"
		})
	}
	return left, err
}
