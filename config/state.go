package config

import (
	"maps"
	"slices"
	"time"
)

// State is a state table. With no From, it is written through the API only.
type State struct {
	Name     string
	From     string         `yaml:"from"`     // the event table whose rows change it; without this key, only the API does
	Key      Names          `yaml:"key"`      // the column or path that holds an event's key, or a list of them
	Mutate   map[string]any `yaml:"mutate"`   // the mutation for each event
	Handler  Script         `yaml:"handler"`  // a handler for each event, in place of `mutate`
	Endpoint *Endpoint      `yaml:"endpoint"` // a handler in another process, in place of `handler`
	TTL      time.Duration  `yaml:"ttl"`      // how long after its last change a key is removed, with its maps and timers; default: never
}

// StateStore says where state is kept. By default that is the node's data directory.
type StateStore struct {
	Postgres    Secret `yaml:"postgres"`    // a connection string, which a cluster with state tables needs; default: the data directory
	Replacement string `yaml:"replacement"` // the id of a new store that may take the place of a lost one, as the refusal to start gives it
}

// StateNames returns the names of the state tables, sorted.
func (c *Config) StateNames() []string { return slices.Sorted(maps.Keys(c.State)) }

// Followers returns the state tables and rollups that take an event table's rows.
func (c *Config) Followers(table string) []string {
	return slices.Concat(
		slices.DeleteFunc(c.StateNames(), func(name string) bool { return c.State[name].From != table }),
		slices.DeleteFunc(c.RollupNames(), func(name string) bool { return c.Rollups[name].From != table }))
}

// checkStateStore is for a key that needs the store.
func (c *Config) checkStateStore(at place) {
	if c.Clustered() && c.StateStore.Postgres == "" {
		at.fail("a cluster needs `stateStore.postgres`, or each node would have a state of its own")
	} else if c.Storage.Bucket != "" && c.StateStore.Postgres == "" {
		at.fail("`storage.bucket` needs `stateStore.postgres`, or state would be lost with the disk; `hotfoot state move` takes it there")
	}
}

func (c *Config) checkState(root place) {
	if len(c.State) > 0 {
		c.checkStateStore(root.key("state"))
	}
	for _, name := range c.StateNames() {
		s, at := c.State[name], root.key("state").key(name)
		s.Name = name
		checkTableName(at, name)
		if c.Tables[name] != nil {
			at.fail("an event table has the same name")
		}
		if s.Mutate != nil && s.Handler != "" {
			at.fail("give `mutate` or `handler`, not both")
		}
		if s.Endpoint != nil {
			if s.Endpoint.check(at.key("endpoint")); s.Mutate != nil || s.Handler != "" {
				at.fail("`endpoint` takes the place of `mutate` and `handler`")
			}
		}
		if s.From != "" || len(s.Key) > 0 || s.Mutate != nil {
			at.key("from").table(s.From)
			if len(s.Key) == 0 || slices.Contains(s.Key, "") {
				at.key("key").fail("is required")
			}
			if len(s.Mutate) == 0 && s.Handler == "" && s.Endpoint == nil {
				at.fail("needs `mutate` or `handler`, to say what an event does")
			}
		}
	}
}
