package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/hotfootdb/hotfoot/client"
	"github.com/hotfootdb/hotfoot/config"
)

const (
	// demoRate is about how many events the demo sends a second.
	demoRate = 2000
	// demoDays is how many earlier days it starts with.
	demoDays = 3
)

// shop makes up the traffic of a web shop.
type shop struct {
	rng   *rand.Rand
	users *rand.Zipf
}

func newShop() *shop {
	rng := rand.New(rand.NewPCG(1, 1))
	return &shop{rng: rng, users: rand.NewZipf(rng, 1.1, 20, 4999)}
}

// send sends events for a while, at a rate that swells and ebbs so that a chart has something to show.
func (s *shop) send(ctx context.Context, c *client.Client, duration time.Duration) error {
	const perSecond = 10
	tick := time.NewTicker(time.Second / perSecond)
	defer tick.Stop()
	for start := time.Now(); time.Since(start) < duration; <-tick.C {
		now := time.Now()
		events := make([]client.Event, int(demoRate/perSecond*(1+0.3*math.Sin(float64(now.UnixMilli())/5000))))
		for i := range events {
			events[i] = s.event(now)
		}
		if err := c.IngestBatch(ctx, events, client.Tables(config.DefaultTable)); err != nil {
			return err
		}
	}
	return nil
}

// past returns a few thousand events for each of the days before now, with most around noon.
func (s *shop) past(now time.Time) (events []client.Event) {
	const day = 24 * time.Hour
	for at := now.Truncate(day).Add(-demoDays * day); at.Before(now.Truncate(day)); {
		busy := 1 - 0.7*math.Cos(2*math.Pi*float64(at.Sub(at.Truncate(day)))/float64(day))
		events, at = append(events, s.event(at)), at.Add(time.Duration(s.rng.Float64()/busy*float64(40*time.Second)))
	}
	return events
}

func (s *shop) event(now time.Time) client.Event {
	skewed := func(choices ...string) string {
		return choices[int(float64(len(choices))*s.rng.Float64()*s.rng.Float64())]
	}
	e := client.Event{
		"event":    skewed("view", "search", "add_to_cart", "purchase"),
		"time":     now,
		"user":     fmt.Sprint("user-", s.users.Uint64()),
		"country":  skewed("ID", "US", "BR", "DE", "JP", "SG"),
		"platform": skewed("android", "ios", "web"),
		"latency":  int(20 + 100*s.rng.ExpFloat64()),
	}
	if e["event"] == "purchase" {
		e["amount"] = float64(100+s.rng.IntN(9900)) / 100
	}
	return e
}
