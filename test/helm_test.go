//go:build integration

package test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

// kube is a real API server with no nodes, so it validates and stores objects and runs no pod.
type kube struct {
	t        *testing.T
	bin, url string
	config   string
	client   *http.Client
}

const kubeToken = "dummy-token"

func startKube(t *testing.T) *kube {
	dir, etcdPort, peerPort, port := t.TempDir(), testenv.FreePort(t), testenv.FreePort(t), testenv.FreePort(t)
	k := &kube{t: t, url: "https://" + testenv.Addr(port), config: filepath.Join(dir, "kubeconfig")}
	k.bin = filepath.Join(testenv.Conda(t, "kubernetes-helm=4.2.0", "kubernetes-server=1.34.3", "etcd"), "bin")
	k.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}} // it signs its own certificate
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	for name, content := range map[string]string{
		"sa.key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
		"tokens": kubeToken + ",admin,1,system:masters\n",
		"kubeconfig": fmt.Sprintf(`{kind: Config, apiVersion: v1, current-context: test, users: [{name: test, user: {token: %s}}],
			clusters: [{name: test, cluster: {server: %q, insecure-skip-tls-verify: true}}],
			contexts: [{name: test, context: {cluster: test, user: test}}]}`, kubeToken, k.url),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	start := func(program string, args ...string) *testenv.Process {
		cmd := exec.Command(filepath.Join(k.bin, program), args...)
		cmd.Dir = dir
		return testenv.Start(t, cmd)
	}
	etcd, peer := "http://"+testenv.Addr(etcdPort), "http://"+testenv.Addr(peerPort)
	start("etcd", "--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", peer,
		"--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer).AwaitPort(t, etcdPort)
	start("kube-apiserver", "--etcd-servers", etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", fmt.Sprint("--secure-port=", port),
		"--cert-dir=certs", "--endpoint-reconciler-type=none", "--token-auth-file=tokens", "--service-account-key-file=sa.key",
		"--service-account-signing-key-file=sa.key", "--service-account-issuer=test", "--service-cluster-ip-range=10.96.0.0/24",
	).Await(t, func() error { return k.get("/api/v1/namespaces/default", new(any)) })
	return k
}

func (k *kube) get(path string, into any) error {
	req, err := http.NewRequest(http.MethodGet, k.url+path, nil)
	require.NoError(k.t, err)
	req.Header.Set("Authorization", "Bearer "+kubeToken)
	resp, err := k.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	return json.NewDecoder(resp.Body).Decode(into)
}

func (k *kube) helm(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(k.bin, "helm"), args...)
	cmd.Dir, cmd.Env = testenv.Root(), append(os.Environ(), "KUBECONFIG="+k.config)
	return cmd
}

func (k *kube) secret(name string) map[string][]byte {
	var secret struct{ Data map[string][]byte }
	require.NoError(k.t, k.get("/api/v1/namespaces/default/secrets/"+name, &secret))
	return secret.Data
}

func TestChartInstallsAndItsConfigServesTrinoSecurely(t *testing.T) {
	k := startKube(t)
	testenv.Run(t, k.helm("lint", "--strict", "helm"))
	testenv.Run(t, k.helm("lint", "--strict", "helm", "--set", "replicas=1,auth.enabled=false,tls.enabled=false,thrift.open=true",
		"--set", "monitoring.serviceMonitor=true,monitoring.rules=true,monitoring.dashboard=true"))
	page, err := os.ReadFile("../docs/kubernetes.md")
	require.NoError(t, err)
	example := writeFile(t, t.TempDir(), "values.yaml", fenced.FindStringSubmatch(string(page))[2])
	require.Contains(t, string(testenv.Run(t, k.helm("install", "example", "helm", "--dry-run=server", "-f", example))), "bucket: lake")
	for values, refusal := range map[string]string{"tls.enabled=false": "thrift.open=true", "replica=2": "replica"} {
		out, err := k.helm("template", "helm", "--set", values).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(out), refusal)
	}
	checksum := func(values string) string {
		return string(regexp.MustCompile(`checksum/config: .*`).Find(testenv.Run(t, k.helm("template", "helm", "--set", values))))
	}
	require.Equal(t, checksum("replicas=2"), checksum("replicas=5"), "scaling restarts no pod")
	require.NotEqual(t, checksum("replicas=2"), checksum("replicas=1"))
	require.Equal(t, checksum("replicas=3"), checksum("config."+strings.Join(config.Reloadable, ".x=1,config.")+".x=1"), "nor does a key that is reloaded")
	require.NotEqual(t, checksum("replicas=3"), checksum("config.sql.timeout=5s"))

	installWithoutVolumes(t, k, fenced.FindAllStringSubmatch(string(page), -1)[2][2])

	notes := string(testenv.Run(t, k.helm("install", "hotfoot", "helm")))
	require.Contains(t, notes, "trino.thrift.client.addresses=hotfoot.default.svc:8042")
	tokens, certs := k.secret("hotfoot-tokens"), k.secret("hotfoot-tls")
	testenv.Run(t, k.helm("upgrade", "hotfoot", "helm", "--set", "replicas=4,config.tables.clicks.ttl=86400,config.storage.memory=268435456,secrets={lake.keys},monitoring.dashboard=true",
		"--set-json", `podLabels={"azure.workload.identity/use": "true", "app.kubernetes.io/name": "other"}`))
	var set struct {
		Spec struct {
			Template struct {
				Metadata struct{ Labels map[string]string }
				Spec     struct{ TerminationGracePeriodSeconds int }
			}
		}
	}
	require.NoError(t, k.get("/apis/apps/v1/namespaces/default/statefulsets/hotfoot", &set))
	require.Subset(t, set.Spec.Template.Metadata.Labels, map[string]string{"azure.workload.identity/use": "true", "app.kubernetes.io/name": "hotfoot"})
	require.Equal(t, 600, set.Spec.Template.Spec.TerminationGracePeriodSeconds)
	require.Equal(t, tokens, k.secret("hotfoot-tokens"))
	require.Equal(t, certs, k.secret("hotfoot-tls"))

	// The pod's files and variables, moved to a folder.
	var rendered struct{ Data map[string]string }
	require.NoError(t, k.get("/api/v1/namespaces/default/configmaps/hotfoot", &rendered))
	n := testenv.NewNode(t)
	n.Env = []string{"POD_NAME=hotfoot-0", "TOKEN_CLUSTER=" + string(tokens["cluster"]), "HOTFOOT_TOKEN_FILE=" + filepath.Join(n.Dir, "admin"), "HOTFOOT_CA=" + filepath.Join(n.Dir, "ca.crt")}
	for key, token := range tokens {
		writeFile(t, n.Dir, key, string(token))
	}
	for name, content := range certs {
		require.NoError(t, os.WriteFile(filepath.Join(n.Dir, name), content, 0o600))
	}
	text := strings.NewReplacer("/etc/hotfoot/tls", n.Dir, "/etc/hotfoot/tokens", n.Dir).Replace(rendered.Data["hotfoot.yaml"])
	n.Configure(text).Run("check", n.ConfigFile())

	// Here loopback stands in for the pod network, and the first two pods for all.
	require.Contains(t, text, "hotfoot-3.", "every pod is a host to join")
	second := testenv.NewNode(t)
	second.Env = n.Env
	text = regexp.MustCompile(`.*hotfoot-[23]\..*\n`).ReplaceAllString(text, "")
	for i, pod := range []*testenv.Node{n, second} {
		text = regexp.MustCompile(fmt.Sprintf(`hotfoot-%d\.\S+`, i)).ReplaceAllString(text, testenv.Addr(pod.GRPCPort))
	}
	text = regexp.MustCompile(`\S+\.default\.svc|0\.0\.0\.0`).ReplaceAllString(text, "127.0.0.1")
	for _, pod := range []*testenv.Node{n, second} {
		pod.TLS = &tls.Config{InsecureSkipVerify: true} // as the kubelet probes: with no credentials, and trusting any certificate
		pod.Configure(strings.Replace(text, "port: 8432", fmt.Sprint("port: ", testenv.FreePort(t)), 1)).Start()
	}
	events := writeFile(t, n.Dir, "events.csv", "event\nfirst\nsecond\n")
	require.Contains(t, n.Fail("ingest", "--table", "clicks", "--token", string(tokens["read"]), events), "write scope")
	n.Run("ingest", "--table", "clicks", "--token", string(tokens["write"]), events)
	second.Run("ingest", "--table", "clicks", "--token", string(tokens["app"]), events)
	require.Contains(t, n.Run("status"), "clicks")

	catalog := testenv.TrinoMutualTLS(filepath.Join(n.Dir, "ca.crt"), filepath.Join(n.Dir, "trino.pem"), n.ThriftPort)
	rows := sharedTrino(t).AddCatalog(t, catalog, config.DefaultSchema).Rows(t, "SELECT event FROM clicks ORDER BY 1")
	require.Equal(t, [][]any{{"first"}, {"first"}, {"second"}, {"second"}}, rows)
}

func installWithoutVolumes(t *testing.T, k *kube, values string) {
	file := writeFile(t, t.TempDir(), "values.yaml", values)
	for set, refusal := range map[string]string{
		"config.storage.bucket=": "set config.storage.bucket", "config.stateStore.postgres=": "need config.stateStore.postgres",
	} {
		out, err := k.helm("template", "helm", "-f", file, "--set", set).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(out), refusal)
	}
	testenv.Run(t, k.helm("install", "spot-hotfoot", "helm", "-f", file, "--set", "tls.enabled=false,thrift.open=true,auth.enabled=false"))
	var set struct {
		Spec struct {
			VolumeClaimTemplates []any
			Template             struct {
				Spec struct {
					TerminationGracePeriodSeconds int
					Volumes                       []map[string]any
					Containers                    []struct {
						Resources struct{ Requests map[string]string }
					}
				}
			}
		}
	}
	require.NoError(t, k.get("/apis/apps/v1/namespaces/default/statefulsets/spot-hotfoot", &set))
	pod := set.Spec.Template.Spec
	require.Empty(t, set.Spec.VolumeClaimTemplates)
	require.Contains(t, pod.Volumes, map[string]any{"name": "data", "emptyDir": map[string]any{}})
	require.Equal(t, map[string]string{"cpu": "1", "memory": "2Gi", "ephemeral-storage": "20Gi"}, pod.Containers[0].Resources.Requests)
	require.Equal(t, 60, pod.TerminationGracePeriodSeconds)
	var budget struct{ Spec map[string]any }
	require.NoError(t, k.get("/apis/policy/v1/namespaces/default/poddisruptionbudgets/spot-hotfoot", &budget))
	require.Equal(t, "AlwaysAllow", budget.Spec["unhealthyPodEvictionPolicy"])

	var rendered struct{ Data map[string]string }
	require.NoError(t, k.get("/api/v1/namespaces/default/configmaps/spot-hotfoot", &rendered))
	require.Contains(t, rendered.Data["hotfoot.yaml"], "bucket: s3://")
	n := testenv.NewNode(t)
	n.Env = []string{"POD_NAME=spot-hotfoot-0", "TOKEN_CLUSTER=dummy", "STATE_URL=postgres://127.0.0.1:1/state"}
	n.Configure(rendered.Data["hotfoot.yaml"]).Run("check", n.ConfigFile())
}

func TestComposeFileHoldsAValidConfig(t *testing.T) {
	path := filepath.Join(testenv.Root(), "deploy", "compose.yaml")
	compose := filepath.Join(testenv.Conda(t, "docker-compose"), "bin", "docker-compose")
	var project struct {
		Services map[string]struct{ Environment map[string]string }
	}
	require.NoError(t, yaml.Unmarshal(testenv.Run(t, exec.Command(compose, "-f", path, "config")), &project))
	cfg, err := config.Parse([]byte(project.Services["hotfoot"].Environment["TALARIA"]))
	require.NoError(t, err)
	require.Equal(t, "s3", cfg.Tables["eventlog"].Sinks()[0].Kind())
}

func TestAlertsAndDashboardUseRealMetrics(t *testing.T) {
	alerts, dashboard := filepath.Join(testenv.Root(), "helm/files/alerts.yaml"), filepath.Join(testenv.Root(), "helm/files/dashboard.json")
	var board struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text, err := os.ReadFile(dashboard)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &board))
	rules, err := os.ReadFile(alerts)
	require.NoError(t, err)
	for _, panel := range board.Panels {
		for _, target := range panel.Targets {
			rules = fmt.Appendf(rules, "      - {record: panel, expr: %q}\n", strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	both := filepath.Join(t.TempDir(), "rules.yaml")
	require.NoError(t, os.WriteFile(both, rules, 0o600))
	testenv.Run(t, exec.Command(filepath.Join(testenv.Debian(t, "prometheus"), "usr/bin/promtool"), "check", "rules", both))

	n, ca := testenv.NewNode(t), testenv.NewCA(t)
	n.Configure(ca.Secure(n) + `
tables: {eventlog: {compact: {file: {dir: lake}}}}
state: {counts: {from: eventlog, key: event, mutate: {$increment: {n: 1}}}}
writers: {nats: {host: "nats://127.0.0.1", port: 1, split: [{subject: s, table: eventlog, queueGroup: g}]}}
`).Start()
	post(t, n, "/v1/events/eventlog", `{"event": "a"}`)
	post(t, n, "/v1/sql", `{"sql": "select 1"}`)
	thrift := dialThrift(n)
	defer thrift.Close()
	_, err = thrift.Describe(t.Context(), "eventlog")
	require.NoError(t, err)
	metrics := get(t, n, "/metrics")
	for _, name := range regexp.MustCompile(`(hotfoot|process)_\w+`).FindAllString(string(rules), -1) {
		require.Regexp(t, `(?m)^`+name+`[{ ]`, metrics)
	}
}
