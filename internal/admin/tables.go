package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/admin/erase"
	"github.com/hotfootdb/hotfoot/internal/auth"
	"github.com/hotfootdb/hotfoot/internal/cluster"
	"github.com/hotfootdb/hotfoot/internal/transport"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
	"github.com/hotfootdb/hotfoot/storage"
)

// The actions of a TableChange.
const (
	TruncateTable = "truncate"
	DropTable     = "drop"
	DropColumn    = "drop-column"
	RetypeColumn  = "retype-column"
)

// TableChange is the body of POST /v1/tables/{action}.
type TableChange struct {
	Table  string `json:"table"`
	Column string `json:"column,omitempty"`
	Type   string `json:"type,omitempty"`  // for retype-column
	Force  bool   `json:"force,omitempty"` // give up rows that are not yet delivered
}

// TableChanged is the answer to a TableChange or a Reload: a line for each node.
type TableChanged struct {
	Messages []string `json:"messages"`
}

// tableOrder is a TableChange between nodes.
type tableOrder struct {
	TableChange
	Action string
	Check  bool // only say whether it would be refused
}

// changeTables returns the handler that makes a TableChange on every node.
func (a *Admin) changeTables() http.HandlerFunc {
	change := cluster.NewOperation(a.Node, "change-table", func(_ context.Context, o tableOrder) (message string, err error) {
		if o.Check {
			if err = o.check(a.Store, o.Action); err == nil && o.Action == RetypeColumn {
				to, _ := column.ParseType(o.Type) // check has parsed it
				err = a.Store.Stored(o.Table).CheckRetype(o.Column, to)
			}
			return "", changeStatus(err)
		}
		if message, err = o.Apply(a.Store, o.Action); err == nil {
			a.Log.Warn("an operator changed a table", "change", message)
		}
		return message, changeStatus(err)
	})
	return func(w http.ResponseWriter, r *http.Request) {
		order := tableOrder{Action: r.PathValue("action"), Check: true}
		if !transport.ReadJSON(w, r, &order.TableChange) {
			return
		}
		if err := a.Tokens.Allow(r.Context(), auth.Admin, order.Table); err != nil {
			transport.WriteDenial(w, err)
			return
		}
		act := order
		act.Check = false
		checkThenAct(w, r, change, order, act)
	}
}

// refusals gives the HTTP status for an operation's error that another attempt would not mend.
var refusals = map[codes.Code]int{codes.NotFound: http.StatusNotFound, codes.InvalidArgument: http.StatusBadRequest, codes.FailedPrecondition: http.StatusConflict}

// checkThenAct runs an operation twice on every node, first as a check, so that one's refusal seldom comes after another has acted.
func checkThenAct[Order any](w http.ResponseWriter, r *http.Request, operation cluster.Operation[Order, string], check, act Order) {
	_, err := joinAnswers(operation.Each(r.Context(), check))
	var done []string
	if err == nil {
		done, err = joinAnswers(operation.Each(context.WithoutCancel(r.Context()), act))
	}
	if err != nil {
		transport.WriteError(w, cmp.Or(refusals[status.Code(err)], http.StatusServiceUnavailable), err)
		return
	}
	transport.WriteJSON(w, http.StatusOK, TableChanged{done})
}

// joinAnswers returns what each node did. A node may lack the table or column, so long as one has it.
func joinAnswers(answers []cluster.Result[string], err error) ([]string, error) {
	if err != nil {
		return nil, err
	}
	var done, lacking, failed []string
	var code codes.Code
	for _, a := range answers {
		switch st := status.Convert(a.Err); st.Code() {
		case codes.OK:
			done = append(done, fmt.Sprintf("%s: %s", a.Node, a.Value))
		case codes.NotFound:
			lacking = append(lacking, st.Message())
		default:
			code, failed = st.Code(), append(failed, st.Message())
		}
	}
	switch {
	case len(failed) > 0:
		if slices.ContainsFunc(answers, func(a cluster.Result[string]) bool { return a.Value != "" }) {
			failed = append(append(failed, "It is done on these nodes, and can be run again:"), done...)
		}
		return nil, status.Error(code, strings.Join(failed, "\n"))
	case len(done) == 0:
		return nil, status.Error(codes.NotFound, strings.Join(lacking, "\n"))
	}
	return append(done, lacking...), nil
}

func changeStatus(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	} else if errors.Is(err, storage.ErrNoTable) || errors.Is(err, storage.ErrNoColumn) {
		return status.Error(codes.NotFound, err.Error())
	}
	return status.Error(codes.FailedPrecondition, err.Error())
}

// check returns why a change would be refused, as far as that can be told without reading rows.
func (c TableChange) check(store *storage.Store, action string) error {
	if !slices.Contains([]string{TruncateTable, DropTable, DropColumn, RetypeColumn}, action) {
		return status.Errorf(codes.InvalidArgument, "unknown action %.100q: want truncate, drop, drop-column or retype-column", action)
	}
	if _, err := column.ParseType(c.Type); err != nil && action == RetypeColumn {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	table, ofColumn := store.Stored(c.Table), action == DropColumn || action == RetypeColumn
	switch {
	case table == nil:
		return fmt.Errorf("%w: %.100q", storage.ErrNoTable, c.Table)
	case erase.Busy(table) != nil:
		return erase.Busy(table)
	case ofColumn && table.Schema().Index(c.Column) < 0:
		return fmt.Errorf("%w: %.100q in table %s", storage.ErrNoColumn, c.Column, c.Table)
	case !ofColumn && c.Column != "":
		return status.Errorf(codes.InvalidArgument, "%s is for a whole table, and takes no column", action)
	case !c.Force && action != RetypeColumn:
		for _, cursor := range table.Cursors() {
			if cursor.Lag > 0 && !cursor.Unpinned {
				return fmt.Errorf("%d %w from table %s to %q: stop the writers and wait, or give the rows up with --force",
					cursor.Lag, storage.ErrUndelivered, c.Table, cursor.Name)
			}
		}
	}
	return nil
}

// Apply makes a change in one store, and says what it did.
func (c TableChange) Apply(store *storage.Store, action string) (string, error) {
	table := store.Stored(c.Table)
	if err := c.check(store, action); err != nil {
		return "", err
	}
	lake := ""
	for _, cursor := range table.Cursors() {
		if iceberg.ReadProgress(table.Cursor(cursor.Name).State()).UUID != "" {
			lake = "; those in its Iceberg table stay there, and in its history"
		}
	}
	switch rows := table.Stats().Rows; action {
	case TruncateTable:
		return fmt.Sprintf("deleted the %d rows of table %s%s", rows, c.Table, lake), table.Truncate(c.Force)
	case DropTable:
		return fmt.Sprintf("dropped table %s and its %d rows%s", c.Table, rows, lake), table.Drop(c.Force)
	case DropColumn:
		return fmt.Sprintf("dropped column %q of table %s", c.Column, c.Table), table.DropColumn(c.Column, c.Force)
	}
	to, _ := column.ParseType(c.Type) // check has parsed it
	return fmt.Sprintf("column %q of table %s is now %s", c.Column, c.Table, to), table.RetypeColumn(c.Column, to)
}
