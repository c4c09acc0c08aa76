package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotfootdb/hotfoot/client"
	"github.com/hotfootdb/hotfoot/internal/format/json"
	"github.com/hotfootdb/hotfoot/internal/subscribe"
	"github.com/hotfootdb/hotfoot/proto"
)

func tailCommand(t *target) *cobra.Command {
	var (
		last      int64
		from      string
		where     []string
		positions bool
		sub       client.Subscription
	)
	cmd := &cobra.Command{
		Use:   "tail TABLE",
		Short: "Print a table's rows as they arrive",
		Long: `Print a table's last rows and then each new one, as JSON Lines, until interrupted.

It shows one node's rows. For all of a cluster's, run it for each node with --grpc. With storage.bucket,
it follows that node's log to a new owner, and --node names a log wherever it is.`,
		Example: `  hotfoot tail eventlog
  hotfoot tail eventlog --from 10m --where country=SG
  hotfoot tail eventlog --cursor export --from oldest --once >> rows.jsonl`,
		Args: cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	flags.Int64VarP(&last, "last", "n", 10, "start with this many of the newest rows")
	flags.StringVar(&from, "from", "", "start at `oldest`, newest, a position, an RFC 3339 time, or an age such as 10m")
	flags.StringArrayVar(&where, "where", nil, "print only rows with `COLUMN=VALUE`; may be repeated")
	flags.StringVar(&sub.Cursor, "cursor", "", "go on from where the last tail with this `name` stopped")
	flags.BoolVar(&sub.ResetCursor, "reset", false, "first move the cursor to --from or --last")
	flags.StringVar(&sub.Node, "node", client.AnyNode, "read the log with this `id`, and not that of whichever node answers")
	flags.BoolVar(&sub.Once, "once", false, "stop at the newest row")
	flags.BoolVar(&positions, "positions", false, `print {"position":N,"row":{…}} for each row`)
	cmd.MarkFlagsMutuallyExclusive("last", "from")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		query := url.Values{"where": where, "from": {from}}
		if from == "" {
			query = url.Values{"where": where, "last": {strconv.FormatInt(last, 10)}}
		}
		req, err := subscribe.ParseQuery(args[0], query.Encode(), time.Now())
		if err != nil {
			return fmt.Errorf("--%w", err)
		}
		sub.Table, sub.Where, sub.From = req.Table, req.Where, func(r *proto.SubscribeRequest) { r.From = req.From }
		err = tail(cmd.Context(), t, sub, positions, cmd.OutOrStdout(), cmd.ErrOrStderr())
		switch {
		case errors.Is(err, context.Canceled) && !sub.Once:
			return nil
		case errors.Is(err, client.ErrBehind) && sub.Cursor != "":
			return fmt.Errorf("%w (--from oldest --reset)", err)
		}
		return err
	}
	return cmd
}

func tail(ctx context.Context, t *target, sub client.Subscription, positions bool, stdout, stderr io.Writer) (err error) {
	const patience = 2 * time.Second // the client waits far longer for a node, and in silence
	c, err := t.client(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	waiting := time.AfterFunc(patience, func() {
		fmt.Fprintln(stderr, "hotfoot: waiting for the node to answer; if it serves TLS, pass --tls or --ca")
	})
	defer waiting.Stop()

	// Acknowledgements go on beside the printing, since with a bucket each takes a while. Only the latest matters.
	printed, acking := make(chan *client.Rows, 1), make(chan error, 1)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer close(acking)
		for rows := range printed {
			// What has been printed is acknowledged even after an interrupt, or it would be printed again.
			if err := rows.Ack(context.WithoutCancel(ctx)); err != nil {
				acking <- err
				stop()
				return
			}
		}
	}()
	defer func() {
		close(printed)
		err = cmp.Or(<-acking, err)
	}()

	out, acked := bufio.NewWriter(stdout), int64(-1)
	var text []byte
	for rows, err := range c.Subscribe(ctx, sub) {
		if waiting.Stop(); err != nil {
			return err
		}
		if acked < 0 {
			if acked = rows.Next; rows.Cluster && sub.Node == client.AnyNode {
				fmt.Fprintf(stderr, "hotfoot: showing only the rows of node %s; run tail for each node of the cluster with --grpc\n", harmless(rows.Node))
			}
		}
		for i, event := range rows.Events {
			text = json.AppendMap(text[:0], event)
			line := harmlessJSON(string(text))
			if positions {
				line = fmt.Sprintf(`{"position":%d,"row":%s}`, rows.Positions[i], line)
			}
			fmt.Fprintln(out, line)
		}
		if err := out.Flush(); err != nil {
			return err
		}
		if sub.Cursor != "" && rows.Next > acked {
			select {
			case <-printed:
			default:
			}
			printed <- rows
			acked = rows.Next
		}
	}
	return nil
}
