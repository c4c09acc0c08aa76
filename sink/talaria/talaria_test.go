package talaria

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/ingress/claim/claimtest"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/sink"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
	"github.com/hotfootdb/hotfoot/storage/vfs"
	"github.com/hotfootdb/hotfoot/test/testenv/feed"
)

// hotfoot is the real ingest service over a store in memory.
type hotfoot struct {
	*grpc.Server
	address string
	store   *storage.Store
}

func startHotfoot(t *testing.T, address string, opts ...grpc.ServerOption) *hotfoot {
	return serveStore(t, storagetest.Open(t, storage.TableConfig{Name: "in", HashBy: "event", SortBy: "time"}), address, opts...)
}

func serveStore(t *testing.T, store *storage.Store, address string, opts ...grpc.ServerOption) *hotfoot {
	server := grpc.NewServer(append(ingress.ServerOptions(store.ID()), opts...)...)
	(&ingress.Service{Pipeline: &ingress.Pipeline{Store: store}}).Register(server)
	return &hotfoot{Server: server, address: feed.Serve(t, server, address), store: store}
}

func (h *hotfoot) rows(t *testing.T) []column.Row { return storagetest.Rows(t, h.store.Table("in")) }

func to(endpoint string) config.TalariaSink {
	return config.TalariaSink{Endpoint: endpoint, Timeout: time.Minute, MaxCallSendMsgSize: 32 << 20}
}

// send starts a feed. Given nodes, the endpoint stands for their addresses.
func send(t *testing.T, c config.TalariaSink, nodes ...*hotfoot) (*feed.Feed, func() *Receiver) {
	var r *Receiver
	return feed.New(t, func() sink.Receiver {
		var err error
		r, err = New(c, slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		if len(nodes) > 0 {
			r.nodes.Lookup = func(context.Context, string) ([]string, error) { return []string{"127.0.0.1", "127.0.0.2"}, nil }
			// Both listen on 127.0.0.1, the only loopback address that every system has.
			r.nodes.Dial = append(r.nodes.Dial, grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, "tcp", map[string]*hotfoot{"127.0.0.1:8080": nodes[0], "127.0.0.2:8080": nodes[1]}[address].address)
			}))
		}
		return r
	}), func() *Receiver { return r }
}

const anyPort = "127.0.0.1:0"

func TestSevenTypesReachAHotfootExactly(t *testing.T) {
	h := startHotfoot(t, anyPort)
	f, _ := send(t, to(h.address))
	rows := append(feed.Typed(), column.Row{}, column.Row{"Cost $": "a\x00b"})
	f.Add(rows...)
	require.NoError(t, f.Try())
	require.Equal(t, rows, h.rows(t))
}

func TestANamedTableAloneGetsTheRows(t *testing.T) {
	h := serveStore(t, storagetest.Open(t, storage.TableConfig{Name: "in", HashBy: "n"}, storage.TableConfig{Name: "other", HashBy: "n"}), anyPort)
	c := to(h.address)
	c.Table = "in"
	f, _ := send(t, c)
	f.Add(feed.Numbered(0, 2)...)
	require.NoError(t, f.Try())
	require.Equal(t, feed.Numbered(0, 2), h.rows(t))
	require.Empty(t, storagetest.Rows(t, h.store.Table("other")))
}

func TestFaultsAndCrashesStoreEveryRowOnceAcrossNodes(t *testing.T) {
	for seed := range uint64(3) {
		var faults feed.Faults
		a, b := startHotfoot(t, anyPort, faults.On("Ingest")), startHotfoot(t, anyPort, faults.On("Ingest"))
		f, _ := send(t, to("cluster"), a, b)
		require.ElementsMatch(t, f.Storm(seed, &faults), slices.Concat(a.rows(t), b.rows(t)))
		require.NotEmpty(t, a.rows(t))
		require.NotEmpty(t, b.rows(t))
	}
}

func TestWithABucketAChunkInDoubtGoesToAnyNodeAndIsStoredOnce(t *testing.T) {
	var faults feed.Faults
	var cluster claimtest.Cluster
	var nodes []*hotfoot
	for range 2 {
		store := storagetest.Open(t, storage.TableConfig{Name: "in"})
		server := grpc.NewServer(append(ingress.ServerOptions(store.ID()), faults.On("Ingest"))...)
		failover := &ingress.Failover{Name: "c", Owners: func() []*proto.LogOwner { return nil }}
		(&ingress.Service{Pipeline: &ingress.Pipeline{Store: store, Claims: cluster.Join(store).Claims}, Failover: failover}).Register(server)
		nodes = append(nodes, &hotfoot{Server: server, address: feed.Serve(t, server, anyPort), store: store})
	}
	f, _ := send(t, to("cluster"), nodes...)
	rows := f.Storm(1, &faults)
	before := len(nodes[0].rows(t))
	f.Add(column.Row{"n": int64(-1)})
	faults.Next(feed.LostReply)
	require.Error(t, f.Try())
	if len(nodes[0].rows(t)) > before {
		nodes[0].Stop()
	} else {
		nodes[1].Stop()
	}
	require.NoError(t, f.Try())
	require.ElementsMatch(t, append(rows, column.Row{"n": int64(-1)}), slices.Concat(nodes[0].rows(t), nodes[1].rows(t)))
}

func TestARefusedChunkGoesToAnotherNode(t *testing.T) {
	var faults feed.Faults
	a, b := startHotfoot(t, anyPort), startHotfoot(t, anyPort, faults.On("Ingest"))
	faults.Next(func(func() error) error { return proto.Refuse("draining") })
	f, _ := send(t, to("cluster"), a, b)
	f.Add(feed.Numbered(0, 2)...)
	require.ErrorContains(t, f.Try(), "draining")
	require.NoError(t, f.Try())
	require.Equal(t, feed.Numbered(0, 2), a.rows(t))
	require.Empty(t, b.rows(t))
}

func TestAChunkInDoubtWaitsForItsNode(t *testing.T) {
	doubt := func(t *testing.T) (a, b *hotfoot, f *feed.Feed, receiver func() *Receiver) {
		var faults feed.Faults
		a, b = startHotfoot(t, anyPort), startHotfoot(t, anyPort, faults.On("Ingest"))
		faults.Next(feed.LostReply, func(func() error) error { return proto.Refuse("stopping") })
		f, receiver = send(t, to("cluster"), a, b)
		f.Add(feed.Numbered(0, 2)...)
		require.Error(t, f.Try())
		require.ErrorContains(t, f.Try(), "stopping")
		b.Stop()
		f.Crash()
		require.ErrorContains(t, f.Try(), "may have stored the chunk")
		return a, b, f, receiver
	}
	t.Run("which returns at another address", func(t *testing.T) {
		a, b, f, _ := doubt(t)
		a.address, b.address = serveStore(t, b.store, anyPort).address, a.address
		require.NoError(t, f.Try())
		require.Empty(t, a.rows(t))
		require.Equal(t, feed.Numbered(0, 2), b.rows(t))
	})
	t.Run("but not for ever", func(t *testing.T) {
		a, _, f, receiver := doubt(t)
		receiver().waiting = time.Now().Add(-patience)
		require.NoError(t, f.Try())
		require.Equal(t, feed.Numbered(0, 2), a.rows(t))
	})
}

func TestASenderThatIsDownForAnHourRepeatsNoRow(t *testing.T) {
	var faults feed.Faults
	clock := storage.NewManualClock(time.Now())
	store := storagetest.OpenWith(t, storage.Options{Dir: "/data", FS: vfs.NewMem(), Clock: clock, Tables: []storage.TableConfig{{Name: "in"}}})
	h := serveStore(t, store, anyPort, faults.On("Ingest"))
	f, _ := send(t, to(h.address))
	f.Add(feed.Numbered(0, 2)...)
	faults.Next(feed.LostReply)
	require.Error(t, f.Try())
	for range 3600 {
		clock.Advance(time.Second)
		require.NoError(t, store.Maintain())
	}
	f.Crash()
	f.Add(feed.Numbered(2, 4)...)
	require.NoError(t, f.Try())
	require.Equal(t, feed.Numbered(0, 4), h.rows(t))
}

func TestRequestsAreCutToTheSendLimit(t *testing.T) {
	var faults feed.Faults
	h := startHotfoot(t, anyPort, faults.On("Ingest"), grpc.MaxRecvMsgSize(500))
	c := to(h.address)
	c.MaxCallSendMsgSize = 500
	f, _ := send(t, c)
	f.Add(feed.Numbered(0, 300)...)
	faults.Next(nil, nil, feed.LostReply)
	require.Error(t, f.Try())
	require.NoError(t, f.Try())
	require.Equal(t, feed.Numbered(0, 300), h.rows(t))
}

// oldServer has Talaria's surface: no Identify, and no keys.
type oldServer struct {
	proto.UnimplementedIngressServer
	batches chan *proto.Batch
}

func (s oldServer) Ingest(_ context.Context, r *proto.IngestRequest) (*proto.IngestResponse, error) {
	s.batches <- r.GetBatch()
	return &proto.IngestResponse{}, nil
}

func TestTalariaGetsWholeSecondsAtLeastOnce(t *testing.T) {
	var faults feed.Faults
	server, old := grpc.NewServer(faults.On("Ingest")), oldServer{batches: make(chan *proto.Batch, 3)}
	proto.RegisterIngressServer(server, old)
	f, _ := send(t, to(feed.Serve(t, server, anyPort)))
	f.Add(feed.Typed()[0])
	faults.Next(feed.LostReply)
	require.Error(t, f.Try())
	require.NoError(t, f.Try())
	require.Len(t, old.batches, 2)
	batch, values := <-old.batches, map[string]*proto.Value{}
	for id, value := range batch.GetEvents()[0].GetValue() {
		values[string(batch.GetStrings()[id])] = value
	}
	require.Len(t, values, 7)
	require.EqualValues(t, -1, values["t"].GetTime())
	require.Equal(t, `{"a":9007199254740993}`, string(batch.GetStrings()[values["j"].GetJson()]))
}

func TestTLSAndToken(t *testing.T) {
	web := httptest.NewTLSServer(nil) // for its certificate, which is for 127.0.0.1
	web.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}), 0o600))
	h := startHotfoot(t, anyPort, grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: web.TLS.Certificates})),
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if !slices.Contains(metadata.ValueFromIncomingContext(ctx, "authorization"), "Bearer right") {
				return nil, status.Error(codes.Unauthenticated, "unknown token")
			}
			return next(ctx, request)
		}))
	try := func(token config.Secret, secure config.ClientTLS) error {
		c := to(h.address)
		c.Token, c.TLS = token, &secure
		f, _ := send(t, c)
		f.Add(feed.Numbered(0, 1)...)
		return f.Try()
	}
	require.ErrorContains(t, try("right", config.ClientTLS{}), "certificate")
	require.ErrorContains(t, try("wrong", config.ClientTLS{CA: ca}), "unknown token")
	require.NoError(t, try("right", config.ClientTLS{CA: ca}))
	require.Equal(t, feed.Numbered(0, 1), h.rows(t))
}

func TestABadEndpointIsRefusedAtStart(t *testing.T) {
	for _, endpoint := range []string{"http://host:8080", "http://host", ":8080"} {
		_, err := New(to(endpoint), nil)
		require.ErrorContains(t, err, "not host:port")
	}
}
