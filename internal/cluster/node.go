// Package cluster keeps the roster of a cluster's nodes, and runs an operation on all of them.
//
// Nodes share no rows, so a query is whole only if it reaches every node that has taken a write.
// Three rules see to that with no leader and no quorum:
//
//   - A node takes no write until a member has saved it in its roster.
//   - A roster is saved before it is used, and loses a node only to a drain or an operator.
//   - Every call merges the rosters of both ends, and a query goes on until it has called everyone in the result.
//
// A chain of members, each saved by the one before, thus leads from the founder to every node, and a
// query either follows all the chains or fails on a node that it names.
//
// With a bucket, a member is a log that can change hands; see Logs.
package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/credentials"
)

// FileName is the file in a data directory that holds the roster.
const FileName = "CLUSTER"

// Options configures a Node. With neither Join nor Domain the node is alone, and needs no others to answer.
type Options struct {
	Name       string // the cluster's
	ID         string // this node's, which is that of its own log
	Address    string // host:port at which the others reach it
	ThriftPort int
	Version    string

	Join      []string // host:port; the first founds the cluster
	Domain    string   // name:port, of which every address is a node
	Token     string   // sent with each call, for the server to check
	Transport credentials.TransportCredentials

	// Load returns what Save was last given, or fs.ErrNotExist. Save is atomic and durable.
	Load func() ([]byte, error)
	Save func([]byte) error
	// Holding says what a draining node still has to serve or deliver, or "" once it may leave.
	Holding func(context.Context) string
	// Report, unless nil, says how the node is doing. The others ask for it every round, so it must be quick.
	Report func() []byte
	Log    *slog.Logger

	Interval time.Duration                                                         // between rounds; a second if zero
	Lookup   func(ctx context.Context, network, host string) ([]netip.Addr, error) // DNS if nil
}

// saved is the content of the node's file.
type saved struct {
	Name     string `json:"name"`
	Node     string `json:"node"`
	Draining bool   `json:"draining"`
	Roster   roster `json:"roster"`
}

// Node is this process's part in a cluster, as one of its logs sees it. Open returns that of its own log, and Guest
// that of an adopted one. They differ only in the operations that they carry out.
type Node struct {
	*process
	id         string
	epoch      uint64
	report     func() []byte
	operations map[string]Handler
}

// process is what all the logs of a node share.
type process struct {
	opts     Options
	logs     *Logs  // nil without a bucket
	ownEpoch uint64 // under which the node has its own log there
	started  int64
	peers    peers
	nodeWide map[string]Handler
	hosted   sync.Map // a log's ID to its *Node, while it answers here

	takeovers atomic.Int64

	state    atomic.Pointer[saved]  // only ever what is on disk
	obstacle atomic.Pointer[error]  // why the node is not yet serving, or nil
	rival    atomic.Pointer[error]  // the last survey found another cluster of this name, or nil
	held     atomic.Pointer[string] // what Holding said in the last round
	joined   sync.Map               // the hosts to join that have been seen in this cluster
	first    atomic.Bool            // the node has found itself first among the hosts to join

	saving  sync.Mutex
	callers map[string]caller // by address; guarded by saving

	mu       sync.Mutex
	contacts map[string]contact // by ID
	reports  map[string]Report  // likewise; one stays when its node goes down
}

// contact is the outcome of the last call to a member.
type contact struct {
	with     Member
	err      error
	digest   []byte
	holding  string
	answered bool      // under this epoch, if not now
	since    time.Time // when err last changed from nil or to it
}

// Open loads the node's roster. It makes no call until Run.
func Open(o Options) (*Node, error) {
	n := newNode(o)
	return n, n.open()
}

func newNode(o Options) *Node {
	o.Interval, o.Log = cmp.Or(o.Interval, time.Second), cmp.Or(o.Log, slog.Default())
	if o.Lookup == nil {
		o.Lookup = net.DefaultResolver.LookupNetIP
	}
	n := &Node{id: o.ID, report: o.Report, operations: map[string]Handler{}, process: &process{
		opts: o, started: time.Now().UnixMicro(), peers: peers{transport: o.Transport, token: o.Token, open: map[target]*peer{}},
		callers: map[string]caller{}, contacts: map[string]contact{}, reports: map[string]Report{},
	}}
	n.nodeWide = map[string]Handler{drainOperation: n.serveDrain, leaveOperation: n.serveLeave}
	return n
}

func (n *Node) open() error {
	n.hosted.Store(n.id, n)
	s, err := n.load()
	if err != nil {
		return err
	}
	if n.Alone() {
		s = &saved{Roster: roster{ID: n.id, Settled: true}}
		s.Roster = s.Roster.with(n.describe(s))
	} else {
		n.obstacle.Store(new(errors.New("this node is looking for its cluster")))
	}
	n.state.Store(s)
	return nil
}

func (n *Node) load() (*saved, error) {
	s := &saved{Name: n.opts.Name, Node: n.opts.ID}
	data, err := n.opts.Load()
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	*s = saved{}
	if err := json.Unmarshal(data, s); err != nil {
		return nil, fmt.Errorf("the file %s is damaged; remove it, and the node joins again with its rows: %w", FileName, err)
	}
	s.Roster = roster{ID: s.Roster.ID, Settled: s.Roster.Settled}.with(s.Roster.Members...)
	others := n.others(s.Roster)
	if n.logs != nil { // the directory may have held another log, a drain ends with its process, and the bucket says which logs it has
		s.Node, s.Draining, others = n.opts.ID, false, slices.DeleteFunc(others, func(m Member) bool { return m.Epoch > 0 })
	}
	switch {
	case s.Node != n.opts.ID:
		return nil, fmt.Errorf("the file %s is that of node %.100q, and this is node %s", FileName, s.Node, n.opts.ID)
	case n.Alone() && len(others) > 0 && s.Roster.member(s.Node).State != Left:
		return nil, fmt.Errorf("this node shares cluster %q with others, such as %s, so on its own it would answer with a part of the rows: "+
			"put back cluster.join or domain, and take nodes out with `hotfoot node drain` or `forget`", s.Name, others[0])
	case !n.Alone() && s.Name != n.opts.Name:
		return nil, fmt.Errorf("this node belongs to cluster %q, and cluster.name is %q", s.Name, n.opts.Name)
	}
	return s, nil
}

// ID returns the ID of the log whose operations n carries out.
func (n *Node) ID() string { return n.id }

// Alone reports whether the node is configured to look for no others.
func (n *Node) Alone() bool { return len(n.opts.Join) == 0 && n.opts.Domain == "" }

func (n *Node) roster() roster { return n.state.Load().Roster }

// others returns the live members besides this node.
func (n *Node) others(r roster) (members []Member) {
	for _, m := range r.live() {
		if m.ID != n.opts.ID {
			members = append(members, m)
		}
	}
	return members
}

// describe returns what the roster ought to say of this node, under the incarnation that it now has.
func (n *Node) describe(s *saved) Member {
	m := Member{
		ID: n.opts.ID, Epoch: n.ownEpoch, Incarnation: s.Roster.member(n.opts.ID).Incarnation, Address: n.opts.Address,
		ThriftPort: n.opts.ThriftPort, State: Active, Version: n.opts.Version, Started: n.started,
	}
	if s.Draining {
		m.State = Draining
	}
	return m
}

// current reports whether the roster describes this process.
func (n *Node) current(s *saved) bool { return s.Roster.member(n.opts.ID) == n.describe(s) }

// renew brings the node's own entry up to date.
func (n *Node) renew(s *saved) {
	if !n.current(s) {
		m := n.describe(s)
		m.Incarnation++
		s.Roster = s.Roster.with(m)
	}
}

// update applies a change, and saves it before anything can see it.
func (n *Node) update(change func(*saved)) error {
	n.saving.Lock()
	defer n.saving.Unlock()
	old := n.state.Load()
	s := *old
	if change(&s); s.Draining == old.Draining && s.Roster.equal(old.Roster) {
		return nil
	}
	data, _ := json.MarshalIndent(s, "", "\t") // it is plain data
	if err := n.opts.Save(data); err != nil {
		return fmt.Errorf("saving the roster: %w", err)
	}
	n.state.Store(&s)
	for _, m := range s.Roster.Members {
		if was := old.Roster.member(m.ID); was.State != m.State || was.Address != m.Address || was.Owner != m.Owner {
			n.opts.Log.Info("the roster has changed", "node", m.ID, "address", m.Address, "state", m.State)
		}
	}
	return nil
}

func (n *Node) merge(other roster) error {
	if other.ID == "" {
		return nil
	}
	return n.update(func(s *saved) { s.Roster = s.Roster.merge(other) })
}

var (
	errNotJoined = errors.New("this node has not joined its cluster")
	errDraining  = errors.New("this node is draining")
	errDeposed   = errors.New("another node has taken over this node's log")
	errLeft      = errors.New("this node has left its cluster for good; once its sinks have caught up, `hotfoot reset` lets it join as a new one")
)

// serving returns why the node may not answer for the cluster, or nil.
func (n *Node) serving() error {
	r := n.roster()
	if r.member(n.opts.ID).State == Left {
		return errLeft
	} else if n.deposed() {
		return errDeposed
	} else if err := n.obstacle.Load(); err != nil {
		return *err
	} else if r.ID == "" {
		return errNotJoined
	}
	return nil
}

// deposed reports whether the node has heard that its own log has a later owner.
func (n *Node) deposed() bool { return n.roster().member(n.opts.ID).Epoch > n.ownEpoch }

// Draining reports whether an operator has told the node to leave.
func (n *Node) Draining() bool { return n.state.Load().Draining }

// Accepting returns why the node must take no write, or nil. It takes no lock.
func (n *Node) Accepting() error {
	err := n.serving()
	if err == nil && n.state.Load().Draining {
		return errDraining
	}
	return err
}

// Status is a member as this node last saw it.
type Status struct {
	ID      string    `json:"id"`
	Address string    `json:"address"`
	State   State     `json:"state"`
	Up      bool      `json:"up"`
	Version string    `json:"version"`
	Started time.Time `json:"started"`
	Error   string    `json:"error,omitempty"`   // why it is not up
	Holding string    `json:"holding,omitempty"` // what keeps a draining node from leaving
	Epoch   uint64    `json:"epoch,omitempty"`   // rises each time that a log in a bucket is taken
	Owner   string    `json:"owner,omitempty"`   // the node that has adopted this log; empty if the log is a node's own
}

// Statuses describes the members, by ID, and makes no call. Of those that have left it lists only this node.
func (n *Node) Statuses() []Status {
	list := []Status{}
	for _, m := range n.roster().Members {
		c := n.contact(m)
		if m.ID == n.opts.ID && !n.deposed() {
			c.holding = n.holding()
		} else if m.State == Left {
			continue
		}
		s := Status{
			ID: m.ID, Address: m.Address, State: m.State, Up: c.err == nil, Version: m.Version,
			Started: time.UnixMicro(m.Started).UTC(), Holding: c.holding, Epoch: m.Epoch, Owner: m.Owner,
		}
		if c.err != nil {
			s.Error = c.err.Error()
		}
		list = append(list, s)
	}
	return list
}

// Report is what another member last said of itself.
type Report struct {
	Body []byte
	At   time.Time // zero if it has said nothing since this node started
}

// Report returns a member's last report, or a fresh one if it is hosted here. It makes no call.
func (n *Node) Report(id string) Report {
	if here := n.host(id); here != nil && here.report != nil {
		return Report{here.report(), time.Now()}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.reports[id]
}

// contact returns the last contact with a member. One that has since announced itself anew has none.
func (n *Node) contact(m Member) contact {
	n.mu.Lock()
	defer n.mu.Unlock()
	if c := n.contacts[m.ID]; c.with.compareAge(m) == 0 {
		return c
	}
	return contact{}
}

func (n *Node) record(m Member, c contact) {
	n.mu.Lock()
	old := n.contacts[m.ID]
	c.with, c.answered, c.since = m, c.err == nil, time.Now()
	if m.compareAge(old.with) < 0 {
		c = old
	} else if m.Epoch == old.with.Epoch {
		if c.answered = c.answered || old.answered; (c.err == nil) == (old.err == nil) {
			c.since = old.since
		}
	}
	n.contacts[m.ID] = c
	n.mu.Unlock()
	if c.err != nil && old.err == nil {
		n.opts.Log.Warn("a node is unreachable", "node", m.ID, "address", m.Address, "error", c.err)
	} else if c.err == nil && old.err != nil {
		n.opts.Log.Info("a node is back", "node", m.ID, "address", m.Address)
	}
}
