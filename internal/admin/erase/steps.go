package erase

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/storage"
)

// step is a stage of a job. It may be run any number of times.
type step struct {
	name string
	run  func(context.Context, *Eraser, *Count) error
}

// steps are in this order so that no row can reach a place that has been cleared. Once the stores have none of the rows, only
// rounds that have already read them can pass them on. A saved job names its step, so a name never changes.
var steps = []step{
	{"clearing the nodes", onLogs(clearStore)},
	{"delivering planned rounds to Iceberg", onLogs(awaitLakes)},
	{"clearing Iceberg", clearLakes},
	{"waiting for other sinks and state", onLogs(awaitAll)}, // later, so that one which is down does not keep rows in the lake
	{"clearing caches", func(ctx context.Context, e *Eraser, c *Count) error {
		if _, err := each(ctx, e.forgetOp, struct{}{}); err != nil {
			return err
		}
		return onLogs(purge)(ctx, e, c) // last, since a statement's snapshot would keep what it can read
	}},
}

// order asks a log for its part of a step. With no Action it only shows that the log is up.
type order struct {
	Action string
	Count  *Count
}

const (
	checkLayout = "check"
	clearStore  = "store"
	awaitLakes  = "lakes"
	awaitAll    = "all"
	purge       = "purge"
)

// waiting is the error of a step that nothing is wrong with, and that is not yet done.
type waiting string

func (w waiting) Error() string { return string(w) }

func onLogs(action string) func(context.Context, *Eraser, *Count) error {
	return func(ctx context.Context, e *Eraser, c *Count) error {
		answers, err := each(ctx, e.stepOp, order{action, c})
		for _, a := range answers {
			if a.Value != "" {
				return waiting(fmt.Sprintf("%s: %s", a.Node, a.Value))
			}
		}
		return err
	}
}

// obey does this log's part of a step, or says what it waits for.
func (e *Eraser) obey(ctx context.Context, o order) (wait string, _ error) {
	if o.Action == "" {
		return "", nil
	}
	c := o.Count
	t, bound := e.Store.Stored(c.Table), c.Logs[e.Store.ID()]
	if t == nil {
		return "", nil
	}
	switch o.Action {
	case checkLayout:
		if bound.Layout != 0 && bound.Layout != t.Layout() || bound.To > t.Snapshot().To {
			return "", status.Errorf(codes.FailedPrecondition, "table %s has had rows deleted or columns changed since the count: run the command again", c.Table)
		}
		return "", nil
	case purge:
		e.Catalog.Purge()
		return "", e.State.PurgeParked(ctx, c.Table)
	case clearStore:
		found, _, err := e.matchStored(ctx, c, t, bound.To)
		if err == nil {
			_, err = t.Delete(ctx, found)
		}
		if err != nil {
			return "", err
		}
	default:
		if wait = e.behind(t, bound.To, o.Action == awaitLakes); wait != "" {
			return wait, nil
		}
	}
	// Whatever has just been waited for may have set some of the rows aside.
	if err := e.clearRejected(ctx, c); err != nil || o.Action == awaitLakes {
		return "", err
	}
	err := e.clearParked(ctx, c)
	if err != nil && o.Action == clearStore { // a state store that is down must not keep rows in the lake, and awaitAll tries again
		return "", ctx.Err()
	}
	return "", err
}

// behind says which of a table's followers may still have rows from before a position in hand.
func (e *Eraser) behind(t *storage.Table, position int64, onlyLakes bool) string {
	var behind []string
	for _, d := range e.deliveries(t.Name()) {
		if (d.Lake() != nil || !onlyLakes) && !d.Reach(position) {
			s := d.Status()
			if s.Name = "sink " + s.Name + " has rows to deliver first"; s.LastError != "" {
				s.Name += ", and is failing: " + s.LastError
			}
			behind = append(behind, s.Name)
		}
	}
	cfg := e.Config()
	for _, name := range cfg.Followers(t.Name()) {
		cursor := t.Cursor(state.CursorName(name))
		if !onlyLakes && cfg.Rollups[name] == nil && cursor != nil && cursor.Position() < position {
			behind = append(behind, "state table "+name+" has events to handle first")
		}
	}
	return strings.Join(behind, "; ")
}

// clearLakes is done by one log for all, so that each file is written once.
func clearLakes(ctx context.Context, e *Eraser, c *Count) (failed error) {
	for _, sink := range e.lakes(c.Table) {
		failed = errors.Join(failed, e.clearLake(ctx, c, sink))
	}
	return failed
}

func (e *Eraser) clearLake(ctx context.Context, c *Count, sink string) error {
	rows, version, err := e.Catalog.Lake(ctx, c.Table, sink)
	if err != nil || version == nil {
		return err
	}
	found, err := e.matchLake(ctx, c, sink, rows, version, func(log string) int64 { return c.Logs[log].To })
	if err != nil {
		return err
	}
	for _, d := range e.deliveries(c.Table) {
		if d.Status().Name == sink && d.Lake() != nil {
			_, err := d.Lake().Delete(ctx, found)
			return err
		}
	}
	return fmt.Errorf("sink %s is not running", sink)
}
