package kube

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-sched/muster/proto/logv1"
)

// stopPods deletes the pods that have not stopped, and waits until they have or are given up. It returns the outcome,
// which a dead node may have changed. It calls copyOutput, under the mutex, each time that it looks.
func (w *worker) stopPods(ctx context.Context, outcome *logv1.Outcome, copyOutput func()) *logv1.Outcome {
	if outcome.GetReason() != logv1.Outcome_Stopped {
		w.report(ctx, w.piece.Report(logv1.Progress_Failing, outcome))
	}
	for hasStopped := false; !hasStopped && ctx.Err() == nil; {
		grace := w.gracePeriod()
		w.retryForEachPod(ctx, "stop", func(p *trackedPod) error { return w.stopPod(ctx, p) })
		w.poll(ctx, func() bool {
			copyOutput()
			outcome = w.checkDeadNodes(outcome)
			hasStopped = w.allPods((*trackedPod).hasStopped)
			return hasStopped || w.gracePeriod() < grace // A second deletion shortens the first.
		})
	}
	return outcome
}

// stopPod deletes a pod, which its finalizer then keeps. A pod that does not exist counts as stopped.
func (w *worker) stopPod(ctx context.Context, p *trackedPod) error {
	if view := w.viewOf(p); view != nil {
		if p.hasStopped() {
			return nil
		}
		if err := w.noteExit(ctx, view); err != nil {
			return err
		}
		absent, err := w.backend.api.delete(ctx, podsResource, view, w.graceSeconds())
		if !absent {
			return err
		}
	}
	w.backend.mu.Lock()
	defer w.backend.mu.Unlock()
	p.markStopped()
	return nil
}

// noteExit marks a pod whose main container has exited 0 by itself, before the agent deletes it. Otherwise the agent's next
// run would take the deletion for the cause of that exit.
func (w *worker) noteExit(ctx context.Context, view *podView) error {
	exit := view.mainState().Terminated
	if exit == nil || exit.ExitCode != 0 || view.DeletionTimestamp != nil {
		return nil
	}
	err := w.backend.api.patchPod(ctx, view, patch{"annotations": patch{exitedAnnotation: "true"}}, patch{})
	if isRefusal(err) {
		return nil // The pod must be stopped all the same.
	}
	return err
}

// checkDeadNodes gives up the pods whose nodes have been dead for too long, their grace period included. It returns the
// piece's outcome in the light of that. The caller holds the mutex.
func (w *worker) checkDeadNodes(outcome *logv1.Outcome) *logv1.Outcome {
	for _, p := range w.pods {
		p.observeNode(w.backend.cachedNode(p.Node))
		if lost := p.lostOutcome(w.lostAfter(), w.gracePeriod()); lost != nil {
			outcome = lost
			p.markStopped()
		} else if p.isOnDeadNode() && outcome.GetReason() == logv1.Outcome_PodFailed {
			// Pods fail when a peer's node dies, so the failure is not held against the job.
			outcome = p.outcome(logv1.Outcome_Lost, "was cut off with its node")
		}
	}
	return outcome
}

// retryForEachPod repeats a call for every pod until it works. The verb is for the log.
func (w *worker) retryForEachPod(ctx context.Context, verb string, call func(*trackedPod) error) {
	var group errgroup.Group
	group.SetLimit(maxCalls)
	for _, p := range w.pods {
		group.Go(func() error {
			retryForever(ctx, w.backend.cfg.Log, verb+" pod "+p.key.name, func() error { return call(p) })
			return nil
		})
	}
	_ = group.Wait() // No goroutine returns an error.
}

// release removes all that the piece had, once the log has its result. A piece that was never started has no result to
// wait for.
func (w *worker) release(ctx context.Context) {
	w.backend.mu.Lock()
	w.gone = true
	w.backend.mu.Unlock()
	mayRemove := w.poll(ctx, func() bool { return w.started == nil || w.forgotten })
	if !mayRemove {
		return
	}
	removed := w.removePods(ctx)
	for _, p := range w.subdomains() {
		retryForever(ctx, w.backend.cfg.Log, "remove service "+p.subdomain, func() error { return w.leaveSubdomain(ctx, p.subdomain) })
	}
	// Even a piece on the host's network may have a service, from an earlier run of the agent with other settings.
	if w.network != noPeers {
		w.removeService(ctx)
	}
	w.unregister(removed)
}

// removePods removes the pods that are known to exist, and returns the UIDs of those that were known when it began.
func (w *worker) removePods(ctx context.Context) map[*trackedPod]types.UID {
	removed := map[*trackedPod]types.UID{}
	for _, p := range w.pods {
		if view := w.viewOf(p); view != nil {
			removed[p] = view.UID
		}
	}
	w.retryForEachPod(ctx, "remove", func(p *trackedPod) error {
		view := w.viewOf(p)
		if view == nil {
			return nil
		}
		return w.backend.api.removePod(ctx, view)
	})
	return removed
}

func (w *worker) removeService(ctx context.Context) {
	b := w.backend
	selector := fmt.Sprintf("%s=%s,%s=%s", agentLabel, b.cfg.Agent, jobLabel, jobIDOf(w.piece))
	isAnotherAttempts := func(service *corev1.Service) bool { return keyOf(service) != w.serviceKey() }
	retryForever(ctx, b.cfg.Log, "remove service "+w.serviceKey().name, func() error {
		return b.api.deleteServices(ctx, w.namespace, selector, isAnotherAttempts)
	})
}

// unregister takes the worker and its pods out of the Backend. It is given the UIDs of the pods that were removed.
func (w *worker) unregister(removed map[*trackedPod]types.UID) {
	b := w.backend
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range w.pods {
		delete(b.tracked, p.key)
		// The worker may have missed a pod: one that came late, or one that came after another of its name.
		view := b.cachedPod(w.namespace, p.key.name)
		if view != nil && keyOf(view) == p.key && view.UID != removed[p] {
			b.removeIfStray(view)
		}
	}
	// The job's next attempt may have a worker already.
	if b.workers[w.piece.GetJob()] == w {
		delete(b.workers, w.piece.GetJob())
	}
}
