package round

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A restart is worth it if it gets a job its full size, or at least this many times the pods that it has.
var worthARestart = resource.Ratio{Part: 5, Of: 4}

// NoGrowth says why an attempt that has run for its growAfter stays as it is.
type NoGrowth int

const (
	// NoIdleRoom means that it finds none that is kept for no other job.
	NoIdleRoom NoGrowth = iota
	// SmallGain means that the idle room is not worth a restart.
	SmallGain
	// Outranked means that a job of a higher priority waits in its queue.
	Outranked
	// NotWhole means that some of its pieces have ended, or are in a cluster that takes no work.
	NotWhole
	// GrowthPutOff means that the round had no budget left for the search.
	GrowthPutOff
)

// growElasticJobs is step 10. An attempt below its full size that has run for its growAfter starts again larger, in room that
// no waiting job has taken, and that is kept for none. The oldest jobs go first.
func (s *steps) growElasticJobs() {
	if s.settings.Policy.ObserveOnly {
		return
	}
	for _, record := range s.view.Growing.All() {
		if due := record.GrowsFrom(); due > s.now {
			s.alarm.set(due)
		} else if why, hasGrown := s.tryToGrow(record); !hasGrown && why != NoIdleRoom {
			s.result.NotGrown[record.ID] = why
		}
	}
}

func (s *steps) tryToGrow(record *state.Job) (why NoGrowth, hasGrown bool) {
	job := policy.RunningJob(s.tree.Leaf(record.Queue), record)
	hasSomeRoom := func(set state.PodSet) bool { return s.cache.Room().HasSome(set.Request) }
	switch {
	case !slices.ContainsFunc(record.Shape.Sets, hasSomeRoom):
		return NoIdleRoom, false
	case s.policy.IsOutranked(job.Leaf, job.Priority):
		return Outranked, false
	case s.plan.isFull() || s.finder.mustPutOff(job, firstTry):
		return GrowthPutOff, false
	}
	a := s.cache.Ranked(s.tree).Find(record)
	if len(a.Assignments()) < len(a.Latest().Assignments) || a.IsStopping() || a.OutsideFleet {
		return NotWhole, false
	}
	job.Terms = s.cache.Avoiding(job.Terms, s.badNodesBeside(record))
	larger, isWorthIt := s.finder.findGrowth(job, a)
	switch {
	case isWorthIt:
		s.plan.grow(a, larger)
		return 0, true
	case state.CountPods(larger) > state.CountPods(a.Assignments()):
		return SmallGain, false
	}
	return NoIdleRoom, false
}

// badNodesBeside returns those on which a running job has failed, or that are set aside for it, and on which it has no pod.
func (s *steps) badNodesBeside(job *state.Job) []string {
	nodes := slices.Concat(job.FailedNodes(), s.cache.SetAsideFor(job.Owner))
	if len(nodes) == 0 {
		return nil
	}
	used := map[string]bool{}
	for _, a := range job.Assignments() {
		used[state.NodeName(state.NodeOf(a))] = true
	}
	return slices.DeleteFunc(nodes, func(node string) bool { return used[node] })
}

// findGrowth returns the largest placement that a job has in its attempt's room and in idle room, and whether that is worth a restart.
func (f *finder) findGrowth(job *policy.Job, a *preempt.Allocation) (largest []*state.Assignment, isWorthIt bool) {
	defer f.cache.Begin().Rollback()
	f.cache.Release(job.Terms, a.Assignments())
	request := f.policy.IdleRequest(job)
	request.Budget = f.budgetFor(job, firstTry)
	largest = f.cache.Room().Search(request).Largest()
	isWorthIt = largest != nil && isWorthARestart(job.Shape, a.Assignments(), largest)
	f.budget.count(accountOf(job.Terms), searchOverhead+request.Budget.Spent(), isWorthIt)
	return largest, isWorthIt
}

func isWorthARestart(shape *state.Shape, present, larger []*state.Assignment) bool {
	before, after := shape.Count(present), shape.Count(larger)
	for i := range before {
		if after[i] < before[i] {
			return false
		}
	}
	gain := resource.Ratio{Part: int64(state.CountPods(larger)), Of: int64(state.CountPods(present))}
	return gain.Compare(worthARestart) >= 0 || slices.Equal(after, shape.Sizes(gang.Range.Full))
}
