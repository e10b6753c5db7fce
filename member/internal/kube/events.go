package kube

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-sched/muster/proto/logv1"
)

// This file has the two things that a kubelet says only in a pod's events. The agent does without them if it may not list those.

// findEvent returns an event of a pod that meets a test, or nil.
func (a *api) findEvent(ctx context.Context, view *podView, test func(corev1.Event) bool) *corev1.Event {
	var list corev1.EventList
	_ = retry(ctx, isRefusal, func() error { // After a refusal the list is empty.
		request := a.client.Get().Namespace(view.Namespace).Resource(eventsResource)
		return a.call(ctx, request.Param("fieldSelector", "involvedObject.uid="+string(view.UID)), &list)
	})
	if i := slices.IndexFunc(list.Items, test); i >= 0 {
		return &list.Items[i]
	}
	return nil
}

// checkProbes fails the pods that exited 0 only because the kubelet told them to stop, when a probe or a hook had failed.
// Their status is that of a pod which has done its work.
func (w *worker) checkProbes(ctx context.Context) {
	for _, p := range w.podsWhere(func(p *trackedPod) bool { return p.hasSucceeded() && p.view.probed }) {
		view := w.viewOf(p)
		isKill := func(e corev1.Event) bool {
			return e.Reason == "Killing" && e.InvolvedObject.FieldPath == "spec.containers{"+view.mainContainer+"}"
		}
		if w.backend.api.findEvent(ctx, view, isKill) != nil {
			w.overrule(p, p.outcome(logv1.Outcome_PodFailed, "was stopped by the kubelet, since a probe or its postStart hook failed"))
		}
	}
}

// watchMounts refuses a pod that cannot start because the secret or the config map of a volume is missing. It looks once
// in each pull timeout, until all pods have their sandboxes or ctx ends.
func (w *worker) watchMounts(ctx context.Context) {
	isMissing := func(e corev1.Event) bool {
		return e.Reason == "FailedMount" && strings.HasSuffix(e.Message, "not found")
	}
	for sleep(ctx, w.backend.cfg.Settings.PullTimeout) == nil {
		waiting := w.podsWhere(func(p *trackedPod) bool { return p.verdict == nil && p.view != nil && !p.view.hasSandbox() })
		if len(waiting) == 0 {
			return
		}
		// The pods of a set have the same volumes.
		for _, p := range slices.CompactFunc(waiting, func(a, b *trackedPod) bool { return a.Set == b.Set }) {
			if event := w.backend.api.findEvent(ctx, w.viewOf(p), isMissing); event != nil {
				w.overrule(p, p.outcome(logv1.Outcome_Refused, "cannot start: %s", event.Message))
			}
		}
	}
}

// overrule gives a pod a final verdict that its status does not show.
func (w *worker) overrule(p *trackedPod, verdict *logv1.Outcome) {
	w.backend.mu.Lock()
	defer w.backend.mu.Unlock()
	p.verdict, p.isFinal = verdict, true
	w.wake.notify()
}
