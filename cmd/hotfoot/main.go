// Hotfoot takes events, keeps the last hours for SQL and delivers every row to a data lake once.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hotfootdb/hotfoot/internal/server"
	"github.com/hotfootdb/hotfoot/storage"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "hotfoot:", harmlessLines(strings.TrimPrefix(describe(err), "hotfoot: "))) // the Go client's errors have it too
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "hotfoot",
		Short: "Take events, query the last hours with SQL, and deliver every row to a lake once",
		Example: `  hotfoot demo
  hotfoot serve --config hotfoot.yaml
  hotfoot ingest --table eventlog events.csv
  hotfoot sql 'select count(*) from eventlog'`,
		Version: server.Version(), SilenceErrors: true, SilenceUsage: true,
	}
	t := &target{}
	root.PersistentPreRunE = func(*cobra.Command, []string) error { return t.complete() }
	root.AddGroup(&cobra.Group{ID: "use", Title: "Run and use:"}, &cobra.Group{ID: "operate", Title: "Operate and mend:"})
	add := func(group string, addFlags func(*pflag.FlagSet), commands ...*cobra.Command) {
		for _, cmd := range commands {
			if cmd.GroupID = group; addFlags != nil {
				addFlags(cmd.PersistentFlags())
			}
			explainArgs(cmd)
			root.AddCommand(cmd)
		}
	}
	cobra.EnableCommandSorting = false
	add("use", nil, demoCommand(), initCommand())
	add("use", t.addConfigFlag, serveCommand(t))
	add("use", t.addClientFlags, ingestCommand(t), sqlCommand(t), tailCommand(t), stateCommand(t))
	add("operate", t.addClientFlags, statusCommand(t), reloadCommand(t), queryCommand(t), tableCommand(t), columnCommand(t), deleteCommand(t), cursorCommand(t), rejectedCommand(t), nodeCommand(t))
	add("operate", t.addConfigFlag, checkCommand(t), verifyCommand(t), resetCommand(t))
	add("", nil, versionCommand())
	root.SetFlagErrorFunc(withUsage)
	return root
}

// explainArgs has a command, and those under it, answer the wrong arguments with the right ones.
func explainArgs(cmd *cobra.Command) {
	if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error { return withUsage(cmd, check(cmd, args)) }
	}
	for _, sub := range cmd.Commands() {
		explainArgs(sub)
	}
}

func withUsage(cmd *cobra.Command, err error) error {
	if err == nil {
		return nil
	}
	usage := cmd.UseLine()
	if cmd.HasSubCommands() {
		var names []string
		for _, sub := range cmd.Commands() {
			names = append(names, sub.Name())
		}
		usage = cmd.CommandPath() + " " + strings.Join(names, "|")
	}
	return fmt.Errorf("%w\nUsage: %s\nSee `%s --help`", err, usage, cmd.CommandPath())
}

// group returns a command that only holds others. Its examples are theirs, and an unknown word after it is an error.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	var examples []string
	for _, sub := range commands {
		first, _, _ := strings.Cut(sub.Example, "\n")
		examples = append(examples, first)
	}
	cmd.Example = strings.Join(examples, "\n")
	cmd.AddCommand(commands...)
	return cmd
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version and the data format", Example: "  hotfoot version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "hotfoot %s, data format %d\n", server.Version(), storage.FormatVersion)
		},
	}
}
