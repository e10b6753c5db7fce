package main

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

func updateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "update JOB...", Short: "Change jobs' priority, time limit, queue or parallel", Args: takes(0, math.MaxInt),
		Example: `  muster update train --time 2d
  muster update sweep --parallel 50
  muster update -l project=vision --queue urgent --priority 10`,
	}
	selected := selectionFlagsWith(cmd, "in-queue")
	flags := cmd.Flags()
	priority := flags.Int32("priority", 0, "the new priority, `N`")
	timeLimit := flags.String("time", "", "the new time limit, a `DURATION` such as 2d, or 0 for none")
	queue := flags.String("queue", "", "the `QUEUE` to move to; only for a job that has no pods")
	parallel := flags.Int32("parallel", 0, "let an array run at most `N` tasks at once")
	cmd.RunE = changeJobs(selected, "updated", func(ctx context.Context, api musterv1.AdminClient, selector *musterv1.JobSelector) (*changed, error) {
		request := &musterv1.UpdateJobsRequest{
			Selector: selector, Priority: ifGiven(cmd, "priority", priority), TimeLimit: ifGiven(cmd, "time", timeLimit),
			Queue: ifGiven(cmd, "queue", queue), Parallel: ifGiven(cmd, "parallel", parallel),
		}
		if request.Priority == nil && request.TimeLimit == nil && request.Queue == nil && request.Parallel == nil {
			return nil, errors.New("nothing is to change; give --priority, --time, --queue or --parallel (-q only selects jobs)")
		}
		response, err := api.UpdateJobs(ctx, request)
		if refusal := musterv1.AsRefusal(err); refusal != nil {
			flagOfField := map[string]string{"timeLimit": "--time", "priority": "--priority", "queue": "--queue", "parallel": "--parallel"}
			refusal.Field = flagOfField[refusal.GetField()]
			return nil, refusal
		}
		return response, err
	})
	return cmd
}

// ifGiven returns the value of a flag that is on the command line, and otherwise nil.
func ifGiven[T any](cmd *cobra.Command, flag string, value *T) *T {
	if !cmd.Flags().Changed(flag) {
		return nil
	}
	return value
}

func suspendCommand() *cobra.Command {
	return plainChange(musterv1.AdminClient.SuspendJobs, "suspended", &cobra.Command{
		Use: "suspend JOB...", Short: "Have jobs give up their room, and wait",
		Long: "Have jobs give up their room, and wait until they are unsuspended. Their pods are stopped as for a preemption. " +
			"That costs no retry, and they keep their age.",
		Example: "  muster suspend train\n  muster suspend -q research",
	})
}

func unsuspendCommand() *cobra.Command {
	return plainChange(musterv1.AdminClient.UnsuspendJobs, "unsuspended", &cobra.Command{
		Use: "unsuspend JOB...", Short: "Let suspended jobs start again", Example: "  muster unsuspend train",
	})
}

func requeueCommand() *cobra.Command {
	return plainChange(musterv1.AdminClient.RequeueJobs, "requeued", &cobra.Command{
		Use: "requeue JOB...", Short: "Run finished jobs again; of an array, the tasks that did not succeed",
		Example: "  muster requeue sweep\n  muster requeue sweep:17\n  muster requeue prepare train",
	})
}

type changed = musterv1.ChangeJobsResponse

// A changeCall is one of the API's that take nothing but a selector.
type changeCall = func(musterv1.AdminClient, context.Context, *musterv1.ChangeJobsRequest, ...grpc.CallOption) (*changed, error)

func plainChange(call changeCall, done string, cmd *cobra.Command) *cobra.Command {
	cmd.Args = takes(0, math.MaxInt)
	cmd.RunE = changeJobs(selectionFlags(cmd), done, func(ctx context.Context, api musterv1.AdminClient, selector *musterv1.JobSelector) (*changed, error) {
		return call(api, ctx, &musterv1.ChangeJobsRequest{Selector: selector})
	})
	return cmd
}

// changeJobs makes a command's RunE. It prints done for each job that has changed.
func changeJobs(
	selected *selection, done string, change func(context.Context, musterv1.AdminClient, *musterv1.JobSelector) (*changed, error),
) func(*cobra.Command, []string) error {
	return online(func(ctx context.Context, api musterv1.AdminClient, jobs []string) error {
		selector, err := selected.nonEmpty(jobs)
		if err != nil {
			return err
		}
		if err := requireLevel(ctx, api, level.For(selected.cmd.CommandPath(), level.JobChanges)); err != nil {
			return err
		}
		response, err := change(ctx, api, selector)
		if err != nil {
			return err
		}
		for _, job := range response.GetApplied() {
			if job.GetChange() == musterv1.Applied_Unchanged {
				fmt.Println("job", job.GetName(), "unchanged")
			} else {
				fmt.Println("job", job.GetName(), done)
			}
		}
		if len(response.GetApplied()) == 0 && len(jobs) > 0 {
			return errors.New("none of the named jobs has that queue and those labels; -q and -l only select jobs")
		}
		if len(response.GetApplied()) == 0 {
			note("no job that can be %s matches", done)
		}
		return nil
	})
}
