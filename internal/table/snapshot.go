package table

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/table/pushdown"
	"github.com/hotfootdb/hotfoot/storage"
)

// Snapshot is a table as one SQL statement reads it, on every node: all its scans see the same columns and rows.
type Snapshot struct {
	Info    Info
	earlier Planner // nil, or the rows that come before all the others
	local   Table   // frozen; nil if only other nodes have the table
	release func()
	others  []remoteParts
}

// Piece is some of a scan's result: rows of a segment, which any process can read, or Pages, or else one Page.
type Piece struct {
	storage.Part
	Pages Pages
	Page  []byte
}

// Pages returns the next page of a piece, and whether more may follow. A page is any number of batches, each as
// column.AppendBatch writes it. floor is what the caller knows of the scan's top-N, or nil.
type Pages func(floor *pushdown.Floor) (page []byte, more bool, err error)

// Snapshot implements Catalog.
func (l *Local) Snapshot(ctx context.Context, _, table string) (*Snapshot, error) {
	t, err := l.Table(table)
	if err = cmp.Or(err, l.owned(ctx)); err != nil {
		return nil, err
	}
	frozen, release, err := t.Freeze(ctx)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", table, err)
	}
	return &Snapshot{Info: frozen.Info(), local: frozen, release: release}, nil
}

// Close releases the snapshot, once nothing is reading it.
func (s *Snapshot) Close() { s.release() }

// Plan divides a scan into pieces that can be read at the same time, until ctx ends. This node's come first, oldest first.
func (s *Snapshot) Plan(ctx context.Context, scan pushdown.Scan) (pieces []Piece, err error) {
	for _, f := range scan.Uses() {
		if reason := s.Info.Conflicts[f.Name]; reason != "" {
			return nil, fmt.Errorf("table %s, column %q cannot be read: %s", s.Info.Name, f.Name, reason)
		}
	}
	if s.earlier != nil {
		if pieces, err = s.earlier(ctx, scan); err != nil {
			return nil, err
		}
	}
	if s.local != nil {
		own, err := s.planLocal(ctx, scan)
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, own...)
	}
	for _, other := range s.others {
		pieces = append(pieces, Piece{Pages: other.pages(ctx, s.Info.Name, scan)})
	}
	return pieces, nil
}

// Paged returns the piece that reads one part of a table in this process.
func Paged(ctx context.Context, t Table, scan pushdown.Scan, part []byte) Piece {
	c := &cursor{Scan: scan, Parts: [][]byte{part}}
	return Piece{Pages: func(floor *pushdown.Floor) ([]byte, bool, error) {
		c.raise(floor)
		p, err := c.read(ctx, t)
		return p.Batches, c.advance(p), err
	}}
}

func (s *Snapshot) planLocal(ctx context.Context, scan pushdown.Scan) (pieces []Piece, err error) {
	filter := scan.Start().Filter()
	paged := func(part []byte) Piece { return Paged(ctx, s.local, scan, part) }
	events, ok := s.local.(stored)
	if !ok || !hasTypes(events.frozen.Schema, scan.Uses()) {
		parts, err := s.local.Plan(ctx, Query{Table: s.Info.Name, Columns: scan.Uses(), Filter: filter})
		for _, part := range parts {
			pieces = append(pieces, paged(part))
		}
		return pieces, err
	}

	parts, err := events.table.Parts(storage.Scan{From: events.frozen.From, To: events.frozen.To, Filter: filter, Layout: events.layout})
	rows, known := storage.CountRows(parts)
	if counted := scan.Counted(rows); known && counted != nil {
		return []Piece{{Page: column.AppendBatch(nil, counted)}}, err
	}
	for _, part := range parts {
		if part.Segment != nil {
			pieces = append(pieces, Piece{Part: part})
		} else {
			pieces = append(pieces, paged(storedPart(storage.Scan{From: part.From, To: part.To, Layout: events.layout})))
		}
	}
	return pieces, err
}

// hasTypes reports whether a node's own columns serve for those of the cluster as they are, or are plainly absent.
func hasTypes(own, wanted column.Schema) bool {
	return !slices.ContainsFunc(wanted, func(f column.Field) bool {
		if i := own.Index(f.Name); i >= 0 {
			return own[i].Type != f.Type
		}
		return own.Index(column.BaseName(f.Name)) >= 0
	})
}
