package api

import (
	"context"
	"math"

	"github.com/muster-sched/muster/federation"
)

// An array keeps the attempts of only its latest tasks. The agents keep the output of all, so that of an earlier task is found by
// asking each of them.

func readyClusters(view *federation.View) []source {
	clusters := []source{}
	for name, member := range view.Members() {
		if !member.Silent {
			clusters = append(clusters, source{cluster: name, agent: member.Agent.GetId()})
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
	for ; t.attempt >= first; t.attempt-- {
		if sources := t.findPods(ctx); len(sources) > 0 {
			unreachable, err := t.copyAll(ctx, sources)
			if err != nil {
				return err
			}
			return unreachable
		}
	}
	return ctx.Err()
}

// findPods returns those of the tail's attempt that have written anything.
func (t *tail) findPods(ctx context.Context) (found []source) {
	for _, pod := range t.folded {
		for i := range int32(t.ranks) {
			pod.rank = t.request.GetRank() + i
			reply, err := t.fetch(ctx, pod, math.MaxInt64)
			if err != nil {
				break // Most likely the task did not run in this cluster at all.
			}
			if reply.GetEnd() > 0 {
				found = append(found, pod)
			}
		}
	}
	return found
}
