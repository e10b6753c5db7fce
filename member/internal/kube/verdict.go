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

// This file reads what a pod's status says of its end. A kubelet that stops a pod reports the containers' exits first, and
// holds back the phase, the reason and the condition DisruptionTarget until all containers are gone. So an exit code is only
// a sign, and no verdict is final before the phase is.

// Why a container has ended.
const (
	reasonOutOfMemory = "OOMKilled"
	// After a reboot, containerd says the first of a container that was running. The kubelet says the second of one that it
	// cannot find.
	reasonUnknown       = "Unknown"
	reasonStatusUnknown = "ContainerStatusUnknown"
)

// reasonPodGC is that of a disruption by which Kubernetes fails the pods of a node that is deleted or out of service.
const reasonPodGC = "DeletionByPodGC"

// judge says how the pod ends, by its latest view. It returns nil while the pod may yet end in any way.
func (p *trackedPod) judge() *logv1.Outcome {
	disruption := p.view.condition(corev1.DisruptionTarget, corev1.ConditionTrue)
	switch {
	case p.wasTakenByItsNode() || p.wasEndedByDeletion() && disruption != nil:
		return p.outcome(logv1.Outcome_Evicted, "was evicted by Kubernetes: %s", cmp.Or(disruption.Message, disruption.Reason))
	case p.wasEndedByDeletion() && p.view.gated:
		// This agent may have deleted it itself, as a stray of an earlier run, while it prepared the piece anew.
		return p.outcome(logv1.Outcome_Lost, "was deleted before it was started")
	case p.wasEndedByDeletion():
		return p.outcome(logv1.Outcome_Evicted, "was deleted")
	case p.view.hasEnded():
		return p.judgeEnded()
	}
	return nil
}

// wasTakenByItsNode reports whether the kubelet has stopped the pod for the node's sake, or the node has been given up. Any
// other disruption stops a pod by deleting it, and is stamped on pods that have long ended too.
func (p *trackedPod) wasTakenByItsNode() bool {
	disruption := p.view.condition(corev1.DisruptionTarget, corev1.ConditionTrue)
	return disruption != nil && (disruption.Reason == corev1.PodReasonTerminationByKubelet || disruption.Reason == reasonPodGC)
}

// wasEndedByDeletion reports whether the pod is deleted, and had not ended by then.
func (p *trackedPod) wasEndedByDeletion() bool {
	return (p.removed || p.view.DeletionTimestamp != nil) && !p.endedBeforeDeletion
}

// endedBeforeDeletion reports whether a view shows that its pod has ended, and not because it was deleted.
//
// A deletion raises the pod's generation, and a kubelet's status says which generation it is of. Timestamps are the lesser
// evidence: they are of two clocks, and the kubelet deletes a pod once more when it has stopped it, with no grace period, which
// moves the deletion's timestamp past the exit.
func endedBeforeDeletion(view *podView) bool {
	observed := view.status.ObservedGeneration // It is 0 before Kubernetes 1.34.
	switch {
	case !view.hasEnded():
		return false
	case view.DeletionTimestamp == nil || view.exited || 0 < observed && observed < view.Generation:
		return true
	case view.deletionGrace > 0:
		return exitedWellBefore(view, view.DeletionTimestamp.Add(-view.deletionGrace))
	}
	return observed == 0 && exitedWellBefore(view, view.DeletionTimestamp.Add(-view.gracePeriod))
}

func exitedWellBefore(view *podView, moment time.Time) bool {
	const skew = 10 * time.Second
	exit := view.mainState().Terminated
	// A container that never ran is reported as terminated too, at no time.
	return exit != nil && !exit.FinishedAt.IsZero() && exit.FinishedAt.Add(skew).Before(moment)
}

// judgeEnded is for a pod that has ended, and not by a disruption or a deletion.
func (p *trackedPod) judgeEnded() *logv1.Outcome {
	status := p.view.status
	exit, prefix, isOfWorkdir := p.view.mainState().Terminated, "", false
	if !p.view.hasRun() {
		if name, failure := failedInitContainer(status); failure != nil {
			exit, prefix = failure, "has an init container, "+name+", that "
			isOfWorkdir = name == unpackContainer || name == helperContainer
		}
	}
	switch {
	case wasRejected(status) && p.view.hasRun(): // A kubelet that restarts admits its pods anew.
		return p.outcome(logv1.Outcome_Evicted, "was evicted by its kubelet: %s", status.Message)
	case status.Reason == "Evicted" && !wasRejected(status): // Without a disruption, it has passed its own limit on disk.
		return p.outcome(logv1.Outcome_PodFailed, "was evicted: %s", status.Message)
	case status.Phase == corev1.PodFailed && status.Reason != "" && !p.view.hasRun():
		outcome := p.outcome(logv1.Outcome_Refused, "was refused by the kubelet: %s: %s", status.Reason, status.Message)
		outcome.Node = p.Node
		return outcome
	case exit != nil && (exit.Reason == reasonUnknown || exit.Reason == reasonStatusUnknown):
		return p.outcome(logv1.Outcome_Lost, "was lost, as when its node restarts")
	case isOfWorkdir:
		return p.unpackOutcome(exit)
	case exit != nil && exit.ExitCode != 0:
		return p.exitOutcome(prefix, exit)
	case status.Reason != "": // The kubelet has stopped it, as at a deadline that a webhook has set.
		return p.outcome(logv1.Outcome_PodFailed, "was stopped by the kubelet: %s: %s", status.Reason, status.Message)
	case exit != nil || status.Phase == corev1.PodSucceeded:
		return &logv1.Outcome{Reason: logv1.Outcome_Completed}
	}
	return p.outcome(logv1.Outcome_PodFailed, "failed: %s", status.Message)
}

// failedInitContainer returns the init container that has kept the main one from starting, if one has. The search goes
// backward, since the sidecars that were stopped come before it. Those after it never ran, which the kubelet may call unknown.
func failedInitContainer(status *corev1.PodStatus) (name string, exit *corev1.ContainerStateTerminated) {
	for _, container := range slices.Backward(status.InitContainerStatuses) {
		if exit := container.State.Terminated; exit != nil && exit.ExitCode != 0 && exit.Reason != reasonStatusUnknown {
			return container.Name, exit
		}
	}
	return "", nil
}

// wasRejected has to read the kubelet's message. A node that is short of disk or memory rejects pods with the same reason as
// it evicts them with, and Kubernetes has no code that tells the two apart.
func wasRejected(status *corev1.PodStatus) bool {
	return strings.HasPrefix(status.Message, "Pod was rejected")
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
