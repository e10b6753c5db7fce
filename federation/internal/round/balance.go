package round

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/share"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

const (
	balancingGoesOn = 10 * time.Minute
	balancingRests  = 6 * time.Hour
)

var wideGap = resource.Ratio{Part: 1, Of: 2}

// A balance paces the evening out of shares between borrowers.
type balance struct {
	ideals []*share.Queue // by resource; nil for one that nobody waits for
	// measured means that the leaves have their excess, and due that any of them has some.
	measured, due bool
	budget        resource.Limit
	spent         resource.Vector
	work          int
}

// mayBalance reports whether a leaf would be within its ideal with so much more, and another has some to give up now.
func (p *planning) mayBalance(leaf *queue, more resource.Vector) bool {
	if p.Pace.RoundCap.Part == 0 {
		return false
	}
	if p.balance.work > p.Bounds.Value(bound.BalancingWork) {
		p.Bounds.Reached(bound.BalancingWork)
		return false
	}
	for i, amount := range more {
		if amount > 0 && leaf.used.At(i)+amount > leaf.ideal.At(i) {
			return false
		}
	}
	if b := &p.balance; !b.measured {
		b.measured, b.budget = true, make(resource.Limit, len(b.ideals))
		for i, ideals := range b.ideals {
			if b.budget[i] = resource.Ceiling; ideals == nil {
				continue
			}
			p.root.each(ideals, func(q *queue, claim *share.Queue) { claim.Used = q.used.At(i) })
			b.budget[i] = share.Excess(ideals, p.Pace)
			p.root.each(ideals, func(q *queue, claim *share.Queue) {
				if claim.Excess > 0 {
					q.excess, b.due = q.excess.With(i, claim.Excess), true
				}
			})
		}
	}
	return p.balance.due && p.reached(p.nextBalancing(resource.Dominant(leaf.used, leaf.ideal, more)))
}

// nextBalancing returns when a queue that has the given part of its ideal may evict for it.
//
// Ideals shift with every job that comes or goes, and the order of turns mends small gaps for free. So balancing goes
// on until the shares are even, and then rests unless a gap is wide.
func (p *planning) nextBalancing(has resource.Ratio) state.Time {
	last, interval := p.View.Balanced, state.Time(p.BalanceInterval)
	switch {
	case last == 0:
		return 0
	case has.Compare(wideGap) <= 0 || p.now < last+interval+state.Time(balancingGoesOn):
		return last + interval
	}
	return last + max(interval, state.Time(balancingRests))
}

// affords reports whether so much more may be taken. A round's first claim may take all that it needs, or no large
// victim would ever go and no gang ever come.
func (b *balance) affords(more resource.Vector) bool {
	return b.spent == nil || b.budget.Broken(b.spent, more) < 0
}

func (b *balance) spend(leaf *queue, total resource.Vector) {
	b.spent, leaf.excess = b.spent.Plus(1, total), leaf.excess.Plus(-1, total)
}

// spares reports whether q has an excess of something that is wanted, and keeps its ideal of that without total.
func (q *queue) spares(total, wanted resource.Vector) bool {
	for i, excess := range q.excess {
		if excess > 0 && wanted.At(i) > 0 && total.At(i) > 0 && q.used.At(i)-total[i] >= q.ideal.At(i) {
			return true
		}
	}
	return false
}

// keepsIdeal reports whether q has its ideal even without total and what is taken, in one of the resources that are wanted.
func (q *queue) keepsIdeal(total, taken, wanted resource.Vector) bool {
	for i, amount := range wanted {
		if amount > 0 && total.At(i) > 0 && q.used.At(i)-total[i]-taken.At(i) >= q.ideal.At(i) {
			return true
		}
	}
	return false
}
