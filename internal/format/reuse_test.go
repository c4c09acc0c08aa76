package format

import (
	"bytes"
	stdcsv "encoding/csv"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/bench/workload"
	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format/json"
)

func asJSON(b *column.Batch) []byte {
	var text bytes.Buffer
	_ = json.NewWriter(&text).Write(b) // a buffer takes all
	return text.Bytes()
}

func asCSV(b *column.Batch) []byte {
	var text bytes.Buffer
	records := [][]string{b.Schema().LakeNames()}
	for row := range b.Rows {
		record := make([]string, len(b.Columns))
		for i := range b.Columns {
			if slot, ok := b.Columns[i].Slot(row); ok {
				record[i] = string(b.Columns[i].AppendText(nil, slot))
			}
		}
		records = append(records, record)
	}
	_ = stdcsv.NewWriter(&text).WriteAll(records) // a buffer takes all
	return text.Bytes()
}

// randomText has every kind of byte at every distance from the ends of a word.
func randomText(rng *rand.Rand) (text string) {
	pieces := []string{"a", "bc", "0123456789", " ", "!", "#", `"`, `\`, ",", "\n", "\t", "\x00", "\x1f", "\x7f", "é", "😀", "]", "}"}
	for range rng.IntN(8) {
		text += pieces[rng.IntN(len(pieces))]
	}
	return text
}

func randomValue(rng *rand.Rand, depth int) any {
	switch kind := rng.IntN(7 - depth); kind {
	case 0:
		return randomText(rng)
	case 1:
		return rng.Int64() >> rng.IntN(64) * int64(1-2*rng.IntN(2))
	case 2:
		return float64(rng.Int64()>>(20+rng.IntN(44))) + []float64{0.5, 0.01, 0.123456789}[rng.IntN(3)]
	case 3:
		return rng.IntN(2) == 0
	case 4:
		return nil
	case 5:
		return []any{randomValue(rng, depth+1), randomValue(rng, depth+1)}
	}
	return map[string]any{randomText(rng): randomValue(rng, depth+1)}
}

// Each request inherits the memory of the one before, which may have been refused.
func TestJSONAgreesWithTheStandardLibraryFromRequestToRequest(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	names := []string{"a", "ab", "thirteen_long", "fourteen__long", "a name that is longer than two words", "a name that is longer than two", `q"`, "é"}
	for range 80 {
		var body bytes.Buffer
		var want []column.Row
		w := stdjson.NewEncoder(&body)
		w.SetIndent("", []string{"", " ", "\t"}[rng.IntN(3)])
		for range 1 + rng.IntN(200) {
			sent, row := map[string]any{}, column.Row{}
			for range rng.IntN(10) {
				sent[names[rng.IntN(len(names))]] = randomValue(rng, 0)
			}
			for name, value := range sent {
				switch value.(type) {
				case nil:
				case []any, map[string]any:
					text, err := stdjson.Marshal(value)
					require.NoError(t, err)
					row[name] = stdjson.RawMessage(text)
				default:
					row[name] = value
				}
			}
			require.NoError(t, w.Encode(sent))
			want = append(want, row)
		}
		f, b, err := ReadAll(body.Bytes(), Options{Format: JSON})
		require.NoError(t, err)
		require.Equal(t, want, b.ToRows())
		var encoder json.Encoder
		encoder.Reset(b)
		for row := range b.Rows {
			require.Equal(t, json.AppendRow(nil, b, row), encoder.AppendRow(nil, row))
		}
		require.Equal(t, json.AppendRow(nil, column.FromRows(want[0]), 0), json.AppendMap(nil, want[0]))
		f.Release()

		damaged := body.Bytes()
		damaged[rng.IntN(len(damaged))] = "\"\\,:{}x0 \n"[rng.IntN(10)]
		valid := true
		for in := stdjson.NewDecoder(bytes.NewReader(damaged)); valid; {
			var object map[string]stdjson.RawMessage
			err := in.Decode(&object)
			if errors.Is(err, io.EOF) {
				break
			}
			valid = err == nil
		}
		f, err = Open(bytes.NewReader(damaged), int64(len(damaged)), Options{Format: JSON})
		require.NoError(t, err)
		require.Equal(t, valid, f.Each(func(*column.Batch) error { return nil }) == nil, "%s", damaged)
	}
}

func TestCSVAgreesWithTheStandardLibraryFromRequestToRequest(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for request := range 40 {
		records, rows := [][]string{{"id"}}, 1+rng.IntN(300)
		if request == 30 {
			rows = 33_000 // too many to keep from the survey
		}
		want, makers := make([]column.Row, rows), make([]func() any, 3+rng.IntN(4))
		for i := range makers {
			records[0] = append(records[0], fmt.Sprint("c", i))
			makers[i] = []func() any{
				func() any { return "x" + randomText(rng) },
				func() any { return rng.Int64() >> rng.IntN(64) },
				func() any { return float64(rng.IntN(1e9)) + 0.25 },
				func() any { return rng.IntN(2) == 0 },
			}[rng.IntN(4)]
		}
		filled := 1 + rng.IntN(10)
		for row := range want {
			record := []string{fmt.Sprint(row)}
			want[row] = column.Row{"id": int64(row)}
			for i, value := range makers {
				if record = append(record, ""); rng.IntN(10) < filled {
					x := value()
					want[row][records[0][i+1]], record[i+1] = x, string(column.FromRows(column.Row{"x": x}).Columns[0].AppendText(nil, 0))
				}
			}
			records = append(records, record)
		}
		var body bytes.Buffer
		require.NoError(t, stdcsv.NewWriter(&body).WriteAll(records))
		f, b, err := ReadAll(body.Bytes(), Options{Format: CSV})
		require.NoError(t, err)
		clear(body.Bytes()) // the rows share none of it
		require.Equal(t, want, b.ToRows())
		f.Release()
	}
}

func BenchmarkReadAll(b *testing.B) {
	const rows = 1000
	clicks, logs, rng := workload.New(1), workload.NewLogs(1, 0), rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		name   string
		format Format
		body   func() []byte
	}{
		{"JSON", JSON, func() []byte { return asJSON(clicks.Batch(rows)) }},
		{"CSV", CSV, func() []byte { return asCSV(clicks.Batch(rows)) }},
		{"logs", JSON, func() []byte { return asJSON(logs.Batch(rows)) }},
		{"sparse", JSON, func() []byte { return asJSON(workload.Sparse(clicks.Batch(rows), rng)) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			bodies := [][]byte{c.body(), c.body(), c.body(), c.body(), c.body(), c.body(), c.body(), c.body()}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				f, _, err := ReadAll(bodies[i%len(bodies)], Options{Format: c.format})
				require.NoError(b, err)
				f.Release()
			}
		})
	}
}
