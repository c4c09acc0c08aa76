package server

import (
	"cmp"
	"context"
	"fmt"

	"google.golang.org/grpc/codes"

	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/ingress/rejected"
	"github.com/hotfootdb/hotfoot/internal/auth"
	jsonformat "github.com/hotfootdb/hotfoot/internal/format/json"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/internal/state/api"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/storage"
)

// openState serves the state API even with no state tables, so that a caller is told that its table is missing.
func (s *Server) openState(ctx context.Context) (err error) {
	s.onClose(s.documents.Close) // after all that reads it
	s.state, err = state.New(ctx, state.Options{
		Events: s.store, Emitter: emitter{s.pipeline}, Reject: s.rejectWrites, Accepting: s.sharingWork, Log: s.log,
		Logs: s.logsUp, Replacement: s.cfg.StateStore.Replacement,
		OpenStore: func(ctx context.Context) (kv.Store, error) {
			return cmp.Or(s.host, s).documents.Open(ctx, s.cfg, s.store, s.log)
		},
	})
	if err != nil {
		return err
	}
	s.loop(handlers, s.state.Run)
	service := &api.Service{
		Engine: s.state, MaxBytes: int64(s.cfg.Writers.GRPC.MaxRecvMsgSize),
		Allow: func(ctx context.Context, need, table string) error {
			return s.ports.Tokens.Allow(ctx, auth.Scope(need), table)
		},
		Accepting: func() error {
			if err := s.store.Writable(); err != nil { // what is left of the disk is for the events already taken
				return proto.Refuse(err.Error())
			}
			return s.accepting()
		},
	}
	proto.RegisterStateServer(s.grpc.Register(auth.Write), service)
	s.grpc.Require(auth.Read, proto.State_Get_FullMethodName, proto.State_Scan_FullMethodName)
	for _, route := range service.Routes() {
		s.http.Handle(route.Pattern, auth.Scope(route.Scope), route.Handler)
	}
	return nil
}

func (s *Server) logsUp() map[string]bool {
	logs := map[string]bool{}
	for _, member := range s.node.Statuses() {
		logs[member.ID] = member.Up
	}
	return logs
}

func (s *Server) rejectWrites(ctx context.Context, table string, writes []state.FailedWrite, mark storage.Mark) error {
	b := rejected.NewBatch()
	for _, w := range writes {
		rejected.Add(b, rejected.Entry{Time: s.store.Clock().Now(), Source: "state", Table: table, Reason: w.Reason, Format: rejected.Mutation, Data: w.Changes})
	}
	_, err := s.store.Commit(ctx, storage.Write{Rows: []storage.Rows{{Table: rejected.Table, Batch: b}}, Marks: []storage.Mark{mark}})
	return err
}

// emitter stores handlers' events as any others, but with no gate: a node that drains must still finish its work.
type emitter struct{ pipeline *ingress.Pipeline }

func (e emitter) Emit(ctx context.Context, table string, events [][]byte, mark storage.Mark) error {
	var rows jsonformat.Builder
	for _, event := range events {
		if _, err := rows.Add(event); err != nil {
			return fmt.Errorf("%w: %w", state.ErrInvalid, err)
		}
	}
	_, err := e.pipeline.Write(ctx, ingress.Request{
		Tables: []string{table}, Batch: rows.Batch(), Marks: []storage.Mark{mark}, Source: "state", Whole: true, Gate: func() error { return nil },
	})
	if code := ingress.Code(err); code == codes.InvalidArgument || code == codes.ResourceExhausted || code == codes.NotFound {
		return fmt.Errorf("%w: %w", state.ErrInvalid, err)
	}
	return err
}
