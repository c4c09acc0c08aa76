package workload

import (
	"fmt"
	"math/rand/v2"

	"github.com/hotfootdb/hotfoot/column"
)

// Sparse returns a batch of the clickstream with its values spread over 500 columns, of which a row has about ten besides its keys.
func Sparse(base *column.Batch, rng *rand.Rand) *column.Batch {
	const columns, perRow = 500, 10
	b := base.Slice(0, base.Rows)
	b.Columns = b.Columns[:2:2] // the keys
	for i := range columns {
		source := &base.Columns[2+i%perRow]
		var rows []int32
		for row := range int32(b.Rows) {
			if rng.IntN(columns/perRow) == 0 {
				rows = append(rows, row)
			}
		}
		c, values := column.Column{Name: fmt.Sprint(source.Name, "_", i)}, source.Take(rows)
		values.ScatterInto(&c.Vector, rows, 0, b.Rows)
		b.Columns = append(b.Columns, c)
	}
	return b
}
