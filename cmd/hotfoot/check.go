package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/server"
)

func checkCommand(t *target) *cobra.Command {
	return &cobra.Command{
		Use:   "check [FILE]",
		Short: "Check a config without starting a node",
		Long: `Load a config as the server does: expand ${VAR}, fetch its uri, schemas and scripts, compile
the scripts and views, read the certificates in tls, and refuse a port that would be left unguarded. Then
print what it sets up, the keys that have no effect, and the keys that it lacks to serve on a
network. It opens no port or data directory, and calls no sink or queue.

With no FILE, it checks the config that --config or the TALARIA variable gives.`,
		Example: `  hotfoot check hotfoot.yaml
  hotfoot check s3://configs/talaria.yaml`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				t.configFile = args[0]
			}
			cfg, err := t.config(cmd.Context())
			if err != nil {
				return err
			}
			scripts, err := server.Check(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			if t.configFile == "" && os.Getenv("TALARIA") == "" {
				fmt.Fprintln(cmd.OutOrStdout(), "No config was named, so this checks the defaults and any TALARIA_* variables.")
			}
			printConfig(cmd.OutOrStdout(), cfg, scripts)
			return nil
		},
	}
}

func printConfig(w io.Writer, cfg *config.Config, scripts int) {
	fmt.Fprintf(w, "The config is valid.\n\nListens on %s: gRPC %d, Thrift %d (schema %s), HTTP %d", cfg.Bind,
		cfg.Writers.GRPC.Port, cfg.Readers.Presto.Port, cfg.Readers.Presto.Schema, cfg.HTTP.Port)
	if port := cfg.Readers.Postgres.Port; port != 0 {
		fmt.Fprint(w, ", PostgreSQL ", port)
	}
	fmt.Fprintln(w, "\nStores in", cfg.Storage.Dir)
	for _, name := range cfg.TableNames() {
		t, kept := cfg.Tables[name], "for ever"
		if t.TTL > 0 {
			kept = "for " + t.TTL.String()
		}
		fmt.Fprintf(w, "Table %s: by %s and %s, kept %s\n", name, t.HashBy, t.SortBy, kept)
		if n := len(t.Schema.Columns); n > 0 {
			fmt.Fprintf(w, "  static columns: %d\n", n)
		}
		for _, sink := range t.Compact.Sinks {
			fmt.Fprintf(w, "  sink %s (%s), every %s\n", sink.Name, sink.Encoder, t.Compact.Interval)
		}
		for _, sink := range t.Streams {
			fmt.Fprintf(w, "  stream %s (%s)\n", sink.Name, sink.Encoder)
		}
	}
	for _, name := range cfg.StateNames() {
		fmt.Fprintf(w, "State %s: from %s\n", name, cmp.Or(cfg.State[name].From, "the API only"))
	}
	for _, name := range cfg.RollupNames() {
		fmt.Fprintf(w, "Rollup %s: from %s, with %s\n", name, cfg.Rollups[name].From, strings.Join(cfg.Rollups[name].Columns(), ", "))
	}
	if len(cfg.Views) > 0 {
		fmt.Fprintln(w, "Views:", strings.Join(slices.Sorted(maps.Keys(cfg.Views)), ", "))
	}
	if scripts > 0 {
		fmt.Fprintf(w, "Scripts loaded: %d\n", scripts)
	}
	if len(cfg.Unused) > 0 {
		fmt.Fprintln(w, "\nThese have no effect:")
		for _, note := range cfg.Unused {
			fmt.Fprintln(w, " ", note)
		}
	}
	if keys := networkKeys(cfg); keys != "" {
		fmt.Fprint(w, "\nTo serve on a network, as Talaria does, merge in these keys:\n\n", keys)
	}
}

// networkKeys returns, as YAML, what a config lacks for other machines to reach the node.
func networkKeys(cfg *config.Config) string {
	var keys strings.Builder
	if cfg.Loopback() {
		keys.WriteString("bind: 0.0.0.0\n")
	}
	if !cfg.Auth.None && len(cfg.Auth.Tokens) == 0 {
		keys.WriteString(`auth: none    # whoever reaches the ports may read, write and drop tables; safer is
# auth: {tokens: [{name: app, token: "${APP_TOKEN}", scopes: [read, write]}]}
`)
		if cfg.Clustered() && cfg.Cluster.Token == "" {
			keys.WriteString("# with which the nodes also need a secret of their own, in cluster.token\n")
		}
	}
	if !cfg.Auth.None && !cfg.Readers.Presto.Open && !cfg.GuardsThrift() {
		keys.WriteString(`readers:
  presto:
    open: true    # Thrift has no tokens; safer is mutual TLS, with tls.cert, tls.key and tls.ca
`)
	}
	if cfg.Clustered() && (cfg.Cluster.Advertise == "" || cfg.Loopback() && cfg.Cluster.Advertise == cfg.Bind) {
		keys.WriteString("cluster:\n  advertise: ${POD_IP}    # where other nodes and Trino reach this one\n")
	}
	return keys.String()
}
