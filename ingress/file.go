package ingress

import (
	"fmt"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress/wire"
	"github.com/hotfootdb/hotfoot/internal/format"
)

var fileFormats = map[wire.Payload]format.Format{wire.CSV: format.CSV, wire.ORC: format.ORC, wire.Parquet: format.Parquet}

// readFile gives r, whose tables are known, the rows of a file. It returns the notes on how the file was read.
func (s *Service) readFile(data []byte, o format.Options, lease *Lease, key string, r *Request) ([]string, error) {
	if err := r.allow(r.Tables...); err != nil { // before the work of reading
		return nil, err
	}
	tables, err := s.Pipeline.Tables(r.Tables)
	if err != nil {
		return nil, err
	}
	for _, t := range tables {
		o.Tables = append(o.Tables, t.Shape())
	}
	o.MaxBytes, o.Hold = s.MaxBytes, lease.Hold
	f, b, err := format.ReadAll(data, o)
	if err != nil {
		return nil, Invalid(err)
	}
	if lease.file = f; f.Format != format.JSON && b.Rows > 0 { // JSON in a request is events, each with whichever columns it has
		if err := s.Pipeline.CheckColumns(*r, b.Schema(), o.CSV.Strict); err != nil {
			return nil, err
		}
	}
	if r.Batch = b; key != "" {
		r.SetKey(key, xxh3.Hash(data))
	}
	return f.Notes, nil
}

// CheckColumns refuses a file that would give a table only rows of nulls, since its static schema declares none of the
// file's columns. Computed columns may be made from those that it leaves out, so with any, only a strict check refuses.
func (p *Pipeline) CheckColumns(r Request, file column.Schema, strict bool) error {
	tables, err := p.Tables(r.Tables)
	if err != nil || p.Computes() && !strict {
		return err
	}
	for _, t := range tables {
		rules := t.Shape().Rules()
		takesAny := rules.Static == nil || slices.ContainsFunc(rules.Static, func(declared column.Field) bool {
			return slices.ContainsFunc(file, func(f column.Field) bool {
				flattened := rules.Flatten > 0 && f.Type == column.JSON && strings.HasPrefix(column.Fold(declared.Name), column.Fold(f.Name)+"_")
				return flattened || strings.EqualFold(f.Name, declared.Name)
			})
		})
		switch {
		case takesAny && len(r.Tables) == 0: // the rows are routed, and may all be for this table
			return nil
		case !takesAny && err == nil && r.allow(t.Name()) == nil:
			err = Invalid(fmt.Errorf("the file has none of the columns in the schema of table %q: it has %s, and the schema has %s",
				t.Name(), someNames(file), someNames(rules.Static)))
		}
	}
	return err
}

func someNames(s column.Schema) string {
	const most = 5
	names := make([]string, 0, most)
	for _, f := range s[:min(len(s), most)] {
		names = append(names, fmt.Sprintf("%.60q", f.Name))
	}
	switch {
	case len(s) == 0:
		return "no values"
	case len(s) > most:
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(s)-most)
	}
	return strings.Join(names, ", ")
}
