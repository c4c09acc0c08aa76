// Package restcatalog serves the reading half of Iceberg's REST catalog protocol for the tables whose catalog Hotfoot keeps.
package restcatalog

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/internal/transport"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
)

// Path is where the catalog is on the HTTP port.
const Path = "/iceberg"

var (
	errNoNamespace = errors.New("no such namespace")
	errNoTable     = errors.New("no such table")
)

// Catalog is the tables that a node writes.
type Catalog struct {
	// Lakes returns those that the caller may read. It is not told that any other exists.
	Lakes func(context.Context) []*iceberg.Lake
}

// Routes returns the handlers by their patterns.
func (c Catalog) Routes() map[string]http.HandlerFunc {
	const namespace = Path + "/v1/namespaces/{namespace}"
	readOnly := func(w http.ResponseWriter, _ *http.Request) {
		writeError(w, http.StatusNotAcceptable, errors.New("this catalog is for reading; for other engines to change a table, give its sink a `catalog`"))
	}
	return map[string]http.HandlerFunc{
		"GET " + Path + "/v1/config":           answer(config),
		"GET " + Path + "/v1/namespaces":       answer(c.namespaces),
		"GET " + namespace:                     answer(c.namespace),
		"GET " + namespace + "/tables":         answer(c.tables),
		"GET " + namespace + "/tables/{table}": answer(c.table),
		// Clients that predate the list of endpoints ask for views, and report on their scans.
		"GET " + namespace + "/views":                   answer(func(*http.Request) (any, error) { return object{"identifiers": []object{}}, nil }),
		"POST " + namespace + "/tables/{table}/metrics": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) },
		"GET " + Path + "/": func(w http.ResponseWriter, _ *http.Request) {
			writeError(w, http.StatusNotFound, errors.New("not found"))
		},
		"POST " + Path + "/":   readOnly,
		"DELETE " + Path + "/": readOnly,
	}
}

type object = map[string]any

func answer(describe func(*http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch body, err := describe(r); {
		case errors.Is(err, errNoNamespace), errors.Is(err, errNoTable):
			writeError(w, http.StatusNotFound, err)
		case err != nil:
			writeError(w, http.StatusServiceUnavailable, err)
		case r.Method == http.MethodHead:
			w.WriteHeader(http.StatusNoContent)
		default:
			transport.WriteJSON(w, http.StatusOK, body)
		}
	}
}

// Deny answers a caller who is not admitted.
func Deny(w http.ResponseWriter, _ *http.Request, err error) {
	code := http.StatusForbidden
	if status.Code(err) == codes.Unauthenticated {
		code = http.StatusUnauthorized
	}
	writeError(w, code, err)
}

// writeError answers with an error as the protocol has it.
func writeError(w http.ResponseWriter, code int, err error) {
	kind := map[int]string{
		http.StatusUnauthorized: "NotAuthorizedException", http.StatusForbidden: "ForbiddenException", http.StatusNotFound: "NotFoundException",
		http.StatusNotAcceptable: "UnsupportedOperationException",
	}[code]
	switch {
	case errors.Is(err, errNoNamespace):
		kind = "NoSuchNamespaceException"
	case errors.Is(err, errNoTable):
		kind = "NoSuchTableException"
	case kind == "":
		kind = "ServiceUnavailableException"
	}
	transport.WriteJSON(w, code, object{"error": object{"message": status.Convert(err).Message(), "type": kind, "code": code}})
}

func config(*http.Request) (any, error) {
	const namespace = " /v1/{prefix}/namespaces/{namespace}"
	return object{"defaults": object{}, "overrides": object{}, "endpoints": []string{
		"GET /v1/{prefix}/namespaces", "GET" + namespace, "HEAD" + namespace,
		"GET" + namespace + "/tables", "GET" + namespace + "/tables/{table}", "HEAD" + namespace + "/tables/{table}",
	}}, nil
}

func (c Catalog) namespaces(r *http.Request) (any, error) {
	all := [][]string{}
	for _, l := range c.Lakes(r.Context()) {
		if r.URL.Query().Get("parent") == "" && !slices.ContainsFunc(all, func(name []string) bool { return name[0] == l.Namespace }) {
			all = append(all, []string{l.Namespace})
		}
	}
	return object{"namespaces": all}, nil
}

// within returns the lakes in a request's namespace.
func (c Catalog) within(r *http.Request) ([]*iceberg.Lake, error) {
	name := r.PathValue("namespace")
	lakes := slices.DeleteFunc(c.Lakes(r.Context()), func(l *iceberg.Lake) bool { return l.Namespace != name })
	if len(lakes) == 0 {
		return nil, fmt.Errorf("%w: %.100q", errNoNamespace, name)
	}
	return lakes, nil
}

func (c Catalog) namespace(r *http.Request) (any, error) {
	_, err := c.within(r)
	return object{"namespace": []string{r.PathValue("namespace")}, "properties": object{}}, err
}

func (c Catalog) tables(r *http.Request) (any, error) {
	lakes, err := c.within(r)
	all := []object{}
	for _, l := range lakes {
		// One whose warehouse cannot be reached is listed, and says so when it is loaded.
		if l.Last() == nil {
			if _, err := l.Current(r.Context()); errors.Is(err, iceberg.ErrNoTable) {
				continue
			}
		}
		all = append(all, object{"namespace": []string{l.Namespace}, "name": l.Table()})
	}
	return object{"identifiers": all}, err
}

func (c Catalog) table(r *http.Request) (any, error) {
	lakes, _ := c.within(r) // clients expect to hear of the table
	name := r.PathValue("table")
	i := slices.IndexFunc(lakes, func(l *iceberg.Lake) bool { return l.Table() == name })
	if i < 0 {
		return nil, fmt.Errorf("%w: %.100q", errNoTable, name)
	}
	v, err := lakes[i].Current(r.Context())
	if errors.Is(err, iceberg.ErrNoTable) {
		return nil, fmt.Errorf("%w: %s is made with its first rows", errNoTable, lakes[i].Name())
	} else if err != nil {
		return nil, err
	}
	uri, metadata := v.Metadata()
	return object{"metadata-location": uri, "metadata": metadata, "config": object{}}, nil
}
