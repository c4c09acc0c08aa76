package storage

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

const (
	segmentSuffix = ".parquet"
	// blockSize is the unit of a segment's checksums. They live in the manifest, so they cover
	// every byte, Parquet's own headers too, and tie the file to its place in the table.
	blockSize = 64 << 10
)

// Segment describes a file of sealed rows. It is the manifest's entry for that file, and never changes.
// With a Cache, it is all that a process needs to read the rows.
type Segment struct {
	span
	Bytes     int64                   `json:"bytes"`
	Checksums []byte                  `json:"checksums"`        // four bytes a block
	Keys      map[string]column.Stats `json:"keys"`             // of the hash and sort keys, by folded name
	Folds     []Fold                  `json:"folds,omitempty"`  // since it was written, in order
	Only      column.Schema           `json:"columns,omitzero"` // how format 1 hid columns: if not nil, it lists the others
	Groups    int                     `json:"groups,omitempty"`
	Blooms    map[string]bloom        `json:"blooms,omitempty"`   // by folded name
	Counts    extent                  `json:"counts,omitzero"`    // where the file has its KeyCounts
	Runs      extent                  `json:"runs,omitzero"`      // where it has the arrival of every commit
	Memory    int64                   `json:"memory,omitempty"`   // what the rows took as a memtable
	Level     int                     `json:"level,omitempty"`    // one more than that of any segment that it was made from
	Deleted   int64                   `json:"deleted,omitempty"`  // how many of its positions have no row
	Replaced  int64                   `json:"replaced,omitempty"` // when it was merged into another, in Unix microseconds

	id    uint64
	path  string
	files *cachedFiles // nil unless the file may be only in a bucket
}

// extent is some of a file's bytes.
type extent struct {
	Offset int64 `json:"offset"`
	Size   int64 `json:"size"`
}

var segmentIDs atomic.Uint64

// ID returns a number that no other Segment in this process has. Dropping or folding a column makes new Segments.
func (g *Segment) ID() uint64 { return g.id }

// Rows returns how many rows the segment has.
func (g *Segment) Rows() int64 { return g.To - g.From - g.Deleted }

func (g *Segment) name() string {
	if g.Level > 0 {
		return fmt.Sprintf("%016d-%d%s", g.From, g.Level, segmentSuffix)
	}
	return fmt.Sprintf("%016d%s", g.From, segmentSuffix)
}

// adopt fills in what the manifest does not say of a segment.
func (t *Table) adopt(g *Segment) {
	g.id, g.path = segmentIDs.Add(1), t.store.path(tablesDir, t.name, g.name())
	if b := t.store.remote; b != nil {
		g.files = b.files
	}
}

type portableSegment struct {
	Path    string
	Segment *Segment
}

// MarshalBinary describes g to another process on this machine, for which it first downloads a file that only a bucket has.
func (g *Segment) MarshalBinary() ([]byte, error) {
	if err := g.files.fetch(g.path); err != nil {
		return nil, err
	}
	path, err := filepath.Abs(g.path)
	if err != nil {
		return nil, err
	}
	brief := *g
	brief.Arrivals = nil
	return json.Marshal(portableSegment{Path: path, Segment: &brief})
}

// UnmarshalBinary reads what MarshalBinary wrote.
func (g *Segment) UnmarshalBinary(data []byte) error {
	portable := portableSegment{Segment: g}
	err := json.Unmarshal(data, &portable)
	g.id, g.path = segmentIDs.Add(1), portable.Path
	return err
}

// Stats describes a column, in the type that it is stored in, without opening the file. It knows the hash and sort
// keys; Cache.Stats knows every column. If exact, some row is null if s.Nulls, and s.Min and s.Max are values of some rows.
func (g *Segment) Stats(name string) (s column.Stats, exact bool) {
	if s, ok := g.Keys[column.Fold(name)]; ok && !g.altered(name) {
		// JSON gives a bound of -0 back as 0.
		return s, !s.Values || s.Bounded && (s.Type != column.Float64 || s.Min.Float != 0 && s.Max.Float != 0)
	}
	return column.Stats{Nulls: true, Values: true}, false
}

// mayMatch reports whether a filter may admit any row, without opening the file.
func (g *Segment) mayMatch(filter column.Filter) bool {
	for i := range filter {
		d := &filter[i]
		if stats, _ := g.Stats(d.Column); !d.MayMatch(comparableTo(stats, d.Type)) {
			return false
		}
	}
	return true
}

// comparableTo lets the statistics of an int32 column serve after it has widened to int64.
func comparableTo(stats column.Stats, t column.Type) column.Stats {
	if stats.Type == column.Int32 && t == column.Int64 {
		stats.Type = t
	}
	return stats
}

// segmentWriter writes a segment's file and fills in its size and checksums.
type segmentWriter struct {
	table *Table
	seg   *Segment
	file  vfs.File
	crc   uint32 // of the current block so far
}

func (t *Table) createSegment(g *Segment) (*segmentWriter, error) {
	if err := t.store.fs.MkdirAll(t.store.path(tablesDir, t.name)); err != nil {
		return nil, err
	}
	t.adopt(g)
	file, err := t.store.fs.Create(g.path)
	return &segmentWriter{table: t, seg: g, file: file}, err
}

func (w *segmentWriter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(len(rest), int(blockSize-w.seg.Bytes%blockSize))
		w.crc, w.seg.Bytes, rest = crc32.Update(w.crc, castagnoli, rest[:n]), w.seg.Bytes+int64(n), rest[n:]
		if w.seg.Bytes%blockSize == 0 {
			w.seg.Checksums, w.crc = le.AppendUint32(w.seg.Checksums, w.crc), 0
		}
	}
	return w.file.Write(p)
}

// finish makes the file durable or, given the error of writing it, removes it.
func (w *segmentWriter) finish(err error) error {
	s := w.table.store
	if w.seg.Bytes%blockSize != 0 {
		w.seg.Checksums = le.AppendUint32(w.seg.Checksums, w.crc)
	}
	if err == nil {
		err = synced(w.file.Sync())
	}
	if err = errors.Join(err, w.file.Close()); err != nil {
		return errors.Join(err, s.fs.Remove(w.seg.path))
	}
	return synced(s.fs.SyncDir(s.path(tablesDir, w.table.name)))
}

// segmentReader reads a segment's file and returns no byte whose block fails its checksum.
// It opens the file only once it has to.
type segmentReader struct {
	fs     vfs.FS
	seg    *Segment
	file   vfs.File
	blocks []byte // the last that were read
	start  int64
}

const missingFile = "the file is missing"

func isMissing(err error) bool {
	damage, ok := errors.AsType[*CorruptError](err)
	return ok && damage.Reason == missingFile
}

// doubt words the error of a reader that has no table to ask why a file is missing.
func doubt(err error) error {
	if isMissing(err) {
		return fmt.Errorf("either rows were deleted while the query ran, and it can be run again, or there is %w", err)
	}
	return err
}

// unchecked fills p from the file, for a caller that has checksums of its own.
func (r *segmentReader) unchecked(p []byte, at int64) error {
	if r.file == nil {
		file, err := r.fs.Open(r.seg.path)
		if errors.Is(err, fs.ErrNotExist) {
			return &CorruptError{File: r.seg.path, Reason: missingFile}
		} else if err != nil {
			return err
		}
		r.file = file
	}
	n, err := r.file.ReadAt(p, at)
	switch {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF):
		return &CorruptError{File: r.seg.path, Offset: at + int64(n), Reason: "the file is cut short"}
	}
	return err
}

func (r *segmentReader) close() {
	if r.file != nil {
		_ = r.file.Close() // it was only read
	}
}

// explain names the file in an error that does not.
func (r *segmentReader) explain(err error) error {
	if err == nil || errors.Is(err, ErrCorrupt) {
		return err
	}
	return fmt.Errorf("reading %s: %w", r.seg.path, err)
}

func (r *segmentReader) ReadAt(p []byte, at int64) (int, error) {
	end := at + int64(len(p))
	if at < 0 || end > r.seg.Bytes {
		return 0, io.ErrUnexpectedEOF
	}
	if at < r.start || end > r.start+int64(len(r.blocks)) {
		if err := r.load(at/blockSize*blockSize, min((end+blockSize-1)/blockSize*blockSize, r.seg.Bytes)); err != nil {
			r.blocks = r.blocks[:0]
			return 0, err
		}
	}
	return copy(p, r.blocks[at-r.start:]), nil
}

// load reads and checks the whole blocks from start to end. Columns follow each other, so it keeps a block that it already has.
func (r *segmentReader) load(start, end int64) error {
	kept := 0
	if start >= r.start && start < r.start+int64(len(r.blocks)) {
		kept = copy(r.blocks, r.blocks[start-r.start:])
	}
	r.start, r.blocks = start, slices.Grow(r.blocks[:kept], int(end-start)-kept)[:end-start]
	at := start + int64(kept)
	if err := r.unchecked(r.blocks[kept:], at); err != nil {
		return err
	}
	for block := range slices.Chunk(r.blocks[kept:], blockSize) {
		if checksum(block) != le.Uint32(r.seg.Checksums[at/blockSize*4:]) {
			return &CorruptError{File: r.seg.path, Offset: at, Reason: "a block fails its checksum"}
		}
		at += blockSize
	}
	return nil
}
