package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/zeebo/xxh3"

	"github.com/hotfootdb/hotfoot/ingress/claim"
	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/ingress/rejected"
	"github.com/hotfootdb/hotfoot/storage"
)

// records are the new records of one topic from one poll. Each partition's lie together, in order.
type records struct {
	list []*kgo.Record
	keys map[int32]string // each partition's mark
	keep time.Duration
}

func (r *records) Len() int { return len(r.list) }

func (r *records) Body(i int) []byte {
	if r.list[i].Attrs.IsControl() {
		return nil
	}
	return r.list[i].Value
}

func (r *records) Describe(i int, e *rejected.Entry) {
	e.Position = fmt.Sprintf("%s@%d", partitionID{r.list[i].Topic, r.list[i].Partition}, r.list[i].Offset)
}

func (r *records) Marks(from, to int) (marks []storage.Mark) {
	eachPartition(r.list[from:to], func(first, last *kgo.Record) {
		marks = append(marks, mark(r.keys[first.Partition], first, last, r.keep))
	})
	return marks
}

func mark(key string, first, last *kgo.Record, keep time.Duration) storage.Mark {
	digest := xxh3.HashSeed(last.Value, uint64(last.Timestamp.UnixMilli()))
	return storage.Mark{Key: key, From: first.Offset, To: last.Offset + 1, Digest: digest, Keep: keep}
}

func eachPartition(list []*kgo.Record, visit func(first, last *kgo.Record)) {
	for len(list) > 0 {
		n := sort.Search(len(list), func(i int) bool { return list[i].Partition != list[0].Partition })
		visit(list[0], list[n-1])
		list = list[n:]
	}
}

// store stores a poll's records, for as long as their partitions are known to be this node's, and commits them to the group.
func (m *member) store(ctx context.Context, fetches kgo.Fetches) error {
	if fetches.NumRecords() == 0 {
		return nil
	}
	since, err := m.confirm(ctx)
	if err != nil {
		return err
	}
	// A heartbeat that reports a rebalance does not renew the lease: the group waits only a minute, and then goes on without this node.
	held, release := queue.HoldLease(ctx, since, sessionTimeout, func() error { return m.heartbeat(ctx) })
	for _, fetch := range fetches {
		for _, topic := range fetch.Topics {
			if err == nil {
				err = m.storeTopic(held, topic)
			}
		}
	}
	if expired := release(); err != nil {
		return cmp.Or(expired, err)
	}
	_ = m.commit(ctx) // it is tried again, and reported, before the next poll
	return nil
}

func (m *member) storeTopic(ctx context.Context, t kgo.FetchTopic) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.updateLag()
	w := m.writers[t.Topic]
	if w == nil { // the client's way to deliver an error of its own
		return nil
	}
	release, err := m.claim(ctx, t)
	if err != nil {
		return err
	}
	defer release()
	fresh := records{keys: map[int32]string{}, keep: m.pipeline.Claims.Lasting()}
	for _, fetched := range t.Partitions {
		id := partitionID{t.Topic, fetched.Partition}
		if len(fetched.Records) == 0 {
			continue
		} else if m.owned[id] == nil {
			m.owned[id] = &partition{next: -1}
		}
		key, unseen, err := m.skipStored(ctx, id, m.generationKey(t, id.index).In(m.pipeline.Store), fetched)
		if err != nil {
			return err
		}
		fresh.keys[id.index], fresh.list = key, append(fresh.list, unseen...)
	}
	tally, err := w.Write(ctx, &fresh)
	m.monitor.Add(int64(tally.Rows), int64(len(tally.Rejected)))
	eachPartition(fresh.list[:tally.Messages], func(_, last *kgo.Record) { m.advance(last) })
	return err
}

// generationKey names the mark that counts how often a partition's offsets have been used again.
// The topic's id tells it from an earlier one of its name.
func (m *member) generationKey(t kgo.FetchTopic, partition int32) claim.Key {
	return claim.Key{
		Prefix: fmt.Sprintf("kafka/%q/", m.config.Group), Table: m.writers[t.Topic].Table,
		Suffix: fmt.Sprintf("/%x/%s", t.TopicID, partitionID{t.Topic, partition}),
	}
}

// claim claims the partitions that have records, and brings this log's marks for them up to date.
func (m *member) claim(ctx context.Context, t kgo.FetchTopic) (release func(), err error) {
	store, claims := m.pipeline.Store, m.pipeline.Claims
	keys := func() (keys []claim.Key) {
		for _, fetched := range t.Partitions {
			if claims != nil && len(fetched.Records) > 0 {
				generation := m.generationKey(t, fetched.Partition)
				offset := generation
				at, _ := store.Mark(generation.In(store))
				offset.Suffix, offset.Keep = fmt.Sprint(offset.Suffix, "/", at), claims.Lasting()
				keys = append(keys, generation, offset)
			}
		}
		return keys
	}
	for {
		claimed := keys()
		if release, err = claims.Marks(ctx, claim.Takeover, claimed...); err != nil || slices.Equal(claimed, keys()) {
			return release, err
		}
		release() // another log had a later generation, whose offset is still to be read
	}
}

// advance moves a partition past a record that is stored, for the next commit to the group.
func (m *member) advance(r *kgo.Record) {
	p := m.owned[partitionID{r.Topic, r.Partition}]
	p.next, p.uncommitted = r.Offset+1, &kgo.EpochOffset{Epoch: r.LeaderEpoch, Offset: r.Offset + 1}
}

// skipStored returns a partition's mark, and the records that lie past it.
//
// Offsets are used again when brokers lose the end of a log, and when a topic is made anew on
// brokers that give it no id. So a mark is believed only if the log still has the record that it ends
// on. If not, the log's generation is raised, which gives it a new mark, and the member starts again.
func (m *member) skipStored(ctx context.Context, id partitionID, log string, fetched kgo.FetchPartition) (key string, _ []*kgo.Record, err error) {
	store, p, list, keep := m.pipeline.Store, m.owned[id], fetched.Records, m.pipeline.Claims.Lasting()
	generation, _ := store.Mark(log)
	key = fmt.Sprint(log, "/", generation)
	stored, _ := store.Mark(key)
	if from := max(p.next, stored); p.next >= 0 && from < fetched.LogStartOffset && from < list[0].Offset {
		m.monitor.Fail(fmt.Errorf("%s: offsets %d to %d are out of range: Kafka deleted them before they were read", id, from, list[0].Offset-1))
	} else if list[0].Offset < p.next {
		m.monitor.Fail(fmt.Errorf("%s: offset %d is out of range: the log has gone back, and is read from %d", id, p.next, list[0].Offset))
	}
	p.end, p.next = fetched.HighWatermark, list[0].Offset
	n := sort.Search(len(list), func(i int) bool { return list[i].Offset >= stored })
	if n == 0 {
		return key, list, nil
	}
	last, rewritten := list[n-1], false
	if p.next = last.Offset + 1; p.next == stored {
		_, err = store.Commit(ctx, storage.Write{Marks: []storage.Mark{mark(key, last, last, keep)}}) // a repeat, if the digests match
		rewritten = errors.Is(err, storage.ErrMarkReused)
	} else if fetched.HighWatermark < stored {
		var end int64
		end, err = m.logEnd(ctx, id)
		rewritten = err == nil && end < stored
	}
	if rewritten {
		_, err = store.Commit(ctx, storage.Write{Marks: []storage.Mark{{Key: log, From: generation, To: generation + 1}}})
		return "", nil, errors.Join(fmt.Errorf("%s no longer holds the records that were stored up to offset %d; reading it anew", id, stored), err)
	}
	if err == nil && p.next == stored { // until then, the group must not move past records that may be new
		m.advance(last)
	}
	return key, list[n:], err
}

// logEnd returns the offset at which a partition's log ends. The high watermark in a fetch cannot tell, since a new
// leader's starts lower and then catches up. Until it has, the leader refuses to list offsets (KIP-207), so this waits.
func (m *member) logEnd(ctx context.Context, id partitionID) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, sessionTimeout)
	defer cancel()
	request, latest := kmsg.NewPtrListOffsetsRequest(), kmsg.NewListOffsetsRequestTopicPartition()
	latest.Partition, latest.Timestamp = id.index, -1
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: id.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{latest}}}
	for {
		response, err := request.RequestWith(ctx, m.client)
		if err == nil && len(response.Topics) == 1 && len(response.Topics[0].Partitions) == 1 {
			answer := response.Topics[0].Partitions[0]
			if err = kerr.ErrorForCode(answer.ErrorCode); err == nil {
				return answer.Offset, nil
			}
		}
		if !queue.Sleep(ctx, heartbeatEvery/10) {
			return 0, fmt.Errorf("%s: finding the end of the log: %w", id, cmp.Or(err, ctx.Err()))
		}
	}
}
