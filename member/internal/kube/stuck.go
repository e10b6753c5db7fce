package kube

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-sched/muster/proto/logv1"
)

// These are the reasons for a container to wait with which the kubelet keeps a pod pending for ever.
var (
	// It tries a pull again after each of these, and shows the same reason, or imagePullBackOff, while that is under way.
	pullFailures = []string{"ErrImagePull", "RegistryUnavailable", "SignatureValidationFailed"}
	// These hold for as long as they are shown.
	lastingFailures = []string{
		"InvalidImageName", "ErrImageNeverPull", "ImageInspectError", "CreateContainerConfigError", "CreateContainerError",
	}
)

const imagePullBackOff = "ImagePullBackOff"

// An obstacle is what keeps a pod from starting. The zero value is none.
type obstacle struct {
	// outcome is what becomes of the pod if the obstacle stays.
	outcome *logv1.Outcome
	reason  string // the scheduler's or the kubelet's latest
	since   time.Time
	// lastFailure is when a pull was last seen to have failed anew.
	lastFailure time.Time
}

// updateObstacle keeps track of what keeps the pod from starting, and since when.
func (p *trackedPod) updateObstacle(now time.Time) {
	outcome, reason := p.findObstacle()
	o := &p.obstacle
	if outcome.GetReason() != o.outcome.GetReason() {
		*o = obstacle{outcome: outcome, since: now}
	}
	if reason != o.reason && slices.Contains(pullFailures, reason) {
		o.lastFailure = now
	}
	// A failure's message says why. One of a back-off may not, so the earlier is kept.
	if reason != imagePullBackOff {
		o.outcome = outcome
	}
	o.reason = reason
}

// findObstacle returns what would become of the pod if it stayed as it is, and Kubernetes' reason; or nil.
func (p *trackedPod) findObstacle() (outcome *logv1.Outcome, reason string) {
	unscheduled := p.view.condition(corev1.PodScheduled, corev1.ConditionFalse)
	if unscheduled != nil && unscheduled.Reason == corev1.PodReasonUnschedulable {
		return p.outcome(logv1.Outcome_Refused, "cannot be scheduled: %s", unscheduled.Message), unscheduled.Reason
	}
	if p.view.hasRun() {
		return nil, ""
	}
	for _, container := range slices.Concat(p.view.status.InitContainerStatuses, p.view.status.ContainerStatuses) {
		waiting := container.State.Waiting
		if waiting != nil && (isOfPull(waiting.Reason) || slices.Contains(lastingFailures, waiting.Reason)) {
			outcome = p.outcome(logv1.Outcome_PodFailed, "cannot start container %s: %s: %s", container.Name, waiting.Reason, waiting.Message)
			return outcome, waiting.Reason
		}
	}
	return nil, ""
}

func isOfPull(reason string) bool {
	return reason == imagePullBackOff || slices.Contains(pullFailures, reason)
}

// outcomeAt returns the outcome of a pod that has been stuck for too long, or nil.
func (o obstacle) outcomeAt(now time.Time, pullTimeout time.Duration) *logv1.Outcome {
	lasted, timeout := now.Sub(o.since), pullTimeout
	if o.reason == corev1.PodReasonUnschedulable {
		timeout /= 4 // The scheduler usually lacks only the news that another pod has left.
	}
	if isOfPull(o.reason) {
		lasted = o.lastFailure.Sub(o.since) // The pull that is under way may be slow, and yet succeed.
	}
	if lasted < timeout {
		return nil
	}
	return o.outcome
}
