//go:build integration

package parquet

import (
	"bytes"
	"encoding/csv"
	stdjson "encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/bench/workload"
	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format/json"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

// seen is a file as pyarrow reads it.
type seen struct {
	Columns []struct {
		Name, Arrow string
		Type        column.Type
		Values      []any
	}
	Metadata map[string]string
}

func pyarrowRead(t *testing.T, paths ...string) []seen {
	d := stdjson.NewDecoder(bytes.NewReader(testenv.Python(t, "testdata/oracle.py", append([]string{"read"}, paths...)...)))
	d.UseNumber()
	files := make([]seen, len(paths))
	for i := range files {
		require.NoError(t, d.Decode(&files[i]))
	}
	return files
}

// sameJSON compares integers by their digits, and other numbers by value.
func sameJSON(want, got any) bool {
	switch want := want.(type) {
	case stdjson.Number:
		got, _ := got.(stdjson.Number)
		x, _ := want.Float64()
		y, err := got.Float64()
		return want == got || err == nil && x == y && bytes.ContainsAny([]byte(want), ".e")
	case []any:
		got, ok := got.([]any)
		return ok && slices.EqualFunc(want, got, sameJSON)
	case map[string]any:
		got, ok := got.(map[string]any)
		for key, x := range want {
			y, has := got[key]
			ok = ok && has && sameJSON(x, y)
		}
		return ok && len(want) == len(got)
	}
	return want == got
}

func requireSeen(t *testing.T, want seen, got *column.Batch) {
	require.Len(t, got.Columns, len(want.Columns))
	for i, c := range want.Columns {
		v := &got.Columns[i]
		require.Equal(t, column.Field{Name: c.Name, Type: c.Type}, got.Schema()[i])
		require.Equal(t, len(c.Values), v.Len(), c.Name)
		text := []byte("[null")
		for row := range v.Len() {
			text = json.AppendValue(append(text, ','), &v.Vector, row)
		}
		var values []any
		d := stdjson.NewDecoder(bytes.NewReader(append(text, ']')))
		d.UseNumber()
		require.NoError(t, d.Decode(&values))
		for row, x := range values[1:] {
			if !sameJSON(c.Values[row], x) {
				t.Fatalf("%s row %d: pyarrow has %#v, we have %#v", c.Name, row, c.Values[row], x)
			}
		}
	}
}

func readPath(t *testing.T, path string) *column.Batch {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	b, err := readRows(data)
	require.NoError(t, err)
	return b
}

func TestForeignFilesReadAsPyarrowReadsThem(t *testing.T) {
	dir := t.TempDir()
	testenv.Python(t, "testdata/oracle.py", "write", dir)
	made, _ := filepath.Glob(filepath.Join(dir, "*.parquet"))
	samples, _ := filepath.Glob(filepath.Join(testenv.Data(t, "parquet"), "*.parquet"))
	require.Len(t, made, 12)
	require.GreaterOrEqual(t, len(samples), 33)
	// pyarrow's nanoseconds overflow in this one. It has a test of its own.
	paths := slices.DeleteFunc(append(made, samples...), func(p string) bool { return filepath.Base(p) == "int96_from_spark.parquet" })
	for i, want := range pyarrowRead(t, paths...) {
		t.Run(filepath.Base(paths[i]), func(t *testing.T) { requireSeen(t, want, readPath(t, paths[i])) })
	}
}

func TestSparkTimestampsBeyondNanoseconds(t *testing.T) {
	v := readPath(t, testenv.Data(t, "parquet/int96_from_spark.parquet")).Columns[0]
	require.Equal(t, []int64{1704141296123456, 1704070800000000, 253402225200000000, 1735599600000000, 0, 9089380393200000000}, v.Ints)
	require.Equal(t, []bool{false, false, false, false, true, false}, v.Nulls)
}

func TestDeltaSamplesMatchTheirExpectedValues(t *testing.T) {
	for _, name := range []string{"delta_binary_packed", "delta_byte_array"} {
		text, err := os.ReadFile(testenv.Data(t, "parquet/"+name+"_expect.csv"))
		require.NoError(t, err)
		want, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
		require.NoError(t, err)
		b := readPath(t, testenv.Data(t, "parquet/"+name+".parquet"))
		require.Equal(t, len(want)-1, b.Rows)
		for row, record := range want[1:] {
			got := make([]string, len(b.Columns))
			for i, c := range b.Columns {
				if !c.IsNull(row) {
					got[i] = string(c.AppendText(nil, row))
				}
			}
			require.Equal(t, record, got)
		}
	}
}

func TestPyarrowReadsWhatWeWrite(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	inputs := [][]*column.Batch{{column.NewBatch(allTypes)}, {workload.New(1).Batch(pageValues + 100)}, nil, {idBatch(rng, 9000)}, {scatteredBatch()}}
	for _, rows := range []int{1, 7, 130, 130, 130, 1000, 1000, 1000, 3000, 3000, 9000} {
		inputs[2] = append(inputs[2], randomBatch(rng, rows))
	}
	var paths []string
	for i, groups := range inputs {
		var buf bytes.Buffer
		w := NewWriter(&buf, groups[0].Schema())
		for _, b := range groups {
			require.NoError(t, w.WriteGroup(b))
		}
		w.SetMetadata("id", "old")
		w.SetMetadata("id", "new")
		require.NoError(t, w.Close())
		paths = append(paths, filepath.Join(t.TempDir(), strconv.Itoa(i)))
		require.NoError(t, os.WriteFile(paths[i], buf.Bytes(), 0o600))
	}
	files := pyarrowRead(t, paths...)
	for i, groups := range inputs {
		all := column.NewBatch(groups[0].Schema())
		for _, b := range groups {
			all.Append(b)
		}
		requireSeen(t, files[i], all)
		require.Equal(t, map[string]string{"id": "new"}, files[i].Metadata)
	}
	require.Equal(t, "timestamp[us, tz=UTC]", files[2].Columns[allTypes.Index("at")].Arrow)
}
