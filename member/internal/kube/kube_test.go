package kube

import (
	"cmp"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

func TestWhatAPodsStatusMeans(t *testing.T) {
	const deleted = "deletionTimestamp: 2026-01-01T00:01:30Z, deletionGracePeriodSeconds: 30" // asked for at 00:01:00
	main := func(state string) string { return "containerStatuses: [{name: main, state: {" + state + "}}]" }
	for name, c := range map[string]struct {
		metadata, status string
		want             logv1.Outcome_Reason
	}{
		"no room":           {"", "phase: Failed, reason: OutOfcpu", logv1.Outcome_Refused},
		"a node's pressure": {"", "phase: Failed, reason: Evicted, message: 'Pod was rejected: DiskPressure'", logv1.Outcome_Refused},
		"its own disk":      {"", "phase: Failed, reason: Evicted, message: too much, " + main("terminated: {exitCode: 137}"), logv1.Outcome_PodFailed},
		"another's disk":    {"", "phase: Failed, reason: Evicted, conditions: [{type: DisruptionTarget, status: 'True'}]", logv1.Outcome_Evicted},
		"an init container": {"", "phase: Failed, initContainerStatuses: [{name: i, state: {terminated: {exitCode: 2}}}]", logv1.Outcome_PodFailed},
		"unschedulable":     {"", "conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]", logv1.Outcome_Refused},
		"no registry":       {"", main("waiting: {reason: RegistryUnavailable}"), logv1.Outcome_PodFailed},
		"done, and deleted": {deleted, "phase: Running, " + main("terminated: {exitCode: 0, finishedAt: 2026-01-01T00:00:59Z}"), logv1.Outcome_Completed},
		"deleted, and done": {deleted, "phase: Running, " + main("terminated: {exitCode: 0, finishedAt: 2026-01-01T00:01:00Z}"), logv1.Outcome_Evicted},
	} {
		p := new(corev1.Pod)
		require.NoError(t, yaml.UnmarshalStrict([]byte("{metadata: {"+c.metadata+"}, status: {"+c.status+"}}"), p))
		tracked := &trackedPod{stopped: make(chan struct{})}
		tracked.update(&podView{ObjectMeta: p.ObjectMeta, status: &p.Status, mainContainer: "main"}, false)
		require.Equal(t, c.want.String(), cmp.Or(tracked.verdict, tracked.stuck).GetReason().String(), name)
	}
}

func TestABackOffDoesNotHideWhyAPullFails(t *testing.T) {
	tracked := &trackedPod{stopped: make(chan struct{})}
	for _, step := range []struct{ reason, message, want string }{
		{"ErrImagePull", "no such host", "no such host"},
		{"ImagePullBackOff", "Back-off pulling image", "no such host"},
		{"ErrImagePull", "no tag BackOff", "no tag BackOff"},
	} {
		state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: step.reason, Message: step.message}}
		status := &corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "main", State: state}}}
		tracked.update(&podView{status: status, mainContainer: "main"}, false)
		require.Contains(t, tracked.stuck.GetMessage(), step.want)
	}
}

func TestALineThatABrokenStreamCutsIsCopiedWhole(t *testing.T) {
	const log = "2026-01-01T00:00:01Z one\n2026-01-01T00:00:02Z two\n2026-01-01T00:00:03Z no newline"
	for cut := range len(log) {
		store := pod.Store(t.TempDir())
		c := newCopier(store.Of(0, 0), 0)
		require.Error(t, c.copy(io.MultiReader(strings.NewReader(log[:cut]), iotest.ErrReader(io.ErrUnexpectedEOF))))
		require.NoError(t, c.copy(strings.NewReader(log)))
		c.output.Close()
		kept, err := store.Output(new(busv1.OutputRequest))
		require.NoError(t, err)
		require.Equal(t, "one\ntwo\nno newline", string(kept.GetData()), "cut at %d", cut)
	}
}

func TestBadSettings(t *testing.T) {
	for words, s := range map[string]Settings{
		"not a namespace":      {Namespaces: map[string]string{"research": "Lab"}},
		"not a cluster domain": {Domain: ".cluster.local"},
		"not a priority class": {PriorityClass: "High"},
		"is negative":          {PullTimeout: -time.Second},
	} {
		s.Kubeconfig = t.TempDir() + "/none"
		_, err := connect(s.withDefaults())
		require.ErrorContains(t, err, words)
	}
}
