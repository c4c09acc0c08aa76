package format

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/hotfootdb/hotfoot/column"
)

// maxZstdWindow bounds the memory that a zstd stream can ask for. It is the zstd command's own default limit.
const maxZstdWindow = 128 << 20

// unpacker reads a compressed stream, up to a limit on what comes out.
type unpacker struct {
	io.Reader
	codec       string
	done, limit int64
}

// inMemory is a file that the parsers of text can read where it lies.
type inMemory struct {
	io.ReaderAt
	data []byte
}

// unpack returns r's content from its start, and whether that is compressed. Nothing needs closing.
func unpack(r io.ReaderAt, size, limit int64) (_ io.Reader, compressed bool, err error) {
	var in io.Reader
	var magic []byte
	if whole, ok := r.(inMemory); ok {
		in, magic = bytes.NewBuffer(whole.data), whole.data[:min(size, 4)]
	} else {
		buffered := bufio.NewReaderSize(io.NewSectionReader(r, 0, size), int(min(size, 128<<10)))
		magic, _ = buffered.Peek(4) // a failure recurs at the first read
		in = buffered
	}
	u := &unpacker{limit: limit}
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		u.codec = "gzip"
		u.Reader, err = gzip.NewReader(in)
	case string(magic) == "\x28\xb5\x2f\xfd", string(magic) == "\x50\x2a\x4d\x18": // a frame, or pzstd's skippable one
		u.codec = "zstd" // with a concurrency of one it starts no goroutine
		u.Reader, err = zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	default:
		return in, false, nil
	}
	if err != nil {
		return nil, true, fmt.Errorf("%s header: %w", u.codec, err)
	}
	return u, true, nil
}

func (u *unpacker) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	switch u.done += int64(n); {
	case u.done > u.limit:
		return 0, fmt.Errorf("the decompressed size is %w of %d bytes", column.ErrLimit, u.limit)
	case err == nil, errors.Is(err, io.EOF):
		return n, err
	}
	return n, fmt.Errorf("%s data after %d decompressed bytes: %w", u.codec, u.done, err)
}
