package iceberg

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/hotfootdb/hotfoot/column"
)

// The columns that every row has besides its own.
const (
	LogName      = "_hotfoot_log"      // the id of the log that it came from; see LogOf
	PositionName = column.PositionName // its position in that log
	// TimeName is the sort key told as a time. A table has it if it is partitioned by the time of a sort key that is no timestamp.
	TimeName = "_hotfoot_time"
)

// ReplaySuffix ends the LogName of rows that came by way of the table rejected.
const ReplaySuffix = "/replay"

// The table's properties, or how they begin.
const (
	positionKey = "hotfoot.position." // and a log's id: its next position
	skippedKey  = "hotfoot.skipped."  // and a log's id: a list of Span
	restartsKey = "hotfoot.restarts." // and a log's id: how often its position has been moved back
	columnKey   = "hotfoot.column."   // and a field's id: a source
	createdKey  = "hotfoot.created"   // in Unix microseconds
	sweepsKey   = "hotfoot.sweeps"    // see sweep
	sweptKey    = "hotfoot.swept"     // when the last one began, in Unix microseconds
	rollbackKey = "hotfoot.rollback"  // when an operator accepted a rollback, in RFC 3339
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
	folded   []Field // which older files have

	// Status asks for these often.
	snapshots    func() int
	aboutColumns func() []string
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
	Folded  bool   `json:"folded,omitempty"` // into a column of floats, and dropped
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
	sources := map[int]source{}
	for key, text := range v.settings {
		var err error
		if log, ok := strings.CutPrefix(key, positionKey); ok {
			v.Positions[log], err = strconv.ParseInt(text, 10, 64)
		} else if log, ok := strings.CutPrefix(key, skippedKey); ok {
			var spans []Span
			err = json.Unmarshal([]byte(text), &spans)
			v.Skipped[log] = spans
		} else if text, ok := strings.CutPrefix(key, columnKey); ok {
			var from source
			id, _ := strconv.Atoi(text)
			err = json.Unmarshal([]byte(v.settings[key]), &from)
			sources[id] = from
		}
		if err != nil {
			return nil, fmt.Errorf("property %s: %w", key, err)
		}
	}
	v.schema = meta.CurrentSchema()
	v.readFields(sources)
	s := meta.CurrentSnapshot()
	if s != nil {
		v.Snapshot, v.list, v.Rows = s.SnapshotID, s.ManifestList, summarized(s, "total-records")
		v.Ref = fmt.Sprintf("%d %d %s", s.SnapshotID, s.SequenceNumber, path.Base(s.ManifestList))
	}
	v.RolledBack = v.rolledBack(s)
	v.snapshots = sync.OnceValue(func() int { return len(meta.Snapshots()) })
	v.aboutColumns = sync.OnceValue(func() []string {
		if s == nil {
			return nil
		}
		_, unmet := l.partitioning(v.Fields)
		return append(v.siblings(v.Health().Bytes), unmet...)
	})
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

func (v *Version) readFields(sources map[int]source) {
	for _, f := range v.schema.Fields() {
		from := sources[f.ID]
		field := Field{ID: f.ID, Name: f.Name, Source: from.Name, Type: typeOf(f.Type), Inexact: from.Inexact}
		if from.JSON && field.Type == column.String {
			field.Type = column.JSON
		}
		v.Fields = append(v.Fields, field)
	}
	for _, id := range slices.Sorted(maps.Keys(sources)) {
		if from := sources[id]; from.Folded {
			v.folded = append(v.folded, Field{ID: id, Name: from.Name, Source: from.Name, Type: column.Int64})
		}
	}
}

// Own returns the column LogName, PositionName or TimeName. Its ID is zero if the table lacks it.
func (v *Version) Own(name string) Field {
	return v.find(func(f Field) bool { return f.Source == "" && f.Name == name })
}

// logName returns the LogName of a log's next rows. A log that gives its positions to new rows gets a new name,
// so that a name and a position stand for one row.
func (v *Version) logName(log string) string {
	if n := v.number(restartsKey + log); n > 0 {
		return log + "/" + strconv.FormatInt(n+1, 10)
	}
	return log
}

// LogOf returns the log that the rows with some LogName came from, and whether their positions are still that log's.
// They are not if it has since given them to other rows, or if the name ends in ReplaySuffix.
func (v *Version) LogOf(name string) (log string, current bool) {
	log, _, _ = strings.Cut(name, "/")
	return log, name == v.logName(log)
}

func (v *Version) field(id int) Field { return v.find(func(f Field) bool { return f.ID == id }) }

func (v *Version) find(is func(Field) bool) Field {
	if i := slices.IndexFunc(v.Fields, is); i >= 0 {
		return v.Fields[i]
	}
	return Field{}
}

// At returns the files of the Version that had a Ref, fields that take in all of their values, and none of its
// other facts. It works for sweepEvery after that version was replaced, even if its snapshot has expired.
func (l *Lake) At(ctx context.Context, ref string) (v *Version, err error) {
	var snapshot, sequence int64
	var list string
	if _, err := fmt.Sscanf(ref, "%d %d %s", &snapshot, &sequence, &list); err != nil || strings.ContainsAny(list, `/\`) {
		return nil, fmt.Errorf("%.100q names no version of %s", ref, l.Name())
	}
	if v = l.last.Load(); v == nil || v.meta.LastSequenceNumber() < sequence {
		if v, err = l.Current(ctx); err != nil {
			return nil, err
		}
	}
	if v.Ref == ref {
		return v, nil
	}
	old := new(*v)
	old.Ref, old.Snapshot, old.Fields, old.Rows, old.Positions, old.Skipped = ref, snapshot, slices.Concat(v.folded, v.Fields), 0, nil, nil
	if old.list = v.folder("metadata") + "/" + list; !v.owns(list) {
		if s := v.meta.SnapshotByID(snapshot); s != nil {
			old.list = s.ManifestList
		}
	}
	return old, nil
}

// Metadata returns the URI of the version's metadata file, and a value whose JSON is that file's.
func (v *Version) Metadata() (uri string, content any) { return v.meta.uri, v.meta.Metadata }

// folder returns the URI of one of the table's folders.
func (v *Version) folder(name string) string {
	return strings.TrimSuffix(v.meta.Location(), "/") + "/" + name
}
