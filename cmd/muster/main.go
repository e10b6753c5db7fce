// Command muster is the broker, the agent and the command line of a Muster federation.
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/internal/document"

	"github.com/muster-sched/muster/proto/musterv1"
)

// An exitCode ends the program with nothing more to say.
type exitCode int

func (c exitCode) Error() string { return "exit code " + strconv.Itoa(int(c)) }

// The exit codes, beside a job's own.
const (
	exitFailed      exitCode = 1
	exitTimeout     exitCode = 124
	exitOwnError    exitCode = 125 // of run, exec and wait, whose 1 means that a job failed
	exitInterrupted exitCode = 130
	exitPipeClosed  exitCode = 141
)

func main() {
	cmd, err := rootCommand().ExecuteC()
	if err != nil {
		os.Exit(int(complain(cmd, err)))
	}
}

// complain prints a command's error, unless there is nothing to say, and returns the code to exit with.
func complain(cmd *cobra.Command, err error) exitCode {
	if word, found := firstWord(os.Args[1:]); found && cmd.CalledAs() == "" {
		err = unknownCommand(cmd, word)
	}
	// On standard output itself, SIGPIPE ends the program as quietly. This is for a pipe that is named as a file.
	if file, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(file, syscall.EPIPE) {
		return exitPipeClosed
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return code
	}
	lines := []string{err.Error()}
	if faults, ok := errors.AsType[document.Faults](err); ok {
		lines = faults
	}
	for _, line := range lines {
		oneLine := strings.Join(strings.Fields(line), " ")
		fmt.Fprintln(os.Stderr, painter(os.Stderr)(red, "muster:"), printable(oneLine))
	}
	if cmd.Name() == "run" || cmd.Name() == "exec" || cmd.Name() == "wait" {
		return exitOwnError
	}
	return exitFailed
}

// firstWord returns the first argument that is no flag.
func firstWord(args []string) (word string, found bool) {
	for _, arg := range args {
		if !strings.HasPrefix(arg, "-") {
			return arg, true
		}
	}
	return "", false
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "muster",
		Short: "Muster makes many compute clusters one pool for batch and AI jobs", Version: currentVersion(),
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
	group("Reach into jobs", execCommand(), portForwardCommand())
	group("Change jobs", updateCommand(), suspendCommand(), unsuspendCommand(), requeueCommand())
	group("Look and predict", getCommand(), explainCommand(), planCommand(), reportCommand(), dashboardCommand(), simCommand())
	group("Start a federation",
		server(devCommand()), setupCommand(), server(brokerCommand()), joinCommand(), server(agentCommand()))
	group("Operate it", tokenCommand(),
		cordonCommand(musterv1.CordonRequest_Cordon, "Place no more pods in a cluster or on a node"),
		cordonCommand(musterv1.CordonRequest_Uncordon, "Place pods there again"),
		cordonCommand(musterv1.CordonRequest_Drain,
			"Cordon, queue the jobs that run there again, and wait until their pods are gone"),
		backupCommand(), restoreCommand(), resumeCommand(), uninstallCommand())
	help := helpCommand()
	group("Find your way", examplesCommand(), schemaCommand(), completionCommand(), versionCommand(), help)
	root.AddCommand(podHelperCommand())
	root.SetHelpCommand(help)
	root.SetVersionTemplate("muster {{.Version}}\n")
	root.SetFlagErrorFunc(flagError)
	hideZeroDurations(root)
	addCompletions(root)
	return root
}

// interruptible returns a context that ends at the first SIGINT or SIGTERM. A second one ends the program.
func interruptible(ctx context.Context) context.Context {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx
}
