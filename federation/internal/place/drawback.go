package place

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/cost"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A drawback is a set of reasons to keep a pod off a node while another node fits.
type drawback uint8

const (
	// wastesDevices means that the node has devices, and the pod asks for none.
	wastesDevices drawback = 1 << iota
	// clash means that a rabbit and a devil would share the node.
	clash
	// wastesDevicesNeedlessly is wastesDevices in a domain of a spread that has other nodes too. A goal may avoid it, but no
	// choice is marked with it.
	wastesDevicesNeedlessly
)

func drawbacksOf(n *Node, set *state.PodSet, costs *cost.Model) (d drawback) {
	if n.hasDevices && !costs.HasDevice(set.Request) {
		d |= wastesDevices
	}
	if n.mix.Clashes(set.Class) {
		d |= clash
	}
	return d
}

// avoidDrawbacks returns a placement without the drawbacks of the one that was found, if it can. That one may have them
// needlessly, since clusters and domains are chosen by their room.
func (s *Search) avoidDrawbacks(found placement, g goal) placement {
	if found.drawbacks&clash != 0 {
		found = s.refit(found, g, clash)
	}
	if found.drawbacks != wastesDevices {
		return found
	}
	if !slices.ContainsFunc(s.offers, func(o *offer) bool { return o.cluster.hasPlainNodes }) {
		return found
	}
	found = s.refit(found, g, clash|wastesDevices)
	if found.drawbacks == wastesDevices && s.shape.Spreads() >= 0 {
		found = s.refit(found, g, clash|wastesDevicesNeedlessly)
	}
	return found
}

// refit returns a placement that avoids some drawbacks, or else the one that was found. No drawback is worth another cluster,
// and only a clash is worth a looser pack or a narrower spread.
func (s *Search) refit(found placement, g goal, avoid drawback) placement {
	clusters := len(state.ClustersOf(found.assignments))
	g.avoid = avoid
	other := s.fit(g, clusters)
	if !other.exists() || len(state.ClustersOf(other.assignments)) > clusters {
		return found
	}
	if avoid != clash && !s.isAsWellArranged(other, found) {
		return found
	}
	return other
}

// withoutNeedlessWaste drops the choices with drawbacks in each domain of a label that has others.
func withoutNeedlessWaste(choices []choice, label string) []choice {
	hasBetter := map[string]bool{}
	for _, c := range choices {
		if c.drawbacks == 0 {
			hasBetter[c.node.label(label)] = true
		}
	}
	return slices.DeleteFunc(choices, func(c choice) bool { return c.drawbacks != 0 && hasBetter[c.node.label(label)] })
}

// isAsWellArranged reports whether each set spreads as widely and thinly in a as in b, and packs into no more domains.
func (s *Search) isAsWellArranged(a, b placement) bool {
	for i := range s.shape.Sets {
		set := &s.shape.Sets[i]
		if key := set.Spread.Key; key != "" {
			inA, inB := s.domainUse(a, i, key), s.domainUse(b, i, key)
			if inA.domains < inB.domains || inA.mostPods > inB.mostPods {
				return false
			}
		}
		if key := set.Pack.Key; key != "" && s.domainUse(a, i, key).domains > s.domainUse(b, i, key).domains {
			return false
		}
	}
	return true
}

// A domainUse says in how many domains of a label a set has pods, and how many the fullest has.
type domainUse struct{ domains, mostPods int }

func (s *Search) domainUse(p placement, set int, label string) (use domainUse) {
	pods := map[string]int{}
	for _, a := range p.assignments {
		if int(a.GetPodSet()) != set {
			continue
		}
		s.budget.Spend(labelWork)
		value := s.index.Node(state.NodeOf(a)).label(label)
		pods[value] += int(a.GetPods())
		use.mostPods = max(use.mostPods, pods[value])
	}
	use.domains = len(pods)
	return use
}
