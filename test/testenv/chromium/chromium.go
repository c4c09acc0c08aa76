// Package chromium starts a Chromium that can reach only loopback.
package chromium

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/hotfootdb/hotfoot/test/testenv"
)

// Start returns the context of a new browser's tab.
func Start(t testenv.T) context.Context {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], // these turn background networking off
		chromedp.DisableGPU, chromedp.WindowSize(1280, 900), chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if path, err := exec.LookPath("chromium"); err == nil {
		options = append(options, chromedp.ExecPath(path))
	} else {
		root := testenv.Debian(t, "chromium", "chromium-common")
		env := testenv.DebianEnv(root)
		sound, _ := filepath.Glob(filepath.Join(root, "usr/lib/*/pulseaudio")) // the pattern is well formed
		for _, dir := range sound {
			env[len(env)-1] += ":" + dir // to the library path, since libpulse looks for its other half under the real root
		}
		options = append(options, chromedp.ExecPath(filepath.Join(root, "usr/lib/chromium/chromium")), chromedp.Env(env...))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return ctx
}
