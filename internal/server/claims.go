package server

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/ingress/claim"
	"github.com/hotfootdb/hotfoot/ingress/nats"
	"github.com/hotfootdb/hotfoot/internal/cluster"
	"github.com/hotfootdb/hotfoot/proto"
)

// openClaims has a log share its marks with the others. One with no bucket only answers, for the
// sake of nodes that have already been given theirs, and the result is then nil.
func (s *Server) openClaims() *ingress.Failover {
	claims := claim.New(s.store, everyLog{s.node})
	nats.Register(claims)
	place, _, _ := strings.Cut(s.cfg.Storage.Bucket.Reveal(), "?") // the rest may be a secret
	name := fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.TrimRight(place, "/")+" "+s.cfg.Cluster.Name)))
	f := &ingress.Failover{Store: s.store, Cluster: everyLog{s.node}, Name: name, Owners: func() (logs []*proto.LogOwner) {
		for _, m := range s.node.Statuses() {
			logs = append(logs, &proto.LogOwner{Log: m.ID, Address: m.Address})
		}
		return logs
	}}
	f.State = func() ingress.State { return s.state }
	if f.Register(); place == "" {
		return nil
	}
	s.pipeline.Claims = claims
	return f
}

// everyLog is a claim.Cluster.
type everyLog struct{ node *cluster.Node }

func (e everyLog) Handle(operation string, do func(context.Context, []byte) ([]byte, error)) {
	e.node.Handle(operation, do)
}

func (e everyLog) All(ctx context.Context, operation string, body []byte) (bodies [][]byte, err error) {
	answers, err := e.node.All(ctx, 0, operation, body)
	for _, a := range answers {
		if bodies = append(bodies, a.Body); a.Err != nil {
			return nil, fmt.Errorf("%s: %s", a.Node, status.Convert(a.Err).Message())
		}
	}
	return bodies, err
}
