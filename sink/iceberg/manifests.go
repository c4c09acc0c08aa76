package iceberg

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	ice "github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"
)

const (
	// mergeManifests is how many manifests of about one size a commit joins. An entry is thus written a few
	// times in all, and the list stays short.
	mergeManifests = 10
	// A manifest is not joined with others once it has fullManifest files, or fullManifestBytes.
	fullManifest      = 1000
	fullManifestBytes = 2 << 20
)

// manifests returns the manifest list of the snapshot, writing whichever are new, and those that it leaves out.
func (s *snapshot) manifests(ctx context.Context, v *Version, c *change) (list []manifestRef, dropped []string, err error) {
	old, err := s.lake.readList(ctx, v.list)
	if err != nil {
		return nil, nil, err
	}
	if s.added == nil {
		if s.added, err = s.addFiles(ctx, v, c.added); err != nil {
			return nil, nil, err
		}
	}
	removed, touched := map[string]bool{}, map[string]bool{}
	for _, f := range c.removed {
		removed[f.Path], touched[f.Manifest] = true, true
	}
	type class struct{ spec, size int32 }
	var rewrites [][]manifestRef
	small := map[class][]manifestRef{}
	for _, m := range old {
		switch files := liveFiles(m); {
		case !m.HasAddedFiles() && !m.HasExistingFiles(): // it told of what an earlier snapshot removed
			dropped = append(dropped, m.FilePath())
		case touched[m.FilePath()]:
			rewrites = append(rewrites, []manifestRef{m})
		case m.ManifestContent() != ice.ManifestContentData || files >= fullManifest || m.Length() >= fullManifestBytes:
			list = append(list, m)
		default:
			key := class{spec: m.PartitionSpecID()}
			for ; files >= mergeManifests; files /= mergeManifests {
				key.size++
			}
			if small[key] = append(small[key], m); len(small[key]) == mergeManifests {
				rewrites, small[key] = append(rewrites, small[key]), nil
			}
		}
	}
	for _, rest := range small {
		list = append(list, rest...)
	}
	// What is removed gets a manifest of its own, which the next commit drops with the statistics in it.
	kept, gone := make([][]ice.ManifestEntry, len(rewrites)), map[int32][]ice.ManifestEntry{}
	for i, group := range rewrites {
		entries, err := s.lake.readAllEntries(ctx, group)
		if err != nil {
			return nil, nil, err
		}
		for _, e := range entries {
			if file := e.DataFile(); removed[file.FilePath()] {
				gone[file.SpecID()] = append(gone[file.SpecID()], e)
			} else {
				kept[i] = append(kept[i], e)
			}
		}
		for _, m := range group {
			dropped = append(dropped, m.FilePath())
		}
	}
	for _, entries := range kept {
		if list, err = s.write(ctx, v, list, entries, (*ice.ManifestWriter).Existing); err != nil {
			return nil, nil, err
		}
	}
	for _, entries := range gone {
		if list, err = s.write(ctx, v, list, entries, (*ice.ManifestWriter).Delete); err != nil {
			return nil, nil, err
		}
	}
	// Neighbours in the list are merged, so a manifest covers one stretch of time and queries can pass over it.
	slices.SortStableFunc(list, func(a, b manifestRef) int { return cmp.Compare(a.MinSequenceNum(), b.MinSequenceNum()) })
	return append(list, s.added...), dropped, nil
}

func (l *Lake) readAllEntries(ctx context.Context, manifests []manifestRef) ([]ice.ManifestEntry, error) {
	entries := make([][]ice.ManifestEntry, len(manifests))
	err := each(ctx, len(manifests), func(ctx context.Context, i int) (err error) {
		entries[i], err = l.readEntries(ctx, manifests[i])
		return err
	})
	return slices.Concat(entries...), err
}

// each calls f for 0 to n-1, some at once, until one fails.
func each(ctx context.Context, n int, f func(ctx context.Context, i int) error) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(requestsAtOnce)
	for i := 0; i < n && failed.Err() == nil; i++ {
		group.Go(func() error { return f(failed, i) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

func (s *snapshot) addFiles(ctx context.Context, v *Version, files []ice.DataFile) (list []manifestRef, err error) {
	bySpec := map[int32][]ice.ManifestEntry{}
	for _, f := range files {
		bySpec[f.SpecID()] = append(bySpec[f.SpecID()], ice.NewManifestEntry(ice.EntryStatusADDED, &s.id, nil, nil, f))
	}
	for _, entries := range bySpec {
		if list, err = s.write(ctx, v, list, entries, (*ice.ManifestWriter).Add); err != nil {
			return nil, err
		}
	}
	return list, nil
}

// write adds to a list a new manifest of some entries of one spec, unless there are none.
func (s *snapshot) write(ctx context.Context, v *Version, list []manifestRef, entries []ice.ManifestEntry, put func(*ice.ManifestWriter, ice.ManifestEntry) error) ([]manifestRef, error) {
	if len(entries) == 0 {
		return list, nil
	}
	id := int(entries[0].DataFile().SpecID())
	spec := v.meta.PartitionSpecByID(id)
	if spec == nil {
		return nil, fmt.Errorf("the table has no partition spec %d", id)
	}
	var data bytes.Buffer
	w, err := ice.NewManifestWriter(2, &data, *spec, v.schema, s.id)
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(entries) && err == nil; i++ {
		err = put(w, entries[i])
	}
	if err = errors.Join(err, w.Close()); err != nil {
		return nil, err
	}
	m, err := w.ToManifestFile(v.folder("metadata")+"/"+newName(v.UUID)+"-m0.avro", int64(data.Len()))
	if err != nil {
		return nil, err
	}
	return append(list, m), s.lake.store.create(ctx, m.FilePath(), data.Bytes())
}
