package history

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/table"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
	"github.com/hotfootdb/hotfoot/sink/iceberg/datafile"
)

// The lake keeps every column in every type that it has had. The history has the store's columns, and reads each
// field of the lake into the column that has its values now. The data rules settle what does not fit: a column widens
// if it can, and else those values are in a sibling. A column that the store has never had, as on a new node, is added.

// place says where a field's values are, if that is not simply the column that its Source names.
type place struct {
	field   int
	home    column.Field
	sibling string // for the values that do not convert to home's type; empty if all do
}

// table returns a version of the lake, which may be nil, with the columns of a history whose hot rows are as described.
func (s sink) table(ctx context.Context, v *iceberg.Version, hot table.Info, tails []table.Tail) (*lakeTable, error) {
	t := &lakeTable{sink: s, version: v, info: hot}
	if t.info.Rows, t.info.Columns = 0, slices.Clone(hot.Columns); v == nil {
		return t, nil
	}
	retired := map[string]string{}
	for _, tail := range tails {
		maps.Copy(retired, tail.Retired)
	}
	large, err := largeIntegers(ctx, v, hot.Columns)
	if err != nil {
		return nil, s.unreadable(err)
	}
	t.info.Rows = v.Rows
	t.info.Columns, t.moves = arrange(t.info.Columns, retired, v.Fields, large)
	return t, nil
}

// largeIntegers returns the ids of the fields that may have a value which is no int32, if some column is of that type.
func largeIntegers(ctx context.Context, v *iceberg.Version, columns column.Schema) (map[int]bool, error) {
	large := map[int]bool{}
	if !slices.ContainsFunc(columns, func(f column.Field) bool { return f.Type == column.Int32 }) {
		return large, nil
	}
	integers := slices.DeleteFunc(slices.Clone(v.Fields), func(f iceberg.Field) bool { return f.Type != column.Int64 || f.Source == "" })
	_, err := v.Files(ctx, func(file *iceberg.File) bool {
		for _, f := range integers {
			if s := file.Stats(f.ID); s.Values && (!s.Bounded || s.Min.Int < math.MinInt32 || s.Max.Int > math.MaxInt32) {
				large[f.ID] = true
			}
		}
		return false
	})
	return large, err
}

// arrange adds to and widens the store's columns, in place, to hold the lake's fields.
func arrange(columns column.Schema, retired map[string]string, fields []iceberg.Field, large map[int]bool) (_ column.Schema, moves []place) {
	index, stored := map[string]int{}, len(columns)
	for i, f := range columns {
		index[column.Fold(f.Name)] = i
	}
	add := func(f column.Field) { index[column.Fold(f.Name)], columns = len(columns), append(columns, f) }
	// heir returns the name of the column that has the values of a name now, or "" if they were dropped.
	heir := func(name string) string {
		for range retired { // which ends a circle of renamings
			next, gone := retired[column.Fold(name)]
			if i, ok := index[column.Fold(name)]; !gone || ok && i < stored {
				break
			}
			name = next
		}
		return name
	}
	homes := map[int]int{} // the place in columns for each field's id
	for _, f := range fields {
		own := column.Field{Name: heir(f.Source), Type: f.Type, Inexact: f.Inexact}
		if own.Name == "" || f.Type == 0 {
			continue
		}
		if i, ok := index[column.Fold(own.Name)]; !ok {
			add(own)
		} else if i >= stored {
			columns[i] = own // its latest type
		}
		homes[f.ID] = index[column.Fold(own.Name)]
	}
	for _, f := range fields {
		if i, ok := homes[f.ID]; ok && !fits(f, columns[i].Type, large) {
			retyped := retired[column.Fold(columns[i].Name)] == columns[i].Name
			if wide, ok := column.Widen(columns[i], column.Field{Type: f.Type, Inexact: f.Inexact}); ok && (!retyped || wide.Type == column.Int64) {
				columns[i] = wide
			}
		}
	}
	for _, f := range fields {
		i, ok := homes[f.ID]
		if !ok {
			continue
		}
		p := place{field: f.ID, home: columns[i]}
		for fit, name := fits(f, p.home.Type, large), p.home.Name; !fit; p.sibling = name {
			name = column.SiblingName(name, f.Type)
			if _, taken := index[column.Fold(name)]; !taken {
				add(column.Field{Name: name, Type: f.Type})
			}
			fit = fits(f, columns[index[column.Fold(name)]].Type, large)
		}
		if p.sibling != "" || column.Fold(p.home.Name) != column.Fold(f.Source) {
			moves = append(moves, p)
		}
	}
	return columns, moves
}

// fits reports whether every value of a field is sure to convert to a type.
func fits(f iceberg.Field, to column.Type, large map[int]bool) bool {
	return f.Type == to || to == column.String ||
		f.Type == column.Int64 && (to == column.Int32 && !large[f.ID] || to == column.Float64 && !f.Inexact)
}

// sources says how to read some columns from the lake's files.
func sources(fields []iceberg.Field, moves []place, zone *time.Location, q table.Query) map[string]datafile.Source {
	type part struct {
		datafile.Field
		place
	}
	homes, strays := map[string][]part{}, map[string][]part{} // by the folded name of a column and of a sibling
	for _, f := range fields {
		p := part{datafile.Field{ID: f.ID, Type: f.Type}, place{home: column.Field{Name: f.Source}}}
		if i := slices.IndexFunc(moves, func(p place) bool { return p.field == f.ID }); i >= 0 {
			p.place = moves[i]
		}
		if p.home.Name != "" && f.Type != 0 {
			homes[column.Fold(p.home.Name)] = append(homes[column.Fold(p.home.Name)], p)
		}
		if p.sibling != "" {
			strays[column.Fold(p.sibling)] = append(strays[column.Fold(p.sibling)], p)
		}
	}
	// gather returns a column's own fields, and how to make it of them.
	gather := func(name string) (src datafile.Source) {
		parts := homes[column.Fold(name)]
		m := merger{name: name, zone: zone}
		for _, p := range parts {
			if src.Fields, m.lenient = append(src.Fields, p.Field), append(m.lenient, p.sibling != ""); p.sibling != "" {
				m.through = p.home.Type
			}
		}
		src.Make = m.merge
		return src
	}
	all := map[string]datafile.Source{}
	add := func(name string, t column.Type) {
		src := gather(name)
		for _, stray := range strays[column.Fold(name)] {
			src = withStrays(src, gather(stray.home.Name), stray.Field, stray.home.Type, merger{name: name, zone: zone, lenient: []bool{false, false}})
		}
		if own := homes[column.Fold(name)]; len(src.Fields) == 1 && len(own) == 1 && own[0].sibling == "" && (t != column.Timestamp || own[0].Type == t) {
			src.Make = nil // which lets statistics prune
		}
		all[name] = src
	}
	for _, f := range q.Columns {
		add(f.Name, f.Type)
	}
	for _, d := range q.Filter {
		add(d.Column, d.Type)
	}
	return all
}

// withStrays adds to a sibling the values of one of home's fields, in the rows where home cannot hold them.
func withStrays(sibling, home datafile.Source, stray datafile.Field, homeType column.Type, m merger) datafile.Source {
	own := len(sibling.Fields)
	return datafile.Source{Fields: slices.Concat(sibling.Fields, home.Fields), Make: func(to column.Type, fields []column.Vector, rows int) (column.Vector, error) {
		values, err := sibling.Make(to, fields[:own], rows)
		strays := fields[own+slices.Index(home.Fields, stray)]
		if err != nil || strays.Type == 0 {
			return values, err
		}
		held, err := home.Make(homeType, fields[own:], rows)
		if err != nil {
			return held, err
		}
		padded, picks := column.Vector{Type: strays.Type}, column.Sequence(nil, rows)
		padded.Append(&strays)
		padded.AppendNulls(1)
		for row := range picks {
			if !held.IsNull(row) {
				picks[row] = int32(rows)
			}
		}
		return m.merge(to, []column.Vector{values, padded.Take(picks)}, rows)
	}}
}

// merger makes one column of several fields, any of which may have a row's value.
type merger struct {
	name    string
	zone    *time.Location
	lenient []bool      // for each field, whether a sibling takes its values that do not convert
	through column.Type // the type to which those do not, if there are any
}

func (m merger) merge(to column.Type, fields []column.Vector, rows int) (column.Vector, error) {
	if m.through != 0 && m.through != to { // an engine asks for a type that the column had before
		home, err := m.merge(m.through, fields, rows)
		if err != nil {
			return home, err
		}
		return merger{name: m.name, zone: m.zone, lenient: []bool{false}}.merge(to, []column.Vector{home}, rows)
	}
	// Several fields may have a row's value, and not all in its own form: the text 1.50 is 1.5 among floats.
	// So a field of the type that is wanted comes first, and then the latest.
	var order []int
	for i := range slices.Backward(fields) {
		if fields[i].Type == to {
			order = slices.Insert(order, 0, i)
		} else if fields[i].Type != 0 {
			order = append(order, i)
		}
	}
	var parts []column.Vector
	var lost []int32
	for _, i := range order {
		v, bad := m.convert(&fields[i], to)
		if len(parts) == 0 && !v.HasNulls() {
			return v, nil
		}
		if parts = append(parts, v); !m.lenient[i] {
			lost = append(lost, bad...)
		}
	}
	out := column.Vector{Type: to}
	switch len(parts) {
	case 0:
		out.AppendNulls(rows)
	case 1:
		out = parts[0]
	default:
		picks := column.Sequence(nil, rows)
		for i := range parts {
			out.Append(&parts[i])
			for row := range picks {
				if out.IsNull(int(picks[row])) {
					picks[row] = int32(i*rows + row)
				}
			}
		}
		out = out.Take(picks)
	}
	if slices.ContainsFunc(lost, func(row int32) bool { return out.IsNull(int(row)) }) {
		return out, fmt.Errorf("column %q has a value that is no %s; %s", m.name, to.SQL(), table.StaleAdvice)
	}
	return out, nil
}

// convert reads a field as `hotfoot column retype` does.
func (m merger) convert(v *column.Vector, to column.Type) (column.Vector, []int32) {
	if to != column.Timestamp || v.Type == to {
		return column.Convert(v, to)
	}
	c, bad := column.Combine([]column.Column{{Vector: *v}}, v.Len(), to, m.zone)
	return c.Window(0, v.Len(), new(column.Vector)), bad
}
