// Package query says how read-only SQL is asked and answered. Runner is what HTTP and Flight SQL call.
// Packages engine and trino implement it.
package query

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/hotfootdb/hotfoot/internal/query/sqltext"
)

// MaxSQLBytes bounds a statement's text, and so the memory of those that wait their turn.
const MaxSQLBytes = 256 << 10

// MaxRowBytes bounds a row as it is sent, since it is encoded whole. It is twice the default limit on a request.
const MaxRowBytes = 64 << 20

// ErrRowTooLarge is the failure of a result that has a row over MaxRowBytes.
var ErrRowTooLarge = Errorf(Exhausted, "a row of the result is over the limit of %d bytes; select less of it", MaxRowBytes)

// Request is one statement and who asks it.
type Request struct {
	SQL string
	// Params are the values of ? or $1, $2…: nil, bool, int64, float64, string, []byte or time.Time.
	Params []any
	// Condition says that SQL is SELECT … FROM a table WHERE, and then the caller's text. That must be one boolean expression
	// of a row's other columns, whose result never varies, and a name in it stands for whichever of its siblings has the
	// row's value. Only package engine takes it.
	Condition bool
	// Allow returns nil if the caller may read a table. Any other result is passed on, wrapped in an Error.
	Allow func(table string) error
	// Read, if not nil, is added to as the statement runs. A Runner that cannot know leaves it.
	Read *Counters
}

// Counters is how much a statement has read: the rows that its scans have looked at, and the bytes of the values that they decoded.
type Counters struct{ Rows, Bytes atomic.Int64 }

// Add is safe for concurrent use. It does nothing to nil.
func (c *Counters) Add(rows, bytes int64) {
	if c != nil {
		c.Rows.Add(rows)
		c.Bytes.Add(bytes)
	}
}

// Runner runs statements. It is safe for concurrent use. Its errors are of type *Error.
type Runner interface {
	// Query starts a statement. Ending ctx stops it. The caller closes the result.
	Query(ctx context.Context, req Request) (Rows, error)
	// Describe returns a statement's columns and parameters without running it.
	// The columns are nil if they depend on the parameters' values.
	Describe(ctx context.Context, req Request) (columns, params *arrow.Schema, err error)
	// Tables returns the sorted names of the tables that allow permits. One that is not in the default schema is named as SCHEMA.TABLE.
	Tables(ctx context.Context, allow func(table string) error) ([]string, error)
}

// Rows is a result that is computed as it is read.
type Rows interface {
	// Schema describes the columns. Each has its SQL type in its metadata: see TypeName.
	Schema() *arrow.Schema
	// Next returns some rows, which the caller releases. Only io.EOF means that the result is whole.
	Next() (arrow.RecordBatch, error)
	Close()
}

const typeNameKey = "ARROW:FLIGHT:SQL:TYPE_NAME"

// NewField describes a result column.
func NewField(name, sqlType string, t arrow.DataType) arrow.Field {
	keys, values := []string{typeNameKey}, []string{sqlType}
	if sqlType == "JSON" { // so that a result which is sent back in is JSON again
		keys, values = append(keys, "ARROW:extension:name", "ARROW:extension:metadata"), append(values, "arrow.json", "")
	}
	return arrow.Field{Name: name, Type: t, Nullable: true, Metadata: arrow.NewMetadata(keys, values)}
}

// TypeName returns the SQL type of a result column in capitals, such as BIGINT or JSON.
func TypeName(f arrow.Field) string {
	name, _ := f.Metadata.GetValue(typeNameKey)
	return name
}

// Kind says whose fault an error is, and so which status reports it.
type Kind int

// The kinds of error.
const (
	Invalid     Kind = iota // the statement is wrong or is not a query
	Denied                  // the caller may not read a table
	Exhausted               // a limit on size or memory
	TimedOut                // the time limit
	Cancelled               // the caller left
	Unavailable             // the engine cannot take the statement now
	Failed                  // the data could not be read, or the engine broke
)

// Error is why a statement failed.
type Error struct {
	Kind Kind
	Err  error
	// Line and Column are the place in the statement, from 1 and in characters, or zero if there is none.
	Line, Column int
}

// Errorf returns an error with no place.
func Errorf(kind Kind, format string, args ...any) *Error {
	return &Error{Kind: kind, Err: fmt.Errorf(format, args...)}
}

// At places e at a byte offset of sql, if the offset lies in it.
func (e *Error) At(sql string, offset int) *Error {
	if offset >= 0 && offset <= len(sql) {
		e.Line, e.Column = sqltext.Place(sql, offset)
	}
	return e
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Err.Error()
	}
	return fmt.Sprintf("line %d, column %d: %v", e.Line, e.Column, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// CheckText refuses a statement that is not text or is too long.
func CheckText(sql string) error {
	switch {
	case len(sql) > MaxSQLBytes:
		return Errorf(Exhausted, "the statement has %d bytes; the limit is %d", len(sql), MaxSQLBytes)
	case !utf8.ValidString(sql) || strings.ContainsRune(sql, 0):
		return Errorf(Invalid, "the statement holds a zero byte or is not UTF-8")
	case sqltext.Trim(sql) == "":
		return Errorf(Invalid, "the statement is empty")
	}
	return nil
}
