package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/admin"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

func resetCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "reset", Short: "Wipe a stopped node's data directory",
		Long: `Delete the rows, cursors, state and identity in the data directory that the config names, once
the cluster's name has been typed or given. That is cluster.name, by default "hotfoot".

No server may have the directory open. Files that are not Hotfoot's, the lake, a log in
storage.bucket and state in PostgreSQL stay. The node then starts as a new one; in a cluster, take its old identity
out with "hotfoot node forget".`,
		Example: "  hotfoot reset --config hotfoot.yaml\n  hotfoot reset --config hotfoot.yaml --cluster staging",
		Args:    cobra.NoArgs,
	}
	given := cmd.Flags().String("cluster", "", "the cluster's `name`, instead of typing it")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := t.config(cmd.Context())
		if err != nil {
			return err
		}
		dir, name := cfg.Storage.Dir, *given
		if !cmd.Flags().Changed("cluster") {
			if err := printLoss(cmd.ErrOrStderr(), cfg); err != nil {
				return explainDirError(dir, err)
			}
			name = ask(cmd, fmt.Sprintf("Type the cluster's name, %s, to go on: ", harmless(cfg.Cluster.Name)))
		}
		if name != cfg.Cluster.Name {
			return errors.New("that is not the config's cluster.name, so nothing was deleted; a script can pass --cluster NAME")
		}
		left, err := admin.Reset(dir)
		if err != nil {
			return explainDirError(dir, err)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s is reset\n", dir)
		if len(left) > 0 {
			fmt.Fprintln(cmd.OutOrStdout(), "These are not Hotfoot's, and stay:", harmless(strings.Join(left, ", ")))
		}
		return nil
	}
	return cmd
}

// printLoss says what a reset would delete.
func printLoss(w io.Writer, cfg *config.Config) error {
	if id, _, err := storage.DirLog(vfs.OS, cfg.Storage.Dir); err == nil && id != "" {
		fmt.Fprintf(w, "This empties %s, the cache of log %s. The log and its rows stay in the bucket, where a node may take them up again.\n", cfg.Storage.Dir, id)
		return nil
	}
	store, err := admin.OpenOffline(cfg, nil)
	if errors.Is(err, storage.ErrCorrupt) {
		fmt.Fprintf(w, "This deletes all that Hotfoot keeps in %s, which cannot be listed: %v\n", cfg.Storage.Dir, err)
		return nil
	} else if err != nil {
		return err
	}
	fmt.Fprintf(w, "This deletes all that node %s keeps in %s:\n", store.ID(), cfg.Storage.Dir)
	for _, table := range store.AllStored() {
		fmt.Fprintf(w, "  %d rows of table %s\n", table.Stats().Rows, table.Name())
		for _, c := range table.Cursors() {
			if c.Lag > 0 && !c.Unpinned {
				fmt.Fprintf(w, "    %d NOT YET DELIVERED to %s\n", c.Lag, harmless(c.Name))
			}
		}
	}
	return store.Close()
}
