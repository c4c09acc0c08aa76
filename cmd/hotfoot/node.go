package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/hotfootdb/hotfoot/internal/admin"
	"github.com/hotfootdb/hotfoot/internal/cluster"
)

const nodeNames = "\n\nNODE is an ID, the start of one, an address or a host, as in `hotfoot node list`."

func nodeCommand(t *target) *cobra.Command {
	return group("node", "See a cluster's nodes, or take one out", listNodesCommand(t), drainCommand(t),
		changeNodeCommand(t, &cobra.Command{
			Use: "resume [NODE]", Short: "Have a draining node take writes again", Long: "Have a draining node take writes again." + nodeNames,
			Example: "  hotfoot node resume node3", Args: cobra.MaximumNArgs(1),
		}),
		forgetCommand(t),
	)
}

func forgetCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "forget NODE", Short: "Take a lost node out for good, with its rows",
		Long: "Take a node that is down or draining out for good. Queries no longer wait for it, and no longer have its rows. " +
			"It says how many those are, and asks first. A new cluster can also forget a host in cluster.join that has never joined." + nodeNames,
		Example: "  hotfoot node forget node3", Args: cobra.ExactArgs(1),
	}
	yes := yesFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var found admin.NodeChanged
		if err := t.call(cmd.Context(), http.MethodPost, "/v1/nodes/forget", admin.NodeChange{Node: args[0], Check: true}, &found); err != nil {
			return err
		}
		loss := fmt.Sprintf("This gives up all the rows of %s. The node that was asked has not heard from it, and cannot say how many there are.", found.Member)
		if h := found.Held; h != nil {
			loss = fmt.Sprintf("This gives up the rows of %s. When last heard from, %s, it had %d rows in queries, and %d not yet delivered.",
				found.Member, humanize.Time(h.At), h.Rows, h.Undelivered)
		}
		fmt.Fprintln(cmd.OutOrStdout(), loss)
		if err := confirm(cmd, *yes, "That cannot be undone.", "forget"); err != nil {
			return err
		}
		_, err := changeNode(t, cmd, []string{found.ID})
		return err
	}
	return cmd
}

func listNodesCommand(t *target) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "list", Short: "List the nodes and the logs that they have adopted, as one of them sees them", Example: "  hotfoot node list", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var list []cluster.Status
			if err := t.call(cmd.Context(), http.MethodGet, "/v1/nodes", nil, &list); err != nil {
				return err
			}
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(list)
			}
			return printNodeList(cmd.OutOrStdout(), list)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printNodeList(out io.Writer, list []cluster.Status) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "NODE\tADDRESS\tSTATE\tUP\tVERSION\tNOTE")
	for _, m := range list {
		state, up, note := m.State, "yes", m.Error
		if m.Owner != "" {
			state, note = "adopted", cmp.Or(note, "a log that node "+m.Owner+" has taken over")
		}
		if !m.Up {
			up = "no"
		} else if m.Holding != "" {
			note = "holds " + m.Holding
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", m.ID, m.Address, state, up, m.Version, harmless(note))
	}
	return w.Flush()
}

func changeNodeCommand(t *target, cmd *cobra.Command) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		_, err := changeNode(t, cmd, args)
		return err
	}
	return cmd
}

// changeNode asks for the action that the command is named for, and prints the node's new state.
func changeNode(t *target, cmd *cobra.Command, args []string) (m cluster.Member, err error) {
	var change admin.NodeChange
	if len(args) > 0 {
		change.Node = args[0]
	}
	if err := t.call(cmd.Context(), http.MethodPost, "/v1/nodes/"+cmd.Name(), change, &m); err != nil {
		return m, err
	}
	printNodeState(cmd.OutOrStdout(), m)
	return m, nil
}

func printNodeState(out io.Writer, m cluster.Member) {
	if m.State == cluster.Left {
		fmt.Fprintln(out, m, "has left the cluster")
	} else {
		fmt.Fprintln(out, m, "is", m.State)
	}
}

func drainCommand(t *target) *cobra.Command {
	var wait bool
	cmd := &cobra.Command{
		Use: "drain [NODE]", Short: "Have a node stop taking writes, and leave once its rows are delivered and have expired",
		Long: "Have a node, by default the one that is asked, stop taking writes. It answers queries until its rows " +
			"are delivered and have expired, and then leaves the cluster for good. With storage.bucket, other nodes take over its logs " +
			"within seconds instead, and it can then be stopped." + nodeNames,
		Example: "  hotfoot node drain node3 --wait", Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			m, err := changeNode(t, cmd, args)
			if err != nil || !wait {
				return err
			}
			return awaitLeaving(cmd.Context(), t, cmd.OutOrStdout(), m)
		},
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "return only once the node has left")
	return cmd
}

func awaitLeaving(ctx context.Context, t *target, out io.Writer, m cluster.Member) error {
	for shown := ""; ; {
		var list []cluster.Status
		if err := t.call(ctx, http.MethodGet, "/v1/nodes", nil, &list); err != nil {
			return err
		}
		switch i := slices.IndexFunc(list, func(s cluster.Status) bool { return s.ID == m.ID }); {
		case i >= 0 && list[i].Epoch > m.Epoch:
			// It has handed over once each log that it had is served elsewhere.
			if !slices.ContainsFunc(list, func(s cluster.Status) bool { return s.Owner == m.ID || !s.Up }) {
				fmt.Fprintln(out, m, "has handed over, and can be stopped")
				return nil
			}
		case i < 0 || list[i].State == cluster.Left:
			m.State = cluster.Left
			printNodeState(out, m)
			return nil
		case list[i].State == cluster.Active:
			return fmt.Errorf("%s has been resumed", m)
		case list[i].Holding != shown && list[i].Holding != "":
			shown = list[i].Holding
			fmt.Fprintln(out, "it holds", harmless(shown))
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
