package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run [flags] -- COMMAND...", Short: "Run a command as a job, and stream its output",
		Long: "Run a command as a job, and stream its output. Sizes are per pod; with none given, a pod takes 1 CPU. " +
			"Ctrl-C cancels the job.\n" +
			"Exits with the job's code, or with 125 for an error of Muster's own.",
		Example: `  muster run -n 2 -- sh -c 'echo $RANK'
  muster run -q research -n 8 --min 4 --gpus 1 --max-clusters 2 -- torchrun train.py`,
	}
	set := &musterv1.PodSet{Resources: map[string]string{}}
	job := &musterv1.Job{PodSets: []*musterv1.PodSet{set}}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVarP(&job.Queue, "queue", "q", "default", "the `QUEUE` to wait in")
	set.Count = flags.Int32P("pods", "n", 1, "the number of `PODS`")
	least := flags.Int32("min", 0, "start with as few as `N` pods if no more fit (default: all)")
	flags.StringVar(&set.Image, "image", "", "the container `IMAGE`")
	job.MaxClusters = flags.Int32("max-clusters", 1, "split the pods over at most `N` clusters")
	sizes := map[string]string{"cpu": "cpu", "memory": "memory", "gpus": "nvidia.com/gpu"}
	flags.String("cpu", "", "`CORES`, such as 4 or 500m")
	flags.String("memory", "", "`BYTES`, such as 16Gi")
	flags.String("gpus", "", "`N` GPUs")

	cmd.RunE = online(func(ctx context.Context, api musterv1.AdminClient, command []string) error {
		set.Command = command
		if flags.Changed("min") {
			set.MinCount = least
		}
		for flag, resource := range sizes {
			if flags.Changed(flag) {
				set.Resources[resource] = flags.Lookup(flag).Value.String()
			}
		}
		if len(set.Resources) == 0 {
			set.Resources["cpu"] = "1"
		}
		return run(ctx, api, job)
	})
	return cmd
}

// flagNames puts a refusal of the job in terms of the flags that made it.
var flagNames = strings.NewReplacer(
	"podSets[0].resources.nvidia.com/gpu", "--gpus",
	"podSets[0].resources.", "--",
	"podSets[0].count", "-n",
	"podSets[0].minCount", "--min",
	"podSets[0].", "",
	"maxClusters", "--max-clusters",
	"queue", "-q",
)

// run submits a job, prints its output until it has ended, and returns its exit code.
func run(ctx context.Context, api musterv1.AdminClient, job *musterv1.Job) error {
	interrupted := interruptible(ctx)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // so that a closed pipe is an error, and the job is cancelled
	// The job is named here, so that it can be found even if no answer comes.
	job.Name = "job-" + strings.ToLower(rand.Text()[:12])
	id, err := submit(ctx, api, job)
	if err != nil {
		return err
	}
	note("job %s created", job.GetName())

	selector := &musterv1.JobSelector{Jobs: []string{id}}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	cancelJob := func() error {
		_, err := api.CancelJobs(ctx, &musterv1.CancelJobsRequest{Selector: selector})
		return err
	}
	context.AfterFunc(interrupted, func() {
		note("cancelling job %s; interrupt again to leave at once", job.GetName())
		if err := cancelJob(); err != nil {
			fail(fmt.Errorf("cannot cancel job %s: %s", job.GetName(), status.Convert(err).Message()))
		}
	})
	go narrate(ctx, api, id)

	// The job's result counts, even if some of its output is out of reach.
	outputErr := printLogs(ctx, api, &musterv1.LogsRequest{Job: id, Follow: true}, podCount(job) > 1)
	if errors.Is(outputErr, syscall.EPIPE) { // a command that ran here would end too
		return cmp.Or[error](cancelJob(), exitPipeClosed)
	}
	result, err := api.WaitJobs(ctx, &musterv1.WaitJobsRequest{Selector: selector})
	if err != nil {
		note("job %s may still be running", job.GetName())
		return cmp.Or(context.Cause(ctx), err)
	}
	if outputErr != nil {
		note("some output is missing: %s", status.Convert(outputErr).Message())
	}
	return exitLike(result, interrupted.Err() != nil)
}

// submit returns the id of the job that it has made.
func submit(ctx context.Context, api musterv1.AdminClient, job *musterv1.Job) (string, error) {
	doc := &musterv1.Document{Kind: &musterv1.Document_Job{Job: job}}
	response, err := api.Apply(ctx, &musterv1.ApplyRequest{Documents: []*musterv1.Document{doc}})
	if refusal := musterv1.AsRefusal(err); refusal != nil {
		refusal.Field = flagNames.Replace(refusal.GetField())
		return "", refusal
	}
	if client.InDoubt(err) {
		note("job %s may yet run; once the brokers serve, look with `muster get job %[1]s`", job.GetName())
	}
	if err != nil {
		return "", err
	}
	return response.GetApplied()[0].GetId(), nil
}

// exitLike returns the exit code for the end of one job, or nil if that has succeeded.
func exitLike(result *musterv1.WaitJobsResponse, wasInterrupted bool) error {
	if result.GetSucceeded() > 0 {
		return nil
	}
	if len(result.GetUnsuccessful()) == 0 {
		return exitFailed // it was deleted before it could be described
	}
	job := result.GetUnsuccessful()[0]
	note("%s", describe(job))
	if wasInterrupted {
		return exitInterrupted
	}
	attempts := job.GetStatus().GetAttempts()
	if len(attempts) == 0 {
		return exitFailed
	}
	return cmp.Or(exitCode(attempts[len(attempts)-1].GetExitCode()), exitFailed)
}

// narrate says why a job waits, whenever the reason changes.
func narrate(ctx context.Context, api musterv1.AdminClient, id string) {
	told := ""
	for ctx.Err() == nil {
		time.Sleep(time.Second)
		job, err := getJob(ctx, api, id)
		if err != nil {
			continue // run reports any trouble that lasts
		}
		if s := job.GetStatus(); s.GetState() == musterv1.JobStatus_Pending && s.GetReason() != told {
			told = s.GetReason()
			note("%s", describe(job))
		}
	}
}
