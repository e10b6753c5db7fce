package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-sched/muster/internal/duration"
)

// durationVar is FlagSet.DurationVar for a flag that takes days too.
func durationVar(flags *pflag.FlagSet, to *time.Duration, name string, value time.Duration, usage string) {
	*to = value
	flags.Var((*durationValue)(to), name, usage)
}

// hideZeroDurations has help leave out a default of 0s, as pflag does only for its own type of duration.
func hideZeroDurations(root *cobra.Command) {
	printUsage := root.UsageFunc()
	root.SetUsageFunc(func(cmd *cobra.Command) error {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.DefValue == "0s" {
				flag.DefValue = "0"
			}
		})
		return printUsage(cmd)
	})
}

type durationValue time.Duration

func (d *durationValue) Set(text string) error {
	parsed, err := duration.Parse(text)
	if err != nil {
		return errors.New("it is not a duration; write one like 90s, 15m, 48h or 2d")
	}
	*d = durationValue(parsed)
	return nil
}

func (d *durationValue) String() string { return time.Duration(*d).String() }

func (*durationValue) Type() string { return "duration" }
