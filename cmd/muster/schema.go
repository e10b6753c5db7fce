package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/internal/document"
)

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use: "schema", Short: "Print the JSON Schema of the documents, for editors", Args: takes(0, 0),
		Example: "  muster schema > muster.schema.json",
		RunE: func(*cobra.Command, []string) error {
			_, err := os.Stdout.Write(document.Schema())
			return err
		},
	}
}
