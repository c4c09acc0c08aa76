package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotfootdb/hotfoot/client"
)

// stateTimeout outlasts a busy table's round, and is short enough for someone whose server is not running.
const stateTimeout = 15 * time.Second

func stateCommand(t *target) *cobra.Command {
	return group("state", "Read, change and mend state tables",
		getStateCommand(t), changeStateCommand(t, false), changeStateCommand(t, true), batchStateCommand(t), scanStateCommand(t),
		callStateCommand(t), listStateCommand(t), parkedCommand(t), retryParkedCommand(t, false), retryParkedCommand(t, true), rebuildCommand(t),
		moveStateCommand(t))
}

// onState gives a command its work, on the table that its first argument names.
func onState(t *target, cmd *cobra.Command, run func(table client.State, args []string) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := t.client(cmd.Context(), client.WithTimeout(stateTimeout))
		if err != nil {
			return err
		}
		defer c.Close()
		return run(c.State(args[0]), args[1:])
	}
	return cmd
}

// jsonArgument returns a command-line argument for the client to send as it is.
func jsonArgument(name, text string) (json.RawMessage, error) {
	var raw json.RawMessage
	if err := json.Unmarshal([]byte(text), &raw); err != nil {
		return nil, fmt.Errorf("the %s is not JSON (put it in single quotes, so that the shell leaves $ and \" alone): %w", name, err)
	}
	return raw, nil
}

func idempotencyFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("idempotency-key", "", "makes a repeat of this command within ten minutes change nothing")
}

func getStateCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "get TABLE KEY", Short: "Print a key's document", Example: "  hotfoot state get spend ana", Args: cobra.ExactArgs(2)}
	return onState(t, cmd, func(table client.State, args []string) error {
		doc, err := table.Get(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if doc == nil {
			return fmt.Errorf("the key %q has no document", args[0])
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n", doc)
		return err
	})
}

func changeStateCommand(t *target, deleting bool) *cobra.Command {
	cmd := &cobra.Command{
		Use: "mutate TABLE KEY MUTATION", Short: "Change a key's document", Args: cobra.ExactArgs(3),
		Example: `  hotfoot state mutate counters visits '{"$increment": {"n": 1}}'
  hotfoot state mutate stock sku-1 '{"$decrement": {"left": 1}}' --if '{"$gt": {"left": 0}}'`,
	}
	if deleting {
		cmd = &cobra.Command{
			Use: "delete TABLE KEY", Short: "Remove a key's document and maps", Example: "  hotfoot state delete spend ana", Args: cobra.ExactArgs(2),
		}
	}
	condition, once := cmd.Flags().String("if", "", "a `condition` that the document must meet, or the command fails"), idempotencyFlag(cmd)
	return onState(t, cmd, func(table client.State, args []string) (err error) {
		change := client.Change{Key: args[0], Delete: deleting}
		if !deleting {
			change.Mutation, err = jsonArgument("mutation", args[1])
		}
		if err == nil && cmd.Flags().Changed("if") {
			change.If, err = jsonArgument("condition", *condition)
		}
		if err != nil {
			return err
		}
		results, err := table.MutateBatch(cmd.Context(), []client.Change{change}, client.IdempotencyKey(*once))
		switch {
		case err != nil:
		case results[0].Accepted:
			_, err = fmt.Fprintln(cmd.OutOrStdout(), `{"accepted":true}`)
		case !results[0].Applied:
			err = errors.New("nothing was changed: the key has no document, or it does not meet the condition")
		}
		return err
	})
}

func scanStateCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "scan TABLE [KEY MAP]", Short: "Print documents, or the entries of a key's map, as JSON lines",
		Example: "  hotfoot state scan spend --from a --to b\n  hotfoot state scan accounts ana history --reverse --limit 10",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 && len(args) != 3 {
				return errors.New("name a table, or a table, a key and a map")
			}
			return nil
		},
	}
	var r client.KeyRange
	cmd.Flags().StringVar(&r.From, "from", "", "the first `key`")
	cmd.Flags().StringVar(&r.To, "to", "", "the `key` before which to stop")
	cmd.Flags().BoolVar(&r.Reverse, "reverse", false, "start from the last")
	cmd.Flags().IntVar(&r.Limit, "limit", 0, "print at most this many")
	return onState(t, cmd, func(table client.State, args []string) error {
		entries := table.Scan(cmd.Context(), r)
		if len(args) > 0 {
			entries = table.ScanMap(cmd.Context(), args[0], args[1], r)
		}
		out := bufio.NewWriter(cmd.OutOrStdout())
		lines := json.NewEncoder(out)
		lines.SetEscapeHTML(false)
		for entry, err := range entries {
			if err == nil {
				err = lines.Encode(entry)
			}
			if err != nil {
				return errors.Join(err, out.Flush())
			}
		}
		return out.Flush()
	})
}

func callStateCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "call TABLE KEY ACTION [ARGUMENTS]", Short: "Run an action of a grain and print its reply",
		Example: `  hotfoot state call accounts ana transfer '{"to": "bo", "amount": 5}'`, Args: cobra.RangeArgs(3, 4),
	}
	once := idempotencyFlag(cmd)
	return onState(t, cmd, func(table client.State, args []string) error {
		arguments, err := jsonArgument("argument", append(args, "null")[2])
		if err != nil {
			return err
		}
		reply, err := table.Call(cmd.Context(), args[0], args[1], arguments, client.IdempotencyKey(*once))
		if err == nil {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n", reply)
		}
		return err
	})
}
