package server

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/test/testenv"
)

func TestDeleteTellsApartTheRowsOfATableThatWasMadeAgain(t *testing.T) {
	t.Parallel()
	yaml := fmt.Sprintf("tables: {other: {}, a: {streams: [{iceberg: {warehouse: %q}}]}}", t.TempDir())
	o := openServer(t, testenv.NewNode(t), yaml)
	post := func(path, body string) string {
		return o.ask("", "POST "+path, body, "Content-Type", "application/json")
	}
	archive := func(events string) {
		require.Regexp(t, "^200", post("/v1/events/a", events))
		require.Eventually(t, func() bool { return strings.HasPrefix(post("/v1/tables/truncate", `{"table": "a"}`), "200") }, time.Minute, 20*time.Millisecond)
	}
	archive(`[{"event": "e", "n": 0}, {"event": "e", "n": 1}, {"event": "e", "n": 2}]`)
	require.Regexp(t, "^200", o.reload("tables: {other: {}}", true))
	require.Regexp(t, "^200", post("/v1/tables/drop", `{"table": "a"}`))
	require.Regexp(t, "^200", o.reload(yaml, false))
	archive(`[{"event": "e", "n": 10}, {"event": "e", "n": 11}]`)

	// 10 has the position of 0, and 2 has one that the log has yet to reach again.
	count := post("/v1/deletions/count", `{"table": "a", "where": "n IN (2, 10)"}`)
	require.Regexp(t, `^200 (?s).*"rows": ?2,`, count)
	require.Contains(t, post("/v1/deletions", strings.TrimPrefix(count, "200 ")), `"done"`)
	require.Equal(t, "[0],[1],[11]", resultRows(o.ask("", "POST /v1/sql", sqlRequest("select n from history.a order by n"))))
}
