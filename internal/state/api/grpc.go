// Package api serves state tables over gRPC and HTTP.
package api

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/proto"
)

// Service is the State service, and the routes under /v1/state.
type Service struct {
	proto.UnimplementedStateServer
	Engine *state.Engine
	// Allow returns a gRPC status unless the caller has one of the config's scopes for a table.
	Allow func(ctx context.Context, scope, table string) error
	// Accepting returns why the node takes no writes for now, or nil.
	Accepting func() error
	MaxBytes  int64 // of an HTTP body
}

// table checks the caller's rights first, so that a refusal does not tell which tables exist.
func (s *Service) table(ctx context.Context, name string, scopes ...string) (*state.Table, error) {
	for _, scope := range scopes {
		if err := s.Allow(ctx, scope, name); err != nil {
			return nil, err
		}
	}
	t, err := s.Engine.Table(name)
	if err == nil && t.IsRollup() && scopes[0] != config.ScopeAdmin {
		err = fmt.Errorf("%w: %s is a rollup, which only its events change and only SQL reads", state.ErrInvalid, name)
	} else if err == nil && scopes[0] == config.ScopeWrite {
		err = s.Accepting()
	}
	return t, err
}

// toStatus classifies an error, which may be nil. Only after UNAVAILABLE or a deadline is a write's outcome unknown.
func toStatus(err error) error {
	if _, ok := err.(interface{ GRPCStatus() *status.Status }); ok || err == nil {
		return err
	}
	code := codes.Unavailable
	switch {
	case errors.Is(err, state.ErrInvalid) && errors.Is(err, column.ErrLimit):
		code = codes.ResourceExhausted
	case errors.Is(err, state.ErrFailed), errors.Is(err, state.ErrWouldLose):
		code = codes.FailedPrecondition
	case errors.Is(err, state.ErrInvalid):
		code = codes.InvalidArgument
	case errors.Is(err, state.ErrNeedsRead):
		code = codes.PermissionDenied
	case errors.Is(err, state.ErrNotFound):
		code = codes.NotFound
	case errors.Is(err, state.ErrKeyReused):
		code = codes.AlreadyExists
	}
	return status.Error(code, strings.ToValidUTF8(err.Error(), "?"))
}

func idempotencyKey(ctx context.Context) string {
	return strings.Join(metadata.ValueFromIncomingContext(ctx, proto.IdempotencyKeyHeader), ",")
}

// Get implements proto.StateServer.
func (s *Service) Get(ctx context.Context, req *proto.StateGetRequest) (*proto.StateGetResponse, error) {
	t, err := s.table(ctx, req.Table, config.ScopeRead)
	if err != nil {
		return nil, toStatus(err)
	}
	doc, err := t.Get(ctx, req.Key)
	return &proto.StateGetResponse{Document: string(doc)}, toStatus(err)
}

// mutate returns no results to a caller that may not read, but only that the write was accepted.
func (s *Service) mutate(ctx context.Context, table string, changes []state.Change, o state.WriteOptions) (results []state.Result, accepted bool, err error) {
	t, err := s.table(ctx, table, config.ScopeWrite)
	if err != nil {
		return nil, false, err
	}
	o.WriteOnly = s.Allow(ctx, config.ScopeRead, table) != nil
	results, err = t.Mutate(ctx, changes, o)
	return results, o.WriteOnly, err
}

// Mutate implements proto.StateServer.
func (s *Service) Mutate(ctx context.Context, req *proto.StateMutateRequest) (*proto.StateMutateResponse, error) {
	changes := make([]state.Change, min(len(req.Changes), state.MaxChanges+1)) // one too many is refused all the same
	for i, c := range req.Changes[:len(changes)] {
		changes[i] = state.Change{Key: c.Key, Mutation: []byte(c.Mutation), Delete: c.Delete, Condition: []byte(c.Condition)}
	}
	results, accepted, err := s.mutate(ctx, req.Table, changes, state.WriteOptions{IdempotencyKey: idempotencyKey(ctx), Documents: req.ReturnDocuments})
	if accepted {
		results = make([]state.Result, len(changes))
	}
	reply := &proto.StateMutateResponse{Accepted: accepted}
	for _, r := range results {
		reply.Results = append(reply.Results, &proto.StateResult{Applied: r.Applied, Document: string(r.Document)})
	}
	return reply, toStatus(err)
}

func (s *Service) scan(ctx context.Context, table, key, name string, r state.Range) ([]state.Entry, bool, error) {
	switch t, err := s.table(ctx, table, config.ScopeRead); {
	case err != nil:
		return nil, false, err
	case name == "" && key == "":
		return t.Scan(ctx, r)
	default:
		return t.ScanMap(ctx, key, name, r)
	}
}

// Scan implements proto.StateServer.
func (s *Service) Scan(ctx context.Context, req *proto.StateScanRequest) (*proto.StateScanResponse, error) {
	found, more, err := s.scan(ctx, req.Table, req.Key, req.Map, state.Range{From: req.From, To: req.To, Reverse: req.Reverse, Limit: int(req.Limit)})
	reply := &proto.StateScanResponse{More: more}
	for _, e := range found {
		reply.Entries = append(reply.Entries, &proto.StateEntry{Key: e.Key, Value: string(e.Value)})
	}
	return reply, toStatus(err)
}

// call needs the right to read too, since an action's reply or error may hold anything of its grain.
func (s *Service) call(ctx context.Context, table, key, action string, arguments []byte, idempotencyKey string) ([]byte, error) {
	t, err := s.table(ctx, table, config.ScopeWrite, config.ScopeRead)
	if err != nil {
		return nil, err
	}
	return t.Call(ctx, key, action, arguments, idempotencyKey)
}

// Call implements proto.StateServer.
func (s *Service) Call(ctx context.Context, req *proto.StateCallRequest) (*proto.StateCallResponse, error) {
	reply, err := s.call(ctx, req.Table, req.Key, req.Action, []byte(req.Arguments), idempotencyKey(ctx))
	return &proto.StateCallResponse{Reply: string(reply)}, toStatus(err)
}
