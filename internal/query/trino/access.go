package trino

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/query"
)

// checkPlan refuses, before it runs, a statement that Trino's plan shows to write or to scan a closed table.
// The plan has the scans of table functions, which checkTables cannot see, but it leaves out the sources of index joins.
func (r *Runner) checkPlan(ctx context.Context, st statement, allow func(table string) error) error {
	st.explain = "EXPLAIN (TYPE IO, FORMAT JSON)"
	rows, err := r.collect(ctx, st)
	if err != nil {
		return err
	}
	var plan struct {
		Inputs *[]struct {
			Table struct {
				Catalog     string
				SchemaTable struct{ Schema, Table string }
			}
		} `json:"inputTableColumnInfos"`
		Output any `json:"outputTable"`
	}
	if len(rows) != 1 || json.Unmarshal([]byte(text(rows[0][0])), &plan) != nil || plan.Inputs == nil || plan.Output != nil {
		return query.Errorf(query.Invalid, "Trino's plan does not show that the statement only reads")
	}
	for _, input := range *plan.Inputs {
		t := input.Table
		if err := r.permit(tableName{t.Catalog, t.SchemaTable.Schema, t.SchemaTable.Table}, allow); err != nil {
			return err
		}
	}
	return nil
}

// checkTables refuses a query that has been submitted unless the caller may read every table that it uses. It asks
// for the list on which Trino enforces its own access rules, which is made before any optimising. Nothing
// that the query gives, not even its columns or its error, goes to the caller before this has passed.
func (c *cursor) checkTables(id string) error {
	address := c.origin.JoinPath("v1", "query", id)
	address.RawQuery = "pruned=true"
	var info struct{ ReferencedTables *[]tableName }
	if err := c.get(http.MethodGet, address.String(), "", &info); err != nil {
		return err
	} else if info.ReferencedTables == nil {
		return query.Errorf(query.Unavailable, "Trino does not say which tables the statement reads")
	}
	for _, t := range *info.ReferencedTables {
		if err := c.runner.permit(t, c.st.allow); err != nil {
			return err
		}
	}
	return nil
}

// conceal replaces the error of a statement that Trino cannot analyse, if the statement has the name of a closed
// table. Trino lists no tables for such a statement, and its error could tell of that table's columns.
func (r *Runner) conceal(ctx context.Context, req query.Request, failure error) error {
	if e, ok := errors.AsType[*query.Error](failure); !ok || e.Kind != query.Invalid {
		return failure
	}
	tables, err := r.Tables(ctx, func(string) error { return nil })
	if err != nil {
		return err
	}
	// The text is not split as SQL, so that no difference between dialects' quotes or comments can hide a name.
	for word := range strings.FieldsFuncSeq(strings.ToLower(req.SQL), func(c rune) bool { return c != '_' && !unicode.IsLetter(c) && !unicode.IsDigit(c) }) {
		if !slices.Contains(tables, word) {
			continue
		}
		if err := req.Allow(word); err != nil {
			return &query.Error{Kind: query.Denied, Err: err}
		}
	}
	return failure
}

type tableName struct{ Catalog, Schema, Table string }

func (r *Runner) permit(t tableName, allow func(table string) error) error {
	if !strings.EqualFold(t.Catalog, r.Catalog) || !slices.Contains([]string{r.Schema, r.Schema + "_partial", config.HistorySchema}, t.Schema) {
		return query.Errorf(query.Denied, "%s.%s.%s is not one of this cluster's tables; ask Trino itself", t.Catalog, t.Schema, t.Table)
	}
	if err := allow(t.Table); err != nil {
		return &query.Error{Kind: query.Denied, Err: err}
	}
	return nil
}
