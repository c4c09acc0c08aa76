// Package nodes keeps a gRPC connection to each address of some host names, for the Go client and
// for the sink that forwards rows. It follows the names as their addresses change.
package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/proto"
)

const (
	defaultPort = "8080"
	// ConnectTimeout bounds a look-up, and is the least that a connection should be given.
	ConnectTimeout = 5 * time.Second
	// lookupEvery is how soon a new node gets calls, and lookupAgain how soon after a failure.
	lookupEvery, lookupAgain = 10 * time.Second, time.Second
)

// ErrClosed is the error of a Set that has been closed.
var ErrClosed = errors.New("hotfoot: closed")

// Node is one address and the connection to it.
type Node struct {
	Name    string // host:port as it was given
	Address string
	Conn    *grpc.ClientConn
	Calls   atomic.Int32 // in progress; Conn stays open for them although the address has gone

	id         atomic.Pointer[proto.IdentifyResponse] // nil until asked, and after a failure
	avoidUntil atomic.Pointer[time.Time]              // nil until a failure
}

// Identify returns whoever last answered at n's address. A Talaria's answer is empty.
func (n *Node) Identify(ctx context.Context) (*proto.IdentifyResponse, error) {
	if id := n.id.Load(); id != nil {
		return id, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*ConnectTimeout)
	defer cancel()
	return n.Ask(ctx)
}

// Ask is Identify for whoever answers now.
func (n *Node) Ask(ctx context.Context) (*proto.IdentifyResponse, error) {
	id, err := proto.NewIngressClient(n.Conn).Identify(ctx, &proto.IdentifyRequest{})
	if status.Code(err) == codes.Unimplemented {
		id = &proto.IdentifyResponse{}
	} else if err != nil {
		return nil, err
	}
	n.id.Store(id)
	return id, nil
}

// Forget has the next Identify ask.
func (n *Node) Forget() { n.id.Store(nil) }

func (n *Node) avoided() bool {
	until := n.avoidUntil.Load()
	return until != nil && time.Now().Before(*until)
}

// Options say how a Set connects.
type Options struct {
	Dial     []grpc.DialOption
	AvoidFor time.Duration                                            // how long a node that has failed is tried last
	Lookup   func(ctx context.Context, host string) ([]string, error) // by default the system's resolver
}

// Set keeps a Node for each address of some names. It is safe for concurrent use.
type Set struct {
	Options // not to be changed after the first call
	names   []string

	mu      sync.Mutex
	current []*Node // sorted by address; replaced, never changed
	retired []*Node // no longer listed, but still in a call
	told    []*Node // at the addresses that Learn was given
	err     error   // why current is empty
	asked   time.Time
	failure bool          // a call has failed since asked
	looking chan struct{} // closed when the look-up in progress ends
	closed  bool
}

// New returns the set for "host:port", or several of them with commas between. It connects to nothing yet.
func New(target string, o Options) (*Set, error) {
	if o.Lookup == nil {
		o.Lookup = net.DefaultResolver.LookupHost
	}
	s := &Set{Options: o}
	for name := range strings.SplitSeq(strings.TrimPrefix(target, "dns:///"), ",") {
		name = strings.TrimSpace(name)
		if !strings.Contains(name, ":") {
			name += ":" + defaultPort
		}
		host, port, err := net.SplitHostPort(name)
		if err == nil {
			_, err = strconv.ParseUint(port, 10, 16)
		}
		if err != nil || host == "" {
			return nil, fmt.Errorf("hotfoot: the target %q is not host:port, or a list of them with commas between", target)
		}
		s.names = append(s.names, name)
	}
	return s, nil
}

// List returns at least one node. It waits for a look-up only if it knows none.
func (s *Set) List(ctx context.Context) ([]*Node, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if age := time.Since(s.asked); !s.closed && s.looking == nil && (age > lookupEvery || s.failure && age > lookupAgain) {
		s.looking, s.asked, s.failure = make(chan struct{}), time.Now(), false
		go s.lookUp()
	}
	if looking := s.looking; looking != nil && len(s.current) == 0 {
		s.mu.Unlock()
		select {
		case <-looking:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	switch {
	case s.closed:
		return nil, ErrClosed
	case len(s.current) == 0:
		s.failure = true
		return nil, cmp.Or(s.err, ctx.Err())
	}
	return s.current, nil
}

// lookUp brings the nodes up to date. A name that does not resolve keeps those that it had.
func (s *Set) lookUp() {
	ctx, cancel := context.WithTimeout(context.Background(), ConnectTimeout)
	defer cancel()
	found, failed := map[string]string{}, map[string]bool{} // address to name; names
	var errs []error
	for _, name := range s.names {
		host, port, _ := net.SplitHostPort(name) // New checked it
		ips, err := s.Lookup(ctx, host)
		failed[name], errs = err != nil, append(errs, err)
		for _, ip := range ips {
			found[net.JoinHostPort(ip, port)] = name
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.looking)
	if s.looking = nil; s.closed {
		return
	}
	var current, retired []*Node
	for _, n := range slices.Concat(s.current, s.retired) {
		switch {
		case found[n.Address] != "" || failed[n.Name]:
			current = append(current, n)
			delete(found, n.Address)
		case n.Calls.Load() > 0:
			retired = append(retired, n)
		default:
			n.Conn.Close()
		}
	}
	for address, name := range found {
		n, err := s.Connect(name, address)
		if errs = append(errs, err); err == nil {
			current = append(current, n)
		}
	}
	slices.SortFunc(current, func(a, b *Node) int { return strings.Compare(a.Address, b.Address) })
	s.current, s.retired, s.err = current, retired, errors.Join(errs...)
}

// Connect returns a node with a connection of its own, which the caller closes.
func (s *Set) Connect(name, address string) (*Node, error) {
	conn, err := grpc.NewClient("passthrough:///"+address, append([]grpc.DialOption{grpc.WithAuthority(name)}, s.Dial...)...)
	return &Node{Name: name, Address: address, Conn: conn}, err
}

// Learn notes where a cluster says that its logs are, in place of what it said before.
func (s *Set) Learn(logs []*proto.LogOwner) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.told = slices.DeleteFunc(s.told, func(n *Node) bool {
		gone := n.Calls.Load() == 0 && !slices.ContainsFunc(logs, func(l *proto.LogOwner) bool { return l.Address == n.Address })
		if gone {
			n.Conn.Close()
		}
		return gone
	})
	for _, l := range logs {
		if at := func(n *Node) bool { return n.Address == l.Address }; !s.closed && !slices.ContainsFunc(s.told, at) && !slices.ContainsFunc(s.current, at) {
			if n, err := s.Connect(l.Address, l.Address); err == nil { // one that is not well formed is no use
				s.told = append(s.told, n)
			}
		}
	}
}

// Learned returns the nodes that only Learn has named. They may be out of this machine's reach.
func (s *Set) Learned() []*Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.told)
}

// Fail notes that n did not carry out a call. It may have moved, or another may have its address.
func (s *Set) Fail(n *Node) {
	n.Forget()
	n.avoidUntil.Store(new(time.Now().Add(s.AvoidFor)))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = true
}

// Reconnect gives n's address a new connection, which has no back-off to wait out and, through
// a load balancer, may reach another node. It ends any calls on n.
func (s *Set) Reconnect(n *Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at := slices.Index(s.current, n); at >= 0 {
		if fresh, err := s.Connect(n.Name, n.Address); err == nil { // as it was for n
			fresh.avoidUntil.Store(n.avoidUntil.Load())
			s.current = slices.Clone(s.current)
			s.current[at] = fresh
			n.Conn.Close()
		}
	}
}

// Close closes the connections.
func (s *Set) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var errs []error
	for _, n := range slices.Concat(s.current, s.retired, s.told) {
		errs = append(errs, n.Conn.Close())
	}
	s.current, s.retired, s.told, s.closed = nil, nil, nil, true
	return errors.Join(errs...)
}

// Same reports whether two lists have the same addresses.
func Same(a, b []*Node) bool {
	return slices.EqualFunc(a, b, func(a, b *Node) bool { return a == b || a.Address == b.Address })
}

// Idlest is Order with no key, but for the nodes with fewer calls coming first. So one that has frozen soon gets no more.
func Idlest(all []*Node) []*Node {
	all = Order(all, nil)
	calls := make(map[*Node]int32, len(all))
	for _, n := range all {
		calls[n] = n.Calls.Load()
	}
	slices.SortStableFunc(all, func(a, b *Node) int { return cmp.Compare(calls[a], calls[b]) })
	return From(all, 0)
}

// Order returns the nodes in the order in which to try them: at random or, for a key, its
// owner and then those after it. Nodes that have just failed come last.
func Order(all []*Node, key *string) []*Node {
	if key != nil {
		return From(all, Owner(all, *key))
	}
	all = slices.Clone(all)
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return From(all, 0)
}

// From returns the nodes in a circle that starts at an index. Nodes that have just failed come last.
func From(all []*Node, at int) []*Node {
	out := slices.Concat(all[at:], all[:at])
	var last []*Node
	out = slices.DeleteFunc(out, func(n *Node) bool {
		avoided := n.avoided()
		if avoided {
			last = append(last, n)
		}
		return avoided
	})
	return append(out, last...)
}

// Owner chooses a key's node by rendezvous hashing: every client chooses alike, and a node
// that joins or leaves moves only its own share of the keys.
func Owner(all []*Node, key string) int {
	seed := hash(14695981039346656037, key)
	best, most := 0, uint64(0)
	for i, n := range all {
		if score := hash(seed, n.Address); score >= most {
			best, most = i, score
		}
	}
	return best
}

// hash is FNV-1a with a final mix, without which addresses that differ in their last byte score alike.
func hash(h uint64, s string) uint64 {
	for i := range len(s) {
		h = (h ^ uint64(s[i])) * 1099511628211
	}
	h = (h ^ h>>33) * 0xff51afd7ed558ccd
	h = (h ^ h>>33) * 0xc4ceb9fe1a85ec53
	return h ^ h>>33
}

// Bearer is a token that is sent with every call, also without TLS.
type Bearer string

// GetRequestMetadata implements credentials.PerRPCCredentials.
func (b Bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

// RequireTransportSecurity implements credentials.PerRPCCredentials.
func (Bearer) RequireTransportSecurity() bool { return false }
