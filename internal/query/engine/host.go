package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/query"
	"github.com/hotfootdb/hotfoot/internal/query/worker"
	"github.com/hotfootdb/hotfoot/internal/table"
	"github.com/hotfootdb/hotfoot/storage"
)

// Host is what a worker calls. It gives a statement only the tables that its caller may read.
type Host struct{ process *process }

// tables is what a statement has opened and planned.
type tables struct {
	failure atomic.Pointer[query.Error] // the first of a call from the worker

	calls     sync.RWMutex // held for reading by each call
	mu        sync.Mutex
	snapshots map[string]*table.Snapshot // by view
	segments  map[uint64]*storage.Segment
	series    []table.Pages
}

// close is called after the statement's context has ended, which hastens the calls under way and refuses new ones.
func (t *tables) close() {
	t.calls.Lock()
	defer t.calls.Unlock()
	for _, snapshot := range t.snapshots {
		snapshot.Close()
	}
}

var errUnknown = errors.New("the SQL process asked for something that its statement does not have")

// serve does the work of a call for a statement.
func (h Host) serve(id uint64, work func(*statement) error) error {
	found, ok := h.process.statements.Load(id)
	if !ok {
		return errUnknown
	}
	s := found.(*statement)
	s.tables.calls.RLock()
	defer s.tables.calls.RUnlock()
	if err := s.ctx.Err(); err != nil {
		return err
	}
	err := work(s)
	if err != nil {
		s.tables.failure.CompareAndSwap(nil, tableError(err))
	}
	return err
}

func tableError(err error) *query.Error {
	if e, ok := errors.AsType[*query.Error](err); ok {
		return e
	} else if errors.Is(err, table.ErrUnavailable) {
		return &query.Error{Kind: query.Unavailable, Err: notEOF{err}}
	} else if errors.As(err, new(table.NoHistory)) {
		return &query.Error{Kind: query.Invalid, Err: err}
	}
	return &query.Error{Kind: query.Failed, Err: notEOF{err}}
}

// notEOF is an error that never passes for io.EOF, which would mean a whole result.
type notEOF struct{ error }

func (e notEOF) Is(target error) bool { return target != io.EOF && errors.Is(e.error, target) }

// system returns a catalog that has the system table of that name, or nil if there is none or the real catalog has such a table.
func (e *Engine) system(ctx context.Context, name string) table.Catalog {
	i := slices.IndexFunc(e.System, func(t table.Table) bool { return t.Info().Name == name })
	if i < 0 {
		return nil
	}
	if names, err := e.Catalog.Tables(ctx, table.Partial(e.Catalog)); err != nil || slices.Contains(names, name) {
		return nil
	}
	return table.NewLocal("", "", e.System[i])
}

// Open fixes a table for the rest of the statement.
func (h Host) Open(args worker.Open, reply *worker.Opened) error {
	return h.serve(args.ID, func(s *statement) (err error) {
		schemas := s.engine.Catalog.Schemas()
		schema, name := schemas[0], strings.Join(args.Path, ".")
		if reply.View = name; len(args.Path) == 2 && slices.Contains(schemas, args.Path[0]) {
			if schema, name = args.Path[0], args.Path[1]; schema == schemas[0] {
				reply.View = name
			}
		}
		if view := s.engine.views()[name]; view != "" && schema == schemas[0] { // it takes no permission but that for its tables
			reply.Query, reply.Info.Name = view, name
			return nil
		}
		catalog := s.engine.system(s.ctx, name)
		if catalog == nil || schema != schemas[0] && schema == config.HistorySchema {
			// Permission comes first, so that a caller cannot tell which of the tables closed to it exist.
			if err := s.Allow(name); err != nil {
				if args.View != "" { // nor which views, and what those read
					err = cmp.Or(s.Allow(args.View), err)
				}
				return &query.Error{Kind: query.Denied, Err: err}
			}
			catalog = s.engine.Catalog
		}
		s.tables.mu.Lock()
		defer s.tables.mu.Unlock()
		snapshot := s.tables.snapshots[reply.View]
		if snapshot == nil {
			if snapshot, err = catalog.Snapshot(s.ctx, schema, name); errors.Is(err, table.ErrNoTable) {
				names, _ := s.engine.tableNames(s.ctx, s.Allow) // they are only a hint
				return query.Errorf(query.Invalid, "there is no table %q; the tables are: %s", reply.View, strings.Join(names, ", "))
			} else if err != nil {
				return err
			}
			if s.tables.snapshots == nil {
				s.tables.snapshots, s.tables.segments = map[string]*table.Snapshot{}, map[uint64]*storage.Segment{}
			}
			s.tables.snapshots[reply.View] = snapshot
		}
		reply.Info = snapshot.Info
		return nil
	})
}

// List describes the tables that the caller may read. On a cluster it asks only the nodes that are up.
func (h Host) List(id uint64, reply *worker.Listing) error {
	return h.serve(id, func(s *statement) error {
		reply.Views = s.engine.views()
		names, err := s.engine.tableNames(s.ctx, s.Allow)
		for _, name := range names {
			schema, bare, qualified := strings.Cut(name, ".")
			if !qualified {
				schema, bare = table.Partial(s.engine.Catalog), name
			}
			info, err := cmp.Or(s.engine.system(s.ctx, name), s.engine.Catalog).Describe(s.ctx, schema, bare)
			if err != nil {
				return err
			}
			info.Name = name
			reply.Tables = append(reply.Tables, info)
		}
		return err
	})
}

// Plan divides a scan of a table that is open.
func (h Host) Plan(args worker.Plan, reply *[]worker.Piece) error {
	return h.serve(args.ID, func(s *statement) error {
		s.tables.mu.Lock()
		defer s.tables.mu.Unlock()
		snapshot := s.tables.snapshots[args.View]
		if snapshot == nil {
			return errUnknown
		}
		args.Scan.Observe = s.Read.Add
		pieces, err := snapshot.Plan(s.ctx, args.Scan)
		for _, p := range pieces {
			piece := worker.Piece{From: p.From, To: p.To, Series: len(s.tables.series)}
			switch {
			case p.Segment != nil:
				piece.Segment, s.tables.segments[p.Segment.ID()] = p.Segment.ID(), p.Segment
			case p.Pages != nil:
				s.tables.series = append(s.tables.series, p.Pages)
			default:
				piece.First = &worker.Page{Batches: p.Page}
			}
			*reply = append(*reply, piece)
		}
		return err
	})
}

// Segments describes segments that a plan has named.
func (h Host) Segments(args worker.Segments, reply *[][]byte) error {
	return h.serve(args.ID, func(s *statement) error {
		s.tables.mu.Lock()
		defer s.tables.mu.Unlock()
		for _, id := range args.Segments {
			seg := s.tables.segments[id]
			if seg == nil {
				return errUnknown
			}
			encoded, err := seg.MarshalBinary()
			if err != nil {
				return err
			}
			*reply = append(*reply, encoded)
		}
		return nil
	})
}

// Read gives the next page of a piece.
func (h Host) Read(args worker.Read, reply *worker.Page) error {
	return h.serve(args.ID, func(s *statement) (err error) {
		s.tables.mu.Lock()
		series := s.tables.series
		s.tables.mu.Unlock()
		if args.Series < 0 || args.Series >= len(series) {
			return errUnknown
		}
		reply.Batches, reply.More, err = series[args.Series](args.Floor)
		return err
	})
}
