package cluster

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/hotfootdb/hotfoot/proto"
)

// State is a member's part in the cluster.
type State string

// The states of a member.
const (
	Active   State = "active"
	Draining State = "draining" // takes no writes, and still answers queries
	Left     State = "left"     // for good
)

// Member is a log's entry in the roster. A node goes by the ID of its own log, and may have adopted others.
// Only a log's owner changes its entry, except that any node may mark it Left.
type Member struct {
	ID          string `json:"id"`
	Incarnation uint64 `json:"incarnation"` // raised with each change
	Address     string `json:"address"`     // of gRPC
	ThriftPort  int    `json:"thrift_port"`
	State       State  `json:"state"`
	Version     string `json:"version"`
	Started     int64  `json:"started"`         // in microseconds since 1970; it tells two processes apart
	Epoch       uint64 `json:"epoch,omitempty"` // of the log's head in the bucket; zero if it is in none
	Owner       string `json:"owner,omitempty"` // the ID of the node that has adopted the log, if one has
}

// String names the node in a message.
func (m Member) String() string {
	if m.ID == m.Address { // forgotten before it ever joined
		return "host " + m.Address
	} else if m.Owner != "" {
		return fmt.Sprintf("log %s at %s", m.ID, m.Address)
	}
	return fmt.Sprintf("node %s at %s", m.ID, m.Address)
}

// Host returns the host of both the member's ports.
func (m Member) Host() string {
	host, _, _ := net.SplitHostPort(m.Address) // the config has checked it
	return host
}

// newer orders two entries for one node. The order is total, so all nodes choose the same one.
func (m Member) newer(than Member) bool {
	if gone := m.State == Left; gone != (than.State == Left) {
		return gone
	}
	return cmp.Or(
		m.compareAge(than), cmp.Compare(m.Started, than.Started), cmp.Compare(m.Address, than.Address),
		cmp.Compare(m.ThriftPort, than.ThriftPort), cmp.Compare(m.State, than.State), cmp.Compare(m.Version, than.Version),
	) > 0
}

// compareAge orders two entries for one log by what their owners count.
func (m Member) compareAge(other Member) int {
	return cmp.Or(cmp.Compare(m.Epoch, other.Epoch), cmp.Compare(m.Incarnation, other.Incarnation))
}

// roster is every node that a cluster has ever had. It only grows, so rosters merge in any order
// to the same result. Its slice is replaced and never changed.
type roster struct {
	ID string `json:"id"` // empty until the node has joined
	// Settled says that each host to join has joined this cluster or been forgotten. Until then it
	// may be a second one, founded by nodes that lost their disks while the others were down.
	Settled bool     `json:"settled"`
	Members []Member `json:"members"` // by ID
}

func (r roster) place(id string) (int, bool) {
	return slices.BinarySearchFunc(r.Members, id, func(m Member, id string) int { return strings.Compare(m.ID, id) })
}

// member returns a node's entry, or the zero value.
func (r roster) member(id string) Member {
	if i, ok := r.place(id); ok {
		return r.Members[i]
	}
	return Member{}
}

// live returns the members that have not left.
func (r roster) live() []Member {
	return slices.DeleteFunc(slices.Clone(r.Members), func(m Member) bool { return m.State == Left })
}

// has reports whether a live member is at an address.
func (r roster) has(address string) bool {
	return slices.ContainsFunc(r.live(), func(m Member) bool { return m.Address == address })
}

// knows reports whether a member, live or not, has had an address.
func (r roster) knows(address string) bool {
	return slices.ContainsFunc(r.Members, func(m Member) bool { return m.Address == address })
}

// with returns r with whichever of the entries are news.
func (r roster) with(entries ...Member) roster {
	r.Members = slices.Clone(r.Members)
	for _, m := range entries {
		if i, ok := r.place(m.ID); !ok {
			r.Members = slices.Insert(r.Members, i, m)
		} else if m.newer(r.Members[i]) {
			r.Members[i] = m
		}
	}
	return r
}

// merge returns all that two rosters know. It takes nothing from another cluster's.
func (r roster) merge(other roster) roster {
	if r.ID == "" || r.ID != other.ID {
		return r
	}
	r.Settled = r.Settled || other.Settled
	return r.with(other.Members...)
}

func (r roster) equal(other roster) bool {
	return r.ID == other.ID && r.Settled == other.Settled && slices.Equal(r.Members, other.Members)
}

func (r roster) digest() []byte {
	h := sha256.New()
	fmt.Fprintln(h, r.ID, r.Settled)
	for _, m := range r.Members {
		fmt.Fprintln(h, m.ID, m.Incarnation, m.Address, m.ThriftPort, m.State, m.Version, m.Started, m.Epoch)
	}
	return h.Sum(nil)
}

// established is the rank of a cluster that never gives way to another.
const established = 4

// rank says how likely a roster is to be the cluster that the operator means, when two have one name.
func (r roster) rank() int {
	if r.ID == "" {
		return 0
	}
	rank := 1
	if len(r.Members) > 1 {
		rank++
	}
	if r.Settled {
		rank += 2
	}
	return rank
}

func (m Member) encode() *proto.ClusterMember {
	return &proto.ClusterMember{
		Id: m.ID, Incarnation: m.Incarnation, Address: m.Address, ThriftPort: int32(m.ThriftPort),
		State: string(m.State), Version: m.Version, Started: m.Started, Epoch: m.Epoch, Owner: m.Owner,
	}
}

func decodeMember(m *proto.ClusterMember) Member {
	return Member{
		ID: m.GetId(), Incarnation: m.GetIncarnation(), Address: m.GetAddress(), ThriftPort: int(m.GetThriftPort()),
		State: State(m.GetState()), Version: m.GetVersion(), Started: m.GetStarted(), Epoch: m.GetEpoch(), Owner: m.GetOwner(),
	}
}

func (r roster) encode() *proto.ClusterRoster {
	out := &proto.ClusterRoster{Id: r.ID, Settled: r.Settled}
	for _, m := range r.Members {
		out.Members = append(out.Members, m.encode())
	}
	return out
}

func decodeMembers(list []*proto.ClusterMember) (members []Member) {
	for _, m := range list {
		members = append(members, decodeMember(m))
	}
	return members
}

func decodeRoster(r *proto.ClusterRoster) roster {
	return roster{ID: r.GetId(), Settled: r.GetSettled()}.with(decodeMembers(r.GetMembers())...)
}
