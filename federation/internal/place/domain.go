package place

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/state"
)

// To sort a node into its domain takes so many units of work, since that reads maps of labels.
const labelWork = 2

// A packDomain is the choices that have one value of the label that a set packs by.
type packDomain struct {
	// key has the label's value for its Name. Racks of one name in two clusters are two racks, so its Group is the cluster,
	// unless the label is the cluster's own.
	key     state.Pair
	choices []choice
	room    int
}

// groupByDomain returns the domain with the least room first, and among equals that of the earlier choice.
func groupByDomain(choices []choice, label string) (domains []packDomain) {
	positions := map[state.Pair]int{}
	for _, c := range choices {
		key := c.node.domainKey(label)
		i, known := positions[key]
		if !known {
			i = len(domains)
			positions[key] = i
			domains = append(domains, packDomain{key: key})
		}
		domains[i].choices = append(domains[i].choices, c)
		domains[i].room += c.pods
	}
	slices.SortStableFunc(domains, func(a, b packDomain) int { return a.room - b.room })
	return domains
}

func (n *Node) domainKey(label string) state.Pair {
	if value, isOwn := n.Labels[label]; isOwn {
		return state.Pair{Group: n.Key.Group, Name: value}
	}
	return state.Pair{Name: n.label(label)}
}

func roomsOf(domains []packDomain) []int {
	rooms := make([]int, len(domains))
	for i, d := range domains {
		rooms[i] = d.room
	}
	return rooms
}
