package simulation

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/hotfootdb/hotfoot/internal/bucket"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/sink"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/bucketlog"
)

// process is one life of a machine, as the bucket, the lakes and the state store see it.
type process struct {
	*world
	clock *storage.ManualClock
	skew  time.Duration
	late  *sync.WaitGroup // the writes that have yet to land

	mu      sync.Mutex
	rng     *rand.Rand
	network network
	thawed  chan struct{} // nil unless it is paused
}

// network is how a process reaches the bucket.
type network int

const (
	sound network = iota
	flaky
	cutOff
)

// Now is the process's own idea of the time.
func (p *process) Now() time.Time                         { return p.clock.Now().Add(p.skew) }
func (p *process) After(d time.Duration) <-chan time.Time { return p.clock.After(d) }

func (p *process) connect(n network) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.network = n
}

func (p *process) pause(paused bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if paused && p.thawed == nil {
		p.thawed = make(chan struct{})
	} else if !paused && p.thawed != nil {
		close(p.thawed)
		p.thawed = nil
	}
}

// gate stands before and after all that the process does outside itself. A pause there is the worst that a frozen process can meet.
func (p *process) gate() error {
	p.mu.Lock()
	thawed := p.thawed
	p.mu.Unlock()
	if thawed != nil {
		<-thawed
	}
	if p.dead() {
		return errInjected
	}
	return nil
}

func (p *process) outside(work func() error) error {
	if err := p.gate(); err != nil {
		return err
	}
	return errors.Join(work(), p.gate())
}

// request is a buckettest.Network.
func (p *process) request(ctx context.Context, kind, _ string, serve func() error) error {
	p.mu.Lock()
	state, luck, delay := p.network, p.rng.IntN(16), time.Duration(1+p.rng.IntN(1500))*time.Millisecond
	p.mu.Unlock()
	switch state {
	case cutOff:
		return errInjected
	case sound:
		return p.outside(serve)
	}
	wait := func() {
		select {
		case <-p.After(delay):
		case <-ctx.Done():
		}
	}
	return p.outside(func() error {
		switch writes := kind != bucketlog.Get && kind != bucketlog.List; {
		case luck == 0:
			return errInjected
		case luck == 1:
			_ = serve() // its reply is lost
			return errInjected
		case luck == 2 && writes:
			due := p.After(4 * delay)
			p.late.Go(func() {
				<-due
				_ = serve() // nobody is waiting
			})
			return errInjected
		case luck == 3:
			wait()
		case luck == 4:
			defer wait()
		}
		return serve()
	})
}

// gatedFiles is the lake of files.
type gatedFiles struct {
	store
	from *process
}

func (g gatedFiles) Put(ctx context.Context, f sink.File) error {
	return g.from.outside(func() error { return g.store.Put(ctx, f) })
}

// gatedDocuments is the state store, which all share.
type gatedDocuments struct {
	kv.Store
	from *process
}

func (gatedDocuments) Shared() bool { return true }

func (g gatedDocuments) Update(ctx context.Context, locks []string, change func(kv.Tx) error) error {
	return g.from.outside(func() error { return g.Store.Update(ctx, locks, change) })
}

// unfenced is a bucket for an owner that does not read the head again: it is shown what it last wrote there.
type unfenced struct {
	bucketlog.Bucket
	heads sync.Map
}

func (u *unfenced) Create(ctx context.Context, key string, c bucket.Content) error {
	head := make([]byte, c.Size)
	_, _ = c.Body.ReadAt(head, 0) // it is in memory
	return u.remember(key, head, u.Bucket.Create(ctx, key, c))
}

func (u *unfenced) Swap(ctx context.Context, key string, old, next []byte) error {
	return u.remember(key, next, u.Bucket.Swap(ctx, key, old, next))
}

func (u *unfenced) remember(key string, head []byte, err error) error {
	if u.heads.Delete(key); err == nil {
		u.heads.Store(key, head)
	}
	return err
}

func (u *unfenced) Get(ctx context.Context, key string) ([]byte, error) {
	if head, ok := u.heads.Load(key); ok {
		return head.([]byte), nil
	}
	return u.Bucket.Get(ctx, key)
}
