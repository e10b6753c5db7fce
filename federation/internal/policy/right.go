package policy

import (
	"iter"
	"math/bits"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
)

// GroundSet is some of the grounds, with a bit for each.
type GroundSet uint

func (s GroundSet) with(g int) GroundSet { return s | 1<<g }

func (s GroundSet) has(g int) bool { return s&(1<<g) != 0 }

func (s GroundSet) String() string {
	var names []string
	for i := range grounds {
		if s.has(i) {
			names = append(names, grounds[i].name)
		}
	}
	return strings.Join(names, ", ")
}

// Right is a claimant's permission to evict on some grounds. Its methods take attempts that Rank has seen.
type Right struct {
	Claimant Claimant
	Grounds  GroundSet

	policy *Policy
	gone   map[*queues.Stake]resource.Vector // what the search under way has taken
}

// Rights yields a claimant's rights, the mildest first. Each has the grounds of the one before, and one more.
func (p *Policy) Rights(c Claimant) iter.Seq[*Right] {
	return func(yield func(*Right) bool) {
		if until := p.restsUntil(c.Job); until > p.now {
			p.noteRefusal(until)
			return
		}
		var set GroundSet
		for i := range grounds {
			for _, segment := range grounds[i].segments(c.Job.Leaf) {
				c.Segment = segment
				from := grounds[i].from(p, &c)
				p.noteRefusal(from)
				if from > p.now {
					continue
				}
				set = set.with(i)
				if !yield(&Right{Claimant: c, Grounds: set, policy: p}) {
					return
				}
			}
		}
	}
}

// ModelRight returns the right of a claimant whose guarantee of a GPU model covers it, or nil. That right goes before free room of
// the models that the job names later.
func (p *Policy) ModelRight(c Claimant, model string) *Right {
	c.Segment = state.Segment{Model: model}
	if !isCoveredIn(c.Segment, c.Job.Leaf, c.totalIn(c.Segment), nil) || p.restsUntil(c.Job) > p.now {
		return nil
	}
	if grounds[reclaimNarrowerGuarantee].from(p, &c) != always {
		return nil
	}
	return &Right{Claimant: c, Grounds: GroundSet(0).with(reclaimNarrowerGuarantee), policy: p}
}

var onlyWholeFleet = []state.Segment{wholeFleet}

// segments returns the values of Claimant.Segment with which the ground is tried.
func (g *ground) segments(leaf *queues.Queue) []state.Segment {
	if !g.perSegment {
		return onlyWholeFleet
	}
	return topOf(leaf).Segments
}

// topOf returns the top queue of a leaf's path. It has a guarantee wherever any queue below it has.
func topOf(leaf *queues.Queue) *queues.Queue {
	for leaf.Parent.Parent != nil {
		leaf = leaf.Parent
	}
	return leaf
}

// noteRefusal keeps the time from which a claimant may use a ground for NextRight, if that time is still to come.
func (p *Policy) noteRefusal(from state.Time) {
	if from > p.now {
		p.nextRight = min(p.nextRight, from)
	}
}

// LacksRights reports whether a blocked job without a hold surely has no right. It is a shortcut past Rights, which most
// blocked jobs take. No larger size has a right that the least size lacks.
func (p *Policy) LacksRights(leaf *queues.Queue, terms *state.Terms, turn state.Turn, needs *queues.Needs) bool {
	least := needs.Least
	if leaf.Record.Spec.GetPreemptWithin() || p.mayHaveLent(leaf, turn) || p.anyLingers {
		return false
	}
	if hasSlices(leaf) && p.mayEndSlices(p.sliceClaimOf(leaf, terms, turn.Priority, needs)) {
		return false
	}
	if p.titlesOf(leaf, wholeFleet, needs.Shape, least) != nil {
		return false
	}
	for _, segment := range topOf(leaf).Segments {
		if segment.Cluster != "" || len(needs.Shape.Sets) > 1 {
			return false
		}
		if needs.Shape.Sets[0].WantsModel(segment.Model) && p.titlesOf(leaf, segment, needs.Shape, least) != nil {
			return false
		}
	}
	from := p.mayBalanceFrom(leaf, least)
	p.noteRefusal(from)
	return from > p.now
}

// Powers sums up a job's widest right, as far as that is the same for many jobs of a leaf.
type Powers struct {
	Grounds GroundSet
	// Barred has the resources that the job must find free.
	Barred resource.Set
	// slicedPriority is that of the attempts whose time slices it may end.
	slicedPriority int32
}

// PowersOf returns those of a blocked job at its least size. At no larger size can it evict any more. It returns false if the job
// has rights that other jobs of its leaf lack.
func (p *Policy) PowersOf(job *Job) (powers Powers, areShared bool) {
	for right := range p.Rights(Claimant{Job: job, Total: job.Needs.Least, Blocked: true}) {
		powers = Powers{Grounds: right.Grounds, Barred: right.barred()}
	}
	if powers.Grounds.has(reclaimNarrowerGuarantee) {
		powers.Barred = resource.Set{} // That differs from segment to segment.
	}
	if powers.Grounds.has(endTimeSlice) {
		powers.slicedPriority = job.Priority
	}
	return powers, job.Hold == nil && !p.isDisplaced(job.ID)
}

// WidestRight returns a test that passes every attempt in a cluster which any job of a leaf could evict by some shared powers,
// if that job has no more than the given priority.
func (p *Policy) WidestRight(leaf *queues.Queue, priority int32, powers Powers) func(a *preempt.Allocation, cluster string) bool {
	terms := &state.Terms{LineKey: state.LineKey{Queue: leaf.Name, Owner: "\x00"}} // No owner has this name.
	someOfEach := slices.Repeat(resource.Vector{1}, len(p.view.Resources))
	lacked, titles := someOfEach.Set().Without(powers.Barred), []title{{queue: leaf}}
	claimant := Claimant{Job: &Job{Terms: terms, Priority: priority, Leaf: leaf}, Total: someOfEach, titles: titles, localTitles: titles}
	claimant.slices = sliceClaim{leaf: leaf, priority: powers.slicedPriority}
	right := &Right{Claimant: claimant, Grounds: powers.Grounds & (1 << reclaimNarrowerGuarantee), policy: p}
	wider := &Right{Claimant: claimant, Grounds: powers.Grounds &^ right.Grounds, policy: p}
	var narrower []state.Segment
	if right.Grounds != 0 {
		narrower = topOf(leaf).Segments
	}
	return func(a *preempt.Allocation, cluster string) bool {
		victim := preempt.AtBest(a, lacked)
		mayEvictIn := func(segment state.Segment) bool {
			right.Claimant.Segment = segment
			return (segment.Model != "" || segment.Cluster == cluster) && right.MayEvict(victim, resource.Set{})
		}
		return wider.MayEvict(victim, resource.Set{}) || slices.ContainsFunc(narrower, mayEvictIn)
	}
}

// groundFor returns why a victim must make way for the claimant, which lacks some resources in all, or false if it need not.
func (r *Right) groundFor(v preempt.Victim, lacked resource.Set) (logv1.Victim_Ground, bool) {
	usable := r.Grounds
	switch {
	case v.OutsideFleet || r.policy.hangs(v.Allocation): // It could not run again before all its pieces are gone.
		return 0, false
	case v.IsLeaving():
		return logv1.Victim_Leaving, true
	case v.Protected || r.policy.slotKeeps(v, lacked):
		return 0, false
	case v.Booked:
		usable &= underGuarantees
	}
	for set := uint(usable); set != 0; set &= set - 1 { // each of those grounds, the mildest first
		if told, ok := grounds[bits.TrailingZeros(set)].allows(r, v, lacked); ok {
			return told, true
		}
	}
	return 0, false
}

// MayEvict reports whether a victim must make way for the claimant, which lacks some resources in all.
func (r *Right) MayEvict(v preempt.Victim, lacked resource.Set) bool {
	_, ok := r.groundFor(v, lacked)
	return ok
}

// GroundsFor returns why each victim that the right's Query has found must go.
func (r *Right) GroundsFor(found *preempt.Result) []logv1.Victim_Ground {
	defer r.forgetGone()
	told := make([]logv1.Victim_Ground, len(found.Victims))
	for i, v := range found.Victims {
		told[i], _ = r.groundFor(v, found.Lacked)
		r.noteRelease(v, 1)
	}
	return told
}

// Balances reports whether the right includes the evening out of shares.
func (r *Right) Balances() bool { return r.Grounds.has(evenOutShares) }

// Query returns the search for the right's victims, for the claimant at the sizes that its total stands for.
func (r *Right) Query(sizes []int) preempt.Query {
	p := r.policy
	q := preempt.Query{
		Request:         p.Request(r.Claimant.Job, r.Claimant.Total),
		Sizes:           sizes,
		MayGo:           r.MayEvict,
		Price:           r.price,
		OnRelease:       r.noteRelease,
		Barred:          r.barred(),
		OnlyPreemptible: r.ReachesOnlyBorrowers(),
	}
	q.Request.OnlyCluster = r.Claimant.Segment.Cluster
	if r.Claimant.Segment.Model != "" {
		q.Request.Shape = p.shapeOnModel(&r.Claimant)
	}
	if p.view.Level >= level.Resizing {
		q.Comeback = func(a *preempt.Allocation) *place.Request {
			return p.IdleRequest(RunningJob(p.tree.Leaf(a.Queue), a.Job))
		}
	}
	return q
}

// barred returns the resources that the claimant asks for, and that none of the right's grounds lets it lack.
func (r *Right) barred() resource.Set {
	if r.Grounds&^underGuarantees != 0 {
		return resource.Set{}
	}
	return barredBy(r.Claimant.localTitles, barredBy(r.Claimant.titles, r.Claimant.Total.Set()))
}

// ReachesOnlyBorrowers reports whether every attempt that the right may evict is in a leaf that borrows.
func (r *Right) ReachesOnlyBorrowers() bool {
	for i := range grounds {
		if r.Grounds.has(i) && !grounds[i].onlyBorrowers {
			return false
		}
	}
	return true
}
