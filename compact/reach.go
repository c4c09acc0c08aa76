package compact

// Reach reports whether the sink has had every row before a position, and every row that was replayed to it. If not, it has Run go on at once.
func (d *Delivery) Reach(position int64) bool {
	at := d.cursor.Position()
	p, _ := decodePlan(d.cursor.State()) // Open has read it
	if replaying := len(p.Parts) > 0 && p.To <= at || p.Pending != nil; at >= position && !replaying {
		return true
	}
	select {
	case d.wake <- struct{}{}:
	default:
	}
	return false
}
