package policy

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
)

const (
	// Balancing goes on while its evictions follow each other within this time.
	balancingGoesOn = 10 * time.Minute
	// After that, it rests for this long, unless a queue has no more than wideGap of its ideal.
	balancingRests = 6 * time.Hour
)

var wideGap = resource.Ratio{Part: 1, Of: 2}

// A balance paces the evening out of shares between borrowers, within one round.
type balance struct {
	stopped bool
	// excess is what each leaf has still to give up, by its number. It is measured when a job first asks for it, and so
	// counts what the round has started until then. It is nil before that.
	excess    []resource.Vector
	anyExcess bool // when it was measured
	// most is what the round may take from all leaves together, and taken what it has.
	most  resource.Limit
	taken resource.Vector
}

// StopBalancing gives no more rights to even out shares in this round.
func (p *Policy) StopBalancing() { p.balance.stopped = true }

// mayBalanceFrom returns from when a leaf may evict others for total, to get its ideal. That is Never unless the leaf would
// be within its ideal with total, and another leaf has something to give up.
func (p *Policy) mayBalanceFrom(leaf *queues.Queue, total resource.Vector) state.Time {
	if p.settings.Pace.RoundCap.Part == 0 || p.balance.stopped || exceedsIdeal(leaf, total) {
		return Never
	}
	p.measureExcess()
	if !p.balance.anyExcess {
		return Never
	}
	return p.nextBalancing(leaf.PartOfIdeal(total))
}

func exceedsIdeal(leaf *queues.Queue, total resource.Vector) bool {
	for r, amount := range total {
		if amount > 0 && leaf.Used.At(r)+amount > leaf.Ideal.At(r) {
			return true
		}
	}
	return false
}

func (p *Policy) measureExcess() {
	b := &p.balance
	if b.excess != nil {
		return
	}
	b.excess, b.most = p.tree.Excess(p.settings.Pace)
	for _, excess := range b.excess {
		b.anyExcess = b.anyExcess || !excess.IsZero()
	}
}

// nextBalancing returns when a queue that has the given part of its ideal may evict for the rest.
//
// Ideals shift with every job that comes or goes, and the order of turns mends small gaps for free. So balancing goes
// on until the shares are even, and then rests unless a gap is wide.
func (p *Policy) nextBalancing(has resource.Ratio) state.Time {
	last := p.view.Balanced
	if last == 0 {
		return always
	}
	soonest := last + state.Time(p.settings.BalanceInterval)
	goesOn := p.now < soonest+state.Time(balancingGoesOn)
	if goesOn || has.Compare(wideGap) <= 0 {
		return soonest
	}
	return max(soonest, last+state.Time(balancingRests))
}

// canSpare reports whether a victim's leaf has an excess of some wanted resource, and keeps its ideal of that without the victim.
func (r *Right) canSpare(v preempt.Victim) bool {
	if r.policy.balance.excess == nil {
		return false
	}
	leaf := r.policy.leafOf(v)
	excess := r.policy.balance.excess[leaf.Number]
	return excess != nil && r.keepsIdeal(leaf, v, excess.Min(r.Claimant.Total))
}

// NoteEviction notes that the round evicts a victim on some ground.
func (p *Policy) NoteEviction(v preempt.Victim, ground logv1.Victim_Ground) {
	if ground != logv1.Victim_Share {
		return
	}
	b, leaf := &p.balance, p.leafOf(v)
	b.taken = b.taken.Plus(1, v.Loss)
	b.excess[leaf.Number] = b.excess[leaf.Number].Without(v.Loss)
}

// KeepsPace reports whether balancing stays within the round's cap with a result's victims. A round's first claim may take all
// that it needs. Otherwise no attempt larger than the cap could ever be evicted, and no gang that large could get its share.
func (r *Right) KeepsPace(found *preempt.Result) bool {
	b := &r.policy.balance
	if b.taken == nil || !r.Balances() {
		return true
	}
	var more resource.Vector
	for i, ground := range r.GroundsFor(found) {
		if ground == logv1.Victim_Share {
			more.Add(1, found.Victims[i].Loss)
		}
	}
	return b.most.Broken(b.taken, more) < 0
}
