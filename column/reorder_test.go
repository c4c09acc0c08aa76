package column_test

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
)

func requireReordersAsTake(t *testing.T, rng *rand.Rand, r *column.Reorderer, b *column.Batch) {
	t.Helper()
	order := column.Sequence(nil, b.Rows)
	rng.Shuffle(b.Rows, func(i, j int) { order[i], order[j] = order[j], order[i] })
	before, want := b.ToRows(), b.Take(order)
	r.Start(order)
	for _, form := range []*column.Batch{b, sparse(b)} {
		for i := range form.Columns {
			got := &column.Batch{Rows: b.Rows, Columns: []column.Column{*r.Column(&form.Columns[i])}}
			require.NoError(t, got.Columns[0].Check())
			require.Equal(t, (&column.Batch{Rows: b.Rows, Columns: want.Columns[i : i+1]}).ToRows(), got.ToRows())
		}
	}
	require.Equal(t, before, b.ToRows())
}

func TestReorderingEqualsTakingRows(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 7))
	var r column.Reorderer
	for range 300 {
		requireReordersAsTake(t, rng, &r, randomBatch(rng))
	}
}

// Text that outgrows the processor's cache is moved, where less keeps its dictionary.
func TestReorderingMuchDistinctTextEqualsTakingRows(t *testing.T) {
	rng := rand.New(rand.NewPCG(8, 8))
	var r column.Reorderer
	b := &column.Batch{Rows: 10_000}
	for _, nulls := range []int{0, 10} {
		v := column.Vector{Type: column.String}
		for row := range b.Rows {
			if rng.IntN(100) < nulls {
				v.AppendNulls(1)
			} else {
				v.AppendBytes([]byte(strconv.Itoa(row) + strings.Repeat("x", rng.IntN(80))))
			}
		}
		b.Columns = append(b.Columns, column.Column{Name: "c" + strconv.Itoa(nulls), Vector: v})
	}
	requireReordersAsTake(t, rng, &r, b)
	requireReordersAsTake(t, rng, &r, b.Slice(0, 100))
}
