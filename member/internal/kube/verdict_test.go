package kube

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/logv1"
)

// test/kubernetes causes on real nodes what can be caused there. The statuses here are written in the order in which a kubelet
// reports them.

// A moment is a pod's metadata and status, as YAML's flow style has them between the braces.
type moment struct{ metadata, status string }

func (m moment) view(t *testing.T) *podView {
	p := new(corev1.Pod)
	require.NoError(t, yaml.UnmarshalStrict([]byte("{metadata: {"+m.metadata+"}, status: {"+m.status+"}}"), p))
	return &podView{
		ObjectMeta: p.ObjectMeta, node: "n", status: &p.Status, mainContainer: "main",
		gracePeriod: 30 * time.Second, deletionGrace: seconds(p.DeletionGracePeriodSeconds),
	}
}

func mainIs(state string) string { return "containerStatuses: [{name: main, state: {" + state + "}}]" }

func newTrackedPod() *trackedPod {
	return &trackedPod{Pod: pod.Pod{Node: "n"}, stopped: make(chan struct{})}
}

func TestHowAPodEnds(t *testing.T) {
	const (
		live      = "generation: 2"
		deleted   = "generation: 3, deletionTimestamp: 2026-01-01T00:01:00Z"
		ofLive    = "observedGeneration: 2, "
		ofDeleted = "observedGeneration: 3, "
		byKubelet = "conditions: [{type: DisruptionTarget, status: 'True', reason: TerminationByKubelet}], "
		byDrain   = "conditions: [{type: DisruptionTarget, status: 'True', reason: EvictionByEvictionAPI}], "
	)
	runs, exits0, killed := mainIs("running: {}"), mainIs("terminated: {exitCode: 0}"), mainIs("terminated: {exitCode: 137}")
	exitsAt := func(clock string) string {
		return mainIs("terminated: {exitCode: 0, finishedAt: 2026-01-01T" + clock + "Z}")
	}
	for name, c := range map[string]struct {
		moments []moment
		want    logv1.Outcome_Reason
	}{
		"it completes": {[]moment{{live, "phase: Running, " + exits0}, {live, "phase: Succeeded, " + exits0}}, logv1.Outcome_Completed},
		"its node shuts down, and it exits 0": {
			[]moment{{live, "phase: Running, " + exits0}, {live, byKubelet + "phase: Succeeded, reason: Terminated, " + exits0}}, logv1.Outcome_Evicted,
		},
		"its node is short of disk": {
			[]moment{{live, "phase: Running, " + killed}, {live, byKubelet + "phase: Failed, reason: Evicted, " + killed}}, logv1.Outcome_Evicted,
		},
		"it passes its own limit on disk, and exits 0": {
			[]moment{{live, "phase: Running, " + exits0}, {live, "phase: Failed, reason: Evicted, message: too much, " + exits0}}, logv1.Outcome_PodFailed,
		},
		"it passes a deadline, and exits 0": {
			[]moment{{live, "phase: Running, " + exits0}, {live, "phase: Failed, reason: DeadlineExceeded, " + exits0}}, logv1.Outcome_PodFailed,
		},
		"its node is given up": {
			[]moment{{live, "conditions: [{type: DisruptionTarget, status: 'True', reason: DeletionByPodGC}], phase: Failed, " + runs}}, logv1.Outcome_Evicted,
		},
		"a drain gives up on it, and it completes": {
			[]moment{{live, byDrain + "phase: Running, " + runs}, {live, byDrain + "phase: Succeeded, " + exits0}}, logv1.Outcome_Completed,
		},
		"it is deleted after its exit": {
			[]moment{{deleted, ofLive + "phase: Running, " + exits0}, {deleted, ofDeleted + "phase: Succeeded, " + exits0}}, logv1.Outcome_Completed,
		},
		"it is deleted, and exits 0":            {[]moment{{deleted, ofDeleted + "phase: Succeeded, " + exits0}}, logv1.Outcome_Evicted},
		"before 1.34, it is deleted much later": {[]moment{{deleted, "phase: Succeeded, " + exitsAt("00:00:00")}}, logv1.Outcome_Completed},
		"before 1.34, it is deleted about then": {[]moment{{deleted, "phase: Succeeded, " + exitsAt("00:00:58")}}, logv1.Outcome_Evicted},
		"before 1.34, it is deleted with a long grace period": {
			[]moment{{deleted + ", deletionGracePeriodSeconds: 60", "phase: Succeeded, " + exitsAt("00:00:01")}}, logv1.Outcome_Evicted,
		},
		"its proxy keeps it until it is drained": {
			[]moment{{deleted + ", deletionGracePeriodSeconds: 30", ofDeleted + "phase: Succeeded, " + exitsAt("00:00:00")}}, logv1.Outcome_Completed,
		},
		"it is deleted before its container has run": {
			[]moment{{deleted + ", deletionGracePeriodSeconds: 30", ofDeleted + "phase: Failed, " + mainIs("terminated: {exitCode: 137, reason: ContainerStatusUnknown}")}},
			logv1.Outcome_Evicted,
		},
		"the kubelet loses its container": {
			[]moment{{live, "phase: Failed, " + mainIs("terminated: {exitCode: 137, reason: ContainerStatusUnknown}")}}, logv1.Outcome_Lost,
		},
		"its node restarts during an init container": {
			[]moment{{live, "phase: Failed, initContainerStatuses: [{name: i, state: {terminated: {exitCode: 255, reason: Unknown}}}]"}}, logv1.Outcome_Lost,
		},
		"it exits 255 itself": {[]moment{{live, "phase: Failed, " + mainIs("terminated: {exitCode: 255, reason: Error}")}}, logv1.Outcome_PodFailed},
	} {
		t.Run(name, func(t *testing.T) {
			p := newTrackedPod()
			for _, m := range c.moments {
				require.False(t, p.hasSucceeded(), "no verdict is final before the phase is")
				p.update(m.view(t), false)
			}
			require.True(t, p.isFinal)
			require.Equal(t, c.want.String(), p.verdict.GetReason().String())
		})
	}
}

func TestAKubeletsRefusalNamesItsNode(t *testing.T) {
	for _, reason := range []string{"OutOfcpu", "UnexpectedAdmissionError", "TopologyAffinityError", "Evicted"} {
		p := newTrackedPod()
		p.update(moment{status: "phase: Failed, message: 'Pod was rejected: no', reason: " + reason}.view(t), false)
		require.Equal(t, logv1.Outcome_Refused, p.verdict.GetReason(), reason)
		require.Equal(t, "n", p.verdict.GetNode(), reason)
	}
}

func TestOnlyAPullThatFailsAgainIsGivenUp(t *testing.T) {
	p, began := newTrackedPod(), time.Unix(1e9, 0)
	for _, step := range []struct {
		seconds               time.Duration
		reason, message, want string
	}{
		{0, "ErrImagePull", "no such host", ""},
		{10, "ImagePullBackOff", "Back-off pulling image", ""},
		{30, "RegistryUnavailable", "not now", ""},
		{500, "RegistryUnavailable", "not now", ""}, // The next pull is under way.
		{501, "ErrImagePull", "no such tag", "no such tag"},
		{502, "ImagePullBackOff", "Back-off pulling image", "no such tag"},
	} {
		now := began.Add(step.seconds * time.Second)
		p.view = moment{status: mainIs("waiting: {reason: " + step.reason + ", message: " + step.message + "}")}.view(t)
		p.updateObstacle(now)
		outcome := p.obstacle.outcomeAt(now, time.Minute)
		require.Equal(t, step.want == "", outcome == nil, step)
		require.Contains(t, outcome.GetMessage(), step.want)
	}
}

func TestAPodThatCannotBeScheduledIsRefusedSooner(t *testing.T) {
	p, began := newTrackedPod(), time.Unix(1e9, 0)
	p.view = moment{status: "conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]"}.view(t)
	p.updateObstacle(began)
	require.Nil(t, p.obstacle.outcomeAt(began.Add(14*time.Second), time.Minute))
	require.Equal(t, logv1.Outcome_Refused, p.obstacle.outcomeAt(began.Add(15*time.Second), time.Minute).GetReason())
}

func TestAServerThatKeepsFailingRefusesInTheEnd(t *testing.T) {
	isFinal, webhookDown := isLasting(), apierrors.NewInternalError(errors.New("failed calling webhook"))
	for range maxServerErrors - 1 {
		require.False(t, isFinal(webhookDown))
		require.False(t, isFinal(apierrors.NewServiceUnavailable("restarting")))
	}
	require.True(t, isFinal(webhookDown))
}
