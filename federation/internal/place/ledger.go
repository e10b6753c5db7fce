package place

import (
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A ledger is what pods are charged to. Nodes and quotas are ledgers.
type ledger struct {
	load      resource.Vector
	nominated []nominatedPart
}

// A nominatedPart is as much of a nomination as falls on one ledger.
type nominatedPart struct {
	nomination *Nomination
	// isBookedByOthers means that the part is of the nomination's Booked, and is no room for the job itself.
	isBookedByOthers bool
	amount           resource.Vector
	// These two are set on a node.
	pods    int
	segment state.Segment
}

// taken returns the load, with what is booked and with the nominations that bind a request. It also counts the pods of those
// nominations. The caller must not change the vector.
//
// A nomination counts in full, although some of the load may end before it is due. That keeps a little too much, but needs no
// forecast for each node.
func (l *ledger) taken(r *Request, booked resource.Vector) (taken resource.Vector, nominatedPods int) {
	if booked == nil && l.nominated == nil {
		return l.load, 0
	}
	taken = l.load.Plus(1, booked)
	for _, kept := range l.nominated {
		if kept.binds(r) {
			taken.Add(1, kept.amount)
			nominatedPods += kept.pods
		}
	}
	return taken, nominatedPods
}

// held adds up the holds that bind a request.
func (l *ledger) held(r *Request) (amount resource.Vector, pods int) {
	for _, kept := range l.nominated {
		if kept.holdsAgainst(r) {
			amount.Add(1, kept.amount)
			pods += kept.pods
		}
	}
	return amount, pods
}

// HeldFor returns a job whose held room a request must leave alone, or nil.
func (l *ledger) HeldFor(r *Request) *state.Job {
	for _, kept := range l.nominated {
		if kept.holdsAgainst(r) {
			return kept.nomination.Job
		}
	}
	return nil
}

// Lack is what must come free on a node, or in a quota, before some pods fit.
type Lack struct {
	// Amount has only resources that the pods ask for.
	Amount resource.Vector
	Pods   int
}

// IsZero reports whether nothing is lacking.
func (l Lack) IsZero() bool { return l.Pods == 0 && l.Amount.IsZero() }

// IsEasedBy reports whether less would be lacking without some pods, whose requests add up to total.
func (l Lack) IsEasedBy(pods int, total resource.Vector) bool {
	for i, amount := range l.Amount {
		if amount > 0 && total.At(i) > 0 {
			return true
		}
	}
	return l.Pods > 0 && pods > 0
}

// IsMetBy reports whether nothing would be lacking without some pods, whose requests add up to total.
func (l Lack) IsMetBy(pods int, total resource.Vector) bool {
	return pods >= l.Pods && total.Covers(l.Amount)
}

// Without returns what is still lacking without some pods, whose requests add up to total.
func (l Lack) Without(pods int, total resource.Vector) Lack {
	return Lack{Amount: l.Amount.Without(total), Pods: max(l.Pods-pods, 0)}
}

// excess returns by how much more would take a ledger over its limit, in the resources that more has some of.
func excess(taken, more resource.Vector, limit func(resource int) int64) resource.Vector {
	over := make(resource.Vector, len(more))
	for i, amount := range more {
		if amount > 0 {
			over[i] = max(0, taken.At(i)+amount-limit(i))
		}
	}
	return over
}
