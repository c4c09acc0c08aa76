package config

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRollups(t *testing.T) {
	parse := func(keys string) (*Config, error) {
		return Parse([]byte("rollups: {r: {from: eventlog, " + keys + "}}"))
	}
	c, err := parse(`every: 1m, by: [Event, ctx.plan], values: {z: COUNT( * ), a: count(distinct user), m: 'max("Total $")'}`)
	require.NoError(t, err)
	require.Equal(t, []string{"time", "Event", "ctx_plan", "z", "a", "m"}, c.Rollups["r"].Columns())
	require.Equal(t, Aggregates{{"z", "count", ""}, {"a", "approx_distinct", "user"}, {"m", "max", `"Total $"`}}, c.Rollups["r"].Values)

	for keys, want := range map[string]string{
		"values: {n: count(*)}":                           "every: want a whole number of seconds",
		"every: 1500ms, values: {n: count(*)}":            "every: want a whole number of seconds",
		"every: 1m":                                       "values: needs at least one item",
		"every: 1m, values: {n: median(x)}":               "values.n: want count(*)",
		"every: 1m, values: {n: sum(*)}":                  "not an expression",
		"every: 1m, values: {n: sum(a * b)}":              "not an expression",
		"every: 1m, values: {n: sum(distinct a)}":         "only count",
		"every: 1m, by: time, values: {n: count(*)}":      `would be called "time"`,
		"every: 1m, by: [n], values: {N: count(*)}":       `would be called "N"`,
		"every: 1m, by: [''], values: {n: count(*)}":      "a name is empty",
		"every: 1m, by: {a: b}, values: {n: count(*)}":    "want a list",
		"every: 1m, filter: f.lua, values: {n: count(*)}": "file://f.lua",
	} {
		_, err := parse(keys)
		require.ErrorContains(t, err, want, keys)
	}
	_, err = Parse([]byte("{cluster: {join: [a:1, b:1]}, rollups: {r: {from: eventlog, every: 1m, values: {n: count(*)}}}}"))
	require.ErrorContains(t, err, "rollups: a cluster needs `stateStore.postgres`")
}
