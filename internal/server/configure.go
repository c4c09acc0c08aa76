package server

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/hotfootdb/hotfoot/compact"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/config/scripts"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/internal/admin"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/internal/state/setup"
	"github.com/hotfootdb/hotfoot/storage"
)

// generation is what the reloadable keys of one config make. It does not change once it is current.
type generation struct {
	admin.Configured
	scripts *scripts.Set
	parts   []*part
}

// part is a sink, a queue, or the refreshing of scripts. It passes to the next generation, untouched, if its settings are the same there.
type part struct {
	settings any
	stage    stage
	open     func() error // if not nil, is called once the store has the new tables, and the part that this replaces has stopped
	work     func(context.Context)
	close    func() error // if not nil, is called in place of work that never starts
	stop     func()       // nil until it has started

	delivery *compact.Delivery
	source   *queue.Monitor
}

// change leads from one generation to the next. A node starts by a change from an empty one.
type change struct {
	*Server
	old, next *generation
	tables    []storage.TableConfig
	states    *state.Replacement // nil once applied
}

func (s *Server) configure(ctx context.Context) error {
	s.scripts.Env, s.scripts.Stale = s.telemetry.Scripts()
	s.scripts.SetSchema = s.setSchema
	if err := compact.Sweep(s.store); err != nil {
		s.log.Warn("cannot remove staged files that are no longer needed", "error", err)
	}
	c, err := s.prepare(ctx, s.cfg)
	if err != nil {
		return err
	}
	defer c.Discard()
	return c.Apply(false)
}

// prepare does all of a change that can be done without touching what runs, and so nearly all that can fail.
func (s *Server) prepare(ctx context.Context, cfg *config.Config) (_ admin.Change, err error) {
	c := &change{Server: s, old: s.current.Load(), next: &generation{Configured: admin.Configured{Config: cfg}}, tables: s.tableConfigs(cfg)}
	options := s.scripts
	options.Previous = c.old.scripts
	if c.next.scripts, err = scripts.Load(ctx, cfg, options); err != nil {
		return nil, err
	}
	c.next.parts = []*part{{stage: intake, work: c.next.scripts.Run}}
	if err := errors.Join(cfg.CheckThriftExposure(), checkViews(ctx, cfg), c.makeSinks(ctx), c.makeQueues(ctx), c.makeStates(ctx)); err != nil {
		c.Discard()
		return nil, err
	}
	return c, nil
}

func (c *change) makeStates(ctx context.Context) error {
	tables, err := setup.Tables(c.next.Config, c.next.scripts)
	if err == nil {
		c.states, err = c.state.Prepare(ctx, tables, c.next.Config.TableNames())
	}
	return err
}

// add gives the next generation the running part that has some settings, or else one that fill makes.
func (c *change) add(settings any, fill func(*part) error) error {
	p := &part{settings: settings}
	if i := slices.IndexFunc(c.old.parts, func(old *part) bool { return reflect.DeepEqual(old.settings, settings) }); i >= 0 {
		p = c.old.parts[i]
	} else if err := fill(p); err != nil {
		return err
	}
	c.next.parts = append(c.next.parts, p)
	return nil
}

func (c *change) Losses() ([]string, error) { return c.store.Losses(c.tables) }

// Apply takes effect when the store has taken the new tables. If it does not, whatever was stopped goes on.
func (c *change) Apply(force bool) error {
	cfg, paused := c.next.Config, c.stopReplaced(intake) // before they can find a table gone
	err := c.states.Apply(func() error {
		if err := c.store.Reconfigure(c.tables, force); err != nil {
			return err
		}
		if c.host == nil {
			c.ports.Tokens.Replace(cfg.Tokens())
		}
		if err := c.next.scripts.Commit(); err != nil {
			c.log.Warn("could not refresh a script; the last good one stays", "error", err)
		}
		rules := ingress.Rules{EventTables: append([]string{}, cfg.TableNames()...), Quarantine: quarantining(cfg)}
		if computed := c.next.scripts.Computed; len(computed) > 0 { // with no Computer, a load can skip a pass
			rules.Computer = computed
		}
		c.pipeline.SetRules(rules)
		return nil
	})
	if err != nil {
		for _, p := range paused {
			p.stop = c.spawn(p.stage, p.work)
		}
		return err
	}
	c.states = nil
	c.publishTables()
	c.stopReplaced(delivery)
	err = c.startParts()
	c.current.Store(c.next)
	return err
}

// stopReplaced stops the parts of a stage that the next generation lacks, and returns them.
func (c *change) stopReplaced(st stage) (stopped []*part) {
	var all sync.WaitGroup
	for _, p := range c.old.parts {
		if p.stage == st && !slices.Contains(c.next.parts, p) {
			stopped = append(stopped, p)
			all.Go(p.stop)
		}
	}
	all.Wait()
	return stopped
}

// startParts starts the new parts. One that cannot be opened is left out, so that the next reload tries it again.
func (c *change) startParts() (errs error) {
	var started []*part
	for _, p := range c.next.parts {
		if p.stop == nil && p.open != nil {
			if err := p.open(); err != nil {
				errs = errors.Join(errs, fmt.Errorf("%w; the rest of the config is in force", err), p.close())
				continue
			}
		}
		if p.stop == nil {
			p.stop = c.spawn(p.stage, p.work)
		}
		if _, ok := p.settings.(*config.S3SQS); ok { // it writes to whichever tables there are
			p.source.SetTables(c.next.Config.TableNames())
		}
		if started = append(started, p); p.delivery != nil {
			c.next.Deliveries = append(c.next.Deliveries, p.delivery)
		} else if p.source != nil {
			c.next.Sources = append(c.next.Sources, p.source)
		}
	}
	c.next.parts = started
	return errs
}

func (c *change) Discard() {
	if c.states != nil {
		c.states.Discard()
	}
	for _, p := range c.next.parts {
		if p.stop == nil && p.close != nil {
			_ = p.close() // it has sent nothing
		}
	}
}
