package config

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/hotfootdb/hotfoot/column"
)

// RollupTime is the column of a rollup that holds the start of each bucket.
const RollupTime = "time"

// maxRollupColumns bounds the work for each event.
const maxRollupColumns = 200

// Rollup is a table of totals, with a row for each bucket of time and group of events.
type Rollup struct {
	Name   string
	From   string        `yaml:"from"`   // the event table that it counts
	Every  time.Duration `yaml:"every"`  // the length of a bucket, in whole seconds; a change needs a new name
	By     Names         `yaml:"by"`     // the columns or paths whose values make a group; a change needs a new name
	Values Aggregates    `yaml:"values"` // lines such as `most: max(latency)`, with `count(*)`, `count`, `sum`, `min`, `max`, `avg` or `approx_distinct`
	Filter Script        `yaml:"filter"` // a script that says which events count; default: all of them
	TTL    time.Duration `yaml:"ttl"`    // how long a bucket is kept, from its end; default: for ever
}

// Names is a list that may be written as its only item.
type Names []string

func (s *Names) decode(at place, n *yaml.Node) {
	if n.Kind == yaml.ScalarNode {
		*s = Names{at.expand(n.Value)}
	} else {
		at.value(n, reflect.ValueOf((*[]string)(s)).Elem())
	}
}

// Aggregate is a column of a rollup.
type Aggregate struct {
	Name string
	Func string // count, sum, min, max, avg or approx_distinct
	Of   string // a column or a path; empty in count(*)
}

// Aggregates are in the order written.
type Aggregates []Aggregate

var aggregateCall = regexp.MustCompile(`(?i)^\s*(count|sum|min|max|avg|approx_distinct|approx_count_distinct)\s*\(\s*(distinct\s+)?(\S.*?)\s*\)\s*$`)

func (s *Aggregates) decode(at place, n *yaml.Node) {
	*s = nil
	at.pairs(n, map[string]bool{}, func(name string, at place, item *yaml.Node) {
		call := aggregateCall.FindStringSubmatch(at.expand(item.Value))
		if call == nil {
			at.fail("want count(*), or one of count, sum, min, max, avg and approx_distinct with a column, as in max(latency)")
			return
		}
		a, distinct := Aggregate{Name: name, Func: strings.ToLower(call[1]), Of: call[3]}, call[2] != ""
		switch quoted := strings.ContainsAny(a.Of, "`\""); {
		case a.Of == "*" && a.Func == "count" && !distinct:
			a.Of = ""
		case distinct && a.Func != "count":
			at.fail("only count takes `distinct`")
		case !quoted && strings.ContainsAny(a.Of, " ()*+/,"):
			at.fail("want one column or path, not an expression; use a computed column, or put an unusual name in double quotes")
		case distinct || a.Func == "approx_count_distinct":
			a.Func = "approx_distinct"
		}
		*s = append(*s, a)
	})
}

// RollupNames returns the names of the rollups, sorted.
func (c *Config) RollupNames() []string { return slices.Sorted(maps.Keys(c.Rollups)) }

// Columns returns the names of the rollup's columns: the time, one for each of By, and then the values.
func (r *Rollup) Columns() []string {
	names := []string{RollupTime}
	for _, name := range r.By {
		names = append(names, column.Schema{{Name: name}}.LakeNames()...)
	}
	for _, a := range r.Values {
		names = append(names, a.Name)
	}
	return names
}

func (c *Config) checkRollups(rollups place) {
	if len(c.Rollups) > 0 {
		c.checkStateStore(rollups)
	}
	for _, name := range c.RollupNames() {
		r, at := c.Rollups[name], rollups.key(name)
		r.Name = name
		if checkTableName(at, name); c.Tables[name] != nil || c.State[name] != nil || c.Views[name] != "" {
			at.fail("a table or a view has the same name")
		}
		at.key("from").table(r.From)
		at.key("values").requireItems(len(r.Values))
		at.key("filter").script(r.Filter)
		if r.Every == 0 || r.Every%time.Second != 0 {
			at.key("every").fail("want a whole number of seconds, such as 10s, 1m or 24h")
		}
		if slices.Contains(r.By, "") {
			at.key("by").fail("a name is empty")
		}
		names := r.Columns()
		if len(names) > maxRollupColumns {
			at.fail("has more than %d columns", maxRollupColumns)
			continue
		}
		for i, name := range names {
			if name == "" || len(name) > column.MaxNameBytes {
				at.fail("%.100q cannot be a column's name", name)
			} else if slices.ContainsFunc(names[:i], func(other string) bool { return column.BelongsTo(name, other) || column.BelongsTo(other, name) }) {
				at.fail("two of its columns would be called %q; the first is always %q", name, RollupTime)
			}
		}
	}
}
