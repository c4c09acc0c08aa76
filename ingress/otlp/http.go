package otlp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	protobuf "google.golang.org/protobuf/proto"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/proto"
)

// Route is the pattern under which a Service is an http.Handler.
const Route = "POST /v1/logs"

const typeProtobuf, typeJSON = "application/x-protobuf", "application/json"

// body is the memory in which a request is read. It is kept for the next.
type body struct {
	sent     bytes.Buffer
	protobuf []byte
	gzip     gzip.Reader
}

var bodies = sync.Pool{New: func() any { return new(body) }}

// ServeHTTP stores the logs in a request's body.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b := bodies.Get().(*body)
	defer bodies.Put(b)
	response, err := s.export(r.Context(), r.Header.Get(proto.IdempotencyKeyHeader), func() ([]byte, error) { return b.read(w, r, s.MaxBytes) })
	if err != nil {
		WriteError(w, r, err)
		return
	}
	write(w, r, http.StatusOK, response)
}

// read returns a request in protobuf.
func (b *body) read(w http.ResponseWriter, r *http.Request, limit int64) (_ []byte, err error) {
	media := mediaType(r)
	if media != typeProtobuf && media != typeJSON {
		return nil, status.Errorf(codes.Unimplemented, "Content-Type %.100q is not supported: send %s or %s", media, typeProtobuf, typeJSON)
	}
	in := http.MaxBytesReader(w, r.Body, limit)
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
	case "gzip":
		in, err = http.MaxBytesReader(w, &b.gzip, limit), b.gzip.Reset(in)
	default:
		return nil, status.Errorf(codes.Unimplemented, "Content-Encoding %.100q is not supported: use gzip", encoding)
	}
	if b.sent.Reset(); err == nil {
		_, err = io.Copy(&b.sent, in)
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, fmt.Errorf("the body is %w of %d bytes: have the exporter send smaller batches", column.ErrLimit, limit)
	} else if err != nil {
		return nil, ingress.Invalid(fmt.Errorf("reading the body: %w", err))
	}
	if media == typeProtobuf {
		return b.sent.Bytes(), nil
	}
	b.protobuf, err = appendProtobuf(b.protobuf[:0], b.sent.Bytes())
	return b.protobuf, ingress.Invalid(err)
}

func mediaType(r *http.Request) string {
	media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // a malformed one is no type that is taken
	return media
}

// WriteError answers with the message Status, as the protocol asks of every failure.
func WriteError(w http.ResponseWriter, r *http.Request, err error) {
	code := ingress.HTTPStatus(err)
	if code == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", strconv.Itoa(int(retryDelay.Seconds())))
	}
	write(w, r, code, status.Convert(err).Proto())
}

// write answers in the encoding of the request.
func write(w http.ResponseWriter, r *http.Request, code int, message protobuf.Message) {
	media, marshal := typeJSON, protojson.Marshal
	if mediaType(r) == typeProtobuf {
		media, marshal = typeProtobuf, protobuf.Marshal
	}
	text, _ := marshal(message) // it fails only for text that is not UTF-8, and the status code then stands alone
	w.Header().Set("Content-Type", media)
	w.WriteHeader(code)
	_, _ = w.Write(text) // the client has gone
}
