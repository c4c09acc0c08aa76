package cluster

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/internal/bucket"
)

// deaf never answers its first read.
type deaf struct {
	Bucket
	asked atomic.Bool
}

func (d *deaf) Get(ctx context.Context, key string) ([]byte, error) {
	if !d.asked.Swap(true) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return d.Bucket.Get(ctx, key)
}

func TestANoteIsAnsweredAfterARequestThatHangs(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	logs := NewLogs(&deaf{Bucket: s.bucket}, Options{Address: s.join[0], Join: s.join, Interval: time.Millisecond})
	logs.bucket.limit = 100 * time.Millisecond
	key := logs.self("").noteKey()
	require.NoError(t, s.bucket.Create(t.Context(), key, bucket.Bytes([]byte("there?"))))

	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { logs.AnswerNotes(t.Context()) })
	eventually(t, func(c *assert.CollectT) {
		_, err := s.bucket.Get(t.Context(), key)
		assert.ErrorIs(c, err, bucket.ErrNotFound)
	})
}
