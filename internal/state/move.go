package state

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hotfootdb/hotfoot/internal/state/kv"
)

// One of these stands before the id of a store that no node may use, so that only one store ever answers to an id.
const (
	arriving = "arriving:" // a move to it has yet to finish
	departed = "departed:" // it has been moved
)

// checkMoved fails if an id is that of a store at either end of a move.
func checkMoved(id []byte) error {
	switch {
	case bytes.HasPrefix(id, []byte(arriving)):
		return errors.New("state is only partly in this database: run `hotfoot state move` again, on the node that it comes from")
	case bytes.HasPrefix(id, []byte(departed)):
		return errors.New("this node's state has been moved to PostgreSQL: set stateStore.postgres")
	}
	return nil
}

// Move copies a store that no node is using to one that is empty, compares the two, and has the copy take the other's
// place. After an error it can be run again. It returns how many keys it has copied, which is zero if an earlier run did so.
func Move(ctx context.Context, from, to kv.Store) (keys int, err error) {
	stored, err := kv.One(ctx, from, prefix(identity, ""))
	if err != nil {
		return 0, err
	}
	id, copied := strings.CutPrefix(string(stored), departed)
	if id == "" {
		id = rand.Text()
		if err := setID(ctx, from, id); err != nil {
			return 0, err
		}
	}
	m := mover{to, id}
	if copied {
		if now, err := kv.One(ctx, to, prefix(identity, "")); string(now) == id || err != nil {
			return 0, err
		}
	} else {
		if keys, err = m.copy(ctx, from); err != nil {
			return 0, err
		}
		if err := setID(ctx, from, departed+id); err != nil {
			return 0, err
		}
	}
	return keys, m.update(ctx, func(tx kv.Tx) { tx.Put(prefix(identity, ""), []byte(id)) })
}

func setID(ctx context.Context, store kv.Store, id string) error {
	return store.Update(ctx, []string{kv.SetupLock}, func(tx kv.Tx) error {
		tx.Put(prefix(identity, ""), []byte(id))
		return nil
	})
}

// mover writes to the store that is to have an id.
type mover struct {
	to kv.Store
	id string
}

// everything is the range of all keys, each of which starts with a letter.
func everything() kv.Range { return kv.Range{From: []byte{0}, To: []byte{0xff}, Limit: 10 * MaxPage} }

func withoutID(page []kv.Pair) []kv.Pair {
	return slices.DeleteFunc(page, func(p kv.Pair) bool { return bytes.Equal(p.Key, prefix(identity, "")) })
}

// update makes a change, if the store is still claimed for this move.
func (m mover) update(ctx context.Context, change func(kv.Tx)) error {
	return m.to.Update(ctx, []string{kv.SetupLock}, func(tx kv.Tx) error {
		id, err := kv.One(ctx, tx, prefix(identity, ""))
		if err == nil && string(id) != arriving+m.id {
			return errors.New("this node's state has been moved, or is being moved, to another database than stateStore.postgres now names")
		}
		change(tx)
		return err
	})
}

// claim empties a store of what an earlier attempt left. One that has only an id is empty: a node gave it that, and then refused it.
func (m mover) claim(ctx context.Context) error {
	return m.to.Update(ctx, []string{kv.SetupLock}, func(tx kv.Tx) error {
		all := everything()
		id, err := kv.One(ctx, tx, prefix(identity, ""))
		if err != nil {
			return err
		}
		page, _, err := tx.Scan(ctx, kv.Range{From: all.From, To: all.To, Limit: 2})
		if err != nil {
			return err
		}
		if string(id) != arriving+m.id && (len(withoutID(page)) > 0 || checkMoved(id) != nil) {
			return errors.New("the database already holds state, and two stores cannot be joined; name an empty one in stateStore.postgres")
		}
		tx.DeleteRange(all.From, all.To)
		tx.Put(prefix(identity, ""), []byte(arriving+m.id))
		return nil
	})
}

func (m mover) copy(ctx context.Context, from kv.Reader) (keys int, err error) {
	if err := m.claim(ctx); err != nil {
		return 0, err
	}
	for source := (pager{reader: from, rest: everything(), more: true}); source.more; {
		if err := source.next(ctx); err != nil {
			return 0, err
		}
		err := m.update(ctx, func(tx kv.Tx) {
			for _, p := range source.page {
				tx.Put(p.Key, p.Value)
			}
		})
		if err != nil {
			return 0, err
		}
	}
	return compareStores(ctx, from, m.to)
}

// compareStores returns the number of keys, if two stores differ in nothing but their ids.
func compareStores(ctx context.Context, a, b kv.Reader) (keys int, err error) {
	sides := [2]pager{{reader: a, rest: everything(), more: true}, {reader: b, rest: everything(), more: true}}
	for ; ; keys++ {
		var pairs [2]kv.Pair
		for i := range sides {
			s := &sides[i]
			for len(s.page) == 0 && s.more {
				if err := s.next(ctx); err != nil {
					return 0, err
				}
			}
			if len(s.page) > 0 {
				pairs[i], s.page = s.page[0], s.page[1:]
			}
		}
		if !bytes.Equal(pairs[0].Key, pairs[1].Key) || !bytes.Equal(pairs[0].Value, pairs[1].Value) {
			return 0, fmt.Errorf("the copy differs from the original after %d keys, so the original stays in use", keys)
		} else if pairs[0].Key == nil {
			return keys, nil
		}
	}
}

// pager reads a store but for its id.
type pager struct {
	reader kv.Reader
	rest   kv.Range
	page   []kv.Pair
	more   bool
}

func (p *pager) next(ctx context.Context) (err error) {
	if p.page, p.more, err = p.reader.Scan(ctx, p.rest); p.more {
		p.rest.From = append(p.page[len(p.page)-1].Key, 0)
	}
	p.page = withoutID(p.page)
	return err
}
