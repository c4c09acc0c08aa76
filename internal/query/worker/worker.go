// Package worker is the process in which DuckDB runs. Whatever a statement does to it, the server only loses a child.
//
// A worker is the server's own program, started with Variable set. It parses and checks each statement, asks the
// server for the tables that it names, reads their segment files itself, and gets all other rows from the server.
package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"

	"github.com/landlock-lsm/go-landlock/landlock"

	"github.com/hotfootdb/hotfoot/internal/query/duck"
	"github.com/hotfootdb/hotfoot/internal/query/sqltext"
	"github.com/hotfootdb/hotfoot/storage"
)

// Taking over here, and not in main, lets any program that links the engine be its own worker, tests included.
func init() {
	if setup := os.Getenv(Variable); setup != "" {
		if err := serve(setup); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		syscall.Exit(0) // without running C's exit handlers under DuckDB's threads
	}
}

// goBytes is room for Go's heap beside the cache: the batches of running scans, and garbage.
const goBytes = 96 << 20

// serve answers the server until its socket closes, as it does however the server ends.
func serve(encoded string) error {
	var setup Setup
	if err := json.Unmarshal([]byte(encoded), &setup); err != nil {
		return err
	}
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP) // statements go on while the server drains
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(setup.CacheBytes + goBytes)
	calls, err := net.FileConn(os.NewFile(callsFromServer, "calls"))
	if err != nil {
		return err
	}
	host, err := net.FileConn(os.NewFile(callsToServer, "host"))
	if err != nil {
		return err
	}
	w := &Worker{host: rpc.NewClient(host), cache: storage.NewCache(setup.CacheBytes), sessions: map[uint64]*session{}}
	if w.db, err = duck.Open(duck.Options{MemoryBytes: setup.WorkBytes, Threads: setup.Threads, SpillDir: setup.SpillDir}); err != nil {
		return fmt.Errorf("starting DuckDB: %w", err)
	}
	if err := confine(setup); err != nil {
		return fmt.Errorf("confining the process: %w", err)
	}
	server := rpc.NewServer()
	if err := server.Register(w); err != nil {
		return err
	}
	orphaned := make(chan struct{})
	go server.ServeCodec(newCodec(watchedConn{calls, sync.OnceFunc(func() { close(orphaned) })})) // which would wait for running calls
	<-orphaned
	return nil
}

type watchedConn struct {
	net.Conn
	ended func()
}

func (c watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		c.ended()
	}
	return n, err
}

// niceness gives each of the server's threads nine times the share of a busy core that one of the worker's gets.
// The worker has a thread for each statement, so with less, a wall of dashboards makes ingest fall behind.
const niceness = 10

// confine puts the process behind the server for processor time and memory. Where the kernel has Landlock, it also
// closes all other files, TCP and other processes to it, in case a statement gets past DuckDB's own locks.
func confine(setup Setup) error {
	if own, err := syscall.Getpriority(syscall.PRIO_PGRP, 0); err == nil && runtime.GOOS == "linux" {
		// Linux gives 20 less the nice value, and sets it on every thread only for a group. The worker is alone in its own.
		_ = syscall.Setpriority(syscall.PRIO_PGRP, 0, 20-own+niceness)  // a sandbox may forbid it
		_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0) // likewise
	}
	return landlock.V11.BestEffort().Restrict(
		landlock.RODirs(setup.TablesDir),
		landlock.RWDirs(setup.SpillDir),
		landlock.RODirs("/sys/devices/system/cpu", "/sys/fs/cgroup").IgnoreIfMissing(), // from which DuckDB sizes its defaults
	)
}

// Worker is what the server calls.
type Worker struct {
	db       *duck.DB
	host     *rpc.Client
	cache    *storage.Cache
	segments segments
	trees    trees
	classes  functionClasses

	mu         sync.Mutex
	sessions   map[uint64]*session
	spillBytes int64
}

// Start runs a statement up to its first rows.
func (w *Worker) Start(statement Statement, reply *Reply) error {
	statement.SQL = sqltext.PlainSpaces(statement.SQL)
	s := &session{Statement: statement, sent: statement.SQL, worker: w}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.mu.Lock()
	defer s.mu.Unlock()
	w.mu.Lock()
	w.sessions[s.ID] = s
	// Free space changes all the time. A limit that is refused, since more is on disk already, is tried again later.
	if change := s.SpillBytes - w.spillBytes; max(change, -change) > w.spillBytes/8 && w.db.LimitSpill(s.SpillBytes) == nil {
		w.spillBytes = s.SpillBytes
	}
	w.mu.Unlock()
	w.answer(s, reply, s.start(reply))
	return nil
}

// Next gives a statement's next rows.
func (w *Worker) Next(id uint64, reply *Reply) error {
	s := w.session(id)
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
	}
	if s == nil || s.result == nil {
		return errors.New("the statement has been stopped")
	}
	w.answer(s, reply, s.next(reply))
	return nil
}

// Stop ends a statement, if the worker has it, and returns once it has stopped working.
func (w *Worker) Stop(id uint64, work *Work) error {
	if s := w.session(id); s != nil {
		s.cancel()
		s.mu.Lock()
		defer s.mu.Unlock()
		w.forget(s)
		*work = s.takeWork()
	}
	return nil
}

// Progress reports the work of a statement that may be in the middle of a call.
func (w *Worker) Progress(id uint64, work *Work) error {
	if s := w.session(id); s != nil {
		*work = s.takeWork()
	}
	return nil
}

func (w *Worker) session(id uint64) *session {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.sessions[id]
}

func (w *Worker) answer(s *session, reply *Reply, err error) {
	if err != nil {
		*reply = Reply{Done: true, Failure: s.explain(err)}
		if reply.Failure.Memory {
			w.db.DropPlans()
		}
	}
	if reply.Done {
		w.forget(s)
	}
	reply.Work = s.takeWork()
}

func (w *Worker) forget(s *session) {
	s.close()
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.sessions, s.ID)
}

// errServer stands for the error of a call to the server, which keeps the real one.
var errServer = errors.New("the server refused")

func (w *Worker) ask(method string, args, reply any) error {
	if err := w.host.Call("Host."+method, args, reply); err != nil {
		return fmt.Errorf("%w: %w", errServer, err)
	}
	return nil
}
