package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/format/csv"
	"github.com/hotfootdb/hotfoot/internal/format/json"
	"github.com/hotfootdb/hotfoot/internal/format/lake"
	"github.com/hotfootdb/hotfoot/internal/format/orc"
	"github.com/hotfootdb/hotfoot/internal/format/parquet"
)

// File is a file whose format is known. It can be read any number of times.
type File struct {
	Format Format
	Notes  []string // as in csv.Layout

	data     io.ReaderAt
	size     int64
	plain    bool   // it is neither compressed nor in need of decoding
	reader   Reader // that holds the rows that ReadAll returned
	options  Options
	layout   *csv.Layout
	recorded map[string]lake.Column // by name in the file
}

// Open detects a file's compression and format. It reads CSV to its end, to fix the types.
func Open(r io.ReaderAt, size int64, o Options) (*File, error) {
	o.MaxBytes = cmp.Or(o.MaxBytes, DefaultMaxBytes)
	f := &File{Format: o.Format, data: r, size: size, options: o}
	in, compressed, err := unpack(r, size, o.MaxBytes)
	if err != nil {
		return nil, err
	}
	head, err := readHead(in)
	if err != nil {
		return nil, err
	}
	f.plain = !compressed && o.Encoding == nil && (len(head) == 0 || head[0] < utf8.RuneSelf) // no byte-order mark starts so
	if f.Format == 0 {
		text := head
		if !f.plain {
			text, _ = io.ReadAll(f.decode(bytes.NewReader(head))) // neither step can fail
		}
		if f.Format, err = detect(o.Name, head, text); err != nil {
			return nil, err
		}
	}
	switch in = io.MultiReader(bytes.NewReader(head), in); {
	case f.Format == CSV:
		err = f.survey()
	case f.Format == JSON || !compressed:
	case o.Spool != nil:
		f.data, f.size, err = o.Spool(in)
	default:
		var plain []byte
		plain, err = io.ReadAll(in)
		f.data, f.size = bytes.NewReader(plain), int64(len(plain))
	}
	if f.Format != CSV && len(o.Lake.Columns) > 0 { // no sink writes CSV
		f.recorded = map[string]lake.Column{}
		for _, c := range o.Lake.Columns {
			f.recorded[c.Name] = c
		}
	}
	if err == nil {
		err = f.dropHiddenFolders()
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// readHead reads as much as detection looks at.
func readHead(in io.Reader) ([]byte, error) {
	if whole, ok := in.(*bytes.Buffer); ok {
		return whole.Next(headBytes), nil
	}
	return io.ReadAll(io.LimitReader(in, headBytes))
}

func (f *File) survey() (err error) {
	o := f.options.CSV
	zone, zoneErr := f.zone()
	o.Zone = zone
	if f.layout, err = csv.Survey(f.text, o, f.knownTypes()); err != nil {
		return err
	}
	if f.Notes = f.layout.Notes; slices.ContainsFunc(f.layout.Schema(), func(c column.Field) bool { return c.Type == column.Timestamp }) {
		return zoneErr
	}
	return nil
}

// knownTypes returns a look-up of the type that a column has or will get in the tables. CSV has
// no types of its own, so a column that is text in any of them stays text, which loses nothing.
func (f *File) knownTypes() func(name string) column.Type {
	types := map[string]column.Type{}
	for _, table := range f.options.Tables {
		for _, c := range table.Schema() {
			if name := column.Fold(c.Name); types[name] != column.String {
				types[name] = c.Type
			}
		}
	}
	return func(name string) column.Type {
		t := types[column.Fold(name)]
		for _, table := range f.options.Tables {
			if onPeer := table.Rules().PeerType; t == 0 && onPeer != nil {
				t, _ = onPeer(name)
			}
		}
		return t
	}
}

// zone returns the zone of times that name none. It is an error, for a file that has such times, if the tables disagree.
func (f *File) zone() (zone *time.Location, err error) {
	for i, table := range f.options.Tables {
		if i > 0 && table.Rules().Zone.String() != zone.String() {
			return nil, errors.New("the file has times, and its tables have different time zones: send it to one table at a time")
		}
		zone = table.Rules().Zone
	}
	return zone, nil
}

// Surveyed returns the columns and the number of rows of a file that Open has already found sound to its end.
func (f *File) Surveyed() (schema column.Schema, rows int, ok bool) {
	if f.layout == nil || f.layout.NotUTF8 { // escaped, a value may be too long
		return nil, 0, false
	}
	return f.layout.Schema(), f.layout.Rows, true
}

// text returns the file from its start, as UTF-8.
func (f *File) text() (io.Reader, error) {
	in, _, err := unpack(f.data, f.size, f.options.MaxBytes)
	if f.plain {
		return in, err
	}
	return f.decode(in), err
}

// decode converts text to UTF-8. A byte-order mark outranks the options, and is dropped.
func (f *File) decode(r io.Reader) io.Reader {
	var decoder transform.Transformer = transform.Nop
	if e := f.options.Encoding; e != nil {
		decoder = e.NewDecoder()
	}
	return transform.NewReader(r, unicode.BOMOverride(decoder))
}

func (f *File) newReader() (Reader, error) {
	switch f.Format {
	case Parquet:
		return f.columnar(parquet.NewReaderWithin(f.data, f.size, f.options.Hold))
	case ORC:
		return f.columnar(orc.NewReaderWithin(f.data, f.size, f.options.Hold))
	}
	in, err := f.text()
	switch {
	case err != nil:
		return nil, err
	case f.Format == JSON:
		return json.NewReader(in), nil
	}
	return f.layout.NewReader(in), nil
}

// Each reads the file from its start, and calls visit for each batch until that fails. It gives the file's own columns; see AddFolders.
func (f *File) Each(visit func(*column.Batch) error) error {
	r, err := f.newReader()
	if err != nil {
		return err
	}
	defer release(r)
	return f.each(r, visit)
}

func (f *File) each(r Reader, visit func(*column.Batch) error) (err error) {
	for err == nil && !done(r) {
		var b *column.Batch
		if b, err = r.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = visit(f.restore(b))
		}
	}
	return err
}

// textReader is a Reader of CSV or JSON, which is how most small requests come.
type textReader interface {
	Done() bool
	Release()
}

func done(r Reader) bool {
	text, ok := r.(textReader)
	return ok && text.Done()
}

func release(r Reader) {
	if text, ok := r.(textReader); ok {
		text.Release()
	}
}

// Release ends the life of the rows that ReadAll returned with f, so that the next request can use their memory. It is optional.
func (f *File) Release() {
	release(f.reader)
	f.reader = nil
}

// maxGrowth bounds the memory that a request's rows take, as a multiple of the limit on its size.
// Parquet and ORC compress within the file, so its size alone says little.
const maxGrowth = 8

// ReadAll returns every row of a request's payload as one batch, or an error. The batch does not share data's memory.
func ReadAll(data []byte, o Options) (*File, *column.Batch, error) {
	const advice = "send it in parts, or with `hotfoot ingest`"
	var buffers, decoded int // the bytes of the reader, and of the rows
	hold, total := func() error { return nil }, o.Hold
	if total != nil {
		hold = func() error { return total(2*len(data) + buffers + decoded) }
		o.Hold = func(bytes int) error {
			buffers = bytes
			return hold()
		}
	}
	if err := hold(); err != nil {
		return nil, nil, err
	}
	f, err := Open(inMemory{bytes.NewReader(data), data}, int64(len(data)), o)
	if err == nil {
		f.reader, err = f.newReader()
	}
	if err != nil {
		return nil, nil, err
	}
	var only *column.Batch // if there is one batch, it need not be copied
	var all column.Merger
	err = f.each(f.reader, func(b *column.Batch) error {
		if all.Rows() == 0 && done(f.reader) && b.Cells() <= column.MaxCells && int64(b.Size()) <= maxGrowth*f.options.MaxBytes {
			only, decoded = b, b.Size()
			return hold()
		}
		decoded = all.Size() + 2*b.Size()
		if err := hold(); err != nil {
			return err
		}
		switch all.Add(b); {
		case all.Cells() > column.MaxCells:
			return fmt.Errorf("the number of values in one request is %w of %d: %s", column.ErrLimit, column.MaxCells, advice)
		case int64(all.Size()) > maxGrowth*f.options.MaxBytes:
			return fmt.Errorf("the decoded size of one request is %w of %d bytes: %s", column.ErrLimit, maxGrowth*f.options.MaxBytes, advice)
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	if only != nil {
		return f, only, nil
	}
	f.Release()
	return f, all.Batch(), nil
}
