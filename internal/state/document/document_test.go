package document

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
)

// Each case is a document ("" for none), a mutation, and the result or, after "!", part of the error.
var mutationCases = map[string][3]string{
	"an absent document is created":         {``, `{"$set":[{"a.b":1},{"c":"x"}],"$increment":{"n":2},"$delete":["p","q[1]"]}`, `{"a":{"b":1},"c":"x","n":2}`},
	"an empty mutation creates":             {``, `{}`, `{}`},
	"set keeps the type":                    {`{"a":1}`, `{"$set":{"a":"x"}}`, `!the field is a number, not a string`},
	"set crosses number types":              {`{"a":1}`, `{"$set":{"a":1.50}}`, `{"a":1.50}`},
	"set replaces null":                     {`{"a":null,"b":null}`, `{"$set":{"a":1,"b.c":2}}`, `{"a":1,"b":{"c":2}}`},
	"set stores null":                       {`{"a":1}`, `{"$set":{"a":null}}`, `{"a":null}`},
	"set replaces a whole map":              {`{"a":{"x":1}}`, `{"$set":{"a":{"y":2}}}`, `{"a":{"y":2}}`},
	"set stops at a wrong parent":           {`{"a":1}`, `{"$set":{"a.b":1}}`, `!leads through a number`},
	"put replaces a wrong parent":           {`{"a":1,"c":2}`, `{"$put":{"a.b":1,"c":"x"}}`, `{"a":{"b":1},"c":"x"}`},
	"integers are exact":                    {`{"n":9007199254740992}`, `{"$increment":{"n":1}}`, `{"n":9007199254740993}`},
	"a fraction makes a float":              {`{"a":10,"b":10}`, `{"$increment":{"a":2.5},"$decrement":{"b":2.5}}`, `{"a":12.5,"b":7.5}`},
	"a float stays one":                     {`{"n":0.5}`, `{"$increment":{"n":0.5}}`, `{"n":1.0}`},
	"adding zero":                           {`{"a":1,"b":1}`, `{"$increment":{"a":0},"$decrement":{"b":0}}`, `{"a":1,"b":1}`},
	"decrement starts from zero":            {`{}`, `{"$decrement":{"n":3}}`, `{"n":-3}`},
	"overflow upward":                       {`{"n":9223372036854775807}`, `{"$increment":{"n":1}}`, `!overflows int64`},
	"overflow downward":                     {`{"n":-9223372036854775808}`, `{"$decrement":{"n":1}}`, `!overflows int64`},
	"overflow by negation":                  {`{}`, `{"$decrement":{"n":-9223372036854775808}}`, `!overflows int64`},
	"float overflow":                        {`{"n":1e308}`, `{"$increment":{"n":1e308}}`, `!overflows float64`},
	"wide numbers keep their digits":        {`{"w":98765432109876543211}`, `{"$increment":{"n":1}}`, `{"n":1,"w":98765432109876543211}`},
	"wide numbers take no arithmetic":       {`{"w":98765432109876543211}`, `{"$increment":{"w":1}}`, `!too wide`},
	"increment needs a number":              {`{"n":"5"}`, `{"$increment":{"n":1}}`, `!not a number`},
	"increment takes a number":              {`{}`, `{"$increment":{"n":"1"}}`, `!takes a number`},
	"increment stops at a wrong parent":     {`{"a":[]}`, `{"$increment":{"a.n":1}}`, `!leads through`},
	"append to arrays and strings":          {`{"a":[1],"b":[1],"s":"x"}`, `{"$append":{"a":[2,3],"b":{"k":1},"s":"y"}}`, `{"a":[1,2,3],"b":[1,{"k":1}],"s":"xy"}`},
	"append creates":                        {`{}`, `{"$append":{"a":[2],"b":{"k":1},"s":"y"}}`, `{"a":[2],"b":[{"k":1}],"s":"y"}`},
	"append to a number":                    {`{"a":1}`, `{"$append":{"a":[2]}}`, `!cannot be appended`},
	"merge is shallow and the operand wins": {`{"m":{"a":{"x":1},"b":1}}`, `{"$merge":{"m":{"a":{"y":2},"c":3}}}`, `{"m":{"a":{"y":2},"b":1,"c":3}}`},
	"min and max start, keep and replace":   {`{"a":1,"b":1,"c":"m","d":2}`, `{"$min":{"a":2,"b":0.5,"new":3},"$max":{"c":"z","d":2.0}}`, `{"a":1,"b":0.5,"c":"z","d":2,"new":3}`},
	"max is exact":                          {`{"n":9007199254740992.0}`, `{"$max":{"n":9007199254740993}}`, `{"n":9007199254740993}`},
	"times go by when they are":             {`{"t":"2030-01-01T00:00:01Z"}`, `{"$max":{"t":"2030-01-01T00:00:01.5Z"}}`, `{"t":"2030-01-01T00:00:01.5Z"}`},
	"min keeps the type":                    {`{"n":1}`, `{"$min":{"n":"0"}}`, `!the field is a number, not a string`},
	"max needs an order":                    {`{}`, `{"$max":{"n":[1]}}`, `!takes a number, a string or a boolean`},
	"merge needs a map":                     {`{"m":[]}`, `{"$merge":{"m":{}}}`, `!not a map`},
	"delete passes a wrong parent":          {`{"a":1}`, `{"$delete":["a.b","x[0]"]}`, `{"a":1}`},
	"indexes mean the array as it was":      {`{"a":[0,1,2,3]}`, `{"$delete":["a[0]","a[2]"],"$set":{"a[3]":9}}`, `{"a":[1,9]}`},
	"the next index appends":                {`{"m":[[0]]}`, `{"$set":{"m[1][0]":1,"m[0][1]":2}}`, `{"m":[[0,2],[1]]}`},
	"a later index fails":                   {`{"a":[0]}`, `{"$put":{"a[2]":1}}`, `!leave a gap`},
	"a negative index":                      {`{}`, `{"$put":{"a[-1]":1}}`, `!whole number`},
	"a missing index":                       {`{}`, `{"$put":{"a[]":1}}`, `!only a condition`},
	"protected dots":                        {`{}`, "{\"$put\":{\"`a.b`\":1,\"\\\"c.d\\\".e\":2,\"f\\\\.g\":3}}", `{"a.b":1,"c.d":{"e":2},"f.g":3}`},
	"one operator twice keeps the last":     {`{"n":1}`, `{"$increment":[{"n":1},{"n":5}]}`, `{"n":6}`},
	"two operators on one path":             {`{}`, `{"$set":{"n":1},"$increment":{"n":1}}`, `!overlaps`},
	"nested paths":                          {`{}`, `{"$delete":"a","$set":{"a b":1,"a.b":1}}`, `!overlaps`},
	"a repeated key":                        {`{}`, `{"$set":{"a":1},"$set":{"b":1}}`, `!given twice`},
	"an unknown operator":                   {`{}`, `{"n":1}`, `!unknown operator "n"`},
	"all or nothing":                        {`{"z":"x"}`, `{"$increment":{"a":1,"z":1}}`, `!"z"`},
	"_id is a field like any other":         {`{}`, `{"$set":{"_id":"<\n>"}}`, `{"_id":"<\n>"}`},
	"a condition that holds":                {`{"n":1}`, `{"$if":{"$eq":{"n":1}},"$set":{"n":2}}`, `{"n":2}`},
	"a condition that fails":                {`{"n":1}`, `{"$if":{"$eq":{"n":2}},"$set":{"n":2}}`, `unchanged`},
	"a condition on no document":            {``, `{"$if":{"$notexists":"n"},"$set":{"n":2}}`, `unchanged`},
}

func mutate(doc, mutation string) (string, error) {
	m, err := ParseMutation([]byte(mutation))
	if err != nil {
		return "", err
	}
	var before []byte
	if doc != "" {
		before = []byte(doc)
	}
	after, applied, err := m.Apply(before)
	if string(before) != doc || !applied && string(after) != doc {
		panic("the document was changed")
	}
	if !applied {
		return "unchanged", err
	}
	return string(after), err
}

func TestMutations(t *testing.T) {
	for name, c := range mutationCases {
		got, err := mutate(c[0], c[1])
		if want, fails := strings.CutPrefix(c[2], "!"); fails {
			require.ErrorContains(t, err, want, name)
		} else {
			require.NoError(t, err, name)
			require.Equal(t, want, got, name)
		}
	}
}

func TestALargeMergeEqualsSmallOnes(t *testing.T) {
	doc, all := `{"m":{"k10":0,"k5x":0}}`, map[string]int{}
	want := doc
	for i := range 40 {
		all[fmt.Sprint("k", i)] = i
		want, _ = mutate(want, fmt.Sprintf(`{"$merge":{"m":{"k%d":%[1]d}}}`, i))
	}
	operand, _ := json.Marshal(all)
	got, err := mutate(doc, `{"$merge":{"m":`+string(operand)+`}}`)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

const subject = `{"n":5,"f":5.5,"big":9007199254740993,"s":"5","t":"50%_é","z":null,"b":true,"m":{"a":1,"b":2},"l":[1,2,3],
	"g":[{"c":"math","s":1},{"c":"art","s":9}]}`

var conditionCases = map[bool][]string{
	true: {
		`{"$eq":{"n":5.0}}`, `{"$ne":{"s":5}}`, `{"$lt":{"n":5.5}}`, `{"$gt":{"big":9007199254740992.0}}`, `{"$ge":{"s":"5"},"$le":{"f":6}}`,
		`{"$eq":{"m":{"b":2,"a":1}}}`, `{"$eq":{"l":[1,2,3]}}`, `{"$eq":{"z":null}}`, `{"$ne":{"x":1}}`, `{"$notin":{"x":[1]}}`, `{"$notin":{"n":[]}}`,
		`{"$in":{"n":["5",5]}}`, `{"$between":{"n":[5,5]}}`, `{"$exists":"z"}`, `{"$notexists":"l[3]"}`, `{"$typeof":{"m":"map","f":"double","n":"number"}}`,
		`{"$nottypeof":{"x":"null"}}`, `{"$sizeof":{"l":{"$ge":3},"t":{"$eq":5},"m":{"$ne":1}}}`, `{"$like":{"t":"5%_"}}`, `{"$like":{"t":["50!%!__","!"]}}`,
		`{"$notlike":{"n":"%"}}`, `{"$matches":{"t":"0%"}}`, `{"$notmatches":{"t":"^0"}}`, `{"$eq":{"l[]":2}}`, `{"$eq":{"n[]":5}}`,
		`{"$and":[{"$eq":{"g[].c":"math"}},{"$eq":{"g[].s":9}}]}`, `{"$or":[{"$exists":"x"},{"$and":[{"$eq":{"b":true}}]}]}`,
		`{"$elementAnd":{"g[]":[{"$eq":{"c":"art"}},{"$eq":{"s":9}}]}}`, `{"$elementAnd":{"l":[{"$gt":{"$":1}},{"$lt":{"$":3}}]}}`,
	},
	false: {
		`{"$eq":{"s":5}}`, `{"$eq":{"big":9007199254740992.0}}`, `{"$eq":{"x":null}}`, `{"$eq":{"z":0}}`, `{"$lt":{"x":1}}`, `{"$ge":{"s":1}}`,
		`{"$eq":{"l":[3,2,1]}}`, `{"$ne":{"l[]":2}}`, `{"$between":{"n":[6,7]}}`, `{"$sizeof":{"n":{"$ge":0}}}`, `{"$like":{"t":"0%"}}`, `{"$like":{"s":"."}}`,
		`{"$matches":{"n":"5"}}`, `{"$eq":{"n":5,"f":0}}`, `{"$elementAnd":{"g[]":[{"$eq":{"c":"math"}},{"$eq":{"s":9}}]}}`,
	},
}

func TestConditions(t *testing.T) {
	doc, err := Parse([]byte(subject))
	require.NoError(t, err)
	for want, conditions := range conditionCases {
		for _, text := range conditions {
			c, err := ParseCondition([]byte(text))
			require.NoError(t, err, text)
			require.Equal(t, want, c.Holds(&doc), text)
		}
	}
	for _, text := range []string{
		`{}`, `[]`, `{"$and":[]}`, `{"$lt":{"m":{}}}`, `{"$between":{"n":[1]}}`, `{"$typeof":{"n":"date"}}`, `{"$exists":1}`, `{"$near":{"n":1}}`,
		`{"$matches":{"s":"(?=x)"}}`, `{"$like":{"s":["a!","!"]}}`, `{"$sizeof":{"l":2}}`, `{"$eq":{"a..b":1}}`, `{"$eq":{"a[0]b":1}}`,
	} {
		_, err := ParseCondition([]byte(text))
		require.Error(t, err, text)
	}
}

func TestLimits(t *testing.T) {
	half := strings.Repeat("x", MaxBytes/2)
	nested := strings.Repeat("[", MaxDepth-2) + strings.Repeat("]", MaxDepth-2)
	_, err := mutate(``, `{"$put":{"a.b":`+nested+`}}`)
	require.NoError(t, err)
	for _, c := range [][2]string{
		{`{"a":"` + half + `"}`, `{"$put":{"b":"` + half + `"}}`},
		{``, `{"$put":{"a":"` + half + half + `"}}`},
		{``, `{"$put":{"a.b.c":` + nested + `}}`},
		{``, `{"$put":{"a":[` + nested + `]}}`},
		{``, `{"$delete":"a` + strings.Repeat(".a", MaxDepth) + `"}`},
		{``, `{"$delete":["a"` + strings.Repeat(`,"a"`, MaxTerms) + `]}`},
		{``, `{"$if":{"$in":{"a":[1` + strings.Repeat(`,1`, MaxTerms) + `]}}}`},
		{``, `{"$if":{"$matches":{"a":"` + strings.Repeat(`a{1000}`, 5) + `"}}}`},
		{``, `{"$if":{"$or":[` + strings.Repeat(`{"$matches":{"a":"a{1000}"}},`, 5) + `{"$exists":"a"}]}}`},
		{``, `{"$if":{"$matches":{"a":"` + strings.Repeat(`\\pL`, 100) + `"}}}`},
	} {
		_, err := mutate(c[0], c[1])
		require.ErrorIs(t, err, column.ErrLimit, "%.40s", c[1])
	}
	got, err := mutate(`{"a":""}`, `{"$if":{"$like":{"a":"`+strings.Repeat("%", maxPatternBytes)+`"}},"$delete":"a"}`)
	require.NoError(t, err)
	require.Equal(t, `{}`, got)
}

func TestAnArrayStopsAtTheEventThatOverfillsIt(t *testing.T) {
	template, err := ParseTemplate([]byte(`{"$append":{"seen":[{"page":"page"}]}}`))
	require.NoError(t, err)
	page := []column.Values{column.FromRows(column.Row{"page": strings.Repeat("x", MaxBytes/4)}).Values("page")}
	doc := Object()
	for range 3 {
		_, err := template.Apply(&doc, page, 0)
		require.NoError(t, err)
	}
	_, err = template.Apply(&doc, page, 0)
	require.ErrorIs(t, err, column.ErrLimit)
}

func TestTemplatesTakeOperandsFromColumns(t *testing.T) {
	template, err := ParseTemplate([]byte(`{"$increment":{"total":"amount","n":1},"$append":{"seen":["event"],"path":"event"},
		"$put":{"kind":{"$literal":"user"},"at":"time","gone":"nothing"},"$merge":{"attrs":"attrs"}}`))
	require.NoError(t, err)
	batch := column.FromRows(
		column.Row{"amount": 1.5, "event": "a", "time": time.Unix(1, 0), "attrs": json.RawMessage(`{"x":1}`)},
		column.Row{"event": "b", "attrs": json.RawMessage(`{"y":2}`)},
		column.Row{"amount": math.NaN()})
	var values []column.Values
	for _, name := range template.Columns() {
		values = append(values, batch.Values(name))
	}
	doc := Object()
	for _, row := range []int{0, 1, 0} {
		_, err := template.Apply(&doc, values, row)
		require.NoError(t, err)
	}
	got, err := doc.Append(nil)
	require.NoError(t, err)
	require.Equal(t, `{"at":"1970-01-01T00:00:01Z","attrs":{"x":1,"y":2},"kind":"user","n":3,"path":"aba","seen":["a","b","a"],"total":3.0}`, string(got))
	_, err = template.Apply(&doc, values, 2)
	require.ErrorContains(t, err, "NaN")
}

func decode(t *testing.T, data []byte) (v any) {
	in := json.NewDecoder(bytes.NewReader(data))
	in.UseNumber()
	require.NoError(t, in.Decode(&v))
	return v
}

// FuzzMutation checks the parser against package json, and that a mutation gives a document or an error, the same each time.
func FuzzMutation(f *testing.F) {
	for _, c := range mutationCases {
		f.Add([]byte(c[0]), []byte(c[1]))
	}
	for _, condition := range conditionCases[true] {
		f.Add([]byte(subject), []byte(`{"$if":`+condition+`}`))
	}
	f.Fuzz(func(t *testing.T, doc, mutation []byte) {
		if v, err := Parse(doc); err == nil && !bytes.Contains(doc, []byte("-0")) { // which is the integer 0
			again, err := v.Append(nil)
			require.NoError(t, err)
			require.Equal(t, decode(t, doc), decode(t, again))
		}
		m, err := ParseMutation(mutation)
		if err != nil {
			return
		}
		if first, applied, _ := m.Apply(doc); applied {
			_, err := ParseObject(first)
			require.NoError(t, err)
			second, _, _ := m.Apply(doc)
			require.Equal(t, first, second)
		}
	})
}
