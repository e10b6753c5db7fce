package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/logv1"
)

// A member is one pod of a run, and what is known of it. The Backend's mutex guards all but the first fields.
type member struct {
	pod.Pod
	run  *run
	key  podKey
	port int32 // that its set's peers dial, if it is the first of the set

	view    *podView // nil until it is known to exist
	removed bool
	// verdict is the first sign of how it ends. Later ones may be only the result of that.
	verdict *logv1.Outcome
	// stuck is what would become of it if it stayed as it has been since stuckSince.
	stuck                 *logv1.Outcome
	stuckSince, deadSince time.Time
	// over is closed once its containers are known to have stopped.
	over    chan struct{}
	copying bool
}

func (m *member) see(p *podView, removed bool) {
	if m.view != nil && m.view.UID != p.UID {
		return
	}
	m.view, m.removed = p, m.removed || removed
	if m.verdict == nil {
		m.verdict = m.judge()
	}
	stuck := m.obstacle()
	if stuck.GetReason() != m.stuck.GetReason() {
		m.stuckSince = time.Now()
	}
	// The kubelet's first message says why a pull fails. Those that follow may say only that it backs off.
	if stuck.GetReason() != m.stuck.GetReason() || !strings.Contains(stuck.GetMessage(), "BackOff") {
		m.stuck = stuck
	}
	// A pod that is being deleted can no longer be bound.
	if m.removed || isOver(p.status) || p.DeletionTimestamp != nil && p.node == "" {
		m.end()
	}
	m.run.nudge()
}

func (m *member) isOver() bool {
	select {
	case <-m.over:
		return true
	default:
		return false
	}
}

func (m *member) end() {
	if !m.isOver() {
		close(m.over)
	}
}

func (m *member) state() corev1.ContainerState {
	for i := 0; m.view != nil && i < len(m.view.status.ContainerStatuses); i++ {
		if s := m.view.status.ContainerStatuses[i]; s.Name == m.view.main {
			return s.State
		}
	}
	return corev1.ContainerState{}
}

func (m *member) hasRun() bool { return m.state().Running != nil || m.state().Terminated != nil }

func (m *member) hasSucceeded() bool { return m.verdict.GetReason() == logv1.Outcome_Completed }

func (m *member) condition(kind corev1.PodConditionType, status corev1.ConditionStatus) *corev1.PodCondition {
	conditions := m.view.status.Conditions
	if i := slices.IndexFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == kind && c.Status == status }); i >= 0 {
		return &conditions[i]
	}
	return nil
}

// A message from the cluster is cut at this many characters, since it goes into the log.
const longestMessage = 1000

func (m *member) outcome(reason logv1.Outcome_Reason, format string, args ...any) *logv1.Outcome {
	what := strings.TrimRight(strings.ToValidUTF8(fmt.Sprintf(format, args...), ""), ": \n")
	return &logv1.Outcome{Reason: reason, Message: fmt.Sprintf("rank %d on %s/%s %.*s", m.Rank, m.run.piece.GetCluster(), m.Node, longestMessage, what)}
}

// judge returns nil while the pod may yet end in any way.
func (m *member) judge() *logv1.Outcome {
	p, exit := m.view, m.state().Terminated
	// A pod that had ended may be drained or collected later, and keeps its result. Kubernetes gives it no grace then.
	disruption, deleted := m.condition(corev1.DisruptionTarget, corev1.ConditionTrue), m.removed || p.DeletionTimestamp != nil
	ended := exit != nil || isOver(p.status)
	signalled := exit != nil && exit.Reason != "OOMKilled" && (exit.ExitCode == 128+9 || exit.ExitCode == 128+15)
	if grace := p.DeletionGracePeriodSeconds; grace != nil && *grace > 0 && p.DeletionTimestamp != nil {
		asked := p.DeletionTimestamp.Add(-time.Duration(*grace) * time.Second)
		signalled = signalled || exit == nil || !exit.FinishedAt.Time.Before(asked)
	}
	switch {
	case disruption != nil && (exit == nil || !exit.FinishedAt.Before(&disruption.LastTransitionTime)):
		return m.outcome(logv1.Outcome_Evicted, "was evicted by Kubernetes: %s", cmp.Or(disruption.Message, disruption.Reason))
	case deleted && p.gated: // as by this agent, which finds an earlier run's pod and removes it as it prepares the piece anew
		return m.outcome(logv1.Outcome_Lost, "was deleted before it was started")
	case deleted && (!ended || signalled):
		return m.outcome(logv1.Outcome_Evicted, "was deleted")
	case !ended:
		return nil
	// It has passed its own limit on disk. A node that is short of disk or memory rejects new pods with the same reason.
	case p.status.Reason == "Evicted" && !strings.HasPrefix(p.status.Message, "Pod was rejected"):
		return m.outcome(logv1.Outcome_PodFailed, "was evicted: %s", p.status.Message)
	case p.status.Reason != "" && p.status.Phase == corev1.PodFailed && (exit == nil || exit.Reason == "ContainerStatusUnknown"):
		return m.outcome(logv1.Outcome_Refused, "was refused by the kubelet: %s: %s", p.status.Reason, p.status.Message)
	case exit != nil && exit.ExitCode == 0, exit == nil && p.status.Phase == corev1.PodSucceeded:
		return &logv1.Outcome{Reason: logv1.Outcome_Completed}
	case exit != nil:
		return m.exited("", exit)
	}
	for _, s := range slices.Backward(p.status.InitContainerStatuses) { // sidecars come before the one that failed
		if exit := s.State.Terminated; exit != nil && exit.ExitCode != 0 {
			return m.exited("has an init container, "+s.Name+", that ", exit)
		}
	}
	return m.outcome(logv1.Outcome_PodFailed, "failed: %s", p.status.Message)
}

func (m *member) exited(who string, exit *corev1.ContainerStateTerminated) *logv1.Outcome {
	how := fmt.Sprint("exited with code ", exit.ExitCode)
	if exit.Reason == "OOMKilled" {
		how = "ran out of memory, and was killed (OOMKilled)"
	}
	outcome := m.outcome(logv1.Outcome_PodFailed, "%s%s: %s", who, how, exit.Message)
	outcome.ExitCode = &exit.ExitCode
	return outcome
}

// The kubelet keeps a pod pending for ever with these reasons.
var hopeless = []string{
	"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed",
	"CreateContainerConfigError", "CreateContainerError",
}

func (m *member) obstacle() *logv1.Outcome {
	if c := m.condition(corev1.PodScheduled, corev1.ConditionFalse); c != nil && c.Reason == corev1.PodReasonUnschedulable {
		return m.outcome(logv1.Outcome_Refused, "cannot be scheduled: %s", c.Message)
	}
	for _, s := range slices.Concat(m.view.status.InitContainerStatuses, m.view.status.ContainerStatuses) {
		if waiting := s.State.Waiting; waiting != nil && slices.Contains(hopeless, waiting.Reason) && !m.hasRun() {
			return m.outcome(logv1.Outcome_PodFailed, "cannot start container %s: %s: %s", s.Name, waiting.Reason, waiting.Message)
		}
	}
	return nil
}

// overdue returns the outcome of a pod that has been stuck for too long, or nil. The scheduler gets less time than a pull,
// since it usually lacks only the news that another pod has left.
func (m *member) overdue() *logv1.Outcome {
	patience := m.run.PullTimeout
	if m.stuck.GetReason() == logv1.Outcome_Refused {
		patience /= 4
	}
	if time.Since(m.stuckSince) < patience {
		return nil
	}
	return m.stuck
}

// lost returns an outcome if the pod's node has been dead for its job's lostAfter and so much more, or else nil.
func (m *member) lost(more time.Duration) *logv1.Outcome {
	after := time.Duration(m.run.piece.GetLostAfterNanos())
	if n := m.run.node(m.Node); m.isOver() || n != nil && n.condition != unreachable {
		m.deadSince = time.Time{}
		return nil
	} else if m.deadSince.IsZero() {
		m.deadSince = time.Now()
	}
	if after == 0 || time.Since(m.deadSince) < after+more {
		return nil
	}
	return m.outcome(logv1.Outcome_ClusterLost, "was given up, since its node was not heard from for %v", after)
}
