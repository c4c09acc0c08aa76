package worker

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/hotfootdb/hotfoot/internal/query"
	"github.com/hotfootdb/hotfoot/internal/query/sqltext"
)

const readOnly = "SQL is read-only here: a statement is one SELECT, DESCRIBE, SUMMARIZE, SHOW TABLES or EXPLAIN"

// There are two fences. DuckDB is locked away from files, hosts and its settings, and a
// connection holds views of only the permitted tables that its statement names. This file
// is the other: it admits a parse tree only if it knows each part to be harmless.

// readOnlyNodes are the kinds of query node. A WITH clause can hold others, such as an INSERT.
var readOnlyNodes = []string{"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE"}

// tableFunctions make rows from nothing but their arguments.
var tableFunctions = []string{"generate_series", "json_each", "json_tree", "range", "repeat", "repeat_row", "unnest"}

// deniedFunctions read or change settings, catalogs, the environment or the log, bind SQL given as text,
// or are macros that do. A test holds this list to the functions of the linked DuckDB.
var deniedFunctions = []string{
	"current_connection_id", "current_query_id", "current_setting", "current_transaction_id", "currval", "format_type",
	"get_block_size", "getenv", "getvariable", "in_search_path", "index_key", "json_deserialize_sql", "json_serialize_plan",
	"json_serialize_sql", "duckdb_format_sql", "nextval", "pg_get_constraintdef", "pg_get_viewdef", "pg_sleep",
	"setval", "sleep_ms", "stats", "txid_current", "vector_type", "write_log",
}

// admission checks a statement's parse tree and opens the tables that it reads.
type admission struct {
	sql  string
	open opener
	view string // that the caller named, if sql is the query of that or of a view under it

	tables  map[string]*source // by view
	uses    map[int]use        // by offset
	views   []use              // of the config
	listing bool               // the statement lists the tables

	qualified  []node   // the columns that it names in three parts or more
	tableLists []node   // the places where it reads the tables, columns or schemata of information_schema
	viewNames  []string // of the views that its caller may read, if it lists the tables
}

// use is a place where the statement names a table.
type use struct {
	*source
	ref node
}

// scope is the names that WITH clauses define at some place. An error in it admits no data: it could only
// let through the name of a catalog view, or of a table that has no view on the connection.
type scope struct {
	name  string
	outer *scope
}

func (s *scope) has(name string) bool {
	for ; s != nil; s = s.outer {
		if s.name == name {
			return true
		}
	}
	return false
}

func (a *admission) refuse(n node, format string, args ...any) error {
	return query.Errorf(query.Invalid, format, args...).At(a.sql, n.offset())
}

func (a *admission) check(n node, in *scope) error {
	if n["cte_map"] != nil && !slices.Contains(readOnlyNodes, n.text("type")) {
		return a.refuse(n, readOnly)
	}
	for _, cte := range n.child("cte_map").children("map") {
		if err := a.check(cte.child("value"), in); err != nil {
			return err
		}
		in = &scope{lower(cte.text("key")), in}
	}
	if err := a.checkPart(n, in); err != nil {
		return err
	}
	return n.eachChild(func(key string, child node) error {
		switch kind := n.text("type"); {
		case key == "cte_map":
			return nil
		case kind == "RECURSIVE_CTE_NODE" && key == "right":
			return a.check(child, &scope{lower(n.text("cte_name")), in})
		case kind == "TABLE_FUNCTION" && key == "function": // its name has been checked
			return child.eachChild(func(_ string, argument node) error { return a.check(argument, in) })
		}
		return a.check(child, in)
	})
}

func (a *admission) checkPart(n node, in *scope) error {
	switch name := strings.Join(n.path(), "."); {
	case slices.Contains(deniedFunctions, lower(n.text("function_name"))):
		return a.refuse(n, "the function %s is not allowed", lower(n.text("function_name")))
	case len(n.list("column_names")) > 2 && n.offset() >= 0:
		a.qualified = append(a.qualified, n)
	case n.text("type") == "TABLE_FUNCTION":
		if name = strings.Join(n.child("function").path(), "."); !slices.Contains(tableFunctions, name) {
			return a.refuse(n, "the table function %s is not allowed; these are: %s", name, strings.Join(tableFunctions, ", "))
		}
	case n.text("type") == "SHOW_REF" && n["query"] != nil:
	case n.text("show_type") == "SHOW_SPECIAL" && (name == `"tables"` || name == "__show_tables_expanded"):
		a.listing = true
	case n.text("type") == "SHOW_REF":
		return a.refuse(n, "of SHOW there is only SHOW TABLES; DESCRIBE gives a table's columns")
	case n.text("type") == "BASE_TABLE" || n["table_name"] != nil:
		return a.checkTable(n, in)
	}
	return nil
}

func (a *admission) checkTable(n node, in *scope) error {
	path := n.path()
	isFile := strings.ContainsAny(strings.Join(path, ""), "./") // as DuckDB takes such a name to be, if it finds no table
	if len(path) == 1 && in.has(path[0]) || len(path) == 2 && path[0] == "recurring" && in.has(path[1]) && !isFile {
		return nil
	}
	if n.offset() >= 0 {
		n["query_location"] = json.Number(strconv.Itoa(skipAlias(a.sql, n.offset())))
	}
	if path = withoutMain(path); len(path) == 2 && path[0] == "information_schema" && !isFile {
		a.listing = true // it describes the connection's views, which are then the tables that the caller may read
		if slices.Contains([]string{"tables", "columns", "schemata"}, path[1]) && n.offset() >= 0 {
			a.tableLists = append(a.tableLists, n)
		}
		return nil
	}
	t := a.tables[strings.Join(path, ".")]
	if t == nil {
		opened, err := a.open(path, a.view)
		if err != nil {
			return (&query.Error{Err: err}).At(a.sql, n.offset())
		}
		if t = cmp.Or(a.tables[opened.View], opened); t.Query == "" {
			a.tables[t.View] = t
		}
	}
	if n.offset() < 0 && (len(path) > 1 || t.Query != "") { // DuckDB gives no place for the table of a DESCRIBE
		n["query_location"] = json.Number(strconv.Itoa(findName(a.sql, n.path())))
	}
	if t.Query == "" {
		a.uses[n.offset()] = use{t, n}
	} else if a.views = append(a.views, use{t, n}); n.offset() < 0 {
		return a.refuse(n, "the view %s cannot stand here; use a SELECT from it", t.View)
	}
	return nil
}

// withoutMain takes off DuckDB's own names for the catalog and schema that hold the views.
func withoutMain(path []string) []string {
	for _, name := range []string{"temp", "main"} {
		if len(path) > 1 && path[0] == name {
			path = path[1:]
		}
	}
	return path
}

// edits turns each name with one of Hotfoot's schemas into that of its view, since a connection can have no schemas of its own.
func (a *admission) edits(tree node) (e edits) {
	for at, u := range a.uses {
		if at < 0 || len(withoutMain(u.ref.path())) == 1 {
			continue
		}
		qualifies := false // DESCRIBE takes no alias, so one is given only where it is used
		tree.visit(func(n node) {
			names := n.names("column_names")
			qualifies = qualifies || len(names) > 1 && names[0] == u.Info.Name || lower(n.text("relation_name")) == u.Info.Name
		})
		e = append(e, u.replace(a.sql, sqltext.Name(u.View), qualifies))
	}
	for _, n := range a.tableLists {
		e = append(e, a.correctListing(n))
	}
	return e.sorted()
}

// unqualify returns the edits that take the schema off each column that is named as history.events.amount is.
func (a *admission) unqualify() (e edits) {
	for _, n := range a.qualified {
		for _, u := range a.uses {
			if slices.Equal(n.names("column_names")[:2], withoutMain(u.ref.path())) {
				e = append(e, edit{n.offset(), nameEnd(a.sql, n.offset(), 2), sqltext.Name(u.Info.Name)})
			}
		}
	}
	return e
}

// replace puts other text in the place of a table's name, which it keeps as an alias if asked to.
func (u use) replace(sql, text string, alias bool) edit {
	if alias && u.ref.text("alias") == "" {
		text += " AS " + sqltext.Name(u.Info.Name)
	}
	return edit{u.ref.offset(), nameEnd(sql, u.ref.offset(), len(u.ref.path())), " " + text + " "}
}
