//go:build integration

package kv

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/test/testenv/postgres"
)

func TestPostgres(t *testing.T) {
	server := postgres.Start(t)
	conform(t, func(t *testing.T) (Store, Store) {
		database := server.NewDatabase(t)
		open := func() Store {
			s, err := OpenPostgres(t.Context(), database)
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, s.Close()) })
			return s
		}
		return open(), open()
	})

	open := func(t *testing.T, database string) *postgresStore {
		s, err := OpenPostgres(t.Context(), database)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, s.Close()) })
		return s.(*postgresStore)
	}
	t.Run("connections to a demoted primary are dropped", func(t *testing.T) {
		s := open(t, server.NewDatabase(t)+"&pool_max_conns=1")
		_, err := s.pool.Exec(t.Context(), "SET default_transaction_read_only = on")
		require.NoError(t, err)
		require.ErrorContains(t, s.Update(t.Context(), []string{"l"}, func(Tx) error { return nil }), readOnlyState)
		put(t, s, "k", "1")
	})
	t.Run("a server that takes no writes is refused", func(t *testing.T) {
		database := server.NewDatabase(t)
		open(t, database)
		_, err := OpenPostgres(t.Context(), database+"&default_transaction_read_only=on")
		require.ErrorContains(t, err, "read only")
	})
	t.Run("the server is set to notice a node that vanishes", func(t *testing.T) {
		var idle, limit string
		require.NoError(t, open(t, server.NewDatabase(t)).pool.QueryRow(t.Context(),
			"SELECT current_setting('tcp_keepalives_idle'), current_setting('tcp_user_timeout')").Scan(&idle, &limit))
		require.Equal(t, []string{"5", "15000"}, []string{idle, limit})
	})
	t.Run("a scan receives little more than its page", func(t *testing.T) {
		s := open(t, server.NewDatabase(t))
		for i := range 12 {
			put(t, s, fmt.Sprint("k", i), string(make([]byte, PageBytes/2)))
		}
		var received atomic.Int64
		config := s.pool.Config()
		config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return counted{conn, &received}, err
		}
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		require.NoError(t, err)
		defer pool.Close()
		pairs, more, err := postgresReader{db: pool}.Scan(t.Context(), Prefix([]byte("k"), 100))
		require.NoError(t, err)
		require.True(t, more)
		require.Len(t, pairs, 2)
		require.Len(t, pairs[1].Value, PageBytes/2)
		require.Less(t, received.Load(), int64(2*PageBytes))
	})
}

type counted struct {
	net.Conn
	received *atomic.Int64
}

func (c counted) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.received.Add(int64(n))
	return n, err
}
