package client_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/hotfootdb/hotfoot/client"
	"github.com/hotfootdb/hotfoot/proto"
)

// logOwner says that logs are at some addresses, and refuses its first subscriptions.
type logOwner struct {
	proto.UnimplementedIngressServer
	proto.UnimplementedTopicsServer
	address  string
	told     []*logOwner
	refusals atomic.Int64
}

func (o *logOwner) Identify(context.Context, *proto.IdentifyRequest) (*proto.IdentifyResponse, error) {
	id := &proto.IdentifyResponse{Node: o.address, Cluster: "c"}
	for _, other := range o.told {
		id.Logs = append(id.Logs, &proto.LogOwner{Log: other.address, Address: other.address})
	}
	return id, nil
}

func (o *logOwner) Subscribe(_ *proto.SubscribeRequest, stream grpc.ServerStreamingServer[proto.SubscribeRows]) error {
	if o.refusals.Add(-1) >= 0 {
		return proto.Refuse("the log is not here")
	}
	return stream.Send(&proto.SubscribeRows{Node: "lost", Next: 7})
}

func TestASubscriptionOutlastsANodeThatLosesItsLogsWhileItIsSought(t *testing.T) {
	dialled, adopter, gone := &logOwner{}, &logOwner{}, &logOwner{}
	dialled.told, adopter.told = []*logOwner{adopter, gone}, []*logOwner{adopter}
	dialled.refusals.Store(1 << 30)
	gone.refusals.Store(1 << 30)
	adopter.refusals.Store(1)
	for _, o := range []*logOwner{gone, adopter, dialled} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		o.address = l.Addr().String()
		server := grpc.NewServer()
		proto.RegisterIngressServer(server, o)
		proto.RegisterTopicsServer(server, o)
		go func() { _ = server.Serve(l) }()
		t.Cleanup(server.Stop)
	}
	c, err := client.Dial(dialled.address)
	require.NoError(t, err)
	defer c.Close()
	var reached []int64
	for rows, err := range c.Subscribe(t.Context(), client.Subscription{Table: "t", Node: "lost"}) {
		require.NoError(t, err)
		reached = append(reached, rows.Next)
	}
	require.Equal(t, []int64{7}, reached)
}
