package round

import (
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/proto/logv1"
)

// A single is a placement of one plain pod that could as well be on another node.
type single struct {
	*candidate
	*logv1.Placement
}

// rearrange lets the flow find better nodes for the round's single pods. Their turns have settled that they run.
func (p *planning) rearrange() {
	if n := len(p.singles); n < p.LeastBatch || n > p.MostBatch {
		return
	}
	batch := make([]place.Placement, len(p.singles))
	for i, s := range p.singles {
		batch[i] = place.Placement{Request: p.guest(s.candidate, s.most), Assignments: s.GetSlots()}
	}
	for i, placed := range p.room.Rearrange(batch) {
		s := p.singles[i]
		s.Slots, s.Why = placed.Assignments, logv1.Placement_Flow
		s.GraceCut = p.graceCut(s.candidate, s.Slots)
	}
}
