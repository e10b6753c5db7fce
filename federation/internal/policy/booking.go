package policy

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A victim's SIGKILL is due this long before the slot that it makes way for.
const margin = state.Time(time.Second)

// A Booking is the right of a reservation's job to its place in a slot. It is a right to what the slot books, and to what comes
// along with that as it does with a guarantee. For anything more, the job may evict only plain borrowers.
type Booking struct {
	// Unbooked has the resources of which the job asks for more than that, and than its queue's guarantees allow.
	Unbooked resource.Set

	right  *Right
	booked resource.Set
	start  state.Time
}

// Booking returns the right of a job that is to have total in a slot.
func (p *Policy) Booking(job *Job, total resource.Vector, slot *state.Slot) *Booking {
	b := &Booking{right: &Right{Claimant: Claimant{Job: job, Total: total}, policy: p}, start: slot.Start}
	b.booked, b.Unbooked = p.resourcesBooked(p.view.Reservations.Get(job.Reservation), slot.Booking, total)
	for q := range job.Leaf.Path() {
		b.Unbooked = b.Unbooked.Without(q.Allows(total))
	}
	return b
}

// resourcesBooked returns those that some allocations book, and those of which a total has more than comes along with them.
func (p *Policy) resourcesBooked(r *state.Reservation, on calendar.Booking, total resource.Vector) (booked, unbooked resource.Set) {
	var sizes resource.Vector
	for _, allocation := range on {
		sizes.Add(1, r.Stages[allocation.Stage].Size)
	}
	asGuarantee := p.tree.Fleet.NewStake(wholeFleet, total.Where(sizes))
	return sizes.Set(), total.Set().Without(asGuarantee.Allows(total))
}

// slotKeeps reports whether a victim is safe in its reservation's slot. It may be evicted only for a resource that it has borrowed
// beyond its booking, and only by a claimant that lacks nothing there which is booked.
func (p *Policy) slotKeeps(v preempt.Victim, lacked resource.Set) bool {
	if !v.Booked {
		return false
	}
	reservation := p.view.Reservations.Get(v.Reservation)
	slots := reservation.Slots(p.now)
	if slots == nil {
		return true // The slot has just ended, and the plan makes it an ordinary job.
	}
	booked, unbooked := p.resourcesBooked(reservation, slots[0].Booking, v.Total)
	return v.Lacked.Intersection(lacked).Overlaps(booked) || !v.Lacked.Overlaps(unbooked)
}

// Query returns the search for the attempts that must make way. It reaches none that is protected, or whose own slot has not
// ended by then.
func (b *Booking) Query(request *place.Request) preempt.Query {
	p := b.right.policy
	return preempt.Query{
		Request:   request,
		OnRelease: b.right.noteRelease,
		MayGo: func(v preempt.Victim, _ resource.Set) bool {
			if v.IsLeaving() || p.LeavesUnasked(v.Allocation, b.start) {
				return true
			}
			isInTheWay := !v.Lacked.Intersection(v.Total.Set()).Without(b.Unbooked).IsEmpty()
			return !v.Protected && v.Latest().BookedUntil <= b.start && (isInTheWay || b.guarantorOf(v) == nil)
		},
		Price: func(v preempt.Victim) preempt.Cost {
			if v.IsLeaving() || p.LeavesUnasked(v.Allocation, b.start) {
				return preempt.Cost{}
			}
			cost := b.right.price(v)
			if b.guarantorOf(v) != nil {
				cost.Tier = 1
			}
			return cost
		},
	}
}

// guarantorOf returns the queue that would keep a victim from a job that had a guarantee in place of the booking, or nil.
func (b *Booking) guarantorOf(v preempt.Victim) *queues.Queue {
	return b.right.objectionToTaking(wholeFleet, v, v.Lacked.Overlaps(b.Unbooked)).Queue
}

// MustMove returns those of the victims that may go only if they have room elsewhere, since their queues would otherwise be left
// short of their guarantees. The booking is known to take nothing from them of the resources that are spared.
func (b *Booking) MustMove(victims []preempt.Victim, spared resource.Set) (moving []*preempt.Allocation) {
	p := b.right.policy
	defer b.right.forgetGone()
	for _, v := range victims {
		isEvicted := !v.IsLeaving() && !p.LeavesUnasked(v.Allocation, b.start)
		if q := b.guarantorOf(v); isEvicted && q != nil && b.cutsInto(q, v.Lacked.Without(spared)) {
			moving = append(moving, v.Allocation)
		}
		b.right.noteRelease(v, 1)
	}
	return moving
}

// cutsInto reports whether to take some resources from a queue may keep it from using its guarantee. The calendar keeps enough of
// what both the guarantee and the booking name. And a guarantee does not rest on anything scarcer than it names: one of GPUs is of no
// use without CPUs, but one of CPUs needs no GPUs.
func (b *Booking) cutsInto(q *queues.Queue, taken resource.Set) bool {
	for r := range taken.All() {
		if !b.booked.Has(r) || !q.Named.Has(r) && r < q.Named.Scarcest() {
			return true
		}
	}
	return false
}

// MoveQuery returns the search for other room for an attempt, at its present size: free room, or that of borrowers. It passes
// over the attempts that are gone already.
func (p *Policy) MoveQuery(a *preempt.Allocation, gone map[*preempt.Allocation]bool) preempt.Query {
	job := RunningJob(p.tree.Leaf(a.Queue), a.Job)
	right := &Right{Claimant: Claimant{Job: job, Total: a.Total}, policy: p}
	return preempt.Query{
		Request: p.IdleRequest(job), Sizes: a.Shape.Count(a.Latest().Assignments), Quick: true,
		Price: right.price, OnRelease: right.noteRelease,
		MayGo: func(v preempt.Victim, _ resource.Set) bool {
			return !gone[v.Allocation] && (v.IsLeaving() || !v.Protected && !v.Booked && right.isBorrowed(v))
		},
	}
}

// LeavesUnasked reports whether an attempt needs no eviction for a slot: it is leaving as fast as an eviction would make it, or
// its time limit ends in time.
func (p *Policy) LeavesUnasked(a *preempt.Allocation, start state.Time) bool {
	if a.IsStopping() {
		return a.IsLeaving() && (!a.Stopping || p.graceIfEvicted(a.Job) == a.Grace())
	}
	if a.TimeLimit == 0 || start <= p.now {
		return false
	}
	return a.Latest().Placed+state.Time(a.TimeLimit+a.Grace()) <= start+margin
}

// EvictAt returns when an attempt must be told to stop, to be gone by the start of a slot. An attempt that runs in a slot
// of its own gives up no more than a tenth of that.
func (p *Policy) EvictAt(a *preempt.Allocation, start state.Time) state.Time {
	at := start - margin - state.Time(p.graceIfEvicted(a.Job))
	if attempt := a.Latest(); attempt.BookedUntil != 0 {
		return max(at, attempt.BookedUntil-(attempt.BookedUntil-attempt.Placed)/10)
	}
	return at
}

// CameLate reports whether an attempt was placed so shortly before a slot that it was not lent any job's place there.
func CameLate(a *preempt.Allocation, start state.Time) bool {
	return a.Latest().Placed+state.Time(a.GracePeriod+shortestLoan) > start
}
