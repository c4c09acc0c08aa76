package setup

import (
	"context"
	"log/slog"
	"sync"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/storage"
)

// Store is a node's state store, which all its logs share. The zero value is ready.
type Store struct {
	mu     sync.Mutex
	opened kv.Store
}

// Open is OpenStore, until that has once succeeded.
func (s *Store) Open(ctx context.Context, cfg *config.Config, events *storage.Store, log *slog.Logger) (kv.Store, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opened == nil {
		store, err := OpenStore(ctx, cfg, events, log)
		if err != nil {
			return nil, err
		}
		s.opened = store
	}
	return s.opened, nil
}

// Close closes the store, if it has been opened.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opened == nil {
		return nil
	}
	return s.opened.Close()
}
