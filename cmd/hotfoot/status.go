package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/hotfootdb/hotfoot/ingress/queue"
	"github.com/hotfootdb/hotfoot/internal/admin"
	"github.com/hotfootdb/hotfoot/internal/state"
)

func statusCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "status", Short: "Show the nodes, and one node's tables, cursors, sources and state",
		Long: `Show the cluster's nodes, and the tables, cursors, sources and state of the node that is asked.
Rows and bytes are that node's alone, but a sink that is failing on any node is listed. --json prints GET /v1/status, which also lists each table's columns.`,
		Example: "  hotfoot status\n  hotfoot status --http node2:8081 --json",
		Args:    cobra.NoArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var body json.RawMessage
		if err := t.call(cmd.Context(), http.MethodGet, t.ofLog("/v1/status"), nil, &body); err != nil {
			return err
		}
		if *asJSON {
			return json.NewEncoder(cmd.OutOrStdout()).Encode(body)
		}
		return printStatus(cmd.OutOrStdout(), body)
	}
	return t.withLogFlag(cmd)
}

func printStatus(out io.Writer, body []byte) error {
	var s admin.Status
	if err := json.Unmarshal(body, &s); err != nil {
		return err
	}
	readiness := "ready"
	if s.NotReady != "" {
		readiness = "not ready: " + harmless(s.NotReady)
	}
	fmt.Fprintf(out, "Node %s is %s\nVersion %s, started %s\nDisk %s free of %s; unsealed rows %s of %s\n\n", s.Node, readiness, s.Version, humanize.Time(s.Started),
		byteSize(s.Storage.FreeBytes), byteSize(s.Storage.TotalBytes), byteSize(s.Storage.MemoryBytes), byteSize(s.Storage.MemoryLimitBytes))
	if s.Reload.Error != "" {
		fmt.Fprintf(out, "The last reload failed %s: %s\n\n", humanize.Time(s.Reload.At), harmlessLines(s.Reload.Error))
	}
	if b := s.Storage.Bucket; b != nil {
		fmt.Fprintf(out, "The log is in the bucket, at epoch %d; this node has adopted %d since it started\n", b.Epoch, b.Takeovers)
		if b.Error != "" {
			fmt.Fprintln(out, "Writes are refused:", harmless(b.Error))
		}
		fmt.Fprintln(out)
	}
	err := printNodeList(out, s.Nodes)
	fmt.Fprintln(out)
	if len(s.Nodes) > 1 {
		fmt.Fprintln(out, "On this node:")
	}
	err = errors.Join(err, printTableStatuses(out, s.Tables))
	if len(s.Cursors) > 0 {
		fmt.Fprintln(out)
		err = errors.Join(err, printCursors(out, s.Cursors))
	}
	if len(s.Sources) > 0 {
		fmt.Fprintln(out)
		err = errors.Join(err, printSources(out, s.Sources))
	}
	if len(s.State) > 0 {
		fmt.Fprintln(out)
		err = errors.Join(err, printStateTables(out, s.State))
	}
	if len(s.Deletions) > 0 {
		fmt.Fprintln(out)
		err = errors.Join(err, printDeletions(out, s.Deletions))
	}
	return err
}

func byteSize(n int64) string { return humanize.IBytes(uint64(n)) }

func printTableStatuses(out io.Writer, tables []admin.TableStatus) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "TABLE\tROWS\tCOLUMNS\tDISK\tMEMORY\tKEPT\tLAST ROW")
	for _, t := range tables {
		kept, last := "for ever", "-"
		if t.Kind == "unlisted" {
			kept = "not in the config"
		} else if t.TTLSeconds > 0 {
			kept = time.Duration(t.TTLSeconds * float64(time.Second)).String()
		}
		if !t.Last.IsZero() {
			last = humanize.Time(t.Last)
		}
		fmt.Fprintf(w, "%s\t%d\t%d\t%s\t%s\t%s\t%s\n", t.Name, t.Rows, len(t.Columns), byteSize(t.DiskBytes), byteSize(t.MemoryBytes), kept, last)
	}
	return w.Flush()
}

func printSources(out io.Writer, sources []queue.Status) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "SOURCE\tTABLES\tSTATE\tMESSAGES BEHIND\tROWS\tREJECTED\tLAST ERROR")
	for _, s := range sources {
		if s.LastError != "" {
			s.LastError = humanize.Time(s.LastErrorAt) + ": " + s.LastError
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%d\t%d\t%s\n", harmless(s.Name), strings.Join(s.Tables, ","), s.State, s.Lag, s.Rows, s.Rejected, harmless(s.LastError))
	}
	return w.Flush()
}

// printStateTables prints the state tables, and then any rollups.
func printStateTables(out io.Writer, tables []state.Status) error {
	var rollups strings.Builder
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "STATE TABLE\tFROM\tDOCUMENTS\tPARKED\tROWS BEHIND\tEVENTS WITHOUT A KEY\tLAST ERROR")
	for _, s := range tables {
		if s.Rebuilding {
			s.From += " (rebuilding)"
		}
		if r := s.Rollup; r != nil {
			fmt.Fprintf(&rollups, "%s\t%s\t%d\t%d\t%d\t%d\t%s\n", s.Name, s.From, r.Groups, s.LagRows, r.Expired, r.Failed, harmless(s.LastError))
		} else {
			fmt.Fprintf(w, "%s\t%s\t%d\t%d\t%d\t%d\t%s\n", s.Name, s.From, s.Documents, s.Parked, s.LagRows, s.Keyless, harmless(s.LastError))
		}
	}
	if rollups.Len() > 0 {
		fmt.Fprint(w, "\nROLLUP\tFROM\tGROUPS\tROWS BEHIND\tEVENTS TOO LATE\tFILTER FAILED\tLAST ERROR\n", rollups.String())
	}
	return w.Flush()
}
