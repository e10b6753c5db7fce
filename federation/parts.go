package federation

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/admit"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
)

// Plan returns the round's decisions, or nil if there are none. If reservations have lost their room, it first looks for other.
func (r *Round) Plan() *logv1.Plan {
	quick, slow := r.Parts()
	if slow == nil {
		return quick
	}
	whole := withTend(quick, quick.GetTend())
	whole.Rebookings = slow().GetRebookings()
	return whole
}

// Parts is Plan for a caller that must not wait. It returns the decisions that are made, and a search for other room for the
// reservations that have lost theirs. Either may be nil. The search can take seconds, and may run on any goroutine. Its plan
// may be logged at any later time.
func (r *Round) Parts() (quick *logv1.Plan, slow func() *logv1.Plan) {
	quick = r.r.Plan
	v := r.view.v
	now := r.r.Now

	var toRebook, toRevisit []string
	for _, name := range quick.GetTend() {
		// At level 1 it is Apply that looks for room.
		if v.Level >= level.Admission && v.DueForRebooking(name, now) != nil {
			toRebook = append(toRebook, name)
		} else {
			toRevisit = append(toRevisit, name)
		}
	}
	if toRebook != nil {
		quick = withTend(quick, toRevisit)
		slow = func() *logv1.Plan { return &logv1.Plan{Rebookings: admit.Rebookings(v, now, toRebook)} }
	}
	ofJobs := len(quick.GetPlacements()) + len(quick.GetHolds()) + len(quick.GetExpiries()) + len(quick.GetGrowths())
	if ofJobs+len(quick.GetTend())+len(quick.GetSetAsides()) == 0 && quick.GetForgetStrikes() == 0 && quick.HalfLife == nil {
		quick = nil
	}
	return quick, slow
}

// withTend returns a copy of a plan, which may be nil, that has other reservations revisited.
func withTend(plan *logv1.Plan, names []string) *logv1.Plan {
	plan = cmp.Or(plan, new(logv1.Plan))
	return &logv1.Plan{
		Placements: plan.Placements, Holds: plan.Holds, Expiries: plan.Expiries, Growths: plan.Growths,
		SetAsides: plan.SetAsides, ForgetStrikes: plan.ForgetStrikes, HalfLife: plan.HalfLife, Tend: slices.Clone(names),
	}
}
