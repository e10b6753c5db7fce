package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
	"github.com/muster-sched/muster/test/internal/record"
)

const (
	// The load's jobs are in two queues below the one that has its name.
	openLeaf    = ".open"
	limitedLeaf = ".limited"
	// limitedCPUs is the max of the limited queue, and the size of the largest job. So any two large jobs press against it.
	limitedCPUs = 4
	// limitedBacklog is how many jobs may wait in the limited queue before the load avoids it. More would press no harder,
	// and on a slow host they would take minutes to drain.
	limitedBacklog = 6

	// randomJobLabel marks the jobs that the load makes up, which must all succeed.
	randomJobLabel = "random"
)

// applyQueues makes the load's queues. They are protected, because a pod that is evicted just as it ends cannot tell
// whether its work will count. Such a queue must have a max, and theirs is out of reach.
func (l *Load) applyQueues() {
	l.cfg.Admin.Apply(
		fmt.Sprintf("{kind: Queue, name: %s, protected: true, max: {cpu: 1000000}}", l.cfg.Name),
		fmt.Sprintf("{kind: Queue, name: %s}", l.cfg.Name+openLeaf),
		fmt.Sprintf("{kind: Queue, name: %s, max: {cpu: %d}}", l.cfg.Name+limitedLeaf, limitedCPUs),
	)
}

// A Witness describes a job whose pods record their lives.
type Witness struct {
	// Name follows the load's name in the job's.
	Name string
	Pods int32
	// Each pod takes one of Resource, and runs for Duration.
	Resource string
	Duration time.Duration
	// OnClusterLost and ClusterSelector are the job's fields of those names.
	OnClusterLost   string
	ClusterSelector map[string]string
}

func (l *Load) job(w Witness) *musterv1.Job {
	return &musterv1.Job{
		Name:            l.jobName(w.Name),
		Queue:           l.cfg.Name + openLeaf,
		MaxClusters:     new(int32(3)),
		ClusterSelector: w.ClusterSelector,
		GracePeriod:     "500ms",
		OnClusterLost:   w.OnClusterLost,
		LostAfter:       "5s",
		PodSets: []*musterv1.PodSet{{
			Count:     &w.Pods,
			Resources: map[string]string{w.Resource: "1"},
			Command:   []string{"witness", w.Duration.String()},
			Env:       map[string]string{record.FileVariable: l.cfg.RecordsFile},
		}},
	}
}

func (l *Load) jobName(suffix string) string { return l.cfg.Name + "-" + suffix }

// Submit adds a job of the test's own, and returns its name. The job must finish, or be cancelled, for [Load.Judge] to end.
func (l *Load) Submit(w Witness) string {
	l.t.Helper()
	job := l.job(w)
	response, err := l.api.Apply(l.t.Context(), harness.Applying(job))
	require.NoError(l.t, err)
	l.observer.acknowledge(response.GetApplied()[0])
	return job.GetName()
}

// submitRandomJob submits a short gang, to either queue and with either policy for a lost cluster.
func (l *Load) submitRandomJob(ctx context.Context, api musterv1.AdminClient) {
	job := l.job(Witness{
		Name:          fmt.Sprint(l.submitted.Add(1)),
		Pods:          1 + rand.Int32N(limitedCPUs),
		Resource:      "cpu",
		Duration:      200 * time.Millisecond,
		OnClusterLost: pick("wait", "retry"),
	})
	job.Queue = l.pickQueue()
	job.Labels = map[string]string{randomJobLabel: "true"}
	request := harness.Applying(job)
	request.Rerun = true // So a request that took effect twice would make a second job.

	called := time.Now()
	response, err := api.Apply(ctx, request)
	l.history.write(job.GetName(), jobExists, called, err)
	if err == nil {
		l.observer.acknowledge(response.GetApplied()[0])
		l.acknowledged.Add(1)
	}
}

// submitSweep submits an array and a job that comes after it, unless the last such pair is still under way. Brokers that are being
// upgraded may not know arrays yet.
func (l *Load) submitSweep(ctx context.Context, api musterv1.AdminClient) {
	brokers, err := api.ListBrokers(ctx, new(musterv1.ListRequest))
	if err != nil || brokers.GetItems()[0].GetStatus().GetLevel() < level.Arrays {
		return
	}
	last, err := api.GetJob(ctx, &musterv1.GetJobRequest{Job: l.jobName(fmt.Sprint("summary", l.sweeps))})
	if status.Code(err) != codes.NotFound && !last.GetStatus().GetState().Finished() {
		return
	}
	l.sweeps++
	step := func(name string) *musterv1.Job {
		job := l.job(Witness{Name: fmt.Sprint(name, l.sweeps), Pods: 1, Resource: "cpu", Duration: 200 * time.Millisecond, OnClusterLost: pick("wait", "retry")})
		job.Labels, job.Priority = map[string]string{randomJobLabel: "true"}, 1
		return job
	}
	sweep, summary := step("sweep"), step("summary")
	sweep.Array, summary.After = &musterv1.Array{Count: new(int32(5)), Parallel: new(int32(2))}, []string{sweep.GetName()}
	response, _ := api.Apply(ctx, harness.Applying(sweep, summary)) // One that fails has acknowledged nothing.
	for _, applied := range response.GetApplied() {
		l.observer.acknowledge(applied)
	}
}

func (l *Load) pickQueue() string {
	open, limited := l.cfg.Name+openLeaf, l.cfg.Name+limitedLeaf
	if l.observer.waitingIn(limited) >= limitedBacklog {
		return open
	}
	return pick(open, limited)
}

func pick(choices ...string) string { return choices[rand.IntN(len(choices))] }
