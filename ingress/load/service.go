package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/internal/bucket/fetch"
	"github.com/hotfootdb/hotfoot/internal/format"
	"github.com/hotfootdb/hotfoot/internal/format/csv"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/storage"
)

// Service answers the Loads service, and the url payload of Ingest.
type Service struct {
	proto.UnimplementedLoadsServer
	Loader    *Loader
	Fetch     *fetch.Client
	AllowURLs *fetch.AllowList // nil allows none
	// Allow says whether the caller may write to a table; nil allows all.
	Allow func(ctx context.Context, table string) error
}

// LoadURL loads a file that the node reads with its own credentials, if AllowURLs covers it.
func (s *Service) LoadURL(ctx context.Context, url string, tables []string, allow func(table string) error) error {
	r := Request{Tables: tables, Allow: allow, Source: "url"}
	if _, err := s.Loader.newJob(ctx, "", r); err != nil { // a caller who may not write learns nothing of the file
		return err
	}
	// A download that cannot be read twice is on the volume twice: in Fetch's copy and in the load's.
	o, err := s.Fetch.OpenAllowed(ctx, url, s.AllowURLs, s.Loader.store.Room()/2)
	switch {
	case errors.Is(err, fetch.ErrNotAllowed):
		return status.Errorf(codes.PermissionDenied, "%v: add one to ingest.allowURLs, or send the file with `hotfoot ingest`", err)
	case errors.Is(err, fetch.ErrDenied):
		return status.Error(codes.PermissionDenied, err.Error())
	case errors.Is(err, fetch.ErrNotFound):
		return status.Error(codes.NotFound, err.Error())
	case errors.Is(err, fetch.ErrTooLarge):
		return fmt.Errorf("%w: the node has no room for its copy of %w", storage.ErrDiskFull, err)
	case errors.Is(err, fetch.ErrInvalid):
		return ingress.Invalid(err)
	case err != nil:
		return err
	}
	defer o.Close()
	p, err := s.Loader.Object(ctx, o, r)
	if ingress.Report(ctx, p.Run); err != nil {
		err = fmt.Errorf("%s: %w", o.URI, err)
	}
	// Rows may be stored by now, so the error must not be a refusal, which sends a client to another node.
	if ingress.Code(err) == codes.Unavailable {
		return status.Error(codes.Unavailable, strings.ToValidUTF8(err.Error(), "?"))
	}
	return err
}

// Load takes one file from a stream.
func (s *Service) Load(stream proto.Loads_LoadServer) error {
	first, err := stream.Recv()
	if errors.Is(err, io.EOF) || err == nil && first.GetStart() == nil {
		return status.Error(codes.InvalidArgument, "a load's first message must have a start")
	} else if err != nil {
		return err
	}
	ctx, start := stream.Context(), first.GetStart()
	r := Request{Tables: start.GetTables(), Source: "load", Again: start.GetAgain()}
	r.File, err = format.OptionsOf(start, csv.Flags)
	if err != nil {
		return ingress.Status(ingress.Invalid(err))
	}
	if s.Allow != nil {
		r.Allow = func(table string) error { return s.Allow(ctx, table) }
	}
	reported := false
	r.Report = func(p Progress) {
		message := &proto.LoadProgress{
			Rows: p.Rows, Stored: p.Stored, Earlier: p.Earlier, AlreadyLoaded: p.AlreadyLoaded,
			Rejected: int64(p.Run.Rejected), Failed: int64(p.Run.Failed), Escaped: int64(p.Run.Escaped), Siblings: map[string]int64{},
		}
		for name, values := range p.Run.Siblings {
			message.Siblings[name] = int64(values)
		}
		if !reported {
			message.Notes, reported = p.Notes, true
		}
		_ = stream.Send(message) // a broken stream ends ctx, and with it the load
	}
	p, err := s.Loader.Stream(ctx, start.GetSource(), start.GetSize(), &upload{stream: stream, data: first.GetData()}, r)
	if p.AlreadyLoaded {
		r.Report(p)
	}
	if err = ingress.Status(err); proto.IsRefusal(err) && p.Run.Rows > 0 { // it has had an effect
		return status.Error(codes.Unavailable, status.Convert(err).Message())
	}
	return err
}
