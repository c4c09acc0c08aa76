package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/proto"
)

// ErrUnavailable is wrapped by a temporary error, such as a node that does not answer.
var ErrUnavailable = errors.New("unavailable")

type unavailable struct{ error }

func (unavailable) Is(target error) bool { return target == ErrUnavailable }
func (u unavailable) Unwrap() error      { return u.error }

// Handler carries out an operation on this node. Its error reaches the caller as a gRPC code and a message.
type Handler func(ctx context.Context, body []byte) ([]byte, error)

// Handle adds an operation on n's log. All are added before it is served.
func (n *Node) Handle(operation string, h Handler) { n.operations[operation] = h }

// HandleNodeWide adds an operation that concerns a whole node, whichever of its logs is asked.
// All, Some and Each run it once on each node. A guest's handler is ignored.
func (n *Node) HandleNodeWide(operation string, h Handler) {
	if n.id == n.opts.ID {
		n.nodeWide[operation] = h
	}
}

// Answer is the outcome of an operation on one member.
type Answer struct {
	Node Member
	Body []byte
	Err  error // a gRPC status from the handler, or one that wraps ErrUnavailable if no answer came
}

func (a Answer) lost() bool { return errors.Is(a.Err, ErrUnavailable) }

// call runs an operation once on a member, which may be this node. With no operation it only merges rosters.
// A timeout of zero leaves the limit to ctx.
func (n *Node) call(ctx context.Context, m Member, operation string, body []byte, timeout time.Duration) Answer {
	if here := n.host(m.ID); here != nil {
		body, err := here.carryOut(ctx, operation, body)
		return Answer{m, body, status.Convert(err).Err()}
	}
	attempt := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		attempt, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	r := n.roster()
	request := &proto.ClusterCall{Cluster: r.ID, From: n.opts.ID, To: m.ID, Digest: r.digest(), Operation: operation, Body: body}
	if !bytes.Equal(n.contact(m).digest, request.Digest) {
		request.Roster = r.encode()
	}
	reply, err := invoke(attempt, &n.peers, at(m.Address), proto.ClusterClient.Call, request)
	if err != nil {
		if err = plain(err); ctx.Err() == nil {
			n.record(m, contact{err: err})
		}
		return Answer{Node: m, Err: unavailable{fmt.Errorf("%s is unreachable: %w", m, err)}}
	}
	// An answer counts only once the nodes that came with it are known.
	if err := n.merge(decodeRoster(reply.Roster)); err != nil {
		return Answer{Node: m, Err: unavailable{err}}
	}
	asked := m
	if m = n.roster().with(m).member(m.ID); m.Epoch != asked.Epoch { // the answer may be a former owner's
		return Answer{Node: m, Err: unavailable{fmt.Errorf("%s has just changed hands", m)}}
	}
	if reply.Elsewhere {
		err := errors.New("it is not being served there")
		n.record(m, contact{digest: reply.Digest, err: err})
		return Answer{Node: m, Err: unavailable{fmt.Errorf("%s is unreachable: %w", m, err)}}
	}
	n.record(m, contact{digest: reply.Digest, holding: reply.Holding})
	if len(reply.Report) > 0 {
		n.mu.Lock()
		n.reports[m.ID] = Report{reply.Report, time.Now()}
		n.mu.Unlock()
	}
	return Answer{m, reply.Body, status.Error(codes.Code(reply.Code), reply.Message)}
}

// plain returns an error without gRPC's framing.
func plain(err error) error { return errors.New(status.Convert(err).Message()) }

func (n *Node) carryOut(ctx context.Context, operation string, body []byte) ([]byte, error) {
	if operation == "" {
		return nil, nil
	}
	handler := n.operations[operation]
	if handler == nil {
		handler = n.nodeWide[operation]
	}
	if handler == nil {
		return nil, status.Errorf(codes.Unimplemented, "version %s has no operation %.100q", n.opts.Version, operation)
	}
	return handler(ctx, body)
}

// Service returns the gRPC service through which others reach this node. The server authenticates its callers.
func (n *Node) Service() proto.ClusterServer { return service{Node: n} }

type service struct {
	proto.UnimplementedClusterServer
	*Node
}

func (n service) Call(ctx context.Context, request *proto.ClusterCall) (*proto.ClusterReply, error) {
	if request.To != n.opts.ID && n.roster().member(request.To).Epoch == 0 {
		return nil, status.Errorf(codes.FailedPrecondition,
			"node %s now has its address; if its disk is lost, run `hotfoot node forget %.100s`", n.opts.ID, request.To)
	}
	if err := n.within(request.Cluster); err != nil {
		return nil, err
	}
	if err := n.merge(decodeRoster(request.Roster)); err != nil {
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	reply := &proto.ClusterReply{}
	switch s, here := n.state.Load(), n.host(request.To); {
	case here == nil: // the roster may tell where it has gone
		reply.Elsewhere = true
	case request.Operation == "":
		reply.Report = n.Report(request.To).Body
	case s.Roster.member(request.From).State == Left, s.Roster.member(n.opts.ID).State == Left:
		reply.Code, reply.Message = uint32(codes.FailedPrecondition), "one of the two nodes has left the cluster"
	case !n.current(s): // the caller would hand out its old ports
		return nil, status.Error(codes.Unavailable, "it is starting")
	default:
		body, err := here.carryOut(ctx, request.Operation, request.Body)
		reply.Body, reply.Code, reply.Message = body, uint32(status.Code(err)), status.Convert(err).Message()
	}
	r := n.roster()
	if reply.Digest, reply.Holding = r.digest(), n.holding(); !bytes.Equal(reply.Digest, request.Digest) {
		reply.Roster = r.encode()
	}
	return reply, nil
}

// within refuses a call that is meant for another cluster.
func (n *Node) within(cluster string) error {
	if id := n.roster().ID; id == "" {
		return status.Error(codes.Unavailable, "it has not joined yet")
	} else if id != cluster {
		return status.Error(codes.FailedPrecondition, "it belongs to another cluster")
	}
	return nil
}
