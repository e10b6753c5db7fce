package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

func execCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "exec JOB [flags] -- COMMAND...", Short: "Run a command beside a pod of a job",
		Long: "Run a command beside a pod of a job, with that pod's user, variables, folder and GPUs. It ends with the pod.\n" +
			"Exits with the command's code, or with 125 for an error of Muster's own.",
		Example: `  muster exec train -- nvidia-smi
  muster exec train --rank 3 -i -t -- bash`,
	}
	rank := cmd.Flags().Int32("rank", 0, "the pod's `RANK`")
	c := consoleFlags(cmd)
	cmd.RunE = online(func(ctx context.Context, api musterv1.AdminClient, args []string) error {
		if len(args) < 2 || cmd.ArgsLenAtDash() > 1 {
			return usageError(cmd, errors.New("give one job, then --, and then the command"))
		}
		if err := requireLevel(ctx, api, level.For("exec", level.Sessions)); err != nil {
			return err
		}
		c.fitToInput()
		code, err := c.connect(ctx, api, &musterv1.Session{Job: args[0], Rank: *rank, Command: args[1:]})
		if errors.Is(err, errSessionBroke) {
			return fmt.Errorf("%w; the job goes on", err)
		}
		if err != nil || code == 0 {
			return err
		}
		return code
	})
	return cmd
}

// A console is the flags that connect a command to this program's input and terminal.
type console struct{ hasInput, hasTerminal bool }

func consoleFlags(cmd *cobra.Command) *console {
	c := new(console)
	cmd.Flags().BoolVarP(&c.hasInput, "stdin", "i", false, "pass standard input to the command")
	cmd.Flags().BoolVarP(&c.hasTerminal, "tty", "t", false, "give the command a terminal")
	return c
}

// fitToInput does without a terminal if the input is a file or a pipe, whose end a terminal could not pass on.
func (c *console) fitToInput() {
	if c.hasInput && c.hasTerminal && !term.IsTerminal(syscall.Stdin) {
		note("the input is not a terminal, so -t is dropped")
		c.hasTerminal = false
	}
}

// connect runs a session on this program's standard streams, and returns its command's exit code.
func (c *console) connect(ctx context.Context, api musterv1.AdminClient, open *musterv1.Session) (exitCode, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	resized := make(chan os.Signal, 1)
	if c.hasTerminal {
		signal.Notify(resized, syscall.SIGWINCH)
		defer signal.Stop(resized)
		open.Terminal, open.Term = terminalSize(), os.Getenv("TERM")
	}
	s, err := openSession(ctx, api.Exec, open)
	if err != nil {
		return 0, err
	}
	if c.hasInput && c.hasTerminal {
		restore, err := makeRaw(cancel)
		if err != nil {
			return 0, err
		}
		defer restore()
	}
	go func() {
		for range resized {
			_ = s.send(&musterv1.SessionRequest{Size: terminalSize()}) // If the session is over, receive says so.
		}
	}()
	if c.hasInput || !c.hasTerminal {
		go c.feed(s, cancel)
	}
	return c.print(s)
}

// feed ends the session if the input cannot be read, so that the command does not take a part of it for all.
func (c *console) feed(s *session, end func()) {
	var input io.Reader = strings.NewReader("")
	if c.hasInput {
		input = os.Stdin
	}
	if err := s.feed(input); err != nil {
		note("%v", err)
		end()
	}
}

func (c *console) print(s *session) (exitCode, error) {
	// The pod's terminal puts a carriage return before each line feed, and so does this one unless it is raw.
	returnsTwice := c.hasTerminal && !isRaw.Load() && term.IsTerminal(syscall.Stdout)
	var code *int32
	err := s.receive(func(response *musterv1.SessionResponse) error {
		if response.ExitCode != nil {
			code = response.ExitCode
		}
		output := response.GetOutput()
		if returnsTwice {
			output = bytes.ReplaceAll(output, []byte("\r\n"), []byte("\n"))
		}
		return errors.Join(writeSome(os.Stdout, output), writeErrors(response.GetErrors()))
	})
	if code != nil {
		return exitCode(*code), nil
	}
	if err == nil {
		err = errSessionBroke
	}
	return 0, err
}

func writeSome(w io.Writer, data []byte) (err error) {
	if len(data) > 0 {
		_, err = w.Write(data)
	}
	return err
}

// makeRaw has every key go to the command, Ctrl-C too. A signal then calls end, so that the terminal is restored before the program exits.
func makeRaw(end func()) (restore func(), _ error) {
	state, err := term.MakeRaw(syscall.Stdin)
	if err != nil {
		return nil, err
	}
	isRaw.Store(true)
	signalled, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGHUP, os.Interrupt)
	context.AfterFunc(signalled, end)
	return func() {
		_ = term.Restore(syscall.Stdin, state) // The terminal may be gone.
		isRaw.Store(false)
		stop()
	}, nil
}

// terminalSize returns that of this program's terminal, or the usual one if it has none.
func terminalSize() *musterv1.TerminalSize {
	for _, fd := range []int{syscall.Stdout, syscall.Stdin} {
		if columns, rows, err := term.GetSize(fd); err == nil && columns > 0 {
			return &musterv1.TerminalSize{Rows: uint32(rows), Columns: uint32(columns)}
		}
	}
	return &musterv1.TerminalSize{Rows: 24, Columns: 80}
}
