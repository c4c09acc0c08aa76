package datafile

import (
	"context"
	"io"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// blockBytes is the unit in which files are fetched and kept. A request to a bucket for less would take as long.
	blockBytes = 64 << 10
	// entryBytes is about what an entry takes besides its value.
	entryBytes = 400

	// The footer, and after it each decoded chunk, has a negative number in place of a block's.
	footerBlock, firstChunk = -1, -2
)

// Cache keeps in memory the footers, blocks and decoded columns of files that were last read. It is safe for concurrent use.
type Cache struct {
	mu          sync.Mutex
	limit, size int64
	entries     *simplelru.LRU[key, entry]
}

type key struct {
	path        string
	size, block int64
}

type entry struct {
	value any
	size  int64
}

// NewCache returns a cache of that many bytes.
func NewCache(bytes int64) *Cache {
	c := &Cache{limit: bytes}
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ key, e entry) { c.size -= e.size }) // only a size of zero is an error
	return c
}

// Purge empties the cache.
func (c *Cache) Purge() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Purge()
}

// Limit returns the most bytes that the cache keeps.
func (c *Cache) Limit() int64 { return c.limit }

// Size returns the bytes in the cache.
func (c *Cache) Size() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.size
}

func (c *Cache) get(k key) any {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	e, _ := c.entries.Get(k)
	return e.value
}

func (c *Cache) put(k key, value any, size int) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	e := entry{value, int64(size + entryBytes)}
	if e.size > c.limit || c.entries.Contains(k) {
		return
	}
	c.entries.Add(k, e)
	for c.size += e.size; c.size > c.limit; {
		c.entries.RemoveOldest()
	}
}

// OnDisk marks a Store whose files the operating system caches, so that a Cache keeps no blocks of them.
type OnDisk struct{ Store }

// reader reads a file through a cache.
type reader struct {
	ctx   context.Context
	cache *Cache
	store Store
	path  string
	size  int64
}

// ReadAt fetches each run of blocks that the cache lacks in one request.
func (r reader) ReadAt(p []byte, offset int64) (int, error) {
	end := offset + int64(len(p))
	if offset < 0 || end > r.size {
		return 0, io.ErrUnexpectedEOF
	}
	if _, onDisk := r.store.(OnDisk); onDisk || r.cache == nil {
		if err := r.store.ReadAt(r.ctx, r.path, p, offset); err != nil {
			return 0, err
		}
		return len(p), nil
	}
	for at := offset; at < end; {
		first := at / blockBytes
		data := r.block(first)
		if data == nil {
			next := first + 1
			for next*blockBytes < end && r.block(next) == nil {
				next++
			}
			data = make([]byte, min(next*blockBytes, r.size)-first*blockBytes)
			if err := r.store.ReadAt(r.ctx, r.path, data, first*blockBytes); err != nil {
				return 0, err
			}
			for block := first; block < next; block++ {
				rest := data[(block-first)*blockBytes:]
				own := append([]byte(nil), rest[:min(len(rest), blockBytes)]...) // or else one block would keep all the others
				r.cache.put(key{r.path, r.size, block}, own, cap(own))
			}
		}
		at += int64(copy(p[at-offset:], data[at-first*blockBytes:]))
	}
	return len(p), nil
}

func (r reader) block(n int64) []byte {
	data, _ := r.cache.get(key{r.path, r.size, n}).([]byte)
	return data
}
