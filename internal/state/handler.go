// Package state keeps a JSON document and sorted maps for each key of a state table, and changes
// them through the API, from a table's events, by messages between keys and by timers.
//
// A table's keys are spread over parts by their hash, and all changes are made in rounds. A round is one
// transaction of the key-value store, under the locks of some parts, and holds everything that must happen
// once: documents, maps and timers, those parts' position in the log, idempotency keys, messages and emitted
// events. Rounds of different parts run at once, on one node or several. Within a round, keys run in
// parallel and each key's inputs run in order. A round that fails leaves no trace and is run again.
package state

import (
	"context"
	"time"

	"github.com/hotfootdb/hotfoot/column"
)

// Handler decides what inputs do to grains. It is called concurrently, but never for one key at
// once. A call may be repeated; the effects of only one are committed.
type Handler interface {
	// Handle returns the effects for each grain, in the same order. Its error means that it could
	// not be asked: no key is blamed, and the call is made again after a pause. It must heed ctx,
	// and neither change the grains nor use them after it returns.
	Handle(ctx context.Context, grains []Grain) ([]Effects, error)
}

// Grain is a key, its state and what has come for it.
type Grain struct {
	Key      string
	Document []byte // a JSON object, or nil if the key has none
	Maps     Maps
	Inputs   []Input // in order; at least one, and for a busy key very many
}

// Input is an event, a message, an action or a timer.
type Input struct {
	Batch   *column.Batch // with Row, an event; nil for the others
	Row     int
	Message *Message
}

// Message is what another grain has sent or, if it names an Action, what a client has. If it names a Timer, that has fallen due.
type Message struct {
	Action, Timer      string
	FromTable, FromKey string // empty for an action
	Body               []byte // any JSON value
}

// Effects is what all of a grain's inputs do. The zero value changes nothing.
type Effects struct {
	Document []byte // the new JSON object; nil leaves it as it is
	Delete   bool   // removes the document, but not the maps
	Maps     []MapChange
	Emits    []Emit
	Sends    []Send
	Replies  []Reply
	Timers   []Timer
	// Handled, if not zero, says that these are the effects of only that many inputs. The rest are given again.
	Handled int

	// Err means that an input failed, and voids the other effects. Failed is that input's index, or
	// Unknown. The inputs before it are then handled again without it. An action's error goes to its
	// caller; any other that keeps failing parks the key.
	Err    error
	Failed int
}

// Unknown is Effects.Failed when the handler cannot tell. The input is then found by halving.
const Unknown = -1

// MapChange puts an entry in one of the grain's maps. Changes apply in order.
type MapChange struct {
	Map, Key string
	Value    []byte // any JSON value; nil deletes the entry
}

// Emit adds an event to an event table.
type Emit struct {
	Input int // the index of its cause, by which loops are traced
	Table string
	Event []byte // a JSON object
}

// Send is a message to a grain of any state table that has a handler.
type Send struct {
	Input      int // the index of its cause, by which loops are traced
	Table, Key string
	Body       []byte // any JSON value
}

// Timer sets, moves or cancels one of the grain's timers. A handler need not look out for one that falls due among its
// inputs: those effects are dropped, and it is given the inputs before that time again.
type Timer struct {
	Input  int // the index of its cause, from whose arrival it counts
	Name   string
	After  time.Duration // as Delay gives it
	Cancel bool
}

// Reply answers an action. An action without one is answered with null.
type Reply struct {
	Input int
	Body  []byte // any JSON value
}

// Maps reads a grain's sorted maps as they were before its inputs. It is safe for concurrent use.
// If a read fails, the whole round is run again, whatever the handler makes of the error.
type Maps interface {
	// Get returns an entry's JSON, or nil.
	Get(ctx context.Context, name, key string) ([]byte, error)
	// Scan returns the first entries of a range. If more is set, others may follow the last.
	Scan(ctx context.Context, name string, r Range) (entries []Entry, more bool, err error)
}

// Range is the keys from From up to but not including To, in order of their bytes. An empty To has no end.
type Range struct {
	From, To string
	Reverse  bool
	Limit    int // zero, or more than MaxPage, means MaxPage
}

// MaxPage is the most entries that one scan returns.
const MaxPage = 1000

// After returns what is left of r once a scan has reached key, and false if nothing can be.
func (r Range) After(key string) (Range, bool) {
	if r.Reverse {
		r.To = key
		return r, key != ""
	}
	r.From = key + "\x00"
	return r, true
}

// Entry is a key and its JSON.
type Entry struct {
	Key   string
	Value []byte
}
