package engine_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/query"
	"github.com/hotfootdb/hotfoot/internal/query/engine"
	"github.com/hotfootdb/hotfoot/internal/table"
)

// gate is a table of one row, which is not read until open is closed.
type gate struct {
	table.Table
	reached chan struct{}
	open    chan struct{}
}

func (g *gate) Freeze(context.Context) (table.Table, func(), error) { return g, func() {}, nil }

func (g *gate) Read(ctx context.Context, q table.Query, part, rest []byte) (table.Reader, error) {
	g.reached <- struct{}{}
	select {
	case <-g.open:
		return g.Table.Read(ctx, q, part, rest)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// gatedEngine has the tables gate and t, whose n is 1.
func gatedEngine(t *testing.T, memoryBytes int64) (*engine.Engine, *gate) {
	one := fixed(column.Row{"n": int64(1)})
	g := &gate{Table: one, reached: make(chan struct{}, 100), open: make(chan struct{})}
	o := options(t, nil, map[string]table.Table{"gate": g, "t": one})
	o.MemoryBytes = memoryBytes
	return start(t, o), g
}

// beside runs some trouble while one statement has yet to send a row and another has sent some. The first must succeed.
func beside(t *testing.T, e *engine.Engine, g *gate, trouble func()) (streamed error) {
	streaming, err := e.Query(t.Context(), query.Request{SQL: "from range(10000000)", Allow: allow})
	require.NoError(t, err)
	defer streaming.Close()
	var innocent sync.WaitGroup
	innocent.Go(func() {
		_, rows, err := try(t.Context(), e, "from gate")
		assert.NoError(t, err)
		assert.Equal(t, []string{"1"}, rows)
	})
	<-g.reached
	go func() { <-g.reached; close(g.open) }() // when it is run again
	trouble()
	innocent.Wait()
	require.Equal(t, []string{"1"}, run(t, e, "from t"))
	_, err = drain(streaming)
	return err
}

func TestACrashFailsOnlyItsCauseAndThoseThatHaveSentRows(t *testing.T) {
	e, g := gatedEngine(t, 256<<20)
	streamed := beside(t, e, g, func() {
		err := fail(t, e, `select json_extract('{"a":1}', '$' || repeat('.**', 200000))`)
		require.Equal(t, query.Failed, err.Kind)
		require.ErrorContains(t, err, "the SQL process crashed")
	})
	require.ErrorContains(t, streamed, "the SQL process crashed")
	require.NotErrorIs(t, streamed, io.EOF)
}

func TestAStatementThatIsRunAgainDoesNotWaitForALongOne(t *testing.T) {
	t.Parallel()
	e, g := gatedEngine(t, 256<<20)
	var both sync.WaitGroup
	for range 2 {
		both.Go(func() {
			_, rows, err := try(t.Context(), e, "from gate")
			assert.NoError(t, err)
			assert.Equal(t, []string{"1"}, rows)
		})
		<-g.reached
	}
	pid, err := strconv.Atoi(filepath.Base(workerOf(t, e)))
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	for range 2 { // one stays in a worker of its own
		select {
		case <-g.reached:
		case <-time.After(time.Minute):
			t.Error("a statement was not run again")
		}
	}
	close(g.open)
	both.Wait()
}

func TestAStatementThatHeedsNoInterruptLosesItsProcess(t *testing.T) {
	t.Parallel()
	e, g := gatedEngine(t, 256<<20)
	streamed := beside(t, e, g, func() {
		stuck := workerOf(t, e)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func(before int) { // until it is well into its one long step
			for ; ticks(stuck) < before+20 && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			}
			cancel()
		}(ticks(stuck))
		_, _, err := try(ctx, e, "select levenshtein(repeat('x', n * 1000000), repeat('y', 1000000)) from t")
		require.ErrorIs(t, err, context.Canceled)
		require.Eventually(t, func() bool { return ticks(stuck) == 0 }, time.Minute, 10*time.Millisecond, "the core is free")
	})
	require.ErrorContains(t, streamed, "restarted to stop another statement")
}

func TestAnOverrunOfMemoryIsAnError(t *testing.T) {
	t.Parallel()
	e, g := gatedEngine(t, 32<<20)
	overrun := func(sql string) {
		err := fail(t, e, sql)
		require.Equal(t, query.Exhausted, err.Kind, sql)
		require.ErrorContains(t, err, "memory limit", sql)
	}
	require.ErrorContains(t, beside(t, e, g, func() { overrun("select len(repeat(repeat('x', 1000), n * 2000000)) from t") }), "memory limit")
	overrun("select len(list(range)) from range(100000000)")
}

func TestLargeWorkSpillsWithinTheRoomOnDisk(t *testing.T) {
	t.Parallel()
	const large = "select count(distinct repeat('x', 200) || range) from range(400000)"
	o := options(t, nil, nil)
	o.MemoryBytes = 64 << 20
	e := start(t, o)
	var all sync.WaitGroup
	for range 3 { // which do not fit together
		all.Go(func() {
			_, rows, err := try(t.Context(), e, large)
			assert.NoError(t, err)
			assert.Equal(t, []string{"400000"}, rows)
		})
	}
	all.Wait()
	e.Close()
	left, err := os.ReadDir(o.SpillDir)
	require.NoError(t, err)
	require.Empty(t, left)

	o.Room = func() int64 { return 1 << 20 }
	full := fail(t, start(t, o), large)
	require.Equal(t, query.Exhausted, full.Kind)
	require.ErrorContains(t, full, "disk")
}

// workerOf returns the folder in /proc of an engine's one worker.
func workerOf(t *testing.T, e *engine.Engine) string {
	all, err := filepath.Glob("/proc/[0-9]*")
	require.NoError(t, err)
	i := slices.IndexFunc(all, func(dir string) bool {
		stat := statOf(dir)
		if len(stat) == 0 || stat[1] != strconv.Itoa(os.Getpid()) {
			return false
		}
		environment, _ := os.ReadFile(dir + "/environ")
		return strings.Contains(string(environment), e.SpillDir)
	})
	require.GreaterOrEqual(t, i, 0)
	return all[i]
}

// statOf returns the fields of a process's or thread's stat, from its state on.
func statOf(dir string) []string {
	text, _ := os.ReadFile(dir + "/stat")
	_, fields, _ := strings.Cut(string(text), ") ")
	return strings.Fields(fields)
}

// ticks returns the hundredths of a second for which a process has computed, or zero if it has gone.
func ticks(dir string) (n int) {
	if stat := statOf(dir); len(stat) > 0 {
		n, _ = strconv.Atoi(stat[11])
	}
	return n
}

func TestTheWorkerHasNoSecretsAndYieldsToTheServer(t *testing.T) {
	t.Setenv("AWS_SECRET_ACCESS_KEY", "swordfish")
	e := newEngine(t, nil)
	run(t, e, "select 1")
	dir := workerOf(t, e)
	environment, err := os.ReadFile(dir + "/environ")
	require.NoError(t, err)
	require.NotContains(t, string(environment), "swordfish")
	threads, err := filepath.Glob(dir + "/task/*")
	require.NoError(t, err)
	own, _ := strconv.Atoi(statOf("/proc/self")[16])
	for _, thread := range threads {
		require.Equal(t, strconv.Itoa(min(own+10, 19)), statOf(thread)[16], "the nice value")
	}
}

func TestWideRowsCrossInSmallReplies(t *testing.T) {
	rows, err := newEngine(t, nil).Query(t.Context(), query.Request{SQL: "select repeat('x', 100000) || range from range(300)", Allow: allow})
	require.NoError(t, err)
	defer rows.Close()
	for n := 0; n < 300; {
		batch, err := rows.Next()
		require.NoError(t, err)
		require.Less(t, batch.NumRows(), int64(100))
		for i := range int(batch.NumRows()) {
			require.Equal(t, strconv.Itoa(n), batch.Column(0).ValueStr(i)[100000:])
			n++
		}
		batch.Release()
	}
	_, err = rows.Next()
	require.Equal(t, io.EOF, err)
}

func TestARowPastTheLimitIsRefused(t *testing.T) {
	e := newEngine(t, nil)
	name := strings.Repeat("k", 100_000) // Arrow has it once, and JSON for each item
	_, _, err := try(t.Context(), e, fmt.Sprintf("select [{%s: i} for i in range(1000)]", name))
	require.ErrorIs(t, err, query.ErrRowTooLarge)
	require.EqualError(t, fail(t, e, "select repeat(repeat('x', 1000), 70000)"), query.ErrRowTooLarge.Error())
}

func TestAnErrorQuotesOnlyTheStartOfALongValue(t *testing.T) {
	err := fail(t, newEngine(t, nil), "select error(repeat('é', 100000))")
	require.Regexp(t, "é…$", err.Error())
	require.Less(t, len(err.Error()), 20_000)
}
