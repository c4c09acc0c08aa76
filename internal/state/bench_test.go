package state

import (
	"log/slog"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/bench/workload"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkEvents sums the sealed clickstream by its 100,000 users, into Pebble on a real disk. An
// operation is about the events that gather between two rounds under full load. Give it -benchtime 3x.
func BenchmarkEvents(b *testing.B) {
	const events = 1_300_000
	for _, table := range []TableConfig{
		mutating(b, "mutate", `{"$increment":{"total":"latency"}}`),
		scripted(b, "lua", `function on_event(grain, event) grain.value.total = (grain.value.total or 0) + event.latency end`),
	} {
		b.Run(table.Name, func(b *testing.B) {
			source := storagetest.OpenWith(b, storage.Options{Dir: b.TempDir(), Tables: []storage.TableConfig{
				{Name: "events", HashBy: "event", SortBy: "time", Cursors: []string{CursorName(table.Name)}},
			}})
			store, err := kv.OpenPebble(vfs.OS, b.TempDir(), slog.New(slog.DiscardHandler))
			require.NoError(b, err)
			defer store.Close()
			engine, err := New(b.Context(), Options{Events: source, Store: store, Tables: []TableConfig{table}})
			require.NoError(b, err)
			f, clicks, spent := &follower{Table: engine.Tables()[0], limit: maxInputs}, workload.New(1), time.Duration(0)
			b.ReportAllocs()
			for b.Loop() {
				b.StopTimer()
				for range events / 10_000 {
					_, err := source.Commit(b.Context(), storage.Write{Rows: []storage.Rows{{Table: "events", Batch: clicks.Batch(10_000)}}})
					require.NoError(b, err)
				}
				require.NoError(b, source.Flush())
				b.StartTimer()
				before := cpuTime(b)
				for f.Status().LagRows > 0 {
					_, err := f.advance(b.Context())
					require.NoError(b, err)
				}
				spent += cpuTime(b) - before
			}
			require.InEpsilon(b, 100_000, f.Status().Documents, 0.01)
			b.ReportMetric(spent.Seconds()/float64(b.N)/(events/1e6), "cpu-s/Mevent")
		})
	}
}
