package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"reflect"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/auth"
	"github.com/hotfootdb/hotfoot/internal/cluster"
	"github.com/hotfootdb/hotfoot/internal/transport"
)

// prepareTime bounds the reading of a config and its scripts, since other reloads and shutdown wait for that.
const prepareTime = time.Minute

// Reload is the body of POST /v1/reload. The answer is a TableChanged.
type Reload struct {
	Force bool `json:"force,omitempty"` // even if rows expire or are given up
}

// ReloadStatus is how a node's last reload ended. It is zero before the first.
type ReloadStatus struct {
	At    time.Time `json:"at"`
	Error string    `json:"error,omitempty"`

	forced bool
}

// Change is a config whose parts have been made, and are not yet running.
type Change interface {
	// Losses is as in storage.Store.
	Losses() ([]string, error)
	// Apply puts the config in force. With force, it leaves out sinks that have undelivered rows.
	Apply(force bool) error
	// Discard closes the parts that Apply has not started.
	Discard()
}

// reloadOrder is a Reload on one node.
type reloadOrder struct {
	Reload
	By      string // for the log
	Check   bool   // only say whether it would be refused
	watched bool   // nobody asked for it, so it is silent unless something is new
}

// reloadNodes returns the handler that has every node reload.
func (a *Admin) reloadNodes() http.HandlerFunc {
	reload := cluster.NewNodeOperation(a.Node, "reload", func(ctx context.Context, o reloadOrder) (string, error) {
		message, err := a.reload(ctx, o)
		if err != nil {
			return "", status.Error(codes.FailedPrecondition, err.Error())
		}
		return message, nil
	})
	return func(w http.ResponseWriter, r *http.Request) {
		act := reloadOrder{By: cmp.Or(auth.Caller(r.Context()), "an operator")}
		if transport.ReadJSON(w, r, &act.Reload) {
			check := act
			check.Check = true
			checkThenAct(w, r, reload, check, act)
		}
	}
}

// RunReloads reloads this node at each signal and, unless watch is zero, whenever a look at that interval finds the config changed.
func (a *Admin) RunReloads(ctx context.Context, signals <-chan os.Signal, watch time.Duration) {
	for tick := time.Tick(watch); ; {
		order := reloadOrder{By: "SIGHUP"}
		select {
		case <-signals:
		case <-tick:
			order = reloadOrder{By: "--watch", watched: true}
		case <-ctx.Done():
			return
		}
		_, _ = a.reload(ctx, order) // it logs the outcome
	}
}

// StopReloads waits for a reload in progress, and refuses any more.
func (a *Admin) StopReloads() {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	a.stopping = true
}

// LastReload returns how this node's last reload ended.
func (a *Admin) LastReload() ReloadStatus { return *cmp.Or(a.reloaded.Load(), &ReloadStatus{}) }

// reload reads this node's config again, records the outcome, and says what it did.
func (a *Admin) reload(ctx context.Context, o reloadOrder) (string, error) {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	if a.stopping {
		return "", errors.New("the server is stopping")
	} else if a.Load == nil {
		return "", errors.New("this node has no config to read again")
	}
	ctx, cancel := context.WithTimeout(ctx, prepareTime)
	defer cancel()
	last := a.LastReload()
	if a.Host != nil { // an adopted log follows its node's config
		o.By, o.Force = "its node", a.Host.LastReload().forced
	}
	cfg, err := a.Load(ctx)
	if err == nil && o.watched && last.Error == "" && reflect.DeepEqual(cfg, a.Current().Config) {
		return "", nil
	}
	var changed, losses []string
	if err == nil {
		changed, err = a.Current().Config.Changes(cfg)
	}
	if err == nil {
		losses, err = a.apply(ctx, cfg, o)
	}
	switch {
	case err != nil:
		if a.reloaded.Store(&ReloadStatus{At: time.Now().UTC(), Error: err.Error()}); !o.watched || last.Error != err.Error() {
			a.Log.Error("the reload failed", "by", o.By, "error", err)
		}
		return "", err
	case o.Check:
		return "", nil
	case len(losses) > 0:
		a.Log.Warn("a reload was forced", "by", o.By, "to", strings.Join(losses, "; "))
	}
	for _, note := range cfg.Unused {
		a.Log.Warn("a config key has no effect", "key", note)
	}
	keys := cmp.Or(strings.Join(changed, ", "), "no key")
	a.reloaded.Store(&ReloadStatus{At: time.Now().UTC(), forced: o.Force})
	a.Log.Info("reloaded the config", "by", o.By, "changed", keys)
	return "reloaded; " + keys + " changed", nil
}

// apply checks a config and, unless that is all, puts it in force. It returns what that gives up.
func (a *Admin) apply(ctx context.Context, cfg *config.Config, o reloadOrder) ([]string, error) {
	change, err := a.Prepare(ctx, cfg)
	if err != nil {
		return nil, err
	}
	defer change.Discard()
	losses, err := change.Losses()
	for _, t := range a.State.Tables() {
		if s := t.Status(); s.Documents > 0 && cfg.State[s.Name] == nil {
			losses = append(losses, fmt.Sprintf("remove state table %s, which has %d documents", s.Name, s.Documents))
		} else if s.Rollup != nil && s.Rollup.Groups > 0 && cfg.Rollups[s.Name] == nil {
			losses = append(losses, fmt.Sprintf("remove rollup %s, which has %d groups", s.Name, s.Rollup.Groups))
		}
	}
	if err == nil && len(losses) > 0 && !o.Force {
		err = fmt.Errorf("this needs `hotfoot reload --force`, since it would %s", strings.Join(losses, ", and "))
	}
	if err != nil || o.Check {
		return nil, err
	}
	a.moving.Lock()
	defer a.moving.Unlock()
	return losses, change.Apply(o.Force)
}
