//go:build integration

package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/test/testenv"
)

func TestTokensHoldForEveryTableThatTrinoReads(t *testing.T) {
	n, trino := testenv.NewNode(t), sharedTrino(t)
	direct := trino.AddCatalog(t, testenv.TrinoThrift(n.ThriftPort), "data")
	other := trino.AddCatalog(t, testenv.TrinoThrift(n.ThriftPort), "data")
	n.Configure(fmt.Sprintf(`
tables: {eventlog: &kept {compact: {iceberg: {warehouse: lake}}}, closed: *kept}
state: {secrets: {}}
auth: {tokens: [{name: admin, token: admin, scopes: [admin]}, {name: narrow, token: narrow, scopes: [read], tables: [eventlog]}]}
sql: {trino: {url: 'http://%s', catalog: %s}}`, testenv.Addr(trino.Port), direct.Catalog)).Start()
	call(t, n, http.StatusOK, http.MethodPost, "/v1/events/eventlog", "admin", `{"user":"ana"}`)
	call(t, n, http.StatusOK, http.MethodPost, "/v1/state/secrets/ana", "admin", `{"$set":{"pin":"s3cret"}}`)

	const join = ` from eventlog e join secrets s on s.key = e."user"`
	require.Contains(t, fmt.Sprint(direct.Rows(t, "explain select s.document"+join)), "IndexJoin")
	require.Contains(t, postSQL(t, n, "admin", http.StatusOK, "select s.document"+join), "s3cret")
	for _, sql := range []string{
		"select s.document" + join, "explain select s.document" + join, "explain analyze select s.document" + join,
		"select cast(json_extract_scalar(s.document, '$.pin') as integer)" + join, // its error would quote the value
		"select * from history.closed", "select * from secrets limit 0", "select document + 1 from secrets",
	} {
		require.NotContains(t, postSQL(t, n, "narrow", http.StatusForbidden, sql), "s3cret")
	}
	postSQL(t, n, "narrow", http.StatusForbidden, "select s.document"+join+" where s.key <> ?", "x")
	postSQL(t, n, "admin", http.StatusForbidden, "select s.document"+strings.Replace(join, "secrets", other.Catalog+".data.secrets", 1))
	require.Contains(t, postSQL(t, n, "narrow", http.StatusOK, `with secrets as (select "user" from eventlog) select * from secrets`), "ana")
	require.Contains(t, postSQL(t, n, "narrow", http.StatusOK, `select "user" from history.eventlog`), "ana")

	ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer narrow")
	_, err := dialFlight(t, n).Prepare(ctx, "select s.*"+join)
	require.Equal(t, codes.PermissionDenied, status.Code(err), err)
}
