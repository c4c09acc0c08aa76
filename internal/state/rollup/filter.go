package rollup

import (
	"context"
	"regexp"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/script"
)

// filter is the script that says which events count.
type filter struct {
	script *script.Script
	reads  []string // the only columns that it reads; nil if they are not known
	pure   bool     // it gives the same answer for the same values of those, and does nothing else
}

var mayHaveEffects = regexp.MustCompile(`\b(random|os|require|print)\b`)

func newFilter(source config.Script, s *script.Script) *filter {
	if s == nil {
		return nil
	} else if source.IsURI() { // its text may change at any time
		return &filter{script: s}
	}
	reads := s.Fields(script.Main, 0)
	return &filter{script: s, reads: reads, pure: reads != nil && !mayHaveEffects.MatchString(string(source))}
}

type verdict uint8

const (
	leftOut verdict = iota
	kept
	failed
)

// sieve applies a filter to the batches of one Delta. If it is pure, the script runs once for each distinct set of values.
type sieve struct {
	*filter
	levels   []*level
	verdicts []verdict // for each group of the last level
	groups   []int32
	rows     []int32
	failed   int64
}

func (f *filter) newSieve() *sieve {
	s := &sieve{filter: f}
	for i := 0; f.pure && i < len(f.reads); i++ {
		s.levels = append(s.levels, newLevel())
	}
	return s
}

// choose returns the rows that count, which are valid until the next call.
func (s *sieve) choose(ctx context.Context, events *column.Batch) ([]int32, error) {
	if s.groups = zeroed(s.groups, events.Rows); !s.pure {
		s.groups, s.verdicts = column.Sequence(s.groups, events.Rows), s.verdicts[:0]
	}
	for i, l := range s.levels {
		l.divide(s.groups, exclusive(events.Values(s.reads[i])))
	}
	known, firsts := len(s.verdicts), s.rows[:0]
	for row, group := range s.groups {
		if int(group) == known+len(firsts) {
			firsts = append(firsts, int32(row))
		}
	}
	rows, undecided, err := s.script.Select(ctx, events.Take(firsts))
	if err != nil {
		return nil, err
	}
	s.verdicts = grown(s.verdicts, known+len(firsts))
	for _, row := range rows {
		s.verdicts[known+int(row)] = kept
	}
	for _, bad := range undecided {
		s.verdicts[known+bad.Row] = failed
	}
	s.rows = firsts[:0]
	for row, group := range s.groups {
		switch s.verdicts[group] {
		case kept:
			s.rows = append(s.rows, int32(row))
		case failed:
			s.failed++
		}
	}
	return s.rows, nil
}
