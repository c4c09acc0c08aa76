// Package scripts compiles the Lua scripts that a config names, and keeps those that are given by URI, and such schemas, up to date.
package scripts

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/bucket/fetch"
	"github.com/hotfootdb/hotfoot/internal/script"
)

// refreshEvery is how often Talaria reads scripts and schemas again.
const refreshEvery = 5 * time.Minute

// Set is a config's scripts, compiled. Each is named by its key, as in tables.clicks.compact.nameFunc.
type Set struct {
	Computed script.Columns

	options Options
	byName  map[string]*script.Script
	given   map[string]origin // by name
	updates []func() error    // for Commit
	sources []source
	files   fetch.Client
}

// origin is what a script was compiled from.
type origin struct {
	given config.Script
	entry string
}

// Options is what a running node gives to Load.
type Options struct {
	Env script.Env
	// Previous, if not nil, is the set that this one is to replace. The two share each script whose key has not
	// changed, so whatever uses it need not be restarted. Commit gives such a script the text that its URI now has.
	Previous *Set
	// SetSchema is given a table's static schema each time that it has been read again.
	SetSchema func(table string, schema column.Schema) error
	// Stale counts the times that a source could not be read again. It is first called with zero for each.
	Stale func(source string, times int)
}

// Check fetches and compiles a config's scripts as a node would, and returns how many there are.
func Check(ctx context.Context, cfg *config.Config) (int, error) {
	p := &Set{byName: map[string]*script.Script{}, given: map[string]origin{}}
	err := p.load(ctx, cfg, script.Env{Log: slog.New(slog.DiscardHandler)})
	return len(p.byName), err
}

// Load fetches and compiles a config's scripts.
func Load(ctx context.Context, cfg *config.Config, o Options) (*Set, error) {
	p := &Set{options: o, byName: map[string]*script.Script{}, given: map[string]origin{}}
	if err := p.load(ctx, cfg, o.Env); err != nil {
		return nil, err
	}
	for name := range p.byName {
		o.Env.Failed(name, 0) // a series that starts at zero shows its first rise
	}
	for _, name := range cfg.TableNames() {
		if t := cfg.Tables[name]; t.Schema.URI != "" {
			p.sources = append(p.sources, source{"tables." + name + ".schema", func(ctx context.Context) error {
				schema, err := t.FetchSchema(ctx, &p.files)
				if err != nil {
					return err
				}
				return o.SetSchema(name, schema)
			}})
		}
	}
	for _, src := range p.sources {
		o.Stale(src.name, 0)
	}
	return p, nil
}

// source is a script or a schema that is given by URI.
type source struct {
	name   string
	reload func(context.Context) error
}

// Filter returns a sink's filter, or nil.
func (p *Set) Filter(table, sink string) *script.Script {
	return p.byName[filterName(table, sink)]
}

// NameFunc returns a table's name function, or nil.
func (p *Set) NameFunc(table string) *script.Script { return p.byName[nameFuncName(table)] }

// Handler returns a state table's Lua handler, or nil.
func (p *Set) Handler(state string) *script.Script { return p.byName[handlerName(state)] }

// RollupFilter returns a rollup's filter, or nil.
func (p *Set) RollupFilter(rollup string) *script.Script { return p.byName[rollupFilterName(rollup)] }

func rollupFilterName(rollup string) string { return "rollups." + rollup + ".filter" }
func filterName(table, sink string) string  { return "tables." + table + "." + sink + ".filter" }
func nameFuncName(table string) string      { return "tables." + table + ".compact.nameFunc" }
func handlerName(state string) string       { return "state." + state + ".handler" }

// load compiles every script, and reports all that fail.
func (p *Set) load(ctx context.Context, cfg *config.Config, env script.Env) (errs error) {
	add := func(name string, given config.Script, entry string) {
		if given != "" {
			errs = errors.Join(errs, p.compile(ctx, name, given, entry, env))
		}
	}
	for _, c := range cfg.Computed {
		switch name := "computed." + c.Name; c.Func {
		case config.MakeIdentifier:
			p.Computed = append(p.Computed, script.Identifier(c.Name))
		case config.MakeTimestamp:
			p.Computed = append(p.Computed, script.Timestamp(c.Name))
		default:
			add(name, c.Func, script.Main)
			p.Computed = append(p.Computed, p.byName[name].Column(c.Name, c.Type))
		}
	}
	for _, name := range cfg.TableNames() {
		add(nameFuncName(name), cfg.Tables[name].Compact.NameFunc, script.Main)
		for _, sink := range cfg.Tables[name].Sinks() {
			add(filterName(name, sink.Name), sink.Filter, script.Main)
		}
	}
	for _, name := range cfg.RollupNames() {
		add(rollupFilterName(name), cfg.Rollups[name].Filter, script.Main)
	}
	for _, name := range cfg.StateNames() {
		if state := cfg.State[name]; state.From != "" {
			add(handlerName(name), state.Handler, "on_event")
		} else {
			add(handlerName(name), state.Handler, "")
		}
	}
	return errs
}

func (p *Set) compile(ctx context.Context, name string, given config.Script, entry string, env script.Env) (err error) {
	read := func(ctx context.Context) ([]byte, error) {
		return p.files.ReadSetting(ctx, string(given), config.MaxBytes)
	}
	text := []byte(given)
	if given.IsURI() {
		if text, err = read(ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	compiled, err := script.Compile(name, string(text), entry, env)
	if err != nil {
		return err
	}
	p.given[name] = origin{given, entry}
	if old := p.options.Previous; old != nil && old.given[name] == p.given[name] {
		compiled = old.byName[name]
		p.updates = append(p.updates, func() error { return compiled.Update(string(text)) })
	}
	if p.byName[name] = compiled; given.IsURI() {
		p.sources = append(p.sources, source{name, func(ctx context.Context) error {
			text, err := read(ctx)
			if err != nil {
				return err
			}
			return compiled.Update(string(text))
		}})
	}
	return nil
}

// Commit brings the scripts that are shared with Options.Previous up to date, and lets go of that set.
func (p *Set) Commit() (err error) {
	for _, update := range p.updates {
		err = errors.Join(err, update())
	}
	p.options.Previous, p.updates = nil, nil
	return err
}

// Run refreshes the scripts and schemas until ctx ends.
func (p *Set) Run(ctx context.Context) {
	for tick := time.Tick(refreshEvery); ; {
		select {
		case <-tick:
			p.refresh(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// refresh reads every source again. One that cannot be read or used stays as it was.
func (p *Set) refresh(ctx context.Context) {
	for _, src := range p.sources {
		limited, cancel := context.WithTimeout(ctx, time.Minute)
		err := src.reload(limited)
		if cancel(); err != nil && ctx.Err() == nil {
			p.options.Stale(src.name, 1)
			p.options.Env.Log.Warn("could not refresh; the last good one stays", "source", src.name, "error", err)
		}
	}
}
