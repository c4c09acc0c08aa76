package iceberg

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/bucket"
)

const (
	// UpkeepEvery is how often a node calls Upkeep.
	UpkeepEvery = time.Minute
	// idleUpkeep is how often a table that has not changed gets it.
	idleUpkeep = time.Hour
	// leaseTime is how long the others leave the upkeep to a node that has stopped renewing its lease.
	leaseTime = 3 * UpkeepEvery
	// A partition's files under smallFile bytes are merged once there are mergeFiles of them, or at a sweep.
	smallFile  = 16 << 20
	mergeFiles = 10
	// retentionSlack is how long past retention a row may stay in a file that has newer ones.
	retentionSlack = 24 * time.Hour
)

// lease says who does the upkeep, and how the last went. It only saves work: two at once would do no harm.
type lease struct {
	Holder   string    `json:"holder"`
	Until    time.Time `json:"until,omitzero"`
	Ended    time.Time `json:"ended,omitzero"`
	Done     time.Time `json:"done,omitzero"` // when one last ended with no error
	Snapshot int64     `json:"snapshot"`      // with which it began
	Error    string    `json:"error,omitempty"`
}

// Woken receives when there is upkeep that should not wait.
func (l *Lake) Woken() <-chan struct{} { return l.wake }

// Upkeep reads the table, for Health, and looks after it unless another node is at that or, if it is not urgent, just has been.
func (l *Lake) Upkeep(ctx context.Context, urgent bool) error {
	v, err := l.Current(ctx)
	if errors.Is(err, ErrNoTable) || err == nil && (l.NoUpkeep || v.RolledBack) {
		return nil
	} else if err != nil {
		return err
	}
	uri, held := v.folder("metadata")+"/hotfoot-upkeep"+noteSuffix, lease{}
	old, err := l.store.get(ctx, uri)
	if err != nil && !errors.Is(err, bucket.ErrNotFound) {
		return err
	}
	_ = json.Unmarshal(old, &held) // one that is absent or damaged is free
	l.upkept.Store(new(held))
	since, wait := l.now().Sub(held.Ended).Abs(), UpkeepEvery*3/4
	if held.Snapshot == v.Snapshot && held.Error == "" && !v.sweepDue() {
		wait = idleUpkeep
	}
	if left := held.Until.Sub(l.now()); left > 0 && left <= 2*leaseTime || since < wait && !urgent {
		return nil
	}
	save := func(ctx context.Context, until time.Time) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		held.Until = until
		next, _ := json.Marshal(held) // times and strings cannot fail
		err := l.store.swap(ctx, uri, old, next)
		if err == nil {
			old = next
		}
		return err
	}
	held.Holder = newName(v.UUID)
	if err := save(ctx, l.now().Add(leaseTime)); errors.Is(err, bucket.ErrChanged) {
		return nil
	} else if err != nil {
		return err
	}
	done, renewal := make(chan error), time.NewTicker(UpkeepEvery)
	defer renewal.Stop()
	go func() { done <- l.tend(ctx, v) }()
	for {
		select {
		case <-renewal.C:
			_ = save(ctx, l.now().Add(leaseTime)) // at worst, another node does the same work
		case err := <-done:
			if held.Ended, held.Snapshot, held.Error = l.now(), v.Snapshot, ""; err == nil {
				held.Done = held.Ended
			} else if held.Snapshot = 0; ctx.Err() == nil {
				held.Error = err.Error()
			}
			l.upkept.Store(new(held))
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			_ = save(last, time.Time{}) // or it runs out
			return err
		}
	}
}

// tend does each part of the upkeep, whether or not the others fail.
func (l *Lake) tend(ctx context.Context, v *Version) (errs error) {
	thorough := v.sweepDue()
	step := func(name string, f func(*Version) error) {
		if err := l.again(ctx, f); err != nil {
			errs = errors.Join(errs, fmt.Errorf("%s: %w", name, err))
		}
	}
	if thorough {
		step("removing unused files", func(v *Version) error {
			if !v.sweepDue() || v.RolledBack {
				return nil
			}
			return v.sweep(ctx)
		})
	}
	if l.Retention > 0 {
		step("retention", func(v *Version) error { return v.retain(ctx) })
	}
	if len(v.folds()) > 0 && v.Health().Bytes < foldBytes {
		step("folding columns", func(*Version) error {
			_, err := l.Fold(ctx)
			return err
		})
	}
	step("merging files", func(v *Version) error { return v.merge(ctx, thorough) })
	if thorough {
		step("applying deletes", func(v *Version) error { return v.applyDeletes(ctx) })
	}
	return errs
}

// merge joins each partition's small files. Unless it is thorough, it waits until there are many, and leaves
// one that is larger than all the smaller ones together, so that a row is rewritten only a few times. Nor does it then
// read the manifests in which few files are small, as most of a large table's are.
func (v *Version) merge(ctx context.Context, thorough bool) error {
	files, err := v.Files(ctx, func(f *File) bool { return f.small > 0 && (thorough || f.small*mergeFiles >= f.count) })
	if err != nil {
		return err
	}
	partitions := map[string][]*File{}
	for _, f := range files {
		if v.rewritable(f) == nil {
			partitions[f.partition] = append(partitions[f.partition], f)
		}
	}
	for _, small := range partitions {
		least := 2
		if !thorough {
			slices.SortFunc(small, func(a, b *File) int { return cmp.Compare(a.Size, b.Size) })
			n, sum := 0, int64(0)
			for i, f := range small {
				if f.Size <= sum {
					n = i + 1
				}
				sum += f.Size
			}
			small, least = small[:n], mergeFiles
		}
		if len(small) >= least {
			if _, err := v.rewrite(ctx, small, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// retain drops the files whose rows are all older than retention, and rewrites those that have far older ones. A row with no time stays.
func (v *Version) retain(ctx context.Context) error {
	l := v.lake
	if v.RolledBack {
		return errRolledBack
	}
	field, cutoff := l.timeField(v.Fields), l.now().Add(-l.Retention).UnixMicro()
	if field.ID == 0 { // retention is new, and the next rows will add the column
		return nil
	}
	files, err := v.Files(ctx, func(f *File) bool {
		s := f.Stats(field.ID)
		return !s.Bounded || s.Nulls || s.Min.Int < cutoff
	})
	if err != nil {
		return err
	}
	var old, mixed []*File
	for _, f := range files {
		switch s := f.Stats(field.ID); {
		case s.Bounded && !s.Nulls && s.Max.Int < cutoff:
			old = append(old, f)
		case s.Bounded && s.Min.Int < cutoff-retentionSlack.Microseconds(), s.Values && !s.Bounded:
			mixed = append(mixed, f)
		case s.Type == 0 && field.Source == "": // it was written before the column was added
			mixed = append(mixed, f)
		}
	}
	if len(old) > 0 {
		if v, err = (&writer{v: v}).replace(ctx, old, &change{operation: table.OpDelete}); err != nil {
			return err
		}
	}
	_, err = v.rewrite(ctx, mixed, func(b *column.Batch, rows []int32) []int32 {
		times := v.eventTimes(b, field)
		return slices.DeleteFunc(rows, func(row int32) bool { return !times.IsNull(int(row)) && times.Ints[row] < cutoff })
	})
	return err
}
