package kube

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	agentLabel = "muster/agent"
	jobLabel   = "muster/job-id"
	// When the attempt was placed. After a restore from a backup, a name may come a second time, but this does not.
	placedLabel = "muster/placed"
	// What the ledger counts for the pod, in JSON.
	chargedAnnotation = "muster/charged"
	// The pod set's own container, which a webhook may have moved. kubectl reads this too.
	mainAnnotation = "kubectl.kubernetes.io/default-container"
	// Manifests of Indexed Jobs read this through the downward API.
	indexAnnotation = "batch.kubernetes.io/job-completion-index"
	gate            = "muster/start"
	finalizer       = "muster/result"
)

// A podKey tells apart the pods of one agent.
type podKey struct{ name, placed string }

func keyOf(o metav1.Object) podKey { return podKey{o.GetName(), o.GetLabels()[placedLabel]} }

func keyFor(piece *busv1.Piece, rank int32) podKey {
	return podKey{fmt.Sprintf("muster-%s-%d-%d", strings.ToLower(piece.GetJobId()), piece.GetAttempt(), rank), fmt.Sprint(piece.GetPlaced())}
}

func (r *run) labels() map[string]string {
	return map[string]string{agentLabel: r.Agent, jobLabel: r.piece.GetJobId(), placedLabel: r.members[0].key.placed}
}

// service gives the pods their names in DNS, from the moment that they have an address.
func (r *run) service() *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: r.members[0].key.name, Labels: r.labels()},
		Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, PublishNotReadyAddresses: true, Selector: r.labels()},
	}
}

// grace is never 0, with which Kubernetes would not wait for the containers to stop.
func (r *run) grace() *int64 {
	return new(max(1, int64((time.Duration(r.piece.GetGraceNanos())+time.Second-1)/time.Second)))
}

func (r *run) template(m *member) *corev1.Pod {
	set := m.Set
	spec := podspec.Merge(&musterv1.PodSet{Image: set.GetImage(), Command: set.GetCommand(), Env: set.GetEnv(), Resources: set.GetResources(), Kubernetes: set.GetKubernetes()})
	charged, _ := json.Marshal(podspec.Requests(spec)) // it holds only text

	// Setting nodeName would skip the scheduler's checks, and volumes that wait for their first consumer.
	pin := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{m.Node}}
	spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{pin}}},
	}}}
	spec.SchedulingGates, spec.PriorityClassName = []corev1.PodSchedulingGate{{Name: gate}}, r.PriorityClass
	spec.RestartPolicy, spec.TerminationGracePeriodSeconds, spec.AutomountServiceAccountToken = corev1.RestartPolicyNever, r.grace(), new(false)
	// The job's onClusterLost decides about a dead node, not Kubernetes' five minutes.
	spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute})
	switch main := &spec.Containers[0]; r.link {
	case byHost:
		if spec.HostNetwork, spec.DNSPolicy = true, corev1.DNSClusterFirstWithHostNet; m.Index == 0 {
			main.Ports = append(main.Ports, corev1.ContainerPort{ContainerPort: m.port, HostPort: m.port})
		}
	case byName:
		spec.Hostname, spec.Subdomain = m.key.name, r.members[0].key.name
	case alone:
	}
	for _, c := range podspec.Containers(spec) {
		c.Env = environment(m.Pod, r.piece, c)
	}
	return &corev1.Pod{Spec: *spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: r.namespace, Name: m.key.name, Labels: r.labels(), Finalizers: []string{finalizer},
		Annotations: map[string]string{
			"muster/job": r.piece.GetJobName(), "muster/queue": r.piece.GetQueue(), chargedAnnotation: string(charged), mainAnnotation: spec.Containers[0].Name,
			indexAnnotation: fmt.Sprint(m.Index),
		},
	}}
}

// environment puts Muster's variables before a container's own. A pod's variables cannot change, and its peers' addresses
// are not known yet, so those come from annotations that are set when the gate is lifted.
func environment(p pod.Pod, piece *busv1.Piece, c *corev1.Container) (env []corev1.EnvVar) {
	for _, variable := range p.Identity(piece) {
		name, value, _ := strings.Cut(variable, "=")
		env = append(env, corev1.EnvVar{Name: name, Value: value})
	}
	for _, variable := range p.Addresses(piece) {
		name, _, _ := strings.Cut(variable, "=")
		from := &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + annotation(name) + "']"}
		env = append(env, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: from}})
	}
	if !asksForGPUs(c) { // many images set it to "all"
		env = append(env, corev1.EnvVar{Name: podspec.VisibleDevices, Value: "void"})
	}
	env = slices.DeleteFunc(env, func(ours corev1.EnvVar) bool {
		return slices.ContainsFunc(c.Env, func(own corev1.EnvVar) bool { return own.Name == ours.Name })
	})
	return append(env, c.Env...)
}

func asksForGPUs(c *corev1.Container) bool {
	for name, amount := range c.Resources.Requests {
		if strings.HasPrefix(string(name), "nvidia.com/") && !amount.IsZero() {
			return true
		}
	}
	return false
}

func annotation(variable string) string { return "muster/" + variable }

// addresses returns the annotations that tell a pod where its peers are.
func addresses(p pod.Pod, started *busv1.Piece) patch {
	annotations := patch{}
	for _, variable := range p.Addresses(started) {
		name, value, _ := strings.Cut(variable, "=")
		annotations[annotation(name)] = value
	}
	return annotations
}
