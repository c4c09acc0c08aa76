package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/server"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

// operator runs commands with a node's config and nothing else.
type operator struct {
	*testenv.Node
	t *testing.T
}

func newOperator(t *testing.T) operator {
	for _, name := range []string{"HTTP", "GRPC", "TOKEN", "CA", "CERT", "KEY"} {
		t.Setenv("HOTFOOT_"+name, "")
	}
	return operator{testenv.NewNode(t), t}
}

// serve runs the node in this process, and stores two rows in eventlog.
func (o operator) serve(yaml string) (stop func()) {
	cfg, err := config.Load(o.t.Context(), o.Configure(yaml).ConfigFile())
	require.NoError(o.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ready, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		ended <- server.Run(ctx, cfg, slog.New(slog.DiscardHandler), server.Options{Ready: func() { close(ready) }})
	}()
	stop = sync.OnceFunc(func() { cancel(); require.NoError(o.t, <-ended) })
	select {
	case err := <-ended:
		require.NoError(o.t, err)
	case <-ready:
	}
	o.t.Cleanup(stop)
	rows := []map[string]any{{"event": "a", "n": 1, "typo": true}, {"event": "b", "n": 2}}
	require.NoError(o.t, (&target{configFile: o.ConfigFile(), token: "sesame"}).call(ctx, "POST", "/v1/events/eventlog", rows, nil))
	return stop
}

// run returns all that a command prints, and then "ok" or its error.
func (o operator) run(typed, line string) string {
	var out strings.Builder
	root := rootCommand()
	root.SetIn(strings.NewReader(typed))
	root.SetOut(&out)
	root.SetErr(&out)
	root.SetArgs(append(strings.Fields(line), "--config", o.ConfigFile()))
	if err := root.ExecuteContext(o.t.Context()); err != nil {
		return out.String() + "error: " + describe(err)
	}
	return out.String() + "ok"
}

func TestStatusAndMendingOnASecuredNode(t *testing.T) {
	o := newOperator(t)
	o.serve("auth: {tokens: [{name: op, token: sesame, scopes: [admin]}]}" + testenv.NewCA(t).Secure(o.Node))
	require.Contains(t, o.run("", "status"), "set HOTFOOT_TOKEN")
	t.Setenv("HOTFOOT_TOKEN", "sesame")
	require.Contains(t, o.run("", "status --http "+testenv.Addr(o.HTTPPort)), "pass --tls")
	require.Regexp(t, `(?s)is ready.*active.*\neventlog +2 +3 .*for ever.*ok$`, o.run("", "status"))
	require.Contains(t, o.run("", "status --json"), `"name":"eventlog","kind":"events","rows":2`)

	require.Contains(t, o.run("", "table truncate eventlog"), "error: not confirmed")
	require.Contains(t, o.run("y\n", "column drop eventlog typo"), "error: not confirmed")
	require.Contains(t, o.run("typo\n", "column drop eventlog typo"), `dropped column "typo"`)
	require.Contains(t, o.run("", "column retype eventlog n int32"), "is now int32")
	require.Contains(t, o.run("", "column retype eventlog event bool"), "error: ")
	require.Contains(t, o.run("eventlog\n", "table truncate eventlog"), "deleted the 2 rows")
	require.Regexp(t, `\neventlog +0 +2 `, o.run("", "status"))
	require.Contains(t, o.run("", "verify"), "stop it first")
	require.Contains(t, o.run("", "reset --cluster hotfoot"), "stop it first")
}

func TestNamingAnotherNodeByEitherPortNeverReachesTheLocalOne(t *testing.T) {
	o, other := newOperator(t), testenv.Addr(testenv.FreePort(t))
	o.serve("")
	require.Contains(t, o.run("", "table truncate eventlog --yes --grpc "+other), "pass --http")
	require.Contains(t, o.run(`{"n":3}`, "ingest --http "+other), "pass --grpc")
	t.Setenv("HOTFOOT_HTTP", fmt.Sprint(":", o.HTTPPort))
	require.Contains(t, o.run("", "table truncate eventlog --yes --grpc "+other), "pass --http")
	require.Contains(t, o.run(`{"n":3}`, "ingest"), "pass --grpc")
	require.Equal(t, "n\n2\nok", o.run("select count(*) as n from eventlog", "sql --format csv"))
}

func TestEveryCommandNamesTheSameCause(t *testing.T) {
	o := newOperator(t)
	lines := []string{"status", "sql", "ingest", "tail eventlog --once", "state get s k", "state list", "node list", "cursor list"}
	o.Configure("")
	for _, line := range lines {
		require.Contains(t, o.run("select 1", line), "no server is listening at 127.0.0.1:", line)
	}
	o.serve("auth: {tokens: [{name: op, token: sesame, scopes: [admin]}]}")
	for _, line := range lines {
		require.Contains(t, o.run("select 1", line), "needs a valid bearer token: set HOTFOOT_TOKEN", line)
	}
	require.Contains(t, o.run("n\n1", "ingest --tls"), "run the command again", "a node that is there and unavailable")
}

func TestMistypedCommandsShowTheirUsage(t *testing.T) {
	o := newOperator(t)
	for line, want := range map[string]string{
		"state get spend":      "Usage: hotfoot state get TABLE KEY",
		"table trunc eventlog": "Usage: hotfoot table ddl|fold|truncate|drop",
		"serve hotfoot.yaml":   "Usage: hotfoot serve [--config FILE]",
		"serve --token secret": "unknown flag: --token", // or the node would seem to be secured
		"serve --tls":          "unknown flag: --tls",
		"reset --http node2":   "unknown flag: --http", // or it would seem to be for that node
	} {
		require.Contains(t, o.run("", line), want)
	}
}

func TestMendingAStoppedNode(t *testing.T) {
	o := newOperator(t)
	o.serve("cluster: {name: staging}\ntables: {eventlog: {compact: {file: {name: lake, dir: /dev/null/x}}}}")()
	t.Setenv("HOTFOOT_HTTP", testenv.Addr(testenv.FreePort(t)))
	require.Contains(t, o.run("", "table drop eventlog --force --yes"), "no server is listening", "another node's absence must not drop this one's table")
	require.Contains(t, o.run("", "cursor drop eventlog lake"), "no server is listening", "nor its cursor")
	t.Setenv("HOTFOOT_HTTP", "")
	require.Contains(t, o.run("", "column drop eventlog typo --yes --force"), o.DataDir()+": dropped column")
	require.Contains(t, o.run("", "table drop eventlog --yes"), "not yet delivered")
	require.Regexp(t, `(?s)2 NOT YET DELIVERED to lake.*nothing was deleted`, o.run("hotfoot\n", "reset"))
	require.Contains(t, o.run("", "reset --cluster="), "nothing was deleted")
	require.Contains(t, o.run("", "verify"), "is sound")

	segments, err := filepath.Glob(filepath.Join(o.DataDir(), "tables", "eventlog", "*"))
	require.NoError(t, err)
	require.NoError(t, os.Truncate(segments[0], 10))
	require.Regexp(t, `(?s)`+filepath.Base(segments[0])+`.*error: .*--set-aside`, o.run("", "verify"))
	require.Contains(t, o.run("", "verify --set-aside"), "not confirmed")
	require.Contains(t, o.run("yes\n", "verify --set-aside"), "lost are 2 in segments")
	require.Contains(t, o.run("", "verify "+o.DataDir()), "is sound")
	require.Contains(t, o.run("", "verify "+o.Dir), "not a Hotfoot data directory")

	require.Contains(t, o.run("staging\n", "reset"), "is reset\nok")
	require.NoDirExists(t, filepath.Join(o.DataDir(), "damaged"))
}

func TestStatusPrintsSourcesAndState(t *testing.T) {
	var out strings.Builder
	require.NoError(t, printStatus(&out, []byte(`{"state":[{"name":"spend","from":"a","documents":3,"parked":2,"lag_rows":1}],
		"sources":[{"name":"kafka","tables":["a","b"],"state":"running","lag":9007199254740993,"rows":5,"last_error":"\u001b[2J"}]}`)))
	require.Regexp(t, `\nkafka +a,b +running +9007199254740993 +5 +0 .*: \\x1b\[2J\n`, out.String())
	require.Regexp(t, `\nspend +a +3 +2 +1 `, out.String())
}

// The address is one that no machine has, so a failure of this test opens no port.
func TestCheckRefusesWhatStartUpRefuses(t *testing.T) {
	o, ca := newOperator(t), testenv.NewCA(t)
	cert, other := ca.Issue("node"), ca.Issue("other")
	const exposed = "bind: 192.0.2.1\nauth: {tokens: [{name: a, token: b, scopes: [read]}]}\n"
	secure := fmt.Sprintf("tls: {cert: %s, key: %s", cert.Cert, cert.Key)
	for yaml, want := range map[string]string{
		"bind: 192.0.2.1":          "needs `auth`",
		exposed:                    "readers.presto.open",
		exposed + secure + "}":     "readers.presto.open",
		secure + ", ca: /none}":    "tls.ca: ",
		secure + ", engines: [a]}": "needs `ca`",
		fmt.Sprintf("tls: {cert: %s, key: %s}", cert.Cert, other.Key):                           "tls.cert and tls.key",
		exposed + secure + ", ca: " + ca.File + "}\ncluster: {join: [a], advertise: localhost}": "cluster.token",
	} {
		o.Configure(yaml)
		require.Contains(t, o.run("", "check"), want)
		require.Equal(t, o.run("", "check"), o.run("", "serve"))
	}
	for _, yaml := range []string{"bind: 192.0.2.1\nauth: none", exposed + "readers: {presto: {open: true}}", exposed + secure + ", ca: " + ca.File + "}"} {
		o.Configure(yaml)
		require.Regexp(t, `(?s)^The config is valid.*for ever\nok$`, o.run("", "check"))
	}
}
