package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/ingress/kafka"
	"github.com/hotfootdb/hotfoot/ingress/load"
	"github.com/hotfootdb/hotfoot/ingress/nats"
	"github.com/hotfootdb/hotfoot/ingress/otlp"
	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/ingress/s3sqs"
	"github.com/hotfootdb/hotfoot/internal/auth"
	"github.com/hotfootdb/hotfoot/internal/bucket/fetch"
	"github.com/hotfootdb/hotfoot/proto"
)

func (s *Server) openIngest(context.Context) error {
	allowed, err := fetch.NewAllowList(s.cfg.Ingest.AllowURLs)
	if err != nil {
		return fmt.Errorf("ingest.allowURLs: %w", err)
	}
	s.pipeline = &ingress.Pipeline{Store: s.store, Gate: s.accepting, Log: s.log, Observe: s.telemetry.Ingest()}
	if !s.node.Alone() {
		s.pipeline.NewColumns = s.schemas.Learn
	}
	s.loader = load.New(s.pipeline, s.cfg.Storage.Dir)
	allow := s.ports.Tokens.For(auth.Write)

	loads := &load.Service{Loader: s.loader, Fetch: &fetch.Client{TempDir: s.cfg.Storage.Dir}, AllowURLs: allowed, Allow: allow}
	proto.RegisterLoadsServer(s.grpc.Register(auth.Write), loads)
	s.http.Handle(load.Route, auth.Write, loads.ServeHTTP)

	service := &ingress.Service{Pipeline: s.pipeline, MaxBytes: int64(s.cfg.Writers.GRPC.MaxRecvMsgSize), Allow: allow, LoadURL: loads.LoadURL}
	service.Failover = s.openClaims()
	service.Register(s.grpc.Register(auth.Write))
	s.grpc.Require(auth.Any, proto.Ingress_Identify_FullMethodName) // the client asks before a call of any kind
	s.http.Handle(ingress.Route, auth.Write, service.ServeHTTP)

	logs := &otlp.Service{Pipeline: s.pipeline, Table: s.cfg.Writers.OTLP.Table, MaxBytes: service.MaxBytes, Allow: allow}
	logs.Register(s.grpc.Register(auth.Write))
	s.http.HandleProtocol(otlp.Route, auth.Write, logs.ServeHTTP, otlp.WriteError)
	return nil
}

func (c *change) makeQueues(ctx context.Context) (err error) {
	w := c.next.Config.Writers
	if c.host != nil { // a node's queues write to its own log
		return nil
	}
	if q := w.S3SQS; q != nil {
		err = c.addQueue(q, "s3sqs:"+path.Base(q.Queue), nil, func(m *queue.Monitor) (source, error) {
			return s3sqs.New(context.WithoutCancel(ctx), q, c.pipeline, c.loader, m)
		})
	}
	if q := w.NATS; q != nil {
		for _, split := range q.Split {
			alone := *q
			alone.Split = []config.NATSSplit{split}
			err = errors.Join(err, c.addQueue(alone, "nats:"+split.Subject+":"+split.QueueGroup, []string{split.Table}, func(m *queue.Monitor) (source, error) {
				return nats.New(q, split, c.pipeline, m)
			}))
		}
	}
	if q := w.Kafka; q != nil {
		var tables []string
		for _, t := range q.Topics {
			tables = append(tables, t.Table)
		}
		err = errors.Join(err, c.addQueue(q, "kafka:"+q.Group, slices.Compact(slices.Sorted(slices.Values(tables))), func(m *queue.Monitor) (source, error) {
			return kafka.New(q, c.pipeline, m)
		}))
	}
	return err
}

type source interface{ Run(context.Context) }

// addQueue adds a queue's source, with a monitor that pauses it while the node takes no rows.
func (c *change) addQueue(settings any, name string, tables []string, open func(*queue.Monitor) (source, error)) error {
	s := c.Server // the monitor must not keep this change's generations alive
	return c.add(settings, func(p *part) error {
		p.source = queue.NewMonitor(name, tables, func() error { return cmp.Or(s.accepting(), s.store.Writable()) }, s.log)
		from, err := open(p.source)
		if err == nil {
			p.stage, p.work = intake, from.Run
		}
		return err
	})
}
