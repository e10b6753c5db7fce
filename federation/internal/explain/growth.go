package explain

import (
	"fmt"
	"slices"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/round"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
)

var noGrowthWords = map[round.NoGrowth]string{
	round.NoIdleRoom:   "no room that it could use is idle, and it never evicts to grow",
	round.SmallGain:    "the idle room is not worth a restart, which must gain a quarter more pods or reach its full size",
	round.Outranked:    "it does not grow while a job of a higher priority waits in its queue",
	round.NotWhole:     "it does not grow, since some of its pods have ended, or are in a cluster that takes no work",
	round.GrowthPutOff: "other searches took all the work that a round allows, so it is tried again later",
}

// Growth says why a job that is running in the Planner's latest round has less than its full size. It returns nothing if it has that.
func Growth(planner *round.Planner, job *state.Job) string {
	pods, most := state.CountPods(job.Latest().Assignments), 0
	for _, size := range job.Shape.Sizes(gang.Range.Full) {
		most += size
	}
	if pods >= most {
		return ""
	}
	return fmt.Sprintf("it runs with %d of its %d pods; %s", pods, most, whyNotLarger(planner, job))
}

func whyNotLarger(planner *round.Planner, job *state.Job) string {
	r := planner.Latest()
	_, rules := planner.Borrow()
	switch {
	case job.GrowAfter == 0:
		return "it keeps that size, since it has no growAfter"
	case job.Reservation != "":
		return "it does not grow during its reservation's slot"
	case rules.OnlyObserves():
		return "nothing grows while preemption is only observed"
	case job.GrowsFrom() > r.Now:
		return "from " + state.FormatTime(job.GrowsFrom()) + " it may start again larger, if room is idle"
	case slices.ContainsFunc(r.Plan.GetGrowths(), func(g *logv1.Growth) bool { return state.JobID(g.GetJob()) == job.ID }):
		return "it is about to start again larger"
	}
	return noGrowthWords[r.NotGrown[job.ID]]
}
