package iceberg

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	ice "github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/sink/iceberg/datafile"
)

const (
	// requestsAtOnce hides a store's latency.
	requestsAtOnce = 8
	// deletedPathID is the field of a position delete file that names data files.
	deletedPathID = 2147483546
	// cachedWeight bounds the manifests that a lake keeps in memory, to about 128 MiB.
	cachedWeight = 1 << 20
)

// File is a data file, or a file that deletes rows. It never changes.
type File struct {
	Path       string // a URI
	Size, Rows int64
	Parquet    bool
	Manifest   string // the URI of the one that lists it
	// Deletes are the delete files that may apply to a data file.
	Deletes []*File
	// Equality says that a delete file lists values, where others list positions in data files.
	Equality bool

	stats     []fieldStats // by id
	complete  bool         // a field that stats lacks is null
	partition string       // equal for the files of one partition of one spec
	values    map[int]any  // of that partition, by its fields' ids
	global    bool         // its spec has no fields
	sequence  int64        // of the commit that added it; in a group, the least

	// These describe a group, and a file as a group of one.
	newest       int64 // the greatest sequence
	count, small int   // its files, and those that are worth merging
}

type fieldStats struct {
	id int
	column.Stats
}

// Stats bounds the values of a field. Its Type is zero if the field is null throughout or nothing is known of it, and is String for JSON.
func (f *File) Stats(id int) column.Stats {
	if i, ok := slices.BinarySearchFunc(f.stats, id, func(s fieldStats, id int) int { return cmp.Compare(s.id, id) }); ok {
		return f.stats[i].Stats
	}
	return column.Stats{Nulls: true, Values: !f.complete}
}

// Readable returns why Hotfoot cannot read a data file's rows, or nil.
func (f *File) Readable() error {
	for _, part := range append([]*File{f}, f.Deletes...) {
		if part.Equality {
			return fmt.Errorf("another engine has written the equality delete file %s, which Hotfoot cannot apply; have that engine compact the table", part.Path)
		} else if !part.Parquet {
			return fmt.Errorf("another engine has written %s, which is not Parquet; have that engine rewrite it as Parquet", part.Path)
		}
	}
	return nil
}

// DeletedRows returns the ascending rows of a readable data file that other engines have deleted.
func (f *File) DeletedRows(open func(*File) (*datafile.File, error)) (rows []int64, _ error) {
	for _, d := range f.Deletes {
		deletes, err := open(d)
		if err == nil {
			rows, err = deletes.AppendDeleted(rows, f.Path)
		}
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// manifestRef is an entry of a manifest list.
type manifestRef = ice.ManifestFile

func liveFiles(m manifestRef) int { return int(m.AddedDataFiles() + m.ExistingDataFiles()) }

// Files returns the data files for which keep, if it is not nil, is true, in an order that is the same for each call.
// keep is also asked about groups of files, as a File that has Rows, Stats, Manifest and no Path, and a group that it refuses is not read.
// It is called by one goroutine at a time. What was last read is cached, and no more is held of the files that it refuses.
func (v *Version) Files(ctx context.Context, keep func(*File) bool) (files []*File, _ error) {
	list, err := v.lake.readList(ctx, v.list)
	if err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(requestsAtOnce)
	var asking sync.Mutex
	kept := func(m manifestRef, all ...*File) (some []*File) {
		if keep == nil || m.ManifestContent() != ice.ManifestContentData {
			return all
		}
		asking.Lock()
		defer asking.Unlock()
		for _, f := range all {
			if keep(f) {
				some = append(some, f)
			}
		}
		return some
	}
	entries := make([][]*File, len(list))
	for i, m := range list {
		summary, known := v.lake.summaries.Get(m.FilePath())
		if !m.HasAddedFiles() && !m.HasExistingFiles() || known && len(kept(m, summary)) == 0 {
			continue
		}
		if all, known := v.lake.manifests.Get(m.FilePath()); known {
			entries[i] = kept(m, all...)
			continue
		}
		group.Go(func() error {
			all, err := v.readManifest(ctx, m)
			entries[i] = kept(m, all...)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	deletes := map[string][]*File{} // by partition; those for every partition are under ""
	for i, m := range list {
		for _, f := range entries[i] {
			switch {
			case m.ManifestContent() == ice.ManifestContentData:
				files = append(files, f)
			case f.Equality && f.global:
				deletes[""] = append(deletes[""], f)
			default:
				deletes[f.partition] = append(deletes[f.partition], f)
			}
		}
	}
	for i := 0; i < len(files) && len(deletes) > 0; i++ {
		f := *files[i]
		f.Deletes = slices.DeleteFunc(slices.Concat(deletes[f.partition], deletes[""]), func(d *File) bool { return !d.appliesTo(&f) })
		files[i] = &f
	}
	return files, nil
}

func (f *File) appliesTo(data *File) bool {
	if f.Equality {
		return f.sequence > data.sequence
	}
	s := f.Stats(deletedPathID)
	return f.sequence >= data.sequence && (!s.Bounded || string(s.Min.Bytes) <= data.Path && data.Path <= string(s.Max.Bytes))
}

func (l *Lake) readList(ctx context.Context, uri string) ([]manifestRef, error) {
	if list, known := l.lists.Get(uri); known || uri == "" {
		return list, nil
	}
	data, err := l.store.get(ctx, uri)
	if err != nil {
		return nil, err
	}
	list, err := ice.ReadManifestList(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", uri, err)
	}
	l.lists.Add(uri, list)
	return list, nil
}

// readEntries returns a manifest's live entries.
func (l *Lake) readEntries(ctx context.Context, m manifestRef) (entries []ice.ManifestEntry, err error) {
	data, err := l.store.get(ctx, m.FilePath())
	if err != nil {
		return nil, err
	}
	r, err := ice.NewManifestReader(m, bytes.NewReader(data))
	if err == nil {
		defer r.Close()
	}
	for err == nil {
		var e ice.ManifestEntry
		if e, err = r.ReadEntry(); errors.Is(err, io.EOF) {
			return entries, nil
		} else if err == nil && e.Status() != ice.EntryStatusDELETED {
			entries = append(entries, e)
		}
	}
	return nil, fmt.Errorf("%s: %w", m.FilePath(), err)
}

// readManifest caches its result for every version. Of a field that this one has dropped, the statistics say nothing.
func (v *Version) readManifest(ctx context.Context, m manifestRef) ([]*File, error) {
	l := v.lake
	entries, err := l.readEntries(ctx, m)
	if err != nil {
		return nil, err
	}
	types := map[int]column.Type{deletedPathID: column.String}
	for _, f := range v.Fields {
		types[f.ID] = f.fileType()
	}
	files := make([]*File, len(entries))
	for i, e := range entries {
		d := e.DataFile()
		partition := map[int]any{}
		maps.Copy(partition, d.Partition())
		files[i] = &File{
			Path: d.FilePath(), Size: d.FileSizeBytes(), Rows: d.Count(), Parquet: d.FileFormat() == ice.ParquetFile,
			Equality: d.ContentType() == ice.EntryContentEqDeletes, stats: readStats(d, types),
			partition: fmt.Sprintf("%d %#v", d.SpecID(), partition), values: partition, global: len(partition) == 0,
			Manifest: m.FilePath(), sequence: e.SequenceNum(), newest: e.SequenceNum(), count: 1,
		}
		files[i].complete = v.owns(d.FilePath()) && len(files[i].stats) > 0 // an engine may drop them when it rewrites manifests
		if d.FileSizeBytes() < smallFile && !strings.HasSuffix(d.FilePath(), fullMark+".parquet") {
			files[i].small = 1
		}
	}
	if known, _ := l.manifests.ContainsOrAdd(m.FilePath(), files); !known {
		l.cached.Add(weight(files))
	}
	for l.cached.Load() > cachedWeight && l.manifests.Len() > 1 {
		l.manifests.RemoveOldest()
	}
	l.summaries.Add(m.FilePath(), summarize(files))
	return files, nil
}

// weight is the memory of some files, in units of one field's statistics.
func weight(files []*File) (n int64) {
	const bare = 6
	for _, f := range files {
		n += int64(bare + len(f.stats))
	}
	return n
}

// entryStats is the inverse of readStats, for a file that Hotfoot has written.
func entryStats(b *ice.DataFileBuilder, rows int64, stats map[int]column.Stats, nulls map[int]int64) {
	values, nans, low, high := map[int]int64{}, map[int]int64{}, map[int][]byte{}, map[int][]byte{}
	for id, s := range stats {
		if values[id] = rows; !s.Bounded || !s.Values {
			continue
		}
		if low[id], high[id] = writeBound(s.Type, s.Min), writeBound(s.Type, s.Max); s.Type == column.Float64 {
			nans[id] = 0 // or it would have no bounds
		}
	}
	b.ValueCounts(values).NullValueCounts(nulls).NaNValueCounts(nans).LowerBoundValues(low).UpperBoundValues(high)
}

func writeBound(t column.Type, x column.Scalar) []byte {
	switch t {
	case column.String:
		return append([]byte{}, x.Bytes...)
	case column.Bool:
		return []byte{byte(x.Int)}
	case column.Float64:
		return binary.LittleEndian.AppendUint64(nil, math.Float64bits(x.Float))
	}
	return binary.LittleEndian.AppendUint64(nil, uint64(x.Int))
}

func readStats(d ice.DataFile, types map[int]column.Type) (all []fieldStats) {
	values, nulls, nans, low, high := d.ValueCounts(), d.NullValueCounts(), d.NaNValueCounts(), d.LowerBoundValues(), d.UpperBoundValues()
	ids := slices.AppendSeq(slices.Collect(maps.Keys(values)), maps.Keys(low))
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		s := column.Stats{Type: types[id], Nulls: true, Values: true}
		if n, known := nulls[id]; known && s.Type != 0 {
			s.Nulls, s.Values = n > 0, n < d.Count()
		}
		var hasLow, hasHigh bool
		s.Min, hasLow = readBound(s.Type, low[id])
		s.Max, hasHigh = readBound(s.Type, high[id])
		n, counted := nans[id]
		s.Bounded = hasLow && hasHigh && (s.Type != column.Float64 || counted && n == 0)
		all = append(all, fieldStats{id, s})
	}
	return all
}

func readBound(t column.Type, b []byte) (x column.Scalar, ok bool) {
	switch {
	case t == column.String:
		return column.Scalar{Bytes: b}, b != nil
	case t == column.Bool && len(b) == 1:
		return column.Scalar{Int: int64(min(b[0], 1))}, true
	case t == 0 || len(b) != 8:
		return x, false
	case t == column.Float64:
		x.Float = math.Float64frombits(binary.LittleEndian.Uint64(b))
		return x, !math.IsNaN(x.Float)
	}
	return column.Scalar{Int: int64(binary.LittleEndian.Uint64(b))}, true
}

// summarize returns a File that stands for the rows of several.
func summarize(files []*File) *File {
	all, stats, seen := &File{complete: true, sequence: math.MaxInt64, count: len(files)}, map[int]column.Stats{}, map[int]int{}
	for _, f := range files {
		all.Rows, all.small, all.complete, all.Manifest = all.Rows+f.Rows, all.small+f.small, all.complete && f.complete, f.Manifest
		all.sequence, all.newest = min(all.sequence, f.sequence), max(all.newest, f.newest)
		for _, s := range f.stats {
			stats[s.id] = s.Union(stats[s.id])
			seen[s.id]++
		}
	}
	for _, id := range slices.Sorted(maps.Keys(stats)) {
		s := stats[id]
		for i := 0; i < len(files) && seen[id] < len(files); i++ {
			if other := files[i].Stats(id); other.Type == 0 {
				s.Nulls, s.Values, s.Bounded = true, s.Values || other.Values, s.Bounded && !other.Values
			}
		}
		all.stats = append(all.stats, fieldStats{id, s})
	}
	return all
}
