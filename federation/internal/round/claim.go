package round

import (
	"maps"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
	"github.com/muster-sched/muster/proto/logv1"
)

// Pods that are still there this long after their SIGKILL was due are taken to hang.
const hangsAfter = 10 * time.Second

// A claim is room that a job gets by evicting others.
type claim struct {
	*preempt.Result
	*right
}

// findClaim returns the largest claim that a job has a right to, or nil. If the job could start on the given slots,
// only its guarantee lets it ask for more.
func (p *planning) findClaim(c *candidate, slots []*state.Assignment) (best *claim) {
	blocked := slots == nil
	if c.hold == nil && blocked && !p.hasRight(c.leaf, c.least) || !blocked && (resource.Compare(c.least, c.most) == 0 || resource.Compare(c.Shape.Request("", slots), c.most) == 0) {
		return nil
	}
	gang.Reduce(c.Shape.Ranges(), func(sizes []int) bool {
		for r := range p.rights(c, c.Shape.Total(sizes), blocked) {
			if found := r.clear(sizes); found != nil {
				best = &claim{found, r}
				return true
			}
		}
		return false
	})
	if best == nil || !blocked && (len(best.Victims) == 0 || best.total.Short(c.Shape.Request("", slots)) >= 0) {
		return nil
	}
	return best
}

// clear returns the room that a right gives, or nil.
func (r *right) clear(sizes []int) *preempt.Result {
	tenants, c := r.ranked(), r.claimant
	req := preempt.Query{Sizes: sizes, IsCandidate: r.may, Price: r.price, AllowsAll: r.together, OnRelease: r.imagine}
	if req.OnlyPreemptible = slices.Equal(r.grounds, []logv1.Victim_Ground{logv1.Victim_Guarantee}) || slices.Equal(r.grounds, []logv1.Victim_Ground{logv1.Victim_Share}); req.OnlyPreemptible {
		if r.hopes[c.ShapeKey] == nil {
			r.hopes[c.ShapeKey] = tenants.UpperBound(&r.room, c.Shape, nil)
		}
		for set, pods := range sizes {
			if pods > r.hopes[c.ShapeKey][set] {
				return nil
			}
		}
	}
	req.Request, tenants.Examined = r.guest(c, r.total), 0
	req.Request.OnlyCluster, req.Quick = r.cluster, r.work > r.Bounds.Value(bound.CarefulWork)
	if req.Quick {
		r.Bounds.Reached(bound.CarefulWork)
	}
	found := tenants.FindVictims(&r.room, req)
	if r.work += tenants.Examined; slices.Contains(r.grounds, logv1.Victim_Share) {
		r.balance.work += tenants.Examined
	}
	if found == nil || !r.affords(found.Victims) {
		return nil
	}
	return found
}

// claim plans the evictions, and keeps their room for the claimant.
func (p *planning) claim(c *candidate, found *claim) {
	decision := &logv1.Hold{Job: uint64(c.turn.Job), Attempt: c.attempt, Slots: found.Assignments}
	for _, t := range found.Victims {
		ground, _ := found.against(t)
		decision.Victims = append(decision.Victims, &logv1.Victim{Job: uint64(t.ID), Attempt: t.Latest().Number, Ground: ground})
		decision.Deadline = max(decision.Deadline, int64(p.killed(t.Job)))
	}
	for i, t := range found.Victims {
		if ground := decision.Victims[i].GetGround(); ground != logv1.Victim_Leaving {
			if p.evict(t); ground == logv1.Victim_Share {
				p.balance.spend(p.leaves[t.Queue], t.Total)
			}
		}
	}
	p.Plan.Holds = append(p.Plan.Holds, decision)
	p.spend(found.Assignments)
	p.room.Nominate(&place.Nomination{Job: p.View.Jobs.Get(c.turn.Job), Claim: true}, found.Assignments)
	c.leaf.admit(c.Shape, found.Assignments)
}

func (p *planning) evict(t *preempt.Allocation) {
	if t.EvictedIn, p.budget = p.rounds, p.budget-decisionBytes; !t.OutsideFleet {
		p.leaves[t.Queue].charge(-1, t.Total)
	}
}

// killed returns when a job's SIGKILL is due, if it is told to stop by now.
func (p *planning) killed(job *state.Job) state.Time {
	stopped := p.now
	if job.State == state.Stopping {
		stopped = job.Latest().Stopped
	}
	return stopped + state.Time(job.Grace())
}

// hung returns when pods that were to be killed at a time are taken to hang. The brokers' downtime does not count.
func (p *planning) hung(killed state.Time) state.Time {
	return max(killed, p.View.LeaderSince) + state.Time(hangsAfter)
}

// serveClaims starts the claimants whose room is free, and gives up the claims that will not be met.
func (p *planning) serveClaims() {
	var unmet []*hold
	for _, job := range p.View.WithHolds.All() {
		if !job.Hold.Claims() {
			continue
		}
		// Claims do not bind each other here. Two that share a node would each wait for the other's victims.
		switch h := p.holdOf(job); {
		case p.View.PiecesOf(job.Shape, job.Hold.Assignments) == nil:
			p.letGo(h)
		case p.budget > 0 && p.room.Fits(p.guest(h.candidate, nil), job.Hold.Assignments):
			p.start(h.candidate, job.Hold.Assignments)
		case p.reached(p.hung(job.Hold.Deadline)):
			p.letGo(h)
		default:
			unmet = append(unmet, h)
		}
	}
	for _, h := range unmet {
		h.Claim = true
		p.room.Nominate(&h.Nomination, h.Job.Hold.Assignments)
	}
	// Room may have come free elsewhere.
	for _, h := range unmet {
		slots := h.Job.Hold.Assignments
		if other := p.room.Search(p.guest(h.candidate, nil)).Fit(h.Shape.Count(slots)); other != nil && p.budget > 0 {
			h.Withdrawn = true
			p.start(h.candidate, other)
		} else {
			h.leaf.admit(h.Shape, slots)
		}
	}
}

// names returns those of the victims, which are not told anything. The claim may be nil.
func (c *claim) names() []string {
	if c == nil {
		return nil
	}
	names := map[string]bool{}
	for _, t := range c.Victims {
		names[t.Name] = true
	}
	return slices.Sorted(maps.Keys(names))
}
