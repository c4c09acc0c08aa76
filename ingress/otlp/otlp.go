// Package otlp takes logs in the OpenTelemetry protocol, over gRPC and HTTP, and stores each record as a row.
package otlp

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"
	collector "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/proto"
)

// source labels this way in, in metrics and in the table rejected.
const source = "otlp"

// retryDelay is how long an exporter is asked to wait while the node takes no rows.
const retryDelay = time.Second

var errOff = status.Error(codes.NotFound, "this server takes no OpenTelemetry logs: set writers.otlp.table")

// Service stores logs in one table. Set its fields before its first use.
type Service struct {
	Pipeline *ingress.Pipeline
	Table    string // if it is empty, every request is told which key to set
	MaxBytes int64  // bounds an HTTP body, before and after it is decompressed
	// Allow says whether the caller in ctx may write to a table.
	Allow func(ctx context.Context, table string) error
}

// Register adds OTLP's LogsService to a server, which must have been made with ingress.ServerOptions.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	desc := collector.LogsService_ServiceDesc
	desc.Methods = []grpc.MethodDesc{{MethodName: "Export", Handler: s.serveGRPC}}
	server.RegisterService(&desc, collector.UnimplementedLogsServiceServer{})
}

func (s *Service) serveGRPC(server any, ctx context.Context, receive func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) { //nolint:revive // gRPC fixes the order
	request := new(ingress.RawRequest)
	if err := receive(request); err != nil {
		return nil, err
	}
	defer request.Free()
	handle := func(ctx context.Context, _ any) (any, error) {
		key := strings.Join(metadata.ValueFromIncomingContext(ctx, proto.IdempotencyKeyHeader), ",")
		return s.export(ctx, key, func() ([]byte, error) { return request.ReadOnlyData(), nil })
	}
	if intercept == nil {
		return handle(ctx, request)
	}
	return intercept(ctx, request, &grpc.UnaryServerInfo{Server: server, FullMethod: "/" + collector.LogsService_ServiceDesc.ServiceName + "/Export"}, handle)
}

// export stores the request that read gives in protobuf. Its error is a status that tells an exporter whether to try again.
func (s *Service) export(ctx context.Context, key string, read func() ([]byte, error)) (*collector.ExportLogsServiceResponse, error) {
	lease := s.Pipeline.Lease(ctx)
	defer lease.Release()
	d := decoders.Get().(*decoder)
	defer decoders.Put(d)
	r, err := s.request(ctx, key, read, d, lease)
	var result ingress.Result
	if err != nil && s.Pipeline.Observe != nil {
		s.Pipeline.Observe(ingress.Outcome{Source: source, Err: err})
	} else if err == nil && r.Batch.Rows > 0 {
		result, err = s.Pipeline.Write(ctx, r)
	}
	if err == nil {
		return &collector.ExportLogsServiceResponse{PartialSuccess: partialSuccess(result)}, nil
	}
	failure := status.Convert(ingress.Status(err))
	if failure.Code() == codes.Unavailable {
		failure, _ = failure.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(retryDelay)}) // fails only for the code OK
	}
	return nil, failure.Err()
}

func (s *Service) request(ctx context.Context, key string, read func() ([]byte, error), d *decoder, lease *ingress.Lease) (r ingress.Request, err error) {
	if s.Table == "" {
		return r, errOff
	}
	if err := s.Allow(ctx, s.Table); err != nil {
		return r, err
	}
	message, err := read()
	if err != nil {
		return r, err
	}
	if r = (ingress.Request{Tables: []string{s.Table}, Source: source}); key != "" {
		r.SetKey(key, xxh3.Hash(message)) // not of the rows, which may have the time of arrival
	}
	r.Batch, err = d.decode(message, s.Pipeline.Store.Clock().Now(), lease.Hold)
	return r, ingress.Invalid(err)
}

// partialSuccess reports the records that were set aside and, as the protocol's warning, whatever else was not stored as sent.
func partialSuccess(r ingress.Result) *collector.ExportLogsPartialSuccess {
	var notes []string
	note := func(count int, text string) {
		if count > 0 {
			notes = append(notes, fmt.Sprint(text, ": ", count))
		}
	}
	note(r.Rejected, "records set aside in the table rejected, which has the reasons")
	note(r.Failed, "computed values left null because their script failed")
	note(r.Escaped, `values with bytes that are not UTF-8, which are kept as \xNN`)
	const mostListed = 10
	for _, name := range slices.Sorted(maps.Keys(r.Siblings))[:min(len(r.Siblings), mostListed)] {
		note(r.Siblings[name], fmt.Sprintf("values stored in the column %q, as that of their own name could not hold them", name))
	}
	if len(notes) == 0 {
		return nil
	}
	return &collector.ExportLogsPartialSuccess{RejectedLogRecords: int64(r.Rejected), ErrorMessage: strings.Join(notes, "; ")}
}
