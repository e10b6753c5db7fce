// The tests of package compat add this file to cmd/muster, of this tree or of a release. The program then prints its
// commands and flags as JSON, and exits. Its help would not do, since that shows no types and no hidden flags.

package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func init() {
	root := rootCommand()
	root.InitDefaultHelpCmd()
	root.InitDefaultVersionFlag()
	if err := json.NewEncoder(os.Stdout).Encode(compatDescribe(root)); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func compatDescribe(cmd *cobra.Command) []map[string]any {
	var flags []map[string]string
	add := func(flag *pflag.Flag) {
		flags = append(flags, map[string]string{
			"Name": flag.Name, "Shorthand": flag.Shorthand, "Type": flag.Value.Type(), "Default": flag.DefValue, "Bare": flag.NoOptDefVal,
		})
	}
	cmd.InitDefaultHelpFlag()
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	commands := []map[string]any{{"Path": cmd.CommandPath(), "Aliases": cmd.Aliases, "Flags": flags}}
	for _, child := range cmd.Commands() {
		commands = append(commands, compatDescribe(child)...)
	}
	return commands
}
