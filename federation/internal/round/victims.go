package round

import (
	"iter"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
	"github.com/muster-sched/muster/internal/bound"
)

// A claim is a placement, with the attempts that must go for it.
type claim struct {
	*preempt.Result
	right *policy.Right
}

// isWorthAClaim reports whether evictions might give a job more than the free room that was found, which may be nil.
func (f *finder) isWorthAClaim(job *policy.Job, free []*state.Assignment) bool {
	if free == nil {
		return job.Hold != nil || !f.knowsNoVictims(job)
	}
	isElastic := resource.Compare(job.Needs.Least, job.Needs.Most) != 0
	return isElastic && resource.Compare(job.Shape.Request(free), job.Needs.Most) != 0
}

func (f *finder) knowsNoVictims(job *policy.Job) bool {
	return f.policy.LacksRights(job.Leaf, job.Terms, job.Turn(), job.Needs) || f.noVictims.excludes(job)
}

// findClaim looks for the largest size at which one of the job's rights makes room.
func (f *finder) findClaim(job *policy.Job, t try, found *finding) {
	blocked := found.free == nil
	if f.mustPutOff(job, t) {
		f.bounds.Reached(bound.RoundWork)
		found.putOff = OwnerOverBudget
		return
	}
	budget := f.budgetFor(job, t)
	best := f.largestClaim(job, blocked, budget, f.policy.Rights)
	found.spent += budget.Spent()
	switch {
	case best == nil && blocked:
		if budget.Exhausted() {
			found.putOff = SearchTooLong
		}
		f.noVictims.noteFailure(job, budget.Spent())
	case best != nil && (blocked || improvesOn(best, job.Shape.Request(found.free))):
		found.claim = best
	}
}

// findClaimOnModel is for a job that names several GPU models. It looks for a claim under its guarantee of one that comes before
// those on which it has found free room.
func (f *finder) findClaimOnModel(job *policy.Job, t try, found *finding) {
	if job.Shape.Undecided() < 0 || f.mustPutOff(job, t) {
		return
	}
	blocked := found.free == nil
	for _, model := range job.Shape.ModelsBefore(found.free) {
		if f.policy.ModelRight(policy.Claimant{Job: job, Total: job.Needs.Least}, model) == nil {
			continue
		}
		budget := f.budgetFor(job, t)
		best := f.largestClaim(job, blocked, budget, func(c policy.Claimant) iter.Seq[*policy.Right] {
			return func(yield func(*policy.Right) bool) {
				if right := f.policy.ModelRight(c, model); right != nil {
					yield(right)
				}
			}
		})
		found.spent += budget.Spent()
		if best != nil && (blocked || improvesOn(best, job.Shape.Request(found.free))) {
			found.claim = best
			return
		}
	}
}

// rightsOf yields the rights that a claimant may use, the mildest first.
type rightsOf func(policy.Claimant) iter.Seq[*policy.Right]

func (f *finder) largestClaim(job *policy.Job, blocked bool, budget *work.Budget, rights rightsOf) (best *claim) {
	gang.Reduce(job.Shape.Ranges(), func(sizes []int) bool {
		claimant := policy.Claimant{Job: job, Total: job.Shape.Total(sizes), Sizes: sizes, Blocked: blocked}
		c := f.mildestClaim(rights(claimant), sizes, budget)
		if c != nil {
			best = c
		}
		return c != nil
	})
	return best
}

// improvesOn reports whether a claim is worth more than starting on free room: it has victims, and it gets the job no less of
// any resource.
func improvesOn(c *claim, free resource.Vector) bool {
	return len(c.Victims) > 0 && c.right.Claimant.Total.Covers(free)
}

// mildestClaim tries a claimant's rights in turn. It returns nil if none makes room at the given sizes.
func (f *finder) mildestClaim(rights iter.Seq[*policy.Right], sizes []int, budget *work.Budget) *claim {
	if budget.Exhausted() {
		return nil
	}
	for right := range rights {
		budget.Spend(searchOverhead)
		if found := f.findVictims(right, sizes, budget); found != nil && right.KeepsPace(found) {
			return &claim{found, right}
		}
	}
	return nil
}

// findVictims searches for the victims of one right. It returns nil if the right cannot make room at the given sizes.
func (f *finder) findVictims(right *policy.Right, sizes []int, budget *work.Budget) *preempt.Result {
	running := f.cache.Ranked(f.tree)
	if right.ReachesOnlyBorrowers() {
		most := f.mostPodsWithoutBorrowers(right.Claimant.Job.Shape, budget)
		for set, pods := range sizes {
			if pods > most[set] {
				return nil
			}
		}
	}
	query := right.Query(sizes)
	query.Request.Budget = budget
	query.Quick = f.examined > f.bounds.Value(bound.CarefulWork)
	if query.Quick {
		f.bounds.Reached(bound.CarefulWork)
	}
	running.Examined = 0
	found := running.FindVictims(f.cache.Room(), query)
	f.countExamined(right, running.Examined)
	return found
}

func (f *finder) mostPodsWithoutBorrowers(shape *state.Shape, budget *work.Budget) []int {
	most := f.withoutBorrowers[shape.Key]
	if most == nil {
		most = f.cache.Ranked(f.tree).UpperBound(f.cache.Room(), shape, budget)
		f.withoutBorrowers[shape.Key] = most
	}
	return most
}

// countExamined counts the attempts that a search has looked at. It ends the round's balancing once that has looked at too many.
func (f *finder) countExamined(right *policy.Right, attempts int) {
	f.examined += attempts
	if !right.Balances() {
		return
	}
	f.examinedForShares += attempts
	if f.examinedForShares > f.bounds.Value(bound.BalancingWork) {
		f.bounds.Reached(bound.BalancingWork)
		f.policy.StopBalancing()
	}
}
