package bucket

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"sync"

	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/storage"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"
)

// gcsReadTries replaces the library's default, which is to retry until the deadline.
const gcsReadTries = 4

type gcsClient struct {
	mu     sync.Mutex
	client *storage.Client
}

func (c *gcsClient) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client == nil {
		return nil
	}
	return c.client.Close()
}

type gcsStore struct {
	*Client
	bucket string
}

func (s gcsStore) handle() (_ *storage.BucketHandle, err error) {
	c := &s.gcs
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client == nil {
		// Reads go through the same API as writes, so one endpoint serves both.
		options := []option.ClientOption{storage.WithJSONReads()}
		retry := storage.WithPolicy(storage.RetryNever)
		if s.ReadOnly {
			retry = storage.WithMaxAttempts(gcsReadTries)
			if options, err = gcsReadCredentials(); err != nil {
				return nil, err
			}
		}
		// The client keeps this context for renewing its token.
		if c.client, err = storage.NewClient(context.Background(), options...); err != nil {
			return nil, errors.New(err.Error()) // a missing file of credentials is not the object's ErrNotFound
		}
		c.client.SetRetry(retry)
	}
	return c.client.Bucket(s.bucket), nil
}

// gcsReadCredentials follows Talaria: JSON in a variable, then the default credentials, then none.
func gcsReadCredentials() ([]option.ClientOption, error) {
	if os.Getenv("STORAGE_EMULATOR_HOST") != "" {
		return nil, nil
	}
	if raw := []byte(os.Getenv("GOOGLE_APPLICATION_CREDENTIALS_RAW")); len(raw) > 0 {
		var file struct{ Type option.CredentialsType }
		if json.Unmarshal(raw, &file) != nil {
			return nil, errors.New("GOOGLE_APPLICATION_CREDENTIALS_RAW is not JSON")
		}
		return []option.ClientOption{option.WithAuthCredentialsJSON(file.Type, raw)}, nil
	}
	found, err := credentials.DetectDefault(&credentials.DetectOptions{Scopes: []string{storage.ScopeReadOnly}})
	switch {
	case err == nil:
		return []option.ClientOption{option.WithAuthCredentials(found)}, nil
	case os.Getenv("GOOGLE_APPLICATION_CREDENTIALS") != "":
		return nil, fmt.Errorf("GOOGLE_APPLICATION_CREDENTIALS: %s", err.Error()) // not the object's ErrNotFound
	}
	return []option.ClientOption{option.WithoutAuthentication()}, nil
}

func describeGCS(attrs *storage.ObjectAttrs) Object {
	return Object{Key: attrs.Name, Size: attrs.Size, Modified: attrs.Updated, Tag: strconv.FormatInt(attrs.Generation, 10)}
}

func generation(tag string) int64 {
	n, _ := strconv.ParseInt(tag, 10, 64) // describeGCS wrote it
	return n
}

func (s gcsStore) stat(ctx context.Context, key, _ string) (Object, error) {
	bucket, err := s.handle()
	if err != nil {
		return Object{}, err
	}
	attrs, err := bucket.Object(key).Attrs(ctx)
	if err != nil {
		return Object{}, gcsError(err)
	}
	return describeGCS(attrs), nil
}

func (s gcsStore) read(ctx context.Context, o Object, offset, length int64) (io.ReadCloser, string, error) {
	bucket, err := s.handle()
	if err != nil {
		return nil, "", err
	}
	// Size counts the stored bytes, so a gzipped object must not be expanded on its way here.
	// A writer reads only what Hotfoot wrote, which never is, through an API that cannot be asked this.
	object := bucket.Object(o.Key).ReadCompressed(s.ReadOnly)
	if o.Tag == "" {
		length = -1
	} else {
		object = object.Generation(generation(o.Tag))
	}
	body, err := object.NewRangeReader(ctx, offset, length)
	if err != nil {
		return nil, "", gcsError(err)
	}
	return body, strconv.FormatInt(body.Attrs.Generation, 10), nil
}

func (s gcsStore) write(ctx context.Context, key string, c Content, when condition) error {
	bucket, err := s.handle()
	if err != nil {
		return err
	}
	// Given the checksum first, the service refuses damaged bytes before they become an object.
	sum, err := crc32c(c)
	if err != nil {
		return err
	}
	ctx, abandon := context.WithCancel(ctx)
	defer abandon() // Close would commit a part of the file
	object := bucket.Object(key)
	if !when.plain {
		object = object.If(storage.Conditions{DoesNotExist: when.absent, GenerationMatch: generation(when.tag)})
	}
	w := object.NewWriter(ctx)
	w.ChunkSize = 0 // one request, with no buffer
	w.ContentType = "application/octet-stream"
	w.CacheControl = "no-cache" // or a public object may be read stale for an hour
	w.CRC32C, w.SendCRC32C = sum, true
	if _, err := io.Copy(w, c.Reader()); err != nil {
		return gcsError(err)
	}
	return gcsError(w.Close())
}

func (gcsStore) finish(context.Context, string, Content) error { return nil }

func (s gcsStore) list(ctx context.Context, prefix string, yield func(Object) bool) error {
	bucket, err := s.handle()
	if err != nil {
		return err
	}
	for objects := bucket.Objects(ctx, &storage.Query{Prefix: prefix, Projection: storage.ProjectionNoACL}); ; {
		attrs, err := objects.Next()
		if errors.Is(err, iterator.Done) {
			return nil
		}
		if err != nil || !yield(describeGCS(attrs)) {
			return gcsError(err)
		}
	}
}

func (s gcsStore) remove(ctx context.Context, key string) error {
	bucket, err := s.handle()
	if err != nil {
		return err
	}
	return gcsError(bucket.Object(key).Delete(ctx))
}

func gcsError(err error) error {
	if errors.Is(err, storage.ErrObjectNotExist) || errors.Is(err, storage.ErrBucketNotExist) {
		return StatusError{Status: http.StatusNotFound}
	}
	if e, ok := errors.AsType[*googleapi.Error](err); ok {
		return StatusError{e.Code, e.Message}
	}
	return err
}
