package place

import (
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/state"
)

// A flaw is a set of reasons to keep a pod off a node while another fits.
type flaw uint8

const (
	stray flaw = 1 << iota // the node has devices, and the pod asks for none
	clash                  // of a rabbit and a devil
	// needless is only shunned: it is stray, in a domain of a spread that has other nodes too.
	needless
)

func flawOf(n *Node, set *state.PodSet, plain bool) (f flaw) {
	if plain && n.devices {
		f = stray
	}
	if n.mix.Clashes(set.Class) {
		f |= clash
	}
	return f
}

// mend returns slots without the flaws of those just found, if it can, since clusters and domains are chosen by their
// room. No flaw is worth another cluster, and only a clash is worth a looser pack or a narrower spread.
func (s *Search) mend(slots []*state.Assignment, sizes []int) []*state.Assignment {
	defer func() { s.shuns = 0 }()
	flaws := s.packed
	try := func(shuns flaw) {
		limit := len(state.ClustersOf(slots))
		s.shuns = shuns
		other := s.fit(sizes, limit)
		if other != nil && len(state.ClustersOf(other)) <= limit && (shuns == clash || s.isAsArranged(other, slots)) {
			slots, flaws = other, s.packed
		}
	}
	if flaws&clash != 0 {
		try(clash)
	}
	if flaws != stray || !slices.ContainsFunc(s.bids, func(b *bid) bool { return b.plain }) {
		return slots
	}
	if try(clash | stray); flaws == stray && s.shape.Spreads() >= 0 {
		try(clash | needless)
	}
	return slots
}

// withoutNeedless drops the stray choices of each domain that has others.
func withoutNeedless(choices []choice, key string) []choice {
	plain := map[string]bool{}
	for _, c := range choices {
		if c.flaw == 0 {
			plain[c.label(key)] = true
		}
	}
	return slices.DeleteFunc(choices, func(c choice) bool { return c.flaw != 0 && plain[c.label(key)] })
}

// isAsArranged reports whether each set packs into no more domains in a than in b, and spreads as widely and thinly.
func (s *Search) isAsArranged(a, b []*state.Assignment) bool {
	for i, set := range s.shape.Sets {
		x, y := s.domains(a, i, set.Spread.Key), s.domains(b, i, set.Spread.Key)
		if len(x) < len(y) || slices.Max(x) > slices.Max(y) || len(s.domains(a, i, set.Pack.Key)) > len(s.domains(b, i, set.Pack.Key)) {
			return false
		}
	}
	return true
}

// domains counts a set's pods by the value of a label. Without a key, they are all in one.
func (s *Search) domains(slots []*state.Assignment, set int, key string) []int32 {
	pods := map[string]int32{}
	for _, slot := range slots {
		if int(slot.GetPodSet()) == set {
			pods[s.fleet.Node(state.NodeOf(slot)).label(key)] += slot.GetPods()
		}
	}
	return slices.Collect(maps.Values(pods))
}
