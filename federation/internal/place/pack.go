package place

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/proto/logv1"
)

// pack places the sets one after another. One that finds its nodes taken goes first in the next try. Exact bin packing
// is out of reach, and this settles the usual clash, between a choosy or large set and an easy one.
func (s *Search) pack(offers offers, chosen, sizes []int) []*logv1.Slot {
	order := make([]int, len(sizes))
	for i := range order {
		order[i] = i
	}
	for range 2 * len(order) {
		p := packing{guest: s.guest}
		stuck := slices.IndexFunc(order, func(set int) bool {
			pods := sizes[set]
			for _, c := range chosen {
				pods = p.add(&offers[c], set, pods)
			}
			return pods > 0
		})
		if stuck < 0 {
			slices.SortStableFunc(p.slots, func(a, b *logv1.Slot) int { return cmp.Compare(a.GetPodSet(), b.GetPodSet()) })
			return p.slots
		}
		order = slices.Concat(order[stuck:stuck+1], order[:stuck], order[stuck+1:])
	}
	return nil
}

// A packing is a trial. It leaves the index alone, and notes what it would take.
type packing struct {
	guest *Guest
	slots []*logv1.Slot
	left  map[*Node]resource.Vector // kept only if another pod set could come to the same node
}

// add puts pods of a set in a cluster, and returns how many did not fit.
func (p *packing) add(o *offer, set, pods int) (rest int) {
	shape := p.guest.Shape
	request := shape.Sets[set].Request
	if o.quota != nil {
		rest = max(0, pods-o.quota.Plus(-1, shape.In(o.Name, p.slots)).Holds(request))
	}
	if pods -= rest; pods == 0 {
		return rest
	}
	if p.left == nil && len(shape.Sets) > 1 {
		p.left = map[*Node]resource.Vector{}
	}
	for n := range o.fitting(&shape.Sets[set]) {
		free, shared := p.left[n]
		if !shared {
			free = n.Room(p.guest)
		}
		fit := min(pods, free.Holds(request))
		if fit == 0 {
			continue
		}
		p.slots = append(p.slots, &logv1.Slot{Cluster: o.Name, Node: n.Key.Name, PodSet: int32(set), Pods: int32(fit)})
		if p.left != nil {
			p.left[n] = free.Plus(-fit, request)
		}
		if pods -= fit; pods == 0 {
			break
		}
	}
	return rest + pods
}
