package engine_test

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/query"
	"github.com/hotfootdb/hotfoot/internal/table"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
)

func TestAConditionIsOneSteadyExpressionThatReadsSiblings(t *testing.T) {
	e := newEngine(t, map[string]table.Table{"t": fixed(
		column.Row{"n": int64(0), "id": int64(7), "city": "Oslo", "at": time.Date(2031, 1, 1, 0, 0, 0, 0, time.UTC)},
		column.Row{"n": int64(1), "id__string": "ann", "city": "Lima", "at__string": "soon"},
		column.Row{"n": int64(2), "id": int64(1<<62 + 1), "id__2": int64(7), "city": "it's"},
		column.Row{"n": int64(3), "id__float64": 7.5, "Cost $": 2.5},
		column.Row{"n": int64(4), "city": "Lima"},
	)})
	matching := func(condition string) ([]int64, error) {
		rows, err := e.Query(t.Context(), query.Request{SQL: "SELECT n FROM t WHERE " + condition, Condition: true, Allow: allow})
		if err != nil {
			return nil, err
		}
		defer rows.Close()
		var found []int64
		for {
			b, err := rows.Next()
			if errors.Is(err, io.EOF) {
				return found, nil
			} else if err != nil {
				return nil, err
			}
			found = append(found, b.Column(0).(*array.Int64).Int64Values()...)
			b.Release()
		}
	}
	for condition, want := range map[string][]int64{
		"city = 'Lima' -- a comment":           {1, 4},
		"cost > 2;":                            {3},
		"id = 7":                               {0},
		"t.ID = 'ann'":                         {1},
		"id = 4611686018427387905":             {2},
		"id in (7, 'ann', 7.5)":                {0, 1, 3},
		"id = 'ann' or city = 'it''s'":         {1, 2},
		"not (id > 7) and true":                {0},
		"id between 7 and 8":                   {0, 3},
		"id is null":                           {4},
		"id like 'a%'":                         {1},
		"id__string = 'ann'":                   {1},
		"id is not null and \"at\" is null":    {2, 3},
		"\"at\" < '2032-01-01'":                {0},
		"\"at\"::varchar || id::varchar != ''": {0, 1},
	} {
		got, err := matching(condition)
		require.NoError(t, err, condition)
		require.ElementsMatch(t, want, got, condition)
	}
	for condition, want := range map[string]string{
		"true; select 1":                     "one statement",
		"false union select 1":               "one expression",
		"true limit 1":                       "one expression",
		"true group by n":                    "one expression",
		"true using sample 1":                "one expression",
		"city in (select 'Lima')":            "no subquery",
		"columns(*) is null":                 "no subquery",
		"city = $1":                          "no subquery",
		"n = 1":                              "not a column",
		"t::varchar like '%1%'":              "not a column",
		"cost":                               "true or false",
		"id":                                 "true or false",
		"nothing = 1":                        "nothing",
		"id = nothing":                       "nothing",
		"random() < 0.5":                     "random could give",
		"\"at\" < now()":                     "now could give",
		"\"at\" < today()":                   "today could give",
		"\"at\" < current_date":              "could give",
		"\"at\" < localtimestamp":            "could give",
		"\"at\" < ago(interval 1 day)":       "ago could give",
		"age(\"at\") > interval 1 day":       "age could give",
		"\"at\" < transaction_timestamp()":   "could give",
		"\"at\" < current_localtimestamp()":  "could give",
		"list_filter([1], lambda x: uuid())": "uuid could give",
	} {
		_, err := matching(condition)
		require.ErrorContains(t, err, want, condition)
	}
}

func TestShortcutsCountNoDeletedRows(t *testing.T) {
	store := diskStore(t, storage.TableConfig{Name: "t", HashBy: "k", SortBy: "n"})
	for n := range int64(4) {
		storagetest.Add(t, store, "t", column.Row{"k": "a", "n": 2 * n}, column.Row{"k": "b", "n": 2*n + 1})
		if n > 1 {
			require.NoError(t, store.Flush())
		}
	}
	e := storeEngine(t, store)
	require.Equal(t, []string{"28"}, run(t, e, "select sum(n) from t"))
	_, err := store.Table("t").Delete(t.Context(), roaring64.BitmapOf(0, 2, 6, 7))
	require.NoError(t, err)
	for range 2 {
		require.Equal(t, []string{"4"}, run(t, e, "select count(*) from t"))
		require.Equal(t, []string{"4,4,1,5"}, run(t, e, "select count(*), count(n), min(n), max(n) from t"))
		require.Equal(t, []string{`"a",1`, `"b",3`}, run(t, e, "select k, count(*) from t group by k order by k"))
		require.Equal(t, []string{"13"}, run(t, e, "select sum(n) from t"))
		require.NoError(t, e.Forget(t.Context()))
	}
}
