package iceberg

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

const (
	// A commit expires the snapshots that are older than snapshotAge or are not among the last keptSnapshots,
	// which bounds the metadata. Their files stay until a sweep.
	keptSnapshots = 100
	snapshotAge   = 6 * time.Hour
	// commitTimeout bounds a commit with all its attempts.
	commitTimeout = 5 * time.Minute
)

// ErrStale means that the table has changed in a way that a commit was not made for. Nothing was committed,
// and the work can begin again at once from the current version.
var ErrStale = errors.New("the table has changed meanwhile")

// change is what one commit does.
type change struct {
	operation  table.Operation
	added      []ice.DataFile
	removed    []*File
	updates    []table.Update // of the schema, the partitioning and the order
	schemaID   *int           // if updates change it
	properties ice.Properties
}

// commit makes the change that plan returns for the current version, and asks again if another commit comes first.
// The files that it adds are the same each time, and were written after began was read. A nil change commits nothing.
func (l *Lake) commit(ctx context.Context, began *Version, plan func(*Version) (*change, error)) (*Version, error) {
	if err := l.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.turn.Release(1)
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	s := &snapshot{lake: l, id: 1 + rand.Int64N(1<<63-1)}
	v := l.last.Load()
	if v.meta.LastSequenceNumber() <= began.meta.LastSequenceNumber() {
		v = began
	}
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		switch {
		case v.Identity != began.Identity, v.number(sweepsKey) > began.number(sweepsKey)+1: // two sweeps may have removed the files
			return nil, ErrStale
		case v.RolledBack && !began.RolledBack:
			return nil, ErrStale
		}
		c, err := plan(v)
		if c == nil || err != nil {
			return v, err
		}
		meta, err := s.try(ctx, v, c)
		if err == nil {
			return l.adopt(meta)
		} else if !errors.Is(err, errConflict) {
			return nil, fmt.Errorf("committing to %s: %w", l.Name(), err)
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("committing to %s: %w: %w", l.Name(), ctx.Err(), err)
		case <-time.After(rand.N(pause)):
		}
		if v, err = l.Current(ctx); err != nil {
			return nil, err
		}
	}
}

// snapshot is the one that a commit adds.
type snapshot struct {
	lake  *Lake
	id    int64
	added []manifestRef // written by the first attempt
}

// try makes one attempt at a change to a version.
func (s *snapshot) try(ctx context.Context, v *Version, c *change) (metadata, error) {
	manifests, dropped, err := s.manifests(ctx, v, c)
	if err != nil {
		return metadata{}, err
	}
	next := &table.Snapshot{
		SnapshotID: s.id, SequenceNumber: v.meta.LastSequenceNumber() + 1, SchemaID: cmp.Or(c.schemaID, &v.schema.ID),
		TimestampMs:  max(s.lake.now().UnixMilli(), v.meta.LastUpdatedMillis()), // another node's clock may be ahead
		ManifestList: fmt.Sprintf("%s/snap-%d-1-%s.avro", v.folder("metadata"), s.id, newName(v.UUID)),
	}
	if v.Snapshot != 0 {
		next.ParentSnapshotID = &v.Snapshot
	}
	properties := ice.Properties{commitKey: strconv.FormatInt(next.SequenceNumber, 10)}
	next.Summary = v.summary(c, manifests, properties)
	maps.Copy(properties, c.properties)

	var list bytes.Buffer
	if err := ice.WriteManifestList(2, &list, s.id, next.ParentSnapshotID, &next.SequenceNumber, 0, manifests); err != nil {
		return metadata{}, err
	}
	if err := s.lake.store.create(ctx, next.ManifestList, list.Bytes()); err != nil {
		return metadata{}, err
	}
	updates := append(slices.Clone(c.updates), table.NewAddSnapshotUpdate(next),
		table.NewSetSnapshotRefUpdate(table.MainBranch, s.id, table.BranchRef, -1, -1, -1), table.NewSetPropertiesUpdate(properties))
	if ids, lists := v.expired(); len(ids) > 0 {
		updates, dropped = append(updates, table.NewRemoveSnapshotsUpdate(ids, false)), append(dropped, lists...)
	}
	for _, f := range c.removed {
		dropped = append(dropped, f.Path)
	}
	if err := v.disown(ctx, dropped); err != nil {
		return metadata{}, err
	}
	return s.lake.catalog.commit(ctx, v.meta, updates)
}

// summary has the counts that engines expect of a snapshot, the positions that it sets, and some more properties.
func (v *Version) summary(c *change, manifests []manifestRef, more ice.Properties) *table.Summary {
	counts, parent := map[string]int64{"total-records": 0, "total-data-files": 0, "total-delete-files": 0}, v.meta.CurrentSnapshot()
	for _, key := range []string{"total-files-size", "total-position-deletes", "total-equality-deletes"} {
		counts[key] = summarized(parent, key)
	}
	for _, m := range manifests {
		if m.ManifestContent() == ice.ManifestContentData {
			counts["total-records"] += m.AddedRows() + m.ExistingRows()
			counts["total-data-files"] += int64(liveFiles(m))
		} else {
			counts["total-delete-files"] += int64(liveFiles(m))
		}
	}
	for _, f := range c.added {
		counts["added-data-files"]++
		counts["added-records"] += f.Count()
		counts["added-files-size"] += f.FileSizeBytes()
	}
	for _, f := range c.removed {
		counts["deleted-data-files"]++
		counts["deleted-records"] += f.Rows
		counts["removed-files-size"] += f.Size
	}
	counts["total-files-size"] = max(counts["total-files-size"]+counts["added-files-size"]-counts["removed-files-size"], 0)
	summary := &table.Summary{Operation: cmp.Or(c.operation, table.OpAppend), Properties: maps.Clone(more)}
	for key, n := range counts {
		summary.Properties[key] = strconv.FormatInt(n, 10)
	}
	for key, value := range c.properties {
		if strings.HasPrefix(key, positionKey) {
			summary.Properties[key] = value
		}
	}
	return summary
}

// expired returns the snapshots that the next commit removes, and their manifest lists. Those of tags and other branches stay.
func (v *Version) expired() (ids []int64, lists []string) {
	if v.lake.NoUpkeep {
		return nil, nil
	}
	named := map[int64]bool{}
	for name, ref := range v.meta.Refs() {
		named[ref.SnapshotID] = named[ref.SnapshotID] || name != table.MainBranch
	}
	newest, since := v.meta.LastSequenceNumber()+1, v.lake.now().Add(-snapshotAge).UnixMilli()
	for _, s := range v.meta.Snapshots() {
		if !named[s.SnapshotID] && (newest-s.SequenceNumber >= keptSnapshots || s.TimestampMs < since) {
			ids, lists = append(ids, s.SnapshotID), append(lists, s.ManifestList)
		}
	}
	return ids, lists
}
