package reserve

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
)

// modelRooms returns the room under the limits of each GPU model that has any.
func (s *search) modelRooms() map[string][]*room {
	rooms := map[string][]*room{}
	for _, limit := range s.planner.Limits {
		if limit.Model != "" && rooms[limit.Model] == nil {
			rooms[limit.Model] = s.limitRooms(resource.Segment{Model: limit.Model})
		}
	}
	return rooms
}

// allot cuts a cluster's offer down to what the limits of models leave at a time, beside the pods that are allotted already. It adds
// the cluster's own to those.
func (d *draft) allot(c *cluster, t timeline.Time, allotted map[string]int) {
	if len(d.byModel) == 0 {
		return
	}
	d.spend(len(c.nodes))
	wanted := c.offers
	c.offers, c.allotted = 0, map[string]int{}
	for i := range c.nodes {
		n := &c.nodes[i]
		before := allotted[n.Model]
		pods := allowed(before+min(n.podsAt(t), wanted-c.offers), d.byModel[n.Model], t) - before
		allotted[n.Model] += pods
		c.allotted[n.Model] += pods
		c.offers += pods
	}
}

// withOneModel returns the offers of the first model that holds all of so many pods, or else all offers.
func withOneModel(offers []offer, pods int, allotted map[string]int) []offer {
	holds := map[string]int{}
	for _, o := range offers {
		holds[o.Model] += o.pods
	}
	for _, first := range offers {
		if model := first.Model; holds[model] >= pods && (allotted == nil || allotted[model] >= pods) {
			return slices.DeleteFunc(offers, func(o offer) bool { return o.Model != model })
		}
	}
	return offers
}
