package round

import (
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/cache"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/slots"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
	"github.com/muster-sched/muster/internal/bound"
)

const (
	// Setting a search up costs about so many units, beyond what the search counts itself.
	searchOverhead = 16
	// A retry may spend this many times what a job's search usually may.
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

	// These say why there is no room, and go into the job's Block.
	search   *place.Search
	shortage *Shortage
	putOff   PutOff

	spent int
}

// block returns why a job with this finding did not start.
func (f *finding) block(job *policy.Job) *Block {
	b := &Block{From: job.Turn(), Search: f.search, Shortage: f.shortage}
	if f.claim == nil {
		b.PutOff = f.putOff
		return b
	}
	names := map[string]bool{}
	for _, victim := range f.claim.Victims {
		names[victim.Name] = true
	}
	b.WouldEvict = slices.Sorted(maps.Keys(names))
	return b
}

// find searches for a job's room, as far as the budget allows. A job with a hold is always searched for: holds are few.
func (f *finder) find(job *policy.Job, t try) finding {
	var found finding
	f.findFreeRoom(job, t, &found)
	f.findClaimOnModel(job, t, &found)
	if found.claim == nil && f.isWorthAClaim(job, found.free) {
		f.findClaim(job, t, &found)
	}
	startsOrClaims := found.free != nil || found.claim != nil && !f.policy.OnlyObserves()
	f.budget.count(accountOf(job.Terms), found.spent, startsOrClaims)
	return found
}

// budgetFor returns the budget for one search for a job: for free room, for victims, for a place or for a hold.
func (f *finder) budgetFor(job *policy.Job, t try) *work.Budget {
	usual := f.cache.Room().WorkFor(job.Shape)
	switch {
	case t == retry:
		return work.NewBudget(retryFactor * usual)
	case job.Hold != nil || job.Reservation != "":
		return work.NewBudget(usual)
	}
	return work.NewBudget(f.budget.unitsFor(accountOf(job.Terms), usual))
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
	found.shortage = f.noRoom.shortage(room, job.Leaf, job.Terms, job.Needs)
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
	request.Budget = f.budgetFor(job, t)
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
// recorded is always searched for.
func (f *finder) findPlace(
	job *policy.Job, slot *slots.Slot, request *place.Request, recorded *state.BookedPlace, t try,
) ([]*state.Assignment, *Block) {
	if recorded == nil && f.mustPutOff(job, t) {
		f.bounds.Reached(bound.RoundWork)
		return nil, &Block{From: job.Turn(), PutOff: OwnerOverBudget}
	}
	request.Budget = f.budgetFor(job, t)
	assignments, search := slot.FindPlace(request, recorded)
	if assignments != nil {
		// This work is not counted. Every round finds the place again, so ending the round for it would gain nothing.
		return assignments, nil
	}
	f.budget.count(accountOf(job.Terms), searchOverhead+request.Budget.Spent(), false)
	block := &Block{From: job.Turn(), Search: search}
	if search.Exhausted() {
		block.PutOff = SearchTooLong
	}
	return nil, block
}

// knowsNoWay reports whether it is known without a search that a line's first job can neither start nor claim room.
func (f *finder) knowsNoWay(leaf *queues.Queue, line *queues.Line) bool {
	isShort := f.noRoom.shortage(f.cache.Room(), leaf, line.Terms, line.Needs) != nil
	mayHaveRoom := !isShort && f.noRoom.byShape[line.ShapeKey] == nil
	if mayHaveRoom {
		return false
	}
	if f.policy.LacksRights(leaf, line.Terms, line.Turn, line.Needs) {
		return true
	}
	return f.noVictims.summariesOf(leaf) > 0 && f.noVictims.excludes(policy.FirstOf(leaf, *line))
}

// summariesFor counts the summaries that the finder has made for a leaf's jobs. When it rises, knowsNoWay may know more.
func (f *finder) summariesFor(leaf *queues.Queue) int {
	return len(f.noRoom.summaries) + f.noVictims.summariesOf(leaf)
}
