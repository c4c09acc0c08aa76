//go:build integration

package state

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/test/testenv/postgres"
)

func TestNodesSharePostgres(t *testing.T) {
	server := postgres.Start(t)
	var database string
	open := func() kv.Store {
		store, err := kv.OpenPostgres(t.Context(), database)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, store.Close()) })
		return store
	}
	database = server.NewDatabase(t)
	twoNodes(t, open(), open())
	database = server.NewDatabase(t)
	sameSessions(t, open(), open(), open())
	database = server.NewDatabase(t)
	unsplitTable(t, open())
}
