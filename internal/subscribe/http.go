package subscribe

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/internal/auth"
	"github.com/hotfootdb/hotfoot/internal/format/json"
	"github.com/hotfootdb/hotfoot/internal/transport"
	"github.com/hotfootdb/hotfoot/proto"
)

// Register adds the HTTP routes.
func (s *Service) Register(web *transport.HTTP) {
	web.Handle("GET /v1/events/{table}", auth.Read, s.serveSubscription)
	web.Handle("POST /v1/events/{table}/cursors/{cursor}", auth.Read, s.serveAcknowledge)
}

// serveSubscription streams JSON Lines: the node, then rows with their positions, and last any error.
func (s *Service) serveSubscription(w http.ResponseWriter, r *http.Request) {
	// A reader that takes nothing for this long gives up its place to another.
	const stallLimit = 5 * time.Minute
	req, err := ParseQuery(r.PathValue("table"), r.URL.RawQuery, time.Now())
	if err != nil {
		transport.WriteError(w, http.StatusBadRequest, err)
		return
	}
	sub, err := s.Open(r.Context(), req)
	if err != nil {
		writeError(w, err)
		return
	}
	defer sub.Close()
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	stream := http.NewResponseController(w)
	defer func() { _ = stream.SetWriteDeadline(time.Time{}) }() // the connection may be used again
	var out []byte
	for first := true; r.Method != http.MethodHead; first = false {
		rows, err := sub.Next()
		_ = stream.SetWriteDeadline(time.Now().Add(stallLimit)) // if the connection has gone, so will the write
		switch {
		case errors.Is(err, io.EOF):
			return
		case err != nil:
			_, _ = w.Write(append(json.AppendString([]byte(`{"error":`), status.Convert(err).Message()), "}\n"...)) // the reader may have gone
			return
		case first:
			out = fmt.Appendf(json.AppendString([]byte(`{"node":`), sub.service.opts.Store.ID()), `,"cluster":%t,"next":%d}`+"\n", s.opts.Clustered, rows.Next)
		case rows.Batch.Rows == 0:
			out = fmt.Appendf(out[:0], `{"next":%d}`+"\n", rows.Next)
		default:
			if out, err = writeRows(w, out, rows); err != nil {
				return
			}
		}
		if _, err := w.Write(out); err != nil || stream.Flush() != nil {
			return
		}
	}
}

// writeRows writes rows through buf, since names make them far larger than they were, and returns what it has yet to write.
func writeRows(w io.Writer, buf []byte, rows *Rows) (_ []byte, err error) {
	const flushBytes = 64 << 10
	buf = buf[:0]
	var encoder json.Encoder
	encoder.Reset(&rows.Batch)
	for i := 0; i < len(rows.Positions) && err == nil; i++ {
		buf = append(strconv.AppendInt(append(buf, `{"position":`...), rows.Positions[i], 10), `,"row":`...)
		if buf = append(encoder.AppendRow(buf, i), "}\n"...); len(buf) >= flushBytes {
			_, err = w.Write(buf)
			buf = buf[:0]
		}
	}
	return buf, err
}

func (s *Service) serveAcknowledge(w http.ResponseWriter, r *http.Request) {
	body := struct {
		Next *int64
		Node string
	}{Node: AnyNode}
	if !transport.ReadJSON(w, r, &body) {
		return
	}
	if body.Next == nil {
		transport.WriteError(w, http.StatusBadRequest, errors.New(`the body needs "next": the position after the last row that was dealt with`))
		return
	}
	req := &proto.AcknowledgeRequest{Table: r.PathValue("table"), Cursor: r.PathValue("cursor"), Next: *body.Next, Node: body.Node}
	if _, err := s.Acknowledge(r.Context(), req); err != nil {
		writeError(w, err)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

func writeError(w http.ResponseWriter, err error) {
	switch status.Code(err) {
	case codes.Unauthenticated, codes.PermissionDenied:
		transport.WriteDenial(w, err)
	case codes.InvalidArgument, codes.FailedPrecondition:
		transport.WriteError(w, http.StatusBadRequest, err)
	case codes.NotFound:
		transport.WriteError(w, http.StatusNotFound, err)
	case codes.OutOfRange:
		transport.WriteError(w, http.StatusGone, err)
	case codes.ResourceExhausted:
		transport.WriteError(w, http.StatusTooManyRequests, err)
	case codes.Unavailable:
		transport.WriteError(w, http.StatusServiceUnavailable, err)
	default:
		transport.WriteError(w, http.StatusInternalServerError, err)
	}
}
