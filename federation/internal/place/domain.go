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
	positionOf := make([]int, len(choices))
	var sizes []int
	for j, c := range choices {
		key := c.node.domainKey(label)
		i, known := positions[key]
		if !known {
			i = len(sizes)
			positions[key] = i
			sizes = append(sizes, 0)
		}
		positionOf[j] = i
		sizes[i]++
	}

	// The domains share one array, since to grow a slice for each takes longer than all the rest.
	domains = make([]packDomain, len(sizes))
	unused := make([]choice, len(choices))
	for key, i := range positions {
		domains[i] = packDomain{key: key, choices: unused[:0:sizes[i]]}
		unused = unused[sizes[i]:]
	}
	for j, c := range choices {
		d := &domains[positionOf[j]]
		d.choices = append(d.choices, c)
		d.room += c.pods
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
