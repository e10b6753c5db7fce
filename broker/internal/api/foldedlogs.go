package api

import (
	"cmp"
	"context"
	"math"

	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/federation"
)

// An array keeps the attempts of only its latest tasks. The agents keep the output of all, so that of an earlier task is found by
// asking each of them.

// everyCluster returns a source for each, whose agent is empty if that is silent.
func everyCluster(view *federation.View) []source {
	clusters := []source{}
	for name, member := range view.Members() {
		clusters = append(clusters, source{cluster: name})
		if !member.Silent {
			clusters[len(clusters)-1].agent = member.Agent.GetId()
		}
	}
	return clusters
}

// copyFolded sends the output of the attempt that the request names, or else of the latest that has any.
func (t *tail) copyFolded(ctx context.Context) error {
	first := int32(1)
	if t.request.Attempt != nil {
		t.attempt, first = t.request.GetAttempt(), t.request.GetAttempt()
	}
	var unasked error
	for ; t.attempt >= first; t.attempt-- {
		var sources []source
		if sources, unasked = t.findPods(ctx); len(sources) > 0 {
			unreachable, err := t.copyAll(ctx, sources)
			return cmp.Or(err, unreachable)
		}
	}
	return cmp.Or(ctx.Err(), unasked)
}

// findPods returns those of the tail's attempt that have written anything, and the error of a cluster that could not be asked.
func (t *tail) findPods(ctx context.Context) (found []source, unasked error) {
	for _, pod := range t.folded {
		if pod.agent == "" {
			unasked = cause.OutputUnreachable.Err(cause.Args{"cluster": pod.cluster, "problem": "its agent is silent"})
			continue
		}
		for i := range int32(t.ranks) {
			pod.rank = t.request.GetRank() + i
			reply, err := t.fetch(ctx, pod, math.MaxInt64)
			if err != nil {
				unasked = cause.OutputUnreachable.Err(cause.Args{"cluster": pod.cluster, "problem": err})
				break
			}
			if reply.GetEnd() > 0 {
				found = append(found, pod)
			}
		}
	}
	return found, unasked
}
