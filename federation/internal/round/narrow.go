package round

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/heap"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// holdForDisplaced gives a narrow hold to each gang that has lately lost its place with a node. The oldest get the room that
// comes free the soonest. The others, and those that cannot fit until the node is back, get what is left of their old places.
func (s *steps) holdForDisplaced() {
	if !s.policy.HasNarrowHolds() {
		return
	}
	searches := s.settings.Bounds.Value(bound.Holds)
	for _, record := range s.view.Displaced.All() {
		until := record.DisplacedUntil()
		if until <= s.now || record.Hold != nil {
			continue
		}
		s.alarm.set(until)
		leaf := s.tree.Leaf(record.Queue)
		oldPlace := s.plan.beyondItsPods(record, record.Latest().Assignments)
		if record.State == state.Stopping {
			s.plan.keepNarrowHold(policy.RunningJob(leaf, record), oldPlace, policy.KilledAt(record))
			continue
		}
		job := policy.JobOf(leaf, record)
		if job.Needs.NeverFits == nil && searches > 0 {
			if searches--; s.findNarrowHold(job) {
				continue
			}
		}
		s.plan.keepNarrowHold(job, oldPlace, policy.Never)
	}
}

// findNarrowHold gives a job one on the room that comes free the soonest, and reports whether there is such room.
func (s *steps) findNarrowHold(job *policy.Job) bool {
	found := s.soonestRoom(job, policy.Never)
	if found != nil {
		s.plan.keepNarrowHold(job, found.Assignments, found.Cost.Until)
	}
	return found != nil
}

// holdForHigher is for a job that has found room. It gives narrow holds to the first blocked jobs of its leaf that have a higher
// priority, and reports whether it gave any. A job that would borrow their room anyway needs none found.
func (s *steps) holdForHigher(blocked *blockedLines, job *policy.Job) (gaveSome bool) {
	b := &blocked.leaves[job.Leaf.Number]
	isDone := b.narrowHolds == policy.NarrowHolds || b.heldAgainst != nil && *b.heldAgainst <= job.Priority
	if isDone || !s.policy.IsOutranked(job.Leaf, job.Priority) || s.policy.MayBorrow(job) {
		return false
	}
	b.heldAgainst = &job.Priority
	lines := slices.Clone(blocked.order.Blocked(job.Leaf))
	heap.Init(lines, queues.Earlier)
	for ; len(lines) > 0 && lines[0].Turn.Priority > job.Priority && b.narrowHolds < policy.NarrowHolds; lines = heap.Pop(lines, queues.Earlier) {
		if !s.policy.HasNarrowHold(lines[0].Turn.Job) {
			b.narrowHolds++
			gaveSome = s.findNarrowHold(policy.FirstOf(job.Leaf, lines[0])) || gaveSome
		}
	}
	return gaveSome
}
