// Package load stores files of any size, in bounded memory and exactly once.
//
// A load copies its file to the node's disk, reads it once to check it against its tables and to
// fix its types, and reads it again to commit it in chunks. Each chunk carries the load's mark,
// so the same load, run again after any failure, stores just the rows that are missing. With a bucket,
// a load first claims its marks, and so goes on from wherever any node has come.
package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/internal/bucket/fetch"
	"github.com/hotfootdb/hotfoot/internal/format"
	"github.com/hotfootdb/hotfoot/storage"
)

// maxRunning bounds the memory of loads, however many are sent at once. Others wait. A load keeps
// a core busy, so more than one a core would only add memory; two let a small file pass a large one.
func maxRunning() int { return max(min(runtime.GOMAXPROCS(0), runtime.NumCPU(), 4), 2) }

// Loader runs a node's loads. It is safe for concurrent use.
type Loader struct {
	pipeline *ingress.Pipeline
	store    *storage.Store
	dir      string
	slots    chan struct{}
	running  sync.Map   // a load's id to a channel that is closed when it ends
	settling sync.Mutex // held while a load confirms its check and adds its columns
}

// New returns a loader that keeps its copies of files in dir, a real folder on the store's volume.
func New(p *ingress.Pipeline, dir string) *Loader {
	return &Loader{pipeline: p, store: p.Store, dir: dir, slots: make(chan struct{}, maxRunning())}
}

// Request says where a file goes and how to read it. The zero value detects everything.
type Request struct {
	Tables []string                 // as in ingress.Request
	Source string                   // likewise
	Allow  func(table string) error // likewise
	Gate   func() error             // likewise
	File   format.Options           // what the sender says of it
	Again  bool                     // store the rows even if this load has been completed before
	Report func(Progress)           // is told once the file is checked, and after each chunk; may be nil
}

// Progress is how far a load has come.
type Progress struct {
	Rows          int64 // in the file
	Stored        int64 // so far, Earlier included
	Earlier       int64 // stored by an interrupted load
	AlreadyLoaded bool  // the load was completed before, so the file was not read
	Notes         []string
	Run           ingress.Result // of this run's commits; the rows that it set aside count as stored
}

// Object loads a file that is identified by its place and version. It does not download one that is
// already loaded. ingress.Code classifies its errors; after a refusal of the input, nothing is stored.
func (l *Loader) Object(ctx context.Context, o *fetch.Object, r Request) (Progress, error) {
	j, err := l.newJob(ctx, o.Name, r)
	if err != nil {
		return Progress{}, err
	}
	defer j.close()
	if j.id = o.ID(); len(j.pending()) == 0 {
		return Progress{AlreadyLoaded: true}, nil
	}
	if err := j.accepting(); err != nil {
		return Progress{}, err
	}
	if err := j.claim(); err != nil || len(j.pending()) == 0 {
		return Progress{AlreadyLoaded: err == nil}, err
	}
	j.origin = o.URI
	content := o.Reader()
	defer content.Close()
	if j.data, err = j.spool(content, o.Size); err != nil {
		return Progress{}, err
	}
	return j.run()
}

// Stream is Object for a file of the given size that is identified by its name and content.
func (l *Loader) Stream(ctx context.Context, name string, size int64, content io.Reader, r Request) (Progress, error) {
	j, err := l.newJob(ctx, name, r)
	if err != nil {
		return Progress{}, err
	}
	defer j.close()
	if err := j.accepting(); err != nil {
		return Progress{}, err
	}
	hash := xxh3.New()
	if j.data, err = j.spool(io.TeeReader(io.LimitReader(content, size+1), hash), size); err != nil {
		return Progress{}, err
	}
	if j.data.size != size {
		return Progress{}, ingress.Invalid(fmt.Errorf("the file was announced with %d bytes, and another number arrived", size))
	}
	j.id = fmt.Sprintf("%x/%s", hash.Sum128().Bytes(), name)
	if err := j.claim(); err != nil {
		return Progress{}, err
	}
	return j.run()
}

// enter waits until no other load has this id, and then for a slot, which yield gives up before leave does.
func (l *Loader) enter(ctx context.Context, id string) (yield, leave func(), err error) {
	mine := make(chan struct{})
	for {
		other, taken := l.running.LoadOrStore(id, mine)
		if !taken {
			break
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
	release := func() {
		l.running.Delete(id)
		close(mine)
	}
	select {
	case l.slots <- struct{}{}:
		yield = sync.OnceFunc(func() { <-l.slots })
		return yield, func() { yield(); release() }, nil
	case <-ctx.Done():
		release()
		return nil, nil, ctx.Err()
	}
}

// blame marks an error of reading as the file's fault, unless it is that of the node's disk.
func blame(err error) error {
	if _, ok := errors.AsType[*fs.PathError](err); ok || errors.Is(err, storage.ErrDiskFull) {
		return err
	}
	return ingress.Invalid(err)
}
