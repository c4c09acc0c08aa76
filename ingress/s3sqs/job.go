package s3sqs

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"

	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/ingress/load"
	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/internal/bucket/fetch"
	"github.com/hotfootdb/hotfoot/storage"
)

// job loads the files of one message. Until it has stored a row, it is cancelled when its lease or session ends.
// After that it runs to the end, even while the node drains, since another node would store those rows again.
// With a bucket it would not, so the job never outlives its lease.
type job struct {
	*Source
	server context.Context
	ctx    context.Context
	cancel context.CancelFunc
	detach func() bool
	begun  bool
	slot   *load.Slot
	files  int // in the message
}

func newJob(server, held context.Context, s *Source) *job {
	j := &job{Source: s, server: server}
	j.ctx, j.cancel = context.WithCancel(context.WithoutCancel(held))
	j.detach = context.AfterFunc(held, j.cancel)
	return j
}

func (j *job) close() {
	j.detach()
	j.cancel()
}

// begin notes that rows are about to be stored, so that the job outlives its lease.
func (j *job) begin() {
	if j.pipeline.Claims != nil {
		return
	}
	if j.begun = j.begun || j.detach(); !j.begun {
		j.cancel() // the lease has just ended; this makes sure that no chunk slips in
	}
}

func (j *job) gate() error {
	if j.begun {
		return nil
	}
	return j.pipeline.Accepting(ingress.Request{})
}

func (j *job) run(body string) error {
	files, err := parseNotice(body)
	j.files = len(files)
	for _, f := range files {
		err = errors.Join(err, j.loadWithRetry(f)) // a bad file holds up no other
	}
	return err
}

// loadWithRetry keeps trying while the node is too busy or full, since each redelivery brings a message nearer to the dead-letter queue.
func (j *job) loadWithRetry(f file) error {
	for reported := false; ; reported = true {
		err := j.load(f)
		tooLarge := !j.begun && errors.Is(err, storage.ErrDiskFull) && j.pipeline.Store.Writable() == nil
		if ingress.Code(err) != codes.Unavailable || tooLarge || j.server.Err() != nil {
			return err
		}
		if !reported && j.gate() == nil {
			j.monitor.Fail(err)
		}
		if !queue.Sleep(j.ctx, retryEvery) {
			return err
		}
	}
}

func (j *job) load(f file) error {
	o, err := j.open(f, f.key)
	if f.otherKey != "" && (errors.Is(err, fetch.ErrNotFound) || errors.Is(err, fetch.ErrDenied) || errors.Is(err, fetch.ErrChanged)) {
		o, err = j.open(f, f.otherKey)
	}
	if err != nil {
		return err
	}
	defer o.Close()
	if j.files == 1 {
		j.slot.Size(o.Size)
	}
	var last load.Progress
	_, err = j.loader.Object(j.ctx, o, load.Request{Source: "s3sqs", Gate: j.gate, Report: func(p load.Progress) {
		j.begin()
		rejected := int64(p.Run.Rejected - last.Run.Rejected)
		j.monitor.Add(max(p.Stored-max(last.Stored, p.Earlier)-rejected, 0), rejected)
		last = p
	}})
	if err != nil {
		return fmt.Errorf("%s: %w", o.URI, err)
	}
	return nil
}

// open opens just what was announced. Other content under the key has a notice of its own.
func (j *job) open(f file, key string) (*fetch.Object, error) {
	o, err := j.fetch.OpenS3(j.ctx, f.bucket, key, f.version)
	if err == nil && f.version == "" && f.etag != "" && o.ETag != f.etag {
		o.Close()
		return nil, fmt.Errorf("%s: %w: it was replaced after it was announced, and the bucket keeps no versions", o.URI, fetch.ErrChanged)
	}
	return o, err
}
