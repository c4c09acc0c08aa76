package config

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func parseSinks(sinks string) (*Config, error) {
	return Parse([]byte("tables: {t: {compact: {sinks: [" + sinks + "]}}}"))
}

func TestIcebergSinksAreNamedAndPartitioned(t *testing.T) {
	c, err := parseSinks(`{iceberg: {warehouse: "s3://b/p/", filter: "function main(row) end"}}, {iceberg: {warehouse: "s3://b/p", namespace: raw, partitionBy: []}},
		{iceberg: {catalog: {url: "http://localhost/api", token: secret}, partitionBy: [a, "bucket( b, 4 )", hour(c)]}}`)
	require.NoError(t, err)
	sinks := c.Tables["t"].Sinks()
	require.Equal(t, []string{"iceberg:b/p", "iceberg:b/p/raw", "iceberg:localhost/api"}, []string{sinks[0].Name, sinks[1].Name, sinks[2].Name})
	require.Equal(t, []Partition{{"time", "day"}}, sinks[0].Iceberg.Partitions("time"))
	require.Empty(t, sinks[1].Iceberg.Partitions("time"))
	require.Equal(t, []Partition{{"a", "identity"}, {"b", "bucket[4]"}, {"c", "hour"}}, sinks[2].Iceberg.Partitions("time"))
	history, _ := c.Tables["t"].HistorySink()
	require.Equal(t, sinks[1], history)
}

func TestMistakesInAnIcebergSinkAreNamed(t *testing.T) {
	for keys, want := range map[string]string{
		`namespace: data`:                                                 "warehouse",
		`warehouse: "ftp://x"`:                                            "the schemes are",
		`warehouse: a, namespace: a/b`:                                    "namespace",
		`warehouse: a, partitionBy: [week(t)]`:                            "want a column",
		`warehouse: a, partitionBy: ["bucket(t, 0)"]`:                     "want a column",
		`warehouse: a, partitionBy: [t, day(T)]`:                          "listed twice",
		`warehouse: a, retention: 1h, noUpkeep: true`:                     "noUpkeep",
		`catalog: {url: "http://me:secret@localhost"}`:                    "may not hold a user",
		`catalog: {url: "http://localhost", token: a, credential: "b:c"}`: "not both",
		`warehouse: a}}, {iceberg: {warehouse: b`:                         "another `namespace`",
	} {
		_, err := parseSinks("{iceberg: {" + keys + "}}")
		require.ErrorContains(t, err, want, keys)
		require.NotContains(t, err.Error(), "secret")
	}
}
