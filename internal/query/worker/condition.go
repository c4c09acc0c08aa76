package worker

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/query"
	"github.com/hotfootdb/hotfoot/internal/query/sqltext"
)

// maxReadings bounds the ways in which one test of a condition can be read: the product of its names' columns.
const maxReadings = 256

// condition is a statement with query.Request.Condition.
type condition struct {
	*session
	source *source
	from   string // the table, as a statement names it
}

// checkCondition checks such a statement, and returns the edits that have its names stand for their siblings too.
func (s *session) checkCondition(tree node, a *admission) (edits, error) {
	n := tree.child("node")
	where := n.child("where_clause")
	if n.text("type") != "SELECT_NODE" || where == nil || len(n.list("modifiers")) > 0 || isGrouped(n) || n["qualify"] != nil || n["sample"] != nil {
		return nil, query.Errorf(query.Invalid, "the condition must be one expression, with no clause after it")
	}
	c := condition{session: s, source: a.uses[n.child("from_table").offset()].source}
	c.from = sqltext.Name(c.source.View)
	if err := c.checkSteady(a, where, mentionedColumns(node{"items": n["select_list"]})); err != nil {
		return nil, err
	}
	// A statement is bound as it was written if it can be, so that an error has its place.
	var changes edits
	var text string
	var err error
	if c.familyIn(where) == nil {
		if err = s.prepare(nil); err == nil {
			text, err = c.print(where)
		}
	} else if text, err = c.withSiblings(where); err == nil {
		changes = edits{{whereEnd(s.SQL), len(sqltext.Trim(s.SQL)), " " + text}}
	}
	if err == nil {
		err = c.checkBoolean(text)
	}
	return changes, err
}

func whereEnd(sql string) int {
	for t := range sqltext.Tokens(sql) {
		if t.Is("where") {
			return t.End()
		}
	}
	return len(sql)
}

// checkSteady refuses whatever could give a row another result at another time, or among other rows.
func (c condition) checkSteady(a *admission, where node, selected map[string]bool) error {
	classes, err := c.worker.functions()
	if err != nil {
		return err
	}
	clock := map[string]bool{"current_date": true, "current_time": true, "current_timestamp": true, "localtime": true, "localtimestamp": true}
	err = c.worker.each(c.ctx, func(row func(int) string) { clock[lower(row(0))] = true }, `SELECT function_name FROM duckdb_functions()
		WHERE stability = 'CONSISTENT_WITHIN_QUERY' OR regexp_matches(function_name || coalesce(macro_definition, ''), '(?i)current_|now\(|^today$')`)
	where.visit(func(n node) {
		name, names := lower(n.text("function_name")), n.names("column_names")
		if len(names) == 1 && c.place(n) < 0 && clock[names[0]] {
			name = names[0]
		}
		switch class, known := classes[name]; {
		case err != nil:
		case slices.Contains([]string{"SUBQUERY", "STAR", "PARAMETER", "POSITIONAL_REFERENCE"}, n.text("class")):
			err = a.refuse(n, "a condition tests the columns of one row by their names, with no subquery, * or parameter")
		case slices.ContainsFunc(names, func(name string) bool { return selected[name] }), len(names) == 1 && names[0] == c.source.Info.Name && c.place(n) < 0:
			err = a.refuse(n, "%s is not a column of the table", strings.Join(names, "."))
		case clock[name], name == "age" && len(n.list("arguments")) == 1, known && class == opaque:
			err = a.refuse(n, "%s could give another value when the rows are deleted than when they are counted: write the value out", name)
		}
	})
	return err
}

// namePart returns which part of a column reference is the column. Before it may be the table, and after it fields.
func (c condition) namePart(ref node) int {
	if names := ref.names("column_names"); len(names) > 1 && names[0] == c.source.Info.Name {
		return 1
	}
	return 0
}

// place returns the column that n refers to, or -1.
func (c condition) place(n node) int {
	if n.text("class") != "COLUMN_REF" {
		return -1
	}
	name := n.names("column_names")[c.namePart(n)]
	return slices.IndexFunc(c.source.names, func(own string) bool { return lower(own) == name })
}

// familyIn returns the columns of the first name under n that has several and is not yet resolved to one, or nil.
func (c condition) familyIn(n node) (family []int) {
	columns := c.source.Info.Columns
	if i := c.place(n); i >= 0 && n["resolved"] == nil {
		for _, f := range columns.Family(columns[i].Name) {
			family = append(family, columns.Index(f.Name))
		}
		if len(family) > 1 {
			return family
		}
		return nil
	}
	_ = n.eachChild(func(_ string, child node) error { // cannot fail
		if family == nil {
			family = c.familyIn(child)
		}
		return nil
	})
	return family
}

// withSiblings returns an expression in which each test reads a name from the column that has the row's value.
// A test is what AND, OR and NOT join. It is null for a value of a type that it cannot take.
func (c condition) withSiblings(n node) (string, error) {
	kind := n.text("type")
	if c.familyIn(n) == nil {
		return c.print(n)
	}
	if n.text("class") != "CONJUNCTION" && kind != "OPERATOR_NOT" {
		var r readings
		text, err := c.read(n, &r)
		if err == nil && !r.bound {
			err = r.failure
		}
		return text, err
	}
	var parts []string
	for _, child := range n.children("children") {
		text, err := c.withSiblings(child)
		if err != nil {
			return "", err
		}
		parts = append(parts, "("+text+")")
	}
	if kind == "OPERATOR_NOT" {
		return "NOT " + parts[0], nil
	}
	return strings.Join(parts, " "+strings.TrimPrefix(kind, "CONJUNCTION_")+" "), nil
}

// readings is what has come of the ways to read one test.
type readings struct {
	tried   int
	bound   bool  // some way is valid
	failure error // of the first that is not
}

func (c condition) read(test node, r *readings) (string, error) {
	family := c.familyIn(test)
	if family == nil {
		if r.tried++; r.tried > maxReadings {
			return "", query.Errorf(query.Invalid, "a test of the condition names too many columns that have siblings: divide it with AND or OR")
		}
		text, err := c.print(test)
		if err != nil {
			return "", err
		}
		if err := c.checkBoolean(text); err == nil {
			r.bound = true
			return "TRY(" + text + ")", nil
		} else if r.failure == nil {
			r.failure = err
		}
		return "NULL::BOOLEAN", nil
	}
	var cases strings.Builder
	var own string
	for i, col := range family {
		resolved, err := c.resolve(test, family[0], col)
		var text string
		if err == nil {
			text, err = c.read(resolved, r)
		}
		if err != nil {
			return "", err
		}
		if cases.WriteString(" WHEN " + sqltext.Name(c.source.names[col]) + " IS NOT NULL THEN " + text); i == 0 {
			own = text
		}
	}
	return "CASE" + cases.String() + " ELSE " + own + " END", nil
}

// resolve returns a copy of a test with one column in the place of another.
func (c condition) resolve(test node, from, to int) (node, error) {
	cast, err := c.parse("SELECT TRY_CAST(x AS " + c.source.Info.Columns[to].Type.SQL() + ")")
	if err != nil {
		return nil, err
	}
	cast = cast.child("node").children("select_list")[0]
	is := func(n node) bool { return c.place(n) == from && n["resolved"] == nil }
	test = asNode(deepCopy(map[string]any(test)))
	// DuckDB would fail the whole of id IN (7, 'x'), whether id is a number or text. Each constant must fail on its own.
	operands, text := operandsOf(test), c.source.Info.Columns[to].Type == column.String
	if slices.ContainsFunc(operands, is) {
		equality := slices.Contains([]string{"COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_IN", "COMPARE_NOT_IN"}, test.text("type"))
		for _, operand := range operands {
			if operand.text("class") == "CONSTANT" && (text && equality || !text && strings.HasPrefix(c.SQL[max(operand.offset(), 0):], "'")) {
				constant := maps.Clone(operand)
				clear(operand)
				maps.Copy(operand, cast)
				operand["child"] = map[string]any(constant)
			}
		}
	}
	test.visit(func(n node) {
		if is(n) {
			n.list("column_names")[c.namePart(n)], n["resolved"] = c.source.names[to], true
		}
	})
	return test, nil
}

// operandsOf returns what a comparison compares, or nil if n is none.
func operandsOf(n node) (operands []node) {
	if strings.HasPrefix(n.text("type"), "COMPARE_") {
		_ = n.eachChild(func(_ string, child node) error { operands = append(operands, child); return nil }) // cannot fail
	}
	return operands
}

func deepCopy(x any) any {
	switch x := x.(type) {
	case map[string]any:
		x = maps.Clone(x)
		for key, value := range x {
			x[key] = deepCopy(value)
		}
		return x
	case []any:
		x = slices.Clone(x)
		for i, value := range x {
			x[i] = deepCopy(value)
		}
		return x
	}
	return x
}

// print has DuckDB write an expression as SQL.
func (c condition) print(expression node) (text string, err error) {
	statement, err := c.parse("SELECT 1")
	if err != nil {
		return "", err
	}
	statement.child("node")["select_list"] = []any{expression}
	tree, err := json.Marshal(map[string]any{"error": false, "statements": []any{statement}})
	if err == nil {
		err = c.worker.each(c.ctx, func(row func(int) string) { text = row(0) }, "SELECT json_deserialize_sql($1::JSON)", string(tree))
	}
	return strings.TrimPrefix(text, "SELECT "), err
}

// checkBoolean binds an expression. WHERE would take a number too, as true unless it is zero.
func (c condition) checkBoolean(expression string) error {
	statement, err := c.conn.Prepare("SELECT " + expression + " FROM " + c.from)
	if err != nil {
		what, _, _ := strings.Cut(err.Error(), "\n") // the rest is a place in a text that the caller has not seen
		return query.Errorf(query.Invalid, "%s", what)
	}
	defer statement.Close()
	columns, err := statement.Columns()
	if err == nil && (len(columns) != 1 || columns[0].SQL != "BOOLEAN") {
		return query.Errorf(query.Invalid, "the condition must be true or false, as a comparison is")
	}
	return err
}
