package reserve

import (
	"maps"
	"math"
	"slices"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
)

// onFirstModels returns a draft of some stages in which each has the first of its GPU models that has room, or nil.
func (s *search) onFirstModels(stages []int) *draft {
	asked := s.Stages
	defer func() { s.Stages = asked }()
	toNarrow := slices.Clone(asked)
	for i := range toNarrow {
		if !slices.Contains(stages, i) { // The draft leaves it out, so its models would only repeat each try.
			toNarrow[i].Models = nil
		}
	}
	for s.Stages = range calendar.WithOneModel(toNarrow) {
		if d := s.inFewestClusters(stages); d != nil || s.hasGivenUp() {
			return d
		}
	}
	return nil
}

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

// A modelPart is the nodes of a cluster that have one GPU model, or that have none.
type modelPart struct {
	name string
	all  room // the sum of its nodes' starts
	// allotted is how many of the cluster's offers may go on it.
	allotted int
}

// measureModels adds up the starts of a cluster's nodes by model, if any model has a limit.
func (d *draft) measureModels(c *cluster) {
	if len(d.byModel) == 0 {
		return
	}
	lines := map[string][]timeline.Line{}
	for i := range c.nodes {
		n := &c.nodes[i]
		lines[n.Model] = append(lines[n.Model], n.starts)
	}
	c.models = nil
	for _, name := range slices.Sorted(maps.Keys(lines)) {
		c.models = append(c.models, &modelPart{name: name, all: room{starts: timeline.Sum(lines[name]...)}})
	}
}

// partOf returns nil unless some model has a limit.
func (c *cluster) partOf(model string) *modelPart {
	for _, part := range c.models {
		if part.name == model {
			return part
		}
	}
	return nil
}

// allowedOn returns how many pods may go on a cluster's nodes of a model.
func (c *cluster) allowedOn(model string) int {
	if part := c.partOf(model); part != nil {
		return part.allotted
	}
	return math.MaxInt
}

// allot cuts a cluster's offers down to what the limits of models leave at a time. Other clusters have been allotted so many
// pods on each model, and it adds this one's to those. They may be nil, for the cluster by itself.
func (d *draft) allot(c *cluster, t timeline.Time, others map[string]int) {
	if c.models == nil {
		return
	}
	d.spend(len(c.models))
	left := c.offers
	for _, part := range c.models {
		before := others[part.name]
		part.allotted = allowed(before+min(part.all.podsAt(t), left), d.byModel[part.name], t) - before
		left -= part.allotted
		if others != nil {
			others[part.name] += part.allotted
		}
	}
	c.offers -= left
}

// allotAll lets a cluster have all that the limits of models leave at a time. That is for the last cluster of an allocation,
// which has no other to leave room for, and so is free to choose among its models.
func (d *draft) allotAll(c *cluster, t timeline.Time) {
	for _, part := range c.models {
		part.allotted = allowed(part.all.podsAt(t), d.byModel[part.name], t)
	}
}

// withOneModel returns a cluster's offers on the first model that takes all of so many pods, or else all its offers.
func (c *cluster) withOneModel(offers []offer, pods int) []offer {
	holds := map[string]int{}
	for _, o := range offers {
		holds[o.Model] += o.pods
	}
	for _, first := range offers {
		if model := first.Model; min(holds[model], c.allowedOn(model)) >= pods {
			return slices.DeleteFunc(offers, func(o offer) bool { return o.Model != model })
		}
	}
	return offers
}
