package testenv

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// Properties are the lines of a catalog file.
type Properties map[string]string

// Engine is a real one-node Trino or Presto. Starting one takes ten seconds of two idle cores.
type Engine struct {
	*Process
	Name     string // "trino" or "presto"
	Port     int
	catalogs atomic.Int32
}

// StartTrino starts Trino with the Thrift, Hive and Iceberg plugins and no catalog: see AddCatalog.
func StartTrino(t T) *Engine {
	t.Helper()
	return startEngine(t, "trino", "434", "io.trino.server.TrinoServer", []string{"thrift", "hive", "iceberg"},
		Properties{"catalog.management": "dynamic", "catalog.store": "memory"}, nil)
}

// StartPresto starts Presto with the Thrift plugin. Its catalogs are fixed at the start.
func StartPresto(t T, catalogs map[string]Properties) *Engine {
	t.Helper()
	return startEngine(t, "presto", "0.284", "com.facebook.presto.server.PrestoServer", []string{"presto-thrift"},
		Properties{"discovery-server.enabled": "true"}, catalogs)
}

// TrinoThrift returns a Trino catalog for Thrift servers on loopback ports.
func TrinoThrift(ports ...int) Properties {
	return Properties{"connector.name": "trino_thrift", "trino.thrift.client.addresses": addresses(ports)}
}

// PrestoThrift returns a Presto catalog for Thrift servers on loopback ports.
func PrestoThrift(ports ...int) Properties {
	return Properties{"connector.name": "presto-thrift", "presto.thrift.client.addresses": addresses(ports)}
}

// TrinoMutualTLS returns TrinoThrift over TLS. keyFile holds the client's key and its certificate; both files are PEM.
func TrinoMutualTLS(caFile, keyFile string, ports ...int) Properties {
	p := TrinoThrift(ports...)
	p["trino.thrift.client.ssl.enabled"] = "true"
	p["trino.thrift.client.ssl.trust-certificate"] = caFile
	p["trino.thrift.client.ssl.key"] = keyFile
	return p
}

// TrinoHive returns a Hive catalog whose metastore is a local folder. After CREATE SCHEMA, a table
// made WITH (external_location = 'file:///…', format = 'PARQUET') reads the files under that path.
func TrinoHive(metastore string) Properties {
	return Properties{
		"connector.name": "hive", "hive.metastore": "file", "hive.metastore.catalog.dir": "file://" + metastore,
		"hive.security": "allow-all", "hive.recursive-directories": "true", "hive.timestamp-precision": "MICROSECONDS",
		"hive.orc.time-zone": "UTC", "hive.parquet.time-zone": "UTC",
	}
}

func addresses(ports []int) string {
	list := make([]string, len(ports))
	for i, port := range ports {
		list[i] = Addr(port)
	}
	return strings.Join(list, ",")
}

func (p Properties) write(t T, path string) {
	t.Helper()
	var text []byte
	for key, value := range p {
		text = fmt.Appendf(text, "%s=%s\n", key, value)
	}
	must(t, os.WriteFile(path, text, 0o600))
}

func startEngine(t T, name, version, mainClass string, plugins []string, extra Properties, catalogs map[string]Properties) *Engine {
	t.Helper()
	env := Conda(t, name+"-server="+version)
	home, dir := filepath.Join(env, "opt", name+"-server"), t.TempDir()
	e := &Engine{Name: name, Port: FreePort(t)}

	must(t, os.MkdirAll(filepath.Join(dir, "etc", "catalog"), 0o755))
	must(t, os.Mkdir(filepath.Join(dir, "plugin"), 0o755))
	for _, plugin := range plugins {
		must(t, os.Symlink(filepath.Join(home, "plugin", plugin), filepath.Join(dir, "plugin", plugin)))
	}
	config := Properties{
		"coordinator": "true", "node-scheduler.include-coordinator": "true",
		"http-server.http.port": strconv.Itoa(e.Port), "http-server.log.enabled": "false", "discovery.uri": "http://" + Addr(e.Port),
		"node.environment": "test", "node.id": "one",
		"node.internal-address": "127.0.0.1", "node.external-address": "127.0.0.1", "node.bind-ip": "127.0.0.1",
	}
	maps.Copy(config, extra)
	config.write(t, filepath.Join(dir, "etc", "config.properties"))
	for catalog, properties := range catalogs {
		properties.write(t, filepath.Join(dir, "etc", "catalog", catalog+".properties"))
	}

	cmd := exec.Command(filepath.Join(env, "bin", "java"), "-cp", filepath.Join(home, "lib", "*"),
		"-Xmx3G", "-XX:+UseG1GC",
		"-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=256M", "-Xverify:none", // a short life never repays the optimiser
		"-Duser.timezone=UTC", "-Dfile.encoding=UTF-8", "-Djdk.attach.allowAttachSelf=true",
		"-Dcom.sun.management.jmxremote.host=127.0.0.1", "-Dconfig=etc/config.properties", mainClass)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), CloudEnv...)
	e.Process = Start(t, cmd)
	e.Await(t, func() error {
		if !strings.Contains(e.Output(), "SERVER STARTED") {
			time.Sleep(250 * time.Millisecond) // leave the processors to the engine
			return errors.New("still starting")
		}
		rows, err := e.Use("system", "runtime").Query("SELECT node_id FROM nodes")
		if err == nil && len(rows) == 0 {
			return errors.New("no node yet")
		}
		return err
	})
	return e
}

// AddCatalog gives a running Trino a new catalog, which has cached nothing, and returns a session in one of its schemas.
func (e *Engine) AddCatalog(t T, properties Properties, schema string) Session {
	t.Helper()
	catalog := fmt.Sprintf("catalog%d", e.catalogs.Add(1))
	var with []string
	for key, value := range properties {
		if key != "connector.name" {
			with = append(with, fmt.Sprintf(`"%s" = '%s'`, key, strings.ReplaceAll(value, "'", "''")))
		}
	}
	e.Use("system", "runtime").Rows(t,
		fmt.Sprintf("CREATE CATALOG %s USING %s WITH (%s)", catalog, properties["connector.name"], strings.Join(with, ", ")))
	return e.Use(catalog, schema)
}

// Use returns a session in a catalog and schema.
func (e *Engine) Use(catalog, schema string) Session {
	return Session{Engine: e, Catalog: catalog, Schema: schema}
}

// Session runs SQL in UTC with a default catalog and schema.
type Session struct {
	Engine          *Engine
	Catalog, Schema string
}

// Rows is Query that fails the test on an error.
func (s Session) Rows(t T, sql string) [][]any {
	t.Helper()
	rows, err := s.Query(sql)
	if err != nil {
		t.Fatalf("%s: %.500s: %v", s.Engine.Name, sql, err)
	}
	return rows
}

// Query runs a statement and returns its rows. A cell is nil, a bool, a string or,
// so that no digit is lost, a json.Number.
func (s Session) Query(sql string) (rows [][]any, err error) {
	method, url, body := http.MethodPost, "http://"+Addr(s.Engine.Port)+"/v1/statement", io.Reader(strings.NewReader(sql))
	for url != "" {
		page, err := s.fetch(method, url, body)
		if err != nil {
			return nil, err
		}
		if page.Error != nil {
			return nil, errors.New(page.Error.Message)
		}
		rows = append(rows, page.Data...)
		method, url, body = http.MethodGet, page.NextURI, nil
	}
	return rows, nil
}

type resultPage struct {
	NextURI string
	Data    [][]any
	Error   *struct{ Message string }
}

func (s Session) fetch(method, url string, body io.Reader) (page resultPage, err error) {
	req, err := http.NewRequest(method, url, body)
	if err != nil {
		return page, err
	}
	for key, value := range map[string]string{
		"User": "test", "Catalog": s.Catalog, "Schema": s.Schema, "Time-Zone": "UTC", "Client-Capabilities": "PARAMETRIC_DATETIME",
	} {
		req.Header.Set("X-"+s.Engine.Name+"-"+key, value)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return page, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return page, fmt.Errorf("%s %s: %s", method, url, resp.Status)
	}
	decoder := json.NewDecoder(resp.Body)
	decoder.UseNumber()
	err = decoder.Decode(&page)
	return page, err
}
