package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hotfootdb/hotfoot/compact"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/config/scripts"
	"github.com/hotfootdb/hotfoot/internal/transport"
	"github.com/hotfootdb/hotfoot/sink/iceberg"
	"github.com/hotfootdb/hotfoot/sink/open"
)

// lastRoundGrace bounds delivery at shutdown. What is left stays on disk for the next start.
const lastRoundGrace = 10 * time.Second

// sinkSettings is all that a delivery depends on. With no interval it is a stream.
type sinkSettings struct {
	table    string
	sink     config.Sink
	interval time.Duration
	nameFunc config.Script
	keys     [3]string // for an Iceberg sink, the table's hashBy, sortBy and timezone
}

func (c *change) makeSinks(ctx context.Context) error {
	// A client keeps the context that made it, to refresh its credentials, and the last round comes after ctx ends.
	ctx = context.WithoutCancel(ctx)
	for _, name := range c.next.Config.TableNames() {
		table := c.next.Config.Tables[name]
		for i, sink := range table.Sinks() {
			settings := sinkSettings{table: name, sink: sink.Settings(), nameFunc: table.Compact.NameFunc}
			if i < len(table.Compact.Sinks) {
				settings.interval = table.Compact.Interval
			}
			if sink.Iceberg != nil {
				settings.keys = [...]string{table.HashBy, table.SortBy, table.Timezone}
			}
			if err := c.add(settings, func(p *part) error { return c.makeSink(ctx, p, table, settings, c.next.scripts) }); err != nil {
				return settings.explain(err)
			}
		}
	}
	return nil
}

func (c sinkSettings) explain(err error) error {
	return fmt.Errorf("table %s, sink %s: %w", c.table, c.sink.Name, err)
}

// makeSink makes a part a table's delivery to a sink.
func (s *Server) makeSink(ctx context.Context, p *part, table *config.Table, c sinkSettings, lua *scripts.Set) (err error) {
	to := compact.Sink{Name: c.sink.Name, Encoder: c.sink.Encoder, Interval: c.interval, OnRound: s.telemetry.Round}
	if filter := lua.Filter(c.table, to.Name); filter != nil {
		to.Filter = filter.Filter
	}
	if nameFunc := lua.NameFunc(c.table); nameFunc != nil {
		to.NameFunc = nameFunc.Names
	}
	var opened io.Closer
	if c.sink.Iceberg != nil {
		to.Lake, err = iceberg.Open(table, c.sink, s.store.Clock().Now)
		to.PeerLakes = func(ctx context.Context) (map[string]iceberg.Identity, error) {
			if s.node.Alone() {
				return nil, nil
			} else if !s.serving.Load() { // deliveries start before s.admin is made
				return nil, transport.ErrStarting
			}
			return s.admin.PeerLakes(ctx, c.table, to.Name)
		}
		opened = to.Lake
	} else if c.sink.WritesFiles() {
		to.Store, err = open.Store(c.sink)
		opened = to.Store
	} else {
		to.Receiver, err = open.Receiver(ctx, c.sink, s.log)
		opened = to.Receiver
	}
	if err != nil {
		return err
	}
	p.stage, p.close = delivery, opened.Close
	p.open = func() (err error) {
		if p.delivery, err = compact.Open(s.store, c.table, to, s.log); err != nil {
			return c.explain(err)
		}
		return nil
	}
	p.work = func(ctx context.Context) {
		var err error
		// After a reload, its successor finishes a round that was cut short, as after a crash.
		if p.delivery.Run(ctx); s.stopped.Load() {
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastRoundGrace)
			defer cancel()
			err = p.delivery.Drain(last)
		}
		if err = errors.Join(err, p.close()); err != nil {
			s.log.Warn(fmt.Sprintf("delivery of %s to %s did not stop cleanly", c.table, to.Name), "error", err)
		}
	}
	return nil
}
