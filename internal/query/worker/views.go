package worker

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hotfootdb/hotfoot/internal/query"
	"github.com/hotfootdb/hotfoot/internal/query/duck"
	"github.com/hotfootdb/hotfoot/internal/query/sqltext"
	"github.com/hotfootdb/hotfoot/internal/table"
)

// A view of the config is put into the text of each statement that names it, as a subquery. From there on it is
// like any other: its tables are checked against the caller's rights, and its filters and aggregates reach their scans.

// opener finds a table or a view by the parts of its name. view is as in Open.
type opener func(path []string, view string) (*source, error)

// admit parses and checks a statement.
func (s *session) admit(sql string, open opener, view string) (node, *admission, error) {
	tree, err := s.parse(sql)
	if err != nil {
		return nil, nil, err
	}
	a := &admission{sql: sql, open: open, view: view, tables: map[string]*source{}, uses: map[int]use{}}
	return tree, a, a.check(tree, nil)
}

// admitWithViews is admit for the session's own statement, whose text it changes if that names views, or columns by their schema.
func (s *session) admitWithViews() (node, *admission, error) {
	tree, a, err := s.admit(s.SQL, s.open, "")
	if err != nil || len(a.views)+len(a.unqualify()) == 0 {
		return tree, a, err
	}
	queries := map[string]string{}
	if s.inlined, err = s.inline(a, nil, queries); err != nil {
		return nil, nil, err
	}
	s.SQL = s.inlined.apply(s.SQL)
	if err := query.CheckText(s.SQL); err != nil {
		return nil, nil, withoutPlace(err, "with its views put in")
	}
	if tree, a, err = s.admit(s.SQL, s.open, ""); err == nil && len(a.views) > 0 {
		err = query.Errorf(query.Unavailable, "the views changed while the statement began")
	}
	tree.visit(func(n node) {
		if s.nested == nil && (n.text("class") == "SUBQUERY" || n.text("type") == "JOIN") {
			s.nested = slices.Sorted(maps.Values(queries))
		}
	})
	return tree, a, withoutPlace(err, "with its views put in")
}

// bindViewsAlone fails if a view uses a column that its tables lack. As a subquery, it would take one of that name from a table beside it.
func (s *session) bindViewsAlone() error {
	for _, text := range s.nested {
		tree, a, err := s.admit(text, s.open, "")
		if err != nil {
			return err
		}
		statement, err := s.conn.Prepare(a.edits(tree).apply(text))
		if raised, ok := errors.AsType[*duck.Error](err); ok {
			raised.Offset = -1 // the caller has not seen that text
		}
		if err != nil {
			return err
		}
		statement.Close()
	}
	return nil
}

// takesNoAlias matches the end of the text before a table that can be given none.
var takesNoAlias = regexp.MustCompile(`(?i)\b(describe|desc|summarize|show)\s*$`)

// inline returns the edits that put each view's query in the place of its name. The statement
// lies within some views. queries holds those that have been expanded so far, by name.
func (s *session) inline(a *admission, within []string, queries map[string]string) (e edits, _ error) {
	size := 0
	for _, u := range a.views {
		at, err := u.ref.offset(), error(nil)
		if queries[u.View] == "" {
			queries[u.View], err = s.expand(u.source, a.open, within, queries)
		}
		if size += len(queries[u.View]); err == nil && size > query.MaxSQLBytes {
			err = query.Errorf(query.Exhausted, "the statement's views have more than the limit of %d bytes", query.MaxSQLBytes)
		}
		if err != nil {
			return nil, withoutPlace(err, "view "+u.View).(*query.Error).At(a.sql, at) //nolint:errorlint // withoutPlace makes it
		}
		e = append(e, u.replace(a.sql, "("+queries[u.View]+")", !takesNoAlias.MatchString(a.sql[max(at-64, 0):at])))
	}
	return append(e, a.unqualify()...).sorted(), nil
}

// expand returns a view's query with the views that it names put in, and in a form that means the same anywhere in a statement.
func (s *session) expand(view *source, open opener, within []string, queries map[string]string) (string, error) {
	if slices.Contains(within, view.View) {
		return "", query.Errorf(query.Invalid, "it depends on itself")
	}
	within = append(slices.Clip(within), view.View)
	tree, a, err := s.admit(sqltext.Trim(sqltext.PlainSpaces(view.Query)), open, within[0])
	if err != nil {
		return "", err
	}
	tree.visit(func(n node) {
		if n.text("class") == "PARAMETER" {
			err = query.Errorf(query.Invalid, "a view has no parameters")
		}
	})
	e, inner := s.inline(a, within, queries)
	if err = errors.Join(err, inner); err != nil {
		return "", err
	}
	for at, u := range a.uses {
		if at >= 0 && len(u.ref.path()) == 1 { // or else a WITH clause around the view could take the table's name
			e = append(e, edit{at, at, " main."})
		}
	}
	return e.sorted().apply(a.sql), nil
}

// withoutPlace words an error of a text that the caller has not seen. It returns nil or a *query.Error.
func withoutPlace(err error, context string) error {
	if err == nil {
		return nil
	}
	out := &query.Error{Kind: query.Failed, Err: fmt.Errorf("%s: %w", context, err)}
	if e, ok := errors.AsType[*query.Error](err); ok {
		out.Kind, out.Err = e.Kind, fmt.Errorf("%s: %w", context, e.Err)
	}
	return out
}

// listViews adds to a connection's tables each view that reads only those that are listed.
func (s *session) listViews(listed Listing, tables map[string]*duck.Table) {
	open := func(path []string, _ string) (*source, error) {
		name := path[len(path)-1]
		if whole := strings.Join(path, "."); slices.ContainsFunc(listed.Tables, func(t table.Info) bool { return t.Name == whole }) { // a history
			return &source{Opened: Opened{View: whole, Info: table.Info{Name: name}}}, nil
		}
		if listed.Views[name] == "" && !slices.ContainsFunc(listed.Tables, func(t table.Info) bool { return t.Name == name }) {
			return nil, errors.New("not listed")
		}
		return &source{Opened: Opened{View: name, Info: table.Info{Name: name}, Query: listed.Views[name]}}, nil
	}
	for name := range listed.Views {
		view, _ := open([]string{name}, "") // it is listed
		if text, err := s.expand(view, open, nil, map[string]string{}); err == nil {
			if tree, a, err := s.admit(text, open, ""); err == nil {
				tables[name] = &duck.Table{Query: a.edits(tree).apply(text)}
			}
		}
	}
}

// correctListing corrects a use of information_schema, to which every table is a view in one schema, named as a statement would name it.
func (a *admission) correctListing(ref node) edit {
	const names = `if(contains(table_name, '.'), split_part(table_name, '.', 1), table_schema) AS table_schema, split_part(table_name, '.', -1) AS table_name`
	path := ref.path()
	name, corrected := path[len(path)-1], names
	if name == "tables" {
		views := "''"
		for _, view := range a.viewNames {
			views += ", " + sqltext.String(view)
		}
		corrected += ", if(table_name IN (" + views + "), 'VIEW', 'BASE TABLE') AS table_type"
	}
	text := "(SELECT * REPLACE (" + corrected + ") FROM information_schema." + name + ")"
	if name == "schemata" {
		text = `(FROM information_schema.schemata UNION ALL SELECT DISTINCT s.* REPLACE (split_part(table_name, '.', 1) AS schema_name)
			FROM information_schema.schemata s, information_schema.tables WHERE catalog_name = 'temp' AND contains(table_name, '.'))`
	}
	return use{&source{Opened: Opened{Info: table.Info{Name: name}}}, ref}.replace(a.sql, text, true)
}
