package talaria

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/nodes"
	"github.com/hotfootdb/hotfoot/proto"
)

// avoidFor is long beside a request's timeout, so that a silent node does not slow every chunk.
const avoidFor = 10 * time.Second

func newNodes(c config.TalariaSink) (*nodes.Set, error) {
	transport := insecure.NewCredentials()
	if c.TLS != nil {
		secure, err := c.TLS.Config()
		if err != nil {
			return nil, err
		}
		transport = credentials.NewTLS(secure)
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithDisableRetry(),
		grpc.WithDefaultCallOptions(grpc.MaxCallSendMsgSize(int(c.MaxCallSendMsgSize))),
	}
	if c.Token != "" {
		options = append(options, grpc.WithPerRPCCredentials(nodes.Bearer(c.Token.Reveal())))
	}
	return nodes.New(c.Endpoint, nodes.Options{Dial: options, AvoidFor: avoidFor})
}

// find returns a node that knows a target's keys or, given none, the next node that answers.
func (r *Receiver) find(ctx context.Context, wanted *target) (_ *nodes.Node, id *proto.IdentifyResponse, err error) {
	all, err := r.nodes.List(ctx)
	if err != nil {
		return nil, nil, err
	}
	r.turn = (r.turn + 1) % len(all)
	var errs []error
	for _, n := range nodes.From(all, r.turn) {
		ctx, cancel := context.WithTimeout(ctx, r.config.Timeout)
		id, err := n.Ask(ctx)
		if cancel(); err == nil && (wanted == nil || wanted.knownTo(id)) {
			return n, id, nil
		} else if err == nil {
			err = errors.New("another node answers there")
		}
		r.nodes.Fail(n)
		r.nodes.Reconnect(n)
		errs = append(errs, fmt.Errorf("%s: %w", n.Address, err))
	}
	return nil, nil, errors.Join(errs...)
}
