package admin

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/auth"
	"github.com/hotfootdb/hotfoot/internal/transport"
	"github.com/hotfootdb/hotfoot/sink/iceberg/restcatalog"
	"github.com/hotfootdb/hotfoot/storage"
)

func (a *Admin) serveDDL(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("table")
	if err := a.Tokens.Allow(r.Context(), auth.Read, name); err != nil {
		transport.WriteDenial(w, err)
		return
	}
	table := a.Current().Config.Tables[name]
	if table == nil {
		transport.WriteError(w, http.StatusNotFound, fmt.Errorf("%w: %.100q", storage.ErrNoTable, name))
		return
	}
	ddl, err := a.ddl(r, table)
	if err != nil {
		transport.WriteError(w, http.StatusBadRequest, err)
		return
	}
	transport.WriteJSON(w, http.StatusOK, map[string]string{"ddl": ddl})
}

func (a *Admin) ddl(r *http.Request, table *config.Table) (string, error) {
	ctx, query := r.Context(), r.URL.Query()
	c, err := chooseFileSink(table, query.Get("sink"))
	if err != nil {
		return "", err
	}
	d := a.delivery(table.Name, c.Name)
	if d == nil {
		return "", fmt.Errorf("the sink %q is not running", c.Name)
	}
	if lake := d.Lake(); lake != nil {
		served := url.URL{Scheme: "http", Host: r.Host, Path: restcatalog.Path}
		if r.TLS != nil {
			served.Scheme = "https"
		}
		name := cmp.Or(query.Get("catalog"), "lake")
		if !column.IsSQLName(name) {
			return "", errors.New("a catalog's name must match [a-z][a-z0-9_]*")
		}
		return lake.Connect(name, served.String(), a.Tokens.Required()), nil
	}
	hive, err := d.HiveTable(ctx)
	if err != nil {
		return "", err
	}
	hive.Catalog, hive.Schema = cmp.Or(query.Get("catalog"), "hive"), cmp.Or(query.Get("schema"), "default")
	return hive.DDL()
}

// chooseFileSink returns the file or Iceberg sink of that name or, with no name, the only one.
func chooseFileSink(table *config.Table, name string) (config.Sink, error) {
	sinks := slices.DeleteFunc(table.Sinks(), func(c config.Sink) bool { return !c.WritesFiles() && c.Iceberg == nil })
	if len(sinks) == 0 {
		return config.Sink{}, fmt.Errorf("table %s has no sink that writes files", table.Name)
	}
	var names []string
	for _, c := range sinks {
		if c.Name == name || name == "" && len(sinks) == 1 {
			return c, nil
		}
		names = append(names, c.Name)
	}
	return config.Sink{}, fmt.Errorf("choose a sink of table %s: one of %q", table.Name, names)
}
