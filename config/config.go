// Package config turns Talaria's YAML, with Hotfoot's additions, into validated structs.
//
// Each section has a file, with its struct, a defaults method that runs before its keys are
// read, and a check method that runs after all keys are. A field's yaml tag is its key; a
// field with no tag is derived. A key's other spelling goes in an alias tag.
//
// The comment after a field is its key's meaning in docs/reference/config.md. The default there is the
// value that the field gets; where it gets none or it varies, end the comment with "; default: …".
package config

import (
	"maps"
	"slices"
)

// Config is a node's whole configuration, with defaults applied. It is not changed after loading.
type Config struct {
	URI     string `yaml:"uri"`     // the URI of more YAML, which is laid over this config
	Env     string `yaml:"env"`     // the statsd tag `env`
	AppName string `yaml:"appName"` // the statsd tag `app_name`
	Domain  string `yaml:"domain"`  // a DNS name whose addresses are the cluster's nodes
	Bind    string `yaml:"bind"`    // the IP address of every port; beyond loopback it needs `auth`

	HTTP    HTTP    `yaml:"http"`
	K8s     K8s     `yaml:"k8s"`
	Readers Readers `yaml:"readers"`
	Writers Writers `yaml:"writers"`
	Ingest  Ingest  `yaml:"ingest"`
	Storage Storage `yaml:"storage"`
	SQL     SQL     `yaml:"sql"`
	StatsD  *StatsD `yaml:"statsd"` // a DogStatsD agent; without this key, nothing is sent

	Tables   map[string]*Table `yaml:"tables"`   // the event tables; without this key, those that the queues name, or else `eventlog`
	Computed []Computed        `yaml:"computed"` // columns that a script adds to the rows of every table

	Views map[string]string `yaml:"views"` // named queries, which SQL reads like tables; a token needs the tables under one

	Auth    Auth    `yaml:"auth"` // either `none`, which lets in every caller, or a list under `tokens`
	TLS     *TLS    `yaml:"tls"`  // encrypts every port; without this key, they use plain text
	Cluster Cluster `yaml:"cluster"`

	State      map[string]*State  `yaml:"state"`   // the state tables, each of which keeps a document for each key
	Rollups    map[string]*Rollup `yaml:"rollups"` // tables of totals by time and group, which outlive their events
	StateStore StateStore         `yaml:"stateStore"`

	// Unused lists the keys that were accepted and have no effect.
	Unused []Note
}

// Default returns the configuration of a node that was given none.
func Default() *Config {
	c, err := Parse(nil)
	if err != nil {
		panic(err) // the defaults are valid
	}
	return c
}

// Parse reads one YAML document. It expands ${VAR} but fetches nothing and ignores TALARIA_*,
// so `uri` is not followed and a schema given by URI has no columns yet. The error lists every mistake.
func Parse(yaml []byte) (*Config, error) {
	d := newDecoder()
	d.document("", yaml)
	return d.finish()
}

// TableNames returns the names of the event tables, sorted.
func (c *Config) TableNames() []string { return slices.Sorted(maps.Keys(c.Tables)) }

func (c *Config) defaults() { c.AppName, c.Bind = "talaria", "127.0.0.1" }

func (*Config) unused() map[string]string { return map[string]string{"mode": "Talaria ignores it too"} }

func (c *Config) check(at place) {
	if len(c.Tables) == 0 {
		c.Tables = map[string]*Table{}
		for _, name := range c.Writers.impliedTables() {
			c.Tables[name] = create[Table]()
		}
	}
	for _, name := range c.TableNames() {
		c.Tables[name].check(at.key("tables").key(name), name)
	}
	checkComputed(at.key("computed"), c.Computed)
	c.checkListeners(at)
	c.Storage.check(at.key("storage"))
	c.Ingest.check(at.key("ingest"))
	c.SQL.check(at.key("sql"))
	c.checkQueues(at.key("writers"))
	c.checkAuth(at)
	c.checkCluster(at)
	c.checkState(at)
	c.checkRollups(at.key("rollups"))
	c.checkViews(at.key("views"))
}
