// Package auth knows who calls: the holder of a token, or another broker.
package auth

import (
	"context"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Caller is a token that was let in. Its name owns what it submits.
type Caller struct{ *musterv1.Token }

// IsAdmin reports whether it may do everything.
func (c Caller) IsAdmin() bool { return c.GetRole() == federation.Admin }

// Has reports whether its role is a given one or a higher.
func (c Caller) Has(role string) bool {
	roles := []string{federation.Viewer, federation.Submitter, federation.Admin}
	return slices.Index(roles, c.GetRole()) >= slices.Index(roles, role)
}

// MayUse reports whether a queue is one of its own, or lies below one. A token that names none has all.
func (c Caller) MayUse(queue string) bool {
	includes := func(own string) bool { return queue == own || strings.HasPrefix(queue, own+".") }
	return len(c.GetQueues()) == 0 || slices.ContainsFunc(c.GetQueues(), includes)
}

// MaySee reports whether it may read a job's commands, environment and output.
func (c Caller) MaySee(job *musterv1.Job) bool {
	return c.IsAdmin() || job.GetStatus().GetOwner() == c.GetName()
}

// Redact takes from a job what the caller may not see.
func (c Caller) Redact(job *musterv1.Job) *musterv1.Job {
	if c.MaySee(job) {
		return job
	}
	for _, set := range job.GetPodSets() {
		set.Command = nil
		set.Env = nil
		set.Kubernetes = nil
		set.Chdir = ""
	}
	job.Workdir = ""
	if array := job.GetArray(); len(array.GetMatrix()) > 0 {
		tasks := job.GetStatus().GetTasks()
		array.Matrix, array.Count = nil, new(tasks.Total())
	}
	for _, attempt := range job.GetStatus().GetAttempts() {
		if mayQuoteCommand(attempt.GetReason()) {
			attempt.Message = ""
			attempt.Cause = nil
		}
	}
	// A job that has its latest attempt's reason has that attempt's message too.
	if mayQuoteCommand(job.GetStatus().GetReason()) {
		job.Status.Message = ""
	}
	return job
}

// mayQuoteCommand reports whether the message of a reason is what a cluster has said of a pod.
func mayQuoteCommand(reason string) bool {
	return reason == logv1.Outcome_PodFailed.String() || reason == logv1.Outcome_Refused.String()
}

type callerKey struct{}

// With returns a context for a caller's request.
func With(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// From returns the caller of a request.
func From(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}
