package parquet

import (
	"encoding/binary"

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
	hex     []byte
}

func newCompressor() compressor {
	// Pages have checksums of their own. Only a bad option is an error.
	z, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithAllLitEntropyCompression(true), zstd.WithEncoderCRC(false), zstd.WithWindowSize(pageBytes))
	return compressor{zstd: z}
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

// literalFrame appends a frame that has no matches, as RFC 8878 lays it out in section 3.1.1. A block ends at head.
func (c *compressor) literalFrame(dst, page []byte, head int, huffman bool) []byte {
	const (
		frameStart      = "\x28\xb5\x2f\xfd\xa0" // the magic number; one segment, whose size follows in four bytes
		compressedBlock = 2 << 1
		fourStreams     = 2 | 3<<2 // Huffman-coded literals, whose two sizes follow in 18 bits each
		literalsHeader  = 5
	)
	dst = binary.LittleEndian.AppendUint32(append(dst, frameStart...), uint32(len(page)))
	for last := uint64(0); last == 0; {
		block := page[:min(len(page), blockBytes)]
		if head > 0 {
			block = block[:min(len(block), head)]
		}
		if page, head = page[len(block):], head-len(block); len(page) == 0 {
			last = 1
		}
		if huffman && len(block) >= tinyPage {
			coded := c.huffmanCode(block)
			if size := literalsHeader + len(coded) + 1; coded != nil && size < len(block) {
				dst = appendLow(dst, last|compressedBlock|uint64(size)<<3, 3)
				dst = appendLow(dst, fourStreams|uint64(len(block))<<4|uint64(len(coded))<<22, literalsHeader)
				dst = append(append(dst, coded...), 0) // no sequences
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
