package bucketlog

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/hotfootdb/hotfoot/internal/bucket"
)

func logPrefix(id string) string { return "logs/" + id + "/" }

func (l *Log) epochPrefix(epoch uint64) string {
	return fmt.Sprintf("%s%010d/", logPrefix(l.id), epoch)
}

func (l *Log) walPrefix(epoch uint64) string { return l.epochPrefix(epoch) + "wal/" }

func (l *Log) walKey(epoch, sequence uint64) string {
	return fmt.Sprintf("%s%016d", l.walPrefix(epoch), sequence)
}

// NewKey returns a key that nothing else will have, and that ends in name.
func (l *Log) NewKey(name string) string {
	return l.epochPrefix(l.epoch) + "files/" + strings.ToLower(rand.Text()[:12]) + "/" + name
}

// EpochOf returns the epoch in which a key was written.
func (l *Log) EpochOf(key string) (uint64, bool) {
	text, _, _ := strings.Cut(strings.TrimPrefix(key, logPrefix(l.id)), "/")
	epoch, err := strconv.ParseUint(text, 10, 64)
	return epoch, err == nil
}

// Upload writes a file under a key from NewKey.
func (l *Log) Upload(ctx context.Context, key string, body io.ReaderAt, size int64) error {
	return l.try(ctx, Put, size, func(ctx context.Context) error { return l.Bucket.Put(ctx, key, body, size) })
}

// Download reads a file that has size bytes into w.
func (l *Log) Download(ctx context.Context, key string, size int64, w io.WriterAt) error {
	return l.read(ctx, key, size, func(body io.Reader) error {
		n, err := io.CopyBuffer(io.NewOffsetWriter(w, 0), body, make([]byte, min(size+1, 256<<10)))
		if err == nil && n != size {
			return fmt.Errorf("it has %d bytes, not %d", n, size)
		}
		return err
	})
}

func (l *Log) read(ctx context.Context, key string, size int64, use func(io.Reader) error) error {
	err := l.try(ctx, Get, size, func(ctx context.Context) error {
		body, err := l.Bucket.Open(ctx, key)
		if err != nil {
			return err
		}
		defer body.Close()
		return use(body)
	})
	if err != nil {
		return fmt.Errorf("reading %s: %w", key, err)
	}
	return nil
}

// A manifest, or an object of the write-ahead log, ends in a CRC-32C of its key and then its other bytes.
const sumSize = 4

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func sum(key string, data []byte) uint32 {
	return crc32.Update(crc32.Checksum([]byte(key), castagnoli), castagnoli, data)
}

// readChecked returns such an object without its checksum. It takes about size bytes.
func (l *Log) readChecked(ctx context.Context, key string, size int64) (data []byte, err error) {
	err = l.read(ctx, key, max(size, bucket.MaxGetBytes), func(body io.Reader) error {
		buf := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
		if _, err := buf.ReadFrom(body); err != nil {
			return err
		}
		if data = buf.Next(max(buf.Len()-sumSize, 0)); buf.Len() != sumSize || binary.LittleEndian.Uint32(buf.Bytes()) != sum(key, data) {
			return errors.New("it fails its checksum")
		}
		return nil
	})
	return data, err
}

// WriteManifest stores a manifest, and returns its key for a Checkpoint. It appends to data.
func (l *Log) WriteManifest(ctx context.Context, data []byte) (string, error) {
	key := l.NewKey("manifest")
	data = binary.LittleEndian.AppendUint32(data, sum(key, data))
	return key, l.Upload(ctx, key, bytes.NewReader(data), int64(len(data)))
}

// ReadManifest returns the manifest of the log's checkpoint.
func (l *Log) ReadManifest(ctx context.Context) ([]byte, error) {
	return l.readChecked(ctx, l.Head().Checkpoint.Manifest, 0)
}

// Append writes an object of the write-ahead log, and appends to data. An attempt that failed may yet land, so it
// sends the same bytes until one succeeds or ctx ends. If one did fail, data may still be being read, and is not spare.
func (l *Log) Append(ctx context.Context, sequence uint64, data []byte) (spare bool, err error) {
	key, attempts := l.walKey(l.epoch, sequence), 0
	data = binary.LittleEndian.AppendUint32(data, sum(key, data))
	size := int64(len(data))
	err = l.retry(ctx, forEver, func() error {
		attempts++
		return l.request(ctx, Put, size, func(ctx context.Context) error { return l.Bucket.Put(ctx, key, bytes.NewReader(data), size) })
	})
	return err == nil && attempts == 1, err
}

// Replay visits the objects that follow the checkpoint, in order, as far as they go without a gap. Their writer
// relied on none after a gap, since it waits for each in turn.
func (l *Log) Replay(ctx context.Context, visit func(sequence uint64, data []byte) error) error {
	c := l.Head().Checkpoint
	var found []bucket.Object
	err := l.try(ctx, List, bucket.MaxGetBytes, func(ctx context.Context) error {
		found = nil
		for o, err := range l.Bucket.List(ctx, l.walPrefix(c.Epoch)) {
			if err != nil {
				return err
			} else if o.Key == l.walKey(c.Epoch, c.First+uint64(len(found))) {
				found = append(found, o)
			}
		}
		return nil
	})
	if end := c.First + uint64(len(found)); err == nil && end < c.Next {
		err = fmt.Errorf("%s is missing", l.walKey(c.Epoch, end))
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		data []byte
		err  error
	}
	var ahead []chan result
	var size int64
	for i, o := range found {
		for len(ahead) < 2*atOnce && size < bucket.MaxGetBytes && i+len(ahead) < len(found) {
			next, done := found[i+len(ahead)], make(chan result, 1)
			ahead, size = append(ahead, done), size+next.Size
			go func() {
				data, err := l.readChecked(ctx, next.Key, next.Size)
				done <- result{data, err}
			}()
		}
		got := <-ahead[0]
		if ahead, size = ahead[1:], size-o.Size; got.err != nil {
			return got.err
		}
		if err := visit(c.First+uint64(i), got.data); err != nil {
			return fmt.Errorf("%s: %w", o.Key, err)
		}
	}
	return nil
}

// Garbage returns the keys that no owner needs any more. live reports whether a file is in the recorded checkpoint or may
// be in a later one, and is first called once the keys have been listed. No checkpoint may be under way.
func (l *Log) Garbage(ctx context.Context, live func(key string) bool) (keys []string, err error) {
	c := l.Head().Checkpoint
	err = l.try(ctx, List, bucket.MaxGetBytes, func(ctx context.Context) (err error) {
		keys, err = list(ctx, l.Bucket, logPrefix(l.id))
		return err
	})
	wal, first := l.walPrefix(c.Epoch), l.walKey(c.Epoch, c.First)
	return slices.DeleteFunc(keys, func(key string) bool {
		epoch, ours := l.EpochOf(key)
		return !ours || epoch > c.Epoch || key == c.Manifest || strings.HasPrefix(key, wal) && key >= first || live(key)
	}), err
}

// Delete removes keys that Garbage returned.
func (l *Log) Delete(ctx context.Context, keys []string) error {
	for batch := range slices.Chunk(keys, bucket.DeleteBatch) {
		if err := l.try(ctx, Delete, bucket.MaxGetBytes, func(ctx context.Context) error { return l.Bucket.DeleteAll(ctx, batch) }); err != nil {
			return err
		}
	}
	return nil
}
