package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hotfootdb/hotfoot/internal/bucket"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/bucketlog"
)

// rosterKey is the object that holds the roster's ID, so that nodes on empty disks need found no cluster.
const rosterKey = "cluster"

// Logs is a node's dealings with the logs in a bucket: which it takes as its own, and which it adopts.
//
// Whoever swapped a log's head last owns it, and that alone keeps rows safe. Everything here, with its clocks,
// only decides when to try. A query still reaches every log that has taken a write, since a node
//
//   - lists the logs after it has taken one, and before it serves that, and
//   - takes no write until every other node has answered a call that told of its log.
type Logs struct {
	bucket   bounded
	node     *Node // until Open, one with no ID, which can only ask who is at an address
	disk     string
	notes    map[owner]note
	own      *storage.Store // from Open on
	nextLook atomic.Int64   // when Owned is next to read the head, in Unix nanoseconds
}

// owner is the process that has a log, as its head records it.
type owner struct {
	Address    string `json:"address"`
	ThriftPort int    `json:"thrift_port"`
	Version    string `json:"version"`
	Started    int64  `json:"started"`
	Disk       string `json:"disk"`           // tells its data directory from all others
	Node       string `json:"node,omitempty"` // its own log, if this one is adopted
}

// NewLogs returns the logs in a bucket, for a node whose options do not yet have an ID.
func NewLogs(b Bucket, o Options) *Logs {
	return &Logs{bucket: bounded{b, requestTimeout}, node: newNode(o), notes: map[owner]note{}}
}

// self returns this process as the owner of its own log or, given the ID of that, of an adopted one.
func (l *Logs) self(node string) owner {
	o := l.node.opts
	return owner{Address: o.Address, ThriftPort: o.ThriftPort, Version: o.Version, Started: l.node.started, Disk: l.disk, Node: node}
}

func (o owner) String() string {
	text, _ := json.Marshal(o) // it is plain data
	return string(text)
}

func ownerOf(h bucketlog.Head) (o owner) {
	_ = json.Unmarshal([]byte(h.Owner), &o) // an owner with no address does not answer, and loses the log
	return o
}

// entry returns what a head says for the roster. Its owner's own entry is newer.
func entry(h bucketlog.Head) Member {
	o := ownerOf(h)
	m := Member{ID: h.ID, Epoch: h.Epoch, Owner: o.Node, Address: o.Address, ThriftPort: o.ThriftPort, State: Active, Version: o.Version, Started: o.Started}
	if h.Retired {
		m.State = Left
	}
	return m
}

// Deposed returns err in an operator's words, if it says that a log has another owner now, and otherwise nil.
func Deposed(err error) error {
	d, ok := errors.AsType[*bucketlog.DeposedError](err)
	switch {
	case !ok:
		return nil
	case d.Head.Retired || d.Head.Owner == "":
		return d
	}
	return fmt.Errorf("log %s has been taken over by the node at %s", d.Head.ID, ownerOf(d.Head).Address)
}

// Open is the package's Open for the node whose own log OpenOwn has returned.
func (l *Logs) Open(ctx context.Context, own *storage.Store) (*Node, error) {
	n := l.node
	l.own = own
	n.id, n.epoch, n.logs = own.ID(), own.Head().Epoch, l
	n.opts.ID, n.ownEpoch = n.id, n.epoch
	if err := n.open(); err != nil || n.Alone() {
		return n, err
	}
	id := []byte(cmp.Or(n.roster().ID, rand.Text()))
	err := l.bucket.Create(ctx, rosterKey, bucket.Bytes(id))
	if errors.Is(err, bucket.ErrTaken) {
		id, err = l.bucket.Get(ctx, rosterKey)
	}
	if err == nil {
		err = n.update(func(s *saved) { s.Roster.ID, s.Roster.Settled = string(id), true })
	}
	if err != nil {
		return nil, err
	}
	return n, l.list(ctx)
}

// list brings the roster up to date with every head.
func (l *Logs) list(ctx context.Context) error {
	heads, err := bucketlog.Heads(ctx, l.bucket)
	if err != nil {
		return err
	}
	return l.learn(ctx, heads...)
}

// learn puts what some heads say in the roster. It finishes removing a log that it had not known to be retired.
func (l *Logs) learn(ctx context.Context, heads ...bucketlog.Head) error {
	var entries []Member
	for _, h := range heads {
		if entries = append(entries, entry(h)); h.Retired && l.node.roster().member(h.ID).State != Left {
			if err := bucketlog.RemoveRetired(ctx, l.bucket, h); err != nil {
				l.node.opts.Log.Warn("cannot remove the objects of a retired log", "log", h.ID, "error", err)
			}
		}
	}
	return l.node.update(func(s *saved) { s.Roster = s.Roster.with(entries...) })
}

// Owned returns an error if the node's own log has another owner. Other nodes would say so in their answers to a query, so
// only a node that knows of none reads the head, at most once a round. Queries go on while the bucket does not answer.
func (l *Logs) Owned(ctx context.Context) error {
	const outageRounds = 30
	n, now := l.node, time.Now().UnixNano()
	if _, nodes := n.reachable(); nodes > 1 || now < l.nextLook.Load() {
		return Deposed(l.own.Err())
	}
	look, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
	defer cancel()
	pause := n.rounds(1)
	if l.own.Writable() != nil || l.own.CheckOwner(look) != nil {
		pause = n.rounds(outageRounds)
	}
	l.nextLook.Store(now + int64(pause))
	return Deposed(l.own.Err())
}

// lacks reports whether there is a bucket, and a log is certainly not in it.
func (l *Logs) lacks(ctx context.Context, id string) bool {
	if l == nil {
		return false
	}
	_, err := bucketlog.ReadHead(ctx, l.bucket, id)
	return errors.Is(err, bucket.ErrNotFound)
}

// unheard returns the other nodes with logs in the bucket that may not know of this one.
func (n *Node) unheard() []Member {
	return slices.DeleteFunc(n.others(n.roster()), func(m Member) bool { return m.Epoch == 0 || m.Owner != "" || n.contact(m).answered })
}

// Takeovers counts the logs that this process has adopted.
func (n *Node) Takeovers() int64 { return n.takeovers.Load() }
