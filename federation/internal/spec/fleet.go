package spec

import (
	"fmt"
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/fault"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/proto/musterv1"
)

// The backends that an agent may have.
const (
	Process    = state.DefaultBackend
	Kubernetes = "kubernetes"
	Simulated  = "simulated"
)

func (c *checker) cluster(cluster *musterv1.Cluster) {
	cluster.Status = nil
	c.name("name", cluster.Name, plainName)
	if cluster.Network != "" {
		c.name("network", cluster.Network, dotted)
	}
	c.labels("labels", cluster.Labels)
	if b := cluster.Backend; b != "" && b != Process && b != Kubernetes && b != Simulated {
		c.fail("backend", "%q is not supported; write %s, %s or %s", b, Process, Kubernetes, Simulated)
	} else if b == Kubernetes && len(cluster.Nodes) > 0 {
		c.fail("nodes", "are those that the Kubernetes cluster has; remove them")
	}
	var nodes int64
	for i, group := range cluster.Nodes {
		at := fmt.Sprintf("nodes[%d].", i)
		nodes += int64(c.count(at+"count", &group.Count, 1, MaxNodes))
		if nodes > MaxNodes {
			c.fail(at+"count", "the cluster has %d nodes, and the limit is %d; make it several clusters", nodes, MaxNodes)
		}
		amounts := c.quantities(at+"resources", group.Resources)
		if len(group.Resources) == 0 {
			c.fail(at+"resources", "is missing; say what each node offers, as in {cpu: 8}")
		}
		c.labels(at+"labels", group.Labels)
		if group.GpuModel != "" {
			c.model(at+"gpuModel", group.GpuModel)
		}
		if group.GpuModel != "" && !hasGPUs(amounts) {
			c.fail(at+"gpuModel", "names a model, but the nodes have no GPU; add some to resources, as in {%s: 8}", resource.GPU)
		}
	}
	if cluster.Kubernetes != nil {
		c.podPolicy(cluster.Kubernetes)
	}
	if proto.Size(cluster.Kubernetes) == 0 {
		cluster.Kubernetes = nil
	}
}

// A cluster's policy for pods has at most so many queues and names in its allowances. A search reads them for each node.
const maxAllowed = 1024

func (c *checker) podPolicy(policy *musterv1.PodPolicy) {
	size := 0
	for i, a := range policy.GetAllow() {
		for j, queue := range a.GetQueues() {
			c.name(fmt.Sprintf("kubernetes.allow[%d].queues[%d]", i, j), queue, path)
		}
		size += max(len(a.GetQueues()), 1) + len(a.GetServiceAccounts()) + len(a.GetAnnotations()) + len(a.GetLabels())
		size += len(a.GetRuntimeClasses()) + len(a.GetCapabilities()) + len(a.GetHostPaths())
	}
	if size > maxAllowed {
		c.fail("kubernetes.allow", "has %d queues and names, and the limit is %d; name the queues' parents, or end names in *", size, maxAllowed)
	}
	c.failAll("", podspec.CheckPolicy(policy))
	if proto.Size(policy.Defaults) == 0 {
		policy.Defaults = nil
	}
}

// Joining checks the document with which an agent joins. One that states its abilities may have a backend of any name.
func Joining(cluster *musterv1.Cluster, statesAbilities bool) *musterv1.Refusal {
	if !statesAbilities || cluster.Backend == "" {
		return fault.First(Document(&musterv1.Document{Kind: &musterv1.Document_Cluster{Cluster: cluster}}, level.First))
	}
	var c checker
	c.name("backend", cluster.Backend, plainName)
	c.cluster(&musterv1.Cluster{Name: cluster.Name, Labels: cluster.Labels, Network: cluster.Network})
	return c.first()
}

// Node checks a node that an agent reports, and rewrites it in canonical form.
func Node(node *musterv1.Node) *musterv1.Refusal {
	var c checker
	node.Status = nil
	c.name("name", node.Name, dotted)
	c.quantities("resources", node.Resources)
	c.quantities("foreign", node.Foreign)
	c.between("podSlots", node.GetPodSlots(), 0, math.MaxInt32)
	if node.GpuModel != "" {
		c.model("gpuModel", node.GpuModel)
	}
	return c.first()
}
