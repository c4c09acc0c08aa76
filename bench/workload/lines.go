package workload

import (
	"fmt"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
)

// rareKeys is how many keys only a few lines have.
const rareKeys = 200

// LineSchema lists the columns of lines such as applications log: a long message, a nested object, and many rare
// keys. The hash key is event and the sort key is time, as in the clickstream.
var LineSchema = func() column.Schema {
	s := append(slices.Clone(LogSchema[:len(LogSchema)-2*logAttributes]), column.Field{Name: "http", Type: column.JSON})
	s[0].Name = "event"
	for i := range rareKeys {
		s = append(s, column.Field{Name: fmt.Sprintf("key_%03d", i), Type: []column.Type{column.String, column.Int64}[i%2]})
	}
	return s
}()

// Lines returns the next n lines, with the columns of LineSchema. The caller owns it.
func (g *Logs) Lines(n int) *column.Batch {
	b, r, nested := column.NewBatch(LineSchema), g.rng, len(LineSchema)-rareKeys-1
	b.Rows = n
	for i, c := range g.Batch(n).Columns[:nested] {
		b.Columns[i].Vector = c.Vector
	}
	rare := b.Columns[nested+1:]
	for row := range n {
		b.Columns[nested].AppendString(fmt.Sprintf(
			`{"method":%q,"status":%d,"ms":%.1f,"client":{"ip":"10.%d.%d.%d","agent":"Mozilla/5.0 (X11; Linux x86_64) App/%d.%d"},"tags":[%q,%q]}`,
			[]string{"GET", "POST", "PUT"}[g.skewed(3)], []int{200, 204, 404, 500}[g.skewed(4)], r.ExpFloat64()*40, r.IntN(4), r.IntN(256), r.IntN(256),
			g.skewed(9), r.IntN(10), g.vocabulary[g.skewed(50)], g.vocabulary[g.skewed(500)]))
		for range 1 + r.IntN(6) {
			c := &rare[g.skewed(rareKeys)]
			if c.AppendNulls(row - c.Len()); c.Len() > row {
				continue
			}
			if c.Type == column.String {
				c.AppendString(g.vocabulary[g.skewed(len(g.vocabulary))])
			} else {
				c.AppendInt(r.Int64N(100_000))
			}
		}
	}
	for i := range rare {
		rare[i].AppendNulls(n - rare[i].Len())
	}
	return b
}
