package flight

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	arrowflight "github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql/schema_ref"

	"github.com/hotfootdb/hotfoot/internal/query"
	"github.com/hotfootdb/hotfoot/internal/query/sqltext"
)

// The one catalog and the default schema have no name, so that tools write the bare table names that
// DuckDB and Trino both take. There is one type of table, and there are no keys.
const tableType = "TABLE"

type (
	descriptor = *arrowflight.FlightDescriptor
	stream     = <-chan arrowflight.StreamChunk
)

// listing returns rows of text as a result.
func (s *sqlServer) listing(schema *arrow.Schema, rows ...[]string) (*arrow.Schema, stream, error) {
	b := array.NewRecordBuilder(s.Alloc, schema)
	defer b.Release()
	for _, row := range rows {
		for i, text := range row {
			b.Field(i).(interface{ AppendString(string) }).AppendString(text)
		}
	}
	chunks := make(chan arrowflight.StreamChunk, 1)
	chunks <- arrowflight.StreamChunk{Data: b.NewRecordBatch()}
	close(chunks)
	return schema, chunks, nil
}

var likeToRegexp = strings.NewReplacer(`\\_`, "_", `\\%`, "%", "%", ".*", "_", ".")

// like reports whether name matches a pattern of % and _, if there is one.
func like(pattern *string, name string) bool {
	if pattern == nil {
		return true
	}
	matched, _ := regexp.MatchString("^"+likeToRegexp.Replace(regexp.QuoteMeta(*pattern))+"$", name) // one too large matches nothing
	return matched
}

func inOurCatalog(catalog *string) bool { return catalog == nil || *catalog == "" }

// splitName divides a name from query.Runner.Tables.
func splitName(name string) (schema, table string) {
	if schema, table, ok := strings.Cut(name, "."); ok {
		return schema, table
	}
	return "", name
}

func (s *sqlServer) GetFlightInfoCatalogs(_ context.Context, desc descriptor) (*arrowflight.FlightInfo, error) {
	return s.info(desc, desc.Cmd, schema_ref.Catalogs), nil
}

func (s *sqlServer) DoGetCatalogs(context.Context) (*arrow.Schema, stream, error) {
	return s.listing(schema_ref.Catalogs, []string{""})
}

func (s *sqlServer) GetFlightInfoSchemas(_ context.Context, _ flightsql.GetDBSchemas, desc descriptor) (*arrowflight.FlightInfo, error) {
	return s.info(desc, desc.Cmd, schema_ref.DBSchemas), nil
}

func (s *sqlServer) DoGetDBSchemas(ctx context.Context, cmd flightsql.GetDBSchemas) (*arrow.Schema, stream, error) {
	names, err := s.opts.Runner.Tables(ctx, s.allow(ctx))
	if err != nil {
		return nil, nil, toStatus(err)
	}
	var rows [][]string
	for _, name := range append([]string{""}, names...) {
		schema, _ := splitName(name)
		if inOurCatalog(cmd.GetCatalog()) && like(cmd.GetDBSchemaFilterPattern(), schema) && !slices.ContainsFunc(rows, func(row []string) bool { return row[1] == schema }) {
			rows = append(rows, []string{"", schema})
		}
	}
	return s.listing(schema_ref.DBSchemas, rows...)
}

func (s *sqlServer) GetFlightInfoTableTypes(_ context.Context, desc descriptor) (*arrowflight.FlightInfo, error) {
	return s.info(desc, desc.Cmd, schema_ref.TableTypes), nil
}

func (s *sqlServer) DoGetTableTypes(context.Context) (*arrow.Schema, stream, error) {
	return s.listing(schema_ref.TableTypes, []string{tableType})
}

func tablesSchema(cmd flightsql.GetTables) *arrow.Schema {
	if cmd.GetIncludeSchema() {
		return schema_ref.TablesWithIncludedSchema
	}
	return schema_ref.Tables
}

func (s *sqlServer) GetFlightInfoTables(_ context.Context, cmd flightsql.GetTables, desc descriptor) (*arrowflight.FlightInfo, error) {
	return s.info(desc, desc.Cmd, tablesSchema(cmd)), nil
}

func (s *sqlServer) DoGetTables(ctx context.Context, cmd flightsql.GetTables) (*arrow.Schema, stream, error) {
	if types := cmd.GetTableTypes(); !inOurCatalog(cmd.GetCatalog()) ||
		len(types) > 0 && !slices.ContainsFunc(types, func(t string) bool { return strings.EqualFold(t, tableType) }) {
		return s.listing(tablesSchema(cmd))
	}
	names, err := s.opts.Runner.Tables(ctx, s.allow(ctx))
	if err != nil {
		return nil, nil, toStatus(err)
	}
	var rows [][]string
	for _, whole := range names {
		schema, name := splitName(whole)
		if !like(cmd.GetDBSchemaFilterPattern(), schema) || !like(cmd.GetTableNameFilterPattern(), name) {
			continue
		}
		row := []string{"", schema, name, tableType}
		if cmd.GetIncludeSchema() {
			columns, _, err := s.opts.Runner.Describe(ctx, query.Request{SQL: "SELECT * FROM " + strings.TrimSuffix(whole, name) + sqltext.Name(name), Allow: s.allow(ctx)})
			if e, ok := errors.AsType[*query.Error](err); ok && e.Kind == query.Unavailable && schema != "" {
				continue // a lake that is out of reach must not hide the other tables
			} else if err != nil {
				return nil, nil, toStatus(err)
			}
			row = append(row, string(arrowflight.SerializeSchema(columns, s.Alloc)))
		}
		rows = append(rows, row)
	}
	slices.SortStableFunc(rows, func(a, b []string) int { return strings.Compare(a[1], b[1]) })
	return s.listing(tablesSchema(cmd), rows...)
}

func (s *sqlServer) GetFlightInfoPrimaryKeys(_ context.Context, _ flightsql.TableRef, desc descriptor) (*arrowflight.FlightInfo, error) {
	return s.info(desc, desc.Cmd, schema_ref.PrimaryKeys), nil
}

func (s *sqlServer) DoGetPrimaryKeys(context.Context, flightsql.TableRef) (*arrow.Schema, stream, error) {
	return s.listing(schema_ref.PrimaryKeys)
}

func (s *sqlServer) GetFlightInfoImportedKeys(_ context.Context, _ flightsql.TableRef, desc descriptor) (*arrowflight.FlightInfo, error) {
	return s.info(desc, desc.Cmd, schema_ref.ImportedKeys), nil
}

func (s *sqlServer) DoGetImportedKeys(context.Context, flightsql.TableRef) (*arrow.Schema, stream, error) {
	return s.listing(schema_ref.ImportedKeys)
}

func (s *sqlServer) GetFlightInfoExportedKeys(_ context.Context, _ flightsql.TableRef, desc descriptor) (*arrowflight.FlightInfo, error) {
	return s.info(desc, desc.Cmd, schema_ref.ExportedKeys), nil
}

func (s *sqlServer) DoGetExportedKeys(context.Context, flightsql.TableRef) (*arrow.Schema, stream, error) {
	return s.listing(schema_ref.ExportedKeys)
}

func (s *sqlServer) GetFlightInfoCrossReference(_ context.Context, _ flightsql.CrossTableRef, desc descriptor) (*arrowflight.FlightInfo, error) {
	return s.info(desc, desc.Cmd, schema_ref.CrossReference), nil
}

func (s *sqlServer) DoGetCrossReference(context.Context, flightsql.CrossTableRef) (*arrow.Schema, stream, error) {
	return s.listing(schema_ref.CrossReference)
}
