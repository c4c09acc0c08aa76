// Package bucketlog keeps a log's bytes in a bucket, and lets one owner at a time add to them. It knows nothing of rows.
//
// A log's head names its owner and its checkpoint, and is the only object that is ever replaced, by compare-and-swap.
// Every other key carries the epoch of the owner that wrote it, and is given one content only. Three rules make that safe:
//
//  1. An owner relies on a write only if it reads the head afterwards and still finds itself there. A successor
//     swaps the head first and lists afterwards, so it sees every such write.
//  2. A successor serves nothing until a checkpoint of its own has fixed which of the last owner's writes count.
//  3. An owner deletes only keys of its own epoch or an earlier one that its recorded checkpoint does not need.
//
// None of them involves a clock. docs/formats.md draws the objects.
package bucketlog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/hotfootdb/hotfoot/internal/bucket"
)

// Bucket is the part of *bucket.Bucket that logs use.
type Bucket interface {
	CheckConditions(ctx context.Context) error
	Create(ctx context.Context, key string, c bucket.Content) error
	Swap(ctx context.Context, key string, old, next []byte) error
	Get(ctx context.Context, key string) ([]byte, error)
	Put(ctx context.Context, key string, body io.ReaderAt, size int64) error
	Open(ctx context.Context, key string) (io.ReadCloser, error)
	List(ctx context.Context, prefix string) iter.Seq2[bucket.Object, error]
	DeleteAll(ctx context.Context, keys []string) error
}

const (
	headsPrefix = "heads/"
	// format is the version of a head, and of what it leads to.
	format = 1
	// atOnce is how many objects are read side by side, to hide the bucket's latency.
	atOnce = 16
)

// Head is one version of a log's head. Two are the same version if they are equal.
type Head struct {
	Format     int        `json:"format"`
	ID         string     `json:"id"`
	Epoch      uint64     `json:"epoch"` // rises by one with each owner
	Owner      string     `json:"owner"`
	Claim      string     `json:"claim"`              // random, so that two who take the same version under one name are told apart
	Version    uint64     `json:"version"`            // rises with each swap, since equal bytes would have equal tags
	Released   bool       `json:"released,omitempty"` // its owner has stopped, and anyone may take it
	Retired    bool       `json:"retired,omitempty"`  // it has ended for good, with no rows
	Checkpoint Checkpoint `json:"checkpoint"`

	stored string
}

// Checkpoint says how to rebuild a log: from a manifest, and then from one epoch's objects of the write-ahead log.
type Checkpoint struct {
	Manifest string `json:"manifest"` // its key
	Epoch    uint64 `json:"epoch"`
	First    uint64 `json:"first"`           // the first object with rows that no segment has
	Next     uint64 `json:"next"`            // the first object of which the manifest knows nothing
	Final    bool   `json:"final,omitempty"` // its owner did nothing after it
}

// ErrChanged means that a log was not taken, because its head was no longer the version given.
var ErrChanged = errors.New("the log's head has changed")

// DeposedError means that a log has another owner now.
type DeposedError struct{ Head Head }

func (e *DeposedError) Error() string {
	switch h := e.Head; {
	case h.Epoch == 0:
		return fmt.Sprintf("log %s is no longer in the bucket", h.ID)
	case h.Retired:
		return fmt.Sprintf("log %s has been retired", h.ID)
	default:
		return fmt.Sprintf("log %s has been taken over, at epoch %d, by %s", h.ID, h.Epoch, h.Owner)
	}
}

func (h *Head) encode() []byte {
	data, _ := json.Marshal(h) // it has only strings, numbers and flags
	h.stored = string(data)
	return data
}

// ReadHead returns a log's head, or an error that is bucket.ErrNotFound.
func ReadHead(ctx context.Context, b Bucket, id string) (Head, error) {
	data, err := b.Get(ctx, headsPrefix+id)
	h := Head{stored: string(data)}
	if err == nil {
		err = json.Unmarshal(data, &h)
	}
	if err == nil && (h.Format != format || h.ID != id) {
		err = fmt.Errorf("it has format %d and the id %q, and this Hotfoot reads format %d", h.Format, h.ID, format)
	}
	if err != nil {
		return Head{}, fmt.Errorf("reading the head of log %s: %w", id, err)
	}
	return h, nil
}

// IDs lists a bucket's logs in order, the retired ones too.
func IDs(ctx context.Context, b Bucket) (ids []string, _ error) {
	for o, err := range b.List(ctx, headsPrefix) {
		if err != nil {
			return nil, fmt.Errorf("listing the logs: %w", err)
		}
		ids = append(ids, strings.TrimPrefix(o.Key, headsPrefix))
	}
	return ids, nil
}

// Heads returns the head of every log in IDs.
func Heads(ctx context.Context, b Bucket) ([]Head, error) {
	ids, err := IDs(ctx, b)
	if err != nil {
		return nil, err
	}
	heads := make([]Head, len(ids))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, id := range ids {
		group.Go(func() (err error) {
			heads[i], err = ReadHead(ctx, b, id)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return heads, nil
}

// RemoveRetired deletes what is left of a retired log. Anyone may call it. The head stays,
// since some stores let a swap of a missing object succeed.
func RemoveRetired(ctx context.Context, b Bucket, h Head) error {
	if !h.Retired {
		return fmt.Errorf("log %s is not retired", h.ID)
	}
	keys, err := list(ctx, b, logPrefix(h.ID))
	if err != nil {
		return err
	}
	return b.DeleteAll(ctx, keys)
}

func list(ctx context.Context, b Bucket, prefix string) (keys []string, _ error) {
	for o, err := range b.List(ctx, prefix) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, o.Key)
	}
	return keys, nil
}
