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
		fleet, err := readFile(*fleetPath, readFleet)
		if err != nil {
			return err
		}
		trace, err := readFile(*tracePath, replay.ReadTrace)
		if err != nil {
			return err
		}
		var finished, total atomic.Int64
		erase := showProgress(cmd.Context(), func(context.Context) string {
			return fmt.Sprint(finished.Load(), " of ", total.Load(), " jobs have finished")
		})
		schedule, err := replay.Run(cmd.Context(), settings, fleet, trace, func(n, of int) { finished.Store(int64(n)); total.Store(int64(of)) })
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
