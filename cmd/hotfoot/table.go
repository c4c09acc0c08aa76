package main

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/hotfootdb/hotfoot/internal/admin"
	"github.com/hotfootdb/hotfoot/storage"
)

const whereChangesApply = `

It acts on every node, and all must be up. If no server is running, it acts on the data directory
that the config names, and on no other. Rows already in the lake stay there, and in the table's history.`

func tableCommand(t *target) *cobra.Command {
	return group("table", "Describe, empty or drop a table, or fold its lake's columns", ddlCommand(t), foldCommand(t),
		emptyTableCommand(t, admin.TruncateTable, "every row", &cobra.Command{
			Use: "truncate TABLE", Short: "Delete a table's rows and keep its columns",
			Long:    "Delete a table's rows and keep its columns." + whereChangesApply,
			Example: "  hotfoot table truncate eventlog\n  hotfoot table truncate eventlog --force --yes",
		}),
		emptyTableCommand(t, admin.DropTable, "every row and column", &cobra.Command{
			Use: "drop TABLE", Short: "Delete a table's rows and columns",
			Long:    "Delete a table's rows and columns. A table in the config is then as new; any other is gone." + whereChangesApply,
			Example: "  hotfoot table drop old_clicks",
		}),
	)
}

func foldCommand(t *target) *cobra.Command {
	return &cobra.Command{
		Use: "fold TABLE", Short: "Make one column of each that has widened from integers to floats in an Iceberg table",
		Long: `Make one column of each that has widened from integers to floats in a table's Iceberg sinks. Upkeep does this by itself
under 10 GiB. It rewrites the files that have the integers. If it is interrupted, it goes on from there when it is run again.`,
		Example: "  hotfoot table fold eventlog", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var answer admin.TableChanged
			err := t.call(cmd.Context(), http.MethodPost, "/v1/tables/"+url.PathEscape(args[0])+"/fold", nil, &answer)
			for _, message := range answer.Messages {
				fmt.Fprintln(cmd.OutOrStdout(), harmless(message))
			}
			return err
		},
	}
}

func emptyTableCommand(t *target, action, lost string, cmd *cobra.Command) *cobra.Command {
	force := cmd.Flags().Bool("force", false, "also give up rows that a sink or a state table has yet to get")
	yes := yesFlag(cmd)
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := confirm(cmd, *yes, fmt.Sprintf("This deletes %s of table %s, on every node.", lost, args[0]), args[0]); err != nil {
			return err
		}
		return changeTable(t, cmd, action, admin.TableChange{Table: args[0], Force: *force})
	}
	return cmd
}

func changeTable(t *target, cmd *cobra.Command, action string, change admin.TableChange) error {
	var answer admin.TableChanged
	err := t.call(cmd.Context(), http.MethodPost, "/v1/tables/"+action, change, &answer)
	err = orOnDisk(cmd.Context(), t, err, func(store *storage.Store) error {
		message, err := change.Apply(store, action)
		answer.Messages = []string{store.Dir() + ": " + message}
		return err
	})
	if err != nil {
		return err
	}
	for _, message := range answer.Messages {
		fmt.Fprintln(cmd.OutOrStdout(), harmless(message))
	}
	return nil
}
