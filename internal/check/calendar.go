package check

import (
	"maps"
	"slices"
	"time"

	"github.com/muster-sched/muster/proto/musterv1"
)

// Shaken notes that capacity may have been lost.
func (c *Checker) Shaken() {
	for name := range c.shaken {
		c.shaken[name] = true
	}
}

func covers(a *musterv1.Allocation, t time.Time) bool {
	return !a.GetStart().AsTime().After(t) && a.GetEnd().AsTime().After(t)
}

// Calendar requires that no node is overbooked from now on, and that no reservation is lost, or broken without cause.
// None may be deleted.
func (c *Checker) Calendar(s State, now time.Time) {
	if c.shaken == nil {
		c.shaken = map[string]bool{}
	}
	var instants []time.Time
	for _, r := range s.Reservations {
		shaken := c.shaken[r.GetName()]
		c.require(shaken || r.GetStatus().GetMessage() == "", 7, "reservation %s is broken, and no capacity was lost", r.GetName())
		c.shaken[r.GetName()] = shaken
		for _, a := range r.GetStatus().GetAllocations() {
			if len(a.GetNodes()) > 0 {
				instants = append(instants, slices.MaxFunc([]time.Time{a.GetStart().AsTime(), now}, time.Time.Compare))
			}
		}
	}
	c.require(len(c.shaken) == len(s.Reservations), 1, "a reservation is lost")
	for _, t := range instants {
		booked := s.bookedAt(t)
		for _, a := range accounts(State{Nodes: s.Nodes}) {
			c.require(a.overrun(booked, booked) == "", 7, "%s is overbooked at %v", a.name, t)
		}
	}
}

func (s State) bookedAt(t time.Time) (booked []charge) {
	for _, r := range s.Reservations {
		for _, a := range r.GetStatus().GetAllocations() {
			for node, pods := range a.GetNodes() {
				if covers(a, t) {
					pod := charge{cluster: a.GetCluster(), node: node, amounts: parse(r.GetStages()[a.GetStage()].GetResources())}
					booked = append(booked, slices.Repeat([]charge{pod}, int(pods))...)
				}
			}
		}
	}
	return booked
}

// Honoured requires that no job waits for longer than allowed in a slot that plainly holds it. Call it often, while all
// clusters are well.
func (c *Checker) Honoured(s State, now time.Time, allowed time.Duration) {
	for _, doc := range s.Jobs {
		i := slices.IndexFunc(s.Reservations, func(r *musterv1.Reservation) bool { return r.GetName() == doc.GetReservation() })
		switch j := c.jobs[doc.GetName()]; {
		case i < 0 || doc.GetStatus().GetAttempt() > 0 || doc.GetStatus().GetState() != musterv1.JobStatus_Pending || !s.holds(s.Reservations[i], doc, now):
			j.dueSince = time.Time{}
		case j.dueSince.IsZero():
			j.dueSince = now
		default:
			c.require(now.Sub(j.dueSince) <= allowed, 7, "job %s has waited for %v in its slot: %s", doc.GetName(), allowed, doc.GetStatus().GetMessage())
		}
	}
}

// holds reports whether a job is the only one of a reservation, has pods like its one stage's, and has waited for the
// slot that is on. A protected job must also keep clear of later slots, which is the scheduler's to say.
func (s State) holds(r *musterv1.Reservation, doc *musterv1.Job, now time.Time) bool {
	set, stage := doc.GetPodSets()[0], r.GetStages()[0]
	alike := len(doc.GetPodSets())+len(r.GetStages()) == 2 && maps.Equal(set.GetResources(), stage.GetResources()) &&
		set.GetMinCount() <= stage.GetGang() && doc.GetMaxClusters() >= r.GetMaxClusters()
	rivals := slices.ContainsFunc(s.Jobs, func(other *musterv1.Job) bool { return other != doc && other.GetReservation() == r.GetName() })
	return alike && !rivals && !s.protects(doc.GetQueue()) && r.GetStatus().GetMessage() == "" &&
		slices.ContainsFunc(r.GetStatus().GetAllocations(), func(a *musterv1.Allocation) bool { return a.GetOccurrence() == 0 && covers(a, now) })
}
