package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hotfootdb/hotfoot/internal/state/setup"
)

func moveStateCommand(t *target) *cobra.Command {
	return &cobra.Command{
		Use: "move", Short: "Move a stopped node's state tables and rollups to PostgreSQL",
		Long: `Copy the state in a stopped node's data directory to the empty database that stateStore.postgres names, and
compare the two. The node then starts with that database, and refuses the copy in its data directory.
If the command is interrupted, run it again.`,
		Example: "  hotfoot state move --config hotfoot.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := t.config(cmd.Context())
			if err != nil {
				return err
			}
			keys, err := setup.Move(cmd.Context(), cfg)
			if err != nil {
				return explainDirError(cfg.Storage.Dir, err)
			}
			if keys > 0 {
				fmt.Fprintf(cmd.OutOrStdout(), "Copied and compared %d keys.\n", keys)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "The state is in PostgreSQL. The folder %s of %s is no longer needed.\n", setup.Dir, cfg.Storage.Dir)
			return nil
		},
	}
}
