package simulation

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format/parquet"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
)

// request is one write. Its client sends it again, under the same key, until it is acknowledged.
type request struct {
	key    string
	rows   []column.Row
	acked  bool
	latest time.Time     // the acknowledgement
	age    time.Duration // how far the clock has run forward since the first attempt
}

// model is all that the node was ever sent.
type model struct {
	requests []*request
	rows     map[int64]string // by id, as text, in which a widened 1 is still 1
	erased   map[int64]bool   // the ids that are deleted; true if that was before any round had the row
	wentBack bool             // the clock has, which may keep rows longer
}

// newRequest makes rows for a user, with a column that may be new and one that may widen.
func (m *model) newRequest(rng *rand.Rand, user string) *request {
	r := &request{key: fmt.Sprint(len(m.rows))}
	for range 1 + rng.IntN(6) {
		id := int64(len(m.rows) + 1)
		row := column.Row{
			"id": id, "user": user, "event": fmt.Sprint("e", rng.IntN(3)), "time": rng.Int64N(1000),
			"size": []any{int32(7), int64(1 << 18), 0.5, nil}[rng.IntN(40)/13%4], fmt.Sprint("c", rng.IntN(1+len(m.rows)/10)): rng.IntN(2) == 0,
		}
		maps.DeleteFunc(row, func(_ string, x any) bool { return x == nil })
		r.rows, m.rows[id] = append(r.rows, row), fmt.Sprint(row)
	}
	m.requests = append(m.requests, r)
	return r
}

// count checks that rows are ones that were sent, unchanged and each once, and returns their ids.
func (m *model) count(t require.TestingT, where string, rows []column.Row) map[int64]bool {
	seen := map[int64]bool{}
	for _, row := range rows {
		id, _ := row["id"].(int64)
		require.Equal(t, m.rows[id], fmt.Sprint(row), "%s has a changed row", where)
		require.False(t, seen[id], "%s has row %d twice", where, id)
		seen[id] = true
	}
	return seen
}

// checkQuery holds a query's rows to the first two promises. With tidy, expiry is up to date.
func (m *model) checkQuery(t require.TestingT, rows []column.Row, event string, now time.Time, tidy bool) {
	seen := m.count(t, "a query", rows)
	for _, r := range m.requests {
		var matching, found int
		for _, row := range r.rows {
			if m.isErased(row) {
				require.False(t, seen[row["id"].(int64)], "row %d was deleted and is back", row["id"])
			} else if event == "" || row["event"] == event {
				matching++
			}
			if seen[row["id"].(int64)] {
				found++
			}
		}
		require.Contains(t, []int{0, matching}, found, "request %s is there in part", r.key)
		if r.acked && r.age < ttl {
			require.Equal(t, matching, found, "request %s was acknowledged and is lost", r.key)
		}
		if r.acked && tidy && !m.wentBack && now.Sub(r.latest) > ttl*11/10+time.Second {
			require.Zero(t, found, "request %s has outstayed its TTL", r.key)
		}
	}
}

func (m *model) checkLake(t require.TestingT, l *lake, complete bool) {
	var rows []column.Row
	for name, file := range l.all() {
		if name[0] == '_' { // the record of columns
			continue
		}
		reader, err := parquet.NewReader(bytes.NewReader(file.body), int64(len(file.body)))
		for err == nil {
			var b *column.Batch
			if b, err = reader.Next(); err == nil {
				rows = append(rows, b.ToRows()...)
			}
		}
		require.ErrorIs(t, err, io.EOF, name)
	}
	for _, row := range rows {
		if wide, ok := row["size__as_float64"]; ok {
			if narrow, ok := row["size"]; ok {
				require.Equal(t, fmt.Sprint(wide), fmt.Sprint(narrow))
			}
			row["size"] = wide
			delete(row, "size__as_float64")
		}
	}
	seen := m.count(t, "the lake", rows)
	for id, inTime := range m.erased {
		require.False(t, inTime && seen[id], "row %d was delivered after it was deleted", id)
	}
	if complete {
		m.followed(t, "the lake", seen)
	}
}

func (m *model) checkState(t require.TestingT, nodes ...*node) {
	var rows []column.Row
	for _, n := range nodes {
		some, err := allRows(n.store.Table("echoes"))
		require.NoError(t, err)
		rows = append(rows, some...)
	}
	had := map[int64]bool{}
	for _, row := range rows {
		id := row["id"].(int64)
		require.True(t, m.rows[id] != "" && !had[id], "event %d was emitted twice, or never sent", id)
		had[id] = true
	}
	users, err := nodes[0].state.Table("users")
	require.NoError(t, err)
	for user, want := range m.followed(t, "state", had) {
		text, err := users.Get(context.Background(), user)
		require.NoError(t, err)
		var document struct{ Chain int64 }
		require.NoError(t, json.Unmarshal(text, &document))
		require.Equal(t, want, document.Chain, "the state of %s", user)
	}
}

func allRows(t *storage.Table) ([]column.Row, error) {
	now := t.Snapshot()
	return storagetest.Read(t, storage.Scan{From: now.From, To: now.To, Columns: now.Schema})
}

// expected reports whether an error is one that the faults can cause.
func expected(err error) bool {
	return slices.ContainsFunc([]error{errInjected, errNoSpace, storage.ErrDiskFull}, func(kind error) bool { return errors.Is(err, kind) })
}
