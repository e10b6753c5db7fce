package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/cmd/muster/internal/replay"
	"github.com/muster-sched/muster/federation"
)

func simCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sim --fleet FILE --trace FILE",
		Short: "Replay a trace through the scheduler, and print the scores",
		Args:  takes(0, 0),
		Example: "  muster sim --fleet fleet.yaml --trace jobs.csv --report before.html\n" +
			"  muster sim --fleet new-quotas.yaml --trace jobs.csv --report after.html\n" +
			"  muster sim --fleet fleet.yaml --trace jobs.swf.gz --out schedule.csv",
	}
	var s sim
	cmd.Flags().StringVar(&s.fleetPath, "fleet", "", "the `FILE` of clusters and queues")
	cmd.Flags().StringVar(&s.tracePath, "trace", "", "the `FILE` of jobs: .csv, .swf or .swf.gz")
	cmd.Flags().StringVar(&s.outPath, "out", "", "write the schedule to this CSV `FILE`")
	cmd.Flags().StringVar(&s.reportPath, "report", "", "draw use, waits and delays in this HTML `FILE`")
	schedulingFlags(cmd, &s.settings)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if s.fleetPath == "" || s.tracePath == "" {
			return usageError(cmd, errors.New("give both --fleet and --trace"))
		}
		if err := s.checkOutputs(); err != nil {
			return err
		}
		schedule, err := s.replay(cmd.Context())
		if err != nil {
			return err
		}
		if err := s.writeOutputs(schedule); err != nil {
			return err
		}
		scores := json.NewEncoder(os.Stdout)
		scores.SetIndent("", "  ")
		return scores.Encode(schedule.Scores())
	}
	return cmd
}

// A sim is the flags of one replay.
type sim struct {
	fleetPath, tracePath string
	outPath, reportPath  string
	settings             federation.Settings
}

func (s sim) checkOutputs() error {
	fleetPath := s.fleetPath
	if fleetPath == "-" {
		fleetPath = os.Stdin.Name()
	}
	if err := checkOutput("--out", s.outPath, "one of the inputs", fleetPath, s.tracePath); err != nil {
		return err
	}
	return checkOutput("--report", s.reportPath, "one of the inputs, or --out", fleetPath, s.tracePath, s.outPath)
}

func (s sim) replay(ctx context.Context) (*replay.Schedule, error) {
	fleet, err := readFile(s.fleetPath, readFleet)
	if err != nil {
		return nil, err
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
	return replay.Run(ctx, s.settings, fleet, trace, func(n, of int) {
		finished.Store(int64(n))
		total.Store(int64(of))
	})
}

func (s sim) writeOutputs(schedule *replay.Schedule) error {
	if s.outPath != "" {
		if err := writeOutput(s.outPath, schedule.WriteCSV); err != nil {
			return err
		}
	}
	if s.reportPath == "" {
		return nil
	}
	title := printable(filepath.Base(s.tracePath) + " on " + filepath.Base(s.fleetPath))
	command := printable("muster " + strings.Join(os.Args[1:], " "))
	return writeOutput(s.reportPath, func(w io.Writer) error { return schedule.Report().WriteHTML(w, title, command) })
}
