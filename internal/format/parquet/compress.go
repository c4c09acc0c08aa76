package parquet

import (
	"encoding/binary"
	"math/bits"

	"github.com/klauspost/compress/huff0"
	"github.com/klauspost/compress/zstd"
)

const (
	// tinyPage is the size below which a page gains less than the compressor takes to start.
	tinyPage = 128
	// sampleBytes is the least of a page that is tried before a method is chosen for all of it.
	sampleBytes = 4 << 10
	// blockBytes is the size of the blocks in our own frames, half of what Zstandard allows.
	blockBytes = 64 << 10
)

// compressor makes a Zstandard frame of each page, by the cheapest method that comes within half
// again of the best. Packed numbers gain nothing and are stored. Ids gain most from Huffman coding,
// which is several times faster, both ways, without the search for matches.
type compressor struct {
	zstd    *zstd.Encoder
	huffman huff0.Scratch
	// One code serves all scattered levels, since to make one takes longer than to use it on a page.
	levels      huff0.Scratch
	levelsTable []byte

	hex, inner []byte // scratch
}

func newCompressor() *compressor {
	c := new(compressor)
	// Pages have checksums of their own. Only a bad option is an error.
	c.zstd, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithAllLitEntropyCompression(true), zstd.WithEncoderCRC(false), zstd.WithWindowSize(pageBytes))
	var counts [256]uint32
	for b := range counts {
		counts[b] = max(uint32(1<<16)>>(5*bits.OnesCount(uint(b))), 1)
	}
	_ = c.levels.BuildCTable(&counts) // neither fails on these counts
	c.levelsTable, _ = c.levels.AppendTable(nil)
	c.levels.Reuse, c.levels.WantLogLess = huff0.ReusePolicyMust, 1
	return c
}

// compress overwrites dst with the frame for a page, whose bytes from head on are of another kind than those before.
func (c *compressor) compress(dst, page []byte, head int) []byte {
	if len(page) < tinyPage {
		return c.literalFrame(dst[:0], page, 0, false)
	}
	if len(page) <= 2*sampleBytes {
		return c.zstd.EncodeAll(page, dst[:0])
	}
	sample := page[len(page)/2:][:max(sampleBytes, len(page)/32)]
	dst = c.zstd.EncodeAll(sample, dst[:0])
	matched := len(dst)
	if matched > len(sample)*9/10 {
		return c.literalFrame(dst[:0], page, 0, false)
	}
	if dst = c.literalFrame(dst[:0], sample, 0, true); len(dst) < matched*3/2 {
		return c.literalFrame(dst[:0], page, head, true)
	}
	return c.zstd.EncodeAll(page, dst[:0])
}

// compressScattered is compress for a page that starts with that many bytes of levels, in which a few bits are set here
// and there. They have no matches worth the search, nor do packed values, and a table with many such columns has little else.
func (c *compressor) compressScattered(dst, page []byte, levels, head int, packed bool) []byte {
	coded, _, err := huff0.Compress4X(page[:levels], &c.levels)
	if err != nil {
		return c.compress(dst, page, head)
	}
	if values := page[levels:]; packed {
		c.inner = c.literalFrame(c.inner[:0], values, 0, false)
	} else {
		c.inner = c.compress(c.inner, values, head-levels)
	}
	var frame zstd.Header
	blocks, _ := frame.DecodeAndStrip(c.inner) // it has just been made; they refer to nothing before them
	return append(appendCoded(startFrame(dst[:0], page), levels, 0, c.levelsTable, coded), blocks...)
}

// startFrame appends the header of a frame, as RFC 8878 lays it out in section 3.1.1.
func startFrame(dst, page []byte) []byte {
	const start = "\x28\xb5\x2f\xfd\xa0" // the magic number; one segment, whose size follows in four bytes
	return binary.LittleEndian.AppendUint32(append(dst, start...), uint32(len(page)))
}

// literalsHeader is the size of what precedes the Huffman table in a block.
const literalsHeader = 5

// appendCoded appends a block that is that many literals, in four streams after their table. last is 1 for a frame's last.
func appendCoded(dst []byte, literals int, last uint64, table, streams []byte) []byte {
	const (
		compressedBlock = 2 << 1
		fourStreams     = 2 | 3<<2 // Huffman-coded literals, whose two sizes follow in 18 bits each
	)
	coded := uint64(len(table) + len(streams))
	dst = appendLow(dst, last|compressedBlock|(literalsHeader+coded+1)<<3, 3)
	dst = appendLow(dst, fourStreams|uint64(literals)<<4|coded<<22, literalsHeader)
	return append(append(append(dst, table...), streams...), 0) // no sequences
}

// literalFrame appends a frame that has no matches. A block ends at head.
func (c *compressor) literalFrame(dst, page []byte, head int, huffman bool) []byte {
	dst = startFrame(dst, page)
	for last := uint64(0); last == 0; {
		block := page[:min(len(page), blockBytes)]
		if head > 0 {
			block = block[:min(len(block), head)]
		}
		if page, head = page[len(block):], head-len(block); len(page) == 0 {
			last = 1
		}
		if huffman && len(block) >= tinyPage {
			if coded := c.huffmanCode(block); coded != nil && literalsHeader+len(coded)+1 < len(block) {
				dst = appendCoded(dst, len(block), last, nil, coded)
				continue
			}
		}
		dst = append(appendLow(dst, last|uint64(len(block))<<3, 3), block...)
	}
	return dst
}

// huffmanCode returns a table and four streams, valid until the next call, or nil if they would gain nothing.
func (c *compressor) huffmanCode(block []byte) []byte {
	var ok bool
	if c.hex, ok = appendHexCode(c.hex[:0], block); ok {
		return c.hex
	}
	c.huffman.Reuse = huff0.ReusePolicyNone
	coded, _, _ := huff0.Compress4X(block, &c.huffman) // nil with an error, which says that it gains nothing
	return coded
}

// appendLow appends the low bytes of x, least first.
func appendLow(dst []byte, x uint64, size int) []byte {
	return binary.LittleEndian.AppendUint64(dst, x)[:len(dst)+size]
}
