package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	protobuf "google.golang.org/protobuf/proto"

	"github.com/hotfootdb/hotfoot/column"
	jsonformat "github.com/hotfootdb/hotfoot/internal/format/json"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/proto"
)

const (
	// maxReads bounds both the ranges that one input may ask for and the calls in which it does.
	// Each call repeats the ranges before it, so their cost is the square of their number.
	maxReads = 100
	// maxPageBytes bounds the entries that go with one grain.
	maxPageBytes = 16 << 20
)

// task is one grain's part of Handle.
type task struct {
	grain   *state.Grain
	effects *state.Effects
	done    bool

	reads []*proto.HandleRead // what the endpoint last asked for
	calls int

	message *proto.HandleGrain // for the call in hand
	size    int
}

func (t *task) fail(err error, input int) {
	*t.effects, t.done = state.Effects{Err: err, Failed: input}, true
}

// prepare builds the message, or fails the task if there can be none.
func (t *task) prepare(ctx context.Context) error {
	if !utf8.ValidString(t.grain.Key) {
		t.fail(errors.New("the key is not UTF-8"), 0)
		return nil
	}
	t.message, t.size = &proto.HandleGrain{Key: t.grain.Key, Document: t.grain.Document}, 0
	var text []byte
	var batch, rejoined *column.Batch
	for _, in := range t.grain.Inputs[:min(len(t.grain.Inputs), callInputs)] {
		input := &proto.HandleInput{Kind: "event"}
		switch m := in.Message; {
		case m == nil:
			if in.Batch != batch {
				batch, rejoined = in.Batch, in.Batch.Rejoined()
			}
			text = jsonformat.AppendRow(text[:0], rejoined, in.Row)
			input.Body = bytes.Clone(text)
		case m.Timer != "":
			input.Kind, input.Timer = "timer", m.Timer
		case m.Action != "":
			input.Kind, input.Action, input.Body = "action", m.Action, m.Body
		default:
			input.Kind, input.FromTable, input.FromKey, input.Body = "message", m.FromTable, m.FromKey, m.Body
		}
		if len(input.Body) == 0 {
			input.Body = null
		}
		t.message.Inputs = append(t.message.Inputs, input)
		if t.size += len(input.Body) + len(input.FromKey); t.size >= callBytes {
			break
		}
	}
	size := 0
	for _, read := range t.reads {
		entries, more, err := t.grain.Maps.Scan(ctx, read.Map, state.Range{From: read.From, To: read.To, Reverse: read.Reverse, Limit: int(read.Limit)})
		if err != nil {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			t.fail(fmt.Errorf("reading map %.70q: %w", read.Map, err), state.Unknown) // if the store is at fault, the round is run again
			return nil
		}
		page := &proto.HandlePage{Read: read, More: more}
		for _, e := range entries {
			page.Entries, size = append(page.Entries, &proto.HandleEntry{Key: e.Key, Value: e.Value}), size+len(e.Key)+len(e.Value)
		}
		if size > maxPageBytes {
			t.fail(fmt.Errorf("the map entries asked for are %w of %d MiB", column.ErrLimit, maxPageBytes>>20), state.Unknown)
			return nil
		}
		t.message.Pages = append(t.message.Pages, page)
	}
	t.size += len(t.grain.Document) + size
	return nil
}

var null = []byte("null")

// accept takes the endpoint's answer, and returns about how many bytes of it are kept.
// The state package checks the effects themselves, as it does a script's.
func (t *task) accept(r *proto.HandleResult) int {
	given := len(t.message.Inputs)
	hasEffects := r.Handled != 0 || len(r.Document)+len(r.Maps)+len(r.Emits)+len(r.Sends)+len(r.Replies)+len(r.Timers) > 0
	t.calls++
	switch {
	case r.Error != "" && r.Failed != nil && *r.Failed >= 0 && int(*r.Failed) < given:
		t.fail(errors.New(r.Error), int(*r.Failed))
	case r.Error != "":
		t.fail(errors.New(r.Error), state.Unknown)
	case r.Failed != nil:
		t.fail(errors.New("the result has `failed` and no `error`"), state.Unknown)
	case len(r.Reads) > 0 && hasEffects:
		t.fail(errors.New("the result has both reads and effects"), state.Unknown)
	case len(r.Reads) > maxReads || len(r.Reads) > 0 && t.calls > maxReads:
		t.fail(fmt.Errorf("the reads of maps are %w of %d", column.ErrLimit, maxReads), state.Unknown)
	case len(r.Reads) > 0:
		t.reads = r.Reads
	case r.Handled < 0 || int(r.Handled) > given:
		t.fail(fmt.Errorf("the result has handled %d inputs of %d", r.Handled, given), state.Unknown)
	default:
		if t.done = true; r.Handled > 0 {
			given = int(r.Handled)
		}
		if err := toEffects(r, given, t.effects); err != nil {
			t.fail(err, state.Unknown)
		}
		return protobuf.Size(r)
	}
	return 0
}

func toEffects(r *proto.HandleResult, handled int, e *state.Effects) error {
	e.Handled = handled
	if e.Delete = bytes.Equal(bytes.TrimSpace(r.Document), null); !e.Delete && len(r.Document) > 0 {
		e.Document = r.Document
	}
	for _, c := range r.Maps {
		if c.Delete == (len(c.Value) > 0) {
			return fmt.Errorf("a change to map %.70q needs either `value` or `delete`", c.Map)
		}
		change := state.MapChange{Map: c.Map, Key: c.Key}
		if !c.Delete {
			change.Value = c.Value
		}
		e.Maps = append(e.Maps, change)
	}
	for _, emit := range r.Emits {
		e.Emits = append(e.Emits, state.Emit{Input: int(emit.Input), Table: emit.Table, Event: emit.Event})
	}
	for _, send := range r.Sends {
		e.Sends = append(e.Sends, state.Send{Input: int(send.Input), Table: send.Table, Key: send.Key, Body: send.Body})
	}
	for _, t := range r.Timers {
		after, err := state.Delay(t.GetSeconds())
		if err != nil {
			return err
		} else if t.Cancel == (t.Seconds != nil) {
			return fmt.Errorf("timer %.70q needs either `seconds` or `cancel`", t.Name)
		}
		e.Timers = append(e.Timers, state.Timer{Input: int(t.Input), Name: t.Name, After: after, Cancel: t.Cancel})
	}
	for _, reply := range r.Replies {
		e.Replies = append(e.Replies, state.Reply{Input: int(reply.Input), Body: reply.Body})
	}
	return nil
}
