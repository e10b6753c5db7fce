package kube

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-sched/muster/proto/logv1"
)

// createObjects creates the piece's pods, gated, and then the services that they need.
func (w *worker) createObjects(ctx context.Context) *logv1.Outcome {
	err := w.callForEachPod(ctx, func(p *trackedPod) error { return w.createPod(ctx, p) })
	if err == nil && w.network == serviceNetwork {
		err = w.callUnlessHalted(ctx, func() error { return w.createService(ctx) })
	}
	for _, p := range w.subdomains() {
		if err == nil {
			err = w.callUnlessHalted(ctx, func() error { return w.joinSubdomain(ctx, p) })
		}
	}
	return w.outcomeOfCalls(err)
}

func (w *worker) createPod(ctx context.Context, p *trackedPod) error {
	wanted, stored := w.podManifest(p), new(corev1.Pod)
	if err := w.backend.api.create(ctx, podsResource, wanted, stored); err != nil {
		return fmt.Errorf("pod %s: %w", p.key.name, err)
	}
	w.backend.mu.Lock()
	if p.view == nil { // A view that the informer has given may be later than this one.
		p.update(w.backend.viewPod(stored), false)
	}
	w.backend.mu.Unlock()
	if p.Set.GetKubernetes() == nil {
		return nil // Every version that works at all keeps what Muster itself writes.
	}
	return checkNothingDropped(&wanted.Spec, &stored.Spec)
}

func (w *worker) createService(ctx context.Context) error {
	if err := w.backend.api.create(ctx, servicesResource, headlessService(w.namespace, w.serviceKey().name, w.labels()), new(corev1.Service)); err != nil {
		return fmt.Errorf("service %s: %w", w.serviceKey().name, err)
	}
	return nil
}

// awaitStartOrder returns nil once the piece is told to start or the agent ends, or an outcome if the piece cannot start.
func (w *worker) awaitStartOrder(ctx context.Context) *logv1.Outcome {
	var outcome *logv1.Outcome
	w.poll(ctx, func() bool {
		outcome = w.checkForTrouble()
		return outcome != nil || w.started != nil
	})
	return outcome
}

// ungatePods makes the directory for the pods' output, and lets Kubernetes' scheduler bind them.
func (w *worker) ungatePods(ctx context.Context) *logv1.Outcome {
	if err := w.dir().Create(w.piece); err != nil {
		w.backend.cfg.Log.Warn("cannot keep a job's output", "job", w.piece.GetJobName(), "error", err)
	}
	err := w.callForEachPod(ctx, func(p *trackedPod) error { return w.ungatePod(ctx, p) })
	return w.outcomeOfCalls(err)
}

// ungatePod tells a pod where its peers are, and lifts its gate, in one patch.
func (w *worker) ungatePod(ctx context.Context, p *trackedPod) error {
	// Only the pod sets of the started piece have endpoints.
	startedPod := p.Pod
	startedPod.Set = w.started.GetPodSets()[w.setIndex(p)]
	metadata := patch{"annotations": addressAnnotations(startedPod, w.started)}
	spec := patch{"schedulingGates": []patch{{"$patch": "delete", "name": gate}}}
	err := w.backend.api.patchPod(ctx, w.viewOf(p), metadata, spec)
	if apierrors.IsNotFound(err) {
		return nil // The informer will tell of the pod's removal.
	}
	return err
}

// callForEachPod is callUnlessHalted for all pods at once. After the first refusal it begins no more calls.
func (w *worker) callForEachPod(ctx context.Context, call func(*trackedPod) error) error {
	group, untilRefused := errgroup.WithContext(ctx)
	group.SetLimit(maxCalls)
	for _, p := range w.pods {
		group.Go(func() error {
			return w.callUnlessHalted(untilRefused, func() error { return call(p) })
		})
	}
	return group.Wait()
}

// callUnlessHalted repeats a call through any outage, until it works or is refused. It gives up, with no error, once the
// piece is halted.
func (w *worker) callUnlessHalted(ctx context.Context, call func() error) error {
	return retry(ctx, isLasting(), func() error {
		w.backend.mu.Lock()
		w.checkLease()
		halted := w.halted != nil
		w.backend.mu.Unlock()
		if halted || ctx.Err() != nil {
			return nil
		}
		return call()
	})
}

// outcomeOfCalls returns why the pods must stop after some calls, or nil. Any other trouble goes before the calls' error.
func (w *worker) outcomeOfCalls(err error) *logv1.Outcome {
	w.backend.mu.Lock()
	defer w.backend.mu.Unlock()
	if outcome := w.checkForTrouble(); outcome != nil {
		return outcome
	}
	if err == nil {
		return nil
	}
	message := fmt.Sprintf("cluster %s refuses it: %.*s", w.piece.GetCluster(), longestMessage, err)
	return &logv1.Outcome{Reason: logv1.Outcome_Refused, Message: message}
}
