// Package kafka stores the records of Kafka topics, as a member of a consumer group.
//
// Each poll is stored, with a mark for each of its partitions, and then committed to the group, and
// no rebalance may come between. So a partition that is handed over starts just where it ended.
// After a crash the group may be behind, and the marks say which records to pass over. With a bucket, each
// poll first claims its partitions, and so starts from the marks of whichever log last had them.
package kafka

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/ingress/queue"
)

const (
	// fetchBytes bounds a fetch from one broker, and so the time for which a poll holds up a rebalance.
	fetchBytes = 8 << 20
	// sessionTimeout is how long the group keeps the partitions of a member that is silent. It is Kafka's default.
	sessionTimeout = 45 * time.Second
	// bucketSessionTimeout takes its place with a bucket, where another member can have them at no risk.
	bucketSessionTimeout = 10 * time.Second
	// heartbeatEvery is how soon a member learns of a rebalance.
	heartbeatEvery = time.Second
	// checkEvery is how soon a broker that is down, or a topic that is gone, shows in the status.
	checkEvery = 3 * time.Second
	// callTimeout bounds one request, and so the time that it takes to stop.
	callTimeout = 5 * time.Second
)

// Source is a node's place in a consumer group.
type Source struct {
	config   *config.Kafka
	tls      *tls.Config
	pipeline *ingress.Pipeline
	monitor  *queue.Monitor
	writers  map[string]*queue.Writer // by topic
}

// New connects to nothing yet.
func New(c *config.Kafka, p *ingress.Pipeline, m *queue.Monitor) (_ *Source, err error) {
	s := &Source{config: c, pipeline: p, monitor: m, writers: map[string]*queue.Writer{}}
	for _, t := range c.Topics {
		s.writers[t.Topic] = &queue.Writer{Pipeline: p, Source: "kafka", Table: t.Table, Format: t.Format}
	}
	if c.TLS != nil {
		if s.tls, err = c.TLS.Config(); err != nil {
			return nil, fmt.Errorf("writers.kafka: %w", err)
		}
	}
	return s, nil
}

// Run consumes until ctx ends, and then leaves the group.
func (s *Source) Run(ctx context.Context) {
	s.monitor.Supervise(ctx, func(ctx context.Context) (err error) {
		m := &member{Source: s, owned: map[partitionID]*partition{}, topicIDs: map[string][16]byte{}}
		if m.client, err = kgo.NewClient(m.options()...); err != nil {
			return err
		}
		defer m.leave()
		return m.consume(ctx)
	})
}

func (s *Source) topics() []string { return slices.Sorted(maps.Keys(s.writers)) }

// instance names this node in the group. With it, a node that is soon back from a crash gets its own partitions again.
func (s *Source) instance() string { return "hotfoot-" + s.pipeline.Store.ID() }

func (s *Source) session() time.Duration {
	if s.pipeline.Claims != nil {
		return bucketSessionTimeout
	}
	return sessionTimeout
}

func (m *member) options() []kgo.Opt {
	opts := []kgo.Opt{
		kgo.SeedBrokers(m.config.Brokers...), kgo.ClientID("hotfoot"), kgo.ConsumeTopics(m.topics()...),
		kgo.ConsumerGroup(m.config.Group), kgo.InstanceID(m.instance()), kgo.SessionTimeout(m.session()), kgo.HeartbeatInterval(heartbeatEvery),
		kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(), kgo.FetchMaxBytes(fetchBytes), kgo.FetchMaxWait(time.Second),
		// A transaction's marker takes an offset, which must be passed for the lag to reach zero.
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.AdjustFetchOffsetsFn(m.assigned), kgo.OnPartitionsRevoked(m.revoked), kgo.OnPartitionsLost(m.lost),
	}
	if m.pipeline.Claims != nil {
		opts = append(opts, kgo.FetchMaxBytes(queue.BucketBytes), kgo.FetchMaxPartitionBytes(queue.BucketBytes/2))
	}
	if m.tls != nil {
		opts = append(opts, kgo.DialTLSConfig(m.tls))
	}
	if m.config.SASL != nil {
		opts = append(opts, kgo.SASL(mechanism(m.config.SASL)))
	}
	return opts
}

func mechanism(c *config.SASL) sasl.Mechanism {
	switch login := (scram.Auth{User: c.User, Pass: c.Password.Reveal()}); c.Mechanism {
	case "scram-sha-256":
		return login.AsSha256Mechanism()
	case "scram-sha-512":
		return login.AsSha512Mechanism()
	default:
		return plain.Auth{User: login.User, Pass: login.Pass}.AsMechanism()
	}
}
