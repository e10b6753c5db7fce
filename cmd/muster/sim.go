package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/internal/replay"
)

func simCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "sim --fleet FILE --trace FILE", Short: "Replay a trace through the scheduler, and print the scores", Args: takes(0, 0)}
	fleetPath := cmd.Flags().String("fleet", "", "the `FILE` of clusters and queues")
	tracePath := cmd.Flags().String("trace", "", "the `FILE` of jobs: .csv, .swf or .swf.gz")
	out := cmd.Flags().String("out", "", "write the schedule to this CSV `FILE`")
	var settings federation.Settings
	schedulingFlags(cmd, &settings)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case *fleetPath == "" || *tracePath == "":
			return usageError(cmd, errors.New("give both --fleet and --trace"))
		case sameFile(*out, *fleetPath) || sameFile(*out, *tracePath):
			return fmt.Errorf("--out %s is one of the inputs; name another file", *out)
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
			err = writeSchedule(*out, schedule)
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

func writeSchedule(path string, schedule *replay.Schedule) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(schedule.WriteCSV(file), file.Close())
}
