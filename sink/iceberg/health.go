package iceberg

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// Health is how a lake is doing, with the rows of every node.
type Health struct {
	Name        string    `json:"name"`
	Rows        int64     `json:"rows"`
	Files       int64     `json:"files"`
	Bytes       int64     `json:"bytes"`
	Snapshots   int       `json:"snapshots"`
	LastCommit  time.Time `json:"last_commit"`
	LastUpkeep  time.Time `json:"last_upkeep,omitzero"`   // that ended with no error
	UpkeepError string    `json:"upkeep_error,omitempty"` // of the last one
	Gaps        []Gap     `json:"gaps,omitempty"`
}

// Gap is rows of a log that were given up, and that the lake lacks.
type Gap struct {
	Log string `json:"log"`
	Span
}

// Last returns the table as it was last read or committed, or nil. It makes no request.
func (l *Lake) Last() *Version { return l.last.Load() }

// Health describes the version, and the upkeep as this node last saw it.
func (v *Version) Health() Health {
	s := v.meta.CurrentSnapshot()
	h := Health{
		Name: v.lake.Name(), Rows: v.Rows, Files: summarized(s, "total-data-files"), Bytes: summarized(s, "total-files-size"),
		Snapshots: v.snapshots(), LastCommit: time.UnixMilli(v.meta.LastUpdatedMillis()).UTC(),
	}
	if upkept := v.lake.upkept.Load(); upkept != nil {
		h.LastUpkeep, h.UpkeepError = upkept.Done, upkept.Error
	}
	for _, log := range slices.Sorted(maps.Keys(v.Skipped)) {
		for _, span := range v.Skipped[log] {
			h.Gaps = append(h.Gaps, Gap{log, span})
		}
	}
	return h
}

// GapRows returns how many rows the gaps have.
func (h Health) GapRows() (rows int64) {
	for _, gap := range h.Gaps {
		rows += gap.To - gap.From
	}
	return rows
}

// Warnings says what an operator or a reader of the lake needs to know.
func (v *Version) Warnings() []string {
	h, all := v.Health(), slices.Clone(v.aboutColumns())
	if n := len(h.Gaps); n > 0 {
		last := h.Gaps[n-1]
		text := fmt.Sprintf("the lake lacks %d rows that were given up: positions %d up to %d of log %s", h.GapRows(), last.From, last.To, last.Log)
		if n > 1 {
			text += fmt.Sprintf(", and %d more ranges that `hotfoot status --json` lists", n-1)
		}
		all = append(all, text)
	}
	if when := v.settings[rollbackKey]; when != "" {
		all = append(all, "the lake lacks the rows that a rollback took, which was accepted at "+when)
	}
	if h.UpkeepError != "" {
		all = append(all, "the lake's upkeep failed: "+h.UpkeepError)
	}
	return all
}
