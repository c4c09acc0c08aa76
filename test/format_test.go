//go:build integration

package test

import (
	"crypto/md5"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/test/testenv"
)

// Each of testdata/format1, 2 and 3 is the directory of a node that was killed, and every later version must open it. None is
// made again: a new format gets a folder beside them. Each has a segment of three rows; a log of two more, after a column was widened
// and one added; an idempotency key in the manifest and one in the log; a planned file that the sink had yet to take; and state.
const storedConfig = `
tables:
  merged: {ttl: 3000000000}
  eventlog:
    ttl: 3000000000
    schema: |
      event: string
      time: timestamp
      small: int64
      big: int64
      amount: float64
      ok: bool
      attrs: json
      late: string
    compact: {interval: 1, encoder: json, file: {name: lake, dir: lake}}
state:
  users:
    from: eventlog
    key: event
    handler: |
      function on_event(grain, event)
        grain.value.n = (grain.value.n or 0) + 1
        grain.maps.seen:put(grain.value.n, event.small)
      end
      function action_seen(grain)
        local all = {}
        for _, small in grain.maps.seen:scan{} do all[#all + 1] = small end
        return all
      end
`

var storedRequests = []struct{ key, body string }{
	{"sealed", `{"event":"b","time":"1969-12-31T23:59:59.999999Z","small":1,"big":9007199254740993,"amount":0.1,"ok":true,"attrs":{"a":[1]}}
{"event":"a","time":"2031-03-04T05:06:07.891Z","small":-2,"big":0,"amount":0,"ok":false,"attrs":[]}
{"event":"","small":3}
`},
	{"logged", `{"event":"b","small":5000000000}
{"event":"é","small":0,"late":"x"}
`},
}

func TestDirectoryInFormat1OpensWhole(t *testing.T) { openStored(t, "testdata/format1", "") }

// The table "merged" had four segments of 500 rows, which were merged just before the kill. Row n has the id MD5(n), and n%3 as its
// event. Before the merge, the column "gone" was dropped; after it, "n" was retyped to text, which took in its sibling's "last".
func TestDirectoryInFormat2OpensWhole(t *testing.T) {
	n := openStored(t, "testdata/format2", "").Start()
	sql := func(query string) string { return n.Run("sql", "--format", "csv", "--exact", query) }
	require.Equal(t, "event,rows\n0,667\n1,667\n2,666\n", sql("select event, count(*) as rows from merged group by 1 order by 1"))
	for row, want := range map[int]string{0: "0", 777: "777", 1999: "last"} {
		id := fmt.Sprintf("%x", md5.Sum(fmt.Append(nil, row)))
		require.Equal(t, fmt.Sprintf("event,id,n\n%d,%s,%s\n", row%3, id, want), sql("from merged where id = '"+id+"'"))
	}
}

const format3Config = `
  alarms:
    from: merged
    key: event
    handler: |
      function on_event(grain) grain:after(30, "ring") end
      function on_timer(grain, name) grain.value[name] = (grain.value[name] or 0) + 1 end
rollups:
  daily: {from: merged, every: 24h, by: [event], values: {rows: count(*), total: sum(n), kinds: approx_distinct(n)}}
`

// The table "merged" had a row for each n below 12, with n%3 as its event and 2031-03-04 as its time. The rollup
// and the handler had taken them all when those with an odd n were deleted. The three timers had not yet run.
func TestDirectoryInFormat3OpensWhole(t *testing.T) {
	n := openStored(t, "testdata/format3", format3Config).Start()
	require.Equal(t, []string{"0", "2", "4", "6", "8", "10"}, csvRows(n, "select n from merged order by n"))
	require.Equal(t, []string{"2031-03-04,0,4,18,4", "2031-03-04,1,4,22,4", "2031-03-04,2,4,26,4"},
		csvRows(n, "select strftime(time, '%Y-%m-%d') as day, event, rows, total, kinds from daily order by event"))
	n.Until(t, "the timers have run", func() bool { return csvRows(n, "select count(*) from alarms where document->>'ring' = '1'")[0] == "3" })
}

// openStored checks what all the directories hold, and returns the stopped node.
func openStored(t *testing.T, dir, moreConfig string) *testenv.Node {
	n := testenv.NewNode(t).Configure(storedConfig + moreConfig)
	require.NoError(t, os.CopyFS(n.DataDir(), os.DirFS(dir)))
	n.Start()
	var want, got []map[string]json.RawMessage
	parse := func(rows *[]map[string]json.RawMessage, lines string) {
		for line := range strings.Lines(lines) {
			*rows = append(*rows, nil)
			require.NoError(t, json.Unmarshal([]byte(line), &(*rows)[len(*rows)-1]))
		}
	}
	for _, request := range storedRequests {
		post(t, n, "/v1/events/eventlog", request.body, "Idempotency-Key", request.key) // a repeat, which must add nothing
		parse(&want, request.body)
	}
	require.Equal(t, `event,time,small,big,amount,ok,attrs,late
a,2031-03-04T05:06:07.891Z,-2,0,0,false,[],
é,,0,,,,,x
b,1969-12-31T23:59:59.999999Z,1,9007199254740993,0.1,true,"{""a"":[1]}",
"",,3,,,,,
b,,5000000000,,,,,
`, n.Run("sql", "--format", "csv", "--exact", "from eventlog order by small"))
	awaitState(t, n)
	require.JSONEq(t, `{"n": 2}`, n.Run("state", "get", "users", "b"))
	require.JSONEq(t, `[1, 5000000000]`, n.Run("state", "call", "users", "b", "seen"))
	n.Stop()

	files, err := filepath.Glob(filepath.Join(n.Dir, "lake/*/*/*/*"))
	require.NoError(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		parse(&got, string(text))
	}
	require.ElementsMatch(t, want, got)
	require.Contains(t, n.Run("verify", n.DataDir()), "is sound")
	return n
}
