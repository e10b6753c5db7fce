package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/internal/replay"
)

func simCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "sim --fleet FILE --trace FILE", Short: "Replay a trace through the scheduler, and print the scores", Args: takes(0, 0),
		Example: "  muster sim --fleet fleet.yaml --trace jobs.csv --report before.html\n" +
			"  muster sim --fleet new-quotas.yaml --trace jobs.csv --report after.html\n" +
			"  muster sim --fleet fleet.yaml --trace jobs.swf.gz --out schedule.csv",
	}
	fleetPath := cmd.Flags().String("fleet", "", "the `FILE` of clusters and queues")
	tracePath := cmd.Flags().String("trace", "", "the `FILE` of jobs: .csv, .swf or .swf.gz")
	out := cmd.Flags().String("out", "", "write the schedule to this CSV `FILE`")
	page := cmd.Flags().String("report", "", "draw use, waits and delays in this HTML `FILE`")
	var settings federation.Settings
	schedulingFlags(cmd, &settings)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *fleetPath == "" || *tracePath == "" {
			return usageError(cmd, errors.New("give both --fleet and --trace"))
		}
		inputs := []string{*fleetPath, *tracePath}
		if *fleetPath == "-" {
			inputs[0] = os.Stdin.Name()
		}
		if err := checkOutput("--out", *out, "one of the inputs", inputs...); err != nil {
			return err
		}
		if err := checkOutput("--report", *page, "one of the inputs, or --out", append(inputs, *out)...); err != nil {
			return err
		}
		fleet, err := readFile(*fleetPath, document.ReadFleet)
		if err != nil {
			return err
		}
		trace, err := readFile(*tracePath, replay.ReadTrace)
		if err != nil {
			return err
		}
		progress, erase := progressLine()
		schedule, err := replay.Run(cmd.Context(), settings, fleet, trace, progress)
		if erase(); err == nil && *out != "" {
			err = writeOutput(*out, schedule.WriteCSV)
		}
		if err == nil && *page != "" {
			title, command := filepath.Base(*tracePath)+" on "+filepath.Base(*fleetPath), "muster "+strings.Join(os.Args[1:], " ")
			err = writeOutput(*page, func(w io.Writer) error { return schedule.Report().WriteHTML(w, printable(title), printable(command)) })
		}
		if err != nil {
			return err
		}
		scores := json.NewEncoder(os.Stdout)
		scores.SetIndent("", "  ")
		return scores.Encode(schedule.Scores())
	}
	return cmd
}

// checkOutput refuses a path that cannot be written, or that leads to the same file as one of those taken, which what
// describes. It leaves the path as it was, so a replay that fails or is interrupted costs no earlier result.
func checkOutput(flag, path, what string, taken ...string) error {
	info, absent := os.Stat(path)
	if path == "" || absent == nil && info.Mode()&fs.ModeNamedPipe != 0 { // a pipe's reader would stop at the first close
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err == nil {
		defer file.Close()
		if made, err := filepath.EvalSymlinks(path); err == nil && absent != nil {
			defer os.Remove(made)
		}
	}
	switch {
	case slices.ContainsFunc(taken, func(other string) bool { return sameFile(path, other) }):
		return fmt.Errorf("%s %s is %s; name another file", flag, path, what)
	case err != nil:
		return fmt.Errorf("%s %s cannot be written: %w; name another file", flag, path, errors.Unwrap(err))
	}
	return nil
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// progressLine shows nothing unless standard error is a terminal.
func progressLine() (show func(finished, total int), erase func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return func(int, int) {}, func() {}
	}
	var last time.Time
	show = func(finished, total int) {
		if time.Since(last) > 100*time.Millisecond {
			last = time.Now()
			fmt.Fprintf(os.Stderr, "\r%d of %d jobs have finished (%d%%)", finished, total, 100*finished/total)
		}
	}
	return show, func() { fmt.Fprint(os.Stderr, "\r\x1b[K") }
}

func writeOutput(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
