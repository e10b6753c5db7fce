package round

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// noRoom is what a round knows of the shapes that have no free room. Room only shrinks while jobs have their turns.
type noRoom struct {
	bounds *bound.Lowered
	// byShape has the failed searches whose outcome is the same for every job of the shape.
	byShape map[string]*place.Search

	trigger   trigger
	summaries []*roomSummary // of the free room, the latest last
}

func newNoRoom(v *state.View, bounds *bound.Lowered) *noRoom {
	return &noRoom{
		bounds:  bounds,
		byShape: map[string]*place.Search{},
		trigger: trigger{threshold: bounds.Value(bound.WorkBeforeShortcut) + v.Nodes.Len()},
	}
}

func (n *noRoom) noteFailure(room *place.Index, spent int) {
	n.trigger.wasted += spent
	if !n.trigger.isDue() {
		return
	}
	n.bounds.Reached(bound.WorkBeforeShortcut)
	n.trigger.rearm()
	free := new(roomSummary)
	for node := range room.AllNodes() {
		free.add(node.Free())
	}
	n.summaries = append(n.summaries, free)
}

// shortage returns what shows that a job has no free room, or nil. It leaves a job that would break a limit to the search,
// which finds that at once and names the limit.
func (n *noRoom) shortage(room *place.Index, leaf *queues.Queue, terms *state.Terms, needs *queues.Needs) *Shortage {
	if len(n.summaries) == 0 {
		return nil
	}
	shortage := n.summaries[len(n.summaries)-1].shortage(needs.Shape)
	if shortage == nil {
		return nil
	}
	if room.IsLimited(leaf.Name) && breaksLimit(room, terms, needs.Least, nil) {
		return nil
	}
	return shortage
}

// blockOf returns what is known to block the jobs of a shape, or nil.
func (n *noRoom) blockOf(shape *state.Shape) *Block {
	if search := n.byShape[shape.Key]; search != nil {
		return &Block{Search: search}
	}
	for _, free := range slices.Backward(n.summaries) {
		if shortage := free.shortage(shape); shortage != nil {
			return &Block{Shortage: shortage}
		}
	}
	return nil
}

// breaksLimit reports whether total is more than some limit over all clusters leaves, even once so much is freed below
// each queue.
func breaksLimit(room *place.Index, terms *state.Terms, total resource.Vector, freedBelow map[string]resource.Vector) bool {
	for _, quota := range room.Quotas(terms.Queue, terms.Owner) {
		if !quota.IsFleet() {
			continue
		}
		left := quota.Available(&place.Request{})
		left.Add(1, freedBelow[quota.Queue])
		if !left.Covers(total) {
			return true
		}
	}
	return false
}
