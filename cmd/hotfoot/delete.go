package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/hotfootdb/hotfoot/internal/admin/erase"
)

func deleteCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "delete --table TABLE --where CONDITION", Short: "Delete the rows that match a condition, from the nodes and from Iceberg",
		Long: `Count the rows that match an SQL condition, ask, and delete them from every node, the table rejected, parked events and Iceberg.
Rows that arrive after the count stay. It lists what it cannot clear, such as other sinks and state. Every node must be up.
Once it has begun, the deletion finishes by itself, even if this command or a node is stopped.`,
		Example: `  hotfoot delete --table eventlog --where "user_id = 'u-1042'"
  hotfoot delete --table eventlog --where "app = 'beta' AND time >= '2031-03-04'" --yes`,
		Args: cobra.NoArgs,
	}
	var count erase.Count
	cmd.Flags().StringVar(&count.Table, "table", "", "the event table")
	cmd.Flags().StringVar(&count.Where, "where", "", "an SQL condition on the columns of one row")
	yes := yesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if count.Table == "" || count.Where == "" {
			return withUsage(cmd, errors.New("give both --table and --where"))
		}
		if err := t.call(cmd.Context(), http.MethodPost, "/v1/deletions/count", count, &count); err != nil {
			return err
		}
		if err := printCount(cmd.OutOrStdout(), &count); err != nil || count.Rows+count.Rejected+count.Parked == 0 {
			return err
		}
		if err := confirm(cmd, *yes, "This cannot be undone.", count.Table); err != nil {
			return err
		}
		resp, err := t.send(cmd.Context(), http.MethodPost, "/v1/deletions", count)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		return followDeletion(cmd, json.NewDecoder(resp.Body), len(count.Lakes) > 0)
	}
	return cmd
}

func printCount(out io.Writer, c *erase.Count) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "Matching rows of %s: %d\n  on the nodes\t%d\n", c.Table, c.Rows, c.Stored)
	for _, sink := range slices.Sorted(maps.Keys(c.Lakes)) {
		fmt.Fprintf(w, "  in sink %s\t%d\n", harmless(sink), c.Lakes[sink])
	}
	if c.Rejected+c.Parked > 0 {
		fmt.Fprintf(w, "Matching rows that are set aside:\n  rejected\t%d\n  parked\t%d\n", c.Rejected, c.Parked)
	}
	if len(c.Kept) > 0 {
		fmt.Fprintln(w, "This cannot clear:")
	}
	for _, kept := range c.Kept {
		fmt.Fprintln(w, " ", harmless(kept))
	}
	return w.Flush()
}

func followDeletion(cmd *cobra.Command, lines *json.Decoder, hasLake bool) error {
	for {
		var p erase.Progress
		switch err := lines.Decode(&p); {
		case err != nil:
			return errors.New("stopped following the deletion, which finishes by itself; `hotfoot status` lists it until then")
		case p.Step == erase.Abandoned:
			return errors.New("the deletion's cursor was dropped, so only some of the rows may be deleted")
		case p.Step == erase.Done && hasLake:
			fmt.Fprintln(cmd.OutOrStdout(), "Deleted. Iceberg's older snapshots, with their files, go within 24 hours.")
			return nil
		case p.Step == erase.Done:
			fmt.Fprintln(cmd.OutOrStdout(), "Deleted.")
			return nil
		case p.Held != "":
			p.Step += ": " + p.Held
		}
		fmt.Fprintln(cmd.ErrOrStderr(), harmless(p.Step))
	}
}

func printDeletions(out io.Writer, list []erase.Progress) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "DELETION\tTABLE\tROWS\tSTARTED\tNODE\tSTEP\tHELD UP BY")
	for _, p := range list {
		fmt.Fprintf(w, "%s\t%s\t%d\t%s\t%s\t%s\t%s\n", p.ID, p.Table, p.Rows, humanize.Time(p.Started), p.Node, p.Step, harmless(p.Held))
	}
	return w.Flush()
}
