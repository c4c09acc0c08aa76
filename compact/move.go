package compact

import (
	"context"
	"errors"
	"fmt"
)

// ErrBadMove is wrapped by the refusal of a move, which then changes nothing.
var ErrBadMove = errors.New("cannot move the cursor")

// SkipPart gives up the file or chunk that the sink is stuck on, and returns how many rows it had.
func (d *Delivery) SkipPart(ctx context.Context) (rows int, err error) {
	err = d.interrupt(ctx, func() error {
		if len(d.plan.Parts) == 0 {
			return fmt.Errorf("%w: no file or chunk is waiting; to skip rows, give a position", ErrBadMove)
		}
		rest := d.plan
		rows, rest.Parts, rest.State = rest.Parts[0].Rows, rest.Parts[1:], nil
		return d.save(rest)
	})
	return rows, err
}

// Skip gives up the undelivered rows before a position.
func (d *Delivery) Skip(ctx context.Context, to int64) error {
	return d.interrupt(ctx, func() error {
		least := d.cursor.Position()
		if len(d.plan.Parts) > 0 {
			least = d.plan.To // some of the round may have arrived, and would arrive again
		}
		if d.sink.Lake != nil {
			return d.skipInLake(to, least, d.table.Snapshot().To)
		}
		return d.move(to, least, d.table.Snapshot().To)
	})
}

// Rewind delivers the rows from a position again. A round in progress is forgotten.
func (d *Delivery) Rewind(ctx context.Context, to int64) error {
	if d.sink.Lake != nil {
		return fmt.Errorf("%w: an Iceberg table takes each position once, and history depends on that; to fill another table, add a sink", ErrBadMove)
	}
	return d.interrupt(ctx, func() error {
		if len(d.plan.Parts) > 0 && d.plan.To == d.position {
			return fmt.Errorf("%w: replayed rows are waiting, and would be lost; skip gives them up", ErrBadMove)
		}
		return d.move(to, d.table.Snapshot().Oldest, d.cursor.Position())
	})
}

func (d *Delivery) move(to, least, most int64) error {
	if to < least || to > most {
		return fmt.Errorf("%w: position %d is not between %d and %d", ErrBadMove, to, least, most)
	}
	return d.save(plan{To: to})
}

// interruptible returns a context that a move ends.
func (d *Delivery) interruptible(ctx context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancel(ctx)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.cancel = cancel; d.waiting > 0 {
		cancel()
	}
	return ctx, cancel
}

// interrupt ends the attempt in progress, runs change in its place, and has Run go on at once.
func (d *Delivery) interrupt(ctx context.Context, change func() error) error {
	d.mu.Lock()
	d.waiting++
	if d.cancel != nil {
		d.cancel()
	}
	d.mu.Unlock()
	defer func() {
		d.mu.Lock()
		d.waiting--
		d.mu.Unlock()
		select {
		case d.wake <- struct{}{}:
		default:
		}
	}()
	if err := d.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.turn.Release(1)
	if err := d.settle(); err != nil {
		return err
	}
	return change()
}
