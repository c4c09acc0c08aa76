package ingress

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress/claim"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/storage"
)

var errPanic = errors.New("the server hit a bug; its log has the details")

// invalid is the fault of whoever sent the input.
type invalid struct{ error }

func (e invalid) Unwrap() error { return e.error }

// unstored is the error of a commit that is known to have stored nothing.
type unstored struct{ error }

func (e unstored) Unwrap() error { return e.error }

// Invalid marks err, which may be nil, as a fault of the input. A decoder's errors need this.
func Invalid(err error) error {
	if err == nil {
		return nil
	}
	return invalid{err}
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// Code classifies an error of a write. The same request will never succeed after INVALID_ARGUMENT
// (bad input) or RESOURCE_EXHAUSTED (too large), and may well after UNAVAILABLE.
func Code(err error) codes.Code {
	if s, ok := status.FromError(err); ok {
		return s.Code()
	}
	switch {
	case errors.Is(err, storage.ErrFailed), errors.Is(err, claim.ErrUnavailable):
		return codes.Unavailable
	case errors.Is(err, context.Canceled):
		return codes.Canceled
	case errors.Is(err, context.DeadlineExceeded):
		return codes.DeadlineExceeded
	case errors.Is(err, column.ErrLimit):
		return codes.ResourceExhausted
	case errors.Is(err, storage.ErrNoTable):
		return codes.NotFound
	case errors.Is(err, storage.ErrMarkReused):
		return codes.AlreadyExists
	case errors.Is(err, storage.ErrMarkOverlap):
		return codes.Aborted
	case is[invalid](err), is[*column.RejectError](err):
		return codes.InvalidArgument
	case is[unstored](err), errors.Is(err, storage.ErrClosed), errors.Is(err, storage.ErrUnreachable),
		errors.Is(err, storage.ErrDiskFull), errors.Is(err, storage.ErrTableFull):
		return codes.Unavailable
	default:
		return codes.Internal
	}
}

// Status returns err, which may be nil, as a gRPC error. If this node stored nothing and another
// might do better, the error is a refusal, on which the Go client moves on.
func Status(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	code, message := Code(err), strings.ToValidUTF8(err.Error(), "?")
	if code == codes.Unavailable && !errors.Is(err, storage.ErrFailed) {
		return proto.Refuse(message)
	}
	return status.Error(code, message)
}

// HTTPStatus is Code for HTTP. Log shippers drop a request after a 4xx and retry it after a 5xx.
func HTTPStatus(err error) int {
	switch Code(err) {
	case codes.OK:
		return http.StatusOK
	case codes.InvalidArgument:
		return http.StatusBadRequest
	case codes.Unauthenticated:
		return http.StatusUnauthorized
	case codes.PermissionDenied:
		return http.StatusForbidden
	case codes.NotFound:
		return http.StatusNotFound
	case codes.AlreadyExists, codes.Aborted, codes.FailedPrecondition:
		return http.StatusConflict
	case codes.ResourceExhausted:
		return http.StatusRequestEntityTooLarge
	case codes.Unimplemented:
		return http.StatusUnsupportedMediaType
	case codes.Unavailable, codes.Canceled, codes.DeadlineExceeded:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}
