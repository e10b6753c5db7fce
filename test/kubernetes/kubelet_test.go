//go:build kubernetes

package kubernetes

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

// A kubelet plays that part for all of a cluster's nodes. It runs nothing: a pod of Muster's runs from when it is bound
// until it is deleted or the test ends it, unless its image says otherwise.
type kubelet struct {
	*kube
	port int32

	mu sync.Mutex
	// started has each pod that was, and logs the lines of each by name.
	started []corev1.Pod
	logs    map[string][]string
}

func newKubelet(k *kube) *kubelet {
	l := &kubelet{kube: k, logs: map[string][]string{}}
	server := httptest.NewTLSServer(http.HandlerFunc(l.serveLog))
	l.port = int32(netip.MustParseAddrPort(server.Listener.Addr().String()).Port())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx := k.t.Context(); ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			if list, err := k.Pods("").List(ctx, metav1.ListOptions{LabelSelector: "muster/agent", FieldSelector: "spec.nodeName!="}); err == nil {
				for _, p := range list.Items {
					l.tend(ctx, &p)
				}
			}
		}
	})
	k.t.Cleanup(func() { running.Wait(); server.CloseClientConnections(); server.Close() })
	return l
}

func quantities(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for pair := range strings.FieldsSeq(text) {
		name, amount, _ := strings.Cut(pair, "=")
		list[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return list
}

func newNode(name, allocatable string, port int32) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: "not-" + name}}}
	n.Status = corev1.NodeStatus{
		Capacity: quantities("cpu=1000 pods=1000"), Allocatable: quantities("pods=110 memory=64Gi " + allocatable),
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}},
	}
	n.Status.DaemonEndpoints.KubeletEndpoint.Port = port
	return n
}

func (l *kubelet) addNode(name, allocatable string, taints ...corev1.Taint) {
	n := newNode(name, allocatable, l.port)
	n.Spec.Taints = taints
	_, err := l.Nodes().Create(l.t.Context(), n, metav1.CreateOptions{})
	require.NoError(l.t, err)
}

// setReady is the node controller's doing too. A node whose state is unknown tends no pods.
func (l *kubelet) setReady(name string, status corev1.ConditionStatus) {
	_, err := l.Nodes().PatchStatus(l.t.Context(), name, fmt.Appendf(nil, `{"status": {"conditions": [{"type": "Ready", "status": %q}]}}`, status))
	require.NoError(l.t, err)
}

// tend leaves a call that fails to the next turn.
func (l *kubelet) tend(ctx context.Context, p *corev1.Pod) {
	pending, over := p.Status.Phase == corev1.PodPending, p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
	if !pending && p.DeletionTimestamp == nil {
		return
	}
	if n, err := l.Nodes().Get(ctx, p.Spec.NodeName, metav1.GetOptions{}); err != nil || n.Status.Conditions[0].Status == corev1.ConditionUnknown {
		return
	}
	switch image := p.Spec.Containers[0].Image; {
	case over:
		l.mu.Lock()
		delete(l.logs, p.Name)
		l.mu.Unlock()
		_ = l.Pods(p.Namespace).Delete(ctx, p.Name, *metav1.NewDeleteOptions(0))
		return
	case p.DeletionTimestamp != nil && image == "polite":
		exited(p, 0, "Completed")
	case p.DeletionTimestamp != nil:
		exited(p, 143, "Error")
	case image == "missing":
		setState(p, corev1.PodPending, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "manifest unknown"}})
	case image == "slow":
		return
	default:
		setState(p, corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}})
		l.begin(p)
	}
	_, _ = l.Pods(p.Namespace).UpdateStatus(ctx, p, metav1.UpdateOptions{})
}

func (l *kubelet) begin(p *corev1.Pod) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.ContainsFunc(l.started, func(other corev1.Pod) bool { return other.UID == p.UID }) {
		l.started, l.logs[p.Name] = append(l.started, *p), []string{stamp("hello from rank " + variables(p)["RANK"])}
	}
}

func stamp(line string) string { return time.Now().UTC().Format(time.RFC3339Nano) + " " + line + "\n" }

func (l *kubelet) print(p *corev1.Pod, line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.logs[p.Name] = append(l.logs[p.Name], stamp(line))
}

// serveLog sends all that there is, and does not follow. To its reader, that is a stream that breaks again and again.
func (l *kubelet) serveLog(w http.ResponseWriter, r *http.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines, ok := l.logs[path.Base(path.Dir(r.URL.Path))]
	if !ok || r.URL.Query().Get("timestamps") != "true" {
		http.NotFound(w, r)
	}
	_, _ = w.Write([]byte(strings.Join(lines, "")))
}

func setState(p *corev1.Pod, phase corev1.PodPhase, state corev1.ContainerState) {
	p.Status.Phase, p.Status.ContainerStatuses = phase, []corev1.ContainerStatus{{Name: p.Spec.Containers[0].Name, State: state}}
}

func exited(p *corev1.Pod, code int32, reason string) {
	phase := corev1.PodFailed
	if code == 0 {
		phase = corev1.PodSucceeded
	}
	setState(p, phase, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, FinishedAt: metav1.Now()}})
}

func (l *kubelet) exit(code int32, reason string, pods ...*corev1.Pod) {
	l.t.Helper()
	for _, p := range pods {
		require.NoError(l.t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
			latest, err := l.Pods(p.Namespace).Get(l.t.Context(), p.Name, metav1.GetOptions{})
			if err == nil {
				exited(latest, code, reason)
				_, err = l.Pods(p.Namespace).UpdateStatus(l.t.Context(), latest, metav1.UpdateOptions{})
			}
			return err
		}))
	}
}

func (l *kubelet) succeed(pods ...*corev1.Pod) { l.exit(0, "Completed", pods...) }

// variables returns what a pod's main container would see.
func variables(p *corev1.Pod) map[string]string {
	env := map[string]string{}
	for _, v := range p.Spec.Containers[0].Env {
		if env[v.Name] = v.Value; v.ValueFrom != nil {
			env[v.Name] = p.Annotations[strings.Split(v.ValueFrom.FieldRef.FieldPath, "'")[1]]
		}
	}
	return env
}

// ran returns the pods of a job's attempt that were ever started, by rank. Attempt 0 stands for all.
func (l *kubelet) ran(job string, attempt int32) (pods []*corev1.Pod) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.started {
		if env := variables(&p); env["MUSTER_JOB"] == job && (attempt == 0 || env["MUSTER_ATTEMPT"] == fmt.Sprint(attempt)) {
			pods = append(pods, &p)
		}
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return pods
}
