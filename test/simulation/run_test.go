package simulation

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// run is one simulation.
type run struct {
	t     require.TestingT
	steps int
	// chooseFault says what goes wrong next. It is asked at the start of each life and then now and again.
	chooseFault func(*rand.Rand) faults
	// onCall, if set, says whether each call to the disk or the lake fails, until the faults are over.
	onCall func() bool
	// These two break the node on purpose, to show that the checks notice.
	skipSync    string
	cursorEarly bool

	model
	rng   *rand.Rand
	clock *storage.ManualClock
	world *world
	node  *node

	undrained bool // the last delivery failed, and may have staged rows that it could not save
}

func randomFault(rng *rand.Rand) faults {
	at := 1 + rng.IntN(120)
	f := []faults{{cutAt: at}, {cutAt: at}, {failAt: at}, {failAt: at, failOp: "sync"}, {lowSpace: true}, {noSpace: true}, {}}[rng.IntN(7)]
	f.lakeTrouble = rng.IntN(2) == 0
	return f
}

func (r *run) simulate(seed uint64) {
	r.model = model{rows: map[int64]string{}, erased: map[int64]bool{}}
	r.rng, r.clock = rand.New(rand.NewPCG(seed, 1)), storage.NewManualClock(time.Date(2031, 3, 4, 5, 6, 7, 0, time.UTC))
	r.world = newWorld(vfs.NewMem(), &lake{files: map[string]lakeFile{}}, seed, r.skipSync)
	defer r.stop()
	r.restart()
	steps := []func(){r.ingest, r.ingest, r.ingest, r.ingest, r.query, r.query, r.seal, r.merge, r.deliver, r.deliver, r.moveClock, r.erase, r.disturb, r.disturb}
	for range r.steps {
		if steps[r.rng.IntN(len(steps))](); r.world.dead() || r.node.store.Err() != nil {
			r.restart()
		}
	}

	// With the faults over, everything must arrive.
	r.chooseFault, r.onCall = func(*rand.Rand) faults { return faults{} }, nil
	r.restart()
	r.ingest()
	require.Empty(r.t, r.unacknowledged())
	r.query()
	require.NoError(r.t, r.node.delivery.Drain(context.Background()))
	r.checkLake(r.t, r.world.lake, true)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		idle, err := r.node.state.Idle(context.Background())
		require.NoError(r.t, err)
		if idle {
			break
		}
		require.True(r.t, time.Now().Before(deadline), "state does not catch up: %+v", r.node.state.Tables()[0].Status())
	}
	r.checkState(r.t, r.node)
}

func (r *run) stop() {
	if r.node != nil {
		r.allow(r.node.stop())
	}
}

// restart starts the node again, as often as faults during its recovery make it take.
func (r *run) restart() {
	for {
		r.stop()
		r.world = newWorld(r.world.disk(), r.world.lake, r.rng.Uint64(), r.skipSync)
		r.world.onCall = r.onCall
		r.world.set(r.chooseFault(r.rng))
		var err error
		r.node, err = startNode(r.world, r.clock, shared{})
		if r.allow(err); err == nil && !r.world.dead() {
			return
		}
	}
}

// allow fails on any error that no fault explains.
func (r *run) allow(err error) {
	if !expected(err) {
		require.NoError(r.t, err)
	}
}

func (r *run) disturb() {
	switch r.rng.IntN(6) {
	case 0:
		r.world.kill()
	case 1:
		r.restart()
	default:
		r.world.set(r.chooseFault(r.rng))
	}
}

func (r *run) unacknowledged() (pending []*request) {
	for _, q := range r.requests {
		if !q.acked {
			pending = append(pending, q)
		}
	}
	return pending
}

// ingest sends several users' requests at once: those that are owed an answer, or else new ones. One is sent twice.
func (r *run) ingest() {
	pending := r.unacknowledged()
	if len(pending) == 0 {
		for _, user := range r.rng.Perm(5)[:1+r.rng.IntN(3)] {
			pending = append(pending, r.newRequest(r.rng, fmt.Sprint("user", user)))
		}
	}
	pending = append(pending, pending[0])
	errs := make([]error, len(pending))
	var clients sync.WaitGroup
	for i, q := range pending {
		clients.Go(func() {
			_, errs[i] = r.node.pipeline.Write(context.Background(), ingress.Request{
				Tables: []string{"events"}, Batch: column.FromRows(q.rows...), Marks: []storage.Mark{{Key: q.key, To: 1, Keep: 10 * time.Minute}},
			})
			if r.world.dead() {
				errs[i] = errInjected
			}
		})
	}
	clients.Wait()
	for i, q := range pending {
		if r.allow(errs[i]); errs[i] == nil {
			q.acked, q.latest = true, r.clock.Now()
		}
	}
}

// query reads splits as an engine does, and lets the memtable be sealed and segments be merged under them.
func (r *run) query() {
	tidy := r.node.store.Maintain() == nil
	snapshot, event := r.node.events.Snapshot(), []string{"", "e1"}[r.rng.IntN(2)]
	scan := storage.Scan{From: snapshot.From, To: snapshot.To, Columns: snapshot.Schema}
	if event != "" {
		scan.Filter = column.Filter{{Column: "event", Type: column.String, Ranges: []column.Range{column.Point(column.Scalar{Bytes: []byte(event)})}}}
	}
	splits := r.node.events.Plan(scan)
	if r.rng.IntN(2) == 0 {
		r.seal()
	}
	var rows []column.Row
	for _, split := range splits {
		first, rest, err := firstRow(r.node.events, split)
		if r.allow(err); err != nil {
			return
		}
		r.allow(r.node.store.Merge())
		more, err := storagetest.Read(r.node.events, rest)
		if r.allow(err); err != nil {
			return
		}
		rows = slices.Concat(rows, first, more)
	}
	r.checkQuery(r.t, rows, event, r.clock.Now(), tidy)
}

// firstRow reads at most one row of a split, and returns the rest of the split.
func firstRow(table *storage.Table, split storage.Scan) ([]column.Row, storage.Scan, error) {
	scanner := table.Scan(split)
	defer scanner.Close()
	b, err := scanner.Next()
	if errors.Is(err, io.EOF) {
		return nil, scanner.Rest(0), nil
	} else if err != nil {
		return nil, split, err
	}
	used := min(b.Rows, 1)
	return b.Slice(0, used).ToRows(), scanner.Rest(used), nil
}

// merge makes a run of small segments and lets it grow old enough, so that it is merged now or during a query.
func (r *run) merge() {
	for range 4 {
		r.ingest()
		r.seal()
	}
	r.advance(time.Minute)
	if r.rng.IntN(2) == 0 {
		r.query()
	}
	r.allow(r.node.store.Merge())
}

func (r *run) seal() { r.allow(r.node.store.Flush()) }

func (r *run) deliver() {
	if r.cursorEarly && r.rng.IntN(4) == 0 {
		r.allow(r.node.events.Cursor("lake").Save(r.node.events.Snapshot().To, nil))
	}
	err := r.node.delivery.Drain(context.Background())
	r.allow(err)
	r.undrained = err != nil
	r.checkLake(r.t, r.world.lake, false)
}

func (r *run) moveClock() {
	r.advance([]time.Duration{time.Second, 40 * time.Second, 4 * time.Minute, 25 * time.Minute, -3 * time.Minute}[r.rng.IntN(17)/4])
}

// advance leaves a client its ten minutes in which to retry.
func (r *run) advance(d time.Duration) {
	if len(r.unacknowledged()) > 0 {
		d = time.Second
	}
	r.clock.Advance(d)
	r.wentBack = r.wentBack || d < 0
	for _, q := range r.requests {
		q.age += max(d, 0)
	}
	r.allow(r.node.store.Maintain())
}
