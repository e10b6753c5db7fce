package main

import (
	"errors"
	"time"

	"github.com/spf13/pflag"

	"github.com/muster-sched/muster/internal/duration"
)

// durationVar is FlagSet.DurationVar for a flag that takes days too.
func durationVar(flags *pflag.FlagSet, to *time.Duration, name string, value time.Duration, usage string) {
	*to = value
	flags.Var((*durationValue)(to), name, usage)
	if value == 0 {
		flags.Lookup(name).DefValue = "0" // Help leaves that default out.
	}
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
