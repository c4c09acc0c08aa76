package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/hotfootdb/hotfoot/internal/auth"
)

// GRPC is the port for clients and other nodes.
type GRPC struct {
	Options
	server *grpc.Server
	scopes map[string]auth.Scope // by service or by method
	probe  *health.Server
}

// NewGRPC returns a port with only the health and reflection services.
func NewGRPC(o Options, more ...grpc.ServerOption) *GRPC {
	g := &GRPC{Options: o, scopes: map[string]auth.Scope{}, probe: health.NewServer()}
	g.server = grpc.NewServer(append(more,
		grpc.WaitForHandlers(true), grpc.InTapHandle(g.admitCall),
		grpc.ChainUnaryInterceptor(g.guardUnary), grpc.ChainStreamInterceptor(g.guardStream, o.Limits.limitStream),
		grpc.Creds(g.credentials()), grpc.ConnectionTimeout(handshakeTime), grpc.MaxConcurrentStreams(maxConnectionCalls),
		grpc.MaxHeaderListSize(maxHeaderBytes), grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: time.Minute}),
	)...)
	grpc_health_v1.RegisterHealthServer(g.Register(auth.Open), g.probe)
	g.Require(auth.Any, grpc_health_v1.Health_Watch_FullMethodName) // it has no end, so it is not for strangers
	reflection.Register(g.Register(auth.Any))
	return g
}

func (g *GRPC) credentials() credentials.TransportCredentials {
	if g.Certificates == nil {
		return insecure.NewCredentials()
	}
	base := &tls.Config{}
	if g.ClientAuth {
		base.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return credentials.NewTLS(g.Certificates.Server(base))
}

// Serve answers calls until ctx ends, and then gives running ones Grace to finish.
func (g *GRPC) Serve(ctx context.Context, l net.Listener) error {
	ended := make(chan error, 1)
	go func() { ended <- g.server.Serve(l) }()
	for {
		health := grpc_health_v1.HealthCheckResponse_SERVING
		if g.Ready() != nil {
			health = grpc_health_v1.HealthCheckResponse_NOT_SERVING
		}
		g.probe.SetServingStatus("", health)
		select {
		case <-time.After(time.Second):
		case err := <-ended:
			return err
		case <-ctx.Done():
			g.probe.Shutdown()
			defer time.AfterFunc(Grace, g.server.Stop).Stop()
			g.server.GracefulStop()
			return nil
		}
	}
}

// Close releases a port that was never served.
func (g *GRPC) Close() { g.server.Stop() }

// Register returns where to register a service whose methods need a scope.
func (g *GRPC) Register(need auth.Scope) reflection.GRPCServer { return registrar{g.server, g, need} }

// Require gives some methods, by their full names, another scope than their service's.
func (g *GRPC) Require(need auth.Scope, methods ...string) {
	for _, method := range methods {
		g.scopes[method] = need
	}
}

type registrar struct {
	*grpc.Server
	port *GRPC
	need auth.Scope
}

func (r registrar) RegisterService(desc *grpc.ServiceDesc, impl any) {
	r.port.scopes["/"+desc.ServiceName] = r.need
	limited := *desc
	limited.Methods = slices.Clone(desc.Methods)
	for i, m := range desc.Methods {
		limited.Methods[i].Handler = r.port.Limits.limitUnary(m.Handler)
	}
	r.Server.RegisterService(&limited, impl)
}

// admitCall refuses a caller before any of its message is read.
func (g *GRPC) admitCall(ctx context.Context, call *tap.Info) (context.Context, error) {
	need := g.scopeOf(call.FullMethodName)
	ctx, err := g.Authorize(ctx, strings.Join(call.Header["authorization"], ","), need)
	if err != nil {
		return ctx, err
	}
	return g.Limits.admit(ctx, need), nil
}

func (g *GRPC) scopeOf(method string) auth.Scope {
	service := method[:max(strings.LastIndexByte(method, '/'), 0)]
	return cmp.Or(g.scopes[method], g.scopes[service], auth.Admin)
}

func (g *GRPC) guardUnary(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (_ any, err error) {
	defer g.catch(&err)
	return handler(ctx, req)
}

// guardStream also ends a stream whose token is revoked. A single call is short, and may finish.
func (g *GRPC) guardStream(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
	defer g.catch(&err)
	ctx := stream.Context()
	defer auth.OnRevoke(ctx, func(error) { ctx.Value(callKey{}).(call).cutOff() })()
	if err = handler(srv, stream); err != nil {
		return cmp.Or(auth.Revoked(ctx), err)
	}
	return nil
}

// catch turns a panic into an error, so that it is never taken for an acknowledgement.
func (g *GRPC) catch(err *error) {
	if p := recover(); p != nil {
		g.logPanic(p)
		*err = status.Error(codes.Internal, "internal error; the server's log has the details")
	}
}
