package state

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/state/document"
)

const (
	// MaxEffectBytes bounds the effects on one grain in one call. Past it, the handler is given fewer inputs.
	MaxEffectBytes = 16 << 20
	// MaxHops bounds a chain of messages and emitted events, each caused by the one before.
	MaxHops = 64
	// MaxSpread bounds the product of the fan-outs along a chain, and so the size of any one step of a cascade.
	MaxSpread = 100_000
	// LineageColumn carries an emitted event's lineage, if its table feeds a handler.
	LineageColumn = "hotfoot_lineage"
	// effectOverhead is about the memory of an effect besides its text.
	effectOverhead = 128
)

var (
	errEffectSize = fmt.Errorf("one input's effects are %w of %d MiB", column.ErrLimit, MaxEffectBytes>>20)
	// errOverrun voids a call that ran past a timer which it had itself set.
	errOverrun = errors.New("a timer fell due among the inputs")
	// errUntimed makes the round that sets a table's first timer start again, with the times of its inputs.
	errUntimed = fmt.Errorf("%w: the table has its first timer", errRedo)
)

// lineage is an input's place in a cascade: its spread times 256, plus its hops. That of an input from outside is zero.
type lineage int64

// child returns the lineage of each of an input's n messages.
func (l lineage) child(n int) (lineage, error) {
	l = max(l, 0)
	hops, spread := l&0xff+1, min(max(l>>8, 1), MaxSpread+1)*lineage(n)
	switch {
	case hops > MaxHops:
		return 0, fmt.Errorf("a chain of messages and emitted events, probably a loop, is %w of %d hops", column.ErrLimit, MaxHops)
	case spread > MaxSpread:
		return 0, fmt.Errorf("the fan-out of messages and emitted events, probably a loop, is %w of %d", column.ErrLimit, MaxSpread)
	}
	return spread<<8 | hops, nil
}

// origin returns the lineage of a job's input, and whether it is being replayed. A timer starts a chain of its own.
func (r *round) origin(j *job, input int) (_ lineage, replayed bool) {
	switch {
	case j.firing != nil:
		return 0, j.firing.due <= r.part(j.key).Fired
	case j.envelopes != nil:
		return j.envelopes[input].Lineage, j.envelopes[input].Replayed
	case j.callers != nil:
		return 0, false
	}
	event := j.inputs[input]
	for _, c := range event.Batch.Values(LineageColumn) {
		if v, _ := column.Convert(new(c.Slice(event.Row, event.Row+1)), column.Int64); !v.IsNull(0) { // what is no integer becomes null
			return lineage(v.Ints[0]), r.replayed(event.Batch)
		}
	}
	return 0, r.replayed(event.Batch)
}

// timeOf returns when a job's input arrived, or else the present.
func (r *round) timeOf(j *job, input int) int64 {
	if j.firing != nil {
		return j.firing.due
	} else if j.times != nil {
		return j.times[input]
	}
	return r.now
}

func (e *Effects) size() int {
	size := len(e.Document) + effectOverhead*(len(e.Maps)+len(e.Emits)+len(e.Sends)+len(e.Timers))
	for _, c := range e.Maps {
		size += len(c.Key) + len(c.Value)
	}
	for _, emit := range e.Emits {
		size += len(emit.Event)
	}
	for _, send := range e.Sends {
		size += len(send.Key) + len(send.Body)
	}
	for _, reply := range e.Replies {
		size += len(reply.Body)
	}
	return size
}

// accept adds the effects of a job's next inputs to it: all of them or, if any is not valid, none.
func (r *round) accept(j *job, e *Effects, given int) (err error) {
	if e.size() > MaxEffectBytes {
		return errEffectSize
	}
	var timers []timer
	switch overrun := 0; {
	case len(e.Timers) == 0 && j.firing == nil:
	case !r.timed:
		return errUntimed
	case j.firing != nil:
		timers, _, err = j.setTimers(e.Timers, []int64{j.firing.due})
	default:
		if timers, overrun, err = j.setTimers(e.Timers, j.times[j.done:][:given]); overrun > 0 {
			j.take, err = overrun, errOverrun
		}
	}
	if err != nil {
		return err
	}
	doc := e.Document
	if r.config.Mutate == nil && doc != nil {
		if doc, err = canonical(doc, document.ParseObject); err != nil {
			return fmt.Errorf("the document: %w", err)
		}
	}
	changes := slices.Clone(e.Maps)
	for i := range changes {
		c := &changes[i]
		if err = cmp.Or(checkName("a map", c.Map), checkKey(c.Key)); err == nil && c.Value != nil {
			c.Value, err = canonical(c.Value, document.Parse)
		}
		if err != nil {
			return fmt.Errorf("map %.70q: %w", c.Map, err)
		}
	}
	for _, reply := range e.Replies {
		_, err := document.Parse(reply.Body)
		if err = cmp.Or(err, checkCause(reply.Input, given)); err != nil {
			return fmt.Errorf("the reply: %w", err)
		}
	}
	outgoing, err := r.address(j, e, given)
	if err != nil {
		return err
	}

	before := j.doc
	if e.Delete {
		j.doc = nil
	} else if doc != nil {
		j.doc = doc
	}
	for _, c := range changes {
		j.maps.put(c)
	}
	if s := j.schedule; s != nil {
		if len(e.Timers) > 0 || j.firing != nil {
			s.timers = timers
		}
		// An event or a message counts as a change whatever it did, since their effects come several together.
		if j.firing == nil && j.callers == nil || len(changes) > 0 || string(before) != string(j.doc) || s.changed == 0 && len(s.timers) > 0 {
			s.touch(r.timeOf(j, j.done+given-1), r.config.TTL)
		}
	}
	for i := 0; i < len(e.Replies) && j.callers != nil && j.firing == nil; i++ {
		j.callers[j.done+e.Replies[i].Input].results[0].Document = e.Replies[i].Body
	}
	j.outgoing = append(j.outgoing, outgoing...)
	return nil
}

// canonical returns JSON in the form in which it is stored.
func canonical(text []byte, parse func([]byte) (document.Value, error)) ([]byte, error) {
	v, err := parse(text)
	if err != nil {
		return nil, err
	}
	return v.Append(make([]byte, 0, len(text)))
}

func checkCause(input, given int) error {
	if input < 0 || input >= given {
		return fmt.Errorf("it names input %d of %d", input, given)
	}
	return nil
}

// address makes envelopes of a call's emits and sends. A replayed input keeps only its
// messages within the table, without which the table would not come out as it was.
func (r *round) address(j *job, e *Effects, given int) (outgoing []addressed, err error) {
	if len(e.Emits)+len(e.Sends) == 0 {
		return nil, nil
	}
	fanOut := map[int]int{}
	for _, send := range e.Sends {
		fanOut[send.Input]++
	}
	for _, emit := range e.Emits {
		if r.engine.feedsHandler(emit.Table) {
			fanOut[emit.Input]++
		}
	}
	for _, send := range e.Sends {
		p, replayed, err := r.addressSend(j, send, given, fanOut[send.Input])
		if err != nil {
			return nil, fmt.Errorf("send to %.100q: %w", send.Table, err)
		}
		if !replayed || send.Table == r.name {
			outgoing = append(outgoing, p)
		}
	}
	for _, emit := range e.Emits {
		p, replayed, err := r.addressEmit(j, emit, given, fanOut[emit.Input])
		if err != nil {
			return nil, fmt.Errorf("emit to %.100q: %w", emit.Table, err)
		}
		if !replayed {
			outgoing = append(outgoing, p)
		}
	}
	return outgoing, nil
}

func (r *round) addressSend(j *job, send Send, given, fanOut int) (p addressed, replayed bool, err error) {
	to, err := r.engine.Table(send.Table)
	if err = cmp.Or(err, checkCause(send.Input, given), checkKey(send.Key)); err != nil {
		return p, false, err
	}
	if to.config.Handler == nil {
		return p, false, fmt.Errorf("state table %s has no handler", to.name)
	}
	if _, err := document.Parse(send.Body); err != nil {
		return p, false, err
	}
	parent, replayed := r.origin(j, j.done+send.Input)
	p = addressed{to: to.name, part: to.partOf(send.Key), wake: to.work, envelope: envelope{
		Key: send.Key, FromTable: r.name, FromKey: j.key, Body: send.Body, Replayed: replayed, At: r.timeOf(j, j.done+send.Input),
	}}
	p.Lineage, err = parent.child(fanOut)
	return p, replayed, err
}

func (r *round) addressEmit(j *job, emit Emit, given, fanOut int) (p addressed, replayed bool, err error) {
	if !slices.Contains(r.engine.current.Load().eventTables, emit.Table) {
		return p, false, errNoEventTable
	}
	event, err := document.ParseObject(emit.Event)
	if err = cmp.Or(err, checkCause(emit.Input, given)); err != nil {
		return p, false, err
	}
	parent, replayed := r.origin(j, j.done+emit.Input)
	if r.engine.feedsHandler(emit.Table) {
		static := r.engine.opts.Events.Stored(emit.Table).Shape().Static()
		if i := static.Index(LineageColumn); static != nil && (i < 0 || static[i].Type != column.Int64) {
			return p, false, errNoLineage
		}
		child, err := parent.child(fanOut)
		if err != nil {
			return p, false, err
		}
		event.SetInt(LineageColumn, int64(child))
	}
	body, err := event.Append(nil)
	return r.emission(envelope{Key: j.key, EmitTo: emit.Table, Body: body}), replayed, err
}

var (
	errNoEventTable = errorf(ErrNotFound, "the config has no such event table")
	errNoLineage    = errorf(ErrInvalid, "the table feeds a handler, so its schema needs `%s: int64`, by which loops are stopped", LineageColumn)
)

// feedsHandler reports whether an event in a table can cause more.
func (e *Engine) feedsHandler(table string) bool {
	return slices.ContainsFunc(e.Tables(), func(t *Table) bool { return t.config.From == table && t.config.Handler != nil })
}
