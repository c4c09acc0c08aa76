package state

import (
	"bytes"
	"cmp"
	"context"
	"strings"

	"github.com/RaduBerinde/btreemap"

	"github.com/hotfootdb/hotfoot/internal/state/kv"
)

// storedMaps is a grain's maps in the store.
type storedMaps struct {
	table  *Table
	reader kv.Reader
	key    string
	round  *round // if not nil, is told of a failure, which a handler might swallow
}

func (m *storedMaps) prefix(name string) []byte {
	return append(append(m.table.sizedKey(entries, m.key), name...), 0)
}

func (m *storedMaps) note(err error) error {
	if err != nil && m.round != nil {
		m.round.fail(err)
	}
	return err
}

func (m *storedMaps) Get(ctx context.Context, name, key string) ([]byte, error) {
	if err := checkName("a map", name); err != nil {
		return nil, err
	}
	value, err := kv.One(ctx, m.reader, append(m.prefix(name), key...))
	return value, m.note(err)
}

func (m *storedMaps) Scan(ctx context.Context, name string, r Range) ([]Entry, bool, error) {
	if err := checkName("a map", name); err != nil {
		return nil, false, err
	}
	found, more, err := scan(ctx, m.reader, m.prefix(name), r)
	return found, more, m.note(err)
}

func (r Range) limit() int {
	if r.Limit <= 0 {
		return MaxPage
	}
	return min(r.Limit, MaxPage)
}

// scan reads a range of the keys that follow a prefix.
func scan(ctx context.Context, reader kv.Reader, prefix []byte, r Range) ([]Entry, bool, error) {
	q := kv.Range{From: append(bytes.Clone(prefix), r.From...), To: kv.End(prefix), Reverse: r.Reverse, Limit: r.limit()}
	if r.To != "" {
		q.To = append(bytes.Clone(prefix), r.To...)
	}
	pairs, more, err := reader.Scan(ctx, q)
	found := make([]Entry, len(pairs))
	for i, p := range pairs {
		found[i] = Entry{Key: string(p.Key[len(prefix):]), Value: p.Value}
	}
	return found, more, err
}

// overlay is maps with changes that are not yet stored.
type overlay struct {
	base    Maps
	changes *btreemap.BTreeMap[string, []byte] // by a map's name, a zero and a key; nil until there is one
}

func (o *overlay) put(c MapChange) {
	if o.changes == nil {
		const degree = 16
		o.changes = btreemap.New[string, []byte](degree, strings.Compare)
	}
	o.changes.ReplaceOrInsert(c.Map+"\x00"+c.Key, c.Value)
}

// list returns the last change to each entry.
func (o *overlay) list() (changes []MapChange) {
	if o.changes != nil {
		for both, value := range o.changes.Ascend(btreemap.Min[string](), btreemap.Max[string]()) {
			name, key, _ := strings.Cut(both, "\x00")
			changes = append(changes, MapChange{Map: name, Key: key, Value: value})
		}
	}
	return changes
}

// noMaps is the maps of a key that has expired.
type noMaps struct{}

func (noMaps) Get(context.Context, string, string) ([]byte, error)        { return nil, nil }
func (noMaps) Scan(context.Context, string, Range) ([]Entry, bool, error) { return nil, false, nil }

// findExpiredMaps leaves a job marked as expired only if it has stored entries to delete, since deleting a range is costly.
func (j *job) findExpiredMaps(stored *storedMaps) (err error) {
	r := stored.round
	if j.expired {
		j.expired, err = r.hasMaps()
	}
	if j.expired {
		var some []kv.Pair
		some, _, err = r.tx.Scan(r.ctx, kv.Prefix(r.sizedKey(entries, j.key), 1))
		j.expired = len(some) > 0
	}
	return err
}

func (r *round) putMaps(j *job) {
	if j.expired {
		r.tx.DeleteRange(r.sizedKey(entries, j.key), kv.End(r.sizedKey(entries, j.key)))
	}
	stored := storedMaps{table: r.Table, key: j.key}
	for _, c := range j.maps.list() {
		if at := append(stored.prefix(c.Map), c.Key...); c.Value == nil {
			r.tx.Delete(at)
		} else {
			r.tx.Put(at, c.Value)
		}
	}
}

func (o *overlay) Get(ctx context.Context, name, key string) ([]byte, error) {
	if o.changes != nil {
		if _, value, ok := o.changes.Get(name + "\x00" + key); ok {
			return value, nil
		}
	}
	return o.base.Get(ctx, name, key)
}

func (o *overlay) Scan(ctx context.Context, name string, r Range) ([]Entry, bool, error) {
	if o.changes == nil {
		return o.base.Scan(ctx, name, r)
	}
	for limit := r.limit(); ; r.Limit = MaxPage { // again only if all of a page has been deleted
		stored, more, err := o.base.Scan(ctx, name, r)
		if err != nil {
			return nil, false, err
		}
		covered, rest := r, r
		if more {
			last := stored[len(stored)-1].Key
			if rest, more = r.After(last); r.Reverse {
				covered.From = last
			} else {
				covered.To = rest.From
			}
		}
		if found, full := o.merge(stored, name, covered, limit); len(found) > 0 || !more {
			return found, more || full, nil
		}
		r = rest
	}
}

// merge lays the changes in a range over all of its stored entries, and returns the first.
func (o *overlay) merge(stored []Entry, name string, r Range, limit int) (found []Entry, full bool) {
	from, to := btreemap.GE(name+"\x00"+r.From), btreemap.LT(name+"\x01")
	if r.To != "" {
		to = btreemap.LT(name + "\x00" + r.To)
	}
	changes, direction := o.changes.Ascend(from, to), 1
	if r.Reverse {
		changes, direction = o.changes.Descend(to, from), -1
	}
	for both, value := range changes {
		key := both[len(name)+1:]
		for ; len(stored) > 0 && cmp.Compare(stored[0].Key, key) != direction; stored = stored[1:] {
			if stored[0].Key != key {
				found = append(found, stored[0])
			}
		}
		if value != nil {
			found = append(found, Entry{Key: key, Value: value})
		}
		if len(found) >= limit {
			return found[:limit], true
		}
	}
	found = append(found, stored...)
	return found[:min(len(found), limit)], len(found) > limit
}
