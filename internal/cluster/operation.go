package cluster

import (
	"context"
	"encoding/json"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Result is an Answer whose body has been decoded from JSON. Err names the node and keeps the gRPC code.
type Result[Out any] struct {
	Node  Member
	Value Out
	Err   error
}

// Operation is work that any node can ask of the members. Its input and output travel as JSON.
type Operation[In, Out any] struct {
	node *Node
	name string
}

// NewOperation adds an operation on each log, before it is served. Whoever runs it checks the caller's
// rights first, since on another node do's context has no caller.
func NewOperation[In, Out any](n *Node, name string, do func(context.Context, In) (Out, error)) Operation[In, Out] {
	n.Handle(name, inJSON(do))
	return Operation[In, Out]{n, name}
}

// NewNodeOperation is NewOperation for work that is done once on each node, however many logs it owns.
func NewNodeOperation[In, Out any](n *Node, name string, do func(context.Context, In) (Out, error)) Operation[In, Out] {
	n.HandleNodeWide(name, inJSON(do))
	return Operation[In, Out]{n, name}
}

func inJSON[In, Out any](do func(context.Context, In) (Out, error)) Handler {
	return func(ctx context.Context, body []byte) ([]byte, error) {
		var in In
		if err := json.Unmarshal(body, &in); err != nil {
			return nil, err
		}
		return Encode(do(ctx, in))
	}
}

// Each runs the operation as Node.Each does: once on every member or, unless all are up, on none.
func (o Operation[In, Out]) Each(ctx context.Context, in In) ([]Result[Out], error) {
	return o.run(ctx, in, o.node.Each)
}

// Some runs the operation as Node.Some does: on the members that are up.
func (o Operation[In, Out]) Some(ctx context.Context, in In) ([]Result[Out], error) {
	return o.run(ctx, in, o.node.Some)
}

func (o Operation[In, Out]) run(ctx context.Context, in In, ask func(context.Context, string, []byte) ([]Answer, error)) ([]Result[Out], error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	answers, err := ask(ctx, o.name, body)
	return Decode[Out](answers), err
}

// Encode returns a Handler's result as the JSON that Decode reads.
func Encode[Out any](value Out, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

// Decode reads the answers of an operation whose Handler uses Encode.
func Decode[Out any](answers []Answer) []Result[Out] {
	results := make([]Result[Out], len(answers))
	for i, a := range answers {
		if a.Err == nil {
			a.Err = json.Unmarshal(a.Body, &results[i].Value)
		}
		results[i].Node, results[i].Err = a.Node, a.status()
	}
	return results
}

// Ask runs an operation once on the member with an ID. Only ctx limits its time. Its error is a gRPC status that names the node.
func (n *Node) Ask(ctx context.Context, id, operation string, body []byte) ([]byte, error) {
	answer := Answer{Node: n.roster().member(n.opts.ID), Err: status.Errorf(codes.FailedPrecondition, "its cluster has no node %.100q", id)}
	if m := n.roster().member(id); m.ID != "" && m.State != Left {
		answer = n.call(ctx, m, operation, body, 0)
	}
	return answer.Body, answer.status()
}

// status returns the answer's error as a gRPC status that names the node.
func (a Answer) status() error {
	if a.Err == nil {
		return nil
	} else if a.lost() {
		return status.Error(codes.Unavailable, a.Err.Error())
	}
	return status.Errorf(status.Code(a.Err), "%s: %s", a.Node, status.Convert(a.Err).Message())
}
