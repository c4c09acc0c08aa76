package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/compact"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/internal/format"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/bucketlog"
	"github.com/hotfootdb/hotfoot/storage/bucketlog/buckettest"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

func TestNothingIsLostOrDoubledAcrossTakeovers(t *testing.T) {
	const icebergOneIn = 20 // it writes real files, which costs many times what the rest does
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			f := &failover{t: t}
			if seed%icebergOneIn == 1 {
				f.warehouse = t.TempDir()
			}
			f.simulate(seed)
		})
	}
}

func TestSimulationNoticesAnOwnerThatDoesNotReadTheHead(t *testing.T) {
	var v verdict
	for seed := uint64(0); v.message == ""; seed++ {
		require.Less(t, seed, uint64(300), "no seed noticed")
		var run sync.WaitGroup
		run.Go(func() { (&failover{t: &v, unfenced: true}).simulate(seed) })
		run.Wait()
	}
	t.Log(v.message)
}

const machines = 3

// failover is three machines, and a log for each in one bucket. Any of them may take any log at any time, whether
// or not its owner is alive, since safety must not rest on judging that. A former owner goes on until it finds out.
//
// Work runs in the background, because a paused process cannot finish it, and hands its findings to the one goroutine that has the model.
type failover struct {
	t         require.TestingT
	warehouse string // of an Iceberg sink, if there is one
	unfenced  bool

	model
	rng       *rand.Rand
	clock     *storage.ManualClock
	bucket    *buckettest.Bucket
	lake      *lake
	documents kv.Store
	logs      [machines]string
	processes [machines]*process
	seats     [machines][machines]*seat // by machine and log
	clients   [2 * machines]*client
	seen      map[int64]bool // by any query

	working  int
	findings chan func()
	late     sync.WaitGroup
}

// seat is a process's hold on a log.
type seat struct {
	node *node // nil unless it is open
	busy bool  // it is being opened or closed
}

// client sends one user's requests to one log, each until it is acknowledged or is known not to be stored.
type client struct {
	request  *request
	attempts int  // that have yet to be answered
	inDoubt  bool // one has ended with its outcome unknown
}

func (f *failover) simulate(seed uint64) {
	f.model, f.seen, f.findings = model{rows: map[int64]string{}}, map[int64]bool{}, make(chan func(), 1000)
	f.rng, f.clock = rand.New(rand.NewPCG(seed, 3)), storage.NewManualClock(time.Date(2031, 3, 4, 5, 6, 7, 0, time.UTC))
	f.bucket, f.lake = buckettest.New(), &lake{files: map[string]lakeFile{}}
	var err error
	f.documents, err = kv.OpenPebble(vfs.NewMem(), stateDir, slog.New(slog.DiscardHandler))
	require.NoError(f.t, err)
	defer f.stop()
	for m := range machines {
		f.boot(m, vfs.NewMem())
	}
	for i := range f.clients {
		f.clients[i] = &client{}
	}
	f.openAll(func(int) *bucketlog.Head { return nil })

	steps := []func(){f.send, f.send, f.send, f.send, f.query, f.deliver, f.deliver, f.upkeep, f.takeOver, f.disturb, f.disturb}
	for range 50 {
		steps[f.rng.IntN(len(steps))]()
		f.tick([]time.Duration{0, 100 * time.Millisecond, 300 * time.Millisecond, 2 * time.Second}[f.rng.IntN(4)])
	}

	// With the faults over, the logs go to empty disks while their owners still run, and everything must arrive.
	for _, p := range f.processes {
		p.pause(false)
		p.connect(sound)
		p.set(faults{})
	}
	f.finish()
	former := f.nodes()
	defer func() {
		for _, n := range former {
			f.close(n)
		}
	}()
	for m := range machines {
		f.boot(m, vfs.NewMem())
	}
	f.openAll(f.head)
	f.checkAll()
}

func (f *failover) boot(m int, disk *vfs.Mem) {
	f.processes[m] = &process{
		world: newWorld(disk, f.lake, f.rng.Uint64(), ""), clock: f.clock, late: &f.late,
		skew: time.Duration(f.rng.IntN(20)-10) * time.Minute, rng: rand.New(rand.NewPCG(f.rng.Uint64(), 4)),
	}
	for log := range machines {
		f.seats[m][log] = &seat{}
	}
}

// background starts some work, which returns what is then to be done with the model.
func (f *failover) background(work func() (then func())) {
	f.working++
	go func() { f.findings <- work() }()
}

// tick lets time pass and other goroutines run.
func (f *failover) tick(d time.Duration) {
	f.clock.Advance(d)
	for time.Sleep(100 * time.Microsecond); len(f.findings) > 0; {
		f.working--
		if then := <-f.findings; then != nil {
			then()
		}
	}
}

// finish waits for all work. Time passes ever more slowly, in case it is the machine that the work waits for.
func (f *failover) finish() {
	for began, ticks := time.Now(), 0; f.working > 0; ticks++ {
		if time.Since(began) > 2*time.Minute {
			require.Fail(f.t, "some work does not end")
			return
		}
		time.Sleep(min(time.Duration(ticks)*100*time.Microsecond, 20*time.Millisecond))
		f.tick(250 * time.Millisecond)
	}
}

func (f *failover) stop() {
	for _, p := range f.processes {
		p.pause(false)
	}
	// After a check has failed, the findings are dropped, but not the nodes that they open.
	f.t = ignored{}
	for f.finish(); len(f.nodes()) > 0; f.finish() {
		for m := range machines {
			f.kill(m)
		}
	}
	f.clock.Advance(time.Minute)
	f.late.Wait()
	_ = f.documents.Close() // the checks are over
}

type ignored struct{}

func (ignored) Errorf(string, ...any) {}
func (ignored) FailNow()              {}

func (f *failover) nodes() (all []*node) {
	for m := range machines {
		for _, s := range f.seats[m] {
			if s.node != nil {
				all = append(all, s.node)
			}
		}
	}
	return all
}

func (f *failover) head(log int) *bucketlog.Head {
	head, err := bucketlog.ReadHead(context.Background(), f.bucket, f.logs[log])
	require.NoError(f.t, err)
	return &head
}

// open has a machine close what it has of a log, and open the log with an order to take it, or with none.
func (f *failover) open(m, log int, take *bucketlog.Head) {
	p, s := f.processes[m], f.seats[m][log]
	if s.busy {
		return
	}
	parts := shared{files: gatedFiles{store{p.world}, p}, documents: gatedDocuments{f.documents, p}}
	parts.Options = storage.Options{Dir: fmt.Sprint(dataDir, log), Bucket: f.bucket.Through(p.request), Owner: fmt.Sprint(m), Take: take}
	if f.unfenced {
		parts.Bucket = &unfenced{Bucket: parts.Bucket}
	}
	if f.warehouse != "" {
		parts.lake = f.openLake(func() time.Time { _ = p.gate(); return p.Now() }) // a commit reads the clock
	}
	old := s.node
	s.node, s.busy = nil, true
	f.background(func() func() {
		if old != nil {
			_ = old.stop() // it may have been deposed or cut off
		}
		n, err := startNode(p.world, p, parts)
		return func() {
			f.allow(p, err)
			if s.node, s.busy = n, false; n != nil && f.seats[m][log] != s { // it was killed meanwhile
				f.close(n)
			}
		}
	})
}

// openAll gives each machine its own log, which only a slow test can make it try for twice.
func (f *failover) openAll(take func(log int) *bucketlog.Head) {
	for m := range machines {
		for tries := 0; f.seats[m][m].node == nil; tries++ {
			require.Less(f.t, tries, 20, "log %d does not open", m)
			f.open(m, m, take(m))
			f.finish()
		}
		f.logs[m] = f.seats[m][m].node.store.ID()
	}
}

func (f *failover) openLake(now func() time.Time) *iceberg.Lake {
	c, err := config.Parse(fmt.Appendf(nil, "tables: {events: {compact: {iceberg: {warehouse: %q}}}}", f.warehouse))
	require.NoError(f.t, err)
	lake, err := iceberg.Open(c.Tables["events"], c.Tables["events"].Sinks()[0], now)
	require.NoError(f.t, err)
	return lake
}

func (f *failover) close(n *node) {
	f.background(func() func() {
		_ = n.stop() // it may have been deposed or cut off
		return nil
	})
}

// allow fails on an error that no fault explains.
func (f *failover) allow(p *process, err error) {
	_, deposed := errors.AsType[*bucketlog.DeposedError](err)
	explained := []error{storage.ErrUnreachable, storage.ErrFailed, storage.ErrClosed, bucketlog.ErrChanged}
	if !p.dead() && !deposed && !expected(err) && !slices.ContainsFunc(explained, func(kind error) bool { return errors.Is(err, kind) }) {
		require.NoError(f.t, err)
	}
}

// holder returns a process that believes that it has a log, or nil.
func (f *failover) holder(log int) (*process, *node) {
	for _, m := range f.rng.Perm(machines) {
		if n := f.seats[m][log].node; n != nil && (n.store.Err() == nil || f.rng.IntN(4) == 0) {
			return f.processes[m], n
		}
	}
	return nil, nil
}

// takeOver has one machine take a log, or two race for it.
func (f *failover) takeOver() {
	log := f.rng.IntN(machines)
	head := f.head(log)
	for _, m := range f.rng.Perm(machines)[:1+f.rng.IntN(2)] {
		f.open(m, log, head)
	}
}

func (f *failover) kill(m int) {
	p := f.processes[m]
	p.kill()
	p.pause(false)
	for log, s := range f.seats[m] {
		if f.seats[m][log] = (&seat{}); s.node != nil {
			f.close(s.node)
		}
	}
}

func (f *failover) disturb() {
	m := f.rng.IntN(machines)
	switch p := f.processes[m]; f.rng.IntN(10) {
	case 0, 1: // it loses its power, and perhaps its disk
		f.kill(m)
		disk := p.Crash(f.rng)
		if f.rng.IntN(2) == 0 {
			disk = vfs.NewMem()
		}
		f.boot(m, disk)
		if id, _, _ := storage.DirLog(disk, fmt.Sprint(dataDir, m)); id != "" {
			f.open(m, m, nil)
		} else {
			f.open(m, m, f.head(m))
		}
	case 2:
		p.pause(true)
	case 3:
		p.connect(cutOff)
	case 4, 5, 6:
		p.connect(flaky)
		p.set(faults{lakeTrouble: true})
	default:
		p.pause(false)
		p.connect(sound)
		p.set(faults{})
	}
}

func (f *failover) send() {
	user := f.rng.IntN(len(f.clients))
	if p, n := f.holder(user % machines); n != nil {
		f.attempt(user, p, n)
	}
}

// attempt sends a user's request, again or for the first time. An earlier attempt may still be under way.
func (f *failover) attempt(user int, p *process, n *node) {
	if f.clients[user].request == nil {
		f.clients[user].request = f.newRequest(f.rng, fmt.Sprint("user", user))
	}
	c := f.clients[user]
	q := c.request
	c.attempts++
	f.background(func() func() {
		_, err := n.pipeline.Write(context.Background(), ingress.Request{
			Tables: []string{"events"}, Batch: column.FromRows(q.rows...), Marks: []storage.Mark{{Key: q.key, To: 1, Keep: 24 * time.Hour}},
		})
		return func() {
			f.allow(p, err)
			c.attempts--
			c.inDoubt = c.inDoubt || errors.Is(err, storage.ErrFailed)
			switch {
			case f.clients[user] != c:
			case err == nil:
				q.acked, f.clients[user] = true, &client{}
			case c.attempts == 0 && !c.inDoubt: // every attempt was refused, so its rows must never appear
				f.clients[user] = &client{}
				f.requests = slices.DeleteFunc(f.requests, func(other *request) bool { return other == q })
				for _, row := range q.rows {
					f.rows[row["id"].(int64)] = "a row that was refused"
				}
			}
		}
	})
}

// query reads a log. If the reader is still its owner afterwards, it must have had all that was acknowledged before.
func (f *failover) query() {
	log := f.rng.IntN(machines)
	p, n := f.holder(log)
	if n == nil {
		return
	}
	acked := slices.DeleteFunc(slices.Clone(f.requests), func(q *request) bool { return !q.acked || f.logOf(q) != log })
	f.background(func() func() {
		rows, err := allRows(n.events)
		owner := n.store.CheckOwner(context.Background()) == nil
		return func() {
			if f.allow(p, err); err != nil {
				return
			}
			found := f.count(f.t, "a query", rows)
			for id := range found {
				f.seen[id] = true
			}
			if owner {
				(&model{requests: acked}).followed(f.t, "a query", found)
			}
		}
	})
}

func (f *failover) logOf(q *request) int { return int(q.rows[0]["user"].(string)[4]-'0') % machines }

func (f *failover) deliver() {
	f.onHolder(func(n *node) error { return n.delivery.Drain(context.Background()) })
	if f.warehouse != "" {
		f.onHolder(func(n *node) error {
			_ = n.iceberg.Drain(context.Background()) // the lake refuses a former owner in its own words
			return nil
		})
	}
}

func (f *failover) upkeep() {
	if f.rng.IntN(3) > 0 {
		f.onHolder(func(n *node) error { return n.store.Flush() })
		return
	}
	f.tick(time.Minute) // after which segments are merged, and checkpoints are due
}

func (f *failover) onHolder(work func(*node) error) {
	if p, n := f.holder(f.rng.IntN(machines)); n != nil {
		f.background(func() func() {
			err := work(n)
			return func() { f.allow(p, err) }
		})
	}
}

// succeed repeats some work until it has, since a slow test can make even a sound bucket seem unreachable.
func (f *failover) succeed(work func() error) {
	var err error
	for began := time.Now(); ; f.tick(250 * time.Millisecond) {
		f.background(func() func() {
			failure := work()
			return func() { err = failure }
		})
		if f.finish(); err == nil {
			return
		}
		require.Less(f.t, time.Since(began), time.Minute, "it keeps failing: %v", err)
		require.NotErrorIs(f.t, err, storage.ErrCorrupt)
		time.Sleep(min(time.Since(began), 20*time.Millisecond))
	}
}

func (f *failover) checkAll() {
	var owners []*node
	for m := range machines {
		owners = append(owners, f.seats[m][m].node)
	}
	for user := range f.clients {
		for f.clients[user].request != nil {
			f.attempt(user, f.processes[user%machines], owners[user%machines])
			f.finish()
		}
	}
	var rows []column.Row
	for _, n := range owners {
		some, err := allRows(n.events)
		require.NoError(f.t, err)
		rows = append(rows, some...)
	}
	found := f.count(f.t, "the last query", rows)
	f.followed(f.t, "the last query", found)
	for id := range f.seen {
		require.True(f.t, found[id], "row %d was seen by a query and is lost", id)
	}

	ctx := context.Background()
	for _, n := range owners {
		for _, d := range []*compact.Delivery{n.delivery, n.iceberg} {
			if d != nil {
				f.succeed(func() error { return d.Drain(ctx) })
			}
		}
		f.succeed(func() error {
			if idle, err := n.state.Idle(ctx); err != nil || idle {
				return err
			}
			return fmt.Errorf("state does not catch up: %+v", n.state.Tables()[0].Status())
		})
	}
	f.checkLake(f.t, f.lake, true)
	f.checkState(f.t, owners...)
	if f.warehouse != "" && len(rows) > 0 {
		f.checkIceberg(owners[0].iceberg.Lake())
	}
}

func (f *failover) checkIceberg(l *iceberg.Lake) {
	ctx, had := context.Background(), map[int64]bool{}
	v, err := l.Current(ctx)
	require.NoError(f.t, err)
	files, err := v.Files(ctx, nil)
	require.NoError(f.t, err)
	for _, file := range files {
		data := make([]byte, file.Size)
		require.NoError(f.t, l.ReadAt(ctx, file.Path, data, 0))
		_, b, err := format.ReadAll(data, format.Options{})
		require.NoError(f.t, err)
		for _, row := range b.ToRows() {
			id := row["id"].(int64)
			require.False(f.t, had[id], "the Iceberg table has row %d twice", id)
			had[id] = true
		}
	}
	f.followed(f.t, "the Iceberg table", had)
	sent := 0
	for _, q := range f.requests {
		sent += len(q.rows)
	}
	require.Len(f.t, had, sent, "the Iceberg table has rows that were refused")
}
