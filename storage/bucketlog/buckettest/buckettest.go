// Package buckettest is a bucket in memory, whose requests a test can delay, fail and count.
package buckettest

import (
	"bytes"
	"context"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hotfootdb/hotfoot/internal/bucket"
	"github.com/hotfootdb/hotfoot/storage/bucketlog"
)

// Network carries a request of one of bucketlog's kinds. To fail it, return without calling serve; to lose its reply,
// return another error than serve's. The serve of a write may also be called after the return, as a request can land late.
type Network func(ctx context.Context, kind, key string, serve func() error) error

// Bucket is a bucketlog.Bucket.
type Bucket struct {
	*objects
	network Network
}

type objects struct {
	mu  sync.Mutex
	all map[string][]byte
}

// New returns an empty bucket that answers every request at once.
func New() *Bucket {
	return &Bucket{&objects{all: map[string][]byte{}}, func(_ context.Context, _, _ string, serve func() error) error { return serve() }}
}

// Through returns the same objects, as they are reached over a network.
func (b *Bucket) Through(network Network) *Bucket { return &Bucket{b.objects, network} }

// Objects returns what the bucket holds. The caller must not change the bytes.
func (b *Bucket) Objects() map[string][]byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.all)
}

func (b *Bucket) request(ctx context.Context, kind, key string, serve func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return b.network(ctx, kind, key, func() error {
		b.mu.Lock()
		defer b.mu.Unlock()
		return serve()
	})
}

// CheckConditions implements bucketlog.Bucket.
func (b *Bucket) CheckConditions(ctx context.Context) error {
	return b.request(ctx, bucketlog.Swap, "", func() error { return nil })
}

// Create implements bucketlog.Bucket.
func (b *Bucket) Create(ctx context.Context, key string, c bucket.Content) error {
	data, err := io.ReadAll(c.Reader())
	if err != nil {
		return err
	}
	return b.request(ctx, bucketlog.Swap, key, func() error {
		if old, ok := b.all[key]; ok && !bytes.Equal(old, data) {
			return bucket.ErrTaken
		}
		b.all[key] = data
		return nil
	})
}

// Swap implements bucketlog.Bucket.
func (b *Bucket) Swap(ctx context.Context, key string, old, next []byte) error {
	return b.request(ctx, bucketlog.Swap, key, func() error {
		if current, ok := b.all[key]; !ok {
			return bucket.ErrNotFound
		} else if !bytes.Equal(current, old) && !bytes.Equal(current, next) {
			return bucket.ErrChanged
		}
		b.all[key] = next
		return nil
	})
}

// Get implements bucketlog.Bucket.
func (b *Bucket) Get(ctx context.Context, key string) (data []byte, err error) {
	err = b.request(ctx, bucketlog.Get, key, func() error {
		var ok bool
		if data, ok = b.all[key]; !ok {
			return bucket.ErrNotFound
		}
		return nil
	})
	return data, err
}

// Put implements bucketlog.Bucket.
func (b *Bucket) Put(ctx context.Context, key string, body io.ReaderAt, size int64) error {
	data := make([]byte, size)
	if _, err := io.ReadFull(io.NewSectionReader(body, 0, size), data); err != nil {
		return err
	}
	return b.request(ctx, bucketlog.Put, key, func() error {
		b.all[key] = data
		return nil
	})
}

// Open implements bucketlog.Bucket.
func (b *Bucket) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	data, err := b.Get(ctx, key)
	return io.NopCloser(bytes.NewReader(data)), err
}

// List implements bucketlog.Bucket.
func (b *Bucket) List(ctx context.Context, prefix string) iter.Seq2[bucket.Object, error] {
	return func(yield func(bucket.Object, error) bool) {
		var found []bucket.Object
		err := b.request(ctx, bucketlog.List, prefix, func() error {
			for key, data := range b.all {
				if strings.HasPrefix(key, prefix) {
					found = append(found, bucket.Object{Key: key, Size: int64(len(data))})
				}
			}
			return nil
		})
		if err != nil {
			yield(bucket.Object{}, err)
			return
		}
		slices.SortFunc(found, func(a, b bucket.Object) int { return strings.Compare(a.Key, b.Key) })
		for _, o := range found {
			if !yield(o, nil) {
				return
			}
		}
	}
}

// DeleteAll implements bucketlog.Bucket.
func (b *Bucket) DeleteAll(ctx context.Context, keys []string) error {
	return b.request(ctx, bucketlog.Delete, "", func() error {
		for _, key := range keys {
			delete(b.all, key)
		}
		return nil
	})
}
