package state

import (
	"context"

	"github.com/hotfootdb/hotfoot/internal/state/kv"
)

// PurgeParked removes from the store's files the bytes of an event table's events that no longer wait there.
func (e *Engine) PurgeParked(ctx context.Context, eventTable string) error {
	for _, t := range e.Tables() {
		if t.config.From != eventTable {
			continue
		}
		for _, kind := range []byte{holds, queues, parkings} {
			// No key ends with the table's name, or has a one after it.
			if err := kv.Purge(ctx, e.opts.Store, append([]byte{kind}, t.name...), append([]byte{kind}, t.name+"\x01"...)); err != nil {
				return err
			}
		}
	}
	return nil
}
