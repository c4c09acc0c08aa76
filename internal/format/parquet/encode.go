package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"math/bits"
	"slices"

	"github.com/parquet-go/bitpack/unsafecast"
	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/hotfootdb/hotfoot/column"
)

// A page ends at either bound, since a reader holds a whole one for each column.
const (
	pageValues = 32 << 10
	pageBytes  = 1 << 20
)

var deltas delta.BinaryPackedEncoding

// encoder turns a vector into a column chunk, in whichever encoding suits its values.
type encoder struct {
	*compressor
	dictionary

	// The chunk being written.
	out     bytes.Buffer
	headers *thrift.Encoder // writes to out
	meta    format.ColumnMetaData
	err     error
	rows    int
	present []int32 // the rows that are not null, if any is

	// Scratch.
	notNull                      column.Column
	spans                        []span
	at, narrow, shared           []int32
	page, values, packed, joined []byte
	tail                         []byte // texts that follow page, and are compressed apart from it
}

func newEncoder() *encoder {
	e := &encoder{compressor: newCompressor()}
	e.headers = thrift.NewEncoder(compact.NewWriter(&e.out))
	return e
}

// encode returns the chunk for a column of that many rows, valid until the next call, and describes it as if it began the file.
func (e *encoder) encode(c *column.Column, rows int) ([]byte, format.ColumnMetaData, error) {
	c = c.WithoutNulls(&e.notNull)
	v := &c.Vector
	e.out.Reset()
	e.rows, e.present, e.err = rows, c.At, nil
	e.meta = format.ColumnMetaData{
		Type: physicalTypes[v.Type], Codec: format.Zstd, NumValues: int64(e.rows),
		Encoding: append(make([]format.Encoding, 0, 3), format.RLE),
	}
	switch {
	case v.Len() == 0:
		e.dataPages(format.Plain, 0, func(_, _ int) int { return 0 })
	case v.Type.IsText():
		e.text(v)
	case v.Type == column.Float64:
		e.floats(v.Floats)
	case v.Type == column.Bool:
		e.bools(v.Ints)
	default:
		e.ints(v.Ints)
	}
	e.meta.Statistics.NullCount = int64(e.rows - v.Len())
	e.meta.TotalCompressedSize = int64(e.out.Len())
	e.present, e.notNull.Dict = nil, column.Dict{} // they are the caller's
	return e.out.Bytes(), e.meta, e.err
}

func (e *encoder) bools(values []int64) {
	e.meta.Statistics = intStats(values, 1)
	e.dataPages(format.Plain, len(values), func(from, to int) int {
		packed := extend(&e.page, (to-from+7)/8)
		clear(packed)
		for i, x := range values[from:to] {
			packed[i>>3] |= byte(x&1) << (i & 7)
		}
		return to
	})
}

// ints writes deltas, unless the values are so few that their indexes take two bits less.
func (e *encoder) ints(values []int64) {
	width := 8
	if e.meta.Type == format.Int32 {
		width = 4
	}
	e.meta.Statistics = intStats(values, width)
	sample := values[:min(len(values), sampleValues)]
	deltaBits := 8 * len(e.encodeDeltas(sample)) / len(sample)
	if limit := min(1<<min(deltaBits, 20)/4, len(values)/4); e.indexWords(values, limit) {
		e.page = e.page[:0]
		for _, x := range e.words {
			e.page = appendLow(e.page, uint64(x), width)
		}
		e.dictionaryPages(len(e.words))
		return
	}
	e.dataPages(format.DeltaBinaryPacked, len(values), func(from, to int) int {
		e.page = append(e.page, e.encodeDeltas(values[from:to])...)
		return to
	})
}

func (e *encoder) encodeDeltas(values []int64) []byte {
	if e.meta.Type == format.Int64 {
		return e.keep(deltas.EncodeInt64(e.values, values))
	}
	e.narrow = resize(e.narrow, len(values))
	for i, x := range values {
		e.narrow[i] = int32(x)
	}
	return e.keep(deltas.EncodeInt32(e.values, e.narrow))
}

func (e *encoder) floats(values []float64) {
	words := unsafecast.Slice[int64](values) // by their bits, so that -0 and each NaN stay themselves
	if e.indexWords(words, len(words)/2) {
		e.meta.Statistics = floatStats(unsafecast.Slice[float64](e.words))
		e.page = appendWords(e.page[:0], e.words)
		e.dictionaryPages(len(e.words))
		return
	}
	e.meta.Statistics = floatStats(values)
	e.dataPages(format.Plain, len(words), func(from, to int) int {
		e.page = appendWords(e.page, words[from:to])
		return to
	})
}

func appendWords(dst []byte, words []int64) []byte {
	out := extend(&dst, 8*len(words))
	for i, x := range words {
		binary.LittleEndian.PutUint64(out[8*i:], uint64(x))
	}
	return dst
}

// span is where a text lies in a Dict's Data.
type span struct{ from, to uint32 }

func (e *encoder) text(v *column.Vector) {
	if !e.indexFew(v) {
		size := e.findSpans(v)
		// Written out in full, a few long texts that many rows share could be of any size.
		if mustIndex := size > 2*len(v.Dict.Data); !e.indexText(v, e.spans, mustIndex) {
			e.textPages(v.Dict.Data, e.spans)
			return
		}
	}
	var bounds textBounds
	e.page = e.page[:0]
	for code := range uint32(e.texts.Len()) {
		text := e.texts.At(code)
		bounds.add(text)
		e.page = append(binary.LittleEndian.AppendUint32(e.page, uint32(len(text))), text...)
	}
	e.meta.Statistics = bounds.stats()
	e.dictionaryPages(e.texts.Len())
}

// findSpans fills e.spans with v's rows, and returns the size of their text.
func (e *encoder) findSpans(v *column.Vector) (size int) {
	e.spans = resize(e.spans, len(v.Codes))
	spans, offsets := e.spans, v.Dict.Offsets
	for i, code := range v.Codes {
		s := span{offsets[code], offsets[code+1]}
		spans[i] = s
		size += int(s.to - s.from)
	}
	return size
}

// textPages writes texts one after another. If they start alike, as user-17 and user-42 do, each leaves that part to the
// one before it. The rest then needs no search for matches, which would be most of the cost of writing it.
func (e *encoder) textPages(data []byte, spans []span) {
	prefix, encoding := likelyPrefix(data, spans), format.DeltaLengthByteArray
	if len(prefix) > 0 {
		encoding = format.DeltaByteArray
	}
	var bounds textBounds
	e.dataPages(encoding, len(spans), func(from, to int) int {
		lengths, shared, texts := resize(e.narrow, to-from), resize(e.shared, to-from), e.joined[:0]
		n, size, previous := 0, 0, 0 // previous is the length of the prefix, if the last text had it
		for ; n < len(lengths) && size < pageBytes; n++ {
			if n%warmValues == 0 {
				e.warm(data, spans[from+n:to])
			}
			s := spans[from+n]
			text, skip := data[s.from:s.to], 0
			if len(prefix) > 0 && bytes.HasPrefix(text, prefix) {
				skip, previous = previous, len(prefix)
			} else {
				previous = 0
			}
			bounds.add(text)
			lengths[n], shared[n], size = int32(len(text)-skip), int32(skip), size+len(text)
			texts = append(texts, text[skip:]...)
		}
		if e.narrow, e.shared, e.joined = lengths, shared, texts; len(prefix) > 0 {
			e.page = append(e.page, e.keep(deltas.EncodeInt32(e.values, shared[:n]))...)
		}
		e.page = append(e.page, e.keep(deltas.EncodeInt32(e.values, lengths[:n]))...)
		e.tail = texts
		return from + n
	})
	e.meta.Statistics = bounds.stats()
}

// likelyPrefix returns what a sample of the texts all start with, unless that is too little of them to matter.
func likelyPrefix(data []byte, spans []span) []byte {
	const samples = 32
	prefix, size := data[spans[0].from:spans[0].to], 0
	for i := range samples {
		s := spans[i*len(spans)/samples]
		text, n := data[s.from:s.to], 0
		for n < min(len(prefix), len(text)) && prefix[n] == text[n] {
			n++
		}
		prefix, size = prefix[:n], size+len(text)
	}
	if len(spans) < 2*samples || len(prefix) < max(size/samples/16, 2) {
		return nil
	}
	return prefix
}

// dictionaryPages writes the entries in e.page, and then e.indexes.
func (e *encoder) dictionaryPages(entries int) {
	e.writePage(format.PageHeader{
		Type:                 format.DictionaryPage,
		DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{NumValues: int32(entries), Encoding: format.Plain}),
	}, 0)
	e.meta.Encoding = append(e.meta.Encoding, format.Plain)
	e.meta.Statistics.DistinctCount = int64(entries)
	e.meta.DataPageOffset = int64(e.out.Len())
	runs := rle.Encoding{BitWidth: max(bits.Len(uint(entries-1)), 1)}
	e.dataPages(format.RLEDictionary, len(e.indexes), func(from, to int) int {
		e.page = append(append(e.page, byte(runs.BitWidth)), e.keep(runs.EncodeInt32(e.values, e.indexes[from:to]))...)
		return to
	})
}

// dataPages writes the chunk's rows, of which count have values. For each page, add appends
// to e.page the values that start at from, and returns where it stopped, at most at to.
func (e *encoder) dataPages(encoding format.Encoding, count int, add func(from, to int) int) {
	e.meta.Encoding = append(e.meta.Encoding, encoding)
	for row, from := 0, 0; row < e.rows; {
		e.page = e.page[:0]
		to := add(from, min(from+pageValues, count))
		end := e.rows
		if to < count && count < e.rows {
			end = int(e.present[to])
		} else if to < count {
			end = to
		}
		// The levels come first, but only the values could tell how many there are.
		scattered := 0
		if values := to - from; values == 0 || values == end-row {
			e.values = appendLevelRun(e.values[:0], end-row, values > 0)
		} else {
			if e.values = appendLevelBits(e.values[:0], e.present[from:to], row, end); isScattered(e.present[from:to], end-row) {
				scattered = len(e.values)
			}
		}
		e.page = slices.Insert(e.page, 0, e.values...)
		e.writePage(format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(format.DataPageHeader{
			NumValues: int32(end - row), Encoding: encoding, DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
			Statistics: format.Statistics{NullCount: int64(end - row - (to - from))},
		})}, scattered)
		row, from = end, to
	}
}

// writePage compresses e.page and e.tail, and writes them under a header that lacks only their sizes and checksum.
// scattered is the size of its levels if isScattered says so of them, and otherwise zero.
func (e *encoder) writePage(h format.PageHeader, scattered int) {
	head := len(e.page)
	e.page, e.tail = append(e.page, e.tail...), nil
	if scattered > 0 {
		packed := head == len(e.page) && (e.meta.Type != format.Double || e.meta.Statistics.DistinctCount > 0)
		e.packed = e.compressScattered(e.packed, e.page, scattered, head, packed)
	} else {
		e.packed = e.compress(e.packed, e.page, head)
	}
	if size := max(len(e.page), len(e.packed)); size > math.MaxInt32 {
		e.err = overLimit("bytes in a page", int64(size), math.MaxInt32)
	}
	h.UncompressedPageSize, h.CompressedPageSize = int32(len(e.page)), int32(len(e.packed))
	h.CRC = int32(crc32.ChecksumIEEE(e.packed))
	start := e.out.Len()
	e.err = errors.Join(e.err, e.headers.Encode(&h))
	e.meta.TotalUncompressedSize += int64(e.out.Len() - start + len(e.page))
	e.out.Write(e.packed)
}

// keep takes the result of encoding into e.values.
func (e *encoder) keep(values []byte, err error) []byte {
	e.values, e.err = values, errors.Join(e.err, err)
	return values
}
