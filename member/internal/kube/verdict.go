package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-sched/muster/proto/logv1"
)

// What the kubelet reports of a container that has ended.
const (
	reasonOutOfMemory   = "OOMKilled"
	reasonStatusUnknown = "ContainerStatusUnknown"
	codeAfterSIGKILL    = 128 + 9
	codeAfterSIGTERM    = 128 + 15
)

// judge says how the pod ends, by its latest view. It returns nil while the pod may yet end in any way.
//
// A pod that has ended by itself keeps its result, even if it is drained or collected afterwards.
func (p *trackedPod) judge() *logv1.Outcome {
	exit := p.view.mainState().Terminated
	ended := exit != nil || hasFinalPhase(p.view.status)
	deleted := p.removed || p.view.DeletionTimestamp != nil

	disruption := p.view.condition(corev1.DisruptionTarget, corev1.ConditionTrue)
	if disruption != nil && !exitedBefore(exit, disruption.LastTransitionTime.Time) {
		why := cmp.Or(disruption.Message, disruption.Reason)
		return p.outcome(logv1.Outcome_Evicted, "was evicted by Kubernetes: %s", why)
	}
	if deleted && p.view.gated {
		// This agent may have deleted it itself, as a stray of an earlier run, while it prepared the piece anew.
		return p.outcome(logv1.Outcome_Lost, "was deleted before it was started")
	}
	if deleted && (!ended || deletionEndedIt(p.view, exit)) {
		return p.outcome(logv1.Outcome_Evicted, "was deleted")
	}
	if !ended {
		return nil
	}
	return p.judgeEnded(exit)
}

// exitedBefore reports whether a container is known to have ended before a moment. The exit may be nil.
func exitedBefore(exit *corev1.ContainerStateTerminated, moment time.Time) bool {
	return exit != nil && exit.FinishedAt.Time.Before(moment)
}

// deletionEndedIt reports whether a pod that is deleted and has ended did so because of its deletion.
func deletionEndedIt(view *podView, exit *corev1.ContainerStateTerminated) bool {
	if wasSignalled(exit) {
		return true
	}
	// Kubernetes gives no grace period to a pod that had ended before it was deleted.
	grace := view.DeletionGracePeriodSeconds
	if view.DeletionTimestamp == nil || grace == nil || *grace <= 0 {
		return false
	}
	// The timestamp is that of the grace period's end.
	deletedAt := view.DeletionTimestamp.Add(-time.Duration(*grace) * time.Second)
	return !exitedBefore(exit, deletedAt)
}

// wasSignalled reports whether a container was ended by one of the signals that a deletion sends. The exit may be nil.
func wasSignalled(exit *corev1.ContainerStateTerminated) bool {
	if exit == nil || exit.Reason == reasonOutOfMemory {
		return false
	}
	return exit.ExitCode == codeAfterSIGKILL || exit.ExitCode == codeAfterSIGTERM
}

// judgeEnded is for a pod that has ended, and not by a disruption or a deletion. The exit is that of its main container,
// and is nil if the kubelet has reported none.
func (p *trackedPod) judgeEnded(exit *corev1.ContainerStateTerminated) *logv1.Outcome {
	status := p.view.status
	switch {
	case passedOwnDiskLimit(status):
		return p.outcome(logv1.Outcome_PodFailed, "was evicted: %s", status.Message)
	case kubeletRefused(status, exit):
		return p.outcome(logv1.Outcome_Refused, "was refused by the kubelet: %s: %s", status.Reason, status.Message)
	case exit != nil && exit.ExitCode == 0:
		return &logv1.Outcome{Reason: logv1.Outcome_Completed}
	case exit != nil:
		return p.exitOutcome("", exit)
	case status.Phase == corev1.PodSucceeded:
		return &logv1.Outcome{Reason: logv1.Outcome_Completed}
	}
	// The search goes backward, since the sidecars that were stopped come before the init container that failed.
	for _, container := range slices.Backward(status.InitContainerStatuses) {
		if exit := container.State.Terminated; exit != nil && exit.ExitCode != 0 {
			return p.exitOutcome("has an init container, "+container.Name+", that ", exit)
		}
	}
	return p.outcome(logv1.Outcome_PodFailed, "failed: %s", status.Message)
}

// passedOwnDiskLimit has to read the kubelet's message. A node that is short of disk or memory rejects new pods with the
// same reason, and Kubernetes has no code that tells the two apart.
func passedOwnDiskLimit(status *corev1.PodStatus) bool {
	return status.Reason == "Evicted" && !strings.HasPrefix(status.Message, "Pod was rejected")
}

// kubeletRefused reports whether the kubelet failed a pod, for a reason of its own, without running the main container.
func kubeletRefused(status *corev1.PodStatus, exit *corev1.ContainerStateTerminated) bool {
	neverRan := exit == nil || exit.Reason == reasonStatusUnknown
	return status.Phase == corev1.PodFailed && status.Reason != "" && neverRan
}

// exitOutcome returns the outcome of a container that failed. The prefix names the container, unless it is the main one.
func (p *trackedPod) exitOutcome(prefix string, exit *corev1.ContainerStateTerminated) *logv1.Outcome {
	how := fmt.Sprint("exited with code ", exit.ExitCode)
	if exit.Reason == reasonOutOfMemory {
		how = "ran out of memory, and was killed (OOMKilled)"
	}
	outcome := p.outcome(logv1.Outcome_PodFailed, "%s%s: %s", prefix, how, exit.Message)
	outcome.ExitCode = &exit.ExitCode
	return outcome
}
