package ingress

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/ingress/wire"
	"github.com/hotfootdb/hotfoot/internal/format"
	"github.com/hotfootdb/hotfoot/proto"
)

// Service takes requests over gRPC and HTTP. Set its fields before its first use.
type Service struct {
	Pipeline *Pipeline
	// MaxBytes bounds an HTTP body, and a file once it is decompressed. Zero means format.DefaultMaxBytes.
	MaxBytes int64
	// Allow says whether the caller in ctx may write to a table. Nil allows all.
	Allow func(ctx context.Context, table string) error
	// LoadURL stores the file that a request's url names. Nil refuses such requests.
	LoadURL func(ctx context.Context, url string, tables []string, allow func(table string) error) error
	// Failover is nil unless the log is in a bucket.
	Failover *Failover
}

// Register adds talaria.Ingress to a server, which must have been made with ServerOptions.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	desc := proto.Ingress_ServiceDesc
	desc.Methods = slices.Clone(desc.Methods)
	for i, m := range desc.Methods {
		switch name := "/" + desc.ServiceName + "/" + m.MethodName; name {
		case proto.Ingress_Ingest_FullMethodName, proto.Ingress_IngestWithTable_FullMethodName:
			desc.Methods[i].Handler = s.rawHandler(name)
		}
	}
	server.RegisterService(&desc, retryService{Service: s})
}

// rawHandler stands in for a generated handler, which would decode the request into maps.
func (s *Service) rawHandler(method string) grpc.MethodHandler {
	withTables := method == proto.Ingress_IngestWithTable_FullMethodName
	handle := func(ctx context.Context, request any) (any, error) {
		if err := s.ingest(ctx, request.(*RawRequest).ReadOnlyData(), withTables); err != nil {
			return nil, Status(err)
		}
		return &proto.IngestResponse{}, nil
	}
	return func(server any, ctx context.Context, receive func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		var raw RawRequest
		if err := receive(&raw); err != nil {
			return nil, err
		}
		defer raw.Free()
		if intercept == nil {
			return handle(ctx, &raw)
		}
		return intercept(ctx, &raw, &grpc.UnaryServerInfo{Server: server, FullMethod: method}, handle)
	}
}

func (s *Service) ingest(ctx context.Context, message []byte, withTables bool) (err error) {
	defer s.Pipeline.catch(&err)
	decoder := wire.NewDecoder()
	defer decoder.Release()
	r := Request{Source: "grpc", Allow: s.allow(ctx)}
	lease := s.Pipeline.Lease(ctx)
	defer lease.Release()
	url, err := s.decode(decoder, lease, message, withTables, header(ctx, proto.IdempotencyKeyHeader), &r)
	switch {
	case err != nil:
		s.Pipeline.Refused(r, err)
	case r.Batch == nil:
		lease.Release() // a load takes its own
		// Some chunks may be stored, so this must not be a refusal, which sends the client to another node.
		if err = Status(s.LoadURL(ctx, url, r.Tables, r.Allow)); proto.IsRefusal(err) {
			err = status.Error(codes.Unavailable, status.Convert(err).Message())
		}
	default:
		var result Result
		result, err = s.Pipeline.Write(ctx, r)
		Report(ctx, result)
	}
	return err
}

// decode fills in r from a message. If that holds a URL, r gets no batch.
func (s *Service) decode(decoder *wire.Decoder, lease *Lease, message []byte, withTables bool, key string, r *Request) (url string, err error) {
	const growth = 4 // a value takes about ten bytes on the wire, and up to forty while it is decoded
	if err := lease.Hold(growth * len(message)); err != nil {
		return "", err
	}
	decoded, err := decoder.Decode(message, withTables)
	r.Tables = decoded.Tables
	switch {
	case err != nil:
		return "", Invalid(err)
	case withTables && len(r.Tables) == 0:
		return "", Invalid(errors.New("IngestWithTable names no table"))
	case decoded.Payload == wire.None:
		return "", Invalid(errors.New("the request has no batch, csv, orc, parquet or url"))
	case decoded.Payload == wire.URL && s.LoadURL == nil:
		return "", status.Error(codes.PermissionDenied, "this server reads no URL: see ingest.allowURLs")
	case decoded.Payload == wire.URL:
		return string(decoded.Data), nil
	case decoded.Payload != wire.Batch:
		_, err := s.readFile(decoded.Data, format.Options{Format: fileFormats[decoded.Payload]}, lease, key, r)
		return "", err
	case decoded.Batch.Rows == 0:
		return "", Invalid(errors.New("the batch has no events"))
	}
	if r.Batch = decoded.Batch; key != "" {
		r.SetKey(key, hashBatch(r.Batch))
	}
	return "", lease.Hold(r.Batch.Size()) // more, if many columns share long texts
}

func (s *Service) allow(ctx context.Context) func(string) error {
	return func(table string) error {
		if s.Allow == nil {
			return nil
		}
		return s.Allow(ctx, table)
	}
}
