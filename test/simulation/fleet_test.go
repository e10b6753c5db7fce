package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	gpu = "nvidia.com/gpu"
	// Only a pod with an overlay tolerates this taint.
	dedicated = "dedicated"
)

var (
	largeFleet    = feature("a fleet of 17 to 48 nodes")
	standbyAgent  = feature("a standby agent")
	clusterKeys   = feature("a cluster that joins with a key")
	otherBackends = feature("a process or Kubernetes cluster")
	ownAbilities  = feature("an agent with other abilities than its backend's name implies")

	nodeRemoved  = fault("a node goes, and comes back")
	nodeAdded    = fault("a node comes, and goes again")
	nodeShrinks  = fault("others' pods take part of a node")
	nodeNotReady = fault("a node is not ready")
	nodeChanges  = fault("a node gets a taint or another label")
)

type fleet struct {
	sites []*site
	hosts []*host
	// cpus and gpus are the fleet's when it is whole.
	cpus, gpus int
	// models are those that its GPUs may have, if any.
	models []string
}

// A site is a cluster as it really is, whatever the brokers know of it.
type site struct {
	doc *musterv1.Cluster
	// abilities are those of its agents, in this version.
	abilities ability.Set
	// broken has the nodes on which every pod fails at once, while the storm lasts.
	broken map[string]bool
	keyed  bool
	hosts  []*host
	// whole has its nodes without any fault, and nodes what there is now. One that has gone is nil there.
	whole, nodes map[string]*musterv1.Node
}

func quantities(cpus, gpus int) map[string]string {
	q := map[string]string{}
	if cpus > 0 {
		q["cpu"] = fmt.Sprint(cpus)
	}
	if gpus > 0 {
		q[gpu] = fmt.Sprint(gpus)
	}
	return q
}

func (w *world) drawFleet() {
	clusters, mostNodes := pick(w, 2, 2, 3, 3, 4), 3
	if w.draws(0.08, largeFleet) {
		w.after(storm, func() { w.reachIf(len(w.seen.Nodes) > 16, largeFleet) })
		clusters, mostNodes = pick(w, 4, 6), 8
	}
	hasGPUs := w.IntN(5) < 3
	if hasGPUs {
		w.models = w.drawModels()
	}
	for i := range clusters {
		s := w.drawSite(i)
		for n := range 1 + w.IntN(mostNodes) {
			node := w.drawNode(s, fmt.Sprint(s.doc.GetName(), "-", n), hasGPUs)
			s.whole[node.GetName()] = node
			w.cpus += amountOf(node.GetResources(), "cpu")
			w.gpus += amountOf(node.GetResources(), gpu)
		}
		s.nodes = maps.Clone(s.whole)
		w.sites = append(w.sites, s)
		w.addHost(s, "agent")
		if w.draws(0.25, standbyAgent) {
			w.addHost(s, "standby")
		}
		s.keyed = w.draws(0.3, clusterKeys)
		w.enrol(s, 0, false)
	}
}

func amountOf(quantities map[string]string, resource string) (n int) {
	_, _ = fmt.Sscan(quantities[resource], &n) // or it has none
	return n
}

// drawSite makes the first cluster able to run any pod.
func (w *world) drawSite(i int) *site {
	doc := &musterv1.Cluster{Name: fmt.Sprint("c", i), Backend: "simulated", Labels: map[string]string{"region": pick(w, "east", "east", "west")}}
	s := &site{doc: doc, whole: map[string]*musterv1.Node{}}
	if i > 0 && w.draws(0.3, otherBackends) {
		doc.Backend, doc.Network = pick(w, "process", "kubernetes"), pick(w, "", "default")
	}
	s.abilities = ability.Assumed(doc.GetBackend())
	if doc.GetBackend() != "kubernetes" {
		s.abilities |= ability.GraceCuts
	}
	s.abilities |= ability.AnyBackend | pick(w, ability.Workdirs|ability.Exec, ability.Workdirs|ability.Exec, ability.Workdirs, 0)
	if i > 0 && w.draws(0.2, ownAbilities) {
		s.abilities ^= pick(w, ability.Images, ability.HostCommands)
	}
	w.drawPodAbilities(s)
	return s
}

func (w *world) drawNode(s *site, name string, mayHaveGPUs bool) *musterv1.Node {
	node := &musterv1.Node{Name: name, Resources: quantities(pick(w, 4, 4, 8), 0), Labels: map[string]string{"zone": pick(w, "a", "b", "c"), "rack": pick(w, "r1", "r2")}}
	if mayHaveGPUs && w.IntN(2+len(w.models)) > 0 {
		node.Resources[gpu] = pick(w, "2", "4")
		if w.models != nil && w.IntN(8) > 0 {
			node.GpuModel = pick(w, w.models...)
		}
	}
	if s.doc.GetBackend() == "kubernetes" {
		node.PodSlots = new(pick[int32](w, 2, 110))
		if node.Resources[gpu] != "" {
			node.Taints = []*musterv1.Taint{{Key: gpu, Effect: "NoSchedule"}}
		}
	}
	return node
}

// stock returns all that a backend could say of its nodes.
func (s *site) stock() *busv1.Inventory {
	inventory := &busv1.Inventory{Cluster: s.doc}
	for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
		if node := s.nodes[name]; node != nil {
			inventory.Nodes = append(inventory.Nodes, node)
		} else {
			inventory.Removed = append(inventory.Removed, name)
		}
	}
	return inventory
}

// changeNode has a node differ for a while. The fault is reached once the log shows it.
func (w *world) changeNode(kind *topic) {
	s := pick(w, w.sites...)
	name := pick(w, slices.Sorted(maps.Keys(s.whole))...)
	node := proto.CloneOf(s.whole[name])
	switch kind {
	case nodeRemoved:
		node = nil
		for _, h := range s.hosts {
			h.evictFrom(name)
		}
	case nodeAdded:
		name += "-extra"
		node = w.drawNode(s, name, true)
	case nodeShrinks:
		node.Foreign = quantities(pick(w, 1, 3), 0)
	case nodeNotReady:
		node.Condition = "NotReady"
	case modelChanges:
		node.GpuModel = pick(w, "", "h100", "a100", "t4")
	case nodeChanges:
		if w.IntN(2) == 0 {
			node.Labels["zone"] = "moved"
		} else {
			node.Taints = append(node.Taints, &musterv1.Taint{Key: dedicated, Effect: "NoSchedule"})
		}
	}
	s.nodes[name] = node
	isNews := !w.logShows(s, name, node)
	w.after(w.outage(), func() {
		w.reachIf(isNews && w.logShows(s, name, node), kind)
		s.nodes[name] = s.whole[name]
	})
}

// logShows reports whether the brokers have a node as given, or with nil lack it.
func (w *world) logShows(s *site, name string, node *musterv1.Node) bool {
	for _, seen := range w.seen.Nodes {
		if seen.GetCluster() == s.doc.GetName() && seen.GetName() == name {
			seen = proto.CloneOf(seen)
			seen.Cluster, seen.Status = "", nil
			return proto.Equal(seen, node)
		}
	}
	return node == nil
}

// enrol gives a cluster's agents its key, if it has one, and starts them anew if that has changed.
func (w *world) enrol(s *site, delay time.Duration, rotate bool) {
	if !s.keyed {
		for _, h := range s.hosts {
			h.useKey("")
		}
		return
	}
	enrol := &logv1.Enrol{Cluster: s.doc.GetName(), Key: fmt.Sprintf("%x", w.Uint32()), Rotate: rotate}
	w.request(delay, &logv1.Command{Op: &logv1.Command_Enrol{Enrol: enrol}}, func(a *answer) {
		w.reachIf(rotate, keyRotated)
		for _, h := range s.hosts {
			w.later(w.outage()/2, func() { h.useKey(a.applied[0].GetId()) })
		}
	})
}
