package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotfootdb/hotfoot/client"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/admin"
	"github.com/hotfootdb/hotfoot/internal/server"
)

const demoConfig = `
writers: {grpc: {port: %d}}
readers: {presto: {port: %d}, postgres: {port: %d}}
http: {port: %d}
storage: {dir: %q}
tables:
  eventlog:
    ttl: 10m
    compact: {interval: 2, iceberg: {warehouse: %q}}
  uploads: {}
state:
  users: {from: eventlog, key: user, mutate: {$increment: {events: 1, wait_ms: latency}}}
rollups:
  hourly: {from: eventlog, every: 1h, values: {events: count(*), users: approx_distinct(user)}}
`

var demoQueries = []string{
	"SELECT event, count(*) AS events, round(avg(latency)) AS latency_ms\n  FROM eventlog GROUP BY event ORDER BY events DESC",
	"SELECT country, round(sum(amount), 2) AS revenue\n  FROM eventlog WHERE event = 'purchase' GROUP BY country ORDER BY revenue DESC LIMIT 3",
	"SELECT time::DATE AS day, count(*) AS events -- the lake and the newest rows, as one table\n  FROM history.eventlog GROUP BY day ORDER BY day",
	"SELECT time, events, users, bar(events, 0, 400, 30) AS chart -- a rollup, which outlives its events\n" +
		"  FROM hourly WHERE time < current_date ORDER BY time DESC LIMIT 24",
	"SELECT key, document -- a state table, kept from the same events\n  FROM users ORDER BY (document->>'events')::INT DESC LIMIT 3",
}

func demoCommand() *cobra.Command {
	var duration time.Duration
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a node on a temporary folder, with generated events to query",
		Long: `Run a node on a temporary folder, with a stream of generated events and an Iceberg lake, and show
some live queries. It goes on until Ctrl-C, and then removes the folder. When the output is not a
terminal, it ends by itself after a minute.`,
		Example: "  hotfoot demo\n  hotfoot demo --for 10m",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := os.MkdirTemp("", "hotfoot-demo-")
			if err != nil {
				return err
			}
			d := &demo{out: cmd.OutOrStdout(), lake: filepath.Join(dir, "lake"), duration: duration}
			if !cmd.Flags().Changed("for") && !isTerminalFile(d.out) {
				d.duration = time.Minute
			}
			return errors.Join(d.run(cmd.Context(), dir), os.RemoveAll(dir))
		},
	}
	cmd.Flags().DurationVar(&duration, "for", 0, "how long to go on after the queries (default: until Ctrl-C)")
	return cmd
}

type demo struct {
	out      io.Writer
	lake     string
	duration time.Duration
	logLevel slog.LevelVar
	node     target
	postgres int    // the port
	env      string // what other commands need in order to find the node
}

func (d *demo) run(ctx context.Context, dir string) error {
	ports, err := freePorts(config.DefaultGRPCPort, config.DefaultThriftPort, config.DefaultHTTPPort, config.DefaultPostgresPort)
	if err != nil {
		return err
	}
	cfg, err := config.Parse(fmt.Appendf(nil, demoConfig, ports[0], ports[1], ports[3], ports[2], filepath.Join(dir, "data"), d.lake))
	if err != nil {
		return err
	}
	d.node = target{grpc: net.JoinHostPort(cfg.Bind, strconv.Itoa(ports[0])), http: net.JoinHostPort(cfg.Bind, strconv.Itoa(ports[2]))}
	d.postgres = ports[3]
	elsewhere := cmp.Or(os.Getenv("HOTFOOT_GRPC"), os.Getenv("HOTFOOT_HTTP"), os.Getenv("TALARIA")) != ""
	if elsewhere || ports[0] != config.DefaultGRPCPort || ports[2] != config.DefaultHTTPPort {
		d.env = fmt.Sprintf("  export HOTFOOT_GRPC=%s HOTFOOT_HTTP=%s\n", d.node.grpc, d.node.http)
	}

	// The node outlives the tour, so that Ctrl-C does not pull it from under a query.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	ready, ended := make(chan struct{}), make(chan error, 1)
	d.logLevel.Set(slog.LevelWarn)
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: &d.logLevel}))
	go func() { ended <- server.Run(serving, cfg, log, server.Options{Ready: func() { close(ready) }}) }()
	select {
	case err := <-ended:
		return err
	case <-ready:
	}
	if err = d.tour(ctx); ctx.Err() != nil {
		err = nil
	}
	stop()
	return errors.Join(err, <-ended)
}

// tour shows the queries while events flow, and then keeps them flowing.
func (d *demo) tour(ctx context.Context) error {
	c, err := d.node.client(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	shop := newShop()
	if err := d.fillLake(ctx, c, shop); err != nil {
		return err
	}
	fmt.Fprintf(d.out, "Hotfoot is taking %d generated events a second over gRPC at %s.\n", demoRate, d.node.grpc)
	fmt.Fprintf(d.out, "Those of the last %d days are only in its Iceberg lake.\n", demoDays)
	sql := &sqlClient{target: &d.node, out: d.out, format: "table"}
	for _, query := range demoQueries {
		if err := shop.send(ctx, c, 500*time.Millisecond); err != nil {
			return err
		}
		fmt.Fprintf(d.out, "\n> %s\n", query)
		if err := sql.script(ctx, query); err != nil {
			return err
		}
	}
	ending := "Ctrl-C stops the demo and removes its files."
	if d.duration > 0 {
		ending = fmt.Sprintf("The demo stops after %v, or on Ctrl-C, and removes its files.", d.duration)
	}
	fmt.Fprintf(d.out, `
The console is at http://%[1]s/ and the lake fills %[2]s.

Try these in another terminal:
%[3]s  %[4]s sql 'select * from eventlog order by time desc limit 5'
  %[4]s sql 'select count(*), min(time) from history.eventlog'
  %[4]s sql 'from hourly order by time desc limit 3'
  %[4]s state get users user-1
  %[4]s tail eventlog
  %[4]s ingest --table uploads FILE.csv
  curl -d '{"event": "hello"}' http://%[1]s/v1/events/eventlog
  psql -h 127.0.0.1 -p %[6]d

%[5]s
`, d.node.http, d.lake, d.env, os.Args[0], ending, d.postgres)
	return shop.send(ctx, c, cmp.Or(d.duration, math.MaxInt64))
}

// fillLake leaves earlier days' events in the lake alone, as the table's ttl would have.
func (d *demo) fillLake(ctx context.Context, c *client.Client, shop *shop) error {
	if err := c.IngestBatch(ctx, shop.past(time.Now()), client.Tables(config.DefaultTable)); err != nil {
		return err
	}
	d.logLevel.Set(slog.LevelError) // or else the node warns that an operator has emptied the table
	defer d.logLevel.Set(slog.LevelWarn)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		// It is refused until the sink, the state table and the rollup have every row.
		err := d.node.call(ctx, http.MethodPost, "/v1/tables/"+admin.TruncateTable, admin.TableChange{Table: config.DefaultTable}, nil)
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}

// freePorts returns each port that is free, and another in place of each that is not.
func freePorts(wanted ...int) (ports []int, err error) {
	for _, port := range wanted {
		l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
		if err != nil {
			if l, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
				return nil, err
			}
		}
		defer l.Close() // not before the others are chosen
		ports = append(ports, l.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}
