package ingress

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/ingress/claim"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/storage"
)

const (
	settleOperation, awaitOperation = "ingress.settle", "ingress.await"
	// voidDigest is that of the mark of a write that was given up. No rows hash to it but by chance.
	voidDigest = 0x766f6964
	// awaitFor is how long a log waits for its state tables in one call, which is less than a call between nodes may take.
	awaitFor = 2 * time.Second
)

// Failover lets a client go on without a node that has not answered. Each log in a bucket has one.
type Failover struct {
	Store   *storage.Store
	Cluster claim.Cluster
	Name    string                   // tells the cluster from others
	Owners  func() []*proto.LogOwner // makes no call
	State   func() State
}

// State is a log's state tables.
type State interface {
	// Follows reports whether any of them takes events.
	Follows() bool
	// Await waits until they reflect the events that the log now holds.
	Await(context.Context) error
}

// Register adds its operations to the log's cluster, before that is served.
func (f *Failover) Register() {
	f.Cluster.Handle(settleOperation, f.settle)
	f.Cluster.Handle(awaitOperation, f.await)
}

// settle commits a mark with no rows under a write's key. Either the write has come first, or it is now refused for
// good. Being a commit, it is fenced: a former owner cannot answer that the write is absent.
func (f *Failover) settle(ctx context.Context, body []byte) ([]byte, error) {
	log, key, _ := strings.Cut(string(body), " ")
	if log != f.Store.ID() {
		return nil, nil
	}
	_, err := f.Store.Commit(ctx, storage.Write{Marks: []storage.Mark{keyMark(key, voidDigest)}})
	if errors.Is(err, storage.ErrMarkReused) {
		return []byte("stored"), nil
	}
	return nil, err
}

func (f *Failover) await(ctx context.Context, body []byte) ([]byte, error) {
	var logs []string
	if err := json.Unmarshal(body, &logs); err != nil || !slices.Contains(logs, f.Store.ID()) {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, awaitFor)
	defer cancel()
	return nil, f.State().Await(ctx)
}

// retryService serves the methods with which a client makes its retries safe.
type retryService struct {
	proto.UnimplementedIngressServer
	*Service
}

var errNoBucket = status.Error(codes.FailedPrecondition, "this needs storage.bucket")

func (s retryService) Identify(context.Context, *proto.IdentifyRequest) (*proto.IdentifyResponse, error) {
	reply := &proto.IdentifyResponse{Node: s.Pipeline.Store.ID(), MaxRequestBytes: s.MaxBytes}
	if s.Failover != nil {
		reply.Cluster, reply.Logs = s.Failover.Name, s.Failover.Owners()
	}
	return reply, nil
}

// Settle asks every log, since only that shows a log to be retired, and not just unknown here. A log is not retired while it has the write's mark.
func (s retryService) Settle(ctx context.Context, r *proto.SettleRequest) (*proto.SettleResponse, error) {
	const maxBytes = 256
	switch {
	case s.Failover == nil:
		return nil, errNoBucket
	case r.Log == "" || strings.Contains(r.Log, " ") || !strings.HasPrefix(r.Key, proto.OnceKeyPrefix) || len(r.Log)+len(r.Key) > maxBytes:
		return nil, status.Errorf(codes.InvalidArgument, "name a log, and a key that starts with %s, in at most %d bytes", proto.OnceKeyPrefix, maxBytes)
	}
	answers, err := s.Failover.Cluster.All(ctx, settleOperation, []byte(r.Log+" "+r.Key))
	if err != nil {
		return nil, proto.Refuse(status.Convert(err).Message())
	}
	return &proto.SettleResponse{Stored: slices.ContainsFunc(answers, func(a []byte) bool { return len(a) > 0 })}, nil
}

func (s retryService) AwaitState(ctx context.Context, r *proto.AwaitStateRequest) (*proto.AwaitStateResponse, error) {
	if s.Failover == nil {
		return nil, errNoBucket
	}
	if s.Failover.State().Follows() {
		body, _ := json.Marshal(r.Logs) // strings cannot fail
		if _, err := s.Failover.Cluster.All(ctx, awaitOperation, body); err != nil {
			return nil, proto.Refuse(status.Convert(err).Message())
		}
	}
	return &proto.AwaitStateResponse{}, nil
}
