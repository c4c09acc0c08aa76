package remote

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hotfootdb/hotfoot/proto"
)

// These are the messages of handler.proto as HTTP carries them. Protobuf's own
// JSON would put each document in base64; here it is embedded as it is.

type jsonRequest struct {
	Table  string      `json:"table"`
	Grains []jsonGrain `json:"grains"`
}

type jsonGrain struct {
	Key      string          `json:"key"`
	Document json.RawMessage `json:"document"`
	Inputs   []jsonInput     `json:"inputs"`
	Pages    []jsonPage      `json:"pages"`
}

type jsonInput struct {
	Kind      string          `json:"kind"`
	Body      json.RawMessage `json:"body"`
	Action    string          `json:"action,omitempty"`
	Timer     string          `json:"timer,omitempty"`
	FromTable string          `json:"from_table,omitempty"`
	FromKey   *string         `json:"from_key,omitempty"` // a key may be empty
}

type jsonRead struct {
	Map     string `json:"map"`
	From    string `json:"from"`
	To      string `json:"to"`
	Reverse bool   `json:"reverse"`
	Limit   int32  `json:"limit"`
}

type jsonPage struct {
	Read    jsonRead    `json:"read"`
	Entries []jsonEntry `json:"entries"`
	More    bool        `json:"more"`
}

type jsonEntry struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value"`
}

type jsonResult struct {
	Key      string
	Error    string
	Failed   *int32
	Reads    []jsonRead
	Handled  int32
	Document json.RawMessage
	Maps     []struct {
		Map, Key string
		Value    json.RawMessage
		Delete   bool
	}
	Emits []struct {
		Input int32
		Table string
		Event json.RawMessage
	}
	Sends []struct {
		Input      int32
		Table, Key string
		Body       json.RawMessage
	}
	Timers []struct {
		Input   int32
		Name    string
		Seconds *float64
		Cancel  bool
	}
	Replies []struct {
		Input int32
		Body  json.RawMessage
	}
}

func encodeRequest(req *proto.HandleRequest) ([]byte, error) {
	out := jsonRequest{Table: req.Table, Grains: make([]jsonGrain, len(req.Grains))}
	for i, g := range req.Grains {
		grain := jsonGrain{Key: g.Key, Document: g.Document, Inputs: make([]jsonInput, len(g.Inputs)), Pages: make([]jsonPage, len(g.Pages))}
		for i, in := range g.Inputs {
			if grain.Inputs[i] = (jsonInput{Kind: in.Kind, Body: in.Body, Action: in.Action, Timer: in.Timer, FromTable: in.FromTable}); in.FromTable != "" {
				grain.Inputs[i].FromKey = &in.FromKey
			}
		}
		for i, p := range g.Pages {
			page := jsonPage{jsonRead{p.Read.Map, p.Read.From, p.Read.To, p.Read.Reverse, p.Read.Limit}, make([]jsonEntry, len(p.Entries)), p.More}
			for i, e := range p.Entries {
				page.Entries[i] = jsonEntry{e.Key, e.Value}
			}
			grain.Pages[i] = page
		}
		out.Grains[i] = grain
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(out)
	return text.Bytes(), err
}

// decodeReply refuses a field that it does not know, since a misspelt effect would otherwise be lost in silence.
func decodeReply(text []byte) (*proto.HandleResponse, error) {
	var in struct{ Results []jsonResult }
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&in); err != nil {
		return nil, fmt.Errorf("its reply is not the JSON of the protocol: %w", err)
	}
	if len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0 {
		return nil, errors.New("its reply goes on after the JSON")
	}
	reply := &proto.HandleResponse{}
	for _, r := range in.Results {
		result := &proto.HandleResult{Key: r.Key, Error: r.Error, Failed: r.Failed, Handled: r.Handled, Document: r.Document}
		for _, x := range r.Reads {
			result.Reads = append(result.Reads, &proto.HandleRead{Map: x.Map, From: x.From, To: x.To, Reverse: x.Reverse, Limit: x.Limit})
		}
		for _, x := range r.Maps {
			result.Maps = append(result.Maps, &proto.HandleChange{Map: x.Map, Key: x.Key, Value: x.Value, Delete: x.Delete})
		}
		for _, x := range r.Emits {
			result.Emits = append(result.Emits, &proto.HandleEmit{Input: x.Input, Table: x.Table, Event: x.Event})
		}
		for _, x := range r.Sends {
			result.Sends = append(result.Sends, &proto.HandleSend{Input: x.Input, Table: x.Table, Key: x.Key, Body: x.Body})
		}
		for _, x := range r.Timers {
			result.Timers = append(result.Timers, &proto.HandleTimer{Input: x.Input, Name: x.Name, Seconds: x.Seconds, Cancel: x.Cancel})
		}
		for _, x := range r.Replies {
			result.Replies = append(result.Replies, &proto.HandleReply{Input: x.Input, Body: x.Body})
		}
		reply.Results = append(reply.Results, result)
	}
	return reply, nil
}
