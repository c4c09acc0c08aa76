package worker

import (
	"encoding/gob"
	"time"

	"github.com/hotfootdb/hotfoot/internal/query"
	"github.com/hotfootdb/hotfoot/internal/table"
	"github.com/hotfootdb/hotfoot/internal/table/pushdown"
)

// The server and the worker call each other with net/rpc, over a socket for each direction. Both are the same
// program, so these messages need no version. Nothing is sent unasked, and the server asks only one reply ahead of its reader.

// Variable is the environment variable that makes a process a worker. It holds a Setup, in JSON.
const Variable = "HOTFOOT_SQL_WORKER"

// The worker's file descriptors.
const (
	callsFromServer = 3
	callsToServer   = 4
)

// Setup is all that a worker is told of the server's config.
type Setup struct {
	WorkBytes  int64 // for DuckDB's sorts, joins and aggregates
	CacheBytes int64 // for decoded columns
	Threads    int
	TablesDir  string // which it may read
	SpillDir   string // which it may write
}

// Statement is the argument of Worker.Start.
type Statement struct {
	ID         uint64
	SQL        string
	Params     []Param
	Goal       Goal
	Condition  bool  // as in query.Request
	SpillBytes int64 // what the worker may now keep on disk
}

// Goal is how far a statement is taken.
type Goal int

// The goals.
const (
	Run      Goal = iota
	Describe      // find its columns and parameters
	Admit         // only check that it is a query of tables that its caller may read
)

// Work is what a statement's scans have read in the worker since the server was last told.
type Work struct{ Rows, Bytes int64 }

// Param wraps a parameter's value, since gob refuses a nil in a slice.
type Param struct{ Value any }

func init() { gob.Register(time.Time{}) }

// Reply is the next part of a statement's outcome. After one that is Done, the worker has forgotten the statement.
type Reply struct {
	Rows    []byte // an Arrow IPC stream; empty if a described statement's columns depend on its parameters
	Params  []byte // for Describe, a stream whose schema is the parameters
	Work    Work
	Done    bool
	Failure *Failure
}

// Failure is a query.Error.
type Failure struct {
	Kind         query.Kind
	Message      string
	Line, Column int
	Memory       bool // more memory or disk might let the statement run
	Server       bool // a call to the server failed, and it knows why
}

// The worker calls these on the server, under the name Host. Each names the statement for which it asks.
type (
	// Open asks for a table by the parts of its name, in lower case. The answer is an Opened.
	Open struct {
		ID   uint64
		Path []string
		View string // that the statement names, if the table is under it
	}
	// Opened is a table that the statement may read. Names that mean the same table have the same View.
	Opened struct {
		View  string
		Info  table.Info
		Query string // if it is a view of the config
	}
	// Listing is the answer to List: the tables that the statement may read, and the query of every view of the config.
	Listing struct {
		Tables []table.Info
		Views  map[string]string
	}
	// Plan asks for the pieces of a scan. The answer is a slice of Piece.
	Plan struct {
		ID   uint64
		View string
		Scan pushdown.Scan
	}
	// Piece is the rows From to To of a segment or, if Segment is zero, a series of pages.
	Piece struct {
		Segment  uint64
		From, To int64
		Series   int
		First    *Page // if it was at hand
	}
	// Segments asks for the encoded forms of some segments that a Plan has named.
	Segments struct {
		ID       uint64
		Segments []uint64
	}
	// Read asks for the next Page of a series.
	Read struct {
		ID     uint64
		Series int
		Floor  *pushdown.Floor
	}
	// Page is a result of table.Pages.
	Page struct {
		Batches []byte
		More    bool
	}
)
