package round

import (
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/cache"
	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/slots"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
	"github.com/muster-sched/muster/internal/bound"
)

const (
	// Setting a search up costs about so many units, beyond what the search counts itself.
	searchOverhead = 16
	// A retry gets this many times a job's usual part of the budget.
	retryFactor = 4
)

// A finder searches for the room of each job that has a turn: first for free room, and then for victims. It keeps the round's
// budget, and what failed searches have shown. It decides nothing, and leaves the room as it was.
type finder struct {
	cache  *cache.Cache
	tree   *queues.Tree
	policy *policy.Policy
	bounds *bound.Lowered

	budget    *budget
	noRoom    *noRoom
	noVictims *noVictims
	// withoutBorrowers has, by shape, the most pods of each set that evicting all borrowers would make room for.
	withoutBorrowers map[string][]int
	// These count the attempts that searches for victims have looked at: all searches, and those that even out shares.
	examined, examinedForShares int
}

func newFinder(v *state.View, c *cache.Cache, tree *queues.Tree, p *policy.Policy, bounds *bound.Lowered) *finder {
	return &finder{
		cache:            c,
		tree:             tree,
		policy:           p,
		bounds:           bounds,
		budget:           newBudget(bounds.Value(bound.RoundWork)),
		noRoom:           newNoRoom(v, bounds),
		noVictims:        newNoVictims(v, c, tree, p, bounds),
		withoutBorrowers: map[string][]int{},
	}
}

// A finding is the ways in which a job could get room.
type finding struct {
	// free is the job's largest placement on free room, or nil.
	free []*state.Assignment
	// claim is the largest placement that it has a right to, if that is larger; or nil.
	claim *claim

	// These become those of the job's Block.
	search   *place.Search
	shortage *Shortage
	putOff   PutOff

	spent int
}

// A claim is a placement, with the attempts that must go for it.
type claim struct {
	assignments []*state.Assignment
	victims     []*preempt.Allocation
	right       *policy.Right
}

// block returns why a job with this finding did not start.
func (f *finding) block(job *policy.Job) *Block {
	b := &Block{From: job.Turn(), Search: f.search, Shortage: f.shortage}
	if f.claim == nil {
		b.PutOff = f.putOff
		return b
	}
	names := map[string]bool{}
	for _, victim := range f.claim.victims {
		names[victim.Name] = true
	}
	b.WouldEvict = slices.Sorted(maps.Keys(names))
	return b
}

// find searches for a job's room, as far as the budget allows. A job with a hold is always searched for: holds are few.
func (f *finder) find(job *policy.Job, t try) finding {
	var found finding
	f.findFreeRoom(job, t, &found)
	if f.isWorthAClaim(job, found.free) {
		f.findClaim(job, t, &found)
	}
	startsOrClaims := found.free != nil || found.claim != nil && !f.policy.OnlyObserves()
	f.budget.count(accountOf(job.Terms), found.spent, startsOrClaims)
	return found
}

// partFor returns the budget for one kind of search for a job.
func (f *finder) partFor(job *policy.Job, t try) *work.Budget {
	usual := f.cache.Room().WorkFor(job.Shape)
	switch {
	case t == retry:
		return work.NewBudget(retryFactor * usual)
	case job.Hold != nil || job.Reservation != "":
		return work.NewBudget(usual)
	}
	return work.NewBudget(f.budget.grant(accountOf(job.Terms), usual))
}

func (f *finder) mustPutOff(job *policy.Job, t try) bool {
	return t == firstTry && job.Hold == nil && !f.budget.allows(accountOf(job.Terms))
}

func (f *finder) findFreeRoom(job *policy.Job, t try, found *finding) {
	room := f.cache.Room()
	found.search = f.noRoom.byShape[job.ShapeKey]
	if found.search != nil {
		return
	}
	found.shortage = f.noRoom.shortage(room, job.Terms, job.Needs.Least)
	if found.shortage != nil {
		return
	}
	request := f.policy.Request(job, job.Needs.Most)
	found.free = room.FitSingle(request)
	if found.free != nil {
		return
	}
	if f.mustPutOff(job, t) {
		f.bounds.Reached(bound.RoundWork)
		found.putOff = OwnerOverBudget
		return
	}
	request.Budget = f.partFor(job, t)
	found.free, found.search = f.cache.Largest(request)
	found.spent += searchOverhead + request.Budget.Spent()
	if found.free != nil {
		return
	}
	if request.Budget.Exhausted() {
		found.putOff = SearchTooLong
	} else if job.Hold == nil && !found.search.DependsOnJob() {
		f.noRoom.byShape[job.ShapeKey] = found.search
	}
	f.noRoom.noteFailure(room, found.spent)
}

// findPlace searches a slot for a job's place, and returns that or else why there is none. A job whose place the state has
// kept is always searched for.
func (f *finder) findPlace(
	job *policy.Job, slot *slots.Slot, request *place.Request, kept *state.BookedPlace, t try,
) ([]*state.Assignment, *Block) {
	if kept == nil && f.mustPutOff(job, t) {
		f.bounds.Reached(bound.RoundWork)
		return nil, &Block{From: job.Turn(), PutOff: OwnerOverBudget}
	}
	request.Budget = f.partFor(job, t)
	assignments, search := slot.FindPlace(request, kept)
	if assignments != nil {
		return assignments, nil // Its work must not end the round: every round finds the place again, and plans nothing.
	}
	f.budget.count(accountOf(job.Terms), searchOverhead+request.Budget.Spent(), false)
	block := &Block{From: job.Turn(), Search: search}
	if search.Exhausted() {
		block.PutOff = SearchTooLong
	}
	return nil, block
}

// isWorthAClaim reports whether evictions might give a job more than the free room that was found, which may be nil.
func (f *finder) isWorthAClaim(job *policy.Job, free []*state.Assignment) bool {
	if free == nil {
		return job.Hold != nil || !f.knowsNoVictims(job)
	}
	isElastic := resource.Compare(job.Needs.Least, job.Needs.Most) != 0
	return isElastic && resource.Compare(job.Shape.Request("", free), job.Needs.Most) != 0
}

func (f *finder) knowsNoVictims(job *policy.Job) bool {
	return f.policy.LacksRights(job.Leaf, job.Needs.Least) || f.noVictims.excludes(job)
}

// knowsNoWay reports whether it is known without a search that a line's first job can neither start nor claim room.
func (f *finder) knowsNoWay(leaf *queues.Queue, line *queues.Line) bool {
	isShort := f.noRoom.shortage(f.cache.Room(), line.Terms, line.Needs.Least) != nil
	mayHaveRoom := !isShort && f.noRoom.byShape[line.ShapeKey] == nil
	if mayHaveRoom {
		return false
	}
	if f.policy.LacksRights(leaf, line.Needs.Least) {
		return true
	}
	return f.noVictims.summariesOf(leaf) > 0 && f.noVictims.excludes(policy.FirstOf(leaf, *line))
}

// shortcutsFor counts the summaries that the finder has made for a leaf's jobs. When it rises, knowsNoWay may know more.
func (f *finder) shortcutsFor(leaf *queues.Queue) int {
	return len(f.noRoom.summaries) + f.noVictims.summariesOf(leaf)
}

// findClaim looks for the largest size at which one of the job's rights makes room.
func (f *finder) findClaim(job *policy.Job, t try, found *finding) {
	blocked := found.free == nil
	if f.mustPutOff(job, t) {
		f.bounds.Reached(bound.RoundWork)
		found.putOff = OwnerOverBudget
		return
	}
	budget := f.partFor(job, t)
	var best *claim
	gang.Reduce(job.Shape.Ranges(), func(sizes []int) bool {
		c := f.mildestClaim(policy.Claimant{Job: job, Total: job.Shape.Total(sizes), Blocked: blocked}, sizes, budget)
		if c != nil {
			best = c
		}
		return c != nil
	})
	found.spent += budget.Spent()
	switch {
	case best == nil && blocked:
		if budget.Exhausted() {
			found.putOff = SearchTooLong
		}
		f.noVictims.noteFailure(job, budget.Spent())
	case best != nil && (blocked || improvesOn(best, job.Shape.Request("", found.free))):
		found.claim = best
	}
}

// improvesOn reports whether a claim evicts to get a job at least what it could have had without that.
func improvesOn(c *claim, free resource.Vector) bool {
	return len(c.victims) > 0 && c.right.Claimant.Total.Covers(free)
}

// mildestClaim tries a claimant's rights in turn. It returns nil if none makes room at the given sizes.
func (f *finder) mildestClaim(claimant policy.Claimant, sizes []int, budget *work.Budget) *claim {
	if budget.Exhausted() {
		return nil
	}
	for right := range f.policy.Rights(claimant) {
		budget.Spend(searchOverhead)
		if found := f.findVictims(right, sizes, budget); found != nil && right.Permits(found.Victims) {
			return &claim{assignments: found.Assignments, victims: found.Victims, right: right}
		}
	}
	return nil
}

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
