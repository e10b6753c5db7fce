package federation_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// This file puts plans and states into the words of the scripts in testdata.

func clockTime(t time.Time) string { return t.UTC().Format(time.TimeOnly) }

// printPlan prints a plan's decisions. The view is the one that the plan was made on.
func (p *player) printPlan(view *federation.View, plan *logv1.Plan) {
	for _, expiry := range plan.GetExpiries() {
		p.printf("  time out %s, which is %s", view.Job(federation.JobID(expiry.GetJob())).GetName(), expiry.GetState())
	}
	for _, placement := range plan.GetPlacements() {
		job := view.Job(federation.JobID(placement.GetJob()))
		p.printf("  place %s on %s", job.GetName(), assignmentsText(job, placement.GetSlots()))
	}
	for _, hold := range plan.GetHolds() {
		p.printHold(view, hold)
	}
}

func (p *player) printHold(view *federation.View, hold *logv1.Hold) {
	job := view.Job(federation.JobID(hold.GetJob()))
	if len(hold.GetSlots()) == 0 {
		p.printf("  keep no more room for %s", job.GetName())
		return
	}
	nodes := assignmentsText(job, hold.GetSlots())
	if len(hold.GetVictims()) == 0 {
		p.printf("  hold %s for %s", nodes, job.GetName())
		return
	}
	p.printf("  claim %s for %s", nodes, job.GetName())
	for _, victim := range hold.GetVictims() {
		p.printf("    evict %s (ground: %s)", view.Job(federation.JobID(victim.GetJob())).GetName(), victim.GetGround())
	}
}

// assignmentsText lists nodes with their pods, as in "east-0 (2 worker)". One pod of a job's only pod set is left unsaid.
func assignmentsText(job *musterv1.Job, assignments []*logv1.Slot) string {
	var parts []string
	for _, a := range assignments {
		part := a.GetNode()
		if len(job.GetPodSets()) > 1 {
			part += fmt.Sprintf(" (%d %s)", a.GetPods(), job.GetPodSets()[a.GetPodSet()].GetName())
		} else if a.GetPods() > 1 {
			part += fmt.Sprintf(" (%d pods)", a.GetPods())
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

// printWaiting prints why jobs wait after a round that decided nothing. Neighbours with one reason share a line.
func (p *player) printWaiting(round *federation.Round) {
	type group struct {
		jobs   []string
		reason string
	}
	var groups []group
	for id, job := range p.world.jobs() {
		if job.GetStatus().GetState() != musterv1.JobStatus_Pending {
			continue
		}
		reason := reasonText(round.Job(id).GetStatus())
		if len(groups) == 0 || groups[len(groups)-1].reason != reason {
			groups = append(groups, group{reason: reason})
		}
		last := &groups[len(groups)-1]
		last.jobs = append(last.jobs, job.GetName())
	}
	if len(groups) == 0 {
		p.printf("no job waits")
		return
	}
	p.printf("waiting")
	for _, g := range groups {
		p.printf("  %s: %s", strings.Join(g.jobs, ", "), g.reason)
	}
}

func reasonText(status *musterv1.JobStatus) string {
	if status.GetMessage() == "" {
		return status.GetReason()
	}
	return status.GetReason() + ": " + status.GetMessage()
}

func (p *player) printState(name string) {
	p.printf("%s is %s", name, p.job(name).GetStatus().GetState())
}

// printJobs prints the state of each job, and why it stops or else how its nodes were chosen.
func (p *player) printJobs(jobs []string) {
	for _, name := range jobs {
		status := p.job(name).GetStatus()
		p.printf("%s is %s, in attempt %d", name, status.GetState(), status.GetAttempt())
		p.printf("  %s", cmp.Or(reasonText(status), status.GetPlacement()))
	}
}

// printQueues prints the shares of the queues that have jobs or a guarantee.
func (p *player) printQueues() {
	w := p.world
	for _, q := range w.planner.Round(w.state.View(), w.now).Queues() {
		s := q.GetStatus()
		if len(s.GetGuarantee())+len(s.GetUsed())+len(s.GetPending()) == 0 {
			continue
		}
		p.printf("%s: guarantee %s, used %s, pending %s, ideal %s", q.GetName(),
			amountsText(s.GetGuarantee()), amountsText(s.GetUsed()), amountsText(s.GetPending()), amountsText(s.GetIdeal()))
	}
}

func amountsText(amounts map[string]string) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		parts = append(parts, name+"="+amounts[name])
	}
	return cmp.Or(strings.Join(parts, " "), "none")
}

func (p *player) printReservations() {
	for r := range p.world.state.View().Reservations("", p.world.now) {
		p.printf("%s", reservationText(r))
	}
}

// printRebooked prints the reservations that a plan has changed.
func (p *player) printRebooked(before, after *federation.View) {
	was := map[string]string{}
	for r := range before.Reservations("", p.world.now) {
		was[r.GetName()] = reservationText(r)
	}
	for r := range after.Reservations("", p.world.now) {
		if text := reservationText(r); text != was[r.GetName()] {
			p.printf("  reservation %s", text)
		}
	}
}

func reservationText(r *musterv1.Reservation) string {
	text := fmt.Sprintf("%s is %s", r.GetName(), r.GetStatus().GetState())
	for _, a := range r.GetStatus().GetAllocations() {
		nodes := strings.Join(slices.Sorted(maps.Keys(a.GetNodes())), ", ")
		text += fmt.Sprintf(" from %s to %s on %s", clockTime(a.GetStart().AsTime()), clockTime(a.GetEnd().AsTime()), nodes)
	}
	if message := r.GetStatus().GetMessage(); message != "" {
		text += ": " + message
	}
	return text
}
