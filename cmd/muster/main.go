// Command muster is the broker, the agent and the command line of a Muster federation.
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/proto/musterv1"
)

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
	cmd, err := rootCommand().ExecuteC()
	if i := slices.IndexFunc(os.Args[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") }); err != nil && cmd.CalledAs() == "" && i >= 0 {
		err = unknownCommand(cmd, os.Args[1+i])
	}
	// On standard output itself, SIGPIPE ends the program as quietly. This is for a pipe that is named as a file.
	if file, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(file, syscall.EPIPE) {
		err = exitPipeClosed
	}
	code, quiet := errors.AsType[exitCode](err)
	if err != nil && !quiet {
		fmt.Fprintln(os.Stderr, painter(os.Stderr)(red, "muster:"), printable(strings.Join(strings.Fields(err.Error()), " ")))
		if code = exitFailed; cmd.Name() == "run" || cmd.Name() == "wait" {
			code = exitOwnError
		}
	}
	os.Exit(int(code))
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "muster", Short: "Muster makes many compute clusters one pool for batch and AI jobs", Version: currentVersion(),
		Example: `  muster dev                              # a broker and three clusters on this host; then, in another terminal:
  muster run -n 2 -- sh -c 'echo $RANK'
  muster examples shares | muster apply -f -
  muster get queues`,
		SilenceErrors: true, SilenceUsage: true,
	}
	cobra.EnableCommandSorting = false
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Run jobs", runCommand(), applyCommand(), waitCommand(), logsCommand(), cancelCommand(), deleteCommand())
	group("Look and predict", getCommand(), explainCommand(), planCommand(), dashboardCommand(), simCommand())
	group("Start a federation", server(devCommand()), setupCommand(), server(brokerCommand()), joinCommand(), server(agentCommand()))
	group("Operate it", tokenCommand(),
		cordonCommand(musterv1.CordonRequest_Cordon, "Place no more pods in a cluster or on a node"),
		cordonCommand(musterv1.CordonRequest_Uncordon, "Place pods there again"),
		cordonCommand(musterv1.CordonRequest_Drain, "Cordon, queue the jobs that run there again, and wait until their pods are gone"),
		backupCommand(), restoreCommand(), resumeCommand(), uninstallCommand())
	help := helpCommand()
	group("Find your way", examplesCommand(), schemaCommand(), completionCommand(), versionCommand(), help)
	root.SetHelpCommand(help)
	root.SetVersionTemplate("muster {{.Version}}\n")
	root.SetFlagErrorFunc(flagError)
	addCompletions(root)
	return root
}

// interruptible returns a context that ends at the first SIGINT or SIGTERM. A second one ends the program.
func interruptible(ctx context.Context) context.Context {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx
}
