package state

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/script"
)

func TestAHotKeysEventsCostTheSameWhateverItsDocumentsSize(t *testing.T) {
	const events = 200
	rows := make([]column.Row, events)
	for i := range rows {
		rows[i] = column.Row{"at": time.Unix(int64(i), 0), "attrs": json.RawMessage(`{"a":[1]}`), "id": fmt.Sprint("k", i%7)}
	}
	batch, inputs := column.FromRows(rows...), make([]Input, events)
	for i := range inputs {
		inputs[i] = Input{Batch: batch, Row: i}
	}
	var seen strings.Builder
	for i := range 6000 {
		fmt.Fprintf(&seen, `,"key%d":{"n":1}`, i)
	}
	small, large := `{"list":[1,2],"seen":{"k":{}}}`, `{"list":[1,2],"seen":{"k":{}`+seen.String()+`}}`
	for _, step := range []struct{ store, read string }{
		{"v.last = e.at", "v.last"},
		{"v.seen[e.id] = e.at", "v.seen[e.id]"},
		{"v.seen = v.seen or {}; v.seen.k.last = e.attrs; g.value = v", "v.seen.k.last"},
		{"v.n, v.last = 1, {e}", "v.last and v.last[1]"},
		{"g.value = {list = v.list, seen = v.seen, last = e.at}", "v.last"},
		{"table.insert(v.list, e.at); table.remove(v.list, 1)", "v.list[2]"},
		{"table.insert(v.list, 1, e.at); table.insert(v.list, 1, 0); table.remove(v.list); table.remove(v.list)", "v.list[2]"},
		{"v.list[1] = e.at; table.sort(v.list, function(a, b) return type(a) < type(b) end); v.list[1] = 0", "v.list[2]"},
		{"rawset(v, 'last', e.at)", "v.last"},
	} {
		s, err := script.Compile("s", `function on_event(g, e) local v = g.value; g:emit("out", {was = type(`+step.read+`)}); `+step.store+` end`, "", script.Env{})
		require.NoError(t, err)
		handle := func(doc string, inputs []Input) Effects {
			effects, err := Lua(s).Handle(t.Context(), []Grain{{Key: "hot", Document: []byte(doc), Inputs: inputs}})
			require.NoError(t, err)
			require.NoError(t, effects[0].Err)
			return effects[0]
		}
		together, doc := handle(small, inputs), small
		for i := range inputs {
			apart := handle(doc, inputs[i:i+1])
			require.Equal(t, string(apart.Emits[0].Event), string(together.Emits[i].Event), "%s: event %d", step.store, i)
			doc = string(apart.Document)
		}
		require.Equal(t, doc, string(together.Document), step.store)

		allocations := func(inputs []Input) float64 { return testing.AllocsPerRun(1, func() { handle(large, inputs) }) }
		if strings.HasPrefix(step.store, "v.l") || strings.HasPrefix(step.store, "v.seen") {
			require.Less(t, allocations(inputs), 1.5*allocations(inputs[:2]), step.store)
		}
	}
}
