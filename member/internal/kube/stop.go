package kube

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-sched/muster/proto/logv1"
)

// stop deletes the pods that have not ended, and waits until they have or are given up. It returns the final outcome.
func (r *run) stop(ctx, copying context.Context, outcome *logv1.Outcome) *logv1.Outcome {
	if outcome.GetReason() != logv1.Outcome_Stopped {
		r.tell(ctx, r.piece.Report(logv1.Progress_Failing, outcome))
	}
	r.forAll(ctx, "stop", func(m *member, p *podView) (err error) {
		absent := p == nil
		if !absent && !m.isOver() {
			absent, err = r.api.delete(ctx, pods, p, r.grace())
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if absent {
			m.end()
		}
		return err
	})
	r.await(ctx, func() bool {
		r.copyOutput(copying)
		for _, m := range r.members {
			if lost := m.lost(time.Duration(r.piece.GetGraceNanos())); lost != nil {
				outcome = lost
				m.end()
			} else if !m.deadSince.IsZero() && outcome.GetReason() == logv1.Outcome_PodFailed {
				outcome = m.outcome(logv1.Outcome_Lost, "was cut off with its node")
			}
		}
		return r.all((*member).isOver)
	})
	return outcome
}

// forAll insists on a call for every pod. The view is nil for one that is not known to exist.
func (r *run) forAll(ctx context.Context, verb string, call func(*member, *podView) error) {
	var g errgroup.Group
	g.SetLimit(maxCalls)
	for _, m := range r.members {
		g.Go(func() error {
			r.insist(ctx, verb+" pod "+m.key.name, func() error { return call(m, r.viewOf(m)) })
			return nil
		})
	}
	_ = g.Wait()
}

// release removes all that the piece had, once the log has its result. One that was never started has none to wait for.
func (r *run) release(ctx context.Context) {
	if !r.await(ctx, func() bool { return r.started == nil || r.forgotten }) {
		return
	}
	discarded := map[*member]types.UID{}
	for _, m := range r.members {
		if p := r.viewOf(m); p != nil {
			discarded[m] = p.UID
		}
	}
	r.forAll(ctx, "remove", func(_ *member, p *podView) error {
		if p == nil {
			return nil
		}
		return r.api.discard(ctx, p)
	})
	if r.link != alone { // an earlier run of the agent may have linked them otherwise
		selector := fmt.Sprintf("%s=%s,%s=%s", agentLabel, r.Agent, jobLabel, r.piece.GetJobId())
		r.insist(ctx, "remove service "+r.members[0].key.name, func() error {
			return r.api.deleteServices(ctx, r.namespace, selector, func(key podKey) bool { return key != r.members[0].key })
		})
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.members {
		delete(r.Backend.members, m.key)
		// The member may have missed a pod: one that came late, or after another of its name.
		stored, _, _ := r.pods.GetStore().GetByKey(r.namespace + "/" + m.key.name) // a store in memory does not fail
		if p, ok := stored.(*podView); ok && keyOf(p) == m.key && p.UID != discarded[m] {
			r.dropStray(p)
		}
	}
	if r.runs[r.piece.GetJob()] == r {
		delete(r.runs, r.piece.GetJob())
	}
}
