package csv

import (
	"bytes"
	"io"
	"sync"

	"github.com/hotfootdb/hotfoot/internal/format/internal/cell"
)

// keptRows is the fields of a small file in memory, as the survey split them, so that its reader need not split them again.
type keptRows struct{ fields []field }

const maxKeptFields = 128 << 10

var spareRows = sync.Pool{New: func() any { return new(keptRows) }}

// keepRows returns a place for the rows of a file, or nil if it is not one to keep.
func keepRows(file io.Reader) *keptRows {
	if whole, ok := file.(*bytes.Buffer); !ok || whole.Len() > cell.BatchBytes {
		return nil
	}
	return spareRows.Get().(*keptRows)
}

// add keeps the scanner's row. It returns k, or nil once the rows are too many.
func (k *keptRows) add(s *scanner) *keptRows {
	if k == nil || len(k.fields)+len(s.fields) > maxKeptFields {
		k.release()
		return nil
	}
	k.fields = append(k.fields, s.fields...)
	if used := len(s.unquoted); used > 0 { // the next row must not write over it
		if s.unquoted = s.unquoted[used:]; cap(s.unquoted) < 2*used {
			s.unquoted = make([]byte, 0, min(64*used, 16<<10))
		}
	}
	return k
}

func (k *keptRows) release() {
	if k != nil {
		clear(k.fields)
		k.fields = k.fields[:0]
		spareRows.Put(k)
	}
}
