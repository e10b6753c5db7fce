package member

import (
	"context"
	"time"

	"github.com/muster-sched/muster/member/internal/kube"
)

// Kubernetes says how to run pods in a Kubernetes cluster. Every field has a default.
type Kubernetes struct {
	// Kubeconfig is a file's path. The default is kubectl's file, or else the service account of the agent's own pod.
	Kubeconfig string
	// Namespace is where pods go, "muster-jobs" by default. Namespaces maps a queue to another namespace, for its
	// own pods and those of the queues below it.
	Namespace  string
	Namespaces map[string]string
	// Domain is the cluster's DNS domain, "cluster.local" by default.
	Domain string
	// HostNetwork puts the pods of a gang that is split over clusters on their nodes' network.
	HostNetwork bool
	// PriorityClass is the priority class of every pod. It should never preempt.
	PriorityClass string
	// PullTimeout is how long a pod's image may fail to be pulled, a minute by default.
	PullTimeout time.Duration
	// HelperImage is Muster's own image, which then unpacks workdirs. Without it, a job's image must have tar and gzip for that.
	HelperImage string
}

// Uninstall deletes the pods and services that any agent has made in the namespaces, and leaves no finalizer of Muster's
// behind. It returns the number of pods. Stop the agents first.
func (k Kubernetes) Uninstall(ctx context.Context) (int, error) {
	return kube.Uninstall(ctx, kube.Settings(k))
}
