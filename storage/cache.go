package storage

import (
	"container/list"
	"sync"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format/parquet"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// Cache reads segments, and keeps their footers and decoded column chunks within a budget. It needs no Store, so a
// process that only reads can have one. It is safe for concurrent use.
//
// A chunk is kept only the second time that it is read, and displaces only what has not been used since the first.
// So a scan of more than the cache holds neither flushes it nor pays to fill it over and over.
type Cache struct {
	fs          vfs.FS
	footersOnly bool

	mu          sync.Mutex
	limit, size int64
	clock       uint64 // counts uses
	entries     map[cacheKey]*list.Element
	recent      list.List // of *cacheEntry, the last used first
}

// cacheKey names a chunk, by its place among a segment's, or the footer, or the arrivals.
type cacheKey struct {
	seg   uint64
	chunk int
}

const footerChunk, runsChunk = -1, -2

type cacheEntry struct {
	key   cacheKey
	value any
	size  int64
	used  uint64
}

// footer is what the end of a segment's file says.
type footer struct {
	file    *parquet.File
	fields  column.Schema // the columns of the file, and then those that are derived
	derived map[int]derived
	index   columnIndex // of the fields that can be read
	starts  []int       // the first row of each group, and then the number of rows
	counts  *KeyCounts
	missed  []uint64 // when each chunk was last read from the file; guarded by Cache.mu
}

// stored reports whether a column is in the file.
func (f *footer) stored(col int) bool { return col < len(f.file.Schema()) }

func (f *footer) groupStats(group, col int) column.Stats {
	if f.stored(col) {
		return f.file.Stats(group, col)
	}
	return column.Stats{Type: f.fields[col].Type, Nulls: true, Values: true}
}

// NewCache returns a cache of that many bytes, for the files of the operating system.
func NewCache(bytes int64) *Cache { return &Cache{fs: vfs.OS, limit: bytes} }

// get returns a value, or nil. The caller holds mu.
func (c *Cache) get(key cacheKey) any {
	c.clock++
	element := c.entries[key]
	if element == nil {
		return nil
	}
	c.recent.MoveToFront(element)
	entry := element.Value.(*cacheEntry)
	entry.used = c.clock
	return entry.value
}

// put keeps a value, if there is room once entries that were last used before some time have gone.
func (c *Cache) put(key cacheKey, value any, size int64, before uint64) {
	const overhead = 400 // of an entry, and the headers of its slices
	c.mu.Lock()
	defer c.mu.Unlock()
	if size += overhead; c.entries[key] != nil || size > c.limit || !c.evict(size, before) {
		return
	}
	if c.entries == nil {
		c.entries = map[cacheKey]*list.Element{}
	}
	c.entries[key], c.size = c.recent.PushFront(&cacheEntry{key: key, value: value, size: size, used: c.clock}), c.size+size
}

// evict removes entries that were last used before some time until size more bytes fit, and reports whether they do.
func (c *Cache) evict(size int64, before uint64) bool {
	for c.size+size > c.limit {
		oldest := c.recent.Back()
		if oldest == nil || oldest.Value.(*cacheEntry).used >= before {
			return false
		}
		c.remove(oldest)
	}
	return true
}

func (c *Cache) remove(element *list.Element) {
	entry := c.recent.Remove(element).(*cacheEntry)
	delete(c.entries, entry.key)
	c.size -= entry.size
}

// forget removes a segment's footer and arrivals.
func (c *Cache) forget(seg *Segment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, chunk := range []int{footerChunk, runsChunk} {
		if element := c.entries[cacheKey{seg.id, chunk}]; element != nil {
			c.remove(element)
		}
	}
}

func (c *Cache) footer(r *segmentReader) (*footer, error) {
	key := cacheKey{r.seg.id, footerChunk}
	c.mu.Lock()
	f, ok := c.get(key).(*footer)
	c.mu.Unlock()
	if ok {
		return f, nil
	}
	file, err := parquet.OpenFile(r, r.seg.Bytes)
	if err != nil {
		return nil, r.explain(err)
	}
	f = &footer{file: file, fields: file.Schema(), derived: map[int]derived{}, index: columnIndex{}, starts: make([]int, file.Groups()+1)}
	if f.counts, err = r.readCounts(); err != nil {
		return nil, r.explain(err)
	}
	for i, field := range file.Schema() {
		if !r.seg.hides(field.Name) {
			f.index[column.Fold(field.Name)] = i
		}
	}
	for _, fold := range r.seg.Folds {
		if err := f.fold(fold); err != nil {
			return nil, r.explain(err)
		}
	}
	for group := range file.Groups() {
		f.starts[group+1] = f.starts[group] + file.Rows(group)
	}
	if !c.footersOnly {
		f.missed = make([]uint64, file.Groups()*len(f.fields))
	}
	const indexBytes = 64 // for each column
	c.put(key, f, int64(file.Size()+indexBytes*len(f.index)+8*len(f.missed))+2*r.seg.Counts.Size, ^uint64(0))
	return f, nil
}

// chunk returns a chunk if the cache has it. If not, and it is worth keeping, it returns
// the time to give to put: when the chunk was last missed.
func (c *Cache) chunk(key cacheKey, f *footer) (p *packed, missed uint64) {
	if c.footersOnly {
		return nil, 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if p, ok := c.get(key).(*packed); ok {
		return p, 0
	}
	missed, f.missed[key.chunk] = f.missed[key.chunk], c.clock
	if oldest := c.recent.Back(); oldest != nil && c.size > c.limit/16*15 && oldest.Value.(*cacheEntry).used >= missed {
		return nil, 0 // the cache is all but full, and the chunk could displace nothing
	}
	return nil, missed
}
