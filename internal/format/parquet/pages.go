package parquet

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

const (
	// padding is the capacity that every page has past its end, since bits are unpacked by reading ahead.
	padding = 64
	// maxPageBytes bounds a page, compressed or not. Most writers aim at 1 MiB, and DuckDB stops at 100 MB.
	maxPageBytes = 128 << 20
	// maxHeaderBytes bounds a page's header, whose statistics may hold two whole values.
	maxHeaderBytes = 32 << 20
	// maxHeldBytes bounds the pages and dictionaries that a Reader holds, one of each for every column.
	maxHeldBytes = 1 << 30
)

// budget counts the bytes that a Reader holds. A nil budget, for a file that we made, has no limit.
type budget struct {
	held int64
	hold func(bytes int) error // may be nil
}

func (b *budget) take(bytes int) error {
	if b == nil {
		return nil
	}
	if b.held += int64(bytes); b.held > maxHeldBytes {
		return overLimit("bytes in the open pages of all columns", b.held, maxHeldBytes)
	} else if b.hold != nil {
		return b.hold(int(b.held))
	}
	return nil
}

// pageHeader is the part of format.PageHeader that we read.
type pageHeader struct {
	Type       format.PageType    `thrift:"1,required"`
	Size       int32              `thrift:"2,required"`
	Compressed int32              `thrift:"3,required"`
	CRC        thrift.Null[int32] `thrift:"4,optional"`
	V1         struct {
		Values   int32           `thrift:"1,required"`
		Encoding format.Encoding `thrift:"2,required"`
		Defs     format.Encoding `thrift:"3,required"`
		Reps     format.Encoding `thrift:"4,required"`
	} `thrift:"5,optional"`
	Dictionary struct {
		Values int32 `thrift:"1,required"`
	} `thrift:"7,optional"`
	V2 struct {
		Values     int32             `thrift:"1,required"`
		Encoding   format.Encoding   `thrift:"4,required"`
		DefBytes   int32             `thrift:"5,required"`
		RepBytes   int32             `thrift:"6,required"`
		Compressed thrift.Null[bool] `thrift:"7,optional"`
	} `thrift:"8,optional"`
}

// pages reads the pages of a column chunk in order.
type pages struct {
	r         io.ReaderAt
	codec     format.CompressionCodec
	at, end   int64 // what is left of the chunk
	readAhead int
	budget    *budget

	header pageHeader // of the current page
	offset int64      // of the current page

	window      []byte // the bytes from at that have been read
	input, body []byte
}

// next returns the next page's contents, valid until the next call, or io.EOF.
func (p *pages) next() ([]byte, error) {
	if p.offset = p.at; p.at == p.end {
		return nil, io.EOF
	}
	if err := p.readHeader(); err != nil {
		return nil, fmt.Errorf("header: %w", err)
	}
	h := &p.header
	if size := max(h.Size, h.Compressed); size > maxPageBytes && p.budget != nil {
		return nil, overLimit("bytes in a page", int64(size), maxPageBytes)
	}
	if h.Size < 0 || h.Compressed < 0 || int64(h.Compressed) > p.end-p.at {
		return nil, fmt.Errorf("a page of %d bytes, %d compressed, does not fit its column chunk", h.Size, h.Compressed)
	}
	if err := p.fill(int(h.Compressed)); err != nil {
		return nil, err
	}
	src := p.consume(int(h.Compressed))
	if h.CRC.Valid && uint32(h.CRC.V) != crc32.ChecksumIEEE(src) {
		return nil, errors.New("the checksum does not match")
	}
	levels := 0 // which a version 2 page does not compress
	if h.Type == format.DataPageV2 {
		levels = int(h.V2.RepBytes) + int(h.V2.DefBytes)
		if h.V2.RepBytes < 0 || h.V2.DefBytes < 0 || levels > int(min(h.Size, h.Compressed)) {
			return nil, errors.New("the levels do not fit the page")
		}
	}
	if p.codec == format.Uncompressed || levels == len(src) || h.V2.Compressed.Valid && !h.V2.Compressed.V {
		return src, nil
	}
	if err := p.reserve(&p.body, int(h.Size)); err != nil {
		return nil, err
	}
	copy(p.body, src[:levels])
	return p.body, decompress(p.codec, p.body[levels:], src[levels:])
}

// pass steps over the whole data pages within the next n rows of a flat column, unread, and returns their rows.
func (p *pages) pass(n int) (rows int, err error) {
	for p.at < p.end {
		p.offset = p.at
		if err := p.readHeader(); err != nil {
			return 0, fmt.Errorf("header: %w", err)
		}
		h := &p.header
		values := int(max(h.V1.Values, h.V2.Values))
		if p.window = nil; h.Type != format.DataPage && h.Type != format.DataPageV2 || rows+values > n || h.Compressed < 0 {
			p.at = p.offset
			break
		}
		p.at, rows = min(p.at+int64(h.Compressed), p.end), rows+values
	}
	return rows, nil
}

// readHeader reads more of the file until it has a whole header, whose length is not written down.
func (p *pages) readHeader() error {
	for want := 1; ; want = 2 * len(p.window) {
		if err := p.fill(want); err != nil {
			return err
		}
		p.header = pageHeader{}
		size, err := unmarshal(p.window, &p.header)
		if !errors.Is(err, errShort) || int64(len(p.window)) == p.end-p.at {
			p.consume(size)
			return err
		}
		if len(p.window) > maxHeaderBytes {
			return overLimit("bytes", int64(len(p.window)), maxHeaderBytes)
		}
	}
}

// fill makes the window hold n bytes, or all that is left.
func (p *pages) fill(n int) error {
	if len(p.window) >= n {
		return nil
	}
	if err := p.reserve(&p.input, int(min(int64(n+p.readAhead), p.end-p.at))); err != nil {
		return err
	}
	kept := copy(p.input, p.window)
	p.window = p.input
	return readAt(p.r, p.window[kept:], p.at+int64(kept))
}

func (p *pages) consume(n int) []byte {
	b := p.window[:n]
	p.window, p.at = p.window[n:], p.at+int64(n)
	return b
}

// reserve gives a buffer the length n, padding, and unspecified contents.
func (p *pages) reserve(buf *[]byte, n int) error {
	if cap(*buf) < n+padding {
		size := n + n/8 + padding
		if err := p.budget.take(size - cap(*buf)); err != nil {
			return err
		}
		*buf = make([]byte, size)
	}
	*buf = (*buf)[:n]
	return nil
}
