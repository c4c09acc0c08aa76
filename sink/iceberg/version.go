package iceberg

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/hotfootdb/hotfoot/column"
)

// The columns that every row has besides its own.
const (
	LogName      = "_hotfoot_log"      // the id of the log that it came from, followed by /replay if it came by way of the table rejected
	PositionName = column.PositionName // its position in that log
	// TimeName is the sort key told as a time. A table has it if it is partitioned by the time of a sort key that is no timestamp.
	TimeName = "_hotfoot_time"
)

// The table's properties, or how they begin.
const (
	positionKey = "hotfoot.position." // and a log's id: its next position
	skippedKey  = "hotfoot.skipped."  // and a log's id: a list of Span
	columnKey   = "hotfoot.column."   // and a field's id: a source
	createdKey  = "hotfoot.created"   // in Unix microseconds
	sweepsKey   = "hotfoot.sweeps"    // see sweep
	// commitKey is the sequence number of Hotfoot's last commit. Each one's summary has it too, by which a rollback shows.
	commitKey = "hotfoot.commit"
)

// Version is a table at one moment. It never changes.
type Version struct {
	Identity
	Ref       string            // for Lake.At; empty if there is no snapshot
	Snapshot  int64             // zero if there is none
	Rows      int64             // in its data files, including any that delete files hide
	Fields    []Field           // in the table's order
	Positions map[string]int64  // by log: the lake has its rows before this, and no later one. A log that is absent has no rows here.
	Skipped   map[string][]Span // by log: rows before its position that an operator gave up
	// RolledBack says that another engine has made an older snapshot current, so the table lacks rows before Positions.
	RolledBack bool

	lake     *Lake
	meta     metadata
	list     string // the URI of the manifest list
	schema   *ice.Schema
	settings ice.Properties
}

// Identity tells a table from another of its name.
type Identity struct {
	UUID    string `json:"uuid,omitempty"`
	Created int64  `json:"created,omitempty"` // in Unix microseconds
}

// Span is the positions from From up to To.
type Span struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Field is a column of the lake.
//
// After a change of type, several have one Source. Each has those values that its type holds exactly, of the rows
// that were written since it was added, so a row's value is in any of them that is not null.
type Field struct {
	ID   int
	Name string
	// Source is the column's name in the store. It is empty for LogName, PositionName, TimeName, and a column that another engine added.
	Source string
	// Type is never Int32, and is zero for a type that Hotfoot lacks. Files hold JSON as a string.
	Type    column.Type
	Inexact bool // it may hold an integer that no float64 equals
}

// source is what Iceberg's schema cannot say of a column.
type source struct {
	Name    string `json:"name"`
	JSON    bool   `json:"json,omitempty"`
	Inexact bool   `json:"inexact,omitempty"`
}

var iceTypes = [...]ice.Type{
	column.String: ice.PrimitiveTypes.String, column.Int64: ice.PrimitiveTypes.Int64, column.Bool: ice.PrimitiveTypes.Bool,
	column.Float64: ice.PrimitiveTypes.Float64, column.Timestamp: ice.PrimitiveTypes.TimestampTz, column.JSON: ice.PrimitiveTypes.String,
}

// typeOf returns the type in which files hold an Iceberg type's values, or zero.
func typeOf(t ice.Type) column.Type {
	return column.Type(max(slices.IndexFunc(iceTypes[:], func(own ice.Type) bool { return own != nil && own.Equals(t) }), 0))
}

func (l *Lake) newVersion(meta metadata) (*Version, error) {
	if meta.Version() != 2 {
		return nil, fmt.Errorf("it has Iceberg's format version %d, and Hotfoot knows only 2", meta.Version())
	}
	v := &Version{lake: l, meta: meta, settings: meta.Properties(), Positions: map[string]int64{}, Skipped: map[string][]Span{}}
	v.Identity = Identity{meta.TableUUID().String(), v.number(createdKey)}
	for key, text := range v.settings {
		var err error
		if log, ok := strings.CutPrefix(key, positionKey); ok {
			v.Positions[log], err = strconv.ParseInt(text, 10, 64)
		} else if log, ok := strings.CutPrefix(key, skippedKey); ok {
			var spans []Span
			err = json.Unmarshal([]byte(text), &spans)
			v.Skipped[log] = spans
		}
		if err != nil {
			return nil, fmt.Errorf("property %s: %w", key, err)
		}
	}
	if err := v.useSchema(meta.CurrentSchema()); err != nil {
		return nil, err
	}
	s := meta.CurrentSnapshot()
	if s != nil {
		v.Snapshot, v.list, v.Rows = s.SnapshotID, s.ManifestList, summarized(s, "total-records")
		v.Ref = fmt.Sprintf("%d %d %s", s.SnapshotID, v.schema.ID, path.Base(s.ManifestList))
	}
	v.RolledBack = v.rolledBack(s)
	return v, nil
}

// rolledBack looks for Hotfoot's last commit among the ancestors of the current snapshot.
func (v *Version) rolledBack(s *table.Snapshot) bool {
	last := v.number(commitKey)
	if s == nil {
		return last > 0
	}
	for {
		if n := summarized(s, commitKey); n > 0 {
			return n != last
		}
		var parent *table.Snapshot
		if s.ParentSnapshotID != nil {
			parent = v.meta.SnapshotByID(*s.ParentSnapshotID)
		}
		if parent == nil || parent.SequenceNumber >= s.SequenceNumber {
			// The line ends in other engines' snapshots. It began before that commit if it has no parent, or if the commit is newer.
			return last > 0 && s.ParentSnapshotID == nil || last > s.SequenceNumber
		}
		s = parent
	}
}

func summarized(s *table.Snapshot, key string) (n int64) {
	if s != nil && s.Summary != nil {
		n, _ = strconv.ParseInt(s.Summary.Properties[key], 10, 64)
	}
	return n
}

func (v *Version) number(key string) int64 {
	n, _ := strconv.ParseInt(v.settings[key], 10, 64)
	return n
}

func (v *Version) useSchema(schema *ice.Schema) error {
	v.schema, v.Fields = schema, nil
	for _, f := range schema.Fields() {
		var from source
		if text, ok := v.settings[columnKey+strconv.Itoa(f.ID)]; ok {
			if err := json.Unmarshal([]byte(text), &from); err != nil {
				return fmt.Errorf("property %s%d: %w", columnKey, f.ID, err)
			}
		}
		field := Field{ID: f.ID, Name: f.Name, Source: from.Name, Type: typeOf(f.Type), Inexact: from.Inexact}
		if from.JSON && field.Type == column.String {
			field.Type = column.JSON
		}
		v.Fields = append(v.Fields, field)
	}
	return nil
}

// Own returns the column LogName, PositionName or TimeName. Its ID is zero if the table lacks it.
func (v *Version) Own(name string) Field {
	return v.find(func(f Field) bool { return f.Source == "" && f.Name == name })
}

func (v *Version) field(id int) Field { return v.find(func(f Field) bool { return f.ID == id }) }

func (v *Version) find(is func(Field) bool) Field {
	if i := slices.IndexFunc(v.Fields, is); i >= 0 {
		return v.Fields[i]
	}
	return Field{}
}

// At returns the fields and files of the Version that had a Ref, and none of its other facts.
// It works for sweepEvery after that version was replaced, even if its snapshot has expired.
func (l *Lake) At(ctx context.Context, ref string) (v *Version, err error) {
	var snapshot int64
	var schemaID int
	var list string
	if _, err := fmt.Sscanf(ref, "%d %d %s", &snapshot, &schemaID, &list); err != nil || strings.ContainsAny(list, `/\`) {
		return nil, fmt.Errorf("%.100q names no version of %s", ref, l.Name())
	}
	if v = l.last.Load(); v == nil || v.Ref != ref && (v.schema.ID != schemaID || v.meta.SnapshotByID(snapshot) == nil) {
		if v, err = l.Current(ctx); err != nil {
			return nil, err
		}
	}
	if v.Ref == ref {
		return v, nil
	}
	old := &Version{
		Identity: v.Identity, Ref: ref, Snapshot: snapshot, Fields: v.Fields,
		lake: l, meta: v.meta, list: v.folder("metadata") + "/" + list, schema: v.schema, settings: v.settings,
	}
	if s := v.meta.SnapshotByID(snapshot); s != nil {
		old.list = s.ManifestList
	}
	if schemaID == v.schema.ID {
		return old, nil
	}
	for _, schema := range v.meta.Schemas() {
		if schema.ID == schemaID {
			return old, old.useSchema(schema)
		}
	}
	return nil, errors.New("that version of " + l.Name() + " has expired")
}

// folder returns the URI of one of the table's folders.
func (v *Version) folder(name string) string {
	return strings.TrimSuffix(v.meta.Location(), "/") + "/" + name
}
