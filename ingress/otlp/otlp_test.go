package otlp

import (
	"bytes"
	"context"
	"encoding/json"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploggrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/log"
	sdk "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"
	collector "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	logs "go.opentelemetry.io/proto/otlp/logs/v1"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/ingress/claim/claimtest"
	"github.com/hotfootdb/hotfoot/ingress/rejected"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
)

const maxBytes = 1 << 20

var when = time.Date(2030, 1, 2, 3, 4, 5, 6000, time.UTC)

func newService(t testing.TB, static column.Schema) *Service {
	store := storagetest.Open(t, storage.TableConfig{Name: "otel", HashBy: "service", SortBy: "time", Static: static}, rejected.Config())
	allow := func(context.Context, string) error { return nil }
	return &Service{Pipeline: &ingress.Pipeline{Store: store}, Table: "otel", MaxBytes: maxBytes, Allow: allow}
}

func (s *Service) rows(t *testing.T) []column.Row {
	return storagetest.Rows(t, s.Pipeline.Store.Table(s.Table))
}

func (s *Service) post(media, encoding, body string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/v1/logs", strings.NewReader(body))
	r.Header.Set("Content-Type", media)
	r.Header.Set("Content-Encoding", encoding)
	s.ServeHTTP(w, r)
	return w
}

// exporters runs a test with each of the SDK's ways to reach a service.
func exporters(t *testing.T, static column.Schema, test func(*testing.T, *Service, sdk.Exporter)) {
	overGRPC := func(t *testing.T, s *Service) (sdk.Exporter, error) {
		server := grpc.NewServer(ingress.ServerOptions("node")...)
		s.Register(server)
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		go server.Serve(l) //nolint:errcheck // it ends with Stop
		t.Cleanup(server.Stop)
		return otlploggrpc.New(t.Context(), otlploggrpc.WithEndpointURL("http://"+l.Addr().String()), otlploggrpc.WithCompressor("gzip"),
			otlploggrpc.WithRetry(otlploggrpc.RetryConfig{Enabled: true, InitialInterval: 1, MaxInterval: 1, MaxElapsedTime: time.Minute}))
	}
	overHTTP := func(t *testing.T, s *Service) (sdk.Exporter, error) {
		server := httptest.NewServer(s)
		t.Cleanup(server.Close)
		return otlploghttp.New(t.Context(), otlploghttp.WithEndpointURL(server.URL), otlploghttp.WithCompression(otlploghttp.GzipCompression),
			otlploghttp.WithRetry(otlploghttp.RetryConfig{Enabled: true, InitialInterval: 1, MaxInterval: 1, MaxElapsedTime: time.Minute}))
	}
	for name, connect := range map[string]func(*testing.T, *Service) (sdk.Exporter, error){"grpc": overGRPC, "http": overHTTP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newService(t, static)
			exporter, err := connect(t, s)
			require.NoError(t, err)
			defer exporter.Shutdown(t.Context()) //nolint:errcheck // it holds nothing
			test(t, s, exporter)
		})
	}
}

// captured is an exporter that keeps the records.
type captured struct {
	sdk.Exporter
	records []sdk.Record
}

func (c *captured) Export(_ context.Context, records []sdk.Record) error {
	c.records = append(c.records, records[0].Clone())
	return nil
}

// emit returns what the SDK makes of a record for each list of attributes.
func emit(ctx context.Context, attributes ...[]attribute.KeyValue) []sdk.Record {
	c, origin := &captured{}, resource.NewSchemaless(attribute.String("service.name", "shop"), attribute.Int("process.pid", 7))
	logger := sdk.NewLoggerProvider(sdk.WithResource(origin), sdk.WithProcessor(sdk.NewSimpleProcessor(c))).Logger("cart", log.WithInstrumentationVersion("1.2"))
	for _, list := range attributes {
		var r log.Record
		r.SetTimestamp(when.Add(999))
		r.SetSeverity(log.SeverityWarn2)
		r.SetBody(attribute.StringValue("slow"))
		r.AddAttributes(list...)
		logger.Emit(ctx, r)
	}
	return c.records
}

func TestTheSDKsRecordsBecomeRows(t *testing.T) {
	exporters(t, nil, func(t *testing.T, s *Service, exporter sdk.Exporter) {
		span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{0xab, 15: 1}, SpanID: trace.SpanID{7: 0xcd}})
		require.NoError(t, exporter.Export(t.Context(), emit(trace.ContextWithSpanContext(t.Context(), span), []attribute.KeyValue{
			attribute.String("http.route", "/pay"), attribute.String("empty", ""), attribute.Int64("n", math.MinInt64), attribute.Bool("ok", false),
			attribute.Float64("ratio", 0.1), attribute.StringSlice("tags", []string{"a", `"`}), attribute.String("day", "2030-01-02T03:04:05Z"),
		})))
		rows := s.rows(t)
		require.Len(t, rows, 1)
		require.JSONEq(t, `{"process.pid":7,"service.name":"shop"}`, string(rows[0]["resource"].(json.RawMessage)))
		delete(rows[0], "resource")
		require.Equal(t, column.Row{
			"time": when, "service": "shop", "severity": "WARN2", "severity_number": int32(14), "body": "slow",
			"trace_id": "ab000000000000000000000000000001", "span_id": "00000000000000cd", "otel.scope.name": "cart", "otel.scope.version": "1.2",
			"http.route": "/pay", "empty": "", "n": int64(math.MinInt64), "ok": false, "ratio": 0.1, "tags": json.RawMessage(`["a","\""]`),
			"day": "2030-01-02T03:04:05Z",
		}, rows[0])
	})
}

func TestTheSDKIsToldOfRecordsSetAside(t *testing.T) {
	static := column.Schema{{Name: "time", Type: column.Timestamp}, {Name: "n", Type: column.Int64}}
	exporters(t, static, func(t *testing.T, s *Service, exporter sdk.Exporter) {
		records := emit(t.Context(), []attribute.KeyValue{attribute.Int("n", 1)}, []attribute.KeyValue{attribute.String("n", "many")})
		require.ErrorContains(t, exporter.Export(t.Context(), records), `column "n", row 1`)
		require.Empty(t, s.rows(t))

		s.Pipeline.Quarantine = []string{s.Table}
		require.ErrorContains(t, exporter.Export(t.Context(), records), "(1 logs rejected)")
		require.Equal(t, []column.Row{{"time": when, "n": int64(1)}}, s.rows(t))
		require.EqualValues(t, 1, s.Pipeline.Store.Table(rejected.Table).Stats().Rows)
	})
}

func TestTheSDKTriesAgainWhileTheNodeTakesNoRows(t *testing.T) {
	exporters(t, nil, func(t *testing.T, s *Service, exporter sdk.Exporter) {
		var calls atomic.Int32
		s.Pipeline.Gate = func() error {
			if calls.Add(1) == 1 {
				return storage.ErrDiskFull
			}
			return nil
		}
		began := time.Now()
		require.NoError(t, exporter.Export(t.Context(), emit(t.Context(), nil)))
		require.GreaterOrEqual(t, time.Since(began), retryDelay)
		require.Len(t, s.rows(t), 1)
	})
}

func TestJSON(t *testing.T) {
	s := newService(t, nil)
	w := s.post("application/json; charset=utf-8", "", `{"later": [{"x": 1}], "resourceLogs": [{"scopeLogs": [{"scope": null, "logRecords": [
		{"timeUnixNano": "1893553445000006999", "severityNumber": 17, "severityText": "Oops", "flags": 1, "eventName": "paid",
		 "traceId": "5B8EFFF798038103d269b633813fc60c", "spanId": "0000000000000000",
		 "body": {"kvlistValue": {"values": [{"key": "a", "value": {"arrayValue": {"values": [{"doubleValue": "NaN"}, {}, {"boolValue": true}]}}}]}},
		 "attributes": [{"key": "big", "value": {"intValue": "9007199254740993"}}, {"key": "raw", "value": {"bytesValue": "-_8"}},
		   {"value": {"stringValue": "`+strings.Repeat(`\u00e9`, 9000)+`"}, "key": "long"}, {"key": "none", "value": {}}]},
		{"observedTimeUnixNano": 1893553445000007000, "severityNumber": "SEVERITY_NUMBER_INFO", "body": {"intValue": 5}}
	]}], "resource": {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}}]}`)
	require.Equal(t, "200 application/json {}", strings.Join([]string{w.Result().Status[:3], w.Header().Get("Content-Type"), w.Body.String()}, " "))
	origin := json.RawMessage(`{"service.name":"shop"}`)
	require.Equal(t, []column.Row{{
		"time": when, "service": "shop", "resource": origin, "severity": "Oops", "severity_number": int32(17), "otel.event.name": "paid",
		"trace_id": "5b8efff798038103d269b633813fc60c", "body": `{"a":["NaN",null,true]}`, "big": int64(9007199254740993), "raw": "+/8=",
		"long": strings.Repeat("é", 9000),
	}, {
		"time": when.Add(time.Microsecond), "service": "shop", "resource": origin, "severity": "INFO", "severity_number": int32(9), "body": "5",
	}}, s.rows(t))
}

func request(records ...*logs.LogRecord) []byte {
	message, _ := proto.Marshal(&collector.ExportLogsServiceRequest{ResourceLogs: []*logs.ResourceLogs{{ScopeLogs: []*logs.ScopeLogs{{LogRecords: records}}}}})
	return message
}

func stringValue(s string) *common.AnyValue {
	return &common.AnyValue{Value: &common.AnyValue_StringValue{StringValue: s}}
}

func TestARepeatWithAnIdempotencyKeyAddsNothingOnAnyNode(t *testing.T) {
	var cluster claimtest.Cluster
	for node := range 2 {
		s := newService(t, nil)
		s.Pipeline.Claims = cluster.Join(s.Pipeline.Store).Claims
		for range 2 {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/v1/logs", bytes.NewReader(request(&logs.LogRecord{Body: stringValue("no time")})))
			r.Header.Set("Content-Type", typeProtobuf)
			r.Header.Set("Idempotency-Key", "k")
			s.ServeHTTP(w, r)
			require.Equal(t, http.StatusOK, w.Code, w.Body)
		}
		require.Len(t, s.rows(t), 1-node)
	}
}

func TestNoAttributeIsLostForItsNameOrType(t *testing.T) {
	s, nanos := newService(t, nil), uint64(when.UnixNano())
	response, err := s.export(t.Context(), "", func() ([]byte, error) {
		return request(
			&logs.LogRecord{TimeUnixNano: nanos, Attributes: []*common.KeyValue{{Key: "n", Value: &common.AnyValue{Value: &common.AnyValue_IntValue{IntValue: 1}}}}},
			&logs.LogRecord{TimeUnixNano: nanos + 1000, Body: stringValue("own"), Attributes: []*common.KeyValue{{Key: "n", Value: stringValue("many")}, {Key: "body", Value: stringValue("other")}}},
		), nil
	})
	require.NoError(t, err)
	require.Zero(t, response.GetPartialSuccess().GetRejectedLogRecords())
	require.Regexp(t, `"body__2".*: 1; .*"n__string".*: 1$`, response.GetPartialSuccess().GetErrorMessage())
	require.Equal(t, []column.Row{
		{"time": when, "resource": json.RawMessage("{}"), "n": int64(1)},
		{"time": when.Add(time.Microsecond), "resource": json.RawMessage("{}"), "n__string": "many", "body": "own", "body__2": "other"},
	}, s.rows(t))
}

func TestFailuresHaveTheProtocolsCodes(t *testing.T) {
	var bomb bytes.Buffer
	zip := gzip.NewWriter(&bomb)
	_, _ = zip.Write(make([]byte, maxBytes+1))
	require.NoError(t, zip.Close())
	deep := stringValue("")
	for range column.MaxNesting + 1 {
		deep = &common.AnyValue{Value: &common.AnyValue_ArrayValue{ArrayValue: &common.ArrayValue{Values: []*common.AnyValue{deep}}}}
	}
	const record = `{"resourceLogs":[{"scopeLogs":[{"logRecords":[`
	s, good := newService(t, nil), request(&logs.LogRecord{})
	for _, c := range []struct {
		media, encoding, body string
		code                  int
		message               string
	}{
		{typeProtobuf, "", "", 200, ""},
		{typeJSON, "", "{}", 200, "{}"},
		{typeProtobuf, "", string(good) + "\x0a\x05", 400, "not a protobuf"},
		{typeProtobuf, "gzip", "not gzip at all", 400, "gzip"},
		{typeJSON, "", record + `{}]}]}]} x`, 400, "expected the end"},
		{typeJSON, "", record + `{},]}]}]}`, 400, "expected {"},
		{typeJSON, "", record + `{"timeUnixNano":"noon"}]}]}]}`, 400, "timeUnixNano"},
		{typeJSON, "", record + `{"traceId":"W47/95gDgQPSabYzgT/GDA=="}]}]}]}`, 400, "traceId"},
		{typeJSON, "", record + `{"body":` + strings.Repeat(`{"arrayValue":{"values":[`, 10_000), 413, "nesting"},
		{typeProtobuf, "", string(request(&logs.LogRecord{Body: deep})), 413, "nesting"},
		{typeProtobuf, "gzip", bomb.String(), 413, "smaller batches"},
		{typeProtobuf, "br", "", 415, "use gzip"},
		{"text/plain", "", "", 415, typeProtobuf},
	} {
		w := s.post(c.media, c.encoding, c.body)
		require.Equal(t, c.code, w.Code, w.Body.String())
		require.Contains(t, w.Body.String(), c.message)
		require.Equal(t, c.media == typeProtobuf, w.Header().Get("Content-Type") == typeProtobuf)
	}
	require.Empty(t, s.rows(t))

	s.Pipeline.Gate = func() error { return storage.ErrDiskFull }
	w := s.post(typeProtobuf, "", string(good))
	require.Equal(t, []any{503, "1"}, []any{w.Code, w.Header().Get("Retry-After")})
	failure := status.New(codes.Unknown, "").Proto()
	require.NoError(t, proto.Unmarshal(w.Body.Bytes(), failure))
	details := status.FromProto(failure).Details()
	require.Equal(t, retryDelay, details[len(details)-1].(*errdetails.RetryInfo).GetRetryDelay().AsDuration())
}

// FuzzDecode holds the decoder to the generated one: what that takes, this takes, with a row for each record.
func FuzzDecode(f *testing.F) {
	f.Add(request(&logs.LogRecord{Body: stringValue("a"), TraceId: []byte{1}, Attributes: []*common.KeyValue{{Key: "k", Value: stringValue("v")}}}, &logs.LogRecord{}))
	f.Add([]byte(`{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"body":{"doubleValue":1.5}}]}]}]}`))
	f.Fuzz(func(t *testing.T, message []byte) {
		if converted, err := appendProtobuf(nil, message); err == nil {
			message = converted
		}
		batch, err := new(decoder).decode(message, when, func(int) error { return nil })
		var generated logs.LogsData
		if proto.Unmarshal(message, &generated) != nil || ingress.Code(err) == codes.ResourceExhausted {
			return
		}
		require.NoError(t, err)
		records := 0
		for _, r := range generated.GetResourceLogs() {
			for _, scope := range r.GetScopeLogs() {
				records += len(scope.GetLogRecords())
			}
		}
		require.Equal(t, records, batch.Rows)
	})
}
