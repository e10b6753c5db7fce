package round

import (
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/proto/logv1"
)

// rearrangeSingles is step 7. The flow network looks for better nodes for the single pods that the round starts. Their
// turns have settled that they run.
func (s *steps) rearrangeSingles() {
	singles := s.plan.singles
	if len(singles) < s.settings.LeastBatch || len(singles) > s.settings.MostBatch {
		return
	}
	batch := make([]place.Placement, len(singles))
	for i, single := range singles {
		request := s.policy.Request(single.job, single.job.Needs.Most)
		batch[i] = place.Placement{Request: request, Assignments: single.placement.GetSlots()}
	}
	for i, moved := range s.cache.Room().Rearrange(batch) {
		job, placement := singles[i].job, singles[i].placement
		placement.Slots = moved.Assignments
		placement.Why = logv1.Placement_Flow
		placement.GraceCut = s.plan.graceCut(job, moved.Assignments)
	}
}
