package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/hotfootdb/hotfoot/internal/bucket"
)

// A node that does not answer may be gone, or the one that asks may be cut off. The bucket can tell which:
// the asker leaves a note there, and a node that is alive removes it.
const (
	answerRounds = 5
	noteRounds   = 2*answerRounds + 1
)

// note is one that this node has seen waiting.
type note struct {
	text  string
	since time.Time
}

func (o owner) noteKey() string {
	return fmt.Sprintf("notes/%d-%s", o.Started, url.QueryEscape(o.Address))
}

// silent reports whether a process has left a note unanswered. It does not wait, so it is to be asked every round.
func (l *Logs) silent(ctx context.Context, o owner) bool {
	o.Node = ""
	seen := l.notes[o]
	if time.Since(seen.since) < l.node.rounds(noteRounds) {
		return false
	}
	text, err := l.bucket.Get(ctx, o.noteKey())
	if err == nil && string(text) == seen.text {
		return true
	} else if errors.Is(err, bucket.ErrNotFound) {
		text = []byte(rand.Text())
		err = l.bucket.Create(ctx, o.noteKey(), bucket.Bytes(text))
	}
	if err == nil {
		l.notes[o] = note{string(text), time.Now()}
	}
	return false
}

// dropNote removes the note, if there is one, for a process whose own log this one has taken.
func (l *Logs) dropNote(ctx context.Context, o owner) {
	if _, asked := l.notes[o]; asked {
		delete(l.notes, o)
		_ = l.bucket.Delete(ctx, o.noteKey()) // it does no harm there
	}
}

// AnswerNotes shows that this process is alive, until ctx ends. It must run from before OpenOwn.
func (l *Logs) AnswerNotes(ctx context.Context) {
	for key := (owner{Address: l.node.opts.Address, Started: l.node.started}).noteKey(); !l.node.Alone() && l.node.pause(ctx, answerRounds); {
		if _, err := l.bucket.Get(ctx, key); err == nil {
			_ = l.bucket.Delete(ctx, key) // there is time for a second try
		}
	}
}
