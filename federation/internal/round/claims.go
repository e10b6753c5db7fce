package round

import (
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/state"
)

// serveClaims is step 4. It starts each job whose claim from an earlier round is met, and keeps the room of the others.
//
// Claims do not keep each other out while they are checked. Two that share a node would else each wait for the other's
// victims.
func (s *steps) serveClaims() {
	var unmet []*policy.Hold
	for _, record := range s.view.WithHolds.All() {
		if !record.Hold.Claims() {
			continue
		}
		h := s.newHold(record)
		if settled := s.settleClaim(h); !settled {
			unmet = append(unmet, h)
		}
	}
	nominations := make([]place.Nomination, len(unmet))
	for i, h := range unmet {
		nominations[i] = place.Nomination{Job: h.Record, Claim: true}
		s.cache.Nominate(&nominations[i], h.Record.Hold.Assignments)
	}
	// As much room may have come free elsewhere.
	for i, h := range unmet {
		claimed := h.Record.Hold.Assignments
		elsewhere := s.cache.Room().Search(s.policy.Request(h.Job, nil)).Fit(h.Job.Shape.Count(claimed))
		if elsewhere == nil || s.plan.isFull() {
			s.plan.chargeQueue(h.Job, claimed)
			continue
		}
		nominations[i].Withdrawn = true
		s.plan.start(h.Job, elsewhere)
	}
}

// settleClaim starts a claimant whose room is free, or drops a claim that will not be met. It returns false if the claim
// must wait on.
func (s *steps) settleClaim(h *policy.Hold) bool {
	claim := h.Record.Hold
	if s.view.PiecesOf(h.Job.Shape, claim.Assignments) == nil { // The job can no longer run on those nodes.
		s.plan.dropHold(h.Job)
		return true
	}
	if !s.plan.isFull() && s.cache.Room().Fits(s.policy.Request(h.Job, nil), claim.Assignments) {
		s.plan.start(h.Job, claim.Assignments)
		return true
	}
	if victimsHang := s.policy.HangsAt(claim.Deadline); victimsHang > s.now {
		s.alarm.set(victimsHang)
		return false
	}
	s.plan.dropHold(h.Job)
	return true
}

// newHold adds a job's hold or claim to those of the round. No room is kept for it yet.
func (s *steps) newHold(record *state.Job) *policy.Hold {
	job := policy.JobOf(s.tree.Leaf(record.Queue), record)
	job.Hold = &policy.Hold{Job: job, Record: record}
	s.result.Holds[record.ID] = job.Hold
	return job.Hold
}
