package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/internal/state/api"
)

func listStateCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List state tables and rollups with their lag and last error", Example: "  hotfoot state list", Args: cobra.NoArgs}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		status := struct{ State []state.Status }{[]state.Status{}}
		if err := t.call(cmd.Context(), http.MethodGet, "/v1/status", nil, &status); err != nil {
			return err
		}
		if *asJSON {
			return json.NewEncoder(cmd.OutOrStdout()).Encode(status.State)
		}
		return printStateTables(cmd.OutOrStdout(), status.State)
	}
	return cmd
}

func parkedCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "parked TABLE", Short: "List the keys that wait on a failure", Example: "  hotfoot state parked spend", Args: cobra.ExactArgs(1)}
	asJSON := cmd.Flags().Bool("json", false, "print JSON lines, with the input that failed")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		w := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		if !*asJSON {
			fmt.Fprintln(w, "KEY\tSINCE\tQUEUED\tERROR")
		}
		for from, more := "", true; more; {
			var page api.ParkedKeys
			if err := t.call(cmd.Context(), http.MethodGet, "/v1/parked/"+url.PathEscape(args[0])+"?from="+url.QueryEscape(from), nil, &page); err != nil {
				return err
			}
			for _, p := range page.Keys {
				if from = p.Key + "\x00"; !*asJSON {
					fmt.Fprintf(w, "%s\t%s\t%d\t%s\n", harmless(p.Key), p.Since.Format(time.RFC3339), p.Queued, harmless(p.Error))
				} else if err := json.NewEncoder(cmd.OutOrStdout()).Encode(p); err != nil {
					return err
				}
			}
			more = page.More
		}
		return w.Flush()
	}
	return cmd
}

func retryParkedCommand(t *target, skip bool) *cobra.Command {
	cmd := &cobra.Command{
		Use: "retry TABLE [KEY]", Short: "Try a parked key's queue again", Example: "  hotfoot state retry spend ana\n  hotfoot state retry spend --all",
	}
	if skip {
		cmd = &cobra.Command{
			Use: "skip TABLE [KEY]", Short: "Give up the input that parked a key, and go on with the rest", Example: "  hotfoot state skip spend ana",
		}
	}
	asked := api.Retry{Skip: skip}
	cmd.Flags().BoolVar(&asked.All, "all", false, "every parked key of the table")
	cmd.Args = cobra.RangeArgs(1, 2)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 {
			asked.Key = &args[1]
		}
		var answer struct{ Keys int }
		err := t.call(cmd.Context(), http.MethodPost, "/v1/parked/"+url.PathEscape(args[0]), asked, &answer)
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "Keys released: %d. One that fails again is parked again.\n", answer.Keys)
		}
		return err
	}
	return cmd
}

func rebuildCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "rebuild TABLE", Short: "Empty a state table or a rollup and replay the events still held", Example: "  hotfoot state rebuild spend", Args: cobra.ExactArgs(1),
		Long: `Empty a state table and replay the events still held, with its present handler or mutation.
The replay emits nothing. If events have expired, or changes made through the API would be lost, this asks first.
A rollup is never rebuilt once its events have expired.`,
	}
	yes := cmd.Flags().Bool("yes", false, "go on even if data would be lost")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		rebuild := func(force bool) error {
			return t.call(cmd.Context(), http.MethodPost, "/v1/rebuild/"+url.PathEscape(args[0]), map[string]bool{"force": force}, nil)
		}
		err := rebuild(*yes)
		if err != nil && strings.HasPrefix(err.Error(), state.ErrWouldLose.Error()) {
			if !term.IsTerminal(int(os.Stdin.Fd())) {
				return fmt.Errorf("%w; add --yes to go on", err)
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "Warning: %s.\nGo on? [y/N] ", err)
			answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // no answer means no
			if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
				return errors.New("nothing was changed")
			}
			err = rebuild(true)
		}
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "Rebuilding %s; `hotfoot state list` shows how far it has got.\n", args[0])
		}
		return err
	}
	return cmd
}
