//go:build kubernetes

package kubernetes

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster-sched/muster/test/internal/harness"
)

func inParallel(t testing.TB, n int, call func(i int) error) {
	var g errgroup.Group
	g.SetLimit(32)
	for i := range n {
		g.Go(func() error { return call(i) })
	}
	require.NoError(t, g.Wait())
}

// populate adds nodes, and four pods of others on each.
func (k *agent) populate(nodes int) {
	config := rest.CopyConfig(k.config)
	config.ContentType = runtime.ContentTypeProtobuf
	client := typed.NewForConfigOrDie(config)
	inParallel(k.t, nodes, func(i int) error {
		n := newNode(fmt.Sprint("node-", i), "cpu=32 ephemeral-storage=500Gi")
		for j := range 12 {
			n.Labels[fmt.Sprint("example.com/feature-", j)] = fmt.Sprint("value-", i%(j+1))
		}
		_, err := client.Nodes().Create(k.t.Context(), n, metav1.CreateOptions{})
		return err
	})
	inParallel(k.t, 4*nodes, func(i int) error {
		c := corev1.Container{Name: "web", Image: "example/web:1", Resources: corev1.ResourceRequirements{Requests: quantities("cpu=500m memory=1Gi")}}
		for j := range 20 {
			c.Env = append(c.Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", j), Value: "a value of an ordinary length"})
		}
		p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("web-", i)}, Spec: corev1.PodSpec{NodeName: fmt.Sprint("node-", i%nodes), Containers: []corev1.Container{c}}}
		_, err := client.Pods("default").Create(k.t.Context(), p, metav1.CreateOptions{})
		return err
	})
}

func TestAnIdleAgentMakesNoCall(t *testing.T) {
	t.Parallel()
	u, _ := newBrokers(t)
	k := install(u)
	k.run()
	// It checks 13 rights that it needs and six for streams to pods, looks for old services, tries five lists, and has two pods tried.
	const calls = 13 + 6 + 1 + 5 + 2
	harness.Eventually(t, "the agent has settled", func() bool { return k.calls.Load() >= calls })
	k.populate(10)
	prints(u, "cpu=300,", "get", "clusters")
	require.EqualValues(t, calls, k.calls.Load())
}

// startRate times how long it takes until so many pods are past their gate. No scheduler runs, so they get no further.
func (k *agent) startRate(pods int, label string, start func()) float64 {
	watch, err := k.Pods(jobsNamespace).Watch(k.t.Context(), metav1.ListOptions{LabelSelector: label})
	require.NoError(k.t, err)
	defer watch.Stop()
	began, started := time.Now(), map[string]*corev1.Pod{}
	var starting sync.WaitGroup
	defer starting.Wait()
	starting.Go(start)
	for event := range watch.ResultChan() {
		if p, ok := event.Object.(*corev1.Pod); ok && len(p.Spec.SchedulingGates) == 0 {
			if started[p.Name] = p; len(started) == pods {
				break
			}
		}
	}
	require.Len(k.t, started, pods)
	return float64(pods) / time.Since(began).Seconds()
}

func BenchmarkKubernetes(b *testing.B) {
	const nodes, pods = 5000, 2000
	u, _ := newBrokers(b, "--start-timeout", "1h")
	k := install(u)
	k.populate(nodes)
	k.run("--pull-timeout", "1h")
	prints(u, " 5000 ", "get", "clusters")
	before := k.calls.Load()
	time.Sleep(30 * time.Second)
	idle := k.calls.Load() - before

	jobs := make([]string, pods)
	for i := range jobs {
		jobs[i] = job(fmt.Sprint("job", i), "resources: {cpu: 2}")
	}
	rate := k.startRate(pods, "muster/agent", func() { u.Apply(jobs...) })
	peak := k.process.Memory("VmHWM")

	// The bare loop makes the same two calls for a pod like the agent's, as the same account and through the same proxy.
	config, err := clientcmd.BuildConfigFromFlags("", k.kubeconfig)
	require.NoError(b, err)
	config.ContentType, config.QPS, config.WarningHandler = runtime.ContentTypeProtobuf, -1, rest.NoWarnings{}
	client, model := typed.NewForConfigOrDie(config).Pods(jobsNamespace), k.pods()[0]
	model.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "muster/start"}}
	bare := k.startRate(pods, "bare", func() {
		inParallel(b, pods, func(i int) error {
			meta := metav1.ObjectMeta{Name: fmt.Sprint("bare-", i), Labels: map[string]string{"bare": ""}, Annotations: model.Annotations, Finalizers: model.Finalizers}
			if _, err := client.Create(b.Context(), &corev1.Pod{ObjectMeta: meta, Spec: model.Spec}, metav1.CreateOptions{}); err != nil {
				return err
			}
			const ungate = `{"metadata": {"annotations": {"muster/MASTER_ADDR": "a"}}, "spec": {"schedulingGates": [{"$patch": "delete", "name": "muster/start"}]}}`
			_, err := client.Patch(b.Context(), meta.Name, types.StrategicMergePatchType, []byte(ungate), metav1.PatchOptions{})
			return err
		})
	})
	b.ReportMetric(float64(idle), "idle-calls")
	b.ReportMetric(peak, "peak-MiB")
	b.ReportMetric(rate, "pods/s")
	b.ReportMetric(bare, "bare-pods/s")
	require.True(b, idle == 0 && peak < 300 && rate >= 0.7*bare, "%d idle calls, %.0f MiB, and %.0f pods/s against %.0f", idle, peak, rate, bare)
}
