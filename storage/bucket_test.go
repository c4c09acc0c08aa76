package storage_test

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/bucketlog"
	"github.com/hotfootdb/hotfoot/storage/bucketlog/buckettest"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

var (
	followed   = storage.TableConfig{Name: "events", HashBy: "event", SortBy: "time", Cursors: []string{"lake"}}
	errNetwork = errors.New("the network is down")
)

// bucketRig is a rig whose log is in a bucket, over a network that a test can change.
type bucketRig struct {
	*rig
	bucket  *buckettest.Bucket
	network atomic.Pointer[buckettest.Network]
}

// node returns a rig, not yet open, on an empty disk.
func node(t *testing.T, b *buckettest.Bucket, name string) *bucketRig {
	r := &bucketRig{bucket: b, rig: &rig{t: t, fs: vfs.NewMem(), clock: storage.NewManualClock(time.Date(2031, 3, 4, 5, 6, 7, 0, time.UTC))}}
	r.opts = storage.Options{Dir: "/data", Tables: []storage.TableConfig{followed}, Owner: name}
	r.opts.Bucket = b.Through(func(ctx context.Context, kind, key string, serve func() error) error {
		if network := r.network.Load(); network != nil && *network != nil {
			return (*network)(ctx, kind, key, serve)
		}
		return serve()
	})
	return r
}

func newBucketRig(t *testing.T) *bucketRig {
	r := node(t, buckettest.New(), "a")
	r.open()
	return r
}

func (r *bucketRig) connect(network buckettest.Network) { r.network.Store(&network) }

// successor takes r's log onto an empty disk.
func (r *bucketRig) successor(name string) *bucketRig {
	next := node(r.t, r.bucket, name)
	next.clock, next.opts.Tables = storage.NewManualClock(r.clock.Now()), r.opts.Tables
	for {
		opts := next.options()
		opts.Take = new(r.head())
		store, err := storage.Open(opts)
		if !errors.Is(err, bucketlog.ErrChanged) { // as it is if r has just made a checkpoint
			require.NoError(r.t, err)
			r.t.Cleanup(func() { _ = store.Close() }) // it may have been deposed
			next.Store = store
			return next
		}
	}
}

func (r *bucketRig) head() bucketlog.Head {
	head, err := bucketlog.ReadHead(r.t.Context(), r.bucket, r.ID())
	require.NoError(r.t, err)
	return head
}

// add first lets the time pass for which a write might be gathered.
func (r *bucketRig) add(rows ...row) { r.t.Helper(); r.clock.Advance(time.Second); r.rig.add(rows...) }

func (r *bucketRig) save(position int64, state string) {
	r.t.Helper()
	r.clock.Advance(time.Second)
	require.NoError(r.t, r.events().Cursor("lake").Save(position, []byte(state)))
}

// until moves the clock in steps until something has happened.
func (r *bucketRig) until(step time.Duration, done func() bool) {
	r.t.Helper()
	require.Eventually(r.t, func() bool {
		if done() {
			return true
		}
		r.clock.Advance(step)
		return false
	}, time.Minute, time.Millisecond)
}

// during runs work while the clock moves.
func (r *bucketRig) during(work func() error) (err error) {
	r.t.Helper()
	var done atomic.Bool
	go func() {
		err = work()
		done.Store(true)
	}()
	r.until(time.Second, done.Load)
	return err
}

func (r *bucketRig) keys(part string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.bucket.Objects())), func(key string) bool { return !strings.Contains(key, part) })
}

func (r *bucketRig) requests() (n int64) {
	for _, count := range r.BucketStats().Requests {
		n += count
	}
	return n
}

func keyed(key string) []storage.Mark { return []storage.Mark{{Key: key, To: 1, Keep: time.Hour}} }

func TestASuccessorHasAllThatWasAcknowledged(t *testing.T) {
	a := newBucketRig(t)
	a.add(numbered(0, 10)...)
	a.seal()
	a.add(numbered(10, 20)...)
	_, err := a.commit(keyed("k"), row{"n": int64(20), "added": true})
	require.NoError(t, err)
	require.NoError(t, a.FS().MkdirAll("/data/outbox/events"))
	a.write("/data/outbox/events/q7c2staged", []byte("a file for the lake"))
	a.write("/data/outbox/events/z9x1unnamed", []byte("scratch"))
	a.save(7, `{"outbox":"q7c2staged"}`)
	want, scan := a.rows(), a.events().Plan(a.everything())[0]

	b := a.successor("b")
	require.Equal(t, a.ID(), b.ID())
	require.Equal(t, want, b.rows())
	require.Equal(t, a.events().Schema(), b.events().Schema())
	require.EqualValues(t, 7, b.events().Cursor("lake").Position())
	staged, err := vfs.ReadFile(b.FS(), "/data/outbox/events/q7c2staged")
	require.NoError(t, err)
	require.Equal(t, "a file for the lake", string(staged))
	require.Empty(t, a.keys("z9x1unnamed"))
	result, err := b.commit(keyed("k"), row{"n": int64(20)})
	require.NoError(t, err)
	require.True(t, result.Duplicate)
	_, err = b.events().Parts(scan)
	require.ErrorIs(t, err, storage.ErrAltered, "the scan may have been in the middle of a segment that is now another")

	b.add(row{"n": int64(21)})
	want, scan = b.rows(), b.events().Plan(b.everything())[0]
	require.NoError(t, b.Close())
	require.True(t, b.head().Released)
	require.Empty(t, b.keys("/wal/"))
	c := b.successor("c")
	require.Equal(t, want, c.rows())
	_, err = c.events().Parts(scan)
	require.NoError(t, err, "a scan outlives a hand-over")
	require.Equal(t, bucketlog.Head{ID: a.ID(), Epoch: 3, Owner: "c"}, func(h bucketlog.Head) bucketlog.Head {
		return bucketlog.Head{ID: h.ID, Epoch: h.Epoch, Owner: h.Owner, Released: h.Released}
	}(c.head()))
}

func TestEveryChangeReachesASuccessor(t *testing.T) {
	for name, change := range map[string]func(*bucketRig) error{
		"truncate": func(r *bucketRig) error { return r.events().Truncate(true) },
		"drop":     func(r *bucketRig) error { return r.events().Drop(true) },
		"column":   func(r *bucketRig) error { return r.events().DropColumn("n", true) },
		"retype":   func(r *bucketRig) error { return r.events().RetypeColumn("n", column.String) },
		"expire":   func(r *bucketRig) error { return r.events().Expire(12) },
		"rewind":   func(r *bucketRig) error { return r.events().Cursor("lake").Save(2, []byte("again")) },
		"delete":   func(r *bucketRig) error { r.delete(3, 15); return nil },
		"cursor":   func(r *bucketRig) error { _, err := r.events().UnpinnedCursor("reader", 4); return err },
		"static": func(r *bucketRig) error {
			return r.events().SetStatic(append(r.events().Schema()[:3:3], column.Field{Name: "x", Type: column.Bool}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			a := newBucketRig(t)
			a.add(numbered(0, 10)...)
			a.seal()
			a.add(numbered(10, 20)...)
			a.save(15, "plan")
			require.NoError(t, change(a))
			a.add(row{"event": "after"})
			b := a.successor("b")
			require.Equal(t, a.rows(), b.rows())
			require.Equal(t, a.events().Snapshot(), b.events().Snapshot())
			require.Equal(t, a.events().Epoch(), b.events().Epoch())
			require.Len(t, b.events().Cursors(), len(a.events().Cursors()))
			require.Equal(t, a.events().Cursor("lake").Position(), b.events().Cursor("lake").Position())
			require.Equal(t, a.events().Cursor("lake").State(), b.events().Cursor("lake").State())
		})
	}
}

func TestADeposedOwnerChangesNothing(t *testing.T) {
	for name, attempt := range map[string]func(*bucketRig) error{
		"commit":   func(r *bucketRig) error { _, err := r.commit(nil, row{"n": int64(-1)}); return err },
		"cursor":   func(r *bucketRig) error { return r.events().Cursor("lake").Save(5, nil) },
		"truncate": func(r *bucketRig) error { return r.events().Truncate(true) },
		"check":    func(r *bucketRig) error { return r.CheckOwner(context.Background()) },
		"idle":     func(r *bucketRig) error { r.until(time.Minute, func() bool { return r.Err() != nil }); return r.Err() },
		"close":    func(r *bucketRig) error { return r.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			a := newBucketRig(t)
			a.add(numbered(0, 10)...)
			seen := a.head()
			b := a.successor("b")
			deposed, ok := errors.AsType[*bucketlog.DeposedError](attempt(a))
			require.True(t, ok)
			require.Equal(t, "b", deposed.Head.Owner)
			<-a.Failed()
			require.Equal(t, numbered(0, 10), a.rows())
			require.Zero(t, a.events().Cursor("lake").Position())
			_, err := a.commit(nil, row{"n": int64(-2)})
			require.Error(t, err)
			require.NotErrorIs(t, err, storage.ErrFailed, "it is certainly not stored")

			late := node(t, a.bucket, "late")
			late.opts.Take = &seen
			_, err = storage.Open(late.options())
			require.ErrorIs(t, err, bucketlog.ErrChanged)
			require.Equal(t, numbered(0, 10), b.successor("c").rows())
		})
	}
}

func TestAnOutageStatesEachOutcomeAndEndsByItself(t *testing.T) {
	for name, lose := range map[string]string{"the write fails": "", "its reply is lost": bucketlog.Put, "the head cannot be read": bucketlog.Get} {
		t.Run(name, func(t *testing.T) {
			r := newBucketRig(t)
			r.add(numbered(0, 3)...)
			r.connect(func(_ context.Context, kind, _ string, serve func() error) error {
				if lose != "" && kind == bucketlog.Put {
					if err := serve(); lose != kind {
						return err
					}
				}
				return errNetwork
			})
			write := func(key string, rows ...row) error {
				return r.during(func() error {
					batch := column.FromRows(rows...)
					defer clear(batch.Columns) // as a caller that uses its memory again does
					_, err := r.Commit(context.Background(), storage.Write{Rows: []storage.Rows{{Table: "events", Batch: batch}}, Marks: keyed(key)})
					return err
				})
			}
			err := write("first", numbered(3, 5)...)
			require.ErrorIs(t, err, storage.ErrUnreachable)
			require.ErrorIs(t, err, storage.ErrFailed)
			require.ErrorIs(t, write("first", numbered(3, 5)...), storage.ErrFailed, "a retry is in the same doubt")
			err = write("second", row{"n": int64(-1)})
			require.ErrorIs(t, err, storage.ErrUnreachable)
			require.NotErrorIs(t, err, storage.ErrFailed)
			require.ErrorIs(t, r.events().Truncate(true), storage.ErrUnreachable)
			require.ErrorIs(t, r.Writable(), storage.ErrUnreachable)
			require.ErrorIs(t, r.MarksKnown(), storage.ErrUnreachable)
			require.ErrorIs(t, r.BucketStats().LastError, errNetwork)
			require.Equal(t, numbered(0, 3), r.rows())

			r.connect(nil)
			r.until(time.Second, func() bool { return r.Writable() == nil })
			result, err := r.commit(keyed("first"), numbered(3, 5)...)
			require.NoError(t, err)
			require.True(t, result.Duplicate)
			r.add(numbered(5, 6)...)
			require.Equal(t, numbered(0, 6), r.rows())
			require.Equal(t, numbered(0, 6), r.successor("b").rows())
		})
	}
}

func TestCloseEndsDuringAnOutage(t *testing.T) {
	r := newBucketRig(t)
	r.add(numbered(0, 3)...)
	r.connect(func(ctx context.Context, kind, _ string, serve func() error) error {
		if kind != bucketlog.Swap {
			return serve()
		}
		<-ctx.Done()
		return ctx.Err()
	})
	// A node stops its cursors' owners before its store, so they must not be kept waiting either.
	require.ErrorIs(t, r.during(func() error { return r.events().Cursor("lake").Trail(1, []byte("new")) }), storage.ErrUnreachable)
	require.ErrorIs(t, r.during(r.Close), storage.ErrFailed)
	require.Equal(t, numbered(0, 3), r.successor("b").rows())
}

func TestALogIsServedBeforeItIsDownloaded(t *testing.T) {
	a := newBucketRig(t)
	for i := range 6 {
		a.add(numbered(10*i, 10*i+10)...)
		a.seal()
	}
	b, slow := node(t, a.bucket, "b"), make(chan struct{})
	b.connect(func(_ context.Context, kind, key string, serve func() error) error {
		if kind == bucketlog.Get && strings.HasSuffix(key, ".parquet") && !strings.HasSuffix(key, "00.parquet") {
			select {
			case <-slow:
			case <-t.Context().Done():
			}
		}
		return serve()
	})
	b.opts.Take = new(a.head())
	b.open()
	b.add(row{"n": int64(60)})
	b.seal()
	parts, err := b.events().Parts(storage.Scan{To: 10})
	require.NoError(t, err)
	require.NotContains(t, b.files("tables/events"), "/data/tables/events/0000000000000000.parquet")
	_, err = parts[0].Segment.MarshalBinary()
	require.NoError(t, err)
	require.Contains(t, b.files("tables/events"), "/data/tables/events/0000000000000000.parquet", "another process can open the one that it is told of")
	require.Positive(t, b.BucketStats().MissingBytes)

	close(slow)
	b.until(0, func() bool { return b.BucketStats().MissingBytes == 0 })
	require.Len(t, b.files("tables/events"), 7)
	require.Len(t, b.rows(), 61)
}

func TestADirectoryTakesItsLogBack(t *testing.T) {
	a := newBucketRig(t)
	a.add(numbered(0, 10)...)
	a.seal()
	a.add(numbered(10, 20)...)
	b := a.successor("b")
	b.add(numbered(20, 30)...)
	require.Error(t, a.Close(), "it has sealed rows 10 to 19, under a name that b uses too")
	require.Len(t, a.files("tables/events"), 2)
	a.write("/data/tables/events/0000000000000010.parquet", []byte("other rows"))

	var fetched sync.Map
	a.connect(func(_ context.Context, kind, key string, serve func() error) error {
		if kind == bucketlog.Get && strings.HasSuffix(key, ".parquet") {
			fetched.Store(key[strings.LastIndex(key, "/")+1:], true)
		}
		return serve()
	})
	a.open()
	require.Equal(t, numbered(0, 30), a.rows())
	_, again := fetched.Load("0000000000000000.parquet")
	require.False(t, again, "what still matches is kept")

	id, local, err := storage.DirLog(a.fs, "/data")
	require.NoError(t, err)
	require.Equal(t, []any{a.ID(), false}, []any{id, local})
	require.NoError(t, a.Close())
	a.opts.NewLog = true
	a.open()
	require.NotEqual(t, id, a.ID())
	require.Empty(t, a.files("tables/events"))
	heads, err := bucketlog.Heads(t.Context(), a.bucket)
	require.NoError(t, err)
	require.Len(t, heads, 2)
}

func TestANodeWithRowsTurnsTheBucketOn(t *testing.T) {
	for failing := int32(1); ; failing++ {
		r := node(t, buckettest.New(), "a")
		through := r.opts.Bucket
		r.opts.Bucket = nil
		r.open()
		id := r.ID()
		r.add(numbered(0, 10)...)
		r.seal()
		require.NoError(t, r.FS().MkdirAll("/data/outbox/events"))
		r.write("/data/outbox/events/q7c2staged", []byte("planned"))
		r.save(0, "q7c2staged")
		_, err := r.commit(keyed("k"), numbered(10, 20)...)
		require.NoError(t, err)
		r.cutPower(nil)

		// The power is cut just after each request in turn.
		var calls atomic.Int32
		var after atomic.Pointer[vfs.Mem]
		disk := r.fs
		r.connect(func(_ context.Context, _, _ string, serve func() error) error {
			if n := calls.Add(1); n > failing {
				return errNetwork
			} else if n == failing {
				defer after.Store(disk.Crash(nil))
			}
			return serve()
		})
		r.opts.Bucket = through
		err = r.during(func() error {
			s, err := storage.Open(r.options())
			if err == nil {
				_ = s.Close() // its network has gone
			}
			return err
		})
		r.fs = after.Load()
		r.connect(nil)
		r.open()
		b := r.successor("b")
		require.Equal(t, id, b.ID())
		require.Equal(t, numbered(0, 20), b.rows())
		staged, _ := vfs.ReadFile(b.FS(), "/data/outbox/events/q7c2staged")
		require.Equal(t, "planned", string(staged))
		_, known := b.Mark("k")
		require.True(t, known)
		if require.Empty(t, r.files("wal")); err == nil {
			return
		}
	}
}

func TestACacheIsRefusedWithoutItsLog(t *testing.T) {
	r := newBucketRig(t)
	r.add(numbered(0, 3)...)
	require.NoError(t, r.Close())
	opts := r.options()
	opts.Bucket = nil
	_, err := storage.Open(opts)
	require.ErrorContains(t, err, "only a cache of log "+r.ID())
	_, err = storage.Verify(opts, true)
	require.ErrorContains(t, err, "only a cache of log "+r.ID())
	opts.Bucket = buckettest.New()
	_, err = storage.Open(opts)
	require.ErrorContains(t, err, "the bucket does not have that log")
	r.open()
	require.Equal(t, numbered(0, 3), r.rows())
}

func TestADamagedObjectStopsARestore(t *testing.T) {
	a := newBucketRig(t)
	a.add(numbered(0, 3)...)
	key := a.keys("/wal/")[0]
	data := bytes.Clone(a.bucket.Objects()[key])
	data[len(data)/2] ^= 1
	require.NoError(t, a.bucket.Put(t.Context(), key, bytes.NewReader(data), int64(len(data))))
	b := node(t, a.bucket, "b")
	b.opts.Take = new(a.head())
	require.ErrorContains(t, b.during(func() error { _, err := storage.Open(b.options()); return err }), key+": it fails its checksum")
	require.True(t, a.head().Released)
}

func TestDeletedRowsLeaveTheBucketOfAnIdleNode(t *testing.T) {
	const secret, inBase64 = "zq7-Xk2@wv9.Jf4", "enE3LVhrMkB3djkuSmY0" // the greatest hash key, so that it is a bound as well
	r := newBucketRig(t)
	holding := func() bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(r.bucket.Objects())), func(data []byte) bool {
			return bytes.Contains(data, []byte(secret)) || bytes.Contains(data, []byte(inBase64))
		})
	}
	r.add(row{"event": secret}, row{"event": "a"})
	r.seal()
	r.add(row{"event": secret})
	require.True(t, holding())
	require.EqualValues(t, 2, r.delete(0, 2))
	r.until(time.Second, func() bool { return !holding() })
	require.Len(t, r.bucket.Objects(), 3, "the head, a manifest and a segment")
	require.Equal(t, []row{{"event": "a"}}, r.successor("b").rows())
}

func TestRequestsAreFew(t *testing.T) {
	r := newBucketRig(t)
	var writers sync.WaitGroup
	var stop atomic.Bool
	before, began := r.requests(), r.clock.Now()
	for range 8 {
		writers.Go(func() {
			for !stop.Load() {
				if _, err := r.commit(nil, row{"n": int64(1)}); err == nil {
					_ = r.events().Cursor("lake").Save(0, nil) // a slow machine may see an outage
				}
			}
		})
	}
	r.until(100*time.Millisecond, func() bool { return r.clock.Now().Sub(began) >= 20*time.Second })
	require.LessOrEqual(t, r.requests()-before, int64(10*20))
	stop.Store(true)
	require.NoError(t, r.during(func() error { writers.Wait(); return nil }))

	r.until(time.Second, func() bool { return r.Flush() == nil })
	r.until(time.Second, func() bool { return len(r.keys("/wal/")) == 0 })
	before, began = r.requests(), r.clock.Now()
	r.until(20*time.Second, func() bool { return r.clock.Now().Sub(began) >= time.Hour })
	require.LessOrEqual(t, r.requests()-before, int64(70), "in an idle hour")
}

func TestALogRetiresOnceItIsEmpty(t *testing.T) {
	r := node(t, buckettest.New(), "a")
	r.opts.Tables = []storage.TableConfig{{Name: "events", TTL: time.Minute}}
	r.open()
	_, err := r.commit(keyed("k"), numbered(0, 3)...)
	require.NoError(t, err)
	r.seal()
	require.ErrorContains(t, r.Retire(), "not empty")
	r.pass(30 * time.Minute)
	require.Zero(t, r.events().Stats().Segments)
	require.False(t, r.Empty(), "a retry may yet come")
	r.pass(31 * time.Minute)
	require.True(t, r.Empty())
	r.until(0, func() bool { return r.Retire() == nil }) // a checkpoint that the clock has leapt over seems to be overdue
	require.NoError(t, r.Close())
	require.True(t, r.head().Retired)
	require.Equal(t, []string{"heads/" + r.ID()}, r.keys(""))

	id := r.ID()
	r.open()
	require.NotEqual(t, id, r.ID())
}
