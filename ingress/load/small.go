package load

const (
	smallBytes = 1 << 20
	// maxSmall is how many small files one sender has on their way besides its others. A node takes 64 uploads at once.
	maxSmall = 28
)

// SmallFiles lets a sender of files exceed its own limit with small ones when the log is in a bucket,
// where their loads do little but wait for a commit. Nil lets none.
type SmallFiles chan struct{}

// NewSmallFiles returns the allowance for a node with a bucket, or without.
func NewSmallFiles(bucket bool) SmallFiles {
	if !bucket {
		return nil
	}
	return make(SmallFiles, maxSmall)
}

// Slot is a load's place among those that its sender runs at once.
type Slot struct{ in, small chan struct{} }

// Take returns the place that the caller has just filled in slots.
func (s SmallFiles) Take(slots chan struct{}) *Slot { return &Slot{slots, s} }

// Size tells the size of the file. A small one leaves its place to the next, if the allowance has room.
func (s *Slot) Size(bytes int64) {
	if bytes > smallBytes {
		return
	}
	select {
	case s.small <- struct{}{}:
		<-s.in
		s.in, s.small = s.small, nil
	default:
	}
}

// Release gives up the place.
func (s *Slot) Release() { <-s.in }
