package handler

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/hotfootdb/hotfoot/proto"
)

// Grain is one key's state. It is valid only until the function that is given it returns.
// A value that cannot be encoded as JSON fails the input.
type Grain[D any] struct {
	Key string
	// Value is the document, or what {} decodes to if there is none. If it is changed,
	// it replaces the stored document, and any field that D lacks is lost.
	Value D
	run
	loaded []byte // Value as it was, encoded
}

// run is one pass over a grain's inputs.
type run struct {
	ctx    context.Context
	input  int32
	result *proto.HandleResult
	err    error // the first that a method met

	pages   []*proto.HandlePage
	reads   []*proto.HandleRead // made so far
	lacking bool                // the last of them has no page
	written map[string]map[string]JSON
}

// Context ends when Hotfoot has stopped waiting for the call.
func (g *Grain[D]) Context() context.Context { return g.ctx }

// Map returns one of the grain's sorted maps.
func (g *Grain[D]) Map(name string) Map { return Map{&g.run, g.text(name)} }

// Emit adds an event, which must encode as an object, to an event table.
func (g *Grain[D]) Emit(table string, event any) {
	g.result.Emits = append(g.result.Emits, &proto.HandleEmit{Input: g.input, Table: g.text(table), Event: g.encode(event)})
}

// Send sends a message to a grain of any state table that has a handler.
func (g *Grain[D]) Send(table, key string, message any) {
	g.result.Sends = append(g.result.Sends, &proto.HandleSend{Input: g.input, Table: g.text(table), Key: g.text(key), Body: g.encode(message)})
}

// After sets or moves a named timer, which OnTimer gets that long after the present input arrived.
func (g *Grain[D]) After(delay time.Duration, name string) {
	seconds := delay.Seconds()
	g.result.Timers = append(g.result.Timers, &proto.HandleTimer{Input: g.input, Name: g.text(name), Seconds: &seconds})
}

// Cancel cancels a timer, if it is set.
func (g *Grain[D]) Cancel(name string) {
	g.result.Timers = append(g.result.Timers, &proto.HandleTimer{Input: g.input, Name: g.text(name), Cancel: true})
}

// Delete removes the document, but not the maps or timers. A later change to Value makes a new one.
func (g *Grain[D]) Delete() {
	g.result.Document, g.err = []byte("null"), cmp.Or(g.err, g.load(nil))
}

func (g *Grain[D]) load(document JSON) (err error) {
	if g.Value = *new(D); len(document) == 0 {
		document = JSON("{}")
	}
	if err = Decode(document, &g.Value); err != nil {
		return fmt.Errorf("the document: %w", err)
	}
	g.loaded = g.encode(&g.Value)
	return g.err
}

func (g *Grain[D]) save() error {
	if document := g.encode(&g.Value); !bytes.Equal(document, g.loaded) {
		g.result.Document = document
	}
	return g.err
}

func (r *run) encode(value any) JSON {
	text, err := json.Marshal(value)
	r.err = cmp.Or(r.err, err)
	return text
}

// text fails the input for a string that protobuf would refuse, and with it the reply for every other key.
func (r *run) text(s string) string {
	if !utf8.ValidString(s) {
		r.err = cmp.Or(r.err, fmt.Errorf("%.50q is not UTF-8", s))
		return ""
	}
	return s
}
