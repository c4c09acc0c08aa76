package simulation

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
)

// erase deletes some acknowledged rows as a deletion's job does: it finds them and deletes them until that has succeeded once.
func (r *run) erase() {
	doomed, oneIn := map[int64]bool{}, 1+r.rng.IntN(8)
	for _, q := range r.requests[len(r.requests)-r.rng.IntN(len(r.requests)+1):] {
		for _, row := range q.rows {
			if q.acked && r.rng.IntN(oneIn) == 0 {
				doomed[row["id"].(int64)] = true
			}
		}
	}
	for {
		positions, err := r.tryErase(doomed)
		r.allow(err)
		switch {
		case r.world.dead() || r.node.store.Err() != nil:
			r.restart()
		case err != nil:
			r.world.set(r.chooseFault(r.rng))
		default:
			// A row that no round has taken must never be delivered.
			delivered, planned := r.node.events.Cursor("lake").Position(), r.node.delivery.Unfinished() || r.undrained
			for id := range doomed {
				position, held := positions[id]
				r.erased[id] = r.erased[id] || held && position >= delivered && !planned
			}
			return
		}
	}
}

// tryErase returns the position of each row that it found.
func (r *run) tryErase(doomed map[int64]bool) (map[int64]int64, error) {
	now, found, positions := r.node.events.Snapshot(), map[int64]int64{}, roaring64.New()
	columns := column.Schema{{Name: "id", Type: column.Int64}, {Name: column.PositionName, Type: column.Int64}}
	rows, err := storagetest.Read(r.node.events, storage.Scan{From: now.Oldest, To: now.To, Columns: columns})
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		if id, position := row["id"].(int64), row[column.PositionName].(int64); doomed[id] {
			found[id] = position
			positions.Add(uint64(position))
		}
	}
	_, err = r.node.events.Delete(context.Background(), positions)
	return found, err
}

// place is where a row is in the logs.
type place struct {
	log      string
	position uint64
}

// erase takes a deletion's steps, some of them twice, while the nodes go on with their work.
func (r *historyRun) erase() {
	doomed, oneIn := map[string]*roaring64.Bitmap{}, 1+r.rng.IntN(8)
	for _, n := range r.nodes {
		doomed[n.ID()] = roaring64.New()
	}
	for id := int64(len(r.rows)); id > 0 && r.rng.IntN(50) > 0; id-- {
		if r.rng.IntN(oneIn) == 0 {
			r.erased[id] = false
			doomed[r.places[id].log].Add(r.places[id].position)
		}
	}
	for _, n := range r.nodes {
		r.meddle()
		_, err := n.Events.Delete(r.t.Context(), doomed[n.ID()])
		require.NoError(r.t, err)
	}
	for range 1 + r.rng.IntN(2) {
		r.meddle()
		_, err := r.nodes[r.rng.IntN(len(r.nodes))].Delivery.Lake().Delete(r.t.Context(), doomed)
		require.NoError(r.t, err)
	}
}

func (m *model) isErased(row column.Row) bool {
	_, erased := m.erased[row["id"].(int64)]
	return erased
}

// followed checks that a follower has had every row but some that were deleted, and returns each user's chain of those that it has had.
func (m *model) followed(t require.TestingT, who string, had map[int64]bool) (chains map[string]int64) {
	chains = map[string]int64{}
	for _, q := range m.requests {
		for _, row := range q.rows {
			id, user := row["id"].(int64), row["user"].(string)
			require.True(t, had[id] || m.isErased(row), "%s lacks row %d", who, id)
			if had[id] {
				chains[user] = (chains[user]*31 + id) % 1000003
			}
		}
	}
	return chains
}
