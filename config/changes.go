package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Reloadable lists the keys that a running node can take up. The chart's checksum leaves out the same ones.
var Reloadable = []string{"uri", "tables", "computed", "views", "state", "rollups", "auth", "writers.s3sqs", "writers.nats", "writers.kafka"}

// Changes returns the keys in which next differs from c, down to the names of tables. It fails if any of them needs a restart.
func (c *Config) Changes(next *Config) (changed []string, err error) {
	to := *next
	if c.Clustered() == next.Clustered() {
		to.Cluster.Join = c.Cluster.Join // a node that has joined needs it no more, and it changes whenever a cluster is scaled
	}
	changed, fixed := compare("", reflect.ValueOf(*c), reflect.ValueOf(to))
	if len(fixed) > 0 {
		return nil, fmt.Errorf("a change to %s needs a restart", strings.Join(fixed, ", "))
	}
	return changed, nil
}

// compare returns the keys at or under a key that differ: those that are Reloadable, and the others.
func compare(key string, a, b reflect.Value) (changed, fixed []string) {
	switch reloadable := slices.Contains(Reloadable, key); {
	case reflect.DeepEqual(a.Interface(), b.Interface()):
	case reloadable && a.Kind() == reflect.Map:
		for _, name := range slices.Concat(a.MapKeys(), b.MapKeys()) {
			if x, y := a.MapIndex(name), b.MapIndex(name); !x.IsValid() || !y.IsValid() || !reflect.DeepEqual(x.Interface(), y.Interface()) {
				changed = append(changed, key+"."+name.String())
			}
		}
		slices.Sort(changed)
		changed = slices.Compact(changed)
	case reloadable:
		changed = []string{key}
	case a.Kind() == reflect.Pointer && !a.IsNil() && !b.IsNil():
		return compare(key, a.Elem(), b.Elem())
	case a.Kind() == reflect.Struct:
		for field, value := range a.Fields() {
			if name := field.Tag.Get("yaml"); name != "" {
				c, f := compare(place{path: key}.key(name).path, value, b.FieldByIndex(field.Index))
				changed, fixed = append(changed, c...), append(fixed, f...)
			}
		}
	default:
		fixed = []string{key}
	}
	return changed, fixed
}

// Settings returns the sink without its place in the file, so that two can be compared.
func (s Sink) Settings() Sink {
	s.path = ""
	return s
}
