package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-sched/muster/cmd/muster/internal/replay"
)

// compare makes two runs, and prints their scores side by side.
func (s sim) compare(cmd *cobra.Command) error {
	if s.outPath != "" {
		return errors.New("--out holds the schedule of one run; remove it, or replay each by itself")
	}
	second, err := s.secondRun(cmd.Flags())
	if err != nil {
		return err
	}
	schedules, err := s.replay(cmd.Context(), s.first, *second)
	if err != nil {
		return err
	}
	secondName := second.fleetPath + when(len(s.compareFlags) > 0, " with "+strings.Join(s.compareFlags, ", "))
	comparison := replay.Comparison{
		Names:   [2]string{printable(s.first.fleetPath), printable(secondName)},
		Reports: [2]*replay.Report{schedules[0].Report(), schedules[1].Report()},
	}
	if s.reportPath != "" {
		if err := s.writeReport("Two runs of "+filepath.Base(s.tracePath), comparison.WriteHTML); err != nil {
			return err
		}
	}
	s.warnOfBoth(schedules[0].Warnings(), schedules[1].Warnings())
	return comparison.WriteText(os.Stdout)
}

// secondRun is the first one, whose flags are given, with what --compare and --compare-flag change.
func (s sim) secondRun(given *pflag.FlagSet) (*simRun, error) {
	run := &simRun{fleetPath: cmp.Or(s.comparePath, s.first.fleetPath)}
	own := new(cobra.Command)
	run.addSchedulingFlags(own)
	var names []string
	own.Flags().VisitAll(func(flag *pflag.Flag) {
		names = append(names, flag.Name)
		_ = flag.Value.Set(given.Lookup(flag.Name).Value.String()) // The same kind of flag has taken that value.
	})
	for _, setting := range s.compareFlags {
		name, value, hasValue := strings.Cut(strings.TrimPrefix(setting, "--"), "=")
		flag := own.Flags().Lookup(name)
		if flag == nil {
			return nil, fmt.Errorf("--compare-flag: %w", notAmong(name, "a scheduling flag", names))
		}
		if !hasValue {
			value = flag.NoOptDefVal
		}
		if value == "" {
			return nil, fmt.Errorf("--compare-flag %s has no value; write %[1]s=VALUE", name)
		}
		if err := own.Flags().Set(name, value); err != nil {
			return nil, fmt.Errorf("--compare-flag: %w", err)
		}
	}
	return run, nil
}

// warnOfBoth prints once what holds for both runs.
func (s sim) warnOfBoth(first, second []string) {
	for _, warning := range first {
		warn("trace", s.tracePath+when(!slices.Contains(second, warning), ", run A"), warning)
	}
	for _, warning := range second {
		if !slices.Contains(first, warning) {
			warn("trace", s.tracePath+", run B", warning)
		}
	}
}
