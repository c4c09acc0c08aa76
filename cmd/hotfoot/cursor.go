package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/hotfootdb/hotfoot/internal/admin"
	"github.com/hotfootdb/hotfoot/storage"
)

func cursorCommand(t *target) *cobra.Command {
	return t.withLogFlag(group("cursor", "See or move how far each sink has got",
		listCursorsCommand(t),
		mendCursorCommand(t, &cobra.Command{
			Use: "drop TABLE NAME", Short: "Give up a cursor that has left the config, and its undelivered rows",
			Example: "  hotfoot cursor drop eventlog s3:old-bucket", Args: cobra.ExactArgs(2),
		}),
		mendCursorCommand(t, &cobra.Command{
			Use: "rename TABLE OLD NEW", Short: "Hand a cursor's progress to a sink of another name",
			Example: "  hotfoot cursor rename eventlog s3:old-bucket s3:new-bucket", Args: cobra.ExactArgs(3),
		}),
		moveCursorCommand(t, "give up every row so far", &cobra.Command{
			Use: "skip TABLE NAME", Short: "Give up the file or chunk that a sink is stuck on, or the rows before a position",
			Example: "  hotfoot cursor skip eventlog s3:lake\n  hotfoot cursor skip eventlog s3:lake --to 5000",
		}),
		moveCursorCommand(t, "start from the oldest row held", &cobra.Command{
			Use: "rewind TABLE NAME", Short: "Deliver rows again, to any sink but an Iceberg table",
			Example: "  hotfoot cursor rewind eventlog s3:lake --to 5000\n  hotfoot cursor rewind eventlog s3:lake --all",
		}),
	))
}

func listCursorsCommand(t *target) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "list", Short: "List this node's cursors, and the sinks that are failing on others", Example: "  hotfoot cursor list", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var list []admin.CursorStatus
			err := orOnDisk(cmd.Context(), t, t.call(cmd.Context(), http.MethodGet, t.ofLog("/v1/cursors"), nil, &list), func(store *storage.Store) error {
				list = admin.ListCursors(store)
				return nil
			})
			if err != nil {
				return err
			}
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(list)
			}
			return printCursors(cmd.OutOrStdout(), list)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printCursors(out io.Writer, list []admin.CursorStatus) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "TABLE\tCURSOR\tPOSITION\tROWS BEHIND\tWAITING\tLAST ERROR")
	for _, c := range list {
		if c.Node != "" {
			c.Name += " on " + c.Node
		}
		if c.Log != "" {
			c.Name += ", log " + c.Log
		}
		waiting := time.Duration(c.LagSeconds) * time.Second
		fmt.Fprintf(w, "%s\t%s\t%d\t%d\t%s\t%s\n", c.Table, harmless(c.Name), c.Position, c.LagRows, waiting, harmless(c.LastError))
	}
	err := w.Flush()
	for _, c := range list {
		if l := c.Lake; l != nil && c.Node == "" {
			upkeep := "no upkeep yet"
			if !l.LastUpkeep.IsZero() {
				upkeep = "last upkeep " + humanize.Time(l.LastUpkeep)
			}
			fmt.Fprintf(out, "%s, sink %s: %s has %d rows in %d files of %s, and %d snapshots; %s\n",
				c.Table, harmless(c.Name), harmless(l.Name), l.Rows, l.Files, byteSize(l.Bytes), l.Snapshots, upkeep)
		}
		if c.Rejected > 0 {
			c.Warnings = append(c.Warnings, fmt.Sprintf("rows sent to the table rejected: %d; see `hotfoot rejected list`", c.Rejected))
		}
		for _, warning := range c.Warnings {
			fmt.Fprintf(out, "%s, sink %s: %s\n", c.Table, harmless(c.Name), harmless(warning))
		}
	}
	return err
}

func mendCursorCommand(t *target, cmd *cobra.Command) *cobra.Command {
	cmd.Long = cmd.Short + ".\n\nIf no server is running, this works on the data directory that the config names."
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		change := admin.CursorChange{Table: args[0], Name: args[1]}
		if len(args) > 2 {
			change.NewName = args[2]
		}
		var answer admin.CursorChanged
		err := t.call(cmd.Context(), http.MethodPost, t.ofLog("/v1/cursors/"+cmd.Name()), change, &answer)
		err = orOnDisk(cmd.Context(), t, err, func(store *storage.Store) (err error) {
			answer.Message, err = change.Mend(store, cmd.Name())
			return err
		})
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), answer.Message)
		}
		return err
	}
	return cmd
}

func moveCursorCommand(t *target, all string, cmd *cobra.Command) *cobra.Command {
	var change admin.CursorChange
	to := cmd.Flags().Int64("to", 0, "a `position`, as in hotfoot cursor list")
	cmd.Flags().BoolVar(&change.All, "all", false, all)
	if cmd.MarkFlagsMutuallyExclusive("to", "all"); cmd.Name() == "rewind" {
		cmd.MarkFlagsOneRequired("to", "all")
	}
	cmd.Args = cobra.ExactArgs(2)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if change.Table, change.Name = args[0], args[1]; cmd.Flags().Changed("to") {
			change.To = to
		}
		var answer admin.CursorChanged
		err := t.call(cmd.Context(), http.MethodPost, t.ofLog("/v1/cursors/"+cmd.Name()), change, &answer)
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), answer.Message)
		}
		return err
	}
	return cmd
}
