package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/bucketlog"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// DiskFile holds owner.Disk. It is hidden, since a data directory must look empty until it is first opened.
const DiskFile = ".disk"

// standing is whether a node that starts may have a log, from best to worst.
type standing int

const (
	free    standing = iota // its owner has released it, or is gone
	lent                    // to a node that has adopted it, and answers
	unknown                 // its owner does not answer, and may be alive
	busy                    // it is the own log of a node that answers
)

// OpenOwn opens the log to which this node is to append: the one in its directory if it can have that, or else one that
// no node has as its own, or else a new one. It waits while it cannot tell whether an owner is gone.
func (l *Logs) OpenOwn(ctx context.Context, o storage.Options) (*storage.Store, error) {
	if err := l.bucket.CheckConditions(ctx); err != nil {
		return nil, err
	}
	if err := l.nameDisk(o.Dir); err != nil {
		return nil, err
	}
	o.Bucket, o.Owner = l.bucket.Bucket, l.self("").String()
	for logged := ""; ; {
		cached, local, err := storage.DirLog(vfs.OS, o.Dir)
		if err != nil {
			return nil, err
		}
		if local && l.hasLeft() {
			return nil, errLeft
		}
		heads, err := bucketlog.Heads(ctx, l.bucket)
		if err != nil {
			return nil, err
		}
		listed := slices.ContainsFunc(heads, func(h bucketlog.Head) bool { return h.ID == cached })
		heads = slices.DeleteFunc(heads, func(h bucketlog.Head) bool { return h.Retired })
		var doubt *bucketlog.Head
		switch o.Take, o.NewLog = nil, false; {
		case cached != "" && (local || !listed): // Open says what is wrong, or finishes turning the bucket on
		case l.node.Alone():
			o.Take, err = l.chooseAlone(heads, cached, local)
		case !local:
			o.Take, doubt = l.choose(ctx, heads, cached)
			o.NewLog = o.Take == nil && cached != ""
		}
		if err != nil {
			return nil, err
		}
		if doubt == nil {
			store, err := storage.Open(o)
			if err == nil && o.Take != nil {
				l.dropNote(ctx, ownerOf(*o.Take))
			}
			if !errors.Is(err, bucketlog.ErrChanged) {
				return store, err
			}
		} else if logged != doubt.ID {
			logged = doubt.ID
			l.node.opts.Log.Warn("waiting for a log's owner to answer, or to be gone", "log", doubt.ID, "address", ownerOf(*doubt).Address)
		}
		if !l.node.pause(ctx, 1) {
			return nil, ctx.Err()
		}
	}
}

// hasLeft reports whether the directory's roster says that its node has left. Its log would be of no use to another.
func (l *Logs) hasLeft() bool {
	var s saved
	data, err := l.node.opts.Load()
	return err == nil && json.Unmarshal(data, &s) == nil && s.Roster.member(s.Node).State == Left
}

func (l *Logs) nameDisk(dir string) error {
	file := filepath.Join(dir, DiskFile)
	name, err := vfs.ReadFile(vfs.OS, file)
	if errors.Is(err, fs.ErrNotExist) {
		name = []byte(rand.Text())
		if err = vfs.OS.MkdirAll(dir); err == nil {
			err = vfs.WriteFile(vfs.OS, file, name)
		}
	}
	l.disk = string(name)
	return err
}

// chooseAlone returns the bucket's one log, or nil if it has none. A lone node cannot ask whether the owner lives.
// So an empty directory always wins the log, and one that has lost it does not win it back.
func (l *Logs) chooseAlone(heads []bucketlog.Head, cached string, local bool) (*bucketlog.Head, error) {
	switch {
	case len(heads) == 0:
		return nil, nil
	case len(heads) > 1:
		return nil, fmt.Errorf("cluster %q has %d logs there, and on its own this node would answer with a part of the rows: set cluster.join, "+
			"or give it another cluster.name", l.node.opts.Name, len(heads))
	case local:
		return nil, fmt.Errorf("cluster %q already has a log there, and storage.dir holds another: start on an empty directory to restore the first, "+
			"or give this node another cluster.name", l.node.opts.Name)
	}
	h := heads[0]
	if o := ownerOf(h); h.ID == cached && !h.Released && o.Disk != l.disk {
		return nil, fmt.Errorf("log %s has been taken over by the node at %s: stop that node first, or empty storage.dir to take the log from it", h.ID, o.Address)
	}
	return &h, nil
}

// choose returns the log to take, or one whose owner is to be waited for. With neither, the node makes a new log.
func (l *Logs) choose(ctx context.Context, heads []bucketlog.Head, cached string) (take, doubt *bucketlog.Head) {
	greetings := inParallel(heads, func(h bucketlog.Head) greeting {
		if o := ownerOf(h); !h.Released && o.Address != l.node.opts.Address {
			return l.node.identify(ctx, o.Address)
		}
		return greeting{}
	})
	best, bestStanding := -1, busy
	for i, h := range heads {
		s := l.standing(ctx, h, greetings[i])
		if s < busy && h.ID == cached {
			best, bestStanding = i, s
			break
		} else if s < bestStanding {
			best, bestStanding = i, s
		}
	}
	switch bestStanding {
	case busy:
		return nil, nil
	case unknown:
		return nil, &heads[best]
	}
	return &heads[best], nil
}

// standing judges a log by what was found at its owner's address.
func (l *Logs) standing(ctx context.Context, h bucketlog.Head, found greeting) standing {
	switch o := ownerOf(h); {
	case found.err == nil && found.node.Started == o.Started && o.Node != "":
		return lent
	case found.err == nil && found.node.Started == o.Started:
		return busy
	case found.err == nil || o.Disk == l.disk || l.silent(ctx, o): // the first: it is released, or another process has the address
		return free
	}
	return unknown
}
