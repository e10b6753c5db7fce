package check

import (
	"maps"
	"slices"
	"time"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

func covers(a *musterv1.Allocation, t time.Time) bool {
	return !a.GetStart().AsTime().After(t) && a.GetEnd().AsTime().After(t)
}

// ahead returns a reservation's allocations that have not ended.
func ahead(r *musterv1.Reservation, now time.Time) (left []*musterv1.Allocation) {
	for _, a := range r.GetStatus().GetAllocations() {
		if a.GetEnd().AsTime().After(now) {
			left = append(left, a)
		}
	}
	return left
}

// Bookings requires that each reservation's next occurrence lies on nodes that it may use, and that none of those is
// overbooked from a time on. A paused federation looks at its bookings again only when it is resumed.
func (c *Checker) Bookings(s State, now time.Time) {
	if s.Paused {
		return
	}
	for _, r := range s.Reservations {
		for _, a := range ahead(r, now) {
			if len(a.GetNodes()) > 0 { // only the next occurrence lists them
				c.booking(s, r, a, now)
			}
		}
	}
}

func (c *Checker) booking(s State, r *musterv1.Reservation, a *musterv1.Allocation, now time.Time) {
	stage := r.GetStages()[a.GetStage()]
	clusterIsSelected := selects(r.GetClusterSelector(), s.cluster(a.GetCluster()).GetLabels())
	for name := range a.GetNodes() {
		node := s.node(a.GetCluster(), name)
		isUsable := clusterIsSelected && selects(stage.GetNodeSelector(), node.GetLabels()) && s.isOpen(node)
		isUsable = isUsable && admits(stage.GetGpuModels(), node.GetGpuModel())
		c.require(isUsable, 7, "reservation %s keeps node %s, which it cannot use", r.GetName(), name)
	}
	c.bookedModels(s, r, a)
	from := a.GetStart().AsTime()
	if from.Before(now) {
		from = now
	}
	booked := s.bookedAt(from)
	overrun := s.overrun(booked, booked)
	c.require(overrun == "", 7, "in the slot of reservation %s, %s", r.GetName(), overrun)
}

func (s State) bookedAt(t time.Time) ledger {
	booked := ledger{}
	for _, r := range s.Reservations {
		for _, a := range r.GetStatus().GetAllocations() {
			if !covers(a, t) {
				continue
			}
			for node, pods := range a.GetNodes() {
				on := account{cluster: a.GetCluster(), node: node}
				booked.add(on, int(pods), r.GetStages()[a.GetStage()].GetResources())
				if s.Level >= level.BookedPods {
					booked[on][podSlots] += int64(pods) * 1000
				}
			}
		}
	}
	return booked
}

// Honoured requires that no job waits for longer than allowed in a slot that plainly holds it, and that no reservation goes
// for as long without either room or the word that it is broken. It returns the jobs that are due. Call it as Owed.
func (c *Checker) Honoured(s State, allowed time.Duration) (due []*musterv1.Job) {
	for _, doc := range s.Jobs {
		isDue := isPending(doc) && s.slotHolds(doc)
		if isDue {
			due = append(due, doc)
		}
		waited := c.jobs[doc.GetName()].due.update(isDue, s.Now)
		if waited > allowed {
			c.fail(7, "job %s has waited for %v in its slot: %s", doc.GetName(), allowed, doc.GetStatus().GetMessage())
		}
	}
	for _, r := range s.Reservations {
		state := r.GetStatus().GetState()
		shouldHaveRoom := state != musterv1.ReservationStatus_Broken && state != musterv1.ReservationStatus_Ended
		lacksRoom := shouldHaveRoom && len(ahead(r, s.Now)) == 0
		waited := c.reservation(r.GetName()).lacksRoom.update(lacksRoom, s.Now)
		if waited > allowed {
			c.fail(7, "reservation %s has no room, and does not say so", r.GetName())
		}
	}
	return due
}

// slotHolds reports whether a job is the only one of its stage, has pods like that stage's, and was there for the slot that
// is on. A protected job must also keep clear of later slots, so it counts only if there is none.
func (s State) slotHolds(doc *musterv1.Job) bool {
	r := named(s.Reservations, doc.GetReservation())
	if r == nil || r.GetStatus().GetMessage() != "" || doc.GetStatus().GetAttempt() > 0 {
		return false
	}
	isOwn := func(stage *musterv1.Stage) bool { return stage.GetName() == doc.GetStage() }
	i := max(0, slices.IndexFunc(r.GetStages(), isOwn))
	hasRival := slices.ContainsFunc(s.Jobs, func(other *musterv1.Job) bool {
		mayUseStage := other.GetStage() == doc.GetStage() || other.GetStage() == ""
		return other != doc && other.GetReservation() == r.GetName() && mayUseStage
	})
	isOn := false
	for _, a := range r.GetStatus().GetAllocations() {
		if a.GetOccurrence() != 0 || int(a.GetStage()) != i || !covers(a, s.Now) {
			continue
		}
		if s.protects(doc.GetQueue()) && s.hasOtherBookings(r, a.GetEnd().AsTime()) {
			return false
		}
		isOn = true
		for node := range a.GetNodes() { // a reservation does not say whether its jobs have an image
			if s.unsuited(doc, doc.GetPodSets()[0], s.node(a.GetCluster(), node)) != "" {
				return false
			}
		}
	}
	return isOn && !hasRival && isLike(doc, r, r.GetStages()[i]) && s.FitsWhenIdle(doc) && !s.ownerIsAtLimit(doc)
}

// ownerIsAtLimit reports whether the protected jobs of a job's owner leave it no room under a userMax. A reservation books
// room in its queue, and none for an owner.
func (s State) ownerIsAtLimit(doc *musterv1.Job) bool {
	set := doc.GetPodSets()[0]
	all := s.protectedCharges()
	added := ledger{}
	for queue := range path(doc.GetQueue()) {
		owner := account{queue: queue, owner: doc.GetStatus().GetOwner()}
		all.add(owner, int(set.GetMinCount()), set.GetResources())
		added.add(owner, int(set.GetMinCount()), set.GetResources())
	}
	return doc.GetStatus().GetOwner() != "" && s.overrun(all, added) != ""
}

// hasOtherBookings reports whether any reservation but one has room after a time.
func (s State) hasOtherBookings(r *musterv1.Reservation, after time.Time) bool {
	return slices.ContainsFunc(s.Reservations, func(other *musterv1.Reservation) bool {
		return other != r && len(ahead(other, after)) > 0
	})
}

// isLike reports whether a job asks for no more than one gang of a stage, and for no particular nodes.
func isLike(doc *musterv1.Job, r *musterv1.Reservation, stage *musterv1.Stage) bool {
	set := doc.GetPodSets()[0]
	selectsNothing := len(set.GetNodeSelector())+len(doc.GetClusterSelector()) == 0
	hasNoTopology := doc.GetSameClusterLabel() == "" && set.GetSpread() == nil && set.GetPack() == nil
	samePods := len(doc.GetPodSets()) == 1 && maps.Equal(set.GetResources(), stage.GetResources())
	fitsGang := set.GetMinCount() <= stage.GetGang() && doc.GetMaxClusters() >= r.GetMaxClusters()
	mayBeMixed := len(set.GetGpuModels()) > 0 && len(stage.GetGpuModels()) == 0
	return selectsNothing && hasNoTopology && samePods && fitsGang && !mayBeMixed
}
