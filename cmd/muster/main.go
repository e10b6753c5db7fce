// Command muster is the broker, the agent and the command line of a Muster federation.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/proto/musterv1"
)

// version is set by the Makefile.
var version string

// An exitCode ends the program with nothing more to say.
type exitCode int

func (c exitCode) Error() string { return "exit code " + strconv.Itoa(int(c)) }

// The exit codes, beside a job's own.
const (
	exitFailed      exitCode = 1
	exitTimeout     exitCode = 124
	exitOwnError    exitCode = 125 // of run and wait, whose 1 means that a job failed
	exitInterrupted exitCode = 130
	exitPipeClosed  exitCode = 141
)

func main() {
	root := &cobra.Command{
		Use:           "muster",
		Short:         "Muster makes many compute clusters one pool for batch and AI jobs",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	run, wait := runCommand(), waitCommand()
	root.AddCommand(server(devCommand()), server(brokerCommand()), server(agentCommand()), setupCommand(), joinCommand(), uninstallCommand(), tokenCommand(),
		applyCommand(), run, getCommand(), wait,
		logsCommand(), cancelCommand(), deleteCommand(), simCommand(), backupCommand(), restoreCommand(), resumeCommand(), versionCommand(),
		cordonCommand(musterv1.CordonRequest_Cordon, "Place no more pods in a cluster or on a node"),
		cordonCommand(musterv1.CordonRequest_Uncordon, "Place pods there again"),
		cordonCommand(musterv1.CordonRequest_Drain, "Cordon, queue the jobs that run there again, and wait until their pods are gone"))
	root.SetFlagErrorFunc(usageError)

	cmd, err := root.ExecuteC()
	code, quiet := errors.AsType[exitCode](err)
	if err != nil && !quiet {
		fmt.Fprintln(os.Stderr, "muster:", printable(strings.Join(strings.Fields(err.Error()), " ")))
		if code = exitFailed; cmd == run || cmd == wait {
			code = exitOwnError
		}
	}
	os.Exit(int(code))
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: takes(0, 0),
		Run: func(*cobra.Command, []string) {
			if info, ok := debug.ReadBuildInfo(); ok && version == "" {
				version = info.Main.Version
			}
			fmt.Println("muster", version)
		},
	}
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}

// takes checks the number of arguments, and that none is empty.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing; write muster %s", cmd.Use)
		case len(args) > most:
			return fmt.Errorf("%q is one argument too many; write muster %s", args[most], cmd.Use)
		case slices.Contains(args, ""): // an unset shell variable must not select everything
			return fmt.Errorf("an argument is empty; write muster %s", cmd.Use)
		}
		return nil
	}
}

// interruptible returns a context that ends at the first SIGINT or SIGTERM. A second one ends the program.
func interruptible(ctx context.Context) context.Context {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx
}

// printable keeps users' text from steering the terminal, or breaking a line or a table.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

// note tells the person, and stays out of the output that a script reads.
func note(format string, args ...any) {
	fmt.Fprintln(os.Stderr, printable(fmt.Sprintf(format, args...)))
}
