package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/internal/document"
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
  muster run --workdir . -- python train.py
  muster run --gpus 1 -i -t -- bash
  muster run --gpus 8 --gpu-model h100,a100 -- python train.py
  muster run -q research -n 8 --min 4 --gpus 1 --max-clusters 2 -- torchrun train.py
  muster run --name sweep --array 500 --parallel 20 --time 2h --detach -- ./point.sh
  muster run --after sweep -e WANDB_API_KEY -- ./summarize.sh`,
	}
	cmd.Flags().SetInterspersed(false)
	described := jobFlags(cmd)
	detach := cmd.Flags().Bool("detach", false, "print the job's id, and do not wait for it")
	cmd.RunE = online(func(ctx context.Context, api musterv1.AdminClient, command []string) error {
		job, err := described.job(command)
		if err != nil {
			return err
		}
		if !*detach {
			return run(ctx, api, job, described.console)
		}
		if job.GetInteractive() != "" {
			return errors.New("an interactive job ends with its session, so it cannot be detached; run one that sleeps, and use `muster exec`")
		}
		if err := prepare(ctx, api, job); err != nil {
			return err
		}
		id, err := submit(ctx, api, job)
		if err != nil {
			return err
		}
		fmt.Println(id)
		if len(job.GetAfter()) > 0 {
			if made, _ := getJob(ctx, api, id); made.GetStatus().GetState() == musterv1.JobStatus_Cancelled { // The job is made, whatever this says.
				note("%s", describe(made))
			}
		}
		return nil
	})
	return cmd
}

// run submits a job, prints its output until it has ended, and returns its exit code.
func run(ctx context.Context, api musterv1.AdminClient, job *musterv1.Job, c *console) error {
	if err := prepare(ctx, api, job); err != nil { // Ctrl-C ends this at once.
		return err
	}
	interrupted := interruptible(ctx)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // so that a closed pipe is an error, and the job is cancelled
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
	job.Status = &musterv1.JobStatus{Id: id, Tasks: &musterv1.TaskCounts{Pending: job.GetArray().GetCount()}}
	var outputErr error
	switch {
	case job.GetInteractive() != "":
		if err := attach(ctx, api, id, c); errors.Is(err, syscall.EPIPE) {
			outputErr = err
		} else if err != nil && interrupted.Err() == nil && !endsByItself(ctx, api, id, err) {
			_ = cancelJob() // If that fails, its agent ends it.
			return fmt.Errorf("%s; an interactive job ends with its session", status.Convert(err).Message())
		}
	case job.GetArray().GetCount() > mostPrintedTasks:
		note("the output of so many tasks is not shown; `muster logs %s:0` has that of the first", job.GetName())
	default:
		outputErr = printOutput(ctx, api, job, &musterv1.LogsRequest{Job: id, Follow: true})
	}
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

// attach waits until an interactive job runs, and is its session. It returns nil if the job ends without one.
func attach(ctx context.Context, api musterv1.AdminClient, id string, c *console) error {
	const shortestPause, longestPause = 10 * time.Millisecond, time.Second
	for pause := shortestPause; ; pause = min(pause+pause/4, longestPause) {
		job, err := getJob(ctx, api, id)
		if err != nil || job.GetStatus().GetState().Finished() {
			return err
		}
		// Rank 0 waits only so long for its session, and may run long before the pods in other clusters do.
		isStartingSlowly := job.GetStatus().GetState() == musterv1.JobStatus_Starting && pause == longestPause && isSplit(job)
		if job.GetStatus().GetState() == musterv1.JobStatus_Running || isStartingSlowly {
			_, err := c.connect(ctx, api, &musterv1.Session{Job: id}) // The job's status has the exit code too.
			if err == nil || !isStartingSlowly {
				return err
			}
		}
		time.Sleep(pause)
	}
}

// endsByItself reports whether a session has failed because its job was ending, as it does when another rank fails. The pod's agent
// refuses a session a moment before the brokers hear why.
func endsByItself(ctx context.Context, api musterv1.AdminClient, id string, sessionErr error) bool {
	const patience, pause = 10 * time.Second, 50 * time.Millisecond
	if client.FindCause(sessionErr, "SessionFailed") == nil && client.FindCause(sessionErr, "JobNotRunning") == nil {
		return false
	}
	for began := time.Now(); time.Since(began) < patience; time.Sleep(pause) {
		job, err := getJob(ctx, api, id)
		if err != nil {
			return false
		}
		if s := job.GetStatus(); s.GetState() != musterv1.JobStatus_Running {
			return s.GetReason() != "Disconnected" // Then the session's own error says more.
		}
	}
	return false
}

func isSplit(job *musterv1.Job) bool {
	pods := job.GetStatus().GetPods()
	return slices.ContainsFunc(pods, func(p *musterv1.Pod) bool { return p.GetCluster() != pods[0].GetCluster() })
}

func documentsOf(job *musterv1.Job) []*musterv1.Document {
	return []*musterv1.Document{{Kind: &musterv1.Document_Job{Job: job}}}
}

// prepare makes sure that the brokers can take a job, and sends its workdir.
func prepare(ctx context.Context, api musterv1.AdminClient, job *musterv1.Job) error {
	if err := fitToBrokers(ctx, api, &document.File{Documents: documentsOf(job)}); err != nil {
		return err
	}
	return withFlag(workdirSender{api: api, base: "."}.send(ctx, documentsOf(job)))
}

// withFlag has a refusal name the flag that is at fault. It returns any other error as it is.
func withFlag(err error) error {
	if refusal := musterv1.AsRefusal(err); refusal != nil {
		refusal.Field = flagOf(refusal.GetField())
		return refusal
	}
	return err
}

// submit returns the id of the job that it has made.
func submit(ctx context.Context, api musterv1.AdminClient, job *musterv1.Job) (string, error) {
	response, err := api.Apply(ctx, &musterv1.ApplyRequest{Documents: documentsOf(job)})
	isTaken := client.FindCause(err, "JobDiffers") != nil || client.FindCause(err, "FinishedJobDiffers") != nil
	if isTaken || err == nil && response.GetApplied()[0].GetChange() != musterv1.Applied_Created {
		return "", fmt.Errorf("you have a job %q already; choose another --name, or first remove it with `muster delete job %[1]s`", job.GetName())
	}
	if client.InDoubt(err) {
		note("job %s may yet run; once the brokers serve, look with `muster get job %[1]s`", job.GetName())
	}
	if err != nil {
		return "", withFlag(err)
	}
	warn("job", job.GetName(), response.GetApplied()[0].GetWarning())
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
