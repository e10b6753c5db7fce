package round

import (
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/state"
)

// serveClaims is step 4. A job that made a claim in an earlier round starts if its victims have gone. A claim that can no
// longer be met is dropped. A job that was stopped to change its size has a claim too.
//
// No room is kept for any claim until all have been checked. Otherwise two claims that share a node would each wait for the
// other's victims.
func (s *steps) serveClaims() {
	var unmet []*policy.Hold
	for _, record := range s.view.WithHolds.All() {
		if !record.Hold.Claims() {
			continue
		}
		h, claim := s.newHold(record), record.Hold
		victimsHang := s.policy.HangsAt(claim.Deadline)
		switch {
		case !s.view.StillSuits(h.Job.Shape, claim.Assignments):
			s.plan.dropHold(h.Job)
		case !s.plan.isFull() && s.cache.Room().Fits(s.policy.Request(h.Job, nil), claim.Assignments):
			s.plan.start(h.Job, claim.Assignments)
		case victimsHang <= s.now:
			s.plan.dropHold(h.Job)
		default:
			s.alarm.set(victimsHang)
			unmet = append(unmet, h)
		}
	}
	for _, record := range s.view.Stopping.All() {
		s.plan.keepComeback(record, record.Comeback())
	}
	s.serveUnmetClaims(unmet)
}

// serveUnmetClaims keeps the room of the claims whose victims are still there. A claimant starts elsewhere instead, if as much
// room has come free there.
func (s *steps) serveUnmetClaims(unmet []*policy.Hold) {
	nominations := make([]place.Nomination, len(unmet))
	for i, h := range unmet {
		nominations[i] = place.Nomination{Job: h.Record, Claim: true}
		s.cache.Nominate(&nominations[i], h.Record.Hold.Assignments)
	}
	for i, h := range unmet {
		claimed := h.Record.Hold.Assignments
		request := s.policy.Request(h.Job, nil)
		request.Shape = request.Shape.NoLaterThan(claimed) // It may have made its claim although a later GPU model was free.
		elsewhere := s.cache.Room().Search(request).Fit(h.Job.Shape.Count(claimed))
		if elsewhere == nil || s.plan.isFull() {
			s.plan.chargeQueue(h.Job, claimed)
			continue
		}
		nominations[i].Withdrawn = true
		s.plan.start(h.Job, elsewhere)
	}
}

// newHold adds a job's hold or claim to those of the round. No room is kept for it yet.
func (s *steps) newHold(record *state.Job) *policy.Hold {
	job := policy.JobOf(s.tree.Leaf(record.Queue), record)
	job.Hold = &policy.Hold{Job: job, Record: record}
	s.result.Holds[record.ID] = job.Hold
	return job.Hold
}
