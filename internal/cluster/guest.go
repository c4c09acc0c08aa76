package cluster

// Guest returns the Node of a log that this process has adopted under an epoch. It answers once Adopt has returned it.
func (n *Node) Guest(id string, epoch uint64, report func() []byte) *Node {
	return &Node{process: n.process, id: id, epoch: epoch, report: report, operations: map[string]Handler{}}
}

// serve puts a guest in the roster, and has it answer.
func (n *Node) serve() error {
	m := n.describe(&saved{})
	m.ID, m.Epoch, m.Incarnation, m.Owner = n.id, n.epoch, 1, n.opts.ID
	n.hosted.Store(n.id, n)
	return n.update(func(s *saved) { s.Roster = s.Roster.with(m) })
}

// host returns the Node that answers here for a log, or nil if there is none or the log has a later owner.
func (n *Node) host(id string) *Node {
	if here, ok := n.hosted.Load(id); ok && here.(*Node).epoch >= n.roster().member(id).Epoch {
		return here.(*Node)
	}
	return nil
}
