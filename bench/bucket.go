package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hotfootdb/hotfoot/bench/workload"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/test/testenv"
	"github.com/hotfootdb/hotfoot/test/testenv/cloud"
)

const (
	onDisk, inBucket = "Log on disk", "Log in a bucket"

	chattyP99       = "p99 acknowledgement of chatty calls, ms"
	chattyRequestsS = "requests to the bucket a second, chatty"
	bulkRequestsS   = "requests to the bucket a second in bulk, less two for each 8 MiB"
	idleRequestsS   = "requests to the bucket a second, idle"
	takeoverSeconds = "from a kill to whole answers on three nodes, s"

	bucketDelay = 30 * time.Millisecond
	// bulkInFlight fills objects faster than their latency empties the pipeline.
	bulkInFlight = 256
	watchFor     = 10 * time.Second
)

// slowBucket is MinIO behind a proxy that delays and counts its requests.
type slowBucket struct {
	env             []string
	requests, bytes atomic.Int64
	prefixes        int
}

func (r *run) startSlowBucket() *slowBucket {
	minio, b := cloud.StartMinIO(r), &slowBucket{}
	minio.NewBucket("logs")
	b.env = []string{"AWS_ENDPOINT_URL_S3=" + cloud.Proxy(r, minio.Endpoint, func(w http.ResponseWriter, request *http.Request, minio http.Handler) {
		b.requests.Add(1)
		b.bytes.Add(max(request.ContentLength, 0))
		time.Sleep(bucketDelay)
		minio.ServeHTTP(w, request)
	})}
	return b
}

// start starts a cluster of some nodes on a prefix of its own.
func (b *slowBucket) start(r *run, size int) []*testenv.Node {
	var nodes []*testenv.Node
	var addresses []string
	for range size {
		n := testenv.NewNode(r)
		n.Env, nodes, addresses = b.env, append(nodes, n), append(addresses, fmt.Sprintf("%q", testenv.Addr(n.GRPCPort)))
	}
	b.prefixes++
	yaml := fmt.Sprintf("storage: {bucket: 's3://logs/%d'}\n", b.prefixes)
	if size > 1 {
		yaml += fmt.Sprintf("cluster: {join: [%s]}", strings.Join(addresses, ", "))
	}
	for _, n := range nodes {
		n.Configure(yaml).Launch()
	}
	for _, n := range nodes {
		n.Await(r, n.Ready)
	}
	return nodes
}

// rate returns the requests a second during some work, less two for each 8 MiB that is written.
func (b *slowBucket) rate(work func()) float64 {
	requests, bytes, start := b.requests.Load(), b.bytes.Load(), time.Now()
	work()
	return (float64(b.requests.Load()-requests) - 2*float64(b.bytes.Load()-bytes)/(8<<20)) / time.Since(start).Seconds()
}

func measureBucket(r *run) {
	b, topSpeed := r.startSlowBucket(), 0.0
	bulk := func(system string, n *testenv.Node, inFlight int) {
		topSpeed = float64(r.events) / r.sendBulk(n.GRPCPort, inFlight)
		r.record(eventsPerSecond, system, topSpeed)
		r.record(peakMemory, system, r.peakMiB(n.Process))
		n.Stop() // which seals, and uploads, what is left
		r.record(cpuPerMillion, system, r.perMillion(r.cpu(n.Process)))
		r.expectRows(n.Start(), config.DefaultTable, r.events)
	}
	r.do(func(r *run) { bulk(onDisk, testenv.StartNode(r, ""), bulkConnections) })
	r.do(func(r *run) { bulk(inBucket, b.start(r, 1)[0], bulkInFlight) })
	r.do(func(r *run) {
		n := b.start(r, 1)[0]
		r.record(bulkRequestsS, inBucket, b.rate(func() { r.record(pacedP99, inBucket, r.paceInFlight(n.GRPCPort, topSpeed/2, bulkInFlight)) }))
	})
	r.do(func(r *run) {
		n := b.start(r, 1)[0]
		conns, times := r.dial(n.GRPCPort, chattyConnections), make([]float64, chattyConnections*int(4*watchFor/time.Second))
		r.record(chattyRequestsS, inBucket, b.rate(func() {
			_, err := drive(len(times), chattyConnections, func(worker, i int) error {
				start := time.Now()
				err := workload.Send(context.Background(), conns[worker], proto.Ingress_Ingest_FullMethodName, r.chatty[i])
				times[i] = time.Since(start).Seconds() * 1000
				return err
			})
			r.must(err)
		}))
		r.record(chattyP99, inBucket, quantile(times, 0.99))
	})
	r.do(func(r *run) {
		nodes := b.start(r, 3)
		time.Sleep(watchFor / 5) // for the start's own checkpoints and log lines
		r.record(idleRequestsS, inBucket, b.rate(func() { time.Sleep(watchFor) })/float64(len(nodes)))
		r.sendBulk(nodes[2].GRPCPort, bulkInFlight)
		nodes[2].Kill()
		start, query := time.Now(), "SELECT count(*) FROM "+config.DefaultTable+" WHERE amount >= 0" // which reads every segment
		nodes[0].Await(r, func() error {
			_, err := askNode(nodes[0], query)
			return err
		})
		r.record(takeoverSeconds, inBucket, time.Since(start).Seconds())
		r.expect("rows after the takeover", r.sqlNumber(nodes[0], query), r.events)
	})
}

// sendBulk sends the bulk workload with some requests in flight, and returns the seconds that took.
func (r *run) sendBulk(port, inFlight int) float64 {
	conns := r.dial(port, bulkConnections)
	seconds, err := drive(len(r.bulk), inFlight, func(worker, i int) error {
		return workload.Send(context.Background(), conns[worker%len(conns)], proto.Ingress_Ingest_FullMethodName, r.bulk[i])
	})
	r.must(err)
	return seconds
}

func judgeBucket(r *results) {
	r.atMost("From a kill to whole answers, s", r.of(takeoverSeconds, inBucket), 20)
	r.atMost("CPU per event with a bucket ÷ without", r.ratio(cpuPerMillion, inBucket, onDisk), 1.3)
	r.atMost("p99 acknowledgement, bulk or chatty, ms", max(r.of(pacedP99, inBucket), r.of(chattyP99, inBucket)), 500)
	r.atMost("Requests a second from a busy node, less two for each 8 MiB", max(r.of(bulkRequestsS, inBucket), r.of(chattyRequestsS, inBucket)), 11)
	r.atMost("Requests a second from an idle node", r.of(idleRequestsS, inBucket), 0.2)
}
