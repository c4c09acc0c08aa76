package script

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	lua "github.com/yuin/gopher-lua"

	"github.com/hotfootdb/hotfoot/column"
)

var moment = time.Date(2031, 3, 4, 5, 6, 7, 891234000, time.UTC)

// fixture is a script of one function, and what it did on the side.
type fixture struct {
	*Script
	failed atomic.Int64
	log    bytes.Buffer
	stats  []string
}

func (f *fixture) Count(key string, n int64, tags []string)       { f.stat("count", key, n, tags) }
func (f *fixture) Gauge(key string, x float64, tags []string)     { f.stat("gauge", key, x, tags) }
func (f *fixture) Histogram(key string, x float64, tags []string) { f.stat("histogram", key, x, tags) }
func (f *fixture) stat(parts ...any)                              { f.stats = append(f.stats, fmt.Sprintln(parts...)) }

func mainOf(body string) string {
	return "local json = require('json') function main(row) " + body + "\nend"
}

func load(t testing.TB, body string) *fixture {
	t.Helper()
	f := &fixture{}
	var err error
	f.Script, err = Compile("test", mainOf(body), Main, Env{
		Log: slog.New(slog.NewTextHandler(&f.log, nil)), Stats: f,
		Failed: func(_ string, rows int) { f.failed.Add(int64(rows)) },
	})
	require.NoError(t, err)
	return f
}

// eval runs a function's body on a row and returns its result as JSON.
func eval(t testing.TB, body string, row column.Row) (string, error) {
	t.Helper()
	vm, err := load(t, body).Acquire()
	require.NoError(t, err)
	defer vm.Release()
	result, err := vm.Call(t.Context(), vm.Func(Main), vm.Row(column.FromRows(row), 0))
	if err != nil {
		return "", err
	}
	text, err := vm.AppendJSON(nil, result)
	return string(text), err
}

func TestRowAsTalariaScriptsUseIt(t *testing.T) {
	row := column.Row{
		"s": "a", "n": int32(0), "f": 1.5, "b": false, "t": moment, "j": json.RawMessage(`{"k":[1]}`),
		"id": int64(math.MaxInt64), "id_str": "9223372036854775807",
	}
	for body, want := range map[string]string{
		`return {row.s, row["n"], row.F, row.b, row.none == nil, #row}`:                 `["a",0,1.5,false,true,8]`,
		`local keys = "" for k, v in row() do keys = keys .. k .. " " end return keys`:  `"b f id id_str j n s t "`,
		`return {row.t:Unix(), row.t:UnixNano(), row.t:Month(), row.t:Date()}`:          `[1930367167,1930367167891234000,3,2031,3,4]`,
		`return row.t:AddDate(0, 0, 1):Truncate(3600e9):Format("2006-01-02T15:04")`:     `"2031-03-05T05:00"`,
		`return {row.t == row.t, row.t < row.t:Add(1), tostring(row.t)}`:                `[true,true,"2031-03-04 05:06:07.891234 +0000 UTC"]`,
		`return {row.t:sub(1, 10), string.match(row.t, "T(%d+)"), "at " .. row.t}`:      `["2031-03-04","05","at 2031-03-04T05:06:07.891234Z"]`,
		`return json.decode(row.j).k[1]`:                                                `1`,
		`return {row.j, tostring(row.j)}`:                                               `[{"k":[1]},"{\"k\":[1]}"]`,
		`return {type(row.id), row.id, row.id_str, row.id .. "", row.id / 2^62}`:        `["string",9223372036854775807,"9223372036854775807","9223372036854775807",2]`,
		`return string.format("%d %x", row.id, row.id)`:                                 `"9223372036854775807 7fffffffffffffff"`,
		`row.s = nil row.new = 1 row.N = 2 return {row.s == nil, row.new, row.n, #row}`: `[true,1,2,8]`,
		`row.id_str = nil return row`:                                                   `{"b":false,"f":1.5,"id":9223372036854775807,"j":{"k":[1]},"n":0,"s":"a","t":"2031-03-04T05:06:07.891234Z"}`,
		`return {json.encode({}), json.decode("{")}`:                                    `["[]",null,"not JSON: unexpected end of JSON input"]`,
		`return os.date("!*t", row.t:Unix())`:                                           `{"day":4,"hour":5,"isdst":false,"min":6,"month":3,"sec":7,"wday":3,"yday":63,"year":2031}`,
	} {
		got, err := eval(t, body, row)
		require.NoError(t, err, body)
		require.Equal(t, want, got, body)
	}
}

func TestJSONComesBackAsItWas(t *testing.T) {
	vm, err := load(t, "").Acquire()
	require.NoError(t, err)
	for _, text := range []string{
		`null`, `{}`, `[]`, `{"a":null,"b":{},"c":[null,1,null]}`, `"é\n\"\\"`, `[0.1,-7,1e+300]`,
		`{"id":9007199254740993,"id_str":"9007199254740993","wide":-123456789012345678901234567890}`,
	} {
		v, err := vm.FromJSON([]byte(text))
		require.NoError(t, err)
		got, err := vm.AppendJSON(nil, v)
		require.NoError(t, err)
		require.Equal(t, text, string(got))
	}
	for _, body := range []string{`return {1, a = 2}`, `return {[0] = 1}`, `return 0/0`, `return print`} {
		_, err := eval(t, body, column.Row{})
		require.ErrorContains(t, err, "cannot encode", body)
	}
}

func TestComputedResultsByType(t *testing.T) {
	in := column.FromRows(column.Row{"id": int64(1<<53 + 1), "t": moment})
	for _, c := range []struct {
		typ  column.Type
		expr string
		want any // nil: it fails
	}{
		{column.Int64, "row.id", int64(1<<53 + 1)}, {column.Int64, "-2.9", int64(-2)}, {column.Int64, "2^63", nil},
		{column.Int64, "0/0", nil}, {column.Int32, "7", int32(7)}, {column.Int32, "2^31", nil}, {column.Int32, "true", nil},
		{column.Float64, "0.1", 0.1}, {column.Bool, "false", false}, {column.Bool, "1", nil},
		{column.String, "''", ""}, {column.String, "12", "12"}, {column.String, `'\255'`, `\xff`}, {column.String, "{}", nil},
		{column.Timestamp, "row.t", moment}, {column.Timestamp, "row.t:Unix()", moment.Truncate(time.Second)},
		{column.Timestamp, "row.t:UnixMilli()", nil},
		{column.JSON, "json.encode({id = row.id})", json.RawMessage(`{"id":9007199254740993}`)},
		{column.JSON, "{1}", json.RawMessage(`[1]`)}, {column.JSON, "'{'", nil},
	} {
		f := load(t, "return "+c.expr)
		out, failed, err := Columns{f.Column("x", c.typ)}.Compute(t.Context(), in, nil)
		require.NoError(t, err)
		require.NoError(t, out.Column("x").Check())
		require.Equal(t, c.want, out.Row(0)["x"], c.expr)
		require.Equal(t, c.want == nil, f.failed.Load() == 1, c.expr)
		require.EqualValues(t, f.failed.Load(), failed)
	}
}

func TestComputedValueReplacesWhatWasSentEvenWithNull(t *testing.T) {
	rows := []column.Row{{"x": int64(1)}, {"X": "2"}, {"x": int64(3), "skip": true}, {"x": int64(4), "fail": true}}
	in := column.FromRows(rows...)
	double := load(t, `if row.fail then error("no") elseif not row.skip then return row.x * 2 end`)
	columns := Columns{double.Column("x", column.Int64), load(t, "return row.x").Column("was", column.Int32)}
	out, failed, err := columns.Compute(t.Context(), in, nil)
	require.Equal(t, 1, failed)
	require.NoError(t, err)
	require.Equal(t, []column.Row{
		{"x": int64(2), "was": int32(1)}, {"x": int64(4), "was": int32(2)},
		{"skip": true, "was": int32(3)}, {"fail": true, "was": int32(4)},
	}, out.ToRows())
	require.Equal(t, rows, in.ToRows())
	require.EqualValues(t, 1, double.failed.Load())
	require.Contains(t, double.log.String(), `script=test rows=1 error="line:1: no"`)

	out, _, err = columns.Compute(t.Context(), in, column.Schema{{Name: "x", Type: column.String}, {Name: "WAS", Type: column.Int32}})
	require.NoError(t, err)
	require.Equal(t, column.Row{"x": int64(1), "was": int32(1)}, out.Row(0), "only declared names and types are computed")
}

func TestSiblingHidesNothingFromAScript(t *testing.T) {
	stored := column.FromRows(column.Row{"level": int64(30)}, column.Row{"level__string": "info", "level__2": int64(5)}, column.Row{"n__bool": true})
	for body, want := range map[string][]string{
		`return tostring(row.LEVEL)`:              {"30", "info", "nil"},
		`return json.encode(row)`:                 {`{"level":30}`, `{"level":"info","level__2":5}`, `{"n__bool":true}`},
		`row.level = nil return json.encode(row)`: {`{}`, `{}`, `{"n__bool":true}`},
	} {
		got, err := load(t, body).Names(t.Context(), stored)
		require.NoError(t, err)
		require.Equal(t, want, got, body)
	}
}

func TestComputedColumnReplacesRepeatsAndSiblingsInASparseBatch(t *testing.T) {
	var sent column.Merger
	for _, row := range []column.Row{
		{"email": "ana@a.example", "EMAIL": "ana@b.example"}, {"email": int64(7)}, {"email__string": "bo@c.example"}, {"email__2": "cy"}, {}, {}, {}, {"n": int64(1)},
	} {
		sent.Add(column.FromRows(row))
	}
	require.True(t, sent.Batch().Columns[0].Sparse)
	mask := load(t, `return row.email and row.email:match("@.*")`)
	out, failed, err := Columns{mask.Column("email", column.String)}.Compute(t.Context(), sent.Batch(), nil)
	require.NoError(t, err)
	require.Equal(t, []column.Row{{"email": "@a.example"}, {}, {"email": "@c.example"}, {}, {}, {}, {}, {"n": int64(1)}}, out.ToRows())
	require.Equal(t, 1, failed)
}

func TestBuiltInColumns(t *testing.T) {
	columns, before := Columns{Identifier("id"), Timestamp("at")}, time.Now().Truncate(time.Second)
	seen := map[any]bool{}
	for range 3 {
		out, _, err := columns.Compute(t.Context(), &column.Batch{Rows: 100}, nil)
		require.NoError(t, err)
		for _, row := range out.ToRows() {
			require.Regexp(t, "^[0-9a-f]{32}$", row["id"])
			require.WithinRange(t, row["at"].(time.Time), before, time.Now())
			seen[row["id"]] = true
		}
	}
	require.Len(t, seen, 300)
}

func TestFilterLetsNoRowThroughOnWhichItFails(t *testing.T) {
	f := load(t, `if row.age ~= 0 then return row.age >= 18 end`)
	kept, undecided, err := f.Filter(t.Context(), column.FromRows(
		column.Row{"age": int32(30)}, column.Row{"age": int32(3)}, column.Row{"age": int32(0)}, column.Row{"name": "ageless"}, column.Row{"age": "old"}))
	require.NoError(t, err)
	require.Equal(t, []column.Row{{"age": int32(30)}}, kept.ToRows())
	require.Equal(t, []column.BadRow{{Row: 4, Reason: "script test: line:1: attempt to compare number with string"}}, undecided)
	require.EqualValues(t, 2, f.failed.Load())
}

func TestFilterTellsAFailureOnANullFromAnyOther(t *testing.T) {
	for expr, onNull := range map[string]bool{
		`row.none + 1`: true, `-row.none`: true, `#row.none`: true, `row.none:lower()`: true, `row.none.x`: true, `row.none .. "a"`: true,
		`math.floor(row.none)`: true, `string.find(row.none, "a")`: true, `("%d"):format(row.none)`: true, `tonumber(row.none) > 1`: true,
		`json.decode(row.none).x`: true, `json.decode("{}").age > 1`: true, `row.t:Before(row.none)`: true,
		`misspelt.x`: false, `tonumber(row.s) > 1`: false, `row.none or row.s > 1`: false, `row.none or error("no")`: false,
		`json.decode(row.s).x`: false, `row.none or ("x"):rep(1e9)`: false,
	} {
		f := load(t, "return "+expr)
		kept, undecided, err := f.Filter(t.Context(), column.FromRows(column.Row{"s": "text", "t": moment}))
		require.NoError(t, err)
		require.Zero(t, kept.Rows, expr)
		require.Equal(t, onNull, len(undecided) == 0, "%s: %v", expr, undecided)
		require.EqualValues(t, 1, f.failed.Load(), expr)
	}
}

const nameByDay = `
	local d = os.date("!*t", row.time / 1000)
	return string.format("year=%d/month=%02d/day=%d/ns=%s/data.orc", d.year, d.month, d.day, row.event)`

func TestNamesSeeMillisecondsAndAreEmptyOnFailure(t *testing.T) {
	f := load(t, nameByDay)
	names, err := f.Names(t.Context(), column.FromRows(
		column.Row{"event": "a", "time": moment}, column.Row{"event": "b"}, column.Row{"event": "c", "time": int64(0)}))
	require.NoError(t, err)
	require.Equal(t, []string{"year=2031/month=03/day=4/ns=a/data.orc", "", "year=1970/month=01/day=1/ns=c/data.orc"}, names)
	require.EqualValues(t, 1, f.failed.Load())
}

func TestLogAndStats(t *testing.T) {
	f := load(t, `
		local log, stats = require("log"), require("stats")
		log.debug("hidden") log.warning("careful") print("a", 1)
		stats.count("k", 2, {"t:v"}) stats.gauge("k:1|c\nx", 1.5, {"a,b"}) stats.histogram("k", 3)`)
	_, _, err := f.Filter(t.Context(), &column.Batch{Rows: 1})
	require.NoError(t, err)
	require.Regexp(t, `^\S+ level=WARN msg=careful script=test\n\S+ level=INFO msg="a 1" script=test\n$`, f.log.String())
	require.Equal(t, []string{"count k 2 [t:v]\n", "gauge k_1_c_x 1.5 [a_b]\n", "histogram k 3 []\n"}, f.stats)
}

func TestScriptThatDoesNotLoadIsRefused(t *testing.T) {
	for source, want := range map[string]string{
		"function main(row)\nreturn = 1 end": `s: line:2: syntax error near "="`,
		"function main(row)":                 "s: at the end of the script: syntax error",
		"function other() end":               "s: the script defines no function main",
		"\nerror('early')":                   "s: line:2: early",
		"local net = require('net')":         `there is no module "net"`,
		"goto done ::done::":                 "line:1: Lua 5.1 has no goto",
		"\x7fELF\x02":                        "Go plugin",
		"return " + string(bytes.Repeat([]byte("not "), 5000)) + "x": "nests more than",
		"t = {" + string(bytes.Repeat([]byte("1,"), 25_001)) + "}":   "line:1: a table is written with more than 25000 items",
	} {
		_, err := Compile("s", source, Main, Env{})
		require.ErrorContains(t, err, want)
	}
	_, err := Compile("s", "\ufeff-- saved on Windows\r\nfunction main(row)\r\nend\r\n", Main, Env{})
	require.NoError(t, err)
}

func TestUpdateWhileInUseKeepsTheLastGoodSource(t *testing.T) {
	f, b := load(t, `seen = row.x return "0"`), &column.Batch{Rows: 50}
	var users sync.WaitGroup
	for range 4 {
		users.Go(func() {
			for range 20 {
				if names, err := f.Names(t.Context(), b); err != nil || names[0] == "" || names[0] != names[49] {
					t.Error(names, err)
				}
			}
		})
	}
	for version := range 10 {
		require.NoError(t, f.Update(mainOf(fmt.Sprintf(`seen = row.x return "%d"`, version))))
		require.Error(t, f.Update("function main("))
	}
	users.Wait()
	names, err := f.Names(t.Context(), b)
	require.NoError(t, err)
	require.Equal(t, "9", names[0])
}

func TestCancelledCallIsAnErrorAndNoFailure(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	f := load(t, "while true do end")
	_, _, err := f.Filter(ctx, &column.Batch{Rows: 5})
	require.ErrorIs(t, err, context.Canceled)
	require.Zero(t, f.failed.Load())
}

func TestPanicInAGoFunctionIsAnError(t *testing.T) {
	vm, err := load(t, "return row()").Acquire()
	require.NoError(t, err)
	require.Nil(t, vm.Func("print"))
	_, err = vm.Call(t.Context(), vm.Func(Main), vm.L.NewFunction(func(*lua.LState) int { panic("boom") }))
	require.EqualError(t, err, "boom")
}

func BenchmarkRows(b *testing.B) {
	rows := make([]column.Row, 1000)
	for i := range rows {
		rows[i] = column.Row{"event": fmt.Sprint("event.", i%50), "time": moment.UnixMilli() + int64(i), "amount": float64(i)}
	}
	batch := column.FromRows(rows...)
	names := func(s *Script) error { _, err := s.Names(b.Context(), batch); return err }
	for _, c := range []struct {
		name, body string
		run        func(*Script) error
	}{
		{"filter", "return row.amount > 500", func(s *Script) error { _, _, err := s.Filter(b.Context(), batch); return err }},
		{"name by date table", nameByDay, names},
		{"name by date text", `return os.date("!dt=%Y-%m-%d/", row.time / 1000) .. row.event .. ".orc"`, names},
		{"encode", "return json.encode(row)", func(s *Script) error {
			_, _, err := Columns{s.Column("x", column.JSON)}.Compute(b.Context(), batch, nil)
			return err
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			f := load(b, c.body)
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, c.run(f.Script))
			}
			require.Zero(b, f.failed.Load())
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*batch.Rows), "ns/row")
		})
	}
}
