// Package datafile reads the rows of an Iceberg table's Parquet files, whichever engine wrote them. It finds
// columns by field id, leaves out deleted rows, and fetches only the parts of a file that a scan needs.
package datafile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format/parquet"
)

// Store is where a table's files are. A file never changes.
type Store interface {
	// ReadAt fills p from a file, or fails.
	ReadAt(ctx context.Context, path string, p []byte, offset int64) error
}

// File is an open file. It holds nothing that needs closing.
type File struct {
	path   string
	reader reader
	*footer
}

type footer struct {
	*parquet.AnyFile
	starts []int64 // the first row of each group, and then the number of rows
}

// Open reads a file's footer, unless the cache has it. The file can be read until ctx ends. The cache may be nil.
func (c *Cache) Open(ctx context.Context, store Store, path string, size int64) (*File, error) {
	f, at := &File{path: path, reader: reader{ctx, c, store, path, size}}, key{path, size, footerBlock}
	if f.footer, _ = c.get(at).(*footer); f.footer != nil {
		return f, nil
	}
	index, err := parquet.OpenAny(f.reader, size)
	if err != nil {
		return nil, f.explain(err)
	}
	f.footer = &footer{index, make([]int64, index.Groups()+1)}
	for group := range index.Groups() {
		f.starts[group+1] = f.starts[group] + int64(index.Rows(group))
	}
	c.put(at, f.footer, 2*index.Size())
	return f, nil
}

// Len returns the number of rows in the file, deleted ones included.
func (f *File) Len() int64 { return f.starts[len(f.starts)-1] }

func (f *File) explain(err error) error { return fmt.Errorf("%s: %w", f.path, err) }

// The field ids that Iceberg gives the columns of a file of position deletes.
const deletedPathID, deletedRowID = 2147483546, 2147483545

// AppendDeleted adds to some ascending rows of a data file those that f, a file of position deletes, lists for it.
func (f *File) AppendDeleted(rows []int64, dataPath string) ([]int64, error) {
	for _, id := range []int{deletedPathID, deletedRowID} {
		if col, err := f.Column(id); err != nil || col < 0 {
			return nil, f.explain(errors.Join(errors.New("it is not a file of position deletes"), err))
		}
	}
	s := f.Scan(Scan{
		Columns: column.Schema{{Name: "pos", Type: column.Int64}},
		Filter:  column.Filter{{Column: "file_path", Type: column.String, Ranges: []column.Range{column.Point(column.Scalar{Bytes: []byte(dataPath)})}}},
		Sources: map[string]Source{"pos": {Fields: []Field{{deletedRowID, column.Int64}}}, "file_path": {Fields: []Field{{deletedPathID, column.String}}}},
	})
	defer s.Close()
	for {
		b, err := s.Next()
		if err == io.EOF { //nolint:errorlint // a wrapped io.EOF is a file cut short
			slices.Sort(rows)
			return slices.Compact(rows), nil
		} else if err != nil {
			return nil, err
		}
		rows = append(rows, b.Columns[0].Ints...)
	}
}
