package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/proto/musterv1"
)

func waitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "wait JOB...", Short: "Wait until jobs have finished", Args: takes(0, math.MaxInt),
		Long: "Wait until jobs have finished. Exits with 0 if all succeeded, 1 if not, 124 on time-out, " +
			"and 125 for any other error.",
		Example: `  muster wait train
  muster wait -l sweep=lr --timeout 2h`,
	}
	selected := selectionFlags(cmd)
	timeout := new(time.Duration)
	durationVar(cmd.Flags(), timeout, "timeout", 0, "give up after this long (default: never)")
	cmd.RunE = online(func(ctx context.Context, api musterv1.AdminClient, jobs []string) error {
		selector, err := selected.nonEmpty(jobs)
		if err != nil {
			return err
		}
		if *timeout < 0 {
			return fmt.Errorf("--timeout %v is negative; give one like 10m", *timeout)
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		if *timeout > 0 {
			time.AfterFunc(*timeout, cancel) // a deadline could pass at the broker first, and come back as any error
		}

		erase := showProgress(ctx, func(ctx context.Context) string { return tally(ctx, api, selector) })
		result, err := api.WaitJobs(ctx, &musterv1.WaitJobsRequest{Selector: selector})
		erase()
		switch {
		case err != nil && ctx.Err() != nil:
			note("timed out after %v; the jobs go on", *timeout)
			return exitTimeout
		case err != nil:
			return err
		case result.GetSucceeded()+result.GetFailed()+result.GetCancelled() == 0:
			return errors.New("no job matches; `muster get jobs -o wide` shows their queues and labels")
		}
		for _, job := range result.GetUnsuccessful() {
			note("%s", describe(job))
		}
		fmt.Printf("%d succeeded, %d failed, %d cancelled\n", result.GetSucceeded(), result.GetFailed(), result.GetCancelled())
		if result.GetFailed()+result.GetCancelled() > 0 {
			return exitFailed
		}
		return nil
	})
	return cmd
}

// tally counts the jobs in each state. It reads one page of them, however many are selected.
func tally(ctx context.Context, api musterv1.AdminClient, selector *musterv1.JobSelector) string {
	page, _ := api.ListJobs(ctx, &musterv1.ListJobsRequest{Selector: selector}) // the wait itself reports trouble
	jobs := page.GetItems()
	if len(jobs) == 1 && page.GetNextPageToken() == "" {
		return describe(jobs[0])
	}
	counts := map[musterv1.JobStatus_State]int{}
	for _, job := range jobs {
		counts[job.GetStatus().GetState()]++
	}
	var parts []string
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[state], " ", strings.ToLower(state.String())))
	}
	text := cmp.Or(strings.Join(parts, ", "), "waiting")
	if page.GetNextPageToken() != "" {
		text += fmt.Sprintf(", of the first %d jobs", len(jobs))
	}
	return text
}

// describe gives a job's state, and the reason if there is one.
func describe(job *musterv1.Job) string {
	s := job.GetStatus()
	text := "job " + job.GetName() + ": " + strings.ToLower(s.GetState().String())
	if s.GetTasks() != nil && !s.GetState().Finished() {
		text += ", with " + progressOf(job) + " tasks finished"
	}
	if s.GetMessage() != "" {
		text += " (" + s.GetReason() + "): " + s.GetMessage()
	}
	return text
}
