package kube

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// The labels of pods and services.
const (
	agentLabel = "muster/agent"
	jobLabel   = "muster/job-id"
	// placedLabel says when the attempt was placed. After a restore from a backup a name may come a second time, but this
	// value does not.
	placedLabel = "muster/placed"
)

// The annotations of pods.
const (
	jobAnnotation   = "muster/job"
	queueAnnotation = "muster/queue"
	// chargedAnnotation holds what the brokers' ledger counts for the pod, in JSON.
	chargedAnnotation = "muster/charged"
	// exitedAnnotation says that the main container had exited 0 before the agent deleted the pod.
	exitedAnnotation = "muster/exited"
)

const (
	gate      = "muster/start"  // the scheduling gate that keeps a prepared pod from starting
	finalizer = "muster/result" // keeps a pod until the log has its result
)

// A podKey tells apart the pods of one agent.
type podKey struct{ name, placed string }

// keyOf returns the key of a pod or a service that exists.
func keyOf(o metav1.Object) podKey {
	return podKey{name: o.GetName(), placed: o.GetLabels()[placedLabel]}
}

// keyFor returns the key that a piece's pod is to have.
func keyFor(piece *busv1.Piece, rank int32) podKey {
	return podKey{
		name:   fmt.Sprintf("muster-%s-%d-%d", strings.ToLower(jobIDOf(piece)), piece.GetAttempt(), rank),
		placed: fmt.Sprint(piece.GetPlaced()),
	}
}

// jobIDOf returns the id of a piece's job for names and labels, in which Kubernetes allows no colon.
func jobIDOf(piece *busv1.Piece) string { return strings.ReplaceAll(piece.GetJobId(), ":", "-t") }

// completionIndex returns a pod's index as an Indexed Job has it. A task of one pod has its place in its array.
func (w *worker) completionIndex(p *trackedPod) string {
	if w.piece.GetTasks() > 0 && w.network == noPeers {
		return fmt.Sprint(w.piece.GetTask())
	}
	return fmt.Sprint(p.Index)
}

// labels returns the labels of the piece's pods and of its service.
func (w *worker) labels() map[string]string {
	return map[string]string{
		agentLabel:  w.backend.cfg.Agent,
		jobLabel:    jobIDOf(w.piece),
		placedLabel: w.serviceKey().placed,
	}
}

// headlessService returns a service that gives the pods with some labels their names in DNS, from the moment that they have
// an address. It has those labels itself.
func headlessService(namespace, name string, labels map[string]string) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels},
		Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, PublishNotReadyAddresses: true, Selector: labels},
	}
}

// graceSeconds returns the grace period, rounded up. It is never 0, with which Kubernetes would not wait for the
// containers to stop.
func (w *worker) graceSeconds() *int64 {
	seconds := int64((w.gracePeriod() + time.Second - 1) / time.Second)
	return new(max(1, seconds))
}

// podManifest returns a pod as it is to be created.
func (w *worker) podManifest(p *trackedPod) *corev1.Pod {
	set := &musterv1.PodSet{
		Image:      p.Set.GetImage(),
		Command:    p.Set.GetCommand(),
		Env:        p.Set.GetEnv(),
		Resources:  p.Set.GetResources(),
		Kubernetes: p.Set.GetKubernetes(),
	}
	overlay := podspec.OverlayOf(set)
	pod := &corev1.Pod{ObjectMeta: overlay.Metadata, Spec: *podspec.Merge(set)}
	pod.Labels = labels.Merge(p.Set.GetOptionalLabels(), pod.Labels)
	podspec.ApplyDefaults(pod, w.piece.GetDefaults())
	w.setMetadata(pod, p)
	pod.Spec.Affinity = pinTo(p.Node, overlay.NodeTerms())
	w.setSpec(&pod.Spec, p)
	return pod
}

// setMetadata names a merged pod, and adds Muster's labels and annotations to its own.
func (w *worker) setMetadata(pod *corev1.Pod, p *trackedPod) {
	pod.Namespace, pod.Name, pod.Finalizers = w.namespace, p.key.name, []string{finalizer}
	maps.Copy(pod.Labels, w.labels())
	pod.Labels[podspec.IndexKey] = w.completionIndex(p)
	if p.subdomain != "" {
		maps.Copy(pod.Labels, w.subdomainLabels(p.subdomain))
	}
	charged, _ := json.Marshal(podspec.Requests(&pod.Spec)) // A map of texts always encodes.
	maps.Copy(pod.Annotations, map[string]string{
		jobAnnotation:          w.piece.GetJobName(),
		queueAnnotation:        w.piece.GetQueue(),
		chargedAnnotation:      string(charged),
		podspec.MainAnnotation: pod.Spec.Containers[0].Name,
		podspec.IndexKey:       w.completionIndex(p),
	})
}

// setSpec fills in what Muster decides of a merged pod.
func (w *worker) setSpec(spec *corev1.PodSpec, p *trackedPod) {
	spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: gate}}
	spec.PriorityClassName = w.backend.cfg.Settings.PriorityClass
	spec.RestartPolicy = corev1.RestartPolicyNever
	spec.TerminationGracePeriodSeconds = w.graceSeconds()
	if !podspec.MountsToken(spec) {
		spec.AutomountServiceAccountToken = new(false)
	}
	// The job's onClusterLost decides about a dead node, not Kubernetes' five minutes.
	spec.Tolerations = append(spec.Tolerations, corev1.Toleration{
		Key:      corev1.TaintNodeUnreachable,
		Operator: corev1.TolerationOpExists,
		Effect:   corev1.TaintEffectNoExecute,
	})
	w.setNetwork(spec, p)
	for _, container := range podspec.Containers(spec) {
		container.Env = environment(p.Pod, w.piece, container)
	}
	w.setFolder(spec, p)
	if p.IsInteractive(w.piece) {
		setInteractive(&spec.Containers[0], w.piece.GetInteractive())
	}
}

// pinTo returns an affinity that allows only one node, and only while that meets one of the pod's own terms, if it has any. To
// set nodeName instead would skip the scheduler's checks, and would not bind volumes that wait for their first consumer.
func pinTo(node string, terms []corev1.NodeSelectorTerm) *corev1.Affinity {
	hasName := corev1.NodeSelectorRequirement{
		Key:      metav1.ObjectNameField,
		Operator: corev1.NodeSelectorOpIn,
		Values:   []string{node},
	}
	if len(terms) == 0 {
		terms = make([]corev1.NodeSelectorTerm, 1)
	}
	for i := range terms {
		terms[i].MatchFields = []corev1.NodeSelectorRequirement{hasName}
	}
	selector := &corev1.NodeSelector{NodeSelectorTerms: terms}
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: selector}}
}

// setNetwork adds to a pod's spec what lets its peers reach it.
func (w *worker) setNetwork(spec *corev1.PodSpec, p *trackedPod) {
	spec.Hostname, spec.Subdomain = w.dnsName(p)
	if w.network == hostNetwork {
		spec.HostNetwork = true
		spec.DNSPolicy = corev1.DNSClusterFirstWithHostNet
		if p.Index == 0 {
			main := &spec.Containers[0]
			main.Ports = append(main.Ports, corev1.ContainerPort{ContainerPort: p.port, HostPort: p.port})
		}
	}
}
