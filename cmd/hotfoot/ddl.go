package main

import (
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"
)

func ddlCommand(t *target) *cobra.Command {
	var sink, catalog, schema string
	cmd := &cobra.Command{
		Use:   "ddl TABLE",
		Short: "Print what a query engine needs to read a sink's files",
		Long: `For an Iceberg sink, print the settings with which Trino, Spark and pyiceberg read its table.
For a file sink, print the Trino statements that make a Hive table of its files.`,
		Example: `  hotfoot table ddl eventlog
  hotfoot table ddl eventlog --sink s3:lake/eventlog --schema raw`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			query := url.Values{"sink": {sink}, "catalog": {catalog}, "schema": {schema}}
			var answer struct{ DDL string }
			if err := t.call(cmd.Context(), http.MethodGet, "/v1/tables/"+url.PathEscape(args[0])+"/ddl?"+query.Encode(), nil, &answer); err != nil {
				return err
			}
			_, err := fmt.Fprint(cmd.OutOrStdout(), answer.DDL)
			return err
		},
	}
	cmd.Flags().StringVar(&sink, "sink", "", "the sink's `name`, if the table has several that write files")
	cmd.Flags().StringVar(&catalog, "catalog", "", "the engine's `name` for the catalog (default hive, or lake for an Iceberg sink)")
	cmd.Flags().StringVar(&schema, "schema", "default", "the Hive schema's `name`")
	return cmd
}
