package nats

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hotfootdb/hotfoot/storage"
)

// A node gets only some of a stream's messages, and not in order, so one offset cannot say which it has. Nor does
// a sequence name a message: the server uses it again once the stream is made again, or a power cut takes its end.
//
// So a mark covers a run: messages that the server stored in one tick of about 17 ms, and whose sequences are
// close. Its key has the first sequence, and its offset is the tick's start with a low bit set for each message.
// A tick is too short for a server to use a sequence twice, or to go round the ring that follows.
//
// Each run is marked twice. One mark lasts for a time, which covers a redelivery however fast the stream
// runs. The other lasts until a later run takes its slot in a ring, which covers one however long NATS is down.
const (
	runBits   = 24
	ringSlots = 65521            // more than maxAckPending, and a prime, so that runs of any length use them all
	keepMarks = 10 * time.Minute // beyond the consumer's wait for an acknowledgement
)

// messageID tells a message from all others that a stream of its name has had.
type messageID struct {
	seq int64
	at  int64 // when the server stored it, in Unix nanoseconds
}

func tick(at int64) int64 { return at >> runBits << runBits }

// reader is a consumer whose messages go to a table.
type reader struct {
	Stream, Durable, Table string
	Created                int64 // the stream's, in Unix nanoseconds
}

// markSet is the marks of the messages that a reader has stored.
type markSet struct {
	store   *storage.Store
	key     string // begins all its keys
	format1 string // likewise, for the marks of data format 1, which are only read
	// These are as when the set was opened.
	newest, newestInFormat1 int64                  // the time of the newest marked message
	runs                    map[messageID][2]int64 // the marks that has has read, by a run's sequence and tick
}

func openMarks(store *storage.Store, r reader) *markSet {
	name := fmt.Sprintf("%s/%s/%d", r.Durable, r.Table, store.Stored(r.Table).Epoch())
	s := &markSet{
		store: store, runs: map[messageID][2]int64{},
		key: fmt.Sprintf("nats/%s/runs/%s", r.Stream, name), format1: fmt.Sprintf("nats/%s/%d/%s", r.Stream, r.Created, name),
	}
	s.newest, s.newestInFormat1 = s.get(s.key+"/newest"), s.get(s.format1+"/newest")
	return s
}

func (s *markSet) get(key string) int64 {
	offset, _ := s.store.Mark(key)
	return offset
}

// keys returns the two marks of the run that begins with a message.
func (s *markSet) keys(first messageID) (timed, ring string) {
	return fmt.Sprint(s.key, "/", first.seq, "/", tick(first.at)), fmt.Sprint(s.key, "/slot/", first.seq%ringSlots)
}

// has reports whether this log has stored a message.
func (s *markSet) has(m messageID) bool {
	for back := int64(0); m.at <= s.newest && back < min(m.seq, runBits); back++ {
		first := messageID{m.seq - back, tick(m.at)}
		runs, read := s.runs[first]
		if !read {
			timed, ring := s.keys(first)
			runs = [2]int64{s.get(timed), s.get(ring)}
			s.runs[first] = runs
		}
		for _, run := range runs {
			if tick(run) == tick(m.at) && run>>back&1 != 0 {
				return true
			}
		}
	}
	return m.at <= s.newestInFormat1 && s.hasInFormat1(m)
}

// hasInFormat1 reads marks that have a bit for each sequence in a block, and in a ring the lap above those bits.
// They cover no message that is newer than all of theirs, whatever its bit says.
func (s *markSet) hasInFormat1(m messageID) bool {
	const blockSize, slots = 32, 4096
	block, generation := m.seq/blockSize, fmt.Sprint(s.format1, "/", s.get(s.format1))
	bits := s.get(fmt.Sprint(generation, "/block/", block))
	if slot := s.get(fmt.Sprint(generation, "/slot/", block%slots)); slot>>blockSize == block/slots {
		bits |= slot
	}
	return bits>>(m.seq%blockSize)&1 != 0
}

// add returns the marks that add some messages to the set, once they are committed. It must have none of them yet.
// The timed marks are kept for keep, and the others for lasting.
func (s *markSet) add(messages []messageID, keep, lasting time.Duration) (marks []storage.Mark) {
	raise := func(key string, to int64, keep time.Duration) {
		if at := s.get(key); at < to {
			marks = append(marks, storage.Mark{Key: key, From: at, To: to, Keep: keep})
		}
	}
	rest := slices.SortedFunc(slices.Values(messages), func(a, b messageID) int {
		return cmp.Or(cmp.Compare(tick(a.at), tick(b.at)), cmp.Compare(a.seq, b.seq))
	})
	slots, newest := map[string]int64{}, int64(0)
	for len(rest) > 0 {
		first, run := rest[0], tick(rest[0].at)
		for ; len(rest) > 0 && tick(rest[0].at) == tick(first.at) && rest[0].seq-first.seq < runBits; rest = rest[1:] {
			run, newest = run|1<<(rest[0].seq-first.seq), max(newest, rest[0].at)
		}
		timed, ring := s.keys(first)
		raise(timed, run, keep)
		slots[ring] = run
	}
	for ring, run := range slots {
		raise(ring, run, lasting)
	}
	raise(s.key+"/newest", newest, lasting)
	return marks
}
