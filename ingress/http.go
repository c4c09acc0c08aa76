package ingress

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"

	"github.com/spf13/pflag"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format"
	"github.com/hotfootdb/hotfoot/internal/format/csv"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/storage"
)

// Route is the pattern under which a Service is an http.Handler.
const Route = "POST /v1/events/{table}"

// bodyFormats lists the content types that are taken. Zero leaves it to the content, for
// the types that curl and others send when told nothing.
var bodyFormats = map[string]format.Format{
	"application/json": format.JSON, "application/x-ndjson": format.JSON, "application/ndjson": format.JSON,
	"application/jsonl": format.JSON, "application/jsonlines": format.JSON, "application/x-jsonlines": format.JSON,
	"text/csv": format.CSV, "application/csv": format.CSV, "text/tab-separated-values": format.CSV, "application/vnd.apache.parquet": format.Parquet,
	"": 0, "text/plain": 0, "application/x-www-form-urlencoded": 0, "application/octet-stream": 0,
	"application/gzip": 0, "application/zstd": 0,
}

// answer is the body of a successful reply.
type answer struct {
	Result
	Notes []string `json:"notes,omitempty"` // on how CSV was read
}

// ServeHTTP stores the rows in a request's body.
func (s *Service) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	result, err := s.post(w, request)
	var reply any = result
	if errors.Is(err, storage.ErrFailed) {
		reply = map[string]string{"error": err.Error(), "outcome": "unknown"}
	} else if err != nil {
		reply = map[string]string{"error": status.Convert(err).Message()}
	}
	code := HTTPStatus(err)
	if code == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(reply) // the client has gone
}

func (s *Service) post(w http.ResponseWriter, request *http.Request) (_ answer, err error) {
	defer s.Pipeline.catch(&err)
	r := Request{Tables: []string{request.PathValue("table")}, Source: "http", Allow: s.allow(request.Context())}
	lease := s.Pipeline.Lease(request.Context())
	defer lease.Release()
	notes, err := s.readBody(w, request, lease, &r)
	if err != nil {
		s.Pipeline.Refused(r, err)
		return answer{}, err
	}
	result, err := s.Pipeline.Write(request.Context(), r)
	return answer{result, notes}, err
}

func (s *Service) readBody(w http.ResponseWriter, request *http.Request, lease *Lease, r *Request) (notes []string, err error) {
	o, err := bodyOptions(request)
	if err != nil {
		return nil, err
	}
	limit := cmp.Or(s.MaxBytes, format.DefaultMaxBytes)
	if request.ContentLength > limit {
		return nil, tooLarge(limit)
	}
	// Beyond this, memory follows the bytes that arrive, not the length that is claimed.
	const trusted = 1 << 20
	room := buffers.Get(int(min(max(request.ContentLength, 0)+bytes.MinRead, trusted)))
	defer buffers.Put(room)
	body := bytes.NewBuffer((*room)[:0])
	in := http.MaxBytesReader(w, request.Body, limit)
	_, err = body.ReadFrom(io.LimitReader(in, trusted/2))
	if err == nil && body.Len() == trusted/2 {
		// A body that has come this far is likely as long as it claims, and doubling would leave much garbage.
		body.Grow(int(min(max(request.ContentLength-trusted/2, 0)+bytes.MinRead, 8*trusted)))
		_, err = body.ReadFrom(in)
	}
	if is[*http.MaxBytesError](err) {
		return nil, tooLarge(limit)
	} else if err != nil {
		return nil, status.Errorf(codes.Canceled, "reading the body: %v", err)
	}
	notes, err = s.readFile(body.Bytes(), o, lease, request.Header.Get(proto.IdempotencyKeyHeader), r)
	refusedCSV := Code(err) == codes.InvalidArgument && o.Format != format.JSON && !bytes.ContainsAny(body.Bytes(), "{[") && len(o.CSV.Columns) == 0
	if (refusedCSV || err == nil && r.Batch.Rows == 0) && isLoneHeader(body.Bytes()) {
		return nil, Invalid(errors.New("the body is one line that is not JSON, so it has no rows; curl's -d drops a file's line breaks, and --data-binary keeps them"))
	}
	return notes, err
}

func tooLarge(limit int64) error {
	return fmt.Errorf("the body is %w of %d bytes: send it in parts, or with `hotfoot ingest`", column.ErrLimit, limit)
}

// isLoneHeader reports whether a body with no rows is one line of text, and not an empty JSON array.
func isLoneHeader(body []byte) bool {
	return len(bytes.Trim(body, "\ufeff[] \t")) > 0 && !bytes.ContainsFunc(body, func(c rune) bool { return c < ' ' && c != '\t' })
}

// bodyOptions reads the headers and the query. It passes over other parameters, which log shippers
// may add. Package format knows gzip and zstd by their first bytes.
func bodyOptions(request *http.Request) (o format.Options, err error) {
	h := request.Header
	switch encoding := strings.ToLower(h.Get("Content-Encoding")); encoding {
	case "", "identity", "gzip", "x-gzip", "zstd":
	default:
		return o, status.Errorf(codes.Unimplemented, "Content-Encoding %.100q is not supported: use gzip or zstd", encoding)
	}
	start := &proto.LoadStart{}
	if query := request.URL.RawQuery; query != "" {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		format.Flags(flags, start)
		if _, err := format.SetFlags(flags, query); err != nil {
			return o, Invalid(err)
		}
	}
	if o, err = HTTPOptions(start, h); err != nil || o.Format != 0 {
		return o, err
	}
	media, _, err := mime.ParseMediaType(h.Get("Content-Type"))
	f, ok := bodyFormats[media]
	if strings.HasSuffix(media, "+json") {
		f, ok = format.JSON, true
	}
	if !ok || err != nil && h.Get("Content-Type") != "" {
		return o, status.Errorf(codes.Unimplemented,
			"Content-Type %.100q is not supported: send JSON, JSON Lines or CSV (in Fluent Bit, set Format to json), or use ?format=json or ?format=csv", h.Get("Content-Type"))
	}
	o.Format = f
	return o, nil
}

// HTTPOptions returns the options of a file whose query has been read into start. Its encoding may instead be a charset in the header.
func HTTPOptions(start *proto.LoadStart, h http.Header) (format.Options, error) {
	o, err := format.OptionsOf(start, csv.Query)
	if err != nil || start.GetEncoding() != "" || !strings.Contains(h.Get("Content-Type"), ";") {
		return o, Invalid(err)
	}
	_, params, _ := mime.ParseMediaType(h.Get("Content-Type")) // one that does not parse has no charset
	if o.Encoding, err = format.ParseEncoding(params["charset"]); err != nil {
		return o, status.Errorf(codes.Unimplemented, "the charset in Content-Type: %v", err)
	}
	return o, nil
}
