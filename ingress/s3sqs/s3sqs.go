// Package s3sqs loads the files in S3 that an SQS queue announces. A message is deleted once all
// of its files are stored. One that fails is left, for the queue to deliver again or give up on.
package s3sqs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/ingress/load"
	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/internal/bucket/fetch"
)

const (
	maxReceive  = 10 // messages in one call: SQS's limit
	callTimeout = 10 * time.Second
	retryEvery  = 2 * time.Second
	lagEvery    = 5 * time.Second
	// firstWait is short so that the status is soon known. The library leaves out
	// a wait of zero, and the queue's own then applies, which may outlast the call.
	firstWait = time.Second
	// maxHidden is how long a message can be kept from other nodes. SQS allows 12 hours, counted from when it
	// got the call to receive, which may have been a long poll earlier. It refuses any request that goes past them.
	maxHidden = 12*time.Hour - time.Minute
)

var errHeldTooLong = errors.New("SQS hides a message for at most 12 hours, which have passed")

// Source is one queue.
type Source struct {
	config   *config.S3SQS
	pipeline *ingress.Pipeline
	loader   *load.Loader
	fetch    *fetch.Client
	monitor  *queue.Monitor
	client   *sqs.Client
}

var queueRegion = regexp.MustCompile(`^https://sqs\.([a-z0-9-]+)\.amazonaws\.com`)

// New connects to nothing yet.
func New(ctx context.Context, c *config.S3SQS, p *ingress.Pipeline, l *load.Loader, m *queue.Monitor) (*Source, error) {
	cfg, err := awsconfig.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("writers.s3sqs: %w", err)
	}
	if match := queueRegion.FindStringSubmatch(c.Queue); match != nil {
		cfg.Region = match[1]
	}
	if cfg.Region = cmp.Or(c.Region, cfg.Region, "us-east-1"); c.Retries > 0 {
		cfg.RetryMaxAttempts = c.Retries + 1
	}
	return &Source{config: c, pipeline: p, loader: l, fetch: &fetch.Client{Region: cfg.Region}, monitor: m, client: sqs.NewFromConfig(cfg)}, nil
}

// Run consumes until ctx ends, and then finishes the files of which it has stored a part.
func (s *Source) Run(ctx context.Context) {
	s.monitor.Supervise(ctx, func(session context.Context) error {
		var running sync.WaitGroup
		defer running.Wait()
		running.Go(func() { s.watchLag(session) })
		// Only as many messages are taken as can be worked on, so that other nodes get the rest.
		slots := make(chan struct{}, s.config.ConcurrencyThread*min(runtime.GOMAXPROCS(0), runtime.NumCPU()))
		small := load.NewSmallFiles(s.pipeline.Claims != nil)
		for wait := firstWait; ; {
			select {
			case slots <- struct{}{}:
				<-slots
			case <-session.Done():
				return nil
			}
			messages, err := s.receive(session, cap(slots)-len(slots), wait)
			if wait = s.config.WaitTimeout; err == nil {
				s.monitor.Up()
			} else if wait = firstWait; session.Err() == nil {
				s.monitor.Down(err)
				queue.Sleep(session, retryEvery)
			}
			for _, m := range messages {
				slots <- struct{}{}
				running.Go(func() {
					slot := small.Take(slots)
					defer slot.Release()
					s.handle(ctx, session, m, slot)
				})
			}
		}
	})
}

func (s *Source) receive(ctx context.Context, room int, wait time.Duration) ([]types.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, s.config.WaitTimeout+callTimeout)
	defer cancel()
	out, err := s.client.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
		QueueUrl: &s.config.Queue, MaxNumberOfMessages: int32(min(room, maxReceive)),
		WaitTimeSeconds: seconds(wait), VisibilityTimeout: seconds(s.config.VisibilityTimeout),
	})
	if err != nil {
		return nil, err
	}
	return out.Messages, nil
}

// seconds rounds up.
func seconds(d time.Duration) int32 { return int32((d + time.Second - 1) / time.Second) }

func (s *Source) watchLag(ctx context.Context) {
	names := []types.QueueAttributeName{types.QueueAttributeNameApproximateNumberOfMessages, types.QueueAttributeNameApproximateNumberOfMessagesNotVisible}
	for reported, more := false, true; more; more = queue.Sleep(ctx, lagEvery) {
		call, cancel := context.WithTimeout(ctx, callTimeout)
		out, err := s.client.GetQueueAttributes(call, &sqs.GetQueueAttributesInput{QueueUrl: &s.config.Queue, AttributeNames: names})
		cancel()
		if err != nil {
			if !reported && ctx.Err() == nil && s.monitor.Status().State == queue.Running { // once, since it may be a permission that is never given
				s.monitor.Fail(fmt.Errorf("reading the lag: %w", err))
				reported = true
			}
			continue
		}
		var lag int64
		for _, name := range names {
			n, _ := strconv.ParseInt(out.Attributes[string(name)], 10, 64) // a missing count adds nothing
			lag += n
		}
		s.monitor.SetLag(lag)
	}
}

// handle sees a message through that has just arrived. The server's context ends later than the session's, or with it.
func (s *Source) handle(server, session context.Context, m types.Message, slot *load.Slot) {
	term, id := s.config.VisibilityTimeout, aws.ToString(m.MessageId)
	held, release := s.hold(session, m)
	j := newJob(server, held, s)
	j.slot = slot
	err := j.run(aws.ToString(m.Body))
	j.close()
	switch expired := release(); {
	case err == nil:
		err = s.monitor.RetryAck(server, term, func(bool) error { return s.remove(m) })
	case j.begun:
	case expired != nil:
		err = expired
	case session.Err() != nil: // another node can have it at once
		err = s.setVisibility(m, 0)
	}
	if err != nil {
		s.monitor.Fail(fmt.Errorf("message %s is left in the queue: %w", id, err))
	}
}

// hold is queue.HoldLease for a message that has just arrived. The context also ends shortly before SQS must show the message again.
func (s *Source) hold(ctx context.Context, m types.Message) (context.Context, func() error) {
	term, received := s.config.VisibilityTimeout, time.Now()
	ctx, cancel := context.WithTimeoutCause(ctx, maxHidden-time.Minute, errHeldTooLong)
	held, release := queue.HoldLease(ctx, received, term, func() error {
		left := maxHidden - time.Since(received)
		if left <= 0 {
			return errHeldTooLong
		}
		err := s.setVisibility(m, min(term, left))
		if err != nil {
			s.monitor.Fail(fmt.Errorf("holding message %s: %w", aws.ToString(m.MessageId), err))
		}
		return err
	})
	return held, func() error {
		defer cancel()
		if err := release(); !errors.Is(context.Cause(ctx), errHeldTooLong) {
			return err
		}
		return errHeldTooLong
	}
}

// setVisibility keeps a message from other nodes for a time.
func (s *Source) setVisibility(m types.Message, d time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	_, err := s.client.ChangeMessageVisibility(ctx, &sqs.ChangeMessageVisibilityInput{
		QueueUrl: &s.config.Queue, ReceiptHandle: m.ReceiptHandle, VisibilityTimeout: seconds(d),
	})
	return err
}

func (s *Source) remove(m types.Message) error {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	_, err := s.client.DeleteMessage(ctx, &sqs.DeleteMessageInput{QueueUrl: &s.config.Queue, ReceiptHandle: m.ReceiptHandle})
	return err
}
