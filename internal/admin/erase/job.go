package erase

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/storage"
)

const (
	// cursorPrefix starts the name of the unpinned cursor whose state is a job. With no state, only its traces are left to remove.
	cursorPrefix = "delete:"
	// A step that fails or waits is run again after a pause, which doubles.
	firstPause, longestPause = 50 * time.Millisecond, 5 * time.Second
)

// The last values of Progress.Step.
const (
	Done      = "done"
	Abandoned = "abandoned" // its cursor was dropped
)

// Progress is how far a deletion has come. It does not have the condition.
type Progress struct {
	ID      string    `json:"id"`
	Node    string    `json:"node"` // the ID of the log that has the job
	Table   string    `json:"table"`
	Rows    int64     `json:"rows"` // that were counted
	Started time.Time `json:"started"`
	Step    string    `json:"step"`
	Held    string    `json:"held,omitempty"` // why the step has not ended, if it has been tried
}

// saved is the state of a job's cursor.
type saved struct {
	Count   *Count    `json:"count"`
	Started time.Time `json:"started"`
	Step    string    `json:"step"`
}

type job struct {
	table   *storage.Table
	running bool

	progress Progress
	changed  chan struct{} // closed when progress changes; nil once it no longer will
}

func (j *job) cursorName() string { return cursorPrefix + j.progress.ID }

// Busy returns an error if a store has an unfinished deletion from a table. Its condition must go on meaning what it did.
func Busy(t *storage.Table) error {
	for _, c := range t.Cursors() {
		if id, ok := strings.CutPrefix(c.Name, cursorPrefix); ok && c.Unpinned {
			return fmt.Errorf("deletion %s from table %s has yet to finish, as `hotfoot status` shows", id, t.Name())
		}
	}
	return nil
}

// load finds the jobs that the store has.
func (e *Eraser) load() {
	for _, t := range e.Store.AllStored() {
		for _, c := range t.Cursors() {
			if id, ok := strings.CutPrefix(c.Name, cursorPrefix); ok && c.Unpinned {
				s := saved{Count: &Count{}}
				_ = json.Unmarshal(t.Cursor(c.Name).State(), &s) // advance reports it
				e.add(t, id, s)
			}
		}
	}
}

func (e *Eraser) add(t *storage.Table, id string, s saved) *job {
	e.jobs[id] = &job{table: t, changed: make(chan struct{}), progress: Progress{
		ID: id, Node: e.Store.ID(), Table: t.Name(), Rows: s.Count.Rows, Started: s.Started, Step: s.Step,
	}}
	return e.jobs[id]
}

// Start saves a job that deletes what has been counted, unless a node is down. It then tells show of the job's progress,
// until that or ctx ends or the node stops. The job goes on in any case.
func (e *Eraser) Start(ctx context.Context, c *Count, show func(Progress)) error {
	t := e.Store.Table(c.Table)
	switch {
	case t == nil || e.Config().Tables[c.Table] == nil:
		return status.Errorf(codes.NotFound, "there is no event table %.100q", c.Table)
	case len(c.Logs) == 0:
		return status.Error(codes.InvalidArgument, "the rows have not been counted")
	}
	if err := e.check(ctx, c); err != nil {
		return err
	}
	if err := onLogs(checkLayout)(ctx, e, c); err != nil {
		return err
	}
	j, err := e.begin(t, c)
	if err != nil {
		return err
	}
	for {
		e.mu.Lock()
		progress, changed := j.progress, j.changed
		e.mu.Unlock()
		if show(progress); changed == nil {
			return nil
		}
		select {
		case <-changed:
		case <-e.stopped:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

func (e *Eraser) begin(t *storage.Table, c *Count) (*job, error) {
	const idLength = 10
	id, s := strings.ToLower(rand.Text()[:idLength]), saved{Count: c, Started: e.Store.Clock().Now().UTC(), Step: steps[0].name}
	cursor, err := t.UnpinnedCursor(cursorPrefix+id, t.Snapshot().To)
	if err != nil {
		return nil, err
	}
	if err = save(t, cursor, &s); err == nil {
		e.Log.Warn("an operator began a deletion", "id", id, "table", c.Table, "rows", c.Rows)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	select {
	case e.added <- struct{}{}:
	default:
	}
	return e.add(t, id, s), err // after an error, it has the cursor removed
}

// save makes s a cursor's state or, given nil, empties that.
func save(t *storage.Table, cursor *storage.Cursor, s *saved) (err error) {
	var state []byte
	if s != nil {
		state, err = json.Marshal(s)
	}
	if err != nil {
		return err
	}
	return cursor.Save(t.Snapshot().To, state)
}

// Jobs describes the unfinished deletions that this log has, oldest first.
func (e *Eraser) Jobs() (list []Progress) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, j := range e.jobs {
		list = append(list, j.progress)
	}
	slices.SortFunc(list, func(a, b Progress) int { return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID)) })
	return list
}

// Run works on the jobs until ctx ends.
func (e *Eraser) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	defer close(e.stopped)
	for {
		e.mu.Lock()
		for _, j := range e.jobs {
			if !j.running {
				j.running = true
				running.Go(func() { e.finish(ctx, j) })
			}
		}
		e.mu.Unlock()
		select {
		case <-e.added:
		case <-ctx.Done():
			return
		}
	}
}

func (e *Eraser) finish(ctx context.Context, j *job) {
	for pause, logged := firstPause, false; ; {
		ended, err := e.advance(ctx, j)
		switch {
		case ended:
			e.Log.Info("a deletion has ended", "id", j.progress.ID, "table", j.table.Name(), "outcome", j.progress.Step)
			return
		case ctx.Err() != nil:
			return
		case err == nil:
			pause, logged = firstPause, false
			continue
		case !logged && !errors.As(err, new(waiting)): // the error may quote the condition
			e.Log.Warn("a deletion is held up, and will be tried again; `hotfoot status` says why", "id", j.progress.ID, "table", j.table.Name())
			logged = true
		}
		e.report(j, j.progress.Step, message(err).Error())
		select {
		case <-time.After(pause):
			pause = min(2*pause, longestPause)
		case <-ctx.Done():
			return
		}
	}
}

// advance takes a job one step further.
func (e *Eraser) advance(ctx context.Context, j *job) (ended bool, _ error) {
	cursor := j.table.Cursor(j.cursorName())
	if cursor == nil || len(cursor.State()) == 0 {
		// This leaves no old copy of the cursor's state, which had the condition.
		if _, err := j.table.Delete(ctx, roaring64.New()); err != nil {
			return false, err
		}
		outcome := Abandoned
		if cursor != nil {
			if err := j.table.DropCursor(j.cursorName()); err != nil {
				return false, err
			}
			outcome = Done
		}
		e.report(j, outcome, "")
		return true, nil
	}
	var s saved
	if err := json.Unmarshal(cursor.State(), &s); err != nil {
		return false, err
	}
	i := max(slices.IndexFunc(steps, func(st step) bool { return st.name == s.Step }), 0)
	if err := steps[i].run(ctx, e, s.Count); err != nil {
		return false, err
	}
	if i+1 == len(steps) {
		return false, save(j.table, cursor, nil)
	}
	s.Step = steps[i+1].name
	if err := save(j.table, cursor, &s); err != nil {
		return false, err
	}
	e.report(j, s.Step, "")
	return false, nil
}

// report changes a job's progress. Only the goroutine that runs the job calls it, and so that one may read the progress unlocked.
func (e *Eraser) report(j *job, step, held string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if j.progress.Step == step && j.progress.Held == held {
		return
	}
	j.progress.Step, j.progress.Held = step, held
	close(j.changed)
	if j.changed = make(chan struct{}); step == Done || step == Abandoned {
		j.changed = nil
		delete(e.jobs, j.progress.ID)
	}
}
