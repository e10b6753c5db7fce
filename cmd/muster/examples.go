package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/deploy/examples"
)

var exampleColumns = []column[string]{
	{"NAME", always, func(name string) string { return name }},
	{"ABOUT", always, examples.About},
}

func examplesCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "examples [NAME]",
		Aliases: []string{"example"}, Short: "List the example files, or print one",
		Args: takes(0, 1),
		Example: `  muster examples
  muster examples gang | muster apply -f -
  muster examples fleet > fleet.yaml`,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return newTable(exampleColumns, false).print(examples.Names())
			}
			text := examples.Text(strings.TrimSuffix(args[0], ".yaml"))
			if text == "" {
				return notAmong(args[0], "an example", examples.Names())
			}
			_, err := fmt.Print(text)
			return err
		},
	}
}
