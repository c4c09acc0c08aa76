package document

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
)

func texts(values column.Values, rows int) (all []string) {
	for row := range rows {
		text := "null"
		if v, slot := values.At(row); v != nil {
			text = v.Type.String() + " " + string(v.AppendText(nil, slot))
		}
		all = append(all, text)
	}
	return all
}

func TestAFieldIsAColumnOrAPathIntoOne(t *testing.T) {
	b := column.FromRows(
		column.Row{"ctx": json.RawMessage(`{"user":"a\"b","n":[7,1.5,true,98765432109876543211,{"x":null}],"a.b*":1}`)},
		column.Row{"CTX": json.RawMessage(`{"user":42}`), "odd[": "o"},
		column.Row{"ctx__string": `{"user":"kept as text"}`},
		column.Row{"ctx__string": `{"user":"not JSON"`},
		column.Row{"ctx": json.RawMessage(`{"user":"inner"}`), "ctx.user": "dotted"},
		column.Row{"ctx__int64": int64(1)})
	require.Equal(t, []string{`string a"b`, "int64 42", "string kept as text", "null", "string dotted", "null"}, texts(NewField("ctx.user").Values(b), b.Rows))
	require.Equal(t, []string{"null", "string o"}, texts(NewField("odd[").Values(b), 2))
	for name, want := range map[string]string{
		"ctx.n[0]": "int64 7", "ctx.n[1]": "float64 1.5", "ctx.n[2]": "bool true", "ctx.n[3]": "json 98765432109876543211",
		"ctx.n[4]": `json {"x":null}`, "ctx.n[4].x": "null", "ctx.n[5]": "null", "ctx.`a.b*`": "int64 1", "ctx.u*": "null", "ctx.n.#": "null",
	} {
		require.Equal(t, []string{want}, texts(NewField(name).Values(b), 1), name)
	}

	template, err := ParseTemplate([]byte(`{"$append":{"users":["ctx.user"]},"$increment":{"n":"ctx.n[0]"}}`))
	require.NoError(t, err)
	var values []column.Values
	for _, name := range template.Columns() {
		values = append(values, b.Values(name))
	}
	doc := Object()
	for row := range b.Rows {
		_, err := template.Apply(&doc, values, row)
		require.NoError(t, err)
	}
	got, err := doc.Append(nil)
	require.NoError(t, err)
	require.JSONEq(t, `{"n":7,"users":["a\"b",42,"kept as text",null,"dotted",null]}`, string(got))
}

func TestDifferentValuesNeverShareAKey(t *testing.T) {
	b := column.FromRows(
		column.Row{"a": "x", "b": int64(1)}, column.Row{"a": "x:y", "b": "z"}, column.Row{"a": "x", "b": "y:z"},
		column.Row{"a": `x\`, "b": "y:z"}, column.Row{"a": "x"})
	require.Equal(t, []string{"string x:1", `string x\:y:z`, "string x:y:z", `string x\\:y:z`, "null"}, texts(NewKey("a", "b").Values(b), b.Rows))
}
