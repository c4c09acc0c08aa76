package state

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// IDFile is where format 2 named, in the data directory, the state store that the node had used.
const IDFile = "STATE_ID"

// storeMark counts the state stores that a log has used. The mark of that name and a store's id has the store's number. So one
// that has been lost or replaced is not taken for a new one, whichever node has the log.
const storeMark = "state-store:"

// checkStore fails if the log has used another store, unless this one is to replace it. Otherwise it notes this one.
func (e *Engine) checkStore(ctx context.Context) (replacement bool, err error) {
	events, key := e.opts.Events, prefix(identity, "")
	id, err := kv.One(ctx, e.opts.Store, key)
	if id == nil && err == nil {
		err = e.opts.Store.Update(ctx, []string{kv.SetupLock}, func(tx kv.Tx) (err error) {
			if id, err = kv.One(ctx, tx, key); id == nil && err == nil {
				id = []byte(rand.Text())
				tx.Put(key, id)
			}
			return err
		})
	}
	err = cmp.Or(err, checkMoved(id))
	used, _ := events.Mark(storeMark)
	replacement = e.opts.Replacement == string(id)
	if number, ok := events.Mark(storeMark + string(id)); err != nil || ok && number == used {
		return replacement, err
	}
	named, err := vfs.ReadFile(events.FS(), filepath.Join(events.Dir(), IDFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if !replacement && (used > 0 || err == nil && string(named) != string(id)) {
		return false, fmt.Errorf("the state store is not the one that this node has used: restore the state folder, correct stateStore or run `hotfoot state move`; "+
			"or, to go on without what the old store held, set `stateStore.replacement: %s`", id)
	}
	marks := []storage.Mark{{Key: storeMark, From: used, To: used + 1}, {Key: storeMark + string(id), From: used, To: used + 1}}
	if _, err = events.Commit(ctx, storage.Write{Marks: marks}); errors.Is(err, storage.ErrDiskFull) { // the next start will note it
		err = nil
	}
	return replacement, err
}
