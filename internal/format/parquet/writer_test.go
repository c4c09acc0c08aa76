package parquet

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/bench/workload"
	"github.com/hotfootdb/hotfoot/column"
)

var allTypes = column.Schema{
	{Name: "z text", Type: column.String}, {Name: "a.b", Type: column.Int32}, {Name: "Big", Type: column.Int64},
	{Name: "ok", Type: column.Bool}, {Name: "größe", Type: column.Float64}, {Name: "at", Type: column.Timestamp},
	{Name: "doc", Type: column.JSON},
}

// randomBatch gives each column a share of nulls and a spread of values of its own, so as to reach every encoding.
func randomBatch(rng *rand.Rand, rows int) *column.Batch {
	b := column.NewBatch(allTypes)
	b.Rows = rows
	for i := range b.Columns {
		v := &b.Columns[i].Vector
		nulls := []float64{0, 0, 0.01, 0.5, 0.97, 0.99, 1}[rng.IntN(7)]
		distinct := []uint64{1, 3, 300, 1 << 20, math.MaxUint64}[rng.IntN(5)]
		scatter := []uint64{1, 0x9e3779b97f4a7c15}[rng.IntN(2)]
		for range rows {
			switch x := rng.Uint64N(distinct) * scatter; {
			case rng.Float64() < nulls:
				v.AppendNulls(1)
			case v.Type == column.String:
				v.AppendString(strings.Repeat(fmt.Sprintf("%xé", x), int(x%4*(x%5))))
			case v.Type == column.JSON:
				v.AppendString(fmt.Sprintf(`{"n":%d}`, x))
			case v.Type == column.Float64:
				v.AppendFloat(math.Float64frombits(x))
			case v.Type == column.Bool:
				v.AppendBool(x%2 == 1)
			case v.Type == column.Int32:
				v.AppendInt(int64(int32(x)))
			case v.Type == column.Timestamp:
				v.AppendInt(int64(x) % column.MaxTimestamp)
			default:
				v.AppendInt(int64(x))
			}
		}
	}
	return b
}

func writeGroups(t testing.TB, groups ...*column.Batch) []byte {
	var buf bytes.Buffer
	w := NewWriter(&buf, groups[0].Schema())
	for _, b := range groups {
		require.NoError(t, w.WriteGroup(b))
	}
	require.NoError(t, w.Close())
	return buf.Bytes()
}

func openFile(t testing.TB, data []byte) *File {
	f, err := OpenFile(bytes.NewReader(data), int64(len(data)))
	require.NoError(t, err)
	return f
}

// requireSame compares values bit for bit, and the zeros under nulls.
func requireSame(t testing.TB, want, got *column.Vector) {
	t.Helper()
	require.NoError(t, got.Check())
	require.Equal(t, want.Type, got.Type)
	require.Equal(t, want.Len(), got.Len())
	for row := range want.Len() {
		same := want.IsNull(row) == got.IsNull(row)
		switch {
		case want.Type.IsText():
			same = same && (want.IsNull(row) || bytes.Equal(want.Bytes(row), got.Bytes(row)))
		case want.Type == column.Float64:
			same = same && math.Float64bits(want.Floats[row]) == math.Float64bits(got.Floats[row])
		default:
			same = same && want.Ints[row] == got.Ints[row]
		}
		if !same {
			t.Fatalf("%s row %d: want %v, got %v", want.Type, row, want.Value(row), got.Value(row))
		}
	}
}

func requireEnclosed(t testing.TB, v *column.Vector, s column.Stats) {
	t.Helper()
	values, nan := false, false
	for row := range v.Len() {
		var x column.Scalar
		switch {
		case v.IsNull(row):
			continue
		case v.Type.IsText():
			x.Bytes = v.Bytes(row)
		case v.Type == column.Float64:
			x.Float = v.Floats[row]
		default:
			x.Int = v.Ints[row]
		}
		values, nan = true, nan || math.IsNaN(x.Float)
		if s.Bounded && (s.Min.Compare(x) > 0 || s.Max.Compare(x) < 0) {
			t.Fatalf("%v is not within %v and %v", x, s.Min, s.Max)
		}
	}
	require.Equal(t, []bool{v.HasNulls(), values, values && !nan}, []bool{s.Nulls, s.Values, s.Bounded})
	require.True(t, utf8.Valid(s.Min.Bytes) && utf8.Valid(s.Max.Bytes))
}

// idBatch has ids that start alike, ids in hex, and among each a few that are not so.
func idBatch(rng *rand.Rand, rows int) *column.Batch {
	b := &column.Batch{Rows: rows}
	for _, form := range []string{"user-%d", "%016x", "cus_%016x", "%032x", "%X", "%020d"} {
		for _, strays := range []float64{0, 0.0002, 0.02} {
			c := column.Column{Name: fmt.Sprint(form, strays), Vector: column.Vector{Type: column.String}}
			for range rows {
				text := fmt.Appendf(nil, form, rng.Uint64())
				switch x := rng.Float64(); {
				case x < strays/3:
					c.AppendNulls(1)
					continue
				case x < strays*2/3:
					text = text[:rng.IntN(len(text))]
				case x < strays:
					text[rng.IntN(len(text))] = "/:`gAF\x00\x10p"[rng.IntN(9)]
				}
				c.AppendBytes(text)
			}
			b.Columns = append(b.Columns, c)
		}
	}
	return b
}

func TestIDsReadBackExactly(t *testing.T) {
	for _, rows := range []int{70, 1024, 9000} {
		b := idBatch(rand.New(rand.NewPCG(1, 2)), rows)
		data := writeGroups(t, b)
		f := openFile(t, data)
		for i := range b.Columns {
			var got column.Column
			require.NoError(t, f.Read(bytes.NewReader(data), 0, i, &got))
			requireSame(t, &b.Columns[i].Vector, &got.Vector)
		}
	}
}

func TestScatteredValuesReadBackExactly(t *testing.T) {
	b := scatteredBatch()
	data := writeGroups(t, b)
	require.Less(t, len(data), 10*b.Rows)
	f := openFile(t, data)
	for i := range b.Columns {
		var got column.Column
		require.NoError(t, f.Read(bytes.NewReader(data), 0, i, &got))
		requireSame(t, &b.Columns[i].Vector, new(got.Window(0, b.Rows, new(column.Vector))))
	}
}

// scatteredBatch has the clickstream's keys, and two sparse columns for each of its others.
func scatteredBatch() *column.Batch {
	b := workload.Sparse(workload.New(1).Batch(8000), rand.New(rand.NewPCG(1, 2)))
	b.Columns = b.Columns[:22]
	return b
}

func TestOnlyHexDigitsGetTheHexCode(t *testing.T) {
	for c := range 256 {
		block := bytes.Repeat([]byte("0123456789abcdef"), 16)
		block[c] = byte(c)
		_, ok := appendHexCode(nil, block)
		require.Equal(t, strings.IndexByte("0123456789abcdef", byte(c)) >= 0, ok, c)
	}
}

func TestGroupsReadBackExactly(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	var groups []*column.Batch
	for rows := 1; rows < 70; rows++ {
		groups = append(groups, randomBatch(rng, rows))
	}
	for _, rows := range []int{129, 130, 257, 1000, 1000, 1000, sampleValues, sampleValues + 1, 5000, 5001, pageValues + 77} {
		groups = append(groups, randomBatch(rng, rows))
	}
	data := writeGroups(t, groups...)
	require.True(t, bytes.Equal(data, writeGroups(t, groups...)), "the same rows give the same bytes")

	f := openFile(t, data)
	require.Equal(t, allTypes, f.Schema())
	require.Equal(t, len(groups), f.Groups())
	var read column.Column
	for g, b := range groups {
		require.Equal(t, b.Rows, f.Rows(g))
		for i := range b.Columns {
			require.NoError(t, f.Read(bytes.NewReader(data), g, i, &read))
			got := read.Window(0, b.Rows, new(column.Vector))
			requireSame(t, &b.Columns[i].Vector, &got)
			requireEnclosed(t, &got, f.Stats(g, i))
		}
	}
}

func texts(values ...string) *column.Batch {
	b := column.NewBatch(column.Schema{{Name: "s", Type: column.String}})
	for _, s := range values {
		b.Columns[0].AppendString(s)
	}
	b.Rows = len(values)
	return b
}

func TestZerosAreNotNulls(t *testing.T) {
	var rows []column.Row
	for i := range 130 {
		rows = append(rows, []column.Row{{"a": int64(0), "b": false, "c": "", "d": 0.0}, {}, {"a": int64(1), "c": "3"}}[i%3])
	}
	got, err := readRows(writeGroups(t, column.FromRows(rows...)))
	require.NoError(t, err)
	require.Equal(t, rows, got.ToRows())
}

func TestBoundsOfLongTextAreShortAndEncloseIt(t *testing.T) {
	long := func(s string) string { return strings.Repeat(s, 2*boundBytes) }
	for _, s := range []string{"", long("a"), "a" + long("é"), "a" + long("\U0010FFFF"), long("\x7f"), "a" + long("\uD7FF")} {
		b := texts(s)
		stats := openFile(t, writeGroups(t, b)).Stats(0, 0)
		requireEnclosed(t, &b.Columns[0].Vector, stats)
		require.LessOrEqual(t, len(stats.Max.Bytes), boundBytes+1)
	}
	require.False(t, openFile(t, writeGroups(t, texts(long("\U0010FFFF")))).Stats(0, 0).Bounded, "no shorter text is greater")
}

func TestFloatBounds(t *testing.T) {
	stats := func(values ...float64) column.Stats {
		v := column.Vector{Type: column.Float64, Floats: values}
		return openFile(t, writeGroups(t, &column.Batch{Rows: len(values), Columns: []column.Column{{Name: "x", Vector: v}}})).Stats(0, 0)
	}
	require.False(t, stats(math.NaN(), 1).Bounded)
	require.False(t, stats(1, 1, 1, 1, 1, math.NaN()).Bounded)
	require.True(t, math.Signbit(stats(0, 1).Min.Float))
	require.False(t, math.Signbit(stats(-1, math.Copysign(0, -1)).Max.Float))
}

func TestSharedTextIsNotWrittenOutForEachRow(t *testing.T) {
	b := texts(strings.Repeat("x", 100_000))
	v := &b.Columns[0].Vector
	for i := range 2 * sampleValues { // what comes first looks like unique ids
		v.AppendString(fmt.Sprint(i))
	}
	for range 1000 {
		v.AppendCode(0)
	}
	b.Rows = v.Len()
	data := writeGroups(t, b)
	var got column.Column
	require.NoError(t, openFile(t, data).Read(bytes.NewReader(data), 0, 0, &got))
	require.Equal(t, 2*sampleValues+1, got.Dict.Len())
	requireSame(t, v, &got.Vector)
}

func TestWriteBoundsItsRowGroups(t *testing.T) {
	var buf bytes.Buffer
	b := column.NewBatch(allTypes[2:3])
	b.Rows, b.Columns[0].Ints = groupRows+5, make([]int64, groupRows+5)
	w := NewWriter(&buf, b.Schema())
	require.NoError(t, errors.Join(w.Write(b), w.Close()))
	require.Equal(t, []int{groupRows, 5}, openFile(t, buf.Bytes()).rows)

	buf.Reset()
	b = texts(strings.Repeat("x", groupBytes/8))
	w = NewWriter(&buf, b.Schema())
	for range 9 {
		require.NoError(t, w.Write(b))
	}
	require.NoError(t, w.Close())
	require.Equal(t, []int{8, 1}, openFile(t, buf.Bytes()).rows)

	buf.Reset()
	large := texts()
	for range 10 {
		large.Append(b)
	}
	w = NewWriter(&buf, b.Schema())
	require.NoError(t, errors.Join(w.Write(texts("first")), w.Write(large), w.Close()))
	require.Equal(t, []int{1, 5, 5}, openFile(t, buf.Bytes()).rows)
}

// fullDisk fails once, at the write that it counts down to.
type fullDisk struct{ writes int }

func (d *fullDisk) Write(b []byte) (int, error) {
	if d.writes--; d.writes == -1 {
		return 0, syscall.ENOSPC
	}
	return len(b), nil
}

func TestCloseReportsAnyEarlierFailure(t *testing.T) {
	b := randomBatch(rand.New(rand.NewPCG(1, 1)), 10)
	for writes := range len(allTypes) + 2 {
		w := NewWriter(&fullDisk{writes}, allTypes)
		_ = w.WriteGroup(b)
		require.ErrorIs(t, w.Close(), syscall.ENOSPC)
	}
	w := NewWriter(io.Discard, allTypes[2:3])
	require.ErrorContains(t, w.Write(texts("x")), `column "Big": got 1 rows of string, want 1 of int64`)
	require.Error(t, w.Close())

	w = NewWriter(io.Discard, allTypes)
	require.NoError(t, w.Close())
	require.ErrorIs(t, w.Write(b), errClosed)
	require.ErrorIs(t, w.Close(), errClosed)
}

type countedReader struct {
	io.ReaderAt
	calls int
}

func (r *countedReader) ReadAt(b []byte, offset int64) (int, error) {
	r.calls++
	return r.ReaderAt.ReadAt(b, offset)
}

func TestConcurrentReadsTakeOneCallForEachChunk(t *testing.T) {
	for _, b := range []*column.Batch{segment(10_000)[0], longText(250)[0]} {
		data := writeGroups(t, b)
		f := openFile(t, data)
		got, errs, readers := make([]column.Column, len(b.Columns)), make([]error, len(b.Columns)), make([]countedReader, len(b.Columns))
		var all sync.WaitGroup
		for i := range got {
			readers[i].ReaderAt = bytes.NewReader(data)
			all.Go(func() { errs[i] = f.Read(&readers[i], 0, i, &got[i]) })
		}
		all.Wait()
		require.NoError(t, errors.Join(errs...))
		for i := range got {
			requireSame(t, &b.Columns[i].Vector, &got[i].Vector)
			require.Equal(t, 1, readers[i].calls)
		}
	}
}

func TestClickstreamIsSmallAndKeepsItsDictionaries(t *testing.T) {
	b := segment(segmentGroupRows)[0]
	data := writeGroups(t, b)
	require.Less(t, len(data), 31*b.Rows)
	var city column.Column
	require.NoError(t, openFile(t, data).Read(bytes.NewReader(data), 0, b.Schema().Index("city"), &city))
	require.Equal(t, 500, city.Dict.Len())
}

func TestDistinctKeepsEveryValueAndLeavesItsInputAlone(t *testing.T) {
	for _, distinct := range []int{7, 9000} {
		v := column.Vector{Type: column.String}
		for i := range 9000 {
			v.AppendString(fmt.Sprintf("%040d", i%distinct))
			v.AppendNulls(i % 2)
		}
		want := column.Vector{Type: column.String}
		want.Append(&v)
		got := Distinct(v)
		require.Equal(t, distinct, got.Dict.Len())
		requireSame(t, &want, &got)
		requireSame(t, &want, &v)
	}
}
