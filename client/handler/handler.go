// Package handler writes the handlers of Hotfoot's state tables in Go, and serves them over gRPC.
//
// A function may run more than once for the same input, and the effects of only one run are
// committed. So it should do nothing but through its Grain. Different keys run concurrently.
package handler

import (
	"bytes"
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/proto"
)

// maxRequestBytes holds the largest document with its inputs and map entries.
const maxRequestBytes = 64 << 20

// Handler is the functions of a state table whose documents decode into D. An error or a panic voids what
// its input did. That of an action goes to the caller; any other that keeps failing parks its key.
type Handler[D any] struct {
	OnEvent   func(g *Grain[D], event JSON) error
	OnMessage func(g *Grain[D], message JSON, from Sender) error
	OnTimer   func(g *Grain[D], name string) error
	Actions   map[string]func(g *Grain[D], arguments JSON) (reply any, err error)
}

// Sender is the grain that a message comes from.
type Sender struct{ Table, Key string }

// JSON is a value that has not been decoded.
type JSON = json.RawMessage

// Decode is json.Unmarshal, but a number that goes into an `any` is a json.Number, so that none is rounded.
func Decode(text JSON, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// Table is a Handler, whatever its type of document.
type Table interface {
	handle(ctx context.Context, grain *proto.HandleGrain) *proto.HandleResult
}

// NewServer returns a gRPC server for some state tables, by name. If token is not empty, it serves only callers that present it.
func NewServer(tables map[string]Table, token string, opts ...grpc.ServerOption) *grpc.Server {
	server := grpc.NewServer(append([]grpc.ServerOption{grpc.MaxRecvMsgSize(maxRequestBytes)}, opts...)...)
	proto.RegisterHandlerServer(server, &service{tables: tables, token: token})
	return server
}

type service struct {
	proto.UnimplementedHandlerServer
	tables map[string]Table
	token  string
}

func (s *service) Handle(ctx context.Context, req *proto.HandleRequest) (*proto.HandleResponse, error) {
	given := strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ",")
	if s.token != "" && subtle.ConstantTimeCompare([]byte(given), []byte("Bearer "+s.token)) != 1 {
		return nil, status.Error(codes.Unauthenticated, "this handler needs its bearer token")
	}
	table := s.tables[req.Table]
	if table == nil {
		return nil, status.Errorf(codes.NotFound, "this server has no handler for table %.100q", req.Table)
	}
	reply := &proto.HandleResponse{}
	for _, grain := range req.Grains {
		reply.Results = append(reply.Results, table.handle(ctx, grain))
		if ctx.Err() != nil { // an error that it caused is no fault of the key's
			return nil, status.FromContextError(ctx.Err()).Err()
		}
	}
	return reply, nil
}

// handle runs a grain's inputs as far as the map entries at hand allow. An input that lacks some may
// have done half its work, so those before it are run again without it.
func (h Handler[D]) handle(ctx context.Context, grain *proto.HandleGrain) *proto.HandleResult {
	for inputs := grain.Inputs; ; {
		g := &Grain[D]{Key: grain.Key, run: run{ctx: ctx, pages: grain.Pages, result: &proto.HandleResult{Key: grain.Key, Handled: int32(len(inputs))}}}
		err := h.runAll(g, grain.Document, inputs)
		switch {
		case g.lacking && g.input == 0:
			return &proto.HandleResult{Key: grain.Key, Reads: g.reads}
		case g.lacking:
			inputs = inputs[:g.input]
		case err != nil:
			return &proto.HandleResult{Key: grain.Key, Error: strings.ToValidUTF8(fmt.Sprintf("%s: %v", inputs[g.input].Kind, err), "?"), Failed: &g.input}
		default:
			return g.result
		}
	}
}

func (h Handler[D]) runAll(g *Grain[D], document JSON, inputs []*proto.HandleInput) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	if err := g.load(document); err != nil {
		return err
	}
	for i, input := range inputs {
		g.input = int32(i)
		if err := h.runOne(g, input); err != nil || g.err != nil {
			return errors.Join(err, g.err)
		}
	}
	return g.save()
}

func (h Handler[D]) runOne(g *Grain[D], input *proto.HandleInput) error {
	switch {
	case input.Kind == "event" && h.OnEvent != nil:
		return h.OnEvent(g, input.Body)
	case input.Kind == "message" && h.OnMessage != nil:
		return h.OnMessage(g, input.Body, Sender{input.FromTable, input.FromKey})
	case input.Kind == "timer" && h.OnTimer != nil:
		return h.OnTimer(g, input.Timer)
	case input.Kind == "action" && h.Actions[input.Action] != nil:
		reply, err := h.Actions[input.Action](g, input.Body)
		g.result.Replies = append(g.result.Replies, &proto.HandleReply{Input: g.input, Body: g.encode(reply)})
		return err
	case input.Kind == "action":
		return fmt.Errorf("the handler has no action %q", input.Action)
	}
	return errors.New("the handler has no function for it")
}
