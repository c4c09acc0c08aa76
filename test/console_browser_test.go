//go:build integration

package test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/test/testenv/chromium"
)

// consoleTab is a tab of headless Chromium. When its test ends, the browser's console must hold no error or warning.
type consoleTab struct {
	t   *testing.T
	ctx context.Context

	mu       sync.Mutex
	messages []string
}

func openConsole(t *testing.T, url string) *consoleTab {
	t.Helper()
	ctx := chromium.Start(t)
	tab := &consoleTab{t: t, ctx: ctx}
	messages := chromedp.Console(ctx)
	go func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.Type == chromedp.ConsoleError || m.Type == chromedp.ConsoleWarning || m.IsException() {
				tab.mu.Lock()
				tab.messages = append(tab.messages, m.String()+" at "+m.URL)
				tab.mu.Unlock()
			}
		}
	}()
	t.Cleanup(func() {
		// Messages come in order, so once this one is here so are all the page's own.
		tab.eval(`console.error("the last message"); return ""`)
		tab.expectMessage("the last message")
		tab.mu.Lock()
		defer tab.mu.Unlock()
		require.Empty(t, tab.messages, "the browser's console")
	})
	tab.do(chromedp.Navigate(url))
	return tab
}

// step runs a subtest in the tab, which saves starting another browser.
func (tab *consoleTab) step(name string, run func(t *testing.T)) {
	parent := tab.t
	parent.Run(name, func(t *testing.T) {
		defer func() { tab.t = parent }()
		tab.t = t
		run(t)
	})
}

// visit follows a link within the console.
func (tab *consoleTab) visit(fragment, heading string) {
	tab.t.Helper()
	tab.eval(fmt.Sprintf(`location.hash = %q; return ""`, fragment))
	tab.see("h1", heading+"|")
}

func (tab *consoleTab) do(steps ...chromedp.Action[chromedp.Void]) {
	tab.t.Helper()
	require.NoError(tab.t, chromedp.Do(tab.ctx, steps...))
}

// eval runs the body of a function that returns a string.
func (tab *consoleTab) eval(body string) string {
	tab.t.Helper()
	text, err := chromedp.Run(tab.ctx, chromedp.Evaluate[string]("(() => {"+body+"})()"))
	require.NoError(tab.t, err)
	return text
}

// until waits for a condition, which returns what it found.
func (tab *consoleTab) until(wanted string, condition func() (found string, ok bool)) {
	tab.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		found, ok := condition()
		if ok {
			return
		}
		if time.Now().After(deadline) {
			tab.t.Fatalf("wanted %s, and found %q on this page:\n%s", wanted, found, tab.text("body"))
		}
	}
}

// text returns the text of each visible element that matches a selector, with "|" after each.
func (tab *consoleTab) text(selector string) string {
	tab.t.Helper()
	quoted, err := json.Marshal(selector)
	require.NoError(tab.t, err)
	return tab.eval(fmt.Sprintf(`return [...document.querySelectorAll(%s)].filter(e => e.checkVisibility()).map(e => e.innerText + "|").join("")`, quoted))
}

func (tab *consoleTab) see(selector, text string) {
	tab.t.Helper()
	tab.until(fmt.Sprintf("%q in %s", text, selector), func() (string, bool) {
		found := tab.text(selector)
		return found, strings.Contains(found, text)
	})
}

// gone waits until no visible element matches a selector.
func (tab *consoleTab) gone(selector string) {
	tab.t.Helper()
	tab.until("no "+selector, func() (string, bool) {
		found := tab.text(selector)
		return found, found == ""
	})
}

// expectMessage waits for an error in the browser's console, and takes it off the list.
func (tab *consoleTab) expectMessage(text string) {
	tab.t.Helper()
	tab.until("the message "+text, func() (string, bool) {
		tab.mu.Lock()
		defer tab.mu.Unlock()
		at := slices.IndexFunc(tab.messages, func(m string) bool { return strings.Contains(m, text) })
		if at >= 0 {
			tab.messages = slices.Delete(tab.messages, at, at+1)
		}
		return fmt.Sprint(tab.messages), at >= 0
	})
}

// click uses the mouse on the first link or button with a label.
func (tab *consoleTab) click(label string) {
	tab.t.Helper()
	tab.see("a, button", label+"|")
	tab.do(chromedp.Click(fmt.Sprintf(`(//a|//button)[.=%q]`, label)))
}

// middle returns the middle of the first element that matches a selector.
func (tab *consoleTab) middle(selector string) (x, y float64) {
	tab.t.Helper()
	tab.see(selector, "|")
	place := tab.eval(fmt.Sprintf(`const r = document.querySelector(%q).getBoundingClientRect(); return (r.left + r.right) / 2 + " " + (r.top + r.bottom) / 2`, selector))
	_, err := fmt.Sscan(place, &x, &y)
	require.NoError(tab.t, err)
	return x, y
}

func (tab *consoleTab) hover(selector string) {
	tab.t.Helper()
	x, y := tab.middle(selector)
	tab.do(chromedp.MouseEvent("mouseMoved", x, y))
}

// enter types into a field and presses Enter.
func (tab *consoleTab) enter(selector, text string) {
	tab.t.Helper()
	tab.see(selector, "|")
	tab.do(chromedp.Focus(selector), chromedp.KeyEvent(text+kb.Enter))
}

// press sends a key with Ctrl.
func (tab *consoleTab) press(key string) {
	tab.t.Helper()
	tab.do(chromedp.KeyEvent(key, chromedp.KeyModifiers(chromedp.ModifierCtrl)))
}

// write replaces the editor's text.
func (tab *consoleTab) write(sql string) {
	tab.t.Helper()
	tab.see(".cm-content", "|")
	tab.do(chromedp.Focus(".cm-content"))
	tab.press("a")
	_, err := chromedp.Call(tab.ctx, input.InsertText, input.InsertTextParams{Text: sql})
	require.NoError(tab.t, err)
	tab.see(".cm-content", sql[strings.LastIndex(sql, "\n")+1:])
}

func (tab *consoleTab) run(sql string) {
	tab.t.Helper()
	tab.write(sql)
	tab.press(kb.Enter)
}

// drop drags a file from outside the browser onto the page.
func (tab *consoleTab) drop(name, content string) {
	tab.t.Helper()
	tab.drag(name, content, 600, 300)()
}

// drag holds a file over a point until drop is called.
func (tab *consoleTab) drag(name, content string, x, y float64) (drop func()) {
	tab.t.Helper()
	path := filepath.Join(tab.t.TempDir(), name)
	require.NoError(tab.t, os.WriteFile(path, []byte(content), 0o600))
	event := input.DispatchDragEventParams{X: x, Y: y, Data: &input.DragData{Items: []*input.DragDataItem{}, Files: []string{path}, DragOperationsMask: 1}}
	send := func(kind input.DispatchDragEventType) {
		event.Type = kind
		_, err := chromedp.Call(tab.ctx, input.DispatchDragEvent, event)
		require.NoError(tab.t, err)
	}
	send("dragEnter")
	send("dragOver")
	return func() { send("drop") }
}

// download returns the result as the browser saves it.
func (tab *consoleTab) download() (content string) {
	tab.t.Helper()
	dir := tab.t.TempDir()
	_, err := chromedp.CallBrowser(tab.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: dir})
	require.NoError(tab.t, err)
	tab.click("Download CSV")
	tab.until("a saved file", func() (string, bool) {
		saved, _ := os.ReadFile(filepath.Join(dir, "result.csv")) // it is empty or missing until it is whole
		content = string(saved)
		return content, content != ""
	})
	return content
}
