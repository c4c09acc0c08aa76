//go:build integration

package test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/test/anyjson"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

// Three nodes take the batches at the same time, so they race to make the same columns with different types.
func TestAnyJSONOverThreeNodesIsReadBackBySQLTheConnectorAndTheLake(t *testing.T) {
	const seeds = 8
	lake, nodes := t.TempDir(), []*testenv.Node{testenv.NewNode(t), testenv.NewNode(t), testenv.NewNode(t)}
	yaml := fmt.Sprintf("cluster: {join: [%s]}\ntables:\n", grpcAddresses(nodes...))
	for seed := range seeds {
		yaml += fmt.Sprintf("  t%d: {compact: {interval: 1, encoder: parquet, file: {dir: %s/t%[1]d}}}\n", seed, lake)
	}
	startAll(t, nodes, yaml)
	sent := make([][]anyjson.Event, seeds)
	for seed := range seeds {
		rng, table := rand.New(rand.NewPCG(uint64(seed), 0)), fmt.Sprint("t", seed)
		sent[seed] = anyjson.Events(rng, 150)
		var senders sync.WaitGroup
		for _, batch := range anyjson.Split(rng, sent[seed], 1+10*seed) {
			n := nodes[rng.IntN(len(nodes))]
			if senders.Go(func() { post(t, n, "/v1/events/"+table, anyjson.Lines(batch)) }); rng.IntN(4) == 0 {
				senders.Wait()
			}
		}
		senders.Wait()
		names, rows := typedSQLRows(t, nodes[seed%len(nodes)], "select * from "+table)
		require.NoError(t, anyjson.Check(sent[seed], rows), "SQL, seed %d", seed)

		thrift := dialThrift(nodes[(seed+1)%len(nodes)])
		defer thrift.Close()
		rows, err := thrift.Rows(t.Context(), table, names, nil)
		require.NoError(t, err)
		require.NoError(t, anyjson.Check(sent[seed], rows), "the connector, seed %d", seed)
	}

	for _, n := range nodes {
		awaitSinks(t, n)
	}
	realName := strings.NewReplacer("gr_e", "größe", "two_words", "two words")
	for seed := range seeds {
		var read []map[string][2]string
		require.NoError(t, json.Unmarshal(testenv.Python(t, "testdata/typed_rows.py", fmt.Sprint(lake, "/t", seed)), &read))
		rows := make([]column.Row, len(read))
		for i, values := range read {
			rows[i] = column.Row{}
			for name, value := range values {
				rows[i][realName.Replace(name)] = parseTyped(t, value[0], value[1])
			}
		}
		require.NoError(t, anyjson.Check(sent[seed], rows), "the lake, seed %d", seed)
	}
}

func typedSQLRows(t *testing.T, n *testenv.Node, sql string) (names []string, rows []column.Row) {
	var result struct {
		Columns []struct{ Name, Type string }
		Rows    [][]any
	}
	decoder := json.NewDecoder(strings.NewReader(postSQL(t, n, "", http.StatusOK, sql)))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&result))
	for _, c := range result.Columns {
		names = append(names, c.Name)
	}
	for _, values := range result.Rows {
		row := column.Row{}
		for i, value := range values {
			if value != nil {
				row[names[i]] = parseTyped(t, result.Columns[i].Type, fmt.Sprint(value))
			}
		}
		rows = append(rows, row)
	}
	return names, rows
}

func parseTyped(t *testing.T, sqlType, text string) (value any) {
	var err error
	switch sqlType {
	case "BOOLEAN":
		value, err = strconv.ParseBool(text)
	case "BIGINT":
		value, err = strconv.ParseInt(text, 10, 64)
	case "DOUBLE":
		value, err = strconv.ParseFloat(text, 64)
	case "TIMESTAMP WITH TIME ZONE":
		value, err = time.Parse(time.RFC3339Nano, text)
	case "JSON":
		value = json.RawMessage(text)
	default:
		value = text
	}
	require.NoError(t, err)
	return value
}
