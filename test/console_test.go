//go:build integration

package test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/test/testenv"
)

const (
	consoleMarkup = `<img src=x onerror=alert(1)><b>bold</b>`
	consoleCells  = "[role=gridcell]"
)

func TestConsoleInChromium(t *testing.T) {
	lake := filepath.Join(t.TempDir(), "lake")
	node := testenv.StartNode(t, fmt.Sprintf(`
tables:
  eventlog:
    compact: {interval: 1, encoder: parquet, file: {dir: %q}}
  uploads: {}
state:
  visits:
    from: eventlog
    key: user
    handler: |
      function on_event(grain, event)
        grain.value.last = event.event
        grain.maps.seen:put(event.event, true)
      end
  counters: {}
`, lake))
	tab := openConsole(t, node.URL("/"))
	noMarkup := func() {
		require.Equal(t, "0", tab.eval(`return String(document.querySelectorAll("main img, main b").length)`))
	}

	t.Log("an empty server shows how to send the first event")
	tab.see(".ways", "curl "+node.URL("/v1/events/eventlog")+` -d '{"event":"hello"}'`)

	t.Log("a dropped file waits for its table, and is loaded once")
	const file = "time,event,user,id,amount\n" +
		"2024-05-01T10:00:00Z,view,ana,9007199254740993,1\n" +
		"2024-05-01T10:01:00Z,view,ben,-9223372036854775808,2\n" +
		"2024-05-01T10:01:30Z,buy,ana,9223372036854775807,4\n" +
		"2024-05-01T10:02:00Z," + consoleMarkup + ",cy/?#%,4,8\n"
	tab.drop("shop.csv", file)
	tab.click("Load into eventlog")
	tab.see(".files", "4 rows into eventlog")
	tab.click("eventlog")
	tab.see(consoleCells, "|9007199254740993|")
	tab.drop("shop.csv", file)
	tab.see(".files", "Already loaded")
	require.Equal(t, "n\n4\n", node.Run("sql", "--format", "csv", "select count(*) as n from eventlog"))

	t.Log("an ambiguous file is refused until an option settles it")
	tab.click("uploads")
	tab.see("h1", "uploads")
	tab.drop("days.csv", "day,n\n03/04/2024,1\n05/06/2024,2\n")
	tab.see(".files .problem", "?dates=dmy")
	tab.expectMessage("status of 400")
	tab.do(chromedp.SendKeys(".files select[name=dates]", "d"))
	tab.click("eventlog")
	tab.click("Load a file")
	tab.see(".files button", "Load into eventlog|") // not "Try again", which would now load it elsewhere
	tab.click("uploads")
	tab.see("h1", "uploads")
	tab.click("Load a file")
	tab.click("Try again")
	tab.see(".files", "2 rows into uploads")
	require.Equal(t, "m\n4\n", node.Run("sql", "--format", "csv", "select min(month(day)) as m from uploads"))

	t.Log("a table's page has its columns, its keys, and a tail that can be filtered")
	tab.click("eventlog")
	tab.see("[aria-label=Columns] td", "event|string|hash key|")
	tab.see("[aria-label='Commonest keys'] td", "view||50.0%|2|"+consoleMarkup+"|")
	tab.see(consoleCells, consoleMarkup+"|")
	noMarkup()
	post(t, node, "/v1/events/eventlog", `{"event": "late", "user": "dee"}`)
	tab.see("[aria-rowindex='2'] "+consoleCells, "late|")
	tab.enter("#where-value", "buy")
	post(t, node, "/v1/events/eventlog", `{"event": "view", "user": "eve"}`+"\n"+`{"event": "buy", "user": "fay"}`)
	tab.see(consoleCells, "|fay|")
	tab.see(consoleCells, "|9223372036854775807|")
	require.NotContains(t, tab.text(consoleCells), "view")

	t.Log("the editor completes tables and columns")
	tab.click("SQL")
	tab.write("select * from")
	tab.do(chromedp.KeyEvent(" eventl"))
	tab.see(".cm-completionLabel", "eventlog|")
	tab.write("from eventlog select")
	tab.do(chromedp.KeyEvent(" amo"))
	tab.see(".cm-completionLabel", "amount|")

	t.Log("a result with a time column is charted")
	tab.run("select date_trunc('minute', time) as minute, sum(amount) as revenue from eventlog where time is not null group by 1 order by 1")
	tab.see(consoleCells, "2024-05-01T10:01:00Z|6|")
	tab.see(".u-legend th", "revenue|")
	tab.hover(".u-over")
	tab.see(".u-legend td", "2024-05-01 10:01:00 UTC|6|")

	t.Log("values are exact and are text, on the page and in a download")
	const awkward = `select id, event as "<b>e</b>", '=1+2' as f, -1.5 as g, '' as empty, null as nothing, 'a,"b"' as q, [id] as list from eventlog where id <> 0 order by id`
	tab.run(awkward)
	tab.see(consoleCells, `-9223372036854775808|view|=1+2|-1.5||null|a,"b"|[-9223372036854775808]|4|`+consoleMarkup+"|")
	tab.see("[role=columnheader]", "<b>e</b>|")
	noMarkup()
	saved := tab.download()
	require.Contains(t, saved, "\n"+`9007199254740993,view,'=1+2,-1.5,"",,"a,""b""",[9007199254740993]`+"\n")
	require.Equal(t, "\ufeff"+node.Run("sql", "--format", "csv", awkward), saved)

	t.Log("an error is marked at its place")
	tab.run("select 1,\n'😀', nope from eventlog")
	tab.see(".fault", "nope|")
	tab.see(".problem", "Line 2: ")
	tab.expectMessage("status of 400")

	t.Log("a statement that fails after its first rows shows none of them")
	// The server fails that late only when it must, so this one answer is made up in the page.
	tab.eval(`const real = fetch, answer = '{"columns":[{"name":"n","type":"BIGINT"}],"rows":[\n[1]\n{"error":"too far"}\n'
		fetch = (path, init) => path === "v1/sql" ? (fetch = real, Promise.resolve(new Response(answer))) : real(path, init)
		return ""`)
	tab.run("select 1")
	tab.see(".problem", "too far")
	require.Empty(t, tab.text(consoleCells))

	t.Log("the grid draws only what is in view, and the keyboard reaches its end")
	tab.run("select range as n, 'row ' || range as name from range(100000)")
	tab.see("[role=status]", "100,000 rows")
	tab.do(chromedp.Focus("[role=grid]"))
	tab.press(kb.End)
	tab.do(chromedp.KeyEvent(kb.ArrowRight))
	tab.see(".detail pre", "row 99999|")
	tab.see(consoleCells, "99999|row 99999|")
	require.Less(t, strings.Count(tab.text(consoleCells), "|"), 200)

	t.Log("a statement can be cancelled, and an earlier one recalled")
	tab.run("select sum(hash(range)) from range(1000000000000)")
	tab.click("Cancel")
	tab.see(".output", "Cancelled")
	tab.click("History")
	tab.do(chromedp.KeyEvent(kb.Tab + kb.Enter))
	tab.see(".cm-content", "from range(100000)|")

	t.Log("a key shows its document and maps")
	post(t, node, "/v1/state/counters/big", `{"$set": {"n": 9007199254740993}}`)
	tab.click("State")
	tab.click("big")
	tab.see(".document", `"n": 9007199254740993`)
	tab.click("Overview")
	tab.see("[aria-label=State] td", "visits|Healthy|eventlog|none|6|")
	tab.click("visits")
	tab.enter("#key", "cy/?#%")
	tab.see(".document", `"last": "`+consoleMarkup+`"`)
	tab.see("[aria-label=seen] td", consoleMarkup+"|true|")
	noMarkup()

	t.Log("a sink that fails shows its lag and its error")
	tab.click("Overview")
	tab.see(".facts", "Up to date")
	tab.see("[aria-label=Ingest] .u-legend th", "eventlog|uploads|")
	require.NoError(t, os.RemoveAll(lake))
	require.NoError(t, os.WriteFile(lake, nil, 0o600))
	post(t, node, "/v1/events/eventlog", `{"event": "stuck"}`)
	tab.see(".facts", "1 sink failing")
	tab.see("[aria-label=Sinks] td", "eventlog|1 row · ")
	tab.see("[aria-label=Sinks] .remark", "not a directory")

	checkEditor(tab)
	checkResults(tab, node)
	checkQueries(tab, node)
	checkTail(tab, node)
	checkLoads(tab)
	checkFirstEvent(tab)
	checkLake(tab)
	checkListedOrigin(tab)
	checkCluster(tab)
	checkHistory(tab)
}

const otherToken = "other-0123456789abcdef"

const consoleTokens = `
tables: {eventlog: {}, private: {}}
state: {open: {}, closed: {}}
auth:
  tokens:
    - {name: reader, token: reader-0123456789abcdef, scopes: [read], tables: [eventlog, open]}
    - {name: other, token: other-0123456789abcdef, scopes: [read, write]}
    - {name: writer, token: writer-0123456789abcdef, scopes: [write], tables: [eventlog]}
`

func TestConsoleSignsIn(t *testing.T) {
	node := testenv.StartNode(t, consoleTokens)
	tab := openConsole(t, node.URL("/#/sql"))
	tab.enter("#token", "wrong")
	tab.see(".problem", "does not know this token")
	tab.enter("#token", writerToken)
	tab.see(".problem", "lacks the read scope")
	tab.enter("#token", readerToken)
	tab.see("nav a", "eventlog|")
	require.NotRegexp(t, "private|Load", tab.text("nav a"))
	tab.run("select 6 * 7")
	tab.see(consoleCells, "42|")

	tab.do(chromedp.Reload())
	tab.see(".cm-content", "select 6 * 7")
	tab.click("Sign out reader")
	tab.do(chromedp.WaitVisible("#token"))
	require.NotRegexp(t, "reader-|select", tab.eval(`return JSON.stringify([location.href, document.cookie, localStorage, sessionStorage])`))

	tab.step("a link to a state table that the token may not read shows no other", func(t *testing.T) {
		call(t, node, http.StatusOK, http.MethodPost, "/v1/state/open/k", otherToken, `{"$set": {"n": 1}}`)
		tab.enter("#token", readerToken)
		tab.see("nav a", "eventlog|")
		tab.visit("#/state?table=open&key=k", "State")
		tab.see(".document", `"n": 1`)
		tab.visit("#/state?table=closed&key=k", "State")
		tab.see(".notice", "no state table closed")
		require.Empty(t, tab.text(".document"))
	})

	// Each way to leave is followed by another token's visit.
	for name, leave := range map[string]string{
		"signing out":       `document.getElementById("sign-out").click()`,
		"closing the tab":   `sessionStorage.clear(); history.replaceState(null, "", "/"); location.reload()`,
		"a withdrawn token": `sessionStorage.setItem("token", "withdrawn")`,
	} {
		tab.step("nothing outlasts "+name, func(t *testing.T) {
			tab.click("SQL")
			tab.run("select 'secret'")
			tab.see(consoleCells, "secret|")
			tab.visit("#/state?table=open&key=secret", "State")
			tab.eval(leave + `; return ""`)
			tab.do(chromedp.WaitVisible("#token")) // which, unlike a script, can wait through a reload
			tab.enter("#token", otherToken)
			tab.see("#sign-out", "other")
			require.NotContains(t, tab.eval(`return JSON.stringify([location.href, localStorage, sessionStorage])`), "secret")
			tab.click("SQL")
			tab.click("History")
			tab.see(".history", "are listed here")
			require.NotContains(t, tab.text("body"), "secret")
			tab.mu.Lock() // requests with the withdrawn token are refused
			tab.messages = slices.DeleteFunc(tab.messages, func(m string) bool { return strings.Contains(m, "status of 401") })
			tab.mu.Unlock()
		})
	}
}

func TestConsoleRoutes(t *testing.T) {
	node := testenv.StartNode(t, consoleTokens)
	const get, post, file = http.MethodGet, http.MethodPost, "event;zip\na;01234\n"
	for _, c := range []struct {
		token, method, path, body string
		code                      int
		answer                    string
	}{
		{"", get, "/v1/session", "", 200, `{"auth":true,"admitted":false}`},
		{"", get, "/console/LICENSES.txt", "", 200, "@codemirror/view"},
		{"", get, "/console/index.html", "", 404, ""},
		{"", get, "/v1/arrivals", "", 401, "token"},
		{"", post, "/v1/loads/eventlog?name=a.csv", file, 401, "token"},
		{readerToken, post, "/v1/loads/eventlog?name=a.csv", file, 403, "write scope"},
		{writerToken, post, "/v1/loads/private?name=a.csv", file, 403, "not for table"},
		{writerToken, post, "/v1/loads/eventlog", file, 400, "needs ?name=FILE"},
		{writerToken, post, "/v1/loads/eventlog?name=a.csv&twice=true", file, 400, "twice"},
		{writerToken, post, "/v1/loads/eventlog?name=a.csv&delimiter=%3B&text=zip", file, 200, `{"rows":1`},
		{writerToken, post, "/v1/loads/eventlog?name=a.csv", file, 200, `"already_loaded":true`},
		{writerToken, post, "/v1/loads/eventlog?name=a.csv&again=true", file, 200, `{"rows":1`},
		{readerToken, post, "/v1/sql", `{"sql": "select zip, count(*) from eventlog group by 1"}`, 200, `["01234",2]`},
	} {
		require.Contains(t, call(t, node, c.code, c.method, c.path, c.token, c.body), c.answer, c.path)
	}

	var arrivals string
	node.Until(t, "a rate is above zero", func() bool {
		arrivals = call(t, node, http.StatusOK, get, "/v1/arrivals", readerToken, "")
		return strings.Contains(arrivals, ".")
	})
	require.NotContains(t, arrivals, "private")

	resp, err := http.Get(node.URL("/"))
	require.NoError(t, err)
	defer resp.Body.Close()
	require.Contains(t, resp.Header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self';")
	require.NotContains(t, resp.Header.Get("Content-Security-Policy"), "unsafe")
}
