//go:build integration

package test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/test/testenv"
)

// These are further steps of TestConsoleInChromium, which share its browser.

// open points the tab at another node, and away from it before it stops.
func (tab *consoleTab) open(node *testenv.Node) *testenv.Node {
	tab.t.Cleanup(func() { tab.do(chromedp.Navigate("about:blank")) })
	tab.do(chromedp.Navigate(node.URL("/")))
	tab.see("h1", "Overview|")
	return node
}

func checkEditor(tab *consoleTab) {
	offer := func(keys, completion string) {
		tab.do(chromedp.KeyEvent(keys))
		tab.see(".cm-tooltip-autocomplete:not(.cm-tooltip-autocomplete-disabled) .cm-completionLabel", completion+"|")
		time.Sleep(150 * time.Millisecond) // the list takes no key in its first 75 ms
	}
	tab.step("Enter accepts only a completion that was asked for", func(*testing.T) {
		tab.click("SQL")
		tab.write("select 1 as")
		offer(" am", "amount")
		tab.do(chromedp.KeyEvent(kb.Enter + "from"))
		tab.see(".cm-line", "select 1 as am|")
		offer(" eventl", "eventlog")
		tab.do(chromedp.KeyEvent(kb.Tab + " where am" + kb.Escape))
		tab.gone(".cm-tooltip")
		tab.press(" ")
		offer("", "amount")
		tab.do(chromedp.KeyEvent(kb.Enter))
		tab.see(".cm-line", "from eventlog where amount|")
	})
	tab.step("a run closes the completions, and Esc the history", func(*testing.T) {
		tab.write("select 7 as")
		offer(" am", "amount")
		tab.press(kb.Enter)
		tab.see(consoleCells, "7|")
		tab.gone(".cm-tooltip")
		tab.click("History")
		tab.see(".history", "select 7 as am")
		tab.do(chromedp.KeyEvent(kb.Escape))
		tab.gone(".history")
	})
}

func checkResults(tab *consoleTab, node *testenv.Node) {
	tab.step("a chart draws no line across empty buckets", func(t *testing.T) {
		tab.run("select timestamp '2024-05-01' + to_minutes(m) as minute, 5 as n from (values (0), (1), (2), (8), (9), (10)) t(m)")
		tab.see(".u-legend th", "n|")
		// inked reports whether the line's colour is anywhere in a column of pixels, at a share of the chart's width.
		inked := func(share string) string {
			return tab.eval(`const canvas = document.querySelector(".plot canvas"), over = document.querySelector(".u-over"), copy = new OffscreenCanvas(1, canvas.height).getContext("2d")
				copy.drawImage(canvas, -Math.round(over.offsetLeft + over.offsetWidth * ` + share + `), 0)
				return String(copy.getImageData(0, 0, 1, canvas.height).data.some((v, i, d) => i % 4 == 0 && v > 200 && d[i + 2] < 80 && d[i + 3] > 100))`)
		}
		tab.until("a line", func() (string, bool) { return "", inked("0.05") == "true" && inked("0.95") == "true" })
		require.Equal(t, "false", inked("0.5"))
	})
	tab.step("a download is what the command writes", func(t *testing.T) {
		const sql = `select '-inf'::double as f, '-inf' as s, '{"b": 1.50, "2": "\u00e9"}'::json as j, '-1'::json as k,
map {'9': ['],"' || chr(8) || chr(8232)], '1': []} as m, chr(133) as space, chr(65279) || '=1' as bom`
		tab.run(sql)
		tab.see(consoleCells, "-Infinity|")
		require.Equal(t, "\ufeff"+node.Run("sql", "--format", "csv", sql), tab.download())
	})
	tab.step("a plan is shown whole", func(t *testing.T) {
		const sql = "explain select event, count(*) from eventlog group by 1"
		tab.run(sql)
		tab.see(".plan", strings.TrimSpace(node.Run("sql", sql)))
		require.Equal(t, "true", tab.eval(`return String(document.querySelector(".plan").clientHeight > 400)`))
	})
}

func checkQueries(tab *consoleTab, node *testenv.Node) {
	tab.step("a running statement is shown as text, and can be stopped", func(t *testing.T) {
		client := testenv.Start(t, node.Command("sql", "select '"+consoleMarkup+"', sum(a.range * b.range) from range(1000000000) a, range(1000000) b"))
		tab.click("Queries")
		tab.see("#running td", consoleMarkup)
		require.Contains(t, node.Run("query", "list"), "running")
		tab.click("Stop")
		tab.see("#running", "No statement is running.")
		tab.see("#recent .remark", "stopped by an operator")
		client.Wait()
		require.Contains(t, client.Output(), "stopped by an operator")
	})
}

func checkListedOrigin(tab *consoleTab) {
	tab.step("a page of a listed origin can post events, and cannot query", func(t *testing.T) {
		site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html><body>") }))
		defer site.Close()
		node := testenv.StartNode(t, fmt.Sprintf("http: {cors: [%q]}", site.URL))
		tab.do(chromedp.Navigate(site.URL))
		send := func(path, body string) {
			tab.eval(fmt.Sprintf(`fetch(%q, {method: "POST", body: %q, headers: {"Content-Type": "application/json", "Idempotency-Key": "k"}})
				.then(r => r.text(), () => "refused").then(text => { document.body.textContent = text }); return ""`, node.URL(path), body))
		}
		send("/v1/events/eventlog", `{"event": "view"}`)
		tab.see("body", `{"rows":1}`)
		send("/v1/sql", `{"sql": "from eventlog"}`)
		tab.see("body", "refused")
		tab.expectMessage("CORS policy")
		tab.expectMessage("ERR_FAILED")
	})
}

func checkTail(tab *consoleTab, node *testenv.Node) {
	tab.step("a file can be dropped on a tail that has been redrawn under it", func(t *testing.T) {
		tab.visit("#/table?name=uploads", "uploads")
		x, y := tab.middle(consoleCells)
		drop := tab.drag("late.csv", "event\nlate\n", x, y)
		post(t, node, "/v1/events/uploads", `{"event": "priced", "price": 2.5}`)
		tab.see(consoleCells, "|2.5|")
		drop()
		tab.see(".files", "1 row into uploads")
		tab.gone(".dropping")
	})
	tab.step("the tail filters on a number in any spelling", func(t *testing.T) {
		tab.visit("#/table?name=uploads", "uploads")
		tab.do(chromedp.SendKeys("#where-column", "price"))
		tab.enter("#where-value", "2.50")
		tab.see(".chip", "price = 2.50")
		tab.see(consoleCells, "|2.5|")
		require.NotContains(t, tab.text(consoleCells), "late")
	})
	tab.step("the tail drops rows that are truncated", func(t *testing.T) {
		node.Run("table", "truncate", "uploads", "--yes")
		tab.gone(consoleCells)
		post(t, node, "/v1/events/uploads", `{"event": "after", "price": 2.5}`)
		tab.see(consoleCells, "after|")
		require.NotContains(t, tab.text(consoleCells), "priced")
	})
}

func checkLoads(tab *consoleTab) {
	node := tab.open(testenv.StartNode(tab.t, ""))
	tab.step("options are for one file", func(t *testing.T) {
		tab.click("Load")
		tab.do(chromedp.Click("summary"), chromedp.SendKeys("input[name=null]", "NA"))
		tab.drop("first.csv", "event,country\nfirst,NA\n")
		tab.see(".files li", "1 row into eventlog")
		tab.drop("second.csv", "event,country\nsecond,NA\n")
		tab.see(".files li:first-child", "second.csv")
		tab.see(".files li:first-child", "1 row into eventlog")
		require.Equal(t, []string{"first,", "second,NA"}, csvRows(node, "select event, country from eventlog order by 1"))
	})
	tab.step("a file dropped on the logs page waits, and a double click loads it once", func(t *testing.T) {
		tab.visit("#/table?name=logs", "logs")
		tab.drop("third.csv", "event\nthird\n")
		tab.see(".files li:first-child", "Not loaded")
		// The request is held back, so that the second click finds the load under way.
		tab.eval(`const send = XMLHttpRequest.prototype.send
			XMLHttpRequest.prototype.send = function (file) { window.release = () => (XMLHttpRequest.prototype.send = send).call(this, file) }
			return ""`)
		x, y := tab.middle(".files button")
		tab.do(chromedp.MouseClickXY(x+30, y))
		tab.see(".files button", "Cancel|")
		tab.do(chromedp.MouseClickXY(x+30, y, chromedp.ClickCount(2)))
		tab.eval(`release(); return ""`)
		tab.see(".files li:first-child", "1 row into eventlog")
		require.Equal(t, []string{"1"}, csvRows(node, "select count(*) from eventlog where event = 'third'"))
	})
	tab.step("a file in another encoding loads once that is named", func(t *testing.T) {
		tab.drop("latin.csv", "event,level\ncaf\xe9,1\n")
		tab.see(".files .problem", "?encoding")
		tab.expectMessage("status of 400")
		tab.enter(".files input[name=encoding]", "windows-1252")
		tab.click("Try again")
		tab.see(".files li:first-child", "Read with ?encoding=windows-1252")
		require.Equal(t, []string{"café"}, csvRows(node, "select event from eventlog where level = 1"))
	})
	tab.step("a load names its siblings, and the table's page says how to fold them", func(t *testing.T) {
		tab.drop("stray.json", `{"event": "stray", "level": "high"}`)
		tab.see(".files li:first-child", "1 value went to the sibling column level__string.")
		tab.click("eventlog")
		tab.see("[aria-label=Columns] td", "level__string|string|Sibling of level|")
		node.Run(strings.Fields(strings.TrimSuffix(tab.text(".command"), "|"))[1:]...)
		tab.gone(".command")
		require.Equal(t, []string{"1", "high"}, csvRows(node, "select level from eventlog where level is not null order by 1"))
	})
}

func checkFirstEvent(tab *consoleTab) {
	node := tab.open(testenv.StartNode(tab.t, "tables: {orders: {hashBy: shop, schema: {shop: int64, user: int32}}}"))
	tab.step("the commands for a first event work as they are shown", func(t *testing.T) {
		tab.see(".ways pre", "curl")
		shell := exec.Command("sh", "-ec", strings.ReplaceAll(tab.text(".ways pre"), "|", "\n"))
		shell.Dir, shell.Env = t.TempDir(), []string{"PATH=" + filepath.Dir(testenv.Binary(t)) + ":" + os.Getenv("PATH")}
		require.Contains(t, shell.Args[2], testenv.Addr(node.GRPCPort), "or it would call whatever has the default port")
		writeFile(t, shell.Dir, "events.csv", "shop\n2\n")
		testenv.Run(t, shell)
		require.Equal(t, []string{"1", "2"}, csvRows(node, "select shop from orders order by 1"))
	})
}

func checkCluster(tab *consoleTab) {
	first, second := testenv.NewNode(tab.t), testenv.NewNode(tab.t)
	config := "{cluster: {join: [" + grpcAddresses(first, second) + `]}, tables: {eventlog: {compact: {interval: 1, file: {dir: lake},
  filter: "function main(row) assert(row.event ~= 'odd') return true end"}}}}`
	first.Configure(config).Launch()
	second.Configure(config).Start()
	first.Await(tab.t, first.Ready)
	tab.open(first)
	tab.step("the overview shows another node's failing sink", func(t *testing.T) {
		require.NoError(t, os.RemoveAll(filepath.Join(second.Dir, "lake")))
		writeFile(t, second.Dir, "lake", "")
		post(t, second, "/v1/events/eventlog", `{"event": "stuck"}`)
		tab.see(".facts", "1 sink failing")
		tab.see("[aria-label=Sinks] td", "on "+testenv.Addr(second.GRPCPort)+"|Failing")
		tab.see("[aria-label=Sinks] .remark", "not a directory")
	})
	tab.step("the overview shows a sink's rejected rows", func(t *testing.T) {
		post(t, first, "/v1/events/eventlog", `{"event": "odd"}`)
		tab.see("[aria-label=Sinks] .remark", "1 row went to the table rejected.")
	})
}

func checkHistory(tab *consoleTab) {
	node := testenv.StartNode(tab.t, "tables: {eventlog: {compact: {interval: 1, iceberg: {warehouse: lake}}}}")
	post(tab.t, node, "/v1/events/eventlog", `{"event": "old", "time": "2024-05-01T10:00:00Z"}`)
	awaitSinks(tab.t, node)
	post(tab.t, node, "/v1/tables/truncate", `{"table": "eventlog"}`, "Content-Type", "application/json")
	tab.open(node)
	tab.step("a table's page counts its history and queries it", func(t *testing.T) {
		post(t, node, "/v1/events/eventlog", `{"event": "new", "time": "2024-05-03T10:00:00Z"}`)
		tab.click("eventlog")
		tab.see("[aria-label=History] p", "history.eventlog has 2 rows")
		tab.see("[aria-label=Columns] td", "time|")
		tab.click("Query history")
		tab.see(consoleCells, "2024-05-01T00:00:00Z|1|2024-05-03T00:00:00Z|1|")
		tab.write("select * from")
		tab.do(chromedp.KeyEvent(" history.ev"))
		tab.see(".cm-completionLabel", "eventlog|")
	})
}
