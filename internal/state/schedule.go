package state

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/hotfootdb/hotfoot/column"
)

const (
	// MaxTimers bounds a grain's timers, which are read and written together.
	MaxTimers = 1000
	// MaxDelay bounds how far ahead a timer is set.
	MaxDelay = 100 * 365 * 24 * time.Hour
	// minDelay makes time pass in a chain of timers.
	minDelay = time.Millisecond
)

// schedule is what will happen to a key with time. It is stored as varints: wakeup, changed, and
// for each timer its time and the length of its name, which follows.
type schedule struct {
	wakeup  int64 // the time of its entry among the wakeups, or zero. A timer that moves later leaves that where it is.
	changed int64 // the time from which the table's ttl counts, or zero
	timers  []timer

	stored []byte
	count  int // of the timers in stored
}

type timer struct {
	due  int64
	name string
}

var errBadSchedule = errors.New("it is not a schedule")

func (s *schedule) decode(value []byte) (err error) {
	s.stored = value
	next := func() uint64 {
		n, size := binary.Uvarint(value)
		if value = value[max(size, 0):]; size <= 0 {
			err = errBadSchedule
		}
		return n
	}
	if value != nil {
		s.wakeup, s.changed = int64(next()), int64(next())
	}
	for len(value) > 0 && err == nil {
		due, size := int64(next()), next()
		if size > uint64(len(value)) {
			return errBadSchedule
		}
		s.timers, value = append(s.timers, timer{due, string(value[:size])}), value[size:]
	}
	s.count = len(s.timers)
	return err
}

func (s *schedule) encode() []byte {
	if s.changed == 0 && len(s.timers) == 0 {
		return nil
	}
	value := binary.AppendUvarint(binary.AppendUvarint(make([]byte, 0, 48), uint64(s.wakeup)), uint64(s.changed))
	for _, t := range s.timers {
		value = append(binary.AppendUvarint(binary.AppendUvarint(value, uint64(t.due)), uint64(len(t.name))), t.name...)
	}
	return value
}

// first returns the timer that is due next or, with no name, the key's expiry. If there is neither, it is due never.
func (s *schedule) first(ttl time.Duration) timer {
	first := timer{due: never}
	if len(s.timers) > 0 {
		first = s.timers[0]
	}
	if expiry := s.changed + ttl.Microseconds(); ttl > 0 && s.changed != 0 && expiry < first.due {
		return timer{due: expiry}
	}
	return first
}

// touch notes a change. Without a ttl, the time is forgotten, or a ttl that came back would count from too early.
func (s *schedule) touch(at int64, ttl time.Duration) {
	if s.changed = max(s.changed, at); ttl == 0 {
		s.changed = 0
	}
}

func without(timers []timer, name string) []timer {
	return slices.DeleteFunc(timers, func(t timer) bool { return t.name == name })
}

// Delay returns a number of seconds as Timer.After, or says why it cannot be one.
func Delay(seconds float64) (time.Duration, error) {
	if seconds >= 0 && seconds <= MaxDelay.Seconds() {
		return time.Duration(seconds*1e6+0.5) * time.Microsecond, nil
	}
	return 0, fmt.Errorf("a timer is set from 0 seconds to 100 years ahead, not %v seconds", seconds)
}

// setTimers returns a job's timers after the changes that some inputs made, which arrived at the given times. If one
// that they set was due before a later input, it returns that input's index instead: the handler has gone too far.
func (j *job) setTimers(changes []Timer, times []int64) (timers []timer, overrun int, err error) {
	if timers = slices.Clone(j.schedule.timers); j.firing != nil {
		timers = without(timers, j.firing.name)
	}
	slices.SortStableFunc(changes, func(a, b Timer) int { return cmp.Compare(a.Input, b.Input) })
	for _, c := range changes {
		if err := cmp.Or(checkName("a timer", c.Name), checkCause(c.Input, len(times))); err != nil {
			return nil, 0, err
		}
	}
	for i, c := range changes {
		if timers = without(timers, c.Name); !c.Cancel {
			delay := max(c.After, minDelay).Microseconds()
			t := timer{times[c.Input] + delay, c.Name}
			at, _ := slices.BinarySearchFunc(timers, t, func(a, b timer) int { return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.name, b.name)) })
			timers, j.gap = slices.Insert(timers, at, t), delay
		}
		if len(timers) > MaxTimers {
			return nil, 0, fmt.Errorf("a grain's timers are %w of %d", column.ErrLimit, MaxTimers)
		}
		until := len(times) - 1
		if i+1 < len(changes) {
			until = changes[i+1].Input
		}
		if len(timers) > 0 && j.callers == nil && until > c.Input && timers[0].due <= times[until] {
			return nil, c.Input + 1 + sort.Search(until-c.Input, func(k int) bool { return times[c.Input+1+k] >= timers[0].due }), nil
		}
	}
	return timers, 0, nil
}
