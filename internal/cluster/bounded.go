package cluster

import (
	"context"
	"time"

	"github.com/hotfootdb/hotfoot/internal/bucket"
	"github.com/hotfootdb/hotfoot/storage/bucketlog"
)

// requestTimeout is how long the bucket has for a call about a small object.
const requestTimeout = 15 * time.Second

// Bucket is the part of *bucket.Bucket that Logs uses.
type Bucket interface {
	bucketlog.Bucket
	Delete(ctx context.Context, key string) error
}

// bounded gives up on a call that is never answered, which would otherwise end
// a node's takeovers or its answers to notes. A store bounds its own calls.
type bounded struct {
	Bucket
	limit time.Duration
}

func within(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return call(ctx)
}

// CheckConditions takes several requests, and the search for credentials.
func (b bounded) CheckConditions(ctx context.Context) error {
	return within(ctx, 4*b.limit, b.Bucket.CheckConditions)
}

func (b bounded) Get(ctx context.Context, key string) (data []byte, err error) {
	err = within(ctx, b.limit, func(ctx context.Context) (err error) {
		data, err = b.Bucket.Get(ctx, key)
		return err
	})
	return data, err
}

func (b bounded) Create(ctx context.Context, key string, c bucket.Content) error {
	return within(ctx, b.limit, func(ctx context.Context) error { return b.Bucket.Create(ctx, key, c) })
}

func (b bounded) Delete(ctx context.Context, key string) error {
	return within(ctx, b.limit, func(ctx context.Context) error { return b.Bucket.Delete(ctx, key) })
}

// DeleteAll has the objects of a retired log, which are few.
func (b bounded) DeleteAll(ctx context.Context, keys []string) error {
	return within(ctx, 4*b.limit, func(ctx context.Context) error { return b.Bucket.DeleteAll(ctx, keys) })
}
