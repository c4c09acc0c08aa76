// Package bucket is one interface to folders, S3, Google Cloud Storage and Azure Blob Storage.
//
// An object appears whole or not at all, and is durable when its write returns nil. After any
// error but ErrTaken or ErrChanged, a write may or may not have happened; making the same call
// again settles it. A write is recognised by its bytes, so writers that must be told apart put
// something of their own in them, such as an id and a counter.
package bucket

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"iter"
	"path"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// MaxGetBytes bounds an object that is read into memory.
	MaxGetBytes = 64 << 20
	// StallTimeout is how long a server may send nothing before its request is given up.
	StallTimeout = time.Minute
)

// Object describes one version of an object.
type Object struct {
	Key       string
	Size      int64
	Modified  time.Time
	Tag       string // changes with the content: an ETag as the server quotes it, a generation, or a time and size
	VersionID string // only in an S3 bucket that keeps versions

	byID bool // read it by VersionID, which takes a further permission, and not only by Tag
}

// Content is bytes to be written. They may be read several times.
type Content struct {
	Body   io.ReaderAt
	Size   int64
	SHA256 string // in hex
}

// Bytes returns data as a Content.
func Bytes(data []byte) Content {
	return Content{Body: bytes.NewReader(data), Size: int64(len(data)), SHA256: fmt.Sprintf("%x", sha256.Sum256(data))}
}

// Reader returns the bytes from their start.
func (c Content) Reader() *io.SectionReader { return io.NewSectionReader(c.Body, 0, c.Size) }

// condition is what a write requires of its key. The zero value requires nothing.
type condition struct {
	absent bool
	tag    string // the version to replace,
	old    []byte // and its bytes, for a store whose tags may repeat
	once   bool   // the request must not be retried, since its own first attempt would get it refused
	plain  bool   // it is a Put
}

// store is what each kind of bucket does in its own way. Keys include the Bucket's prefix.
type store interface {
	stat(ctx context.Context, key, versionID string) (Object, error)
	// read returns length bytes of the version o or, if o has no Tag, the whole of the current one and its tag.
	read(ctx context.Context, o Object, offset, length int64) (body io.ReadCloser, tag string, err error)
	// write fails with ErrChanged if the condition does not hold.
	write(ctx context.Context, key string, c Content, when condition) error
	// finish completes what an interrupted write of c left undone, now that key exists.
	finish(ctx context.Context, key string, c Content) error
	// list calls yield, until it returns false, for each key that starts with prefix, in order.
	list(ctx context.Context, prefix string, yield func(Object) bool) error
	remove(ctx context.Context, key string) error
}

// Bucket is the objects below one prefix. It is safe for concurrent use.
type Bucket struct {
	store  store
	name   string
	prefix string // empty, or ends in a slash

	conditionsWork, conditionsRefused atomic.Bool
}

// Stat describes the current version of an object, or fails with ErrNotFound. S3 answers
// ErrDenied instead to a caller who may not list the bucket.
func (b *Bucket) Stat(ctx context.Context, key string) (Object, error) {
	return b.StatVersion(ctx, key, "")
}

// StatVersion is Stat for a version that S3 has kept.
func (b *Bucket) StatVersion(ctx context.Context, key, versionID string) (Object, error) {
	ctx, cancel := context.WithTimeout(ctx, StallTimeout)
	defer cancel()
	o, err := b.store.stat(ctx, b.prefix+key, versionID)
	o.Key = key
	return o, err
}

// Read returns length bytes at an offset of the version that Stat or List described. It
// fails with ErrChanged if that has been replaced or deleted.
func (b *Bucket) Read(ctx context.Context, o Object, offset, length int64) (io.ReadCloser, error) {
	if length == 0 { // which no range can say
		return io.NopCloser(strings.NewReader("")), nil
	}
	o.Key = b.prefix + o.Key
	body, _, err := b.store.read(ctx, o, offset, length)
	if errors.Is(err, ErrNotFound) {
		err = ErrChanged
	}
	return body, err
}

// Get returns the current bytes of a small object, in one request.
func (b *Bucket) Get(ctx context.Context, key string) ([]byte, error) {
	data, _, err := b.get(ctx, key)
	return data, err
}

func (b *Bucket) get(ctx context.Context, key string) (data []byte, tag string, err error) {
	body, tag, err := b.store.read(ctx, Object{Key: b.prefix + key}, 0, 0)
	if err != nil {
		return nil, "", err
	}
	defer body.Close()
	if data, err = io.ReadAll(io.LimitReader(body, MaxGetBytes+1)); len(data) > MaxGetBytes {
		return nil, "", fmt.Errorf("%s is larger than %d bytes", key, MaxGetBytes)
	}
	return data, tag, err
}

// Create writes an object if its key is free. It never replaces one: if the key is in use, it
// returns nil for the same bytes, ErrTaken for others, and ErrUnreadable if it may not look.
func (b *Bucket) Create(ctx context.Context, key string, c Content) error {
	// Looking first spares a retry the upload, and protects other objects in a store that ignores conditions.
	err := b.Compare(ctx, key, c)
	if absent := errors.Is(err, ErrNotFound); absent || errors.Is(err, ErrDenied) {
		if err = b.writeNew(ctx, key, c, absent); !errors.Is(err, ErrChanged) {
			return err
		}
		if err = b.Compare(ctx, key, c); errors.Is(err, ErrDenied) {
			err = fmt.Errorf("%w: %w", ErrUnreadable, err)
		}
	}
	if err == nil || errors.Is(err, ErrTaken) || errors.Is(err, ErrUnreadable) {
		if failed := b.store.finish(ctx, b.prefix+key, c); failed != nil {
			return failed
		}
	}
	return err
}

// writeNew writes on the condition that key is free. A service that refuses conditions gets
// the object without one, provided that the key was seen to be free.
func (b *Bucket) writeNew(ctx context.Context, key string, c Content, seenFree bool) error {
	if !b.conditionsRefused.Load() {
		if err := b.store.write(ctx, b.prefix+key, c, condition{absent: true}); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	if !seenFree {
		return errors.New("the service has no conditional writes and does not say whether the name is free, " +
			"so the file might replace another; allow s3:GetObject and s3:ListBucket")
	}
	err := b.store.write(ctx, b.prefix+key, c, condition{})
	if err == nil {
		b.conditionsRefused.Store(true)
	}
	return err
}

// Compare returns nil if an object has exactly the bytes of c, and ErrTaken if it has others.
func (b *Bucket) Compare(ctx context.Context, key string, c Content) error {
	o, err := b.Stat(ctx, key)
	if errors.Is(err, ErrFolder) || err == nil && o.Size != c.Size {
		return ErrTaken
	} else if err != nil {
		return err
	}
	body, err := b.Read(ctx, o, 0, o.Size)
	if err != nil {
		return err
	}
	defer body.Close()
	hash := sha256.New()
	if _, err = io.Copy(hash, body); err == nil && fmt.Sprintf("%x", hash.Sum(nil)) != c.SHA256 {
		return ErrTaken
	}
	return err
}

// Swap atomically replaces a small object's bytes with next if they are old. It also returns nil if
// they are next already. Otherwise it has written nothing, and fails with ErrChanged or ErrNotFound.
//
// Do not delete a key that others may swap: MinIO takes any tag to match a missing object.
// Google Cloud Storage takes about one write a second to one object.
func (b *Bucket) Swap(ctx context.Context, key string, old, next []byte) error {
	if err := b.CheckConditions(ctx); err != nil {
		return err
	}
	current, tag, err := b.get(ctx, key)
	switch {
	case err != nil:
		return err
	case bytes.Equal(current, next):
		return b.store.finish(ctx, b.prefix+key, Bytes(next))
	case !bytes.Equal(current, old):
		return ErrChanged
	case tag == "":
		return fmt.Errorf("%s gives its objects no ETag", b.name)
	}
	return b.store.write(ctx, b.prefix+key, Bytes(next), condition{tag: tag, old: old, once: true})
}

// CheckConditions fails if the store ignores or refuses conditional writes, as some imitations
// of S3 do. It tries them on an object of its own, until it has once succeeded.
func (b *Bucket) CheckConditions(ctx context.Context) error {
	if b.conditionsWork.Load() {
		return nil
	}
	key, first := ".hotfoot-probe-"+rand.Text()+".stats", []byte("1") // an ending that a bucket for Iceberg tables takes
	if err := b.store.write(ctx, b.prefix+key, Bytes(first), condition{absent: true}); err != nil {
		return fmt.Errorf("trying a conditional write to %s: %w", b.name, err)
	}
	defer b.Delete(ctx, key) //nolint:errcheck // readers skip a hidden object
	_, tag, err := b.get(ctx, key)
	if err == nil {
		err = b.store.write(ctx, b.prefix+key, Bytes([]byte("2")), condition{tag: tag, old: first})
	}
	if err != nil {
		return fmt.Errorf("trying a conditional write to %s: %w", b.name, err)
	}
	for _, unmet := range []condition{{absent: true}, {tag: tag, old: first}} {
		if err := b.store.write(ctx, b.prefix+key, Bytes([]byte("3")), unmet); err == nil {
			return fmt.Errorf("%s ignores the conditions of writes, so it cannot keep two writers apart", b.name)
		} else if !errors.Is(err, ErrChanged) {
			return err
		}
	}
	b.conditionsWork.Store(true)
	return nil
}

// List gives the objects whose keys start with prefix, in the order of their keys. An error ends the sequence.
func (b *Bucket) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		err := b.store.list(ctx, b.prefix+prefix, func(o Object) bool {
			marker := strings.HasSuffix(o.Key, "/") && o.Size == 0 // of a folder, as web consoles make them
			o.Key = strings.TrimPrefix(o.Key, b.prefix)
			return marker || yield(o, nil)
		})
		if err != nil {
			yield(Object{}, err)
		}
	}
}

// Delete removes an object, if there is one.
func (b *Bucket) Delete(ctx context.Context, key string) error {
	if err := b.store.remove(ctx, b.prefix+key); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

// Client opens buckets, and keeps their connections and credentials, which it looks for on first
// use. The zero value is ready. It is safe for concurrent use.
type Client struct {
	// ReadOnly suits one who only fetches. Without credentials it tries anonymously, and the services'
	// libraries retry for longer. A writer does its own retrying, so that an outage shows at once.
	ReadOnly bool
	S3       S3Options
	Azure    AzureOptions

	s3    s3Client
	gcs   gcsClient
	azure azureIdentity
}

// Open returns the objects below at.Key. It makes no request.
func (c *Client) Open(at Location) *Bucket {
	b := &Bucket{name: Location{Scheme: at.Scheme, Account: at.Account, Bucket: at.Bucket, Key: at.Key}.String()}
	if prefix := strings.Trim(at.Key, "/"); prefix != "" && at.Scheme != File {
		b.prefix = path.Clean(prefix) + "/"
	}
	switch at.Scheme {
	case S3:
		b.store = s3Store{c, at.Bucket}
	case GCS:
		b.store = gcsStore{c, at.Bucket}
	case Azure:
		b.store = &azureStore{client: c, at: at}
	default:
		b.store = newFolder(at.Key)
	}
	return b
}

// Close releases the connections.
func (c *Client) Close() error { return c.gcs.close() }
