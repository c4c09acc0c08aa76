package storage_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// The power is cut at a random I/O call while four writers commit to two tables, and again during recovery.
func TestPowerCutLosesNoAcknowledgedRowAndHalvesNoRequest(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 1))
			r := newRig(t, events, storage.TableConfig{Name: "other"})
			r.opts.MemoryBytes = 4 << 10
			r.restart()
			var acked []int64
			var requests atomic.Int64
			for range 3 {
				var mu sync.Mutex
				var after *vfs.Mem
				fs, calls := r.fs, rng.IntN(200)
				fs.SetFault(func(string, string) error {
					mu.Lock()
					defer mu.Unlock()
					if calls--; calls == -1 {
						after = fs.Crash(rng)
					}
					return nil
				})
				store, err := storage.Open(r.options())
				if errors.Is(err, vfs.ErrLocked) { // the first round's is open
					store, err = r.Store, nil
				}
				require.NoError(t, err)
				var writers sync.WaitGroup
				for range 4 {
					writers.Go(func() {
						for cut := false; !cut; {
							id := requests.Add(1)
							rows := column.FromRows(row{"id": id, fmt.Sprint("c", id%7): "x"}, row{"id": id})
							_, err := store.Commit(t.Context(), storage.Write{
								Rows:  []storage.Rows{{Table: "events", Batch: rows}, {Table: "other", Batch: rows}},
								Marks: []storage.Mark{{Key: fmt.Sprint(id), To: 1}},
							})
							mu.Lock()
							if cut = after != nil; err == nil && !cut {
								acked = append(acked, id)
							}
							mu.Unlock()
						}
					})
				}
				writers.Wait()
				require.NoError(t, store.Close())
				r.fs = after
			}
			r.open()
			stored := map[int64]int{}
			for _, one := range slices.Concat(r.rows(), storagetest.Rows(t, r.Table("other"))) {
				stored[one["id"].(int64)]++
			}
			for id := range requests.Load() + 1 {
				_, marked := r.Mark(fmt.Sprint(id))
				require.Equal(t, map[bool]int{true: 4}[marked], stored[id], "request %d", id)
				require.True(t, marked || !slices.Contains(acked, id), "request %d was acknowledged", id)
			}
		})
	}
}

// One scenario fails its first I/O call, then its second, and so on until it runs clean.
func TestEachFailedCallIsAnErrorOrHarmless(t *testing.T) {
	broken := errors.New("injected")
	for n := int32(1); ; n++ {
		r := &rig{t: t, fs: vfs.NewMem(), clock: storage.NewManualClock(time.Now())}
		r.opts = storage.Options{Dir: "/data", Tables: []storage.TableConfig{{Name: "events", Cursors: []string{"c"}}}}
		var calls atomic.Int32
		r.fs.SetFault(func(string, string) error { return map[bool]error{true: broken}[calls.Add(1) == n] })
		var want, maybe []row
		var position int64
		for range 2 {
			var err error
			if r.Store, err = storage.Open(r.options()); err != nil {
				require.ErrorIs(t, err, broken)
				continue
			}
			for range 2 {
				rows := numbered(len(want)+len(maybe), len(want)+len(maybe)+3)
				if _, err = r.commit(nil, rows...); err == nil {
					want = append(want, rows...)
				} else if require.ErrorIs(t, err, broken); errors.Is(err, storage.ErrFailed) {
					maybe = rows
					break
				}
				_ = r.Flush()
				if r.events().Cursor("c").Save(int64(len(want)), nil) == nil {
					position = int64(len(want))
				}
			}
			if _ = r.Close(); maybe != nil {
				break
			}
		}
		r.fs = r.fs.Crash(rand.New(rand.NewPCG(uint64(n), 2)))
		r.open()
		got := r.rows()
		if len(got) > len(want) {
			want = append(want, maybe...)
		}
		require.Equal(t, want, got, "call %d", n)
		require.GreaterOrEqual(t, r.events().Cursor("c").Position(), position, "call %d", n)
		if calls.Load() < n {
			require.Len(t, got, 12)
			return
		}
	}
}

func TestZerosOnTheLogsTailNeedNoRepair(t *testing.T) {
	r := newRig(t, events)
	for round := range 2 {
		r.add(numbered(round, round+1)...)
		r.cutPower(nil)
		last := slices.Max(r.files("wal"))
		r.write(last, append(r.read(last), make([]byte, 5000)...))
		r.open()
	}
	r.add(numbered(2, 3)...)
	r.crash()
	require.Equal(t, numbered(0, 3), r.rows())
}

// damaged returns a closed rig with three rows in a segment and three requests in the log.
func damaged(t *testing.T) *rig {
	r := newRig(t, events)
	r.add(numbered(0, 3)...)
	r.restart()
	for n := 3; n < 6; n++ {
		r.add(numbered(n, n+1)...)
	}
	r.fail("create", ".parquet", errors.New("no sealing"))
	require.Error(t, r.Close())
	r.fs = r.fs.Crash(nil)
	return r
}

func TestEveryFlippedByteIsHarmlessOrNamed(t *testing.T) {
	r := damaged(t)
	pristine := r.fs
	for _, path := range slices.Concat(r.files("wal"), r.files("tables/events"), []string{"/data/MANIFEST"}) {
		size := len(r.read(path))
		for at := 0; at < size; at += 1 + size/300 {
			r.fs = pristine.Crash(nil)
			r.flip(path, at)
			var got []row
			store, err := storage.Open(r.options())
			if err == nil {
				snapshot := store.Table("events").Snapshot()
				got, err = storagetest.Read(store.Table("events"), storage.Scan{To: snapshot.To, Columns: snapshot.Schema, Ordered: true})
				require.NoError(t, store.Close())
			}
			if err == nil {
				require.Equal(t, numbered(0, 6), got, "%s at %d", path, at)
				continue
			}
			damage, ok := errors.AsType[*storage.CorruptError](err)
			require.True(t, ok, "%s at %d: %v", path, at, err)
			require.Equal(t, path, damage.File)
			require.LessOrEqual(t, damage.Offset, int64(at))
		}
		r.fs = pristine
	}
}

func TestMissingFileIsNamed(t *testing.T) {
	for _, dir := range []string{"wal", "tables/events", ""} {
		r := damaged(t)
		r.fail("create", ".parquet", errors.New("no sealing"))
		r.open() // lets the manifest learn of the log's file
		r.cutPower(nil)
		path := "/data/MANIFEST"
		if dir != "" {
			path = r.files(dir)[0]
		}
		require.NoError(t, r.fs.Remove(path))
		report, err := storage.Verify(r.options(), false)
		require.NoError(t, err)
		require.Equal(t, []*storage.CorruptError{{File: path, Reason: "the file is missing"}}, report.Damage)
	}
}

func TestSettingDamageAsideKeepsTheRest(t *testing.T) {
	r := damaged(t)
	log := r.files("wal")[0]
	r.flip(log, len(r.read(log))/2)
	r.flip(r.files("tables/events")[0], 10)
	report, err := storage.Verify(r.options(), true)
	require.NoError(t, err)
	require.Len(t, report.Damage, 2)
	require.Equal(t, []int64{2, 3}, []int64{report.Rows, report.LostRows})
	require.Len(t, r.files("damaged"), 2)

	report, err = storage.Verify(r.options(), false)
	require.NoError(t, err)
	require.Empty(t, report.Damage)
	r.open()
	r.add(numbered(6, 7)...)
	require.Equal(t, slices.Concat(numbered(3, 4), numbered(5, 7)), r.rows())
}

func TestDirectoryIsRefusedUntouched(t *testing.T) {
	for name, c := range map[string][2]string{
		"FORMAT":      {fmt.Sprintf("hotfoot %d\n", storage.FormatVersion+1), "run a newer one"},
		"000001.vlog": {"", "holds another program's data"},
	} {
		r := &rig{t: t, fs: vfs.NewMem()}
		require.NoError(t, r.fs.MkdirAll("/data"))
		r.write("/data/"+name, []byte(c[0]))
		_, err := storage.Open(storage.Options{Dir: "/data", FS: r.fs})
		require.ErrorContains(t, err, c[1])
		require.Len(t, r.files(""), 1)
	}
}

// A first start that is killed leaves names that the second sees, and that a power cut would still take.
func TestFirstStartSurvivesAKillAndThenAPowerCut(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for killAt, killed := 0, true; killed; killAt++ {
		opts, calls := storage.Options{Dir: "/data"}, 0
		start := func(disk *vfs.Mem) error {
			opts.FS = disk
			store, err := storage.Open(opts)
			if err != nil {
				return err
			}
			return store.Close()
		}
		disk := vfs.NewMem()
		disk.SetFault(func(string, string) error {
			if calls++; calls > killAt {
				return syscall.EIO
			}
			return nil
		})
		killed = start(disk) != nil
		var cuts []*vfs.Mem
		disk.SetFault(func(string, string) error {
			cuts = append(cuts, disk.Crash(rng), disk.Crash(rng), disk.Crash(rng))
			return nil
		})
		require.NoError(t, start(disk))
		for _, cut := range cuts {
			require.NoError(t, start(cut), "killed at call %d", killAt)
		}
	}
}

func TestDirectoryIsLockedAndKeepsItsIdentity(t *testing.T) {
	opts := storage.Options{Dir: t.TempDir() + "/new/data", Tables: []storage.TableConfig{events}}
	first := storagetest.OpenWith(t, opts)
	storagetest.Add(t, first, "events", numbered(0, 3)...)
	_, err := storage.Open(opts)
	require.ErrorIs(t, err, vfs.ErrLocked)
	require.NoError(t, first.Close())
	second := storagetest.OpenWith(t, opts)
	require.Equal(t, first.ID(), second.ID())
	require.Equal(t, numbered(0, 3), storagetest.Rows(t, second.Table("events")))
}

func TestManifestStaysSmall(t *testing.T) {
	r := newRig(t, storage.TableConfig{Name: "events", Cursors: []string{"c"}})
	_, err := r.commit([]storage.Mark{{Key: "k", To: 9}}, numbered(0, 3)...)
	require.NoError(t, err)
	r.restart()
	for i := range 100 {
		require.NoError(t, r.events().Cursor("c").Save(2, []byte(strings.Repeat("x", 20_000)+fmt.Sprint(i))))
	}
	require.Less(t, len(r.read("/data/MANIFEST")), 500_000)
	r.crash()
	offset, _ := r.Mark("k")
	require.EqualValues(t, 9, offset)
	require.True(t, strings.HasSuffix(string(r.events().Cursor("c").State()), "x99"))
	require.Equal(t, numbered(0, 3), r.rows())
}

func TestUnreadableSegmentCanBeSetAside(t *testing.T) {
	r := damaged(t)
	r.fail("read", "0000000000000000.parquet", errors.New("bad sector"))
	_, err := storage.Verify(r.options(), true)
	require.NoError(t, err)
	r.open()
	require.Equal(t, numbered(3, 6), r.rows())
}
