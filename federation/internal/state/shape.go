package state

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/internal/ability"
	"github.com/muster-sched/muster/proto/logv1"
)

// Shape is all of a job that decides where it fits. Jobs of one shape share one verdict.
type Shape struct {
	// Key is the same for equal shapes, and only for those.
	Key         string
	Sets        []PodSet
	MaxClusters int
	// Cluster names the only one that it may use, or is empty.
	Cluster          string
	ClusterSelector  Selector
	SameClusterLabel string
	// Avoid names what lately failed to start the job: each a CLUSTER, or a CLUSTER/NODE.
	Avoid []string
	// overlays are what the leader resolved, for snapshots to keep.
	overlays []*logv1.Overlay
}

// PodSet is the part of a shape that one pod set makes.
type PodSet struct {
	gang.Range
	Request resource.Vector
	// Unoffered has the amounts that it asks for of resources that the federation does not know, by name. They are not in
	// Request, and no node matches a set that has any.
	Unoffered map[string]int64
	// HasGPUs means that it asks for some. Models are those whose nodes it may use, the best first, or nil for any. NamesModels
	// means that its document names them, since a search may also narrow a set that takes any.
	HasGPUs, NamesModels bool
	Models               []string
	NodeSelector         Selector
	NodeAffinity         NodeAffinity
	Tolerations          Tolerations
	// AvoidedNodes are the nodes in its shape's Avoid.
	AvoidedNodes map[Pair]bool
	Needs        ability.Set // of a cluster's agent
	// Privileges are what a cluster must allow the pods of Queue, which is empty if there are none.
	Privileges []Privilege
	Queue      string
	Class      cost.Class
	Spread     Spread
	Pack       Pack
}

// Spread has no Key if it is not asked for.
type Spread struct {
	Key string
	// MaxSkew is 0 for any.
	MaxSkew int
}

// Pack has no Key if it is not asked for.
type Pack struct {
	Key      string
	Required bool
}

// IsArranged reports whether the set spreads or packs.
func (p *PodSet) IsArranged() bool { return p.Spread.Key != "" || p.Pack.Key != "" }

// Selects reports whether a node has one of the set's models, and labels that meet its nodeSelector and its affinity.
func (p *PodSet) Selects(n *Node) bool {
	return p.TakesModel(n.Model) && p.NodeSelector.Matches(n.Labels) && p.NodeAffinity.Matches(n.Labels)
}

// Matches reports whether the set selects a node and does not avoid it, and the node has the labels that the set spreads or
// packs by, and no taint against it.
func (p *PodSet) Matches(n *Node, c *Cluster) bool {
	if n.MaxPods == 0 || len(p.Unoffered) > 0 || p.avoids(n) {
		return false
	}
	isLabelledFor := func(key string) bool {
		if key == "" {
			return true
		}
		_, ok := n.Label(c, key)
		return ok
	}
	return p.Selects(n) && p.Tolerations.Cover(n.Taints) && isLabelledFor(p.Spread.Key) && isLabelledFor(p.Pack.Key)
}

func (p *PodSet) avoids(n *Node) bool {
	return p.AvoidedNodes != nil && p.AvoidedNodes[NodeOf(n.OnePod[0])]
}

// Spreads returns the first set that spreads, or -1.
func (s *Shape) Spreads() int { return s.first(func(p *PodSet) string { return p.Spread.Key }) }

// Packs returns the first set that packs, or -1.
func (s *Shape) Packs() int { return s.first(func(p *PodSet) string { return p.Pack.Key }) }

func (s *Shape) first(key func(*PodSet) string) int {
	for i := range s.Sets {
		if key(&s.Sets[i]) != "" {
			return i
		}
	}
	return -1
}

// IsSingle reports whether the job is one pod that neither spreads nor packs.
func (s *Shape) IsSingle() bool {
	return len(s.Sets) == 1 && s.Sets[0].Max == 1 && !s.Sets[0].IsArranged()
}

// Selector matches whatever carries all of its labels.
type Selector map[string]string

// Matches reports whether labels has each of the selector's.
func (s Selector) Matches(labels map[string]string) bool {
	if len(s) == 0 {
		return true
	}
	for key, want := range s {
		if got, ok := labels[key]; !ok || got != want {
			return false
		}
	}
	return true
}

// Selects reports whether the job's cluster and clusterSelector allow a cluster.
func (s *Shape) Selects(c *Cluster) bool {
	return (s.Cluster == "" || s.Cluster == c.Name) && s.ClusterSelector.Matches(c.Spec.GetLabels())
}

// Admits reports whether the job may have a piece in a cluster.
func (s *Shape) Admits(c *Cluster) bool {
	return c.TakesWork() && s.Selects(c) && !slices.Contains(s.Avoid, c.Name)
}

// RunsOn reports whether a cluster's agent can run the set's pods, and its document allows them.
func (p *PodSet) RunsOn(c *Cluster) bool { return p.Lacks(c) == 0 && len(p.Forbidden(c)) == 0 }

// Lacks returns the abilities that a cluster's agent lacks for the set's pods.
func (p *PodSet) Lacks(c *Cluster) ability.Set {
	needs := p.Needs
	if needs.Has(ability.Images) && c.Spec.GetKubernetes().GetDefaults() != nil {
		needs |= ability.PodOptions
	}
	return needs.Without(c.Abilities)
}

// Forbidden returns those of the set's privileges that a cluster does not allow.
func (p *PodSet) Forbidden(c *Cluster) (forbidden []Privilege) {
	for _, privilege := range p.Privileges {
		if !c.Allows(p.Queue, privilege) {
			forbidden = append(forbidden, privilege)
		}
	}
	return forbidden
}

// SpanGroup is equal for the clusters that one attempt may span.
type SpanGroup struct{ network, label, alone string }

// SpanGroup returns that of a cluster. One that lacks sameClusterLabel agrees with no other.
func (s *Shape) SpanGroup(c *Cluster) SpanGroup {
	label, ok := c.Spec.GetLabels()[s.SameClusterLabel]
	if !ok && s.SameClusterLabel != "" {
		return SpanGroup{alone: c.Name}
	}
	return SpanGroup{network: c.Network(), label: label}
}

// LeastPods counts the pods at the smallest size.
func (s *Shape) LeastPods() (pods int) {
	for i := range s.Sets {
		pods += s.Sets[i].Min
	}
	return pods
}

// MostPods counts the pods at the largest size.
func (s *Shape) MostPods() (pods int) {
	for i := range s.Sets {
		pods += s.Sets[i].Max
	}
	return pods
}

// Total returns what the job takes with sizes[i] pods in set i.
func (s *Shape) Total(sizes []int) (total resource.Vector) {
	for i, set := range s.Sets {
		total = total.Plus(sizes[i], set.Request)
	}
	return total
}

// Request returns what assignments take.
func (s *Shape) Request(assignments []*Assignment) resource.Vector {
	return s.RequestIn(Segment{}, assignments)
}

// RequestIn returns what they take in a segment.
func (s *Shape) RequestIn(segment Segment, assignments []*Assignment) (total resource.Vector) {
	for _, a := range assignments {
		if !segment.Has(a) {
			continue
		}
		request := s.Sets[a.GetPodSet()].Request
		if len(assignments) == 1 && a.GetPods() == 1 {
			return request // Most jobs are one pod, and this saves a copy.
		}
		total.Add(int(a.GetPods()), request)
	}
	return total
}

// ByNode yields what assignments take on each of their nodes, in no set order.
func (s *Shape) ByNode(assignments []*Assignment) iter.Seq2[Pair, Load] {
	return func(yield func(Pair, Load) bool) {
		if len(assignments) == 1 {
			a := assignments[0]
			load := Load{Vector: s.Request(assignments)}
			load.Mix[s.Sets[a.GetPodSet()].Class] = a.GetPods()
			yield(NodeOf(a), load)
			return
		}
		loads := make(map[Pair]Load, len(assignments))
		for _, a := range assignments {
			loads[NodeOf(a)] = loads[NodeOf(a)].With(int(a.GetPods()), &s.Sets[a.GetPodSet()])
		}
		maps.All(loads)(yield)
	}
}

// AnyFits reports whether room holds a pod of any set.
func (s *Shape) AnyFits(room resource.Vector) bool {
	for i := range s.Sets {
		if room.Covers(s.Sets[i].Request) {
			return true
		}
	}
	return false
}

// Ranges returns the sizes that each set allows.
func (s *Shape) Ranges() []gang.Range {
	ranges := make([]gang.Range, len(s.Sets))
	for i, set := range s.Sets {
		ranges[i] = set.Range
	}
	return ranges
}

// Count returns the size of each set in the assignments.
func (s *Shape) Count(assignments []*Assignment) []int {
	sizes := make([]int, len(s.Sets))
	for _, a := range assignments {
		sizes[a.GetPodSet()] += int(a.GetPods())
	}
	return sizes
}

// Sizes returns one size of each set, such as gang.Range.Full.
func (s *Shape) Sizes(size func(gang.Range) int) []int {
	sizes := make([]int, len(s.Sets))
	for i, set := range s.Sets {
		sizes[i] = size(set.Range)
	}
	return sizes
}

// Avoiding returns the shape with another list of clusters and nodes to avoid.
func (s *Shape) Avoiding(names []string) *Shape {
	next := *s
	next.Avoid = names
	_, base, _ := strings.Cut(s.Key, ":") // No cluster's or node's name has a colon or a comma.
	next.Key = strings.Join(names, ",") + ":" + base

	var nodes map[Pair]bool
	for _, name := range names {
		if cluster, node, isNode := strings.Cut(name, "/"); isNode {
			if nodes == nil {
				nodes = map[Pair]bool{}
			}
			nodes[Pair{cluster, node}] = true
		}
	}
	next.Sets = slices.Clone(s.Sets)
	for i := range next.Sets {
		next.Sets[i].AvoidedNodes = nodes
	}
	return &next
}
