package main

import (
	"bytes"
	"context"
	"log"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/hotfootdb/hotfoot/bench/workload"
	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/proto"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

const (
	bulkRows, bulkConnections     = 1000, 4
	chattyRows, chattyConnections = 10, 32
	chattyRequests                = 10_000
	seed                          = 1
)

// load is the clickstream, encoded before any clock starts, with the answers that queries over it must give.
type load struct {
	events  int
	batches []*column.Batch
	bulk    [][]byte
	chatty  [][]byte
	answers
}

type answers struct {
	commonest int   // rows of the commonest event
	recent    int   // rows of the tenth commonest in the last 20 s
	since     int64 // where those 20 s begin
}

const tenth = 9

func newLoad(events int) *load {
	log.Printf("encoding %d events", events)
	l, g := &load{events: events / bulkRows * bulkRows}, workload.New(seed)
	l.batches, l.bulk = encodeBulk(g, l.events)
	l.answers = answer(l.batches, g.Now())
	for range chattyRequests {
		l.chatty = append(l.chatty, g.Request(chattyRows))
	}
	return l
}

func encodeBulk(g *workload.Generator, events int) (batches []*column.Batch, requests [][]byte) {
	batches = batchesOf(g, events)
	return batches, encodeRequests(batches)
}

func encodeRequests(batches []*column.Batch) [][]byte {
	return encodeAll(len(batches), func(i int, rng *rand.Rand) []byte { return workload.Encode(batches[i], rng) })
}

// encodeAll makes requests on every core.
func encodeAll(n int, encode func(i int, rng *rand.Rand) []byte) [][]byte {
	requests := make([][]byte, n)
	_, _ = driveNow(n, runtime.NumCPU(), func(_, i int) error { // encoding cannot fail
		requests[i] = bytes.Clone(encode(i, rand.New(rand.NewPCG(seed, uint64(i)))))
		return nil
	})
	return requests
}

func answer(batches []*column.Batch, now int64) answers {
	a, first, other := answers{since: now - 20_000}, workload.EventName(0), workload.EventName(tenth)
	for _, b := range batches {
		events, times := b.Column("event"), b.Column("time")
		for row := range b.Rows {
			if string(events.Bytes(row)) == first {
				a.commonest++
			} else if string(events.Bytes(row)) == other && times.Ints[row] >= a.since {
				a.recent++
			}
		}
	}
	return a
}

// drive does n jobs in order on some workers, and returns the seconds until the last has ended.
func drive(n, workers int, job func(worker, i int) error) (float64, error) {
	runtime.GC() // so that this process's collector does not run meanwhile
	return driveNow(n, workers, job)
}

func driveNow(n, workers int, job func(worker, i int) error) (float64, error) {
	var next atomic.Int64
	var group errgroup.Group
	start := time.Now()
	for worker := range workers {
		group.Go(func() error {
			for i := int(next.Add(1) - 1); i < n; i = int(next.Add(1) - 1) {
				if err := job(worker, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := group.Wait()
	return time.Since(start).Seconds(), err
}

func (r *run) dial(port, connections int) (conns []*grpc.ClientConn) {
	for range connections {
		conn, err := grpc.NewClient(testenv.Addr(port), grpc.WithTransportCredentials(insecure.NewCredentials()))
		r.must(err)
		conn.Connect()
		r.Cleanup(func() { _ = conn.Close() }) // the server may have gone first
		conns = append(conns, conn)
	}
	return conns
}

// send sends Ingest requests as fast as they are acknowledged, and returns the seconds that took.
func (r *run) send(port, connections int, requests [][]byte) float64 {
	return r.sendTo(proto.Ingress_Ingest_FullMethodName, port, connections, requests)
}

func (r *run) sendTo(method string, port, connections int, requests [][]byte) float64 {
	conns := r.dial(port, connections)
	seconds, err := drive(len(requests), connections, func(worker, i int) error {
		return workload.Send(context.Background(), conns[worker], method, requests[i])
	})
	r.must(err)
	return seconds
}

// pace sends the bulk requests at a fixed rate and returns the 99th percentile of their times in
// milliseconds. A request's time runs from when it was due, so a stall counts against all that it delays.
func (r *run) pace(port int, eventsPerSecond float64) float64 {
	return r.paceInFlight(port, eventsPerSecond, bulkConnections)
}

func (r *run) paceInFlight(port int, eventsPerSecond float64, inFlight int) float64 {
	conns, times := r.dial(port, bulkConnections), make([]float64, len(r.bulk))
	runtime.GC()
	start := time.Now().Add(200 * time.Millisecond)
	_, err := drive(len(r.bulk), inFlight, func(worker, i int) error {
		due := start.Add(time.Duration(float64(i*bulkRows) / eventsPerSecond * float64(time.Second)))
		time.Sleep(time.Until(due))
		err := workload.Send(context.Background(), conns[worker%len(conns)], proto.Ingress_Ingest_FullMethodName, r.bulk[i])
		times[i] = time.Since(due).Seconds() * 1000
		return err
	})
	r.must(err)
	return quantile(times, 0.99)
}

func (r *run) perMillion(seconds float64) float64 { return seconds / float64(r.events) * 1e6 }
