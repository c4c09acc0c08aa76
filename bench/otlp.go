package main

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"

	common "go.opentelemetry.io/proto/otlp/common/v1"
	otlp "go.opentelemetry.io/proto/otlp/logs/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/format/json"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

const (
	cpuPerGigabyte = "CPU seconds per GB of requests"
	jsonEvents     = "JSON events"
	otlpGRPC       = "OTLP over gRPC"
	otlpProtobuf   = "OTLP over HTTP"
	otlpJSON       = "OTLP as JSON"
)

// firstMillion returns the start of the clickstream, for measurements whose requests or peers are too large for all of it.
func (l *load) firstMillion() []*column.Batch {
	return l.batches[:min(len(l.batches), 1_000_000/bulkRows)]
}

// measureOTLP sends the same events as JSON Lines and as log records.
func measureOTLP(r *run) {
	batches := r.firstMillion()
	measure := func(system, path, media string, encode func(*column.Batch) ([]byte, error)) {
		requests := encodeAll(len(batches), func(i int, _ *rand.Rand) []byte {
			request, _ := encode(batches[i]) // expectRows would miss its rows
			return request
		})
		r.do(func(r *run) {
			n := testenv.StartNode(r, "writers: {otlp: {table: eventlog}}")
			if media == "" {
				r.sendTo(path, n.GRPCPort, bulkConnections, requests)
			} else {
				r.post(n, path, media, requests)
			}
			r.expectRows(n, config.DefaultTable, len(batches)*bulkRows)
			n.Stop()
			size := 0
			for _, request := range requests {
				size += len(request)
			}
			r.record(cpuPerGigabyte, system, r.cpu(n.Process)/float64(size)*1e9)
			r.record(cpuPerMillion, system, r.cpu(n.Process)/float64(len(batches)*bulkRows)*1e6)
		})
	}
	measure(jsonEvents, eventsPath, jsonLines, func(b *column.Batch) ([]byte, error) {
		var lines bytes.Buffer
		err := json.NewWriter(&lines).Write(b)
		return lines.Bytes(), err
	})
	inProtobuf := func(b *column.Batch) ([]byte, error) { return proto.Marshal(logRecords(b)) }
	measure(otlpGRPC, "/opentelemetry.proto.collector.logs.v1.LogsService/Export", "", inProtobuf)
	measure(otlpProtobuf, "/v1/logs", "application/x-protobuf", inProtobuf)
	measure(otlpJSON, "/v1/logs", "application/json", func(b *column.Batch) ([]byte, error) { return protojson.Marshal(logRecords(b)) })
}

// post sends requests as fast as they are acknowledged, and returns the seconds that took.
func (r *run) post(n *testenv.Node, path, media string, requests [][]byte) float64 {
	seconds, err := drive(len(requests), bulkConnections, func(_, i int) error { return postBody(n, path, media, requests[i]) })
	r.must(err)
	return seconds
}

func postBody(n *testenv.Node, path, media string, body []byte) error {
	resp, err := httpClient.Post(n.URL(path), media, bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s %s", path, resp.Status, answer)
	}
	return err
}

// logRecords makes a record of each event, with an attribute for each column but the time.
func logRecords(b *column.Batch) *otlp.LogsData {
	scope := &otlp.ScopeLogs{}
	for row := range b.Rows {
		record := &otlp.LogRecord{}
		for i := range b.Columns {
			c, value := &b.Columns[i], &common.AnyValue{}
			switch {
			case c.Name == "time":
				record.TimeUnixNano = uint64(c.Ints[row]) * 1e6
				continue
			case c.Type.IsText():
				value.Value = &common.AnyValue_StringValue{StringValue: string(c.Bytes(row))}
			case c.Type == column.Float64:
				value.Value = &common.AnyValue_DoubleValue{DoubleValue: c.Floats[row]}
			case c.Type == column.Bool:
				value.Value = &common.AnyValue_BoolValue{BoolValue: c.Ints[row] != 0}
			default:
				value.Value = &common.AnyValue_IntValue{IntValue: c.Ints[row]}
			}
			record.Attributes = append(record.Attributes, &common.KeyValue{Key: c.Name, Value: value})
		}
		scope.LogRecords = append(scope.LogRecords, record)
	}
	return &otlp.LogsData{ResourceLogs: []*otlp.ResourceLogs{{ScopeLogs: []*otlp.ScopeLogs{scope}}}}
}

func judgeOTLP(r *results) {
	for _, system := range []string{otlpGRPC, otlpProtobuf, otlpJSON} {
		r.atMost(system+", CPU per byte ÷ JSON events'", r.ratio(cpuPerGigabyte, system, jsonEvents), 1)
	}
}
