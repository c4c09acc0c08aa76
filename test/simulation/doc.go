// Package simulation runs a whole node (ingest, store, sink, state and queries) on a simulated
// disk and clock, breaks them at random, and holds it to a plain model of its promises. It does the same
// to three nodes whose logs are in a bucket, and which take each other's over.
//
// A seed fixes the steps and the faults. The node's own goroutines still interleave freely, so a
// failing seed may need several runs: go test ./test/simulation -run 'Promises/seed=17$' -count 100
package simulation
