package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-sched/muster/internal/suggest"
)

func helpCommand() *cobra.Command {
	return &cobra.Command{
		Use: "help [COMMAND]", Short: "Say how to use a command",
		Example: "  muster help token create",
		RunE: func(cmd *cobra.Command, args []string) error {
			topic, rest, _ := cmd.Root().Find(args) // what it does not find is left in rest
			if len(rest) > 0 && topic.HasSubCommands() {
				return unknownCommand(topic, rest[0])
			}
			topic.InitDefaultHelpFlag()
			topic.InitDefaultVersionFlag()
			return topic.Help()
		},
	}
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}

func synopsis(cmd *cobra.Command) string { return cmd.Parent().CommandPath() + " " + cmd.Use }

// takes checks the number of arguments, and that none is empty.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing; write %s", synopsis(cmd))
		case len(args) > most:
			return fmt.Errorf("%q is one argument too many; write %s", args[most], synopsis(cmd))
		case slices.Contains(args, ""): // an unset shell variable must not select everything
			return fmt.Errorf("an argument is empty; write %s", synopsis(cmd))
		}
		return nil
	}
}

func commandNames(parent *cobra.Command) (names []string) {
	for _, cmd := range parent.Commands() {
		if !cmd.Hidden {
			names = append(names, cmd.Name())
		}
	}
	return names
}

func unknownCommand(parent *cobra.Command, word string) error {
	hint := suggest.Hint(word, commandNames(parent))
	if _, err := parseKind(word, listedKinds); err == nil && !parent.HasParent() {
		hint = fmt.Sprintf(" (did you mean %q?)", "get "+word)
	}
	return usageError(parent, fmt.Errorf("%q is not a command%s", word, hint))
}

func flagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var known []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { known = append(known, "--"+flag.Name) })
		// A long flag with one dash is read as a row of short ones.
		typed := "--" + unknown.GetSpecifiedName()
		if row := unknown.GetSpecifiedShortnames(); row != "" {
			typed, _, _ = strings.Cut("-"+row, "=")
		}
		err = fmt.Errorf("%w%s", err, suggest.Hint(typed, known))
	}
	return usageError(cmd, err)
}

// notAmong refuses a word that is none of the few that it may be.
func notAmong(word, what string, known []string) error {
	last := len(known) - 1
	return fmt.Errorf("%q is not %s%s; write %s or %s",
		word, what, suggest.Hint(word, known), strings.Join(known[:last], ", "), known[last])
}
