package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go/format"
)

// maxFooterBytes bounds a file's metadata. It holds some 500,000 column chunks.
const maxFooterBytes = 64 << 20

// footer is the part of format.FileMetaData that we read. The whole takes three times the memory.
type footer struct {
	Schema []format.SchemaElement `thrift:"2,required"`
	Groups []groupMeta            `thrift:"4,required"`
	Writer string                 `thrift:"6,optional"`
}

type groupMeta struct {
	Chunks []struct {
		Path string    `thrift:"1,optional"`
		Meta chunkMeta `thrift:"3,required"`
	} `thrift:"1,required"`
	Rows int64 `thrift:"3,required"`
}

type chunkMeta struct {
	Codec      format.CompressionCodec `thrift:"4,required"`
	Size       int64                   `thrift:"7,required"`
	Data       int64                   `thrift:"9,required"`
	Dictionary int64                   `thrift:"11,optional"`
	Stats      struct {
		Nulls int64  `thrift:"3,optional"`
		Max   []byte `thrift:"5,optional"`
		Min   []byte `thrift:"6,optional"`
	} `thrift:"12,optional"`
}

// start returns the offset of the chunk's first page. Some writers give zero for a page that is not there.
func (m *chunkMeta) start() int64 {
	if m.Dictionary > 0 && (m.Dictionary < m.Data || m.Data == 0) {
		return m.Dictionary
	}
	return m.Data
}

// readFooter reads a file's metadata, and makes sure that every chunk lies in the file.
func readFooter(r io.ReaderAt, size int64) (*footer, error) {
	var tail [4 + len(magic)]byte
	room := size - int64(len(magic)+len(tail))
	if room < 0 {
		return nil, fmt.Errorf("%d bytes are too few for a Parquet file", size)
	}
	if err := readAt(r, tail[:], size-int64(len(tail))); err != nil {
		return nil, fmt.Errorf("footer: %w", err)
	}
	length := int64(binary.LittleEndian.Uint32(tail[:]))
	switch {
	case string(tail[4:]) == "PARE":
		return nil, errors.New("encrypted files are not supported")
	case string(tail[4:]) != magic:
		return nil, errors.New("the file does not end in " + magic + ": it is cut short, or is not Parquet")
	case length > room:
		return nil, fmt.Errorf("footer: %d bytes do not fit a file of %d", length, size)
	case length > maxFooterBytes:
		return nil, overLimit("bytes in the footer", length, maxFooterBytes)
	}
	f, b, offset := new(footer), make([]byte, length), size-int64(len(tail))-length
	err := readAt(r, b, offset)
	if err == nil {
		_, err = unmarshal(b, f)
	}
	if err == nil {
		err = f.check(offset)
	}
	if err != nil {
		return nil, fmt.Errorf("footer at byte %d: %w", offset, err)
	}
	return f, nil
}

func (f *footer) check(end int64) error {
	if len(f.Schema) == 0 {
		return errors.New("there is no schema")
	}
	for g, group := range f.Groups {
		if group.Rows < 0 {
			return fmt.Errorf("row group %d has %d rows", g, group.Rows)
		}
		for i := range group.Chunks {
			c := &group.Chunks[i]
			if start := c.Meta.start(); c.Path != "" || start < 0 || c.Meta.Size < 0 || c.Meta.Size > end-start {
				return fmt.Errorf("row group %d: column %d lies outside the file", g, i)
			}
		}
	}
	return nil
}

func readAt(r io.ReaderAt, b []byte, offset int64) error {
	if n, err := r.ReadAt(b, offset); n < len(b) {
		return cutShort(err)
	}
	return nil
}

// cutShort keeps an early end of input from passing for the io.EOF that ends a file's rows.
func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return errShort
	}
	return err
}
