package iceberg

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/format/lake"
)

// vectorizedKey is the property that chooses Spark's reader. Its default one fails on Parquet's delta encodings, which our files have.
const vectorizedKey = "read.parquet.vectorization.enabled"

// Create makes the table, unless another node just has. Its first rows bring its columns and partitions.
func (l *Lake) Create(ctx context.Context) (*Version, error) {
	creating, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	schema := ice.NewSchema(0, newField(1, LogName, column.String), newField(2, PositionName, column.Int64))
	err := l.catalog.create(creating, schema, ice.Properties{createdKey: strconv.FormatInt(l.now().UnixMicro(), 10)})
	if err != nil && !errors.Is(err, errConflict) {
		return nil, fmt.Errorf("creating %s: %w", l.Name(), err)
	}
	return l.Current(ctx)
}

func newField(id int, name string, t column.Type) ice.NestedField {
	return ice.NestedField{ID: id, Name: name, Type: iceTypes[t]}
}

// draft is a version's columns while they are being changed.
type draft struct {
	*Version
	Fields  []Field
	lastID  int
	sources ice.Properties // those that have changed, and any other property to set
}

func (v *Version) draft() *draft {
	return &draft{Version: v, Fields: slices.Clone(v.Fields), lastID: v.meta.LastColumnID(), sources: ice.Properties{}}
}

func isOwnColumn(f Field) bool {
	return f.Source == "" && slices.Contains([]string{LogName, PositionName, TimeName}, f.Name)
}

// add puts a column after the others, and before Hotfoot's own unless it is one.
func (d *draft) add(f Field) {
	d.lastID++
	f.ID = d.lastID
	at := len(d.Fields)
	for at > 0 && f.Source != "" && isOwnColumn(d.Fields[at-1]) {
		at--
	}
	if d.Fields = slices.Insert(d.Fields, at, f); f.Source != "" {
		d.sources[sourceKey(f)] = sourceOf(f).String()
	}
}

func (d *draft) addOwn(name string, t column.Type) {
	if !slices.ContainsFunc(d.Fields, func(f Field) bool { return f.Name == name }) {
		d.add(Field{Name: name, Type: t})
	}
}

func sourceKey(f Field) string { return columnKey + strconv.Itoa(f.ID) }

func sourceOf(f Field) source {
	return source{Name: f.Source, JSON: f.Type == column.JSON, Inexact: f.Inexact}
}

func (s source) String() string {
	text, _ := json.Marshal(s) // strings and booleans cannot fail
	return string(text)
}

// claim gives a schema's new columns those of their names that another engine has made, as in a table that was made beforehand.
func (d *draft) claim(schema column.Schema) {
	var names []string
	for i := range d.Fields {
		f := &d.Fields[i]
		if f.Source != "" || f.Type == 0 || isOwnColumn(*f) {
			continue
		} else if names == nil {
			names = schema.LakeNames()
		}
		at := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, f.Name) })
		if at < 0 || first(d.Fields, schema[at].Name).ID != 0 {
			continue
		}
		if f.Source = schema[at].Name; f.Type == column.String && schema[at].Type == column.JSON {
			f.Type = column.JSON
		}
		d.sources[sourceKey(*f)] = sourceOf(*f).String()
	}
}

// extend adds the columns that it takes to hold a schema's values, by the rules of package lake.
func (d *draft) extend(schema column.Schema) {
	const noSource = "\x00" // which keeps a name from being taken
	d.claim(schema)
	var r lake.Record
	for _, f := range d.Fields {
		r.Columns = append(r.Columns, lake.Column{Name: f.Name, Type: f.Type, Source: cmp.Or(f.Source, noSource), Inexact: f.Inexact})
	}
	r.Columns = append(r.Columns, lake.Column{Name: TimeName, Source: noSource})
	for _, spec := range d.meta.PartitionSpecs() {
		for _, p := range spec.Fields() {
			r.Columns = append(r.Columns, lake.Column{Name: p.Name, Source: noSource})
		}
	}
	next := r.Extend(schema, false).Columns
	for i := range d.Fields {
		if f := &d.Fields[i]; f.Inexact != next[i].Inexact {
			f.Inexact = true
			d.sources[sourceKey(*f)] = sourceOf(*f).String()
		}
	}
	for _, c := range next[len(r.Columns):] {
		d.add(Field{Name: c.Name, Source: c.Source, Type: c.Type, Inexact: c.Inexact})
	}
}

// first returns the column that has a source's name. Its ID is zero if there is none.
func first(fields []Field, source string) Field {
	if i := slices.IndexFunc(fields, func(f Field) bool { return strings.EqualFold(f.Source, source) }); i >= 0 {
		return fields[i]
	}
	return Field{}
}

// timeField returns the column that has the events' own times. Its ID is zero if there is none.
func (l *Lake) timeField(fields []Field) Field {
	if i := slices.IndexFunc(fields, func(f Field) bool { return f.Source == "" && f.Name == TimeName }); i >= 0 {
		return fields[i]
	} else if f := first(fields, l.table.SortBy); f.Type == column.Timestamp {
		return f
	}
	return Field{}
}

func (l *Lake) byEventTime(p config.Partition) bool {
	return strings.EqualFold(p.Column, l.table.SortBy) && slices.Contains([]string{"year", "month", "day", "hour"}, p.Transform)
}

// partitioning returns the fields of the spec that the config asks for, without their ids, and says which cannot be had.
func (l *Lake) partitioning(fields []Field) (spec []ice.PartitionField, warnings []string) {
	for _, p := range l.Partitions(l.table.SortBy) {
		f := first(fields, p.Column)
		if l.byEventTime(p) {
			f = l.timeField(fields)
		}
		transform, err := ice.ParseTransform(p.Transform)
		switch kind, _, _ := strings.Cut(p.Transform, "["); {
		case f.ID == 0:
			warnings = append(warnings, fmt.Sprintf("the table is not partitioned by %s until a row has that column", p.Column))
		case err != nil || f.Type == 0 || f.Type == column.Float64 || !transform.CanTransform(iceTypes[f.Type]):
			warnings = append(warnings, fmt.Sprintf("the table is not partitioned by %s: %s does not apply to its type, %s", p.Column, p.Transform, f.Type))
		case kind == "identity":
			spec = append(spec, ice.PartitionField{SourceIDs: []int{f.ID}, Name: f.Name, Transform: transform})
		default: // its name must be no column's
			name := "_" + strings.TrimPrefix(f.Name, "_") + "_" + strings.NewReplacer("[", "_", "]", "").Replace(p.Transform)
			for slices.ContainsFunc(fields, func(f Field) bool { return strings.EqualFold(f.Name, name) }) {
				name += "_"
			}
			spec = append(spec, ice.PartitionField{SourceIDs: []int{f.ID}, Name: name, Transform: transform})
		}
	}
	return spec, warnings
}

func samePartition(a, b ice.PartitionField) bool {
	return a.SourceID() == b.SourceID() && a.Transform.Equals(b.Transform)
}

func partitionFields(spec ice.PartitionSpec) (fields []ice.PartitionField) {
	for _, p := range spec.Fields() {
		fields = append(fields, p)
	}
	return fields
}

// change returns the commit that gives the table the draft's columns, and the config's partitions and order. It is nil if it has them.
func (d *draft) change() (*change, error) {
	c := &change{properties: d.sources}
	if !slices.EqualFunc(d.Fields, d.Version.Fields, func(a, b Field) bool { return a.ID == b.ID && a.Name == b.Name }) {
		fields := make([]ice.NestedField, len(d.Fields))
		for i, f := range d.Fields {
			var known bool
			if fields[i], known = d.schema.FindFieldByID(f.ID); !known {
				fields[i] = newField(f.ID, f.Name, f.Type)
			}
			fields[i].Name = f.Name
		}
		c.schemaID = new(0)
		for _, other := range d.meta.Schemas() {
			*c.schemaID = max(*c.schemaID, other.ID+1)
		}
		c.updates = append(c.updates, table.NewAddSchemaUpdate(ice.NewSchemaWithIdentifiers(*c.schemaID, d.schema.IdentifierFieldIDs, fields...)), table.NewSetCurrentSchemaUpdate(-1))
	}
	order, err := d.order()
	if c.updates = slices.Concat(c.updates, d.spec(), order); err != nil || len(c.updates)+len(c.properties) == 0 {
		return nil, err
	}
	return c, nil
}

func (d *draft) spec() (updates []table.Update) {
	want, _ := d.lake.partitioning(d.Fields)
	var known []ice.PartitionField
	id, found, lastField := 0, -1, ice.PartitionDataIDStart-1
	for _, spec := range d.meta.PartitionSpecs() {
		if slices.EqualFunc(want, partitionFields(spec), samePartition) && found != d.meta.DefaultPartitionSpec() {
			found = spec.ID()
		}
		id, known = max(id, spec.ID()+1), append(known, partitionFields(spec)...)
	}
	if _, ok := d.sharedSpec(); !ok && len(want) > 0 { // another engine made the table, or has removed it
		updates = append(updates, table.NewAddPartitionSpecUpdate(new(ice.NewPartitionSpecID(id)), false))
		id++
	}
	if found == d.meta.DefaultPartitionSpec() {
		return updates
	} else if found >= 0 {
		return append(updates, table.NewSetDefaultSpecUpdate(found))
	}
	if last := d.meta.LastPartitionSpecID(); last != nil {
		lastField = max(lastField, *last)
	}
	for i, p := range want {
		if at := slices.IndexFunc(known, func(other ice.PartitionField) bool { return samePartition(p, other) }); at >= 0 {
			want[i] = known[at]
		} else {
			lastField++
			want[i].FieldID = lastField
		}
	}
	return append(updates, table.NewAddPartitionSpecUpdate(new(ice.NewPartitionSpecID(id, want...)), false), table.NewSetDefaultSpecUpdate(-1))
}

// order sorts files as segments are, which is how their rows come.
func (d *draft) order() ([]table.Update, error) {
	var want []table.SortField
	for _, name := range slices.Compact([]string{d.lake.table.HashBy, d.lake.table.SortBy}) {
		if f := first(d.Fields, name); f.ID != 0 {
			want = append(want, table.SortField{SourceIDs: []int{f.ID}, Transform: ice.IdentityTransform{}, Direction: table.SortASC, NullOrder: table.NullsFirst})
		}
	}
	is := func(order table.SortOrder) bool {
		same := order.Len() == len(want)
		for i := 0; same && i < len(want); i++ {
			same = want[i].Equals(order.Field(i))
		}
		return same
	}
	if is(d.meta.SortOrder()) {
		return nil, nil
	}
	id := 1
	for _, order := range d.meta.SortOrders() {
		if is(order) {
			return []table.Update{table.NewSetDefaultSortOrderUpdate(order.OrderID())}, nil
		}
		id = max(id, order.OrderID()+1)
	}
	if len(want) == 0 {
		return nil, nil
	}
	order, err := table.NewSortOrder(id, want)
	return []table.Update{table.NewAddSortOrderUpdate(&order), table.NewSetDefaultSortOrderUpdate(-1)}, err
}

// evolve returns a version whose columns hold the values of some schemas, and that follows the config.
func (l *Lake) evolve(ctx context.Context, from *Version, schemas ...column.Schema) (*Version, error) {
	v, err := l.commit(ctx, from, func(v *Version) (*change, error) {
		for _, f := range v.schema.Fields() {
			if f.Required {
				return nil, fmt.Errorf("column %s of %s is required, and any of Hotfoot's may be null; make it optional", f.Name, l.Name())
			}
		}
		d := v.draft()
		if _, set := v.settings[vectorizedKey]; !set {
			d.sources[vectorizedKey] = "false"
		}
		d.addOwn(LogName, column.String)
		d.addOwn(PositionName, column.Int64)
		for _, schema := range schemas {
			d.extend(schema)
		}
		if l.timeField(d.Fields).ID == 0 && (l.Retention > 0 || slices.ContainsFunc(l.Partitions(l.table.SortBy), l.byEventTime)) {
			d.addOwn(TimeName, column.Timestamp)
		}
		return d.change()
	})
	if err == nil && len(v.folds()) > len(from.folds()) {
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
	return v, err
}
