//go:build integration

package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/test/testenv"
)

// notRun matches the manual's commands that need more than this machine, or that other checks run.
var notRun = regexp.MustCompile(`^(docker|helm|kubectl) ` + // Kubernetes
	`|^nats |s3://|https://example\.com` + // other servers
	`|^(make|go|npm) |^cd internal/`) // the checkout

// scene is what a page takes for granted. Unless it runs `hotfoot serve` itself, its commands find a node running.
type scene struct {
	config    string            // saved as hotfoot.yaml
	ownConfig bool              // the page's first yaml block is saved instead
	files     map[string]string // by name
	before    []string          // commands
	stopped   bool              // the node stops before the page's commands
	env       []string
	after     string // a command that must succeed once the node has stopped
}

const (
	sampleCSV = "event,country,time\nclick,SG,99999999999999\n"
	addClick  = `curl localhost:8081/v1/events/eventlog -d '{"event": "click", "country": "SG", "time": 99999999999999}'`
	s3Lake    = "tables: {eventlog: {compact: {interval: 3600, s3: {bucket: lake, prefix: eventlog}}}}"
)

var scenes = map[string]scene{
	"README.md":        {files: map[string]string{"events.csv": sampleCSV}},
	"cluster.md":       {ownConfig: true},
	"security.md":      {ownConfig: true, env: []string{"CHECKOUT_TOKEN=checkout-secret", "ADMIN_TOKEN=admin-secret"}},
	"configuration.md": {ownConfig: true},
	"console.md":       {files: map[string]string{"orders.csv": "day,n\n03/04/2024,1\n"}},
	"deleting.md": {ownConfig: true, before: []string{
		`curl localhost:8081/v1/events/eventlog -d '[{"time": 1, "customer": "ana"}, {"time": 2, "customer": "bo"}, {"time": 3, "customer": "ana"}]'`,
		`until curl -s localhost:8081/v1/cursors | grep -q '"lag_rows":0'; do sleep 0.1; done`,
	}},
	"getting-started.md": {ownConfig: true, after: "find lake/data/eventlog -name '*.parquet' | grep ."},
	"history.md":         {ownConfig: true},
	"iceberg.md":         {ownConfig: true},
	"ingesting.md":       {files: map[string]string{"events.csv": sampleCSV, "events.jsonl": `{"event": "a"}`}, before: []string{"gzip events.jsonl"}},
	"opentelemetry.md":   {ownConfig: true},
	"orc.md":             {before: []string{`cp "$(dirname "$PARQUET")/../orc/decimal.orc" orders.orc`}},
	"parquet.md":         {before: []string{`cp "$PARQUET" orders.parquet`}},
	"postgres.md":        {ownConfig: true, before: []string{addClick}},
	"queues.md":          {ownConfig: true},
	"reload.md":          {ownConfig: true},
	"rollups.md":         {ownConfig: true},
	"row-sinks.md":       {config: s3Lake, stopped: true},
	"sinks.md":           {ownConfig: true, before: []string{addClick}},
	"scripts.md":         {ownConfig: true},
	"sql.md":             {files: map[string]string{"report.sql": "from eventlog;"}, before: []string{addClick}},
	"timers.md":          {ownConfig: true},
	"subscribe.md":       {before: []string{addClick}},
	"state.md": {
		ownConfig: true, files: map[string]string{"changes.jsonl": `{"key": "visits", "delete": true}`},
		before: []string{ // the event parks the key
			`hotfoot state mutate spend ana '{"$set": {"total": "text"}}'`,
			`curl localhost:8081/v1/events/eventlog -d '{"event": "transfer", "time": 1, "user": "ana", "to": "bo", "amount": 5}'`,
		},
	},
}

// example is a block of commands, and the text block right after it, if there is one.
type example struct {
	commands []string
	prints   string
}

var fenced = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```\n(?:\n```text\n(.*?)^```\n)?")

// readPage returns a page's examples, with a command to a line, and its first config.
func readPage(t *testing.T, path string) (examples []example, config string) {
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, block := range fenced.FindAllStringSubmatch(string(page), -1) {
		language, e := block[1], example{prints: block[3]}
		if language == "yaml" && config == "" {
			config = block[2]
		}
		for line := range strings.Lines(strings.ReplaceAll(block[2], "\\\n", " ")) {
			line, prompted := strings.CutPrefix(strings.TrimSpace(line), "$ ")
			if language != "sh" && !prompted {
				require.NotRegexp(t, `^(hotfoot|curl) `, line, "%s: fence it as sh, so that it is run", path)
			} else if line != "" && !notRun.MatchString(line) {
				e.commands = append(e.commands, line)
			}
		}
		if len(e.commands) > 0 {
			examples = append(examples, e)
		}
	}
	return examples, config
}

func TestManualsCommandsWorkAsWritten(t *testing.T) {
	paths, err := filepath.Glob("../docs/*.md")
	require.NoError(t, err)
	var ran []string
	for _, path := range append(paths, "../README.md") {
		name := filepath.Base(path)
		if examples, config := readPage(t, path); len(examples) > 0 {
			ran = append(ran, name)
			t.Run(name, func(t *testing.T) { runPage(t, scenes[name], examples, config) })
		}
	}
	for name := range scenes {
		require.Contains(t, ran, name, "it has a scene and no commands")
	}
}

func runPage(t *testing.T, s scene, examples []example, ownConfig string) {
	t.Parallel()
	sh := newShell(t)
	sh.env = append(sh.env, s.env...)
	if s.ownConfig {
		s.config = ownConfig
	}
	writeFile(t, sh.dir, "hotfoot.yaml", s.config)
	for name, content := range s.files {
		writeFile(t, sh.dir, name, content)
	}
	if !slices.ContainsFunc(examples, func(e example) bool { return slices.ContainsFunc(e.commands, serves.MatchString) }) {
		sh.run("hotfoot serve --config hotfoot.yaml")
	}
	for _, command := range s.before {
		sh.run(command)
	}
	if s.stopped {
		require.Zero(t, sh.node.Terminate())
	}
	for _, e := range examples {
		var printed string
		for _, command := range e.commands {
			if strings.HasPrefix(command, "hotfoot state ") {
				printed += sh.runOnceSettled(command)
			} else {
				printed += sh.run(command)
			}
		}
		if e.prints != "" {
			require.Equal(t, e.prints, printed)
		}
	}
	if s.after != "" {
		require.Zero(t, sh.node.Terminate())
		sh.run(s.after)
	}
}

var (
	serves  = regexp.MustCompile(`^(env( +\w+=\S+)+ )?hotfoot serve\b`)
	follows = regexp.MustCompile(`^hotfoot tail |^curl -N `)
	enters  = regexp.MustCompile(`\bcd (\w+)`)
	lags    = regexp.MustCompile(`"lag_rows":[^0]`)
)

// shell runs commands in a network of their own, which has only loopback. So the default ports are free, and no other host is reached.
type shell struct {
	t       *testing.T
	network int // the id of a process in it
	dir     string
	env     []string
	node    *testenv.Process
}

func newShell(t *testing.T) *shell {
	holder := testenv.Start(t, exec.Command("unshare", "--map-root-user", "--net", "sh", "-c", `PATH=$PATH:/usr/sbin; ip link set lo up && echo up && exec sleep 1h`))
	holder.Until(t, "loopback is up", func() bool { return holder.Output() == "up\n" })
	home := t.TempDir()
	writeFile(t, home, ".curlrc", "silent\nshow-error\nfail-with-body\n") // or curl takes any answer for a success
	return &shell{t: t, network: holder.Cmd.Process.Pid, dir: t.TempDir(), env: append([]string{
		"PATH=" + filepath.Dir(testenv.Binary(t)) + ":" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "CURL_HOME=" + home,
		"TALARIA_STORAGE_DIR=" + filepath.Join(home, "data"), "PARQUET=" + testenv.Data(t, "parquet/alltypes_plain.parquet"),
	}, testenv.CloudEnv...)}
}

func (sh *shell) command(line string) *exec.Cmd {
	cmd := exec.Command("nsenter", "--target", fmt.Sprint(sh.network), "--user", "--net", "--preserve-credentials", "bash", "-e", "-o", "pipefail", "-c", line)
	cmd.Dir, cmd.Env, cmd.Stdin = sh.dir, sh.env, strings.NewReader("show tables;") // as typed into `hotfoot sql`
	return cmd
}

// runOnceSettled is for a command that a person is too slow to run before state has caught up, or a retry has ended.
func (sh *shell) runOnceSettled(command string) (printed string) {
	sh.node.Until(sh.t, "state has caught up", func() bool { return !lags.MatchString(sh.run("hotfoot state list --json")) })
	sh.node.Until(sh.t, "no retry is under way", func() bool {
		out, err := sh.command(command).CombinedOutput()
		if printed = string(out); strings.Contains(printed, "already being retried") {
			return false
		}
		require.NoError(sh.t, err, "%s: %s", command, printed)
		return true
	})
	return printed
}

// run returns what a command prints. One that has no end is left running, once it has shown that it works.
func (sh *shell) run(command string) string {
	t := sh.t
	t.Helper()
	command, background := strings.CutSuffix(command, " &")
	lasts := background || serves.MatchString(command) || follows.MatchString(command) && !strings.Contains(command, "--once")
	if lasts {
		command = "exec " + command
	}
	cmd := sh.command(command)
	if folder := enters.FindStringSubmatch(command); folder != nil {
		sh.dir = filepath.Join(sh.dir, folder[1])
	}
	if !lasts {
		return string(testenv.Run(t, cmd))
	}
	p, sign := testenv.Start(t, cmd), ""
	if command = strings.TrimPrefix(command, "exec "); serves.MatchString(command) {
		sh.node, sign = p, "msg=ready"
	} else if !background {
		sign = `"event":`
	}
	p.Until(t, command+" has printed "+sign, func() bool { return strings.Contains(p.Output(), sign) })
	return ""
}
