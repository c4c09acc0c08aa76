//go:build integration

package test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/test/testenv"
)

func TestDemoAnswersQueriesAndCleansUp(t *testing.T) {
	cmd, tmp := exec.Command(testenv.Binary(t), "demo"), t.TempDir()
	cmd.Dir, cmd.Env = tmp, append(os.Environ(), "TMPDIR="+tmp, "HOTFOOT_CA="+testenv.NewCA(t).File) // the CA is for some other node
	demo := testenv.Start(t, cmd)
	demo.Until(t, "it has shown its queries", func() bool { return strings.Contains(demo.Output(), "Ctrl-C") })
	require.Regexp(t, `(?s)purchase .*revenue.*history\.eventlog.*(\d{4}-\d\d-\d\d\W+\d+.*){4}FROM hourly.*(█.*){24}user-\d+.*console is at http://127\.0\.0\.1:\d+/`, demo.Output())
	require.Zero(t, demo.Terminate())
	left, err := os.ReadDir(tmp)
	require.NoError(t, err)
	require.Empty(t, left)
}
