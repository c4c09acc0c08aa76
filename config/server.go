package config

import (
	"net/netip"
	"strings"
	"time"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/bucket"
	"github.com/hotfootdb/hotfoot/internal/bucket/fetch"
)

// The default ports. The first two are Talaria's.
const (
	DefaultGRPCPort   = 8080
	DefaultThriftPort = 8042
	DefaultHTTPPort   = 8081
	// DefaultPostgresPort is opened only by a node that has no config.
	DefaultPostgresPort = 8432
)

// DefaultSchema is the SQL schema in Talaria's README. Talaria's own default, "", cannot be named in a query.
const DefaultSchema = "data"

// defaultMessageSize is Talaria's limit on a gRPC message in either direction.
const defaultMessageSize Size = 32 << 20

// HTTP is the port of the console, the HTTP API, probes and metrics.
type HTTP struct {
	Port Port     `yaml:"port"` // for the console, the HTTP API, probes and metrics
	CORS []string `yaml:"cors"` // the origins, such as `https://shop.example.com`, whose pages may post events and do nothing else
}

func (h *HTTP) defaults() { h.Port = DefaultHTTPPort }

// K8s is Talaria's way to give the HTTP port. Read HTTP.Port instead.
type K8s struct {
	ProbePort Port `yaml:"probePort"` // Talaria's name for `http.port`, which wins if both are given
}

// Readers are the ways out.
type Readers struct {
	Presto   Presto   `yaml:"presto"`
	Postgres Postgres `yaml:"postgres"`
}

// Postgres is read-only SQL in PostgreSQL's protocol.
type Postgres struct {
	Port Port `yaml:"port"` // for `psql`, Grafana and PostgreSQL's drivers, whose password is a token; default: off, or 8432 with no config
}

// Presto is the Thrift connector for Trino and Presto.
type Presto struct {
	Port   Port   `yaml:"port"`   // for Trino and Presto, which speak Thrift
	Schema string `yaml:"schema"` // the SQL schema that holds the tables
	Open   bool   `yaml:"open"`   // serves Thrift beyond loopback without mutual TLS
}

func (p *Presto) defaults() { p.Port = DefaultThriftPort }

// Writers are the ways in. A queue that is not configured is nil.
type Writers struct {
	GRPC  GRPC   `yaml:"grpc"`
	OTLP  OTLP   `yaml:"otlp"`
	S3SQS *S3SQS `yaml:"s3sqs"`
	NATS  *NATS  `yaml:"nats"`
	Kafka *Kafka `yaml:"kafka"`
}

// GRPC is the port for clients and other nodes.
type GRPC struct {
	Port           Port `yaml:"port"`           // for clients and other nodes
	MaxRecvMsgSize Size `yaml:"maxRecvMsgSize"` // the largest request
	MaxSendMsgSize Size `yaml:"maxSendMsgSize"` // the largest reply
}

func (g *GRPC) defaults() { g.Port = DefaultGRPCPort }

// Ingest holds what applies to every way in.
type Ingest struct {
	AllowURLs []string `yaml:"allowURLs"` // prefixes under which the server reads a `url` request; `s3://b/in` does not allow `s3://b/inner`
}

func (in *Ingest) check(at place) {
	for i, prefix := range in.AllowURLs {
		if _, err := fetch.NewAllowList([]string{prefix}); err != nil {
			at.key("allowURLs").index(i).fail("%v", err)
		}
	}
}

// Storage is the node's data directory.
type Storage struct {
	Dir    string `yaml:"dir"`    // the data directory
	Memory Size   `yaml:"memory"` // for rows not yet sealed into files; writers wait while it is full; default: 96 MiB
	// Bucket is an `s3://`, `gs://` or `az://` URI. With it a request is acknowledged once it is in the bucket, the
	// data directory is only a cache, and another node takes over from one that is lost.
	Bucket Secret `yaml:"bucket"`
}

func (*Storage) unused() map[string]string {
	keys := map[string]string{"syncWrites": "every write is synced"}
	for _, key := range strings.Fields(
		"badger default valueLogMaxEntries maxTableSize levelOneSize levelSizeMultiplier maxLevels blockCacheSize") {
		keys[key] = "it tuned Talaria's Badger store"
	}
	return keys
}

// minMemory is the least in which a store can hold a few requests.
const minMemory Size = 1 << 20

func (s *Storage) check(at place) {
	fallback(&s.Dir, "hotfoot-data")
	if s.Bucket != "" {
		if place, err := bucket.Parse(s.Bucket.Reveal()); err != nil {
			at.key("bucket").fail("%v", err)
		} else if place.Scheme == bucket.File {
			at.key("bucket").fail("want a URI that starts with s3://, gs:// or az://")
		}
	}
	if s.Memory != 0 && s.Memory < minMemory {
		at.key("memory").fail("%s is too little; give a unit, as in 256MiB", s.Memory)
	}
}

// SQL is the embedded engine, or on a cluster the Trino that stands in for it.
type SQL struct {
	Timeout   time.Duration `yaml:"timeout"`   // for one statement: waiting, running and sending its result
	Memory    Size          `yaml:"memory"`    // half for running statements and half for a cache; a statement that is run again alone gets as much again
	LakeCache Size          `yaml:"lakeCache"` // memory for the parts of lake files that queries of `history` have read, in Trino and Presto too
	Trino     *Trino        `yaml:"trino"`
}

// Trino is a coordinator that has this cluster as a catalog.
type Trino struct {
	URL     string `yaml:"url"`     // a coordinator that is to answer SQL in place of the built-in engine
	Catalog string `yaml:"catalog"` // this cluster's catalog there
	User    string `yaml:"user"`    // the user that statements run as
}

func (s *SQL) check(at place) {
	fallback(&s.Timeout, time.Minute)
	fallback(&s.Memory, 1<<30)
	fallback(&s.LakeCache, 256<<20)
	if s.Memory < minMemory {
		at.key("memory").fail("%s is too little; give a unit, as in 1GiB", s.Memory)
	}
	if t := s.Trino; t != nil {
		fallback(&t.Catalog, "hotfoot")
		fallback(&t.User, "hotfoot")
		at.key("trino").key("url").httpURL(t.URL)
	}
}

// StatsD is a DogStatsD agent.
type StatsD struct {
	Host string `yaml:"host"` // the agent's host
	Port Port   `yaml:"port"` // its UDP port
}

func (s *StatsD) defaults() { s.Host, s.Port = "localhost", 8125 }

// Loopback reports whether the node can be reached from its own machine only.
func (c *Config) Loopback() bool {
	addr, err := netip.ParseAddr(c.Bind)
	return c.Bind == "localhost" || err == nil && addr.IsLoopback()
}

func (c *Config) checkListeners(at place) {
	if _, err := netip.ParseAddr(c.Bind); err != nil && c.Bind != "localhost" {
		at.key("bind").fail("want an IP address with no port, such as 127.0.0.1, 0.0.0.0 or ::")
	}
	httpPort := at.key("http").key("port")
	if probe := at.key("k8s").key("probePort"); probe.given() && !httpPort.given() {
		c.HTTP.Port, httpPort = c.K8s.ProbePort, probe
	} else if probe.given() && c.K8s.ProbePort != c.HTTP.Port {
		probe.unused("http.port takes its place")
	}
	grpc, presto := at.key("writers").key("grpc"), at.key("readers").key("presto")
	taken := map[Port]string{}
	for _, l := range []struct {
		at   place
		port Port
	}{
		{grpc.key("port"), c.Writers.GRPC.Port}, {presto.key("port"), c.Readers.Presto.Port}, {httpPort, c.HTTP.Port},
		{at.key("readers").key("postgres").key("port"), c.Readers.Postgres.Port},
	} {
		l.at.port(l.port)
		if other, ok := taken[l.port]; ok && l.port != 0 {
			l.at.fail("%d is also %s", l.port, other)
		}
		taken[l.port] = l.at.path
	}
	checkOrigins(at.key("http").key("cors"), c.HTTP.CORS)
	if otlp := at.key("writers").key("otlp"); otlp.written() {
		otlp.key("table").table(c.Writers.OTLP.Table)
	}
	if c.StatsD != nil {
		at.key("statsd").key("port").port(c.StatsD.Port)
	}
	grpc.key("maxRecvMsgSize").messageSize(&c.Writers.GRPC.MaxRecvMsgSize)
	grpc.key("maxSendMsgSize").messageSize(&c.Writers.GRPC.MaxSendMsgSize)
	fallback(&c.Readers.Presto.Schema, DefaultSchema)
	if !column.IsSQLName(c.Readers.Presto.Schema) {
		presto.key("schema").fail("Trino and Presto take only names that match [a-z][a-z0-9_]*")
	}
}
