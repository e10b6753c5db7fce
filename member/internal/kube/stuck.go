package kube

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-sched/muster/proto/logv1"
)

const imagePullBackOff = "ImagePullBackOff"

// stuckReasons are the reasons for a container to wait with which the kubelet keeps a pod pending for ever.
var stuckReasons = []string{
	"ErrImagePull",
	imagePullBackOff,
	"InvalidImageName",
	"ErrImageNeverPull",
	"ImageInspectError",
	"RegistryUnavailable",
	"SignatureValidationFailed",
	"CreateContainerConfigError",
	"CreateContainerError",
}

// updateStuck keeps track of what keeps the pod from starting, and since when.
func (p *trackedPod) updateStuck() {
	obstacle, backsOff := p.findObstacle()
	if obstacle.GetReason() != p.stuck.GetReason() {
		p.stuck = obstacle
		p.stuckSince = time.Now()
		return
	}
	// The kubelet's first message says why a pull fails. Later ones may say only that it backs off, so the first is kept.
	if !backsOff {
		p.stuck = obstacle
	}
}

// findObstacle returns what would become of the pod if it stayed as it is, or nil if nothing keeps it from starting. It
// also reports whether the kubelet is only waiting to pull an image again.
func (p *trackedPod) findObstacle() (obstacle *logv1.Outcome, backsOff bool) {
	unscheduled := p.view.condition(corev1.PodScheduled, corev1.ConditionFalse)
	if unscheduled != nil && unscheduled.Reason == corev1.PodReasonUnschedulable {
		return p.outcome(logv1.Outcome_Refused, "cannot be scheduled: %s", unscheduled.Message), false
	}
	if p.hasRun() {
		return nil, false
	}
	for _, container := range slices.Concat(p.view.status.InitContainerStatuses, p.view.status.ContainerStatuses) {
		waiting := container.State.Waiting
		if waiting != nil && slices.Contains(stuckReasons, waiting.Reason) {
			obstacle = p.outcome(logv1.Outcome_PodFailed, "cannot start container %s: %s: %s",
				container.Name, waiting.Reason, waiting.Message)
			return obstacle, waiting.Reason == imagePullBackOff
		}
	}
	return nil, false
}

// stuckOutcome returns the outcome of a pod that has been stuck for too long, or nil. Kubernetes' scheduler gets less time
// than a pull, since it usually lacks only the news that another pod has left.
func (p *trackedPod) stuckOutcome(pullTimeout time.Duration) *logv1.Outcome {
	timeout := pullTimeout
	cannotBeScheduled := p.stuck.GetReason() == logv1.Outcome_Refused
	if cannotBeScheduled {
		timeout /= 4
	}
	if time.Since(p.stuckSince) < timeout {
		return nil
	}
	return p.stuck
}
