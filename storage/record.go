package storage

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/hotfootdb/hotfoot/column"
)

// record is one request as the log holds it: decoded columns, so that replay runs no script. Integers are
// little-endian, and docs/formats.md draws a batch.
//
//	the clock, Unix µs i64 | entries u32 | first position i64 × entries
//	entries ×   table name (uvarint length, bytes) | batch
//	marks       to the end of the record, 40 bytes each
//	arrival     Unix µs i64, after the marks, only if it is not the clock's time; the top bit of entries is then set
//
//	mark        first 16 bytes of SHA-256(key) | offset i64 | digest u64 | uptime to keep it, ns i64 (0: for ever)
type record struct {
	clock   int64 // Unix microseconds
	arrival int64 // likewise: see logTime
	entries []entry
	marks   []markUpdate
}

type entry struct {
	table    string
	position int64 // of the first row
	batch    *column.Batch
}

// appendTo encodes r. The time and positions come first and have a fixed size, so that a writer can
// encode in parallel with others and leave only stamp to the committer.
func (r *record) appendTo(buf []byte) []byte {
	buf = le.AppendUint32(le.AppendUint64(buf, 0), uint32(len(r.entries)))
	buf = append(buf, make([]byte, 8*len(r.entries))...)
	for _, e := range r.entries {
		buf = append(binary.AppendUvarint(buf, uint64(len(e.table))), e.table...)
		buf = column.AppendBatch(buf, e.batch)
	}
	for _, m := range r.marks {
		buf = appendMark(buf, m.key, m.to, m.digest, m.keep)
	}
	return buf
}

const (
	recordPrefixSize = 12
	hasArrival       = 1 << 31
)

func (r *record) stamp(encoded []byte) []byte {
	le.PutUint64(encoded, uint64(r.clock))
	for i, e := range r.entries {
		le.PutUint64(encoded[recordPrefixSize+8*i:], uint64(e.position))
	}
	if r.arrival == r.clock {
		return encoded
	}
	le.PutUint32(encoded[8:], uint32(len(r.entries))|hasArrival)
	return le.AppendUint64(encoded, uint64(r.arrival))
}

var errBadRecord = errors.New("malformed record")

func decodeRecord(b []byte) (r record, err error) {
	if len(b) < recordPrefixSize {
		return r, errBadRecord
	}
	r.clock, r.arrival = int64(le.Uint64(b)), int64(le.Uint64(b))
	entries := le.Uint32(b[8:])
	if b = b[recordPrefixSize:]; entries&hasArrival != 0 && len(b) >= 8 {
		r.arrival, entries, b = int64(le.Uint64(b[len(b)-8:])), entries&^hasArrival, b[:len(b)-8]
	}
	if int(entries) > len(b)/8 {
		return r, errBadRecord
	}
	r.entries = make([]entry, entries)
	for i := range r.entries {
		r.entries[i].position, b = int64(le.Uint64(b)), b[8:]
	}
	for i := range r.entries {
		size, n := binary.Uvarint(b)
		if n <= 0 || size > uint64(len(b)-n) {
			return r, errBadRecord
		}
		r.entries[i].table = string(b[n : n+int(size)])
		if r.entries[i].batch, b, err = column.DecodeSparse(b[n+int(size):]); err != nil {
			return r, err
		}
	}
	err = eachMark(b, func(key markKey, to int64, digest uint64, keep time.Duration) {
		r.marks = append(r.marks, markUpdate{key: key, to: to, digest: digest, keep: keep})
	})
	return r, err
}
