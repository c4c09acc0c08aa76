package kv

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// postgresConnections lets reads, and the snapshots of several statements, go on while a table has several rounds.
	postgresConnections = 32
	// postgresStatementBytes bounds the arguments of one statement.
	postgresStatementBytes = 8 << 20
	// postgresEndTimeout bounds connecting, checking an idle connection, and ending a transaction that its caller has given up.
	postgresEndTimeout = 10 * time.Second
	// readOnlyState is the SQLSTATE of a write to a standby.
	readOnlyState = "25006"
)

// Pages are left half empty so that a new version of a row fits beside the old, and touches no index.
const createTables = `
	CREATE TABLE IF NOT EXISTS hotfoot_state (key bytea PRIMARY KEY, value bytea NOT NULL) WITH (fillfactor = 50);
	CREATE TABLE IF NOT EXISTS hotfoot_locks (name text PRIMARY KEY)`

// A node that hangs loses its lock after a time longer than any round. A server that does not
// wait for its disk is made to; one that also waits for replicas is left as it is.
const configureTx = `
	SELECT set_config('idle_in_transaction_session_timeout', '90s', true),
	       CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END`

// A node whose machine vanishes loses its lock sooner, since every other node waits for it.
// By default a server takes over two hours to notice that the other end is gone.
const configureSession = `
	SELECT set_config(name, seconds || 's', false)
	FROM (VALUES ('tcp_keepalives_idle', 5), ('tcp_keepalives_interval', 2), ('tcp_user_timeout', 15)) AS wanted(name, seconds)`

// A row, unlike an advisory lock, is a lock in every database that speaks this protocol.
const takeLocks = `INSERT INTO hotfoot_locks SELECT unnest($1::text[]) ON CONFLICT (name) DO UPDATE SET name = excluded.name`

type postgresStore struct {
	postgresReader
	pool  *pgxpool.Pool
	locks locks // so that a node waits for each lock with one connection
}

// OpenPostgres connects to a database, and makes its two tables if they are missing.
func OpenPostgres(ctx context.Context, connection string) (Store, error) {
	config, err := pgxpool.ParseConfig(connection)
	if err != nil { // which may quote the password
		return nil, errors.New("the connection string is not valid, or names a file that cannot be read; want postgres://user:password@host/database")
	}
	if !strings.Contains(connection, "pool_max_conns") {
		config.MaxConns = postgresConnections
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = postgresEndTimeout
	}
	config.PingTimeout = cmp.Or(config.PingTimeout, postgresEndTimeout)
	if config.ConnConfig.ValidateConnect == nil { // a standby's reads are stale, and the next host may be the primary
		config.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		ctx, cancel := context.WithTimeout(ctx, postgresEndTimeout)
		defer cancel()
		if _, err := conn.Exec(ctx, configureSession); conn.IsClosed() { // a server may lack these settings
			return err
		}
		return nil
	}
	// A plan that was cached while the table was small would go on reading all of it.
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	const probe = `SELECT FROM hotfoot_state, hotfoot_locks LIMIT 0` // lets a role that may not create tables use them
	if _, err = pool.Exec(ctx, probe); err != nil {
		if _, err = pool.Exec(ctx, createTables); err != nil {
			_, err = pool.Exec(ctx, createTables) // another node may have been making them
		}
	}
	if err != nil {
		pool.Close()
		return nil, err
	}
	return &postgresStore{postgresReader: postgresReader{db: pool}, pool: pool}, nil
}

func (s *postgresStore) Shared() bool { return true }

func (s *postgresStore) Close() error {
	s.pool.Close()
	return nil
}

func (s *postgresStore) begin(ctx context.Context, options pgx.TxOptions) (*postgresTx, error) {
	tx, err := s.pool.BeginTx(ctx, options)
	return &postgresTx{postgresReader: postgresReader{db: tx, turn: new(sync.Mutex)}, tx: tx}, err
}

func (s *postgresStore) Snapshot(ctx context.Context) (Snapshot, error) {
	t, err := s.begin(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly})
	if err != nil {
		return nil, err
	}
	if _, err := t.tx.Exec(ctx, "SELECT 1"); err != nil { // the first statement fixes the snapshot
		t.Close()
		return nil, err
	}
	return t, nil
}

func (s *postgresStore) Update(ctx context.Context, locks []string, change func(Tx) error) error {
	release, err := s.locks.take(ctx, locks...)
	if err != nil {
		return err
	}
	defer release()
	t, err := s.begin(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	if err != nil {
		return err
	}
	defer t.Close()
	var start pgx.Batch
	start.Queue(configureTx)
	start.Queue(takeLocks, slices.Sorted(slices.Values(locks)))
	if err := t.tx.SendBatch(ctx, &start).Close(); err != nil {
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == readOnlyState {
			s.pool.Reset() // after a failover, its connections still lead to the old primary
		}
		return fmt.Errorf("locking: %w", err)
	}
	if err := change(t); err != nil {
		return err
	}
	if t.flush(); t.writes.Len() == 0 {
		return nil
	}
	if err := t.tx.SendBatch(ctx, &t.writes).Close(); err != nil {
		return err
	}
	return t.tx.Commit(ctx)
}

type postgresReader struct {
	db interface {
		Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	}
	turn *sync.Mutex // for a single connection
}

func (r postgresReader) query(ctx context.Context, read func(pgx.Rows) error, sql string, args ...any) error {
	if r.turn != nil {
		r.turn.Lock()
		defer r.turn.Unlock()
	}
	rows, err := r.db.Query(ctx, sql, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	if err := read(rows); err != nil {
		return err
	}
	rows.Close()
	return rows.Err()
}

func (r postgresReader) Get(ctx context.Context, keys [][]byte, visit func(int, []byte) error) error {
	if len(keys) == 0 {
		return nil
	}
	return r.query(ctx, func(rows pgx.Rows) error {
		var i int
		var value []byte
		_, err := pgx.ForEachRow(rows, []any{&i, &value}, func() error {
			if value == nil {
				return nil
			}
			return visit(i-1, value)
		})
		return err
	}, `SELECT i, (SELECT value FROM hotfoot_state WHERE key = k) FROM unnest($1::bytea[]) WITH ORDINALITY AS wanted(k, i)`, keys)
}

// The server sends every row that a statement selects, so values past the page's end are left out.
// It knows a value's length without reading it.
const scanPage = `
	SELECT key, CASE WHEN sum(size) OVER (ORDER BY key %[1]s ROWS UNBOUNDED PRECEDING) - size < $4 THEN value END
	FROM (SELECT key, value, octet_length(key) + octet_length(value) AS size FROM hotfoot_state
	      WHERE key >= $1 AND key < $2 ORDER BY key %[1]s LIMIT $3) AS page
	ORDER BY key %[1]s`

func (r postgresReader) Scan(ctx context.Context, q Range) (_ []Pair, more bool, err error) {
	p, order := page{limit: q.Limit}, "ASC"
	if q.Reverse {
		order = "DESC"
	}
	err = r.query(ctx, func(rows pgx.Rows) error {
		for more = rows.Next(); more && !p.full(); more = rows.Next() {
			var key, value []byte
			if err := rows.Scan(&key, &value); err != nil {
				return err
			}
			p.add(key, value)
		}
		return nil
	}, fmt.Sprintf(scanPage, order), q.From, q.To, q.Limit+1, PageBytes)
	return p.pairs, more, err
}

// postgresTx gathers writes into few statements, which are sent together at the end.
type postgresTx struct {
	postgresReader
	tx     pgx.Tx
	writes pgx.Batch

	pending []Pair         // not yet in writes; a nil Value deletes
	place   map[string]int // of each key in pending, since a statement may change a row only once
	size    int
}

func (t *postgresTx) Put(key, value []byte) {
	if i, ok := t.place[string(key)]; ok {
		t.pending[i].Value = bytes.Clone(value)
	} else {
		if t.place == nil {
			t.place = map[string]int{}
		}
		t.place[string(key)] = len(t.pending)
		t.pending = append(t.pending, Pair{bytes.Clone(key), bytes.Clone(value)})
	}
	if t.size += len(key) + len(value); t.size > postgresStatementBytes {
		t.flush()
	}
}

func (t *postgresTx) Delete(key []byte) { t.Put(key, nil) }

func (t *postgresTx) DeleteRange(from, to []byte) {
	t.flush()
	t.writes.Queue(`DELETE FROM hotfoot_state WHERE key >= $1 AND key < $2`, bytes.Clone(from), bytes.Clone(to))
}

func (t *postgresTx) flush() {
	var keys, values, deleted [][]byte
	for _, p := range t.pending {
		if p.Value == nil {
			deleted = append(deleted, p.Key)
		} else {
			keys, values = append(keys, p.Key), append(values, p.Value)
		}
	}
	if len(deleted) > 0 {
		t.writes.Queue(`DELETE FROM hotfoot_state WHERE key = ANY($1::bytea[])`, deleted)
	}
	if len(keys) > 0 {
		t.writes.Queue(`INSERT INTO hotfoot_state SELECT * FROM unnest($1::bytea[], $2::bytea[])
			ON CONFLICT (key) DO UPDATE SET value = excluded.value`, keys, values)
	}
	t.pending, t.place, t.size = nil, nil, 0
}

// Close ends the transaction. If that fails, the connection is closed, which ends it too.
func (t *postgresTx) Close() {
	t.turn.Lock()
	defer t.turn.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), postgresEndTimeout)
	defer cancel()
	_ = t.tx.Rollback(ctx)
}
