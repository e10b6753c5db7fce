package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/cmd/muster/internal/replay"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/document"
)

func simCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sim --fleet FILE --trace FILE",
		Short: "Replay a trace through the scheduler, and print the scores",
		Args:  takes(0, 0),
		Example: "  muster sim --fleet fleet.yaml --trace jobs.sacct --report report.html\n" +
			"  muster sim --fleet fleet.yaml --trace jobs.csv --compare new-quotas.yaml --report both.html\n" +
			"  muster sim --fleet fleet.yaml --trace jobs.csv --compare-flag hold-after=2h\n" +
			"  muster sim --fleet fleet.yaml --trace jobs.swf.gz --out schedule.csv",
	}
	var s sim
	flags := cmd.Flags()
	flags.StringVar(&s.first.fleetPath, "fleet", "", "the `FILE` of clusters and queues")
	flags.StringVar(&s.tracePath, "trace", "", "the `FILE` of jobs: .csv, .sacct or .swf, with or without .gz")
	flags.StringVar(&s.outPath, "out", "", "write the schedule to this CSV `FILE`")
	flags.StringVar(&s.reportPath, "report", "", "draw use, waits and delays in this HTML `FILE`")
	flags.StringVar(&s.comparePath, "compare", "", "replay again on the fleet of this `FILE`, and show both runs side by side")
	flags.StringArrayVar(&s.compareFlags, "compare-flag", nil,
		"replay again with this scheduling flag, given as `NAME=VALUE`, and show both runs side by side")
	s.first.addSchedulingFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if s.first.fleetPath == "" || s.tracePath == "" {
			return usageError(cmd, errors.New("give both --fleet and --trace"))
		}
		if err := s.checkOutputs(); err != nil {
			return err
		}
		if s.comparePath != "" || len(s.compareFlags) > 0 {
			return s.compare(cmd)
		}
		return s.score(cmd.Context())
	}
	return cmd
}

// A sim is the flags of the command.
type sim struct {
	first               simRun
	tracePath           string
	outPath, reportPath string
	comparePath         string
	compareFlags        []string
}

// A simRun is what may differ between two replays of a trace.
type simRun struct {
	fleetPath string
	settings  federation.Settings
}

// addSchedulingFlags adds those that --compare-flag may set too.
func (r *simRun) addSchedulingFlags(cmd *cobra.Command) { schedulingFlags(cmd, &r.settings) }

func (s sim) checkOutputs() error {
	inputs := []string{s.first.fleetPath, s.comparePath, s.tracePath}
	if slices.Contains(inputs, "-") {
		inputs = append(inputs, os.Stdin.Name())
	}
	if err := checkOutput("--out", s.outPath, "one of the inputs", inputs...); err != nil {
		return err
	}
	return checkOutput("--report", s.reportPath, "one of the inputs, or --out", append(inputs, s.outPath)...)
}

// score makes one run, and prints its scores as JSON.
func (s sim) score(ctx context.Context) error {
	schedules, err := s.replay(ctx, s.first)
	if err != nil {
		return err
	}
	schedule := schedules[0]
	if s.outPath != "" {
		if err := writeOutput(s.outPath, schedule.WriteCSV); err != nil {
			return err
		}
	}
	if s.reportPath != "" {
		title := filepath.Base(s.tracePath) + " on " + filepath.Base(s.first.fleetPath)
		if err := s.writeReport(title, schedule.Report().WriteHTML); err != nil {
			return err
		}
	}
	for _, warning := range schedule.Warnings() {
		warn("trace", s.tracePath, warning)
	}
	scores := json.NewEncoder(os.Stdout)
	scores.SetIndent("", "  ")
	return scores.Encode(schedule.Scores())
}

// replay returns a schedule for each run. It reads all inputs first, and each only once, since one may be a pipe.
func (s sim) replay(ctx context.Context, runs ...simRun) (schedules []*replay.Schedule, err error) {
	fleets := map[string]*document.Fleet{}
	for _, run := range runs {
		if err := run.settings.Check(); err != nil {
			return nil, err
		}
		if fleets[run.fleetPath] != nil {
			continue
		}
		if fleets[run.fleetPath], err = readFile(run.fleetPath, readFleet); err != nil {
			return nil, err
		}
	}
	trace, err := readFile(s.tracePath, replay.ReadTrace)
	if err != nil {
		return nil, err
	}
	var finished, total atomic.Int64
	erase := showProgress(ctx, func(context.Context) string {
		return fmt.Sprint(finished.Load(), " of ", total.Load(), " jobs have finished")
	})
	defer erase()
	for i, run := range runs {
		schedule, err := replay.Run(ctx, run.settings, fleets[run.fleetPath], trace, func(n, of int) {
			finished.Store(int64(i*of + n))
			total.Store(int64(len(runs) * of))
		})
		if err != nil && len(fleets) > 1 {
			return nil, fmt.Errorf("on %s: %w", run.fleetPath, err)
		}
		if err != nil {
			return nil, err
		}
		schedules = append(schedules, schedule)
	}
	return schedules, nil
}

func (s sim) writeReport(title string, writeHTML func(w io.Writer, title, command string) error) error {
	command := "muster " + strings.Join(os.Args[1:], " ")
	return writeOutput(s.reportPath, func(w io.Writer) error { return writeHTML(w, printable(title), printable(command)) })
}
