// Package nats stores the messages of a subject, through a durable JetStream consumer that all nodes share.
package nats

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/ingress/rejected"
)

const (
	// checkEvery is how fresh the lag is, and how soon a server that is down shows in the status.
	checkEvery = 2 * time.Second
	// callTimeout bounds one request, and so the time that it takes to stop.
	callTimeout = 5 * time.Second
)

// Source is one entry of writers.nats.split.
type Source struct {
	servers string // holds secrets
	split   config.NATSSplit
	writer  *queue.Writer
	monitor *queue.Monitor
}

// New connects to nothing yet.
func New(c *config.NATS, split config.NATSSplit, p *ingress.Pipeline, m *queue.Monitor) (*Source, error) {
	var servers []string
	for host := range strings.SplitSeq(c.Host.Reveal(), ",") {
		if host = strings.TrimSpace(host); !strings.Contains(host, "://") {
			host = "nats://" + host
		}
		u, err := url.Parse(host)
		if err != nil || u.Hostname() == "" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" { // the error would quote a password
			return nil, errors.New("writers.nats.host: want URLs such as nats://user:password@host, with commas between and the password percent-encoded")
		}
		if u.Port() == "" && c.Port != 0 {
			u.Host = net.JoinHostPort(u.Hostname(), strconv.Itoa(c.Port))
		}
		servers = append(servers, u.String())
	}
	writer := &queue.Writer{Pipeline: p, Source: "nats", Table: split.Table, Format: rejected.JSON}
	return &Source{servers: strings.Join(servers, ","), split: split, writer: writer, monitor: m}, nil
}

// Run consumes until ctx ends.
func (s *Source) Run(ctx context.Context) {
	s.monitor.Supervise(ctx, func(session context.Context) error { return s.session(ctx, session) })
}

// session consumes until ctx ends. The server's context ends later than that, or with it.
func (s *Source) session(server, ctx context.Context) error {
	conn, err := nats.Connect(s.servers, nats.Name("hotfoot"), nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { s.monitor.Fail(err) }))
	if err != nil {
		return fmt.Errorf("connecting: %w", err)
	}
	defer conn.Close()
	c, err := bind(ctx, conn, s.split)
	if err != nil {
		return err
	}
	defer c.close()
	c.large = s.writer.Pipeline.Claims != nil
	for checked := (time.Time{}); ctx.Err() == nil; {
		if time.Since(checked) >= checkEvery {
			lag, err := c.check(ctx)
			if err != nil {
				return err
			}
			s.monitor.SetLag(lag)
			s.monitor.Up()
			checked = time.Now()
		}
		list, since, err := c.next()
		if err = errors.Join(err, s.store(server, ctx, c, list, since)); err != nil {
			return err
		}
	}
	return nil
}

// store acknowledges the messages that it has stored, now or before, and hands the others back. The first arrived at since.
func (s *Source) store(server, ctx context.Context, c *consumer, list []jetstream.Msg, since time.Time) error {
	if len(list) == 0 {
		return nil
	}
	held, release := queue.HoldLease(ctx, since, c.config.AckWait, func() error { return c.reply(list, inProgress) })
	b, err := newBatch(held, s.writer, c, list)
	if err != nil {
		if release() == nil {
			nak(list)
		}
		return err
	}
	tally, err := s.writer.Write(held, b)
	b.release()
	s.monitor.Add(int64(tally.Rows), int64(len(tally.Rejected)))
	if expired := release(); expired == nil {
		nak(b.fresh[tally.Messages:])
	} else if err != nil { // handing them back now could take them from another node
		err = expired
	}
	stored := append(b.repeats, b.fresh[:tally.Messages]...)
	return errors.Join(err, s.monitor.RetryAck(server, c.config.AckWait, func(again bool) error { return c.acknowledge(stored, again) }))
}
