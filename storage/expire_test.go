package storage_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
)

func TestRowIsVisibleForItsTTLAndLittleMore(t *testing.T) {
	const ttl, step = 100 * time.Second, time.Second
	r := newRig(t, storage.TableConfig{Name: "events", SortBy: "time", TTL: ttl})
	for n := range 300 {
		r.add(row{"time": int64(0), "n": int64(n)}) // the sort key has no say
		if n%70 == 69 {
			r.crash()
		}
		r.pass(step)
		age := time.Duration(n+1-int(r.events().Snapshot().From)) * step // of the oldest visible row
		require.LessOrEqual(t, age, ttl*11/10)
		require.GreaterOrEqual(t, age, min(ttl-step, time.Duration(n+1)*step))
	}
}

func TestExpiryNeverGoesBack(t *testing.T) {
	r := newRig(t, storage.TableConfig{Name: "events", TTL: time.Minute})
	r.add(row{})
	r.pass(2 * time.Minute)
	r.pass(-time.Hour)
	r.opts.Tables[0].TTL = 0
	r.crash()
	require.Empty(t, r.rows())
}

func TestExpiredRowsServeARunningQueryAndThenFailIt(t *testing.T) {
	r := newRig(t, storage.TableConfig{Name: "events", TTL: time.Minute})
	r.add(numbered(0, 3)...)
	r.seal()
	q := r.everything()
	r.pass(time.Minute + storage.QueryGrace)
	require.Empty(t, r.rows())
	got, err := storagetest.Read(r.events(), q)
	require.NoError(t, err)
	require.Len(t, got, 3)

	r.pass(2 * time.Second)
	require.Empty(t, r.files("tables/events"))
	for _, piece := range r.events().Plan(q) {
		_, err = storagetest.Read(r.events(), piece)
	}
	require.ErrorIs(t, err, storage.ErrGone)
}

func TestCursorKeepsRowsPastTheirTTLAndDeliveryDoesNotShortenIt(t *testing.T) {
	r := newRig(t, storage.TableConfig{Name: "events", TTL: time.Hour, Cursors: []string{"fast", "slow"}})
	unpinned, err := r.events().UnpinnedCursor("subscriber", 0)
	require.NoError(t, err)
	r.add(numbered(0, 3)...)
	r.seal()
	require.NoError(t, r.events().Cursor("fast").Save(3, nil))
	r.pass(time.Minute)
	require.Len(t, r.rows(), 3)

	r.pass(1000 * time.Hour)
	require.Empty(t, r.rows())
	got, err := storagetest.Read(r.events(), storage.Scan{To: 3, Columns: r.events().Schema(), Ordered: true})
	require.NoError(t, err)
	require.Equal(t, numbered(0, 3), got)

	require.NoError(t, r.events().Cursor("slow").Save(3, nil))
	r.pass(storage.QueryGrace)
	got, err = storagetest.Read(r.events(), storage.Scan{To: 3, Columns: r.events().Schema()})
	require.NoError(t, err, "a query of the table's history may have begun just before the delivery")
	require.Len(t, got, 3)
	r.pass(2 * time.Second)
	require.Empty(t, r.files("tables/events"), "an unpinned cursor holds nothing")
	require.ErrorIs(t, unpinned.Save(1, nil), storage.ErrGone)
}

func TestCursorMissingFromTheConfig(t *testing.T) {
	r := newRig(t, storage.TableConfig{Name: "events", Cursors: []string{"old", "done"}})
	r.add(numbered(0, 3)...)
	require.NoError(t, r.events().Cursor("old").Save(1, []byte("plan")))
	require.NoError(t, r.events().Cursor("done").Save(3, nil))
	require.ErrorContains(t, r.events().DropCursor("old"), "in use")
	require.NoError(t, r.Close())

	r.opts.Tables[0].Cursors = []string{"new"}
	_, err := storage.Open(r.options())
	require.ErrorContains(t, err, "2 rows not yet delivered")
	require.ErrorContains(t, err, "`hotfoot cursor drop events \"old\"`")

	offline := storagetest.OpenWith(t, storage.Options{Dir: "/data", FS: r.fs})
	require.NoError(t, offline.Stored("events").RenameCursor("old", "new"))
	require.NoError(t, offline.Close())
	r.open()
	r.add(row{})
	r.opts.Tables[0].Cursors = []string{"new", "done", "fresh"}
	r.restart()
	require.Equal(t, "plan", string(r.events().Cursor("new").State()))
	positions := map[string]int64{}
	for _, c := range r.events().Cursors() {
		positions[c.Name] = c.Position
	}
	require.Equal(t, map[string]int64{"new": 1, "done": 3, "fresh": 0}, positions)
}

func TestTableMissingFromTheConfigKeepsItsRowsUntilDropped(t *testing.T) {
	config := storage.TableConfig{Name: "events", TTL: time.Minute, Cursors: []string{"lake"}}
	r := newRig(t, config)
	r.add(numbered(0, 3)...)
	r.opts.Tables = nil
	r.crash()
	r.pass(time.Hour)
	require.Nil(t, r.Table("events"))
	require.Equal(t, numbered(0, 3), r.rows())

	require.ErrorIs(t, r.events().Drop(false), storage.ErrUndelivered)
	require.NoError(t, r.events().Drop(true))
	r.crash()
	require.Empty(t, r.AllStored())
	require.Empty(t, r.files("tables"))
}

func TestPositionAtMissesNoLaterRow(t *testing.T) {
	r := newRig(t, events)
	start := r.clock.Now()
	for n := range 10 {
		r.add(row{})
		if r.pass(time.Minute); n == 4 {
			r.seal()
		}
	}
	for n := range int64(10) {
		require.Contains(t, []int64{n - 1, n}, r.events().PositionAt(start.Add(time.Duration(n)*time.Minute)))
	}
	require.EqualValues(t, 10, r.events().PositionAt(r.clock.Now()))
}

func TestOneWriteUnderAWrongClockDoesNotStopExpiry(t *testing.T) {
	r := newRig(t, storage.TableConfig{Name: "events", TTL: time.Minute})
	r.pass(1000 * time.Hour)
	r.add(row{})
	r.pass(-1000 * time.Hour)
	r.add(row{})
	r.pass(59 * time.Second)
	require.Len(t, r.rows(), 2)
	r.pass(2 * time.Second)
	require.Empty(t, r.rows())
}
