//go:build kubernetes

package kubernetes

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/muster-sched/muster/test/internal/harness"
)

// A gang of two takes three calls to prepare, two to start, and five to remove.
const callsToStart, callsToRemove = 5, 5

func theAgentIsKilledAtEachStepOfAStart(t *testing.T, f *fleet) {
	killAtEachCall(t, f, 0, callsToStart)
}

func theAgentIsKilledAtEachStepOfARemoval(t *testing.T, f *fleet) {
	killAtEachCall(t, f, callsToStart, callsToStart+callsToRemove)
}

// killAtEachCall runs two gangs for each of some calls. The call arrives for the second, and does not for the first.
func killAtEachCall(t *testing.T, f *fleet, first, end int) {
	l := f.newLab(t)
	east := l.join(f.east)
	for step := 2 * first; step < 2*end; step++ {
		var calls atomic.Int32
		fatal, arrives := step/2, step%2 == 1
		process, name := east.process, fmt.Sprint("step", step)
		east.onChange(func(_ http.ResponseWriter, _ *http.Request, forward func()) {
			call := int(calls.Add(1)) - 1
			if call < fatal {
				forward()
				return
			}
			if call == fatal {
				if arrives {
					forward()
				}
				_ = process.Cmd.Process.Kill()
			}
			panic(http.ErrAbortHandler)
		})
		restart := func() {
			harness.Eventually(t, "the agent is killed", process.HasExited)
			east.onChange(nil)
			east.run()
		}

		l.Apply(job(name, polite+", count: 2", "gracePeriod: 2s"))
		if fatal < callsToStart {
			restart()
		}
		status := l.runs(name, 1)
		_, running := l.witness.count(status.GetId(), 0)
		require.Equal(t, 2, running, "no pod of an earlier attempt still runs")
		l.exit(status, 0)
		if fatal >= callsToStart {
			restart()
		}
		status = l.Await(name, succeeded)
		east.awaitEmpty()
		require.Subset(t, []string{"Lost", "Completed"}, reasons(status), "%v", status)
		require.LessOrEqual(t, status.GetAttempt(), int32(2))
	}
}

func aRetryJobStopsWhenItsAgentIsCutOff(t *testing.T, f *fleet) {
	l := f.newLab(t)
	west := l.join(f.west)
	l.Apply(job("retry", hold, "lostAfter: 15s, onClusterLost: retry"))
	attempt := l.runs("retry", 1).GetAttempt()
	require.NoError(t, l.broker.Cmd.Process.Signal(syscall.SIGSTOP))
	harness.Eventually(t, "the pod has stopped", func() bool { return west.pods()[0].Status.Phase == corev1.PodFailed })
	require.NoError(t, l.broker.Cmd.Process.Signal(syscall.SIGCONT))
	require.Contains(t, l.runs("retry", attempt+1).GetAttempts()[attempt-1].GetMessage(), "out of touch")
}

func aGateStaysOnceTheLeaseHasRunOut(t *testing.T, f *fleet) {
	const lostAfter = 10 * time.Second
	l := f.newLab(t)
	west := l.join(f.west)
	var tried, ungated atomic.Bool
	west.onChange(func(_ http.ResponseWriter, r *http.Request, forward func()) {
		if r.Method == http.MethodPatch {
			tried.Store(true)
			panic(http.ErrAbortHandler)
		}
		forward()
	})
	l.Apply(job("retry", hold, "onClusterLost: retry, lostAfter: "+lostAfter.String()))
	harness.Eventually(t, "the agent tries to lift the gate", tried.Load)
	require.NoError(t, l.broker.Cmd.Process.Signal(syscall.SIGSTOP))
	time.Sleep(lostAfter)
	west.onChange(func(_ http.ResponseWriter, r *http.Request, forward func()) {
		ungated.CompareAndSwap(false, r.Method == http.MethodPatch)
		forward()
	})
	harness.Eventually(t, "the pod is deleted", func() bool { return west.pods()[0].DeletionTimestamp != nil })
	require.False(t, ungated.Load(), "another attempt may be running by now")
	require.NoError(t, l.broker.Cmd.Process.Signal(syscall.SIGCONT))
}

func aPodThatIsMadeLateIsRemoved(t *testing.T, f *fleet) {
	l := f.newLab(t)
	west := l.join(f.west)
	// The first pod's call seems to fail, and lands while the agent removes the service, the last that it knows of.
	var late atomic.Pointer[[]byte]
	var landed atomic.Bool
	west.onChange(func(_ http.ResponseWriter, r *http.Request, forward func()) {
		switch {
		case r.Method == http.MethodPost:
			body, _ := io.ReadAll(r.Body)
			late.CompareAndSwap(nil, &body)
			panic(http.ErrAbortHandler)
		case strings.Contains(r.URL.Path, "/services/"):
			create := west.RESTClient().Post().Namespace(l.namespace).Resource("pods").SetHeader("Content-Type", runtime.ContentTypeProtobuf)
			landed.Store(create.Body(*late.Load()).Do(t.Context()).Error() == nil)
			time.Sleep(time.Second) // for the agent to see it
		}
		forward()
	})
	l.Apply(job("late", hold+", count: 2"))
	harness.Eventually(t, "the agent tries to make a pod", func() bool { return late.Load() != nil })
	p := new(corev1.Pod)
	require.NoError(t, runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), *late.Load(), p))
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Labels: p.Labels}, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
	service.Name = "muster-" + strings.ToLower(l.Status("late").GetId()) + "-1-0"
	_, err := west.Services(l.namespace).Create(t.Context(), service, metav1.CreateOptions{})
	require.NoError(t, err)
	l.Must("cancel", "late")
	west.awaitEmpty()
	require.True(t, landed.Load())
}

func errorsOfServersAndLogsPass(t *testing.T, f *fleet) {
	l := f.newLab(t)
	west := l.join(f.west)
	var changes, logs atomic.Int32
	var logsAreLost atomic.Bool
	west.hook.Store(new(hook(func(w http.ResponseWriter, r *http.Request, forward func()) {
		switch {
		case isForLog(r) && (logsAreLost.Load() || logs.Add(1) <= 2):
			fmt.Fprint(w, "unable to retrieve container logs for containerd://4c1e")
		case isChange(r) && changes.Add(1)%2 == 1:
			http.Error(w, "no healthy upstream", []int{http.StatusInternalServerError, http.StatusBadGateway}[changes.Load()/2%2])
		default:
			forward()
		}
	})))
	l.Apply(job("bumpy", script("echo one; echo two")))
	require.Equal(t, []string{"Completed"}, reasons(l.Await("bumpy", succeeded)))
	require.Equal(t, "one\ntwo\n", l.Must("logs", "bumpy"))

	logsAreLost.Store(true)
	l.Apply(job("unread", script("echo one")))
	l.Await("unread", succeeded)
	require.Regexp(t, `^\[muster: some output may be missing here.*\]\n$`, l.Must("logs", "unread"))
	west.awaitEmpty()
}
