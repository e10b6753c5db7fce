package spec

import (
	"cmp"
	"fmt"

	"github.com/muster-sched/muster/proto/musterv1"
)

// The backends that an agent may have.
const (
	Process   = "process"
	Simulated = "simulated"
)

func (c *checker) cluster(cluster *musterv1.Cluster) {
	cluster.Status = nil
	cluster.Network = cmp.Or(cluster.Network, "default")
	c.name("name", cluster.Name, plainName)
	c.name("network", cluster.Network, dotted)
	c.labels("labels", cluster.Labels)
	if b := cluster.Backend; b != "" && b != Process && b != Simulated {
		c.fail("backend", "%q is not supported; write %s or %s", b, Process, Simulated)
	}
	var nodes int64
	for i, group := range cluster.Nodes {
		at := fmt.Sprintf("nodes[%d].", i)
		if nodes += int64(c.count(at+"count", &group.Count, 1, MaxNodes)); nodes > MaxNodes {
			c.fail(at+"count", "the cluster has %d nodes, and the limit is %d; make it several clusters", nodes, MaxNodes)
		}
		if len(c.quantities(at+"resources", group.Resources)) == 0 {
			c.fail(at+"resources", "is missing; say what each node offers, as in {cpu: 8}")
		}
		c.labels(at+"labels", group.Labels)
	}
}

// Node checks a node that an agent reports, and rewrites it in canonical form.
func Node(node *musterv1.Node) *musterv1.Refusal {
	var c checker
	node.Status = nil
	c.name("name", node.Name, dotted)
	c.labels("labels", node.Labels)
	c.quantities("resources", node.Resources)
	return c.fault
}
