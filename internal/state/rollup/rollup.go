// Package rollup keeps totals of an event table by bucket of time and group, in the state store.
//
// Fold reduces a range of events to a Delta, a column at a time and with no lock. The state engine then has the Delta
// written in the transaction that moves the log's position, so each event counts once. A View reads the groups as a table.
package rollup

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/script"
	"github.com/hotfootdb/hotfoot/internal/state/document"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
)

// A rollup's keys are its Prefix, one of these bytes, and then what the comment says. docs/formats.md draws a group.
const (
	headers  = 'h' // nothing: the header
	groups   = 'g' // bucket, group: its values
	sketches = 's' // bucket, group, slot: the sketch of a distinct count, which a query need not read
)

// Prefix returns what all of a rollup's keys start with.
func Prefix(name string) []byte { return []byte("g" + name + "\x00") }

// ErrTooLarge asks for a Delta of fewer events.
var ErrTooLarge = errors.New("the events have too many groups, or too large ones, for one transaction")

// maxBytes bounds the memory of a Delta, and what one transaction writes.
const maxBytes = 96 << 20

// Rollup is the definition of one. It is safe for concurrent use.
type Rollup struct {
	config *config.Rollup
	every  int64            // in microseconds, as are all times here
	fields []document.Field // for each column after the time
	filter *filter          // nil if every event counts
	seen   atomic.Pointer[header]
}

// New returns the rollup that a config describes, with its compiled filter or nil.
func New(c *config.Rollup, keep *script.Script) *Rollup {
	r := &Rollup{config: c, every: c.Every.Microseconds(), filter: newFilter(c.Filter, keep)}
	for _, name := range c.By {
		r.fields = append(r.fields, document.NewField(name))
	}
	for _, a := range c.Values {
		r.fields = append(r.fields, document.NewField(a.Of))
	}
	r.seen.Store(&header{})
	return r
}

// Fields returns the values of an event that the groups and values read.
func (r *Rollup) Fields() []document.Field {
	return slices.DeleteFunc(slices.Clone(r.fields), func(f document.Field) bool { return f.String() == "" })
}

// Counts describes a rollup on all nodes together.
type Counts struct {
	Groups  int64 `json:"groups"`
	Expired int64 `json:"expired_events"` // left out because their bucket had expired
	Failed  int64 `json:"failed_events"`  // left out because the filter failed on them, other than for a null
}

// header is what is stored of a rollup beside its groups.
type header struct {
	Counts
	ID    int64 // differs after a rebuild; zero if nothing is stored
	Every time.Duration
	By    []output
	Slots []output // every value that the rollup has had; a group numbers its values by this list
	Floor int64    // buckets before it have lost events, and so take no more whatever the ttl or the clock now say
}

// output is a group's column or a value, with the types that it has needed: its own column's, and then each sibling's.
type output struct {
	Of    string
	Types column.Schema
}

func spell(a config.Aggregate) string { return a.Func + "(" + a.Of + ")" }

func (h *header) slot(a config.Aggregate) int {
	return slices.IndexFunc(h.Slots, func(o output) bool { return o.Of == spell(a) })
}

func (r *Rollup) key(kind byte) []byte { return append(Prefix(r.config.Name), kind) }

// bucketKey sorts buckets by time.
func (r *Rollup) bucketKey(kind byte, bucket int64) []byte { return appendBucket(r.key(kind), bucket) }

func appendBucket(key []byte, bucket int64) []byte {
	return binary.BigEndian.AppendUint64(key, uint64(bucket)^1<<63)
}

// cutKey returns the parts of a group's key.
func (r *Rollup) cutKey(key []byte) (bucket int64, group []byte) {
	key = key[len(r.config.Name)+3:]
	return int64(binary.BigEndian.Uint64(key) ^ 1<<63), key[8:]
}

// readHeader fails if the stored groups are not those of the config.
func (r *Rollup) readHeader(ctx context.Context, store kv.Reader) (*header, error) {
	h, c := &header{Every: r.config.Every, Floor: math.MinInt64}, r.config
	stored, err := kv.One(ctx, store, r.key(headers))
	if err != nil {
		return nil, err
	} else if stored == nil {
		for _, name := range c.By {
			h.By = append(h.By, output{Of: name})
		}
	} else if err := json.Unmarshal(stored, h); err != nil {
		return nil, fmt.Errorf("the header of rollup %s is damaged: %w", c.Name, err)
	}
	var by []string
	for _, o := range h.By {
		by = append(by, o.Of)
	}
	if h.Every != c.Every || !slices.Equal(by, c.By) {
		return nil, fmt.Errorf("rollup %s is stored with `every: %s` and `by: %v`; to change either, give it a new name", c.Name, h.Every, by)
	}
	return h, nil
}

func (r *Rollup) putHeader(tx kv.Tx, h *header) {
	if h.ID == 0 {
		h.ID = 1 + rand.Int64N(1<<52)
	}
	encoded, _ := json.Marshal(h) // it holds nothing that can fail
	tx.Put(r.key(headers), encoded)
}

// Refresh reads what Counts and View answer from.
func (r *Rollup) Refresh(ctx context.Context, store kv.Reader) error {
	h, err := r.readHeader(ctx, store)
	if err == nil {
		r.seen.Store(h)
	}
	return err
}

// Counts is as of the last Refresh.
func (r *Rollup) Counts() Counts { return r.seen.Load().Counts }

// firstLive returns the start of the earliest bucket that has not expired.
func (r *Rollup) firstLive(now time.Time) int64 {
	if r.config.TTL == 0 {
		return math.MinInt64
	}
	return r.bucketOf(now.Add(-r.config.TTL).UnixMicro())
}

func (r *Rollup) expired(now time.Time, limit int) kv.Range {
	return kv.Range{From: r.key(groups), To: r.bucketKey(groups, r.firstLive(now)), Limit: limit}
}

// Due reports whether Expire has anything to remove.
func (r *Rollup) Due(ctx context.Context, store kv.Reader, now time.Time) (bool, error) {
	if r.config.TTL == 0 {
		return false, nil
	}
	found, _, err := store.Scan(ctx, r.expired(now, 1))
	return len(found) > 0, err
}

// Expire removes some of the buckets that have expired, each whole.
func (r *Rollup) Expire(ctx context.Context, tx kv.Tx, now time.Time) error {
	const enough = 200_000 // groups
	h, err := r.readHeader(ctx, tx)
	if err != nil {
		return err
	}
	var gone, end int64
	for rest, more := r.expired(now, pageRows), true; more; {
		var page []kv.Pair
		if page, more, err = tx.Scan(ctx, rest); err != nil {
			return err
		} else if len(page) == 0 {
			break
		}
		last := page[len(page)-1].Key
		bucket, _ := r.cutKey(last)
		if gone, end, rest.From = gone+int64(len(page)), bucket+r.every, append(last, 0); gone >= enough {
			rest.To = r.bucketKey(groups, end)
		}
	}
	if gone == 0 {
		return nil
	}
	for _, kind := range []byte{groups, sketches} {
		tx.DeleteRange(r.key(kind), r.bucketKey(kind, end))
	}
	h.Groups, h.Floor = h.Groups-gone, max(h.Floor, end)
	r.putHeader(tx, h)
	return nil
}
