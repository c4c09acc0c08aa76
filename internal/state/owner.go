package state

import "context"

// A log in a bucket changes hands, and a former owner that was frozen may run on for a while. Its view of the events is stale,
// and once the log is retired nothing would relay what it emits. So each part notes which owner of each log it has last had.

// unowned returns the parts that do not have this log under its present owner.
func (t *Table) unowned(h *header) partSet {
	log, owner := t.engine.opts.Events.ID(), t.engine.opts.Events.Head().Epoch
	return h.where(func(p *part) bool { return p.Logs[log].Owner != owner })
}

// own notes the log's owner in the round's parts, or fails if this node is no longer that.
func (r *round) own() error {
	parts, events := r.unowned(&r.header)&r.held, r.engine.opts.Events
	if parts == 0 {
		return nil
	}
	if err := events.CheckOwner(r.ctx); err != nil {
		return err
	}
	for id := range parts.each {
		p := &r.header.parts[id]
		at := p.Logs[events.ID()]
		at.Owner = events.Head().Epoch
		p.note(events.ID(), at)
	}
	return nil
}

// takeOver fences the log's former owners in all parts, even those in which it has nothing to do.
func (f *follower) takeOver(ctx context.Context) (bool, error) {
	if f.unowned(f.seen.Load()) == 0 {
		return false, nil
	}
	return true, f.update(ctx, f.all(), func(*round) error { return nil })
}

// forgetRetired takes the log out of the headers if it has been retired, or every round would read all the logs that there have ever been.
func (e *Engine) forgetRetired(ctx context.Context) {
	if !e.opts.Events.Head().Retired {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), maxRoundTime)
	defer cancel()
	log := e.opts.Events.ID()
	for _, t := range e.Tables() {
		err := t.update(ctx, t.all(), func(r *round) error {
			for id := range r.held.each {
				p := &r.header.parts[id]
				at := p.Logs[log]
				p.Retired = p.Retired || at.Build == r.header.Build && (at.Gap || at.Next > at.First)
				delete(p.Logs, log)
			}
			delete(r.header.TTL, log)
			r.putHeader()
			return nil
		})
		if err != nil {
			t.log.Warn("could not forget a retired log", "error", err)
		}
	}
}
