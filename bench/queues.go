package main

import (
	"bytes"
	"context"
	stdjson "encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/internal/format/json"
	"github.com/hotfootdb/hotfoot/test/testenv"
	"github.com/hotfootdb/hotfoot/test/testenv/cloud"
)

const (
	sqsLoad   = "Parquet files through SQS"
	kafkaLoad = "JSON through Kafka, an event a record"

	sqsFileEvents   = 250_000
	kafkaPartitions = 4
)

func measureQueues(r *run) {
	r.bulkCost(batchIngest, "", nil)
	r.do(measureSQS)
	r.do(measureKafka)
}

func judgeQueues(r *results) {
	r.atLeast("Rows per CPU second through SQS ÷ `Batch`", r.ratio(cpuPerMillion, batchIngest, sqsLoad), 1)
	r.atLeast("Rows per CPU second through Kafka ÷ `Batch`", r.ratio(cpuPerMillion, batchIngest, kafkaLoad), 0.5)
}

func measureSQS(r *run) {
	minio, moto := cloud.StartMinIO(r), cloud.StartSQS(r)
	bucket, q := minio.NewBucket("events"), moto.NewQueue("events", nil)
	for i, batches := range slices.Collect(slices.Chunk(r.batches, sqsFileEvents/bulkRows)) {
		var file bytes.Buffer
		r.must(writeParquet(&file, batches))
		key := fmt.Sprintf("%d.parquet", i)
		bucket.Put(key, file.Bytes())
		q.Announce("events", key)
	}
	r.drainQueue(sqsLoad, fmt.Sprintf("writers: {s3sqs: {queue: %q}}", q.URL), append(minio.Env, moto.Env...))
}

func measureKafka(r *run) {
	brokers, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(kafkaPartitions, "events"))
	r.must(err)
	r.Cleanup(brokers.Close)
	// No compression is the default of Kafka's own producer.
	producer, err := kgo.NewClient(kgo.SeedBrokers(brokers.ListenAddrs()...), kgo.DefaultProduceTopic("events"), kgo.ProducerBatchCompression(kgo.NoCompression()))
	r.must(err)
	defer producer.Close()
	for _, b := range r.batches {
		records := make([]*kgo.Record, b.Rows)
		for row := range records {
			records[row] = kgo.SliceRecord(json.AppendRow(make([]byte, 0, 320), b, row))
		}
		r.must(producer.ProduceSync(context.Background(), records...).FirstErr())
	}
	r.drainQueue(kafkaLoad, fmt.Sprintf("writers: {kafka: {brokers: [%q], topics: [{topic: events, table: %s}]}}", brokers.ListenAddrs()[0], config.DefaultTable), nil)
}

// drainQueue starts a node on a queue that holds the workload, and records the node's CPU time, less that of starting.
func (r *run) drainQueue(system, yaml string, env []string) {
	var idle float64 // of another node, since this one starts on the queue before it is ready
	r.do(func(r *run) { idle = r.cpu(testenv.StartNode(r, "").Process) })
	n := testenv.NewNode(r).Configure(yaml)
	n.Env = env
	n.Start()
	started := time.Now()
	n.Await(r, func() error {
		time.Sleep(100 * time.Millisecond) // each question costs the node some CPU
		resp, err := http.Get(n.URL("/v1/status"))
		r.must(err)
		defer resp.Body.Close()
		var status struct{ Sources []queue.Status }
		r.must(stdjson.NewDecoder(resp.Body).Decode(&status))
		if status.Sources[0].Rows < int64(r.events) {
			return fmt.Errorf("not drained: %+v", status.Sources[0])
		}
		return nil
	})
	r.record(eventsPerSecond, system, float64(r.events)/time.Since(started).Seconds())
	r.record(peakMemory, system, r.peakMiB(n.Process))
	r.expectRows(n, config.DefaultTable, r.events)
	n.Stop()
	r.record(cpuPerMillion, system, r.perMillion(r.cpu(n.Process)-idle))
}
