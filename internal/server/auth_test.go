package server

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/hotfootdb/hotfoot/internal/auth"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

// Each token is its own name. Those that end in -a are for the table a alone.
const tokensYAML = `
tables: {a: {}, b: {onBadRow: quarantine}}
writers: {otlp: {table: b}}
auth:
  tokens:
    - {name: read, token: "read\n", scopes: [read]}
    - {name: write, token: write, scopes: [write]}
    - {name: admin, token: admin, scopes: [admin]}
    - {name: admin-a, token: admin-a, scopes: [admin], tables: [a]}
`

func TestHTTPRoutesAdmitOnlyTheirScopeAndTables(t *testing.T) {
	o := openServer(t, testenv.NewNode(t), tokensYAML+"cluster: {token: node}\nstate: {s: {}}")
	mux, untried := http.NewServeMux(), o.http.Routes()
	for _, pattern := range untried {
		mux.Handle(pattern, http.NotFoundHandler())
	}
	const anybody = "read write admin admin-a"
	for _, c := range []struct{ route, body, admitted string }{
		{"GET /", "", anybody},
		{"GET /console/console.js", "", anybody},
		{"GET /v1/session", "", anybody},
		{"GET /v1/arrivals", "", "read admin admin-a"},
		{"POST /v1/loads/a?name=f", "n\n1\n", "write admin admin-a"},
		{"POST /v1/loads/b?name=f", "n\n1\n", "write admin"},
		{"POST /v1/rejected/list", `{}`, "read admin"},
		{"POST /v1/rejected/replay", `{"table":"a"}`, "admin"},
		{"POST /v1/rejected/dismiss", `{"table":"a"}`, "admin"},
		{"POST /v1/events/a", `{"n":1}`, "write admin admin-a"},
		{"POST /v1/events/b", `{"secret":1}`, "write admin"},
		{"POST /v1/logs", "", "write admin"},
		{"POST /v1/sql", `{"sql":"select * from a"}`, "read admin admin-a"},
		{"POST /v1/sql", `{"sql":"select * from a, (select * from B)"}`, "read admin"},
		{"POST /v1/sql", `{"sql":"select * from logs"}`, "read admin"},
		{"GET /v1/events/b?follow=false", "", "read admin"},
		{"POST /v1/events/b/cursors/c", `{"next":0}`, "read admin"},
		{"GET /v1/state/s", "", "read admin"},
		{"GET /v1/state/s/k", "", "read admin"},
		{"POST /v1/state/s/k", `{"$set":{"n":1}}`, "write admin"},
		{"DELETE /v1/state/s/k", "", "write admin"},
		{"POST /v1/state/s", `[]`, "write admin"},
		{"POST /v1/state/s/k/actions/x", `{}`, "admin"},
		{"GET /v1/state/s/k/maps", "", "read admin"},
		{"GET /v1/state/s/k/maps/m", "", "read admin"},
		{"GET /v1/parked/s", "", "read admin"},
		{"POST /v1/parked/s", `{"all":true}`, "admin"},
		{"POST /v1/rebuild/s", `{"force":true}`, "admin"},
		{"POST /v1/sql", `{"sql":"select * from s"}`, "read admin"},
		{"POST /v1/sql", `{"sql":"select * from queries"}`, "read admin admin-a"},
		{"GET /v1/queries", "", "read admin admin-a"},
		{"POST /v1/queries/x/stop", "", "read admin admin-a"},
		{"GET /v1/status", "", "read admin admin-a"},
		{"GET /v1/nodes", "", "read admin admin-a"},
		{"GET /v1/cursors", "", "read admin admin-a"},
		{"GET /v1/tables/b/ddl", "", "read admin"},
		{"POST /v1/tables/b/fold", "", "admin"},
		{"GET /iceberg/v1/config", "", "read admin admin-a"},
		{"GET /iceberg/v1/namespaces", "", "read admin admin-a"},
		{"GET /iceberg/v1/namespaces/data", "", "read admin admin-a"},
		{"GET /iceberg/v1/namespaces/data/tables", "", "read admin admin-a"},
		{"GET /iceberg/v1/namespaces/data/tables/b", "", "read admin admin-a"},
		{"POST /iceberg/v1/namespaces/data/tables/b/metrics", "", "read admin admin-a"},
		{"GET /iceberg/v1/namespaces/data/views", "", "read admin admin-a"},
		{"GET /iceberg/v1/other", "", "read admin admin-a"},
		{"POST /iceberg/v1/namespaces", "{}", "read admin admin-a"},
		{"DELETE /iceberg/v1/namespaces/data", "", "read admin admin-a"},
		{"GET /metrics", "", "read admin"},
		{"GET /debug/pprof/", "", "admin"},
		{"GET /debug/pprof/heap", "", "admin"},
		{"GET /debug/pprof/symbol", "", "admin"},
		{"GET /debug/pprof/profile?seconds=1", "", "admin"},
		{"GET /debug/pprof/trace?seconds=0.01", "", "admin"},
		{"POST /v1/reload", `{}`, "admin"},
		{"POST /v1/nodes/resume", `{}`, "admin"},
		{"POST /v1/cursors/drop", `{"table":"b","name":"x"}`, "admin"},
		{"POST /v1/deletions/count", `{"table":"a","where":""}`, "admin admin-a"},
		{"POST /v1/deletions/count", `{"table":"b"}`, "admin"},
		{"POST /v1/deletions", `{"table":"a"}`, "admin admin-a"},
		{"POST /v1/deletions", `{"table":"b"}`, "admin"},
		{"POST /v1/tables/truncate", `{"table":"a"}`, "admin admin-a"},
		{"POST /v1/tables/truncate", `{"table":"b"}`, "admin"},
	} {
		var admitted []string
		for _, token := range []string{"read", "write", "admin", "admin-a"} {
			if answer := o.ask(token, c.route, c.body); !strings.HasPrefix(answer, "403") {
				require.Regexp(t, "^(200|202|204|400|404|406|415) ", answer, c.route)
				admitted = append(admitted, token)
			}
		}
		require.Equal(t, c.admitted, strings.Join(admitted, " "), "%s %s", c.route, c.body)
		for _, token := range []string{"", "wrong", "node"} {
			require.Equal(t, c.admitted != anybody, strings.HasPrefix(o.ask(token, c.route, c.body), "401 "), c.route)
		}
		method, path, _ := strings.Cut(c.route, " ")
		_, pattern := mux.Handler(httptest.NewRequest(method, path, nil))
		untried = slices.DeleteFunc(untried, func(other string) bool { return other == pattern })
	}
	require.Empty(t, untried, "every route needs a line above")
	require.Regexp(t, "^200 ", o.ask("", "GET /healthz", ""))
	require.Regexp(t, "^200 ", o.ask("", "GET /readyz", ""))
	require.Contains(t, o.ask("read", "GET /v1/status", ""), "secret")
	require.NotRegexp(t, `secret|"b"|"s"|"logs"`, o.ask("admin-a", "GET /v1/status", ""))
	require.Regexp(t, "^404 ", o.ask("admin", "POST /v1/events/logs", `{"message":"forged"}`))
}

func TestEveryGRPCMethodRefusesStrangersAndOtherScopes(t *testing.T) {
	const anybody, anyToken, readers, writers = "none wrong node read write admin", "read write admin", "read admin", "write admin"
	want := map[string]string{}
	for _, c := range []struct{ service, methods, admitted string }{
		{"grpc.health.v1.Health", "Check List", anybody},
		{"grpc.health.v1.Health", "Watch", anyToken},
		{"grpc.reflection.v1.ServerReflection", "ServerReflectionInfo", anyToken},
		{"grpc.reflection.v1alpha.ServerReflection", "ServerReflectionInfo", anyToken},
		{"talaria.Ingress", "Identify", anyToken},
		{"talaria.Ingress", "Ingest IngestWithTable Settle AwaitState", writers},
		{"talaria.Query", "Describe DescribeTable GetNodes GetSplits GetRows", readers},
		{"opentelemetry.proto.collector.logs.v1.LogsService", "Export", writers},
		{"hotfoot.Loads", "Load", writers},
		{"hotfoot.Topics", "Subscribe Acknowledge", readers},
		{"hotfoot.State", "Get Scan", readers},
		{"hotfoot.State", "Mutate", writers},
		{"hotfoot.State", "Call", "admin"},
		{"hotfoot.Cluster", "Hello Join Call", "node"},
		{"arrow.flight.protocol.FlightService", "Handshake ListFlights GetFlightInfo PollFlightInfo GetSchema DoGet DoExchange DoAction ListActions", readers},
		{"arrow.flight.protocol.FlightService", "DoPut", anyToken}, // it carries parameters or rows, and checks which
	} {
		for _, method := range strings.Fields(c.methods) {
			want["/"+c.service+"/"+method] = c.admitted
		}
	}

	n := testenv.NewNode(t)
	o := openServer(t, n, tokensYAML+fmt.Sprintf("cluster: {token: node, join: [%q]}", testenv.Addr(n.GRPCPort)))
	conn := o.dial()
	refusal := func(token, method string) codes.Code {
		stream, err := conn.NewStream(o.as(token), &grpc.StreamDesc{ServerStreams: true}, method)
		require.NoError(t, err)
		_ = stream.SendMsg(&emptypb.Empty{}) // the status comes from RecvMsg
		return status.Code(stream.RecvMsg(&emptypb.Empty{}))
	}
	got := map[string]string{}
	for service, info := range o.grpc.Register(auth.Open).GetServiceInfo() {
		for _, m := range info.Methods {
			method := "/" + service + "/" + m.Name
			var admitted []string
			for _, token := range strings.Fields(anybody) {
				known := strings.Contains(anyToken, token) && want[method] != "node"
				switch code := refusal(strings.TrimPrefix(token, "none"), method); code {
				case codes.Unauthenticated, codes.PermissionDenied:
					require.Equal(t, known, code == codes.PermissionDenied, "%s for %s: %s", method, token, code)
				default:
					admitted = append(admitted, token)
				}
			}
			got[method] = strings.Join(admitted, " ")
		}
	}
	require.Equal(t, want, got)
}

func TestGRPCKeepsToATokensTables(t *testing.T) {
	o := openServer(t, testenv.NewNode(t), tokensYAML)
	conn, limited := o.dial(), o.as("admin-a")
	denied := func(_ any, err error) {
		t.Helper()
		require.Equal(t, codes.PermissionDenied, status.Code(err), err)
	}
	csv, ingress := []byte("event,time\nx,1\n"), proto.NewIngressClient(conn)
	to := func(table string) *proto.IngestWithTableRequest {
		return &proto.IngestWithTableRequest{Tables: []string{table}, Data: &proto.IngestWithTableRequest_Csv{Csv: csv}}
	}
	denied(ingress.IngestWithTable(limited, to("b")))
	denied(ingress.Ingest(limited, &proto.IngestRequest{Data: &proto.IngestRequest_Csv{Csv: csv}})) // it would reach both tables
	_, err := ingress.IngestWithTable(limited, to("a"))
	require.NoError(t, err)
	require.Zero(t, o.store.Table("b").Stats().Rows)

	load, err := proto.NewLoadsClient(conn).Load(limited)
	require.NoError(t, err)
	require.NoError(t, load.Send(&proto.LoadRequest{Start: &proto.LoadStart{Tables: []string{"b"}}}))
	denied(load.Recv())

	_, err = ingress.IngestWithTable(o.as("write"), to("b"))
	require.NoError(t, err)
	query := proto.NewQueryClient(conn)
	denied(query.DescribeTable(limited, &proto.DescribeTableRequest{Name: "b"}))
	denied(query.GetSplits(limited, &proto.GetSplitsRequest{Table: "b"}))
	splits, err := query.GetSplits(o.as("read"), &proto.GetSplitsRequest{Table: "b"})
	require.NoError(t, err)
	denied(query.GetRows(limited, &proto.GetRowsRequest{SplitID: splits.Splits[0].SplitID, Columns: []string{"event"}}))
	described, err := query.Describe(limited, &proto.DescribeRequest{})
	require.NoError(t, err)
	require.Len(t, described.Tables, 1)

	sql, err := flightsql.NewClient(testenv.Addr(o.node.GRPCPort), nil, nil, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer sql.Close()
	info, err := sql.Execute(o.as("read"), "select * from b")
	require.NoError(t, err)
	_, err = sql.DoGet(limited, info.Endpoint[0].Ticket)
	require.ErrorContains(t, err, `not for table "b"`)
}
