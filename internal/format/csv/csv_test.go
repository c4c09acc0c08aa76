package csv

import (
	"bytes"
	stdcsv "encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
)

var flags = Options{Syntax: Flags}

func opener(text string) func() (io.Reader, error) {
	return func() (io.Reader, error) { return strings.NewReader(text), nil }
}

func typesIn(table column.Schema) func(string) column.Type {
	return func(name string) column.Type {
		if at := table.Index(name); at >= 0 {
			return table[at].Type
		}
		return 0
	}
}

func read(text string, o Options, table ...column.Field) (rows []column.Row, l *Layout, err error) {
	if l, err = Survey(opener(text), o, typesIn(table)); err != nil {
		return nil, nil, err
	}
	for r := l.NewReader(strings.NewReader(text)); ; {
		b, err := r.Next()
		if errors.Is(err, io.EOF) {
			return rows, l, nil
		} else if err != nil {
			return nil, l, err
		}
		b = b.Slice(0, b.Rows)
		for i := 1; i < len(b.Columns); i++ {
			if b.Columns[i].Name == b.Columns[i-1].Name {
				b.Columns[i].Name += " again"
			}
		}
		rows = append(rows, b.ToRows()...)
	}
}

func at(text string) time.Time {
	t, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		panic(err)
	}
	return t
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := []column.Row{
		{"name": "Ann", "day": at("2024-03-04T00:00:00Z"), "sum": 1234.5, "ok": true},
		{"name": "Bob, \"Jr\"\nII", "day": at("2024-03-15T00:00:00Z"), "sum": -2.0},
	}
	const bob = "\"Bob, \"\"Jr\"\"\nII\""
	const clean = "name,day,sum,ok\nAnn,2024-03-04,1234.5,true\n" + bob + ",2024-03-15,-2,\n"
	for name, text := range map[string]string{
		"clean":            clean,
		"CRLF, unfinished": "name,day,sum,ok\r\nAnn,2024-03-04,1234.5,TRUE\r\n" + bob + ",2024-03-15,-2,",
		"CR":               "name,day,sum,ok\rAnn,2024-03-04,1.2345E+03,True\r" + bob + ",2024-03-15,−2,\r",
		"tabs":             "name\tday\tsum\tok\nAnn\t4 Mar 2024\t1,234.50\ttrue\n" + bob + "\t15-Mar-2024\t-2\t\n",
		"German":           "name;day;sum;ok\nAnn;04.03.2024;1.234,5;true\n" + bob + ";15.03.2024;-2;\n",
		"French":           "name;day;sum;ok\nAnn;04/03/2024;1\u202f234,5;true\n" + bob + ";15/03/2024;-2;\n",
		"American":         "name|day|sum|ok\nAnn|3/4/2024 12:00 AM|1234.5|true\n" + bob + "|3/15/2024|-2|\n",
		"Excel's hint":     "sep=,\n" + clean,
		"empty rows":       "\n\nname,day,sum,ok\n  \nAnn,2024-03-04,1234.5,true\n,,,\n" + bob + ",2024-03-15,-2,\n,,,\n\n",
		"title":            "Sales, by day\n" + clean,
		"comments":         "# Exported, \"by hand\n#\n\n# a, b, c, d\n" + clean,
		"group names":      "Who,,What,\n" + clean,
		"quoted title":     "\"Sales\" for March\n\n" + clean,
		"padded title":     "Sales,,,\nExported,2024-04-01,,\n,,,\n" + clean,
		"spaces":           "name, day, sum, ok\nAnn, 2024-03-04, 1234.5, true\n " + bob + ", 2024-03-15, -2, \n",
		"last delimiter":   "name ,day,sum,ok,\nAnn,2024-03-04, 1234.5 ,true,\n" + bob + ",2024-03-15,-2,,\n",
		"all quoted":       `"name","day","sum","ok"` + "\n" + `"Ann","2024/03/04","1234.5","true"` + "\n" + bob + `,"2024/03/15","-2",""`,
	} {
		rows, l, err := read(text, flags)
		require.NoError(t, err, name)
		require.Equal(t, want, rows, name)
		require.Empty(t, l.ambiguities, name)
	}
}

// columnOf reads values as one column of a file, and returns it with the file's ambiguities.
func columnOf(t *testing.T, o Options, table column.Schema, values ...string) ([]any, string) {
	text := "v,w\n"
	for _, value := range values {
		text += `"` + value + `",x` + "\n"
	}
	rows, l, err := read(text, o, table...)
	require.NoError(t, err)
	var got []any
	for _, row := range rows {
		got = append(got, row["v"])
	}
	return got, strings.Join(l.ambiguities, "\n")
}

func TestWhatOnlyLooksTypedStaysText(t *testing.T) {
	for _, values := range [][]string{
		{"00731", "10115"}, {"1", "98765432109876543211"}, {"+4915112345"}, {"1.5", "9007199254740993"}, {"1", "None"},
		{"192.168.100.200"}, {"123 456 789"}, {"12e45"}, {"NaN", "inf"}, {"1", "true"}, {"1."},
		{"2023-02-29"}, {"2024.1.2"}, {"2024-03-04T24:00"}, {"13/01/2024", "01/13/2024"}, {"-"},
	} {
		got, ambiguities := columnOf(t, flags, nil, values...)
		for i, value := range values {
			require.Equal(t, value, got[i])
		}
		require.Empty(t, ambiguities, values)
	}
}

func TestTypedValues(t *testing.T) {
	for text, want := range map[string]any{
		"-9223372036854775808": int64(math.MinInt64), ".5": 0.5, "1e5": 1e5, "1,234,567.25": 1234567.25,
		"2024-02-29 01:02:03.000004000": at("2024-02-29T01:02:03.000004Z"), "1969-12-31T23:59:59.5Z": at("1969-12-31T23:59:59.5Z"),
		"2024-03-04T05:30:00+05:30": at("2024-03-04T00:00:00Z"), "2024-03-04 00:00:00 -0100": at("2024-03-04T01:00:00Z"),
		"2024-03-04 00:00:00+00": at("2024-03-04T00:00:00Z"), "4 March 2024 1:30 pm": at("2024-03-04T13:30:00Z"),
	} {
		got, _ := columnOf(t, flags, nil, text)
		require.Equal(t, []any{want}, got, text)
	}
	got, _ := columnOf(t, flags, nil, "-inf", "1")
	require.Equal(t, []any{math.Inf(-1), 1.0}, got)
}

func TestAmbiguousValuesNameTheirFlag(t *testing.T) {
	for _, c := range []struct {
		text, flag string
		options    Options
		want       any
	}{
		{"03/04/2024", "--dates", Options{Dates: "dmy"}, at("2024-04-03T00:00:00Z")},
		{"03/04/2024", "--dates", Options{Dates: "mdy"}, at("2024-03-04T00:00:00Z")},
		{"1,234", "--decimal", Options{Decimal: "point"}, int64(1234)},
		{"1,234", "--decimal", Options{Decimal: "comma"}, 1.234},
		{"1,2", "--decimal", Options{Decimal: "comma"}, 1.2},
	} {
		got, ambiguities := columnOf(t, flags, nil, c.text)
		require.Equal(t, []any{c.text}, got)
		require.Contains(t, ambiguities, c.flag)
		require.Contains(t, ambiguities, c.text+`" on line 2`)
		got, ambiguities = columnOf(t, c.options, nil, c.text)
		require.Equal(t, []any{c.want}, got)
		require.Empty(t, ambiguities)
	}
	for text, cause := range map[string]string{
		"a;b\n1.234;x\n": "--decimal", "1,Ann\n2,Bob\n": "--columns", "a,n\nx,1\ny,2\nTotal,3\n": "line 4, looks like totals",
		"a,n\n,kg\nx,1\ny,2\n":           `line 2, with "kg", looks like names or units`,
		"a,n\nx,1\n\ufeffa,n\ny,2\n":     "line 3 repeats the header",
		"net, EUR;gross, EUR\n1,5;2,5\n": `both ';' and ',' split every row`, "Who,,What\nid,name,tag\n1,x,y\n2,x,z\n": "--header-line 2",
		"kind n\ntap 1\n": "separated by ' ': use --delimiter ' '", "city\nOslo\nK\xf6ln\n": "line 3 is not UTF-8: name the file's encoding, as with --encoding windows-1252",
	} {
		_, l, err := read(text, flags)
		require.NoError(t, err)
		require.Contains(t, strings.Join(l.ambiguities, ""), cause)
	}
}

func TestDatesWithDotsHaveOneOrder(t *testing.T) {
	const march4, april3 = "2024-03-04T00:00:00Z", "2024-04-03T00:00:00Z"
	for _, c := range []struct{ text, dates, want string }{
		{"v\n04.03.2024\n", "", march4}, {"v\n4.3.2024\n15.3.2024\n", "", march4}, {"v,w\n04.03.2024,3/15/2024\n", "", march4},
		{"v,w\n4/3/2024,15.03.2024\n4/15/2024,\n", "", april3}, {"v\n04.03.2024\n", "mdy", april3},
	} {
		rows, l, err := read(c.text, Options{Dates: c.dates})
		require.NoError(t, err)
		require.Equal(t, at(c.want), rows[0]["v"], c.text)
		require.Empty(t, l.ambiguities)
	}
}

func TestAnAmbiguousNumberIsNotGuessedByItsTable(t *testing.T) {
	const text = "n;s\n1.234;x\n"
	floats := column.Field{Name: "n", Type: column.Float64}
	_, _, err := read(text, flags, floats)
	require.ErrorContains(t, err, `"1.234" on line 2 depends on the decimal mark`)
	rows, _, err := read(text, Options{Decimal: "comma"}, floats)
	require.NoError(t, err)
	require.Equal(t, int64(1234), rows[0]["n"])
}

func TestALateValueDecidesTheType(t *testing.T) {
	rows, l, err := read("n\n"+strings.Repeat("1.50\n", 33000)+"n/a\n", flags)
	require.NoError(t, err)
	require.Equal(t, []column.Row{{"n": "1.50"}, {"n": "n/a"}}, []column.Row{rows[0], rows[33000]})
	require.Equal(t, []string{`column "n" is text because of "n/a" on line 33002`}, l.Notes)
}

func TestAmountsWithUnitsAreExplained(t *testing.T) {
	_, l, err := read("price,weight,street\n$1.50,2 kg,1 Long Road\n", flags)
	require.NoError(t, err)
	require.Equal(t, []string{`column "price" is text because of "$1.50" on line 2`, `column "weight" is text because of "2 kg" on line 2`}, l.Notes)
}

func TestARefusalNamesAnOptionThatTheSenderHas(t *testing.T) {
	for syntax, want := range map[Syntax]string{
		Flags: "use --dates dmy or --dates mdy (--as-is takes", Query: "use ?dates=dmy or ?dates=mdy (?as-is=true takes", NoOptions: "use `hotfoot ingest --dates dmy`",
	} {
		_, _, err := read("day\n03/04/2024\n", Options{Strict: true, Syntax: syntax})
		require.ErrorContains(t, err, want)
	}
}

func TestAStrayValueLeavesATypedColumnsOthersTheirMeaning(t *testing.T) {
	rows, _, err := read("n;s\n1.234;x\nn/a;y\n", Options{Decimal: "comma"}, column.Field{Name: "n", Type: column.Float64})
	require.NoError(t, err)
	require.Equal(t, []column.Row{{"n": int64(1234), "s": "x"}, {"n again": "n/a", "s": "y"}}, rows)
}

func TestAColumnThatIsMostlyNullIsSparse(t *testing.T) {
	text := "a,b\n" + strings.Repeat("1,\n", 99) + "1,x\n"
	l, err := Survey(opener(text), flags, typesIn(nil))
	require.NoError(t, err)
	b, err := l.NewReader(strings.NewReader(text)).Next()
	require.NoError(t, err)
	require.Equal(t, 101, b.Cells())
	require.Equal(t, column.Row{"a": int64(1), "b": "x"}, b.Row(99))
}

func TestAStringColumnKeepsItsText(t *testing.T) {
	got, ambiguities := columnOf(t, flags, column.Schema{{Name: "V", Type: column.String}}, "1.50", " 2", "", "1,234")
	require.Equal(t, []any{"1.50", " 2", "", "1,234"}, got)
	require.Empty(t, ambiguities)
}

func TestHeadersAndOptions(t *testing.T) {
	one := int64(1)
	for _, c := range []struct {
		text    string
		options Options
		want    []column.Row
	}{
		{"", flags, nil},
		{"a,b\n", flags, nil},
		{"a,b,c\n\"\",,\xff\n", flags, []column.Row{{"a": "", "c": "\xff"}}},
		{",a,a,Column_1\n1,w,x,y\n", flags, []column.Row{{"column_2": one, "a": "w", "a again": "x", "Column_1": "y"}}},
		{"#id,name\n1,x\n", flags, []column.Row{{"#id": one, "name": "x"}}},
		{"# note\n#,name\n#a,x\nb,y\n", flags, []column.Row{{"#": "#a", "name": "x"}, {"#": "b", "name": "y"}}},
		{"# of taps,name\n1,x\n", flags, []column.Row{{"# of taps": one, "name": "x"}}},
		{"colour,n\n#fff,1\n", flags, []column.Row{{"colour": "#fff", "n": one}}},
		{"#fff,1\n", Options{Columns: []string{"colour", "n"}}, []column.Row{{"colour": "#fff", "n": one}}},
		{"#Date: today\n#Fields: uri n\n/a,b 1\n#Remark: \"\n#Fields: uri n\n/c -\n", flags, []column.Row{{"uri": "/a,b", "n": one}, {"uri": "/c"}}},
		{"#fields\turi\tn\n#types\tstring\tcount\n/a b\t1\n#close\n", flags, []column.Row{{"uri": "/a b", "n": one}}},
		{"#Fields: a b\n", flags, nil},
		{"#fields\tagent\tn\n\"curl\"\t1\n", flags, []column.Row{{"agent": `"curl"`, "n": one}}},
		{"#Fields: n agent\n1 \"a b\"\n", flags, []column.Row{{"n": one, "agent": "a b"}}},
		{"#Fields: n agent\n1 a\n1 \"b\n", flags, []column.Row{{"n": one, "agent": "a"}, {"n": one, "agent": `"b`}}},
		{"#Fields: n agent\n1 \"a\n1 b\"\n", flags, []column.Row{{"n": one, "agent": `"a`}, {"n": one, "agent": `b"`}}},
		{"n\tsize\n1\t\"9 tall\n1\t4\"\n", flags, []column.Row{{"n": one, "size": `"9 tall`}, {"n": one, "size": `4"`}}},
		{"n\tsaid\n1\t\"No\" twice\n1\t\"Yes\"\n", flags, []column.Row{{"n": one, "said": `"No" twice`}, {"n": one, "said": `"Yes"`}}},
		{"n\ttrace\tm\n1\t\"oops\n\tat x\"\t1\n", flags, []column.Row{{"n": one, "trace": "oops\n\tat x", "m": one}}},
		{"n|size\n1|\"9\n", Options{NoQuotes: true}, []column.Row{{"n": one, "size": `"9`}}},
		{"  n  kind\n  1  \"a b\"\n", Options{Delimiter: ' '}, []column.Row{{"n": one, "kind": "a b"}}},
		{"made at\n2024-03-04 01:00\n", Options{Zone: time.FixedZone("", 3600), Strict: true}, []column.Row{{"made at": at("2024-03-04T00:00:00Z")}}},
		{"kind,level\ntap,info\ntap,1\ntap,2\n", Options{Strict: true}, []column.Row{{"kind": "tap", "level": "info"}, {"kind": "tap", "level": "1"}, {"kind": "tap", "level": "2"}}},
		{"k,2024\nx,\ny,n/a\nz,1\n", flags, []column.Row{{"k": "x"}, {"k": "y", "2024": "n/a"}, {"k": "z", "2024": "1"}}},
		{"a, b\tc, d\nw, x\ty, z\n", flags, []column.Row{{"a, b": "w, x", "c, d": "y, z"}}},
		{"k,\"a;b\"\nx,\"y;z\"\n", flags, []column.Row{{"k": "x", "a;b": "y;z"}}},
		{"a,,n\nx,y,-\nx,z,1\n", flags, []column.Row{{"a": "x", "column_2": "y", "n": "-"}, {"a": "x", "column_2": "z", "n": "1"}}},
		{"note\na;b\n", flags, []column.Row{{"note": "a;b"}}},
		{"1,1\n", Options{Columns: []string{"a", "b"}, Text: []string{"B"}}, []column.Row{{"a": one, "b": "1"}}},
		{"Title\na b\n1 NA\n1\n", Options{HeaderLine: 2, Delimiter: ' ', Nulls: []string{"NA"}, ShortRows: true}, []column.Row{{"a": one}, {"a": one}}},
	} {
		rows, _, err := read(c.text, c.options)
		require.NoError(t, err, c.text)
		require.Equal(t, c.want, rows, c.text)
	}
}

func TestDamageNamesItsLine(t *testing.T) {
	for text, cause := range map[string]string{
		"a,b\n\"1\n\",2\n3":                      "line 4: the header has 2 fields and this row 1",
		"a,b\n1,2,3\n4,5,6\n":                    "line 2: the header has 2 fields and this row 3",
		"name\nSmith, John\nDoe, Jane\n":         "line 2: the header has 1 fields and this row 2",
		"a,b\n1,\"2\n3,4\n":                      "line 2: a quote is out of place: it is never closed; if quotes are plain text, use --no-quotes",
		"a,b\n1,\"2\"x\n":                        "field 2 has text after its closing quote",
		"#Fields: a b\n1 2\n#Fields: b a\n3 4\n": "line 3: #Fields: names other columns",
		"a\n\"" + strings.Repeat("x", column.MaxValueBytes+1) + `"`: `line 2: the value of "a" is over the limit`,
		"#Fields: a b\n1 2\n#Fields: a b c\n3 4 5\n":                "line 3: #Fields: names other columns",
		"a\x00,\x00b\x00":                     "not CSV",
		"a\n" + strings.Repeat(",", 30000):    "fields is over the limit",
		"a\n\"" + strings.Repeat("x", 33<<20): "line 2: the row is over the limit",
	} {
		_, _, err := read(text, flags)
		require.ErrorContains(t, err, cause)
	}
}

func TestAnExpectedValueChangesNoGuess(t *testing.T) {
	r, pieces, expected := rand.New(rand.NewPCG(1, 2)), []string{"0", "1", "23", "456", "7890123", ".", ".", ",", "-", "e", " ", "NaN"}, 0
	for range 20000 {
		g := guess{left: allReadings}
		for line := 1; line < 6 && g.left != 0; line++ {
			var text []byte
			for range 1 + r.IntN(3) {
				text = append(text, pieces[r.IntN(len(pieces))]...)
			}
			text = append(text, "99999999"...)[:len(text)] // what follows a field is no part of it
			before, expects := g, g.expects(text)
			if text = trim(text); len(text) > 0 {
				g.add(text, line, column.Type(r.IntN(2))*column.Int64, &flags)
			}
			if expects {
				require.Equal(t, before, g, "%q", text)
				expected++
			}
		}
	}
	require.Greater(t, expected, 1000)
}

func TestAgreesWithTheStandardWriter(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "é", ",", `"`, "\n", " ", ";", "1"}
	var text bytes.Buffer
	w := stdcsv.NewWriter(&text)
	require.NoError(t, w.Write([]string{"a", "b"}))
	var want []column.Row
	for range 3000 {
		record := []string{"x", ""}
		for range 1 + r.IntN(12) {
			record[0] += pieces[r.IntN(len(pieces))]
			record[1] += pieces[r.IntN(len(pieces))]
		}
		require.NoError(t, w.Write(record))
		want = append(want, column.Row{"a": record[0], "b": record[1]})
	}
	w.Flush()
	rows, _, err := read(text.String(), flags)
	require.NoError(t, err)
	require.Equal(t, want, rows)
}

// FuzzRead checks that whatever the survey accepts can be read, to the same number of rows.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{"a,b\n1,\"x\"\"\r\"\r\n", "T\n\na;b\n1.234,5;04.03.2024 1:02 PM\n", "sep=|\na| b\nNaN| true\n1e5|\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if rows, l, err := read(text, flags); l != nil {
			require.NoError(t, err)
			require.Len(t, rows, l.Rows)
		}
	})
}

func BenchmarkBothPasses(b *testing.B) {
	const rows = 100000
	r := rand.New(rand.NewPCG(1, 2))
	text := []byte("event,time,country,platform,city,user,id,status,latency,amount,ok,attrs\n")
	for i := range rows {
		text = fmt.Appendf(text, `app.screen.view%02d,%d,c%d,os%d,city-%d,user-%d,%016x%016x,200,%d,%.2f,true,"{""variant"":%d,""ab"":""on""}"`+"\n",
			r.IntN(50), 1700000000000+i/2, r.IntN(20), r.IntN(3), r.IntN(500), r.IntN(1e5), r.Uint64(), r.Uint64(),
			r.IntN(500), r.Float64()*100, r.IntN(1000))
	}
	b.ReportAllocs()
	for b.Loop() {
		l, err := Survey(func() (io.Reader, error) { return bytes.NewReader(text), nil }, flags, typesIn(nil))
		require.NoError(b, err)
		for reader := l.NewReader(bytes.NewReader(text)); err == nil; {
			_, err = reader.Next()
		}
		require.ErrorIs(b, err, io.EOF)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
}
