package state

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"time"

	"github.com/hotfootdb/hotfoot/internal/state/kv"
)

// A key of the store is one of these bytes, a table's name, a zero, and then what the comment says. A sized key
// has its length before it, in two bytes, and a number or a time is eight; both are big-endian. A part is one byte.
// What is in brackets is missing from the keys of formats 1 and 2, which had no parts and no times. Package rollup has the byte 'g'.
const (
	identity  = 's' // nothing, and the name is empty: the store's random id
	headers   = 'h' // nothing: the table's header; or a part: that part's
	documents = 'd' // key: its document
	entries   = 'm' // sized key, a map's name, a zero, the entry's key: its value
	schedules = 'c' // key: its timers and its last change
	wakeups   = 't' // part, time, key: nothing in the key's schedule is due before this
	holds     = 'w' // part, time, log, position: events that wait for other logs to reach their time
	parkings  = 'p' // key: its queue, if an input has failed
	backlogs  = 'b' // key: its queue otherwise
	queues    = 'q' // sized key, [time,] number: an envelope in that queue
	releases  = 'r' // key: present while its queue can be worked on
	inboxes   = 'i' // number, the sending table, [a zero, the sending part, the receiving part]: envelopes for this table's grains
	outboxes  = 'o' // log, a zero, number, [the sending part]: envelopes with events to emit to that log
	receipts  = 'k' // generation, the hash of an idempotency key: what the request returned
)

func prefix(kind byte, table string) []byte {
	return append(append(append(make([]byte, 0, len(table)+32), kind), table...), 0)
}

func (t *Table) key(kind byte, key string) []byte { return append(prefix(kind, t.name), key...) }

func (t *Table) sizedKey(kind byte, key string) []byte {
	return append(binary.BigEndian.AppendUint16(prefix(kind, t.name), uint16(len(key))), key...)
}

func (t *Table) partKey(kind byte, part int) []byte { return append(prefix(kind, t.name), byte(part)) }

func numbered(key []byte, n int64) []byte { return binary.BigEndian.AppendUint64(key, uint64(n)) }

// numberAt returns the number that follows a prefix in a key.
func numberAt(key, prefix []byte) int64 { return int64(binary.BigEndian.Uint64(key[len(prefix):])) }

// splitMark starts a table's header once it has parts. A version without them cannot decode
// that, so it refuses to start and, if it is running on the same database, commits no more rounds.
const splitMark = "parts:"

// header is what every round of a table reads first. Its own fields change only under the locks of all the parts.
type header struct {
	Build    int64                    // counts rebuilds
	Receipts int64                    // the generation to which receipts are added
	Aged     int64                    // when that began, in Unix seconds
	TTL      map[string]time.Duration // by log: the ttl under which it has scheduled every key
	Rollup   bool                     `json:",omitempty"`

	parts []part // only those that were asked for are filled in
	split bool   // the store has the header in this form
}

// part is the header of one part of a table. Times are Unix microseconds, and zero is none.
type part struct {
	External  bool  `json:"Outside,omitempty"` // this build has changes that its events would not bring back
	Documents int64 `json:",omitempty"`        // only the sum over the parts is a count
	Parked    int64 `json:",omitempty"`
	Backlogs  int64 `json:",omitempty"`
	Waiting   int64 `json:",omitempty"`        // the inputs in backlogs and holds
	Sequence  int64 `json:"Letters,omitempty"` // the number of the next envelope
	Timed     bool  `json:",omitempty"`        // the table has had a timer or a ttl
	Timers    int64 `json:",omitempty"`
	Wake      int64 `json:",omitempty"` // no wakeup is earlier
	Held      int64 `json:",omitempty"` // the arrival of the first event in a hold
	Fired     int64 `json:",omitempty"` // earlier builds ran the timers due up to this, which therefore emit nothing
	Ran       int64 `json:",omitempty"` // when the latest timer that this build has run was due
	Retired   bool  `json:",omitempty"` // this build has events of a log that no longer exists

	Logs map[string]progress `json:"Nodes,omitempty"`

	stored []byte // as it was read
}

func (p *part) note(log string, at progress) {
	if p.Logs == nil {
		p.Logs = map[string]progress{}
	}
	p.Logs[log] = at
}

// progress is how far a part has got in one log's event table.
type progress struct {
	From    string `json:",omitempty"`
	Epoch   int64  `json:",omitempty"` // of that table
	Build   int64  `json:",omitempty"`
	First   int64  `json:",omitempty"` // with Next, the positions that this build has taken
	Next    int64  `json:",omitempty"`
	Replay  int64  `json:",omitempty"` // earlier builds reflected the events before this, which therefore emit nothing
	Gap     bool   `json:",omitempty"` // it also reflects events from before the table was emptied or replaced
	Keyless int64  `json:",omitempty"` // events passed over for want of a key, which the first part counts
	Passed  int64  `json:",omitempty"` // every event that arrived before this time has been taken
	Owner   uint64 `json:",omitempty"` // the epoch of the log that wrote this, which fences its former owners
}

// readHeader reads the header with some of its parts. One that is not yet split is given whole, as if it were.
func (t *Table) readHeader(ctx context.Context, r kv.Reader, parts partSet) (h header, err error) {
	keys, ids := [][]byte{t.key(headers, "")}, []int{0}
	for id := range parts.each {
		keys, ids = append(keys, t.partKey(headers, id)), append(ids, id)
	}
	h.parts = make([]part, t.parts)
	err = r.Get(ctx, keys, func(i int, value []byte) error {
		if p := &h.parts[ids[i]]; i > 0 {
			p.stored = bytes.Clone(value)
			return decode(kv.Pair{Key: keys[i], Value: value}, p)
		}
		value, h.split = bytes.CutPrefix(value, []byte(splitMark))
		err := decode(kv.Pair{Key: keys[i], Value: value}, &h)
		for id := 0; id < len(h.parts) && !h.split && err == nil; id++ {
			if err = decode(kv.Pair{Key: keys[i], Value: value}, &h.parts[id]); id > 0 {
				h.parts[id].Documents, h.parts[id].Parked = 0, 0
			}
		}
		return err
	})
	return h, err
}

// putHeader writes the table's own header. The round holds every part.
func (r *round) putHeader() {
	r.header.split, r.header.Rollup = true, r.IsRollup()
	r.tx.Put(r.key(headers, ""), append([]byte(splitMark), encode(r.header)...))
}

// sum adds up something of the parts.
func (h *header) sum(of func(*part) int64) (total int64) {
	for i := range h.parts {
		total += of(&h.parts[i])
	}
	return total
}

func readJSON(ctx context.Context, r kv.Reader, key []byte, into any) (found bool, err error) {
	value, err := kv.One(ctx, r, key)
	if value == nil || err != nil {
		return false, err
	}
	return true, decode(kv.Pair{Key: key, Value: value}, into)
}

func decode(p kv.Pair, into any) error {
	if err := json.Unmarshal(p.Value, into); err != nil {
		return damaged(p.Key, err)
	}
	return nil
}

func damaged(key []byte, err error) error {
	return fmt.Errorf("the state store's key %q is damaged: %w", key, err)
}

func encode(record any) []byte {
	value, _ := json.Marshal(record) // the records hold nothing that can fail
	return value
}

// eachPage visits the pairs that start with a prefix, a page at a time.
func eachPage(ctx context.Context, r kv.Reader, prefix []byte, visit func([]kv.Pair) error) error {
	for rest := kv.Prefix(prefix, MaxPage); ; {
		page, more, err := r.Scan(ctx, rest)
		if len(page) > 0 && err == nil {
			err = visit(page)
		}
		if !more || err != nil {
			return err
		}
		rest.From = append(page[len(page)-1].Key, 0)
	}
}
