package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/google/uuid"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/bucket"
)

// ownMark is in the name of every data and metadata file that Hotfoot writes for the table with some UUID. A table that
// has been renamed or replaced shares its folder with the next of its name, so the mark has the end of that UUID. It begins a
// UUID of the version for custom use, since some catalogs' buckets take only names of the forms that Iceberg's own library makes.
func ownMark(table string) string { return "0407f007-" + table[29:33] + "-8" + table[33:] }

// noteSuffix ends the names of the files that only Hotfoot reads. Such buckets take any name with it.
const noteSuffix = ".stats"

func newName(table string) string {
	mark := ownMark(table)
	return mark + uuid.NewString()[len(mark):]
}

func (v *Version) owns(uri string) bool { return strings.Contains(path.Base(uri), ownMark(v.UUID)) }

// warehouse reads and writes files by the URIs that Iceberg's metadata has.
type warehouse struct {
	root    string // a URI with no slash at its end; empty if a catalog chooses
	folder  string // the path of root, if that is a folder
	client  bucket.Client
	objects *lru.Cache[string, bucket.Object] // a file of a table never changes

	mu      sync.Mutex
	buckets map[bucket.Location]*bucket.Bucket
}

func newWarehouse(c *config.IcebergSink) (*warehouse, error) {
	w := &warehouse{buckets: map[bucket.Location]*bucket.Bucket{}}
	w.objects, _ = lru.New[string, bucket.Object](4096)
	w.client.S3 = bucket.S3Options{
		Region: c.Region, Endpoint: c.Endpoint, AccessKey: c.AccessKey.Reveal(), SecretKey: c.SecretKey.Reveal(), SSE: c.SSE, KMSKeyID: c.KMSKeyID,
	}
	w.client.Azure.ServiceURL = c.BlobServiceURL
	if c.Warehouse == "" {
		return w, nil
	}
	at, err := bucket.Parse(c.Warehouse)
	switch at.Scheme {
	case bucket.File:
		w.folder, err = filepath.Abs(at.Key)
		w.root = "file://" + filepath.ToSlash(w.folder)
	case bucket.Azure:
		if at.Account == "" {
			at.Account = os.Getenv("AZURE_STORAGE_ACCOUNT")
		}
		if at.Account == "" {
			err = errors.New("no account: set AZURE_STORAGE_ACCOUNT, or write the warehouse as abfss://container@account.dfs.core.windows.net/folder")
		}
		w.root = "abfss://" + path.Join(at.Bucket+"@"+at.Account+".dfs.core.windows.net", at.Key)
	default:
		w.root = at.Scheme + "://" + path.Join(at.Bucket, at.Key)
	}
	return w, err
}

// locate returns the bucket, or the warehouse's folder, that has a file, and the file's key in it.
// Whatever the metadata says, it reaches no local file outside the warehouse.
func (w *warehouse) locate(uri string) (at bucket.Location, key string, err error) {
	// Engines write file:/path and file:///path, and escape nothing.
	if local := strings.TrimPrefix(uri, "file:"); strings.HasPrefix(local, "/") {
		key, inside := strings.CutPrefix(path.Clean(local), filepath.ToSlash(w.folder)+"/")
		if !inside || w.folder == "" {
			return at, "", fmt.Errorf("%s is outside the warehouse", uri)
		}
		if strings.HasSuffix(local, "/") {
			key += "/"
		}
		return bucket.Location{Scheme: bucket.File, Key: w.folder}, key, nil
	}
	if at, err = bucket.Parse(uri); err != nil || at.Scheme == bucket.File {
		return at, "", fmt.Errorf("%q names no file in a bucket", uri)
	}
	key, at.Key = at.Key, ""
	return at, key, nil
}

func (w *warehouse) open(uri string) (*bucket.Bucket, string, error) {
	at, key, err := w.locate(uri)
	if err != nil {
		return nil, "", err
	}
	if at.Scheme != bucket.File { // a Bucket tries conditions below its prefix, and the credentials may reach no higher
		at.Key, key = path.Split(key)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.buckets[at] == nil {
		if len(w.buckets) > 1024 { // other engines have a folder for each partition
			clear(w.buckets)
		}
		w.buckets[at] = w.client.Open(at)
	}
	return w.buckets[at], key, nil
}

// with calls f with a file's bucket and key, and names the file in its error.
func (w *warehouse) with(uri string, f func(b *bucket.Bucket, key string) error) error {
	b, key, err := w.open(uri)
	if err != nil {
		return err
	}
	if err := f(b, key); err != nil {
		return fmt.Errorf("%s: %w", uri, err)
	}
	return nil
}

func (w *warehouse) get(ctx context.Context, uri string) (data []byte, err error) {
	err = w.with(uri, func(b *bucket.Bucket, key string) (err error) {
		data, err = b.Get(ctx, key)
		return err
	})
	return data, err
}

func (w *warehouse) create(ctx context.Context, uri string, data []byte) error {
	return w.with(uri, func(b *bucket.Bucket, key string) error { return b.Create(ctx, key, bucket.Bytes(data)) })
}

// swap replaces a small file if it has the old bytes, or makes it if those are nil. It fails with bucket.ErrChanged otherwise.
func (w *warehouse) swap(ctx context.Context, uri string, old, next []byte) error {
	return w.with(uri, func(b *bucket.Bucket, key string) error {
		if old != nil {
			return b.Swap(ctx, key, old, next)
		}
		err := b.CheckConditions(ctx)
		if err == nil {
			err = b.Create(ctx, key, bucket.Bytes(next))
		}
		if errors.Is(err, bucket.ErrTaken) {
			return bucket.ErrChanged
		}
		return err
	})
}

func (w *warehouse) remove(ctx context.Context, uri string) error {
	return w.with(uri, func(b *bucket.Bucket, key string) error { return b.Delete(ctx, key) })
}

// list returns the URIs of those files below a folder that keep is true of, and of the writes in it that have not ended.
// A kill leaves those on a disk, rows and all.
func (w *warehouse) list(ctx context.Context, folder string, keep func(uri string) bool) (uris []string, err error) {
	err = w.with(folder+"/", func(b *bucket.Bucket, prefix string) error {
		for o, err := range b.List(ctx, prefix) {
			if err != nil {
				return err
			} else if uri := folder + "/" + strings.TrimPrefix(o.Key, prefix); keep(uri) {
				uris = append(uris, uri)
			}
		}
		if at, key, _ := w.locate(folder); at.Scheme == bucket.File { // with has had any error
			names, err := bucket.Unfinished(filepath.Join(at.Key, key))
			for _, name := range names {
				uris = append(uris, folder+"/"+name)
			}
			return err
		}
		return nil
	})
	return uris, err
}

// ReadAt fills p from an offset in one of the table's files.
func (l *Lake) ReadAt(ctx context.Context, uri string, p []byte, offset int64) error {
	w := l.store
	if at, key, err := w.locate(uri); err == nil && at.Scheme == bucket.File { // without the copies that a Bucket makes
		file, err := os.Open(filepath.Join(at.Key, key))
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.ReadFull(io.NewSectionReader(file, offset, int64(len(p))), p)
		return cutShort(err)
	}
	return w.with(uri, func(b *bucket.Bucket, key string) (err error) {
		o, known := w.objects.Get(uri)
		if !known {
			if o, err = b.Stat(ctx, key); err != nil {
				return err
			}
			w.objects.Add(uri, o)
		}
		body, err := b.Read(ctx, o, offset, int64(len(p)))
		if err != nil {
			w.objects.Remove(uri)
			return err
		}
		defer body.Close()
		_, err = io.ReadFull(body, p)
		return cutShort(err)
	})
}

// cutShort keeps a file that is too short from passing for the end of its rows.
func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
