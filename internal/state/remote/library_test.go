package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/hotfootdb/hotfoot/client/handler"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

type step struct {
	Do, Key, To string
	Value       int64
	Reverse     bool
	Limit       int
}

type counted struct {
	Calls int64 `json:"calls"`
}

// steps does things to a map, and answers with what it read.
func steps(g *handler.Grain[counted], arguments handler.JSON) (any, error) {
	var todo []step
	if err := handler.Decode(arguments, &todo); err != nil {
		return nil, err
	}
	g.Value.Calls++
	m, seen := g.Map("m"), []any{}
	for _, s := range todo {
		switch s.Do { // errors of reads are dropped, as a careless handler's would be
		case "put":
			m.Put(s.Key, s.Value)
		case "delete":
			m.Delete(s.Key)
		case "get":
			value, _ := m.Get(s.Key)
			seen = append(seen, value)
		case "scan":
			entries, _ := m.Scan(handler.Range{From: s.Key, To: s.To, Reverse: s.Reverse, Limit: s.Limit})
			pairs := []any{}
			for _, e := range entries {
				pairs = append(pairs, []any{e.Key, e.Value})
			}
			seen = append(seen, pairs)
		case "after":
			g.After(time.Duration(s.Value)*time.Millisecond, s.Key)
		case "cancel":
			g.Cancel(s.Key)
		case "unencodable":
			m.Put("nan", math.NaN())
		default:
			panic("no such step")
		}
	}
	return seen, nil
}

// model is one sorted map.
type model map[string][]byte

func (m model) Get(context.Context, string, string) ([]byte, error) {
	return nil, errors.New("not used")
}

// Scan gives short pages, as the store does when values are large.
func (m model) Scan(_ context.Context, _ string, r state.Range) ([]state.Entry, bool, error) {
	all := m.scan(r)
	n := min(len(all), r.Limit, 5)
	return all[:n], n < len(all), nil
}

func (m model) scan(r state.Range) (entries []state.Entry) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if key >= r.From && (r.To == "" || key < r.To) {
			entries = append(entries, state.Entry{Key: key, Value: m[key]})
		}
	}
	if r.Reverse {
		slices.Reverse(entries)
	}
	return entries
}

func (m model) run(todo []step) []any {
	seen := []any{}
	for _, s := range todo {
		switch s.Do {
		case "put":
			m[s.Key] = fmt.Append(nil, s.Value)
		case "delete":
			delete(m, s.Key)
		case "get":
			seen = append(seen, json.RawMessage(m[s.Key]))
		case "scan":
			pairs := []any{}
			for _, e := range m.scan(state.Range{From: s.Key, To: s.To, Reverse: s.Reverse}) {
				if s.Limit == 0 || len(pairs) < s.Limit {
					pairs = append(pairs, []any{e.Key, json.RawMessage(e.Value)})
				}
			}
			seen = append(seen, pairs)
		}
	}
	return seen
}

func action(todo ...step) state.Input {
	body, _ := json.Marshal(append([]step{}, todo...))
	return state.Input{Message: &state.Message{Action: "steps", Body: body}}
}

// testLibrary holds a library that serves steps to what a plain map would do.
func testLibrary(t *testing.T, endpoint config.Endpoint) {
	h, rng := open(t, endpoint), rand.New(rand.NewPCG(1, 2))
	key := func() string { return []string{"", "a", "é", "\uffff", "😀"}[rng.IntN(5)] + "0123"[:rng.IntN(5)] }
	want, got := model{}, model{}
	grain := state.Grain{Key: "k", Maps: got}
	var replies, wantReplies []string
	const inputs = 150
	for range inputs {
		todo := make([]step, rng.IntN(5))
		for i := range todo {
			do := []string{"put", "put", "put", "delete", "get", "scan"}[rng.IntN(6)]
			todo[i] = step{do, key(), []string{"", key()}[rng.IntN(2)], rng.Int64(), rng.IntN(2) == 0, rng.IntN(8)}
		}
		reply, err := json.Marshal(want.run(todo))
		require.NoError(t, err)
		grain.Inputs, wantReplies = append(grain.Inputs, action(todo...)), append(wantReplies, string(reply))
	}
	for len(grain.Inputs) > 0 {
		effects, err := h.Handle(t.Context(), []state.Grain{grain})
		require.NoError(t, err)
		e := effects[0]
		require.NoError(t, e.Err)
		require.Len(t, e.Replies, e.Handled)
		for _, reply := range e.Replies {
			replies = append(replies, string(reply.Body))
		}
		for _, c := range e.Maps {
			if got[c.Key] = c.Value; c.Value == nil {
				delete(got, c.Key)
			}
		}
		grain.Document, grain.Inputs = e.Document, grain.Inputs[e.Handled:]
	}
	require.Equal(t, wantReplies, replies)
	require.Equal(t, want, got)
	require.JSONEq(t, fmt.Sprintf(`{"calls":%d}`, inputs), string(grain.Document), "an input that stopped to read left no trace")

	effects, err := h.Handle(t.Context(), []state.Grain{
		{Key: "raises", Inputs: []state.Input{action(), action(step{Do: "fail"})}},
		{Key: "not JSON", Inputs: []state.Input{action(step{Do: "unencodable"})}},
		{Key: "no function", Inputs: []state.Input{{Message: &state.Message{FromTable: "t"}}}},
		{Key: "fine", Inputs: []state.Input{action()}},
		{Key: "timers", Inputs: []state.Input{action(step{Do: "cancel", Key: "a"}), action(step{Do: "after", Key: "b", Value: 1500}), {Message: &state.Message{Timer: "c"}}}},
		{Key: "the past", Inputs: []state.Input{action(step{Do: "after", Key: "a", Value: -1})}},
	})
	require.NoError(t, err)
	require.ErrorContains(t, effects[0].Err, "no such step")
	require.Equal(t, 1, effects[0].Failed)
	require.Error(t, effects[1].Err)
	require.ErrorContains(t, effects[2].Err, "no function")
	require.NoError(t, effects[3].Err)
	require.Equal(t, []state.Timer{{Name: "a", Cancel: true}, {Input: 1, Name: "b", After: 1500 * time.Millisecond}, {Input: 2, Name: "c"}}, effects[4].Timers)
	require.ErrorContains(t, effects[5].Err, "from 0 seconds")

	endpoint.Token = "another"
	_, err = open(t, endpoint).Handle(t.Context(), oneGrain)
	require.Regexp(t, "401|Unauthenticated", err)
}

func serveSteps(t *testing.T, opts ...grpc.ServerOption) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := handler.NewServer(map[string]handler.Table{"t": handler.Handler[counted]{
		Actions: map[string]func(*handler.Grain[counted], handler.JSON) (any, error){"steps": steps},
		OnTimer: func(g *handler.Grain[counted], name string) error { g.After(0, name); return nil },
	}}, token, opts...)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
	return l.Addr().String()
}

func TestGoLibraryOverTLS(t *testing.T) {
	ca := testenv.NewCA(t)
	cert := ca.Issue("localhost")
	secure, err := credentials.NewServerTLSFromFile(cert.Cert, cert.Key)
	require.NoError(t, err)
	url := "grpcs://" + serveSteps(t, grpc.Creds(secure))
	testLibrary(t, config.Endpoint{URL: url, TLS: &config.ClientTLS{CA: ca.File}})
	_, err = open(t, config.Endpoint{URL: url}).Handle(t.Context(), oneGrain)
	require.ErrorContains(t, err, "certificate")
}
