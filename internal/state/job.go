package state

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotfootdb/hotfoot/column"
)

const (
	// grainsPerCall is how many grains a handler is given at once.
	grainsPerCall = 256
	// maxTries is how often an input fails before its key is parked.
	maxTries = 3
	// firstTake is how many of its inputs a key is given until the handler has shown itself quick with them.
	firstTake = 32
	// turn is about how long a slow key keeps others waiting. The rest of its inputs go to its queue, which is worked on by turns.
	turn = 200 * time.Millisecond
	// slowInput is several times what it costs to queue an input.
	slowInput = 100 * time.Microsecond
)

// What stops a job without being its fault.
var (
	errQueued  = errors.New("the key has a queue")
	errWaiting = errors.New("a timer comes first, which some log has yet to pass")
	errLater   = errors.New("the key has had its turn")
)

// job is one key's share of a round.
type job struct {
	key       string
	inputs    []Input
	times     []int64    // one for each input; events have them only if the stretch does
	envelopes []envelope // one for each input, unless those are the round's events or actions
	callers   []*request // one for each input, if those are actions

	stored, doc []byte
	maps        overlay
	outgoing    []addressed
	queue       *queue    // if the key had one before the round
	schedule    *schedule // if the table is timed

	horizon        int64  // up to when its timers may run
	gap            int64  // the delay of the last timer that it set
	firing         *timer // what the handler is given in place of the next input
	ran            int64  // when the last that ran was due
	woken, expired bool

	done    int   // the inputs whose effects are above
	failure error // what has stopped the job, at the timer that is firing or else at the next input
	take    int   // how many inputs the next call is given; zero means all
	tries   int
	fired   int // timers since the last input
}

// workspace is the memory of a call's worth of jobs, which the next ones use again.
type workspace struct {
	jobs      []job
	rows      []int32
	times     []int64
	inputs    []Input
	grains    []Grain
	bases     []storedMaps
	schedules []schedule
	running   []*job
}

// zeroed returns n zero values in the memory of a slice.
func zeroed[T any](s *[]T, n int) []T {
	*s = slices.Grow((*s)[:0], n)[:n]
	clear(*s)
	return *s
}

// builder makes a round's jobs from one index up to another.
type builder func(w *workspace, from, to int) []job

// prebuilt is the builder of jobs that have all been made.
func prebuilt(jobs []job) builder {
	return func(_ *workspace, from, to int) []job { return jobs[from:to] }
}

// run runs n jobs, a call's worth at a time and in parallel. build makes some of them,
// and end, which has the round to itself, deals with what each one's inputs did.
func (r *round) run(n int, build builder, end func(*job) error) error {
	var all sync.WaitGroup
	var taken atomic.Int64
	workers, each := max(runtime.GOMAXPROCS(0), 4), grainsPerCall // a handler may spend its time waiting
	if r.resuming {
		each = min(each, n/workers+1)
	}
	for range min(workers, n/each+1) {
		all.Go(func() {
			for w := new(workspace); r.failed() == nil; {
				from := int(taken.Add(int64(each))) - each
				if from >= n {
					return
				}
				r.fail(r.runSome(w, build(w, from, min(from+each, n)), end))
			}
		})
	}
	all.Wait()
	return r.failed()
}

func (r *round) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.broken = cmp.Or(r.broken, err)
}

func (r *round) failed() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return cmp.Or(r.broken, r.ctx.Err())
}

func (r *round) runSome(w *workspace, jobs []job, end func(*job) error) error {
	docs, err := r.load(documents, jobs)
	if err == nil && !r.resuming {
		err = r.findQueues(jobs)
	}
	if err == nil && r.timed {
		err = r.loadSchedules(jobs, zeroed(&w.schedules, len(jobs)))
	}
	if err != nil {
		return err
	}
	bases, running := zeroed(&w.bases, len(jobs)), zeroed(&w.running, len(jobs))
	for i := range jobs {
		j := &jobs[i]
		bases[i] = storedMaps{table: r.Table, reader: r.tx, key: j.key, round: r}
		j.stored, j.doc, j.maps.base, running[i] = docs[i], docs[i], &bases[i], j
		switch {
		case j.queue != nil && j.callers != nil: // an action overtakes the queue, but the timers keep their place
			j.horizon = 0
		case j.queue != nil && !r.resuming:
			j.failure = errQueued
		case len(j.key) > MaxKeyBytes:
			j.failure = checkKey(j.key)
		case r.config.Mutate == nil && j.callers == nil:
			j.take = max(j.take, firstTake)
		}
	}
	for started := time.Now(); len(running) > 0; {
		if running, err = r.call(w, running, started); err != nil {
			return err
		}
	}
	for i := range jobs {
		if err := jobs[i].findExpiredMaps(&bases[i]); err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range jobs {
		j := &jobs[i]
		r.putDocument(j.key, j.stored, j.doc)
		r.putMaps(j)
		r.outgoing = append(r.outgoing, j.outgoing...)
		if err := end(j); err != nil {
			return err
		}
		if r.timed {
			r.putSchedule(j)
		}
	}
	return nil
}

// call gives the handler what comes next for some jobs, which started at some time, and returns those for which there was anything.
func (r *round) call(w *workspace, jobs []*job, started time.Time) ([]*job, error) {
	grains, asked, total := w.grains[:0], jobs[:0], 0
	for _, j := range jobs {
		if j.failure != nil {
			continue
		}
		inputs := j.inputs[j.done:]
		if j.firing = nil; j.take > 0 {
			inputs = inputs[:min(j.take, len(inputs))]
		}
		if r.timed {
			inputs = r.inTime(j, inputs)
		}
		if len(inputs) > 0 {
			grains, asked, total = append(grains, Grain{Key: j.key, Document: j.doc, Maps: &j.maps, Inputs: inputs}), append(asked, j), total+len(inputs)
		}
	}
	if w.grains = grains; len(asked) == 0 {
		return nil, nil
	}
	if r.handler == nil {
		return nil, errors.New("inputs are waiting, but the config gives the table no handler")
	}
	began := time.Now()
	effects, err := r.handler.Handle(r.ctx, grains)
	if err := cmp.Or(r.failed(), err); err != nil {
		return nil, err
	}
	if len(effects) != len(asked) {
		return nil, fmt.Errorf("the handler answered for %d grains of %d", len(effects), len(asked))
	}
	size, pace := 0, r.pace(time.Since(began), time.Since(started), total)
	for i, j := range asked {
		e, given := &effects[i], len(grains[i].Inputs)
		if e.Err == nil {
			if e.Handled > 0 {
				given = min(given, e.Handled)
			}
			e.Err, e.Failed = r.accept(j, e, given), Unknown
		}
		switch {
		case e.Err == nil:
			size += e.size()
			j.advance(given, pace)
		case errors.Is(e.Err, errUntimed):
			r.usesTime.Store(true)
			return nil, e.Err
		case !errors.Is(e.Err, errOverrun):
			j.blame(e, given)
		}
	}
	return asked, r.grow(size)
}

// pace is what a call has shown of a handler's speed.
type pace struct {
	growth   int           // of the next call's inputs
	over     bool          // the jobs have had their turn
	perInput time.Duration // or an hour, for inputs that are in a queue already
}

// pace allows for a handler that is slow to answer however little it is asked.
func (r *round) pace(took, spent time.Duration, inputs int) pace {
	if quickest := r.quickest.Load(); quickest == 0 || int64(took) < quickest {
		r.quickest.Store(int64(took))
	}
	allowed := max(turn, 2*time.Duration(r.quickest.Load()))
	p := pace{growth: 1, over: spent > allowed, perInput: took / time.Duration(inputs)}
	if took < turn/4 {
		p.growth = 4
	} else if took < allowed {
		p.growth = 2
	}
	if r.resuming {
		p.perInput = time.Hour
	}
	return p
}

// advance moves past a call that succeeded, and stops a job that would keep the others waiting.
func (j *job) advance(given int, p pace) {
	if j.tries = 0; j.firing != nil {
		j.fired, j.ran, j.firing = j.fired+1, j.firing.due, nil
	} else if j.done, j.fired = j.done+given, 0; j.take > 0 {
		j.take = max(p.growth*given, min(2*given, firstTake), min(j.take, firstTake))
	}
	switch rest := len(j.inputs) - j.done; {
	case !p.over:
	case j.fired > 0 && (rest == 0 || j.callers != nil):
		j.horizon = 0
	case j.callers != nil || rest == 0:
	case j.fired > firstTake, p.perInput > slowInput && time.Duration(rest) > 2*turn/p.perInput:
		j.failure = errLater
	}
}

// blame handles a failed call. It retries the inputs before the one that failed, halving them if the handler
// cannot say which that was. Once the failed input is first, an action gets its error and any other uses up a try.
func (j *job) blame(e *Effects, given int) {
	switch {
	case e.Failed > 0 && e.Failed < given:
		j.take = e.Failed
	case e.Failed != 0 && given > 1:
		j.take = given / 2
	case j.callers != nil && j.firing != nil: // the follower will come to it
		j.horizon = 0
	case j.callers != nil:
		j.callers[j.done].err = kindError{e.Err, ErrFailed}
		j.done++
	default:
		if j.take, j.tries = 1, j.tries+1; j.tries == maxTries || errors.Is(e.Err, column.ErrLimit) { // which it would pass again
			j.failure = e.Err
		}
	}
}
