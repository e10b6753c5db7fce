package main

import (
	"context"
	"os"
	"time"

	"github.com/muster-sched/muster/cmd/muster/internal/replay"
	"github.com/muster-sched/muster/proto/musterv1"
)

// printTrace prints the jobs that have run, as a trace that `muster sim` reads.
func (q query) printTrace(ctx context.Context) error {
	// This needs no feature level: brokers that ignore it have no arrays.
	q.tasks = true
	jobs, err := fetch[*musterv1.Job](ctx, q.name, q.listJobs)
	if err != nil {
		return err
	}
	leftOut, err := replay.Export(os.Stdout, jobs, time.Now())
	for _, message := range leftOut {
		warn("the", "trace", message)
	}
	return err
}
