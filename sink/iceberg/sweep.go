package iceberg

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"

	"github.com/hotfootdb/hotfoot/internal/bucket"
)

const (
	// sweepEvery is the least time for which a file outlasts the last snapshot that had it, and so how long a query may run.
	// A removed row's bytes are gone after snapshotAge and two sweeps.
	sweepEvery = 4 * time.Hour
	// disownedSuffix ends the name of a list of other engines' files that a commit took out of the table.
	disownedSuffix = "-disowned" + noteSuffix
)

func (v *Version) sweepDue() bool {
	return v.lake.now().Sub(time.UnixMicro(max(v.Created, v.number(sweptKey)))) >= sweepEvery
}

// sweep deletes Hotfoot's files that neither this sweep nor the one before found in any snapshot. That takes in the
// files of expired snapshots and those of commits that failed.
//
// It lists the files, commits its number, and then reads what that version uses. So whoever wrote a file that two
// sweeps list began before both their commits, and commit refuses that writer, however long it has been frozen.
func (v *Version) sweep(ctx context.Context) error {
	l, number := v.lake, v.number(sweepsKey)+1
	var listed []string
	for _, folder := range []string{"data", "metadata"} {
		uris, err := l.store.list(ctx, v.folder(folder), v.owns)
		if err != nil {
			return err
		}
		listed = append(listed, uris...)
	}
	v, err := l.commit(ctx, v, func(v *Version) (*change, error) {
		if v.number(sweepsKey) != number-1 {
			return nil, ErrStale
		}
		return &change{properties: ice.Properties{sweepsKey: strconv.FormatInt(number, 10), sweptKey: strconv.FormatInt(l.now().UnixMicro(), 10)}}, nil
	})
	if err != nil {
		return err
	}
	unused, lists, err := v.unused(ctx, listed)
	if err != nil {
		return err
	}
	var note []byte
	for _, uri := range slices.Concat(unused, lists) {
		note = binary.LittleEndian.AppendUint64(note, fingerprint(uri))
	}
	if err := l.store.create(ctx, v.sweepNote(number), note[:min(len(note), bucket.MaxGetBytes)]); err != nil {
		return err
	}
	if note, err = l.store.get(ctx, v.sweepNote(number-1)); err != nil && !errors.Is(err, bucket.ErrNotFound) {
		return err
	}
	before := map[uint64]bool{}
	for ; len(note) >= 8; note = note[8:] {
		before[binary.LittleEndian.Uint64(note)] = true
	}
	for _, uris := range [][]string{unused, lists} { // a list outlasts the files in it
		uris = slices.DeleteFunc(uris, func(uri string) bool { return !before[fingerprint(uri)] })
		if err := each(ctx, len(uris), func(ctx context.Context, i int) error { return l.store.remove(ctx, uris[i]) }); err != nil {
			return err
		}
	}
	return nil
}

// sweepNote returns the URI of the fingerprints of the files that a sweep found unused. Later sweeps remove it like any other.
func (v *Version) sweepNote(number int64) string {
	return fmt.Sprintf("%s/%s-unused-%s-%d%s", v.folder("metadata"), ownMark(v.UUID), v.UUID, number, noteSuffix)
}

// fingerprint stands for a file by its name, since engines spell one folder's URI in several ways.
func fingerprint(uri string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(path.Base(uri)))
	return h.Sum64()
}

// unused returns the files that v has no use for, of some and of the disowned that those list. The lists come apart.
func (v *Version) unused(ctx context.Context, uris []string) (files, lists []string, _ error) {
	used, err := v.used(ctx)
	if err != nil {
		return nil, nil, err
	}
	isUsed := func(uri string) bool { return used[fingerprint(uri)] }
	for _, uri := range slices.DeleteFunc(uris, isUsed) {
		if !strings.HasSuffix(uri, disownedSuffix) {
			files = append(files, uri)
			continue
		}
		var disowned []string
		data, err := v.lake.store.get(ctx, uri)
		if err == nil {
			err = json.Unmarshal(data, &disowned)
		}
		if err != nil {
			return nil, nil, err
		}
		if !slices.ContainsFunc(disowned, isUsed) {
			lists = append(lists, uri)
		}
		files = append(files, slices.DeleteFunc(disowned, isUsed)...)
	}
	return files, lists, nil
}

// used returns the fingerprints of the metadata files, and of all that any snapshot has.
func (v *Version) used(ctx context.Context) (map[uint64]bool, error) {
	used, read := map[uint64]bool{fingerprint(v.meta.uri): true}, map[string]bool{}
	for earlier := range v.meta.PreviousFiles() {
		used[fingerprint(earlier.MetadataFile)] = true
	}
	for _, s := range v.meta.Snapshots() {
		used[fingerprint(s.ManifestList)] = true
		list, err := v.lake.readList(ctx, s.ManifestList)
		if err != nil {
			return nil, err
		}
		for _, m := range list {
			if read[m.FilePath()] {
				continue
			}
			read[m.FilePath()], used[fingerprint(m.FilePath())] = true, true
			entries, err := v.lake.readEntries(ctx, m)
			if err != nil {
				return nil, err
			}
			for _, e := range entries {
				used[fingerprint(e.DataFile().FilePath())] = true
			}
		}
	}
	return used, nil
}

// disown notes which of the files that a commit is about to drop are other engines', and in the table's folder.
// Their writers will never learn that they are unused, so a sweep treats them as Hotfoot's own.
func (v *Version) disown(ctx context.Context, dropped []string) error {
	store := v.lake.store
	home, prefix, _ := store.locate(v.folder("")) // an error shows when a file is written
	dropped = slices.DeleteFunc(dropped, func(uri string) bool {
		at, key, err := store.locate(uri)
		return v.owns(uri) || err != nil || at != home || !strings.HasPrefix(key, prefix)
	})
	if len(dropped) == 0 || v.lake.NoUpkeep {
		return nil
	}
	data, _ := json.Marshal(dropped) // strings cannot fail
	return store.create(ctx, v.folder("metadata")+"/"+newName(v.UUID)+disownedSuffix, data)
}
