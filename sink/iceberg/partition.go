package iceberg

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	ice "github.com/apache/iceberg-go"

	"github.com/hotfootdb/hotfoot/column"
)

const (
	// Of the partitions in the rows that are written together, the largest mostPartitions get a file each, and so does
	// any with partitionRows. The other rows share a file under a spec that has no partitions.
	// Engines pass over that file by its statistics, and upkeep moves its rows to their partitions as it merges.
	mostPartitions = 100
	partitionRows  = 1000
	// A partition's value is in manifests, and in engines' types for dates. Rows with a longer
	// text, or a time outside the years 1 to 9999, go to the shared file too.
	maxPartitionText    = 256
	firstTime, lastTime = -62135596800e6, 253402300800e6 - 1
)

// partition is some rows that go to one file.
type partition struct {
	spec   ice.PartitionSpec
	values map[int]any // by partition field
	rows   int
}

// unfit stands for a value that no partition may have.
type unfit struct{}

// partitionValues returns the distinct values that a transform gives for a column, and each row's index among them.
func partitionValues(transform ice.Transform, v *column.Vector) (values []any, of []int32) {
	_, byTime := transform.(ice.TimeTransform)
	values, of = []any{nil}, make([]int32, v.Len())
	byValue, byKey := map[any]int32{nil: 0}, map[int64]int32{}
	index, last := int32(-1), int64(0)
	for row := range of {
		if v.IsNull(row) {
			continue
		}
		var key int64
		if v.Type.IsText() {
			key = int64(v.Codes[row])
		} else if key = v.Ints[row]; byTime {
			key = column.FloorDiv(key, time.Hour.Microseconds())
		}
		if index < 0 || key != last {
			var known bool
			if index, known = byKey[key]; !known {
				value := partitionValue(transform, v, row)
				if index, known = byValue[value]; !known {
					index, values = int32(len(values)), append(values, value)
					byValue[value] = index
				}
				byKey[key] = index
			}
		}
		of[row], last = index, key
	}
	return values, of
}

func partitionValue(transform ice.Transform, v *column.Vector, row int) any {
	var from ice.Literal
	switch v.Type {
	case column.Int64:
		from = ice.Int64Literal(v.Ints[row])
	case column.Bool:
		from = ice.BoolLiteral(v.Ints[row] != 0)
	case column.Timestamp:
		if v.Ints[row] < firstTime || v.Ints[row] > lastTime {
			return unfit{}
		}
		from = ice.TimestampLiteral(v.Ints[row])
	default:
		from = ice.StringLiteral(v.Bytes(row))
	}
	to := transform.Apply(ice.Optional[ice.Literal]{Val: from, Valid: true})
	if !to.Valid {
		return unfit{}
	}
	switch value := to.Val.Any().(type) {
	case string:
		if len(value) > maxPartitionText {
			return unfit{}
		}
	case int32:
		if transform.Equals(ice.DayTransform{}) {
			return ice.Date(value)
		}
	}
	return to.Val.Any()
}

// divide returns the partitions of some rows, of which the first is the shared file, and each row's index among them.
// values gives a field's values with a slot for each row.
func (v *Version) divide(rows int, values func(Field) *column.Vector) (parts []partition, of []int64, _ error) {
	spec := v.meta.PartitionSpec()
	parts, of = []partition{{spec: spec, values: map[int]any{}}}, make([]int64, rows)
	if spec.NumFields() == 0 {
		parts[0].rows = rows
		return parts, of, nil
	}
	for _, p := range spec.Fields() {
		source := v.field(p.SourceID())
		if source.Type == 0 || source.Type == column.Float64 {
			return nil, nil, fmt.Errorf("another engine has partitioned the table by %s, by whose type Hotfoot cannot", p.Name)
		}
		distinct, indexes := partitionValues(p.Transform, values(source))
		var finer []partition
		known, last, index := map[[2]int32]int64{}, [2]int32{-1}, int64(0)
		for row, value := range indexes {
			if pair := [2]int32{int32(of[row]), value}; pair != last {
				var ok bool
				if index, ok = known[pair]; !ok {
					index, finer = int64(len(finer)), append(finer, partition{spec: spec, values: maps.Clone(parts[of[row]].values)})
					known[pair], finer[index].values[p.FieldID] = index, distinct[value]
				}
				last = pair
			}
			of[row] = index
			finer[index].rows++
		}
		parts = finer
	}

	shared, hasShared := v.sharedSpec()
	largest := column.Sequence(nil, len(parts))
	slices.SortStableFunc(largest, func(a, b int32) int { return cmp.Compare(parts[b].rows, parts[a].rows) })
	files, place := []partition{{spec: shared, values: map[int]any{}}}, make([]int64, len(parts))
	for _, i := range largest {
		p := parts[i]
		if fits := !slices.Contains(slices.Collect(maps.Values(p.values)), any(unfit{})); fits && (len(files) <= mostPartitions || p.rows >= partitionRows) {
			place[i], files = int64(len(files)), append(files, p)
		} else if files[0].rows += p.rows; !hasShared {
			return nil, nil, errors.New("the table has no spec without partitions")
		}
	}
	for row, i := range of {
		of[row] = place[i]
	}
	return files, of, nil
}

func (v *Version) sharedSpec() (ice.PartitionSpec, bool) {
	for _, spec := range v.meta.PartitionSpecs() {
		if spec.NumFields() == 0 {
			return spec, true
		}
	}
	return ice.PartitionSpec{}, false
}

// eventTimes returns the values of a timeField for some rows. TimeName has the first time that the sort
// key's columns give, by the rules for a timestamp column.
func (v *Version) eventTimes(b *column.Batch, field Field) column.Vector {
	var keys []column.Column
	for _, f := range v.Fields {
		if f == field && f.Source != "" || field.Source == "" && column.BelongsTo(f.Source, v.lake.table.SortBy) {
			if i := slices.IndexFunc(b.Columns, func(c column.Column) bool { return c.Name == key(f) }); i >= 0 {
				keys = append(keys, b.Columns[i])
			}
		}
	}
	rows, zone := b.Rows, v.lake.table.Zone()
	out := column.Vector{Type: column.Timestamp, Ints: make([]int64, rows)}
	if len(keys) == 1 && !keys[0].Sparse && !keys[0].HasNulls() && keys[0].Type == column.Int64 {
		unitOf := func(x int64) time.Duration { return (&column.Vector{Type: column.Int64, Ints: []int64{x}}).TimeUnit() }
		if unit := unitOf(slices.Min(keys[0].Ints)); unit != 0 && unit == unitOf(slices.Max(keys[0].Ints)) {
			for row, x := range keys[0].Ints {
				out.Ints[row] = x * int64(unit) / int64(time.Microsecond)
			}
			return out
		}
	}
	out.Nulls = slices.Repeat([]bool{true}, rows)
	var text []byte
	for _, c := range keys {
		for slot := range c.Len() {
			if c.IsNull(slot) || !out.Nulls[c.Row(slot)] {
				continue
			}
			var micros int64
			ok := c.Type == column.Timestamp
			if ok {
				micros = c.Ints[slot]
			} else {
				text = c.AppendText(text[:0], slot)
				if micros, ok = column.ParseEpoch(text); !ok && c.Type.IsText() {
					micros, ok = column.ParseTime(text, zone, column.Unambiguous)
				}
			}
			if ok {
				out.Ints[c.Row(slot)], out.Nulls[c.Row(slot)] = micros, false
			}
		}
	}
	return out
}
