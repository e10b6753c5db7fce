package federation

import (
	"maps"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A Preview plays out one instant on a fork of a State: the rounds that would follow, if jobs were gone as soon as they
// were told to stop.
type Preview struct {
	state   *State
	planner *Planner
	now     time.Time
	round   *Round
	placed  map[JobID]bool
	evicted map[JobID]eviction
}

// An eviction is a victim as it was when it was told to stop, and for whom.
type eviction struct {
	victim   *musterv1.PlannedJob
	claimant *state.Job
	ground   logv1.Victim_Ground
}

// NewPreview takes over a fork.
func NewPreview(fork *State, s Settings, now time.Time) *Preview {
	return &Preview{state: fork, planner: NewPlanner(s), now: now, placed: map[JobID]bool{}, evicted: map[JobID]eviction{}}
}

// Step runs a round, and reports whether anything came of it.
func (p *Preview) Step() bool {
	p.round = p.planner.Round(p.state.View(), p.now)
	plan := p.round.Plan()
	if plan == nil {
		return p.endStopping()
	}
	p.apply(&logv1.Command{Op: &logv1.Command_Plan{Plan: plan}})
	for _, hold := range plan.GetHolds() {
		p.noteVictims(hold)
	}
	for _, placement := range plan.GetPlacements() {
		p.placed[JobID(placement.GetJob())] = true
	}
	return true
}

func (p *Preview) noteVictims(hold *logv1.Hold) {
	view := p.state.View()
	claimant := view.v.Job(JobID(hold.GetJob()))
	for _, victim := range hold.GetVictims() {
		id := JobID(victim.GetJob())
		_, isNoted := p.evicted[id]
		wasRunning := victim.GetGround() != logv1.Victim_Leaving && !p.placed[id]
		if wasRunning && !isNoted {
			p.evicted[id] = eviction{planned(view.Job(id)), claimant, victim.GetGround()}
		}
	}
}

// endStopping has the agents that are heard from report their stopping jobs gone. It reports whether any job has ended.
func (p *Preview) endStopping() bool {
	before := p.state.View()
	for id, job := range before.v.Stopping.All() {
		if before.Unheard(id) != "" {
			continue
		}
		for _, piece := range job.Pieces() {
			gone := &logv1.Report{
				Job:      uint64(id),
				Attempt:  job.Latest().Number,
				Progress: logv1.Progress_Gone,
				Outcome:  &logv1.Outcome{Reason: logv1.Outcome_Stopped},
			}
			reports := &logv1.Reports{Cluster: piece.Cluster, Agent: piece.PreparedBy, Reports: []*logv1.Report{gone}}
			p.apply(&logv1.Command{Op: &logv1.Command_Reports{Reports: reports}})
		}
	}
	return p.state.View().v.Stopping.Len() < before.v.Stopping.Len()
}

func (p *Preview) apply(command *logv1.Command) {
	command.Time = p.now.UnixNano()
	_, _ = p.state.Apply(command) // No plan or report is refused.
}

// Result sums up the steps. It takes what became of the documents that were applied to the fork, and the View that was forked.
func (p *Preview) Result(applied []*musterv1.Applied, forked *View) *musterv1.PlanResponse {
	result, view := &musterv1.PlanResponse{Applied: applied}, p.round.View()
	// A job that only the preview has made would get another id in earnest.
	shownID := func(id JobID) string {
		if id == 0 || id > forked.v.LastJob {
			return ""
		}
		return view.v.FormatID(id)
	}
	for _, id := range slices.Sorted(maps.Keys(p.placed)) {
		if view.v.Job(id).Pieces() != nil {
			job := planned(view.Job(id))
			job.Id = shownID(id)
			result.Starts = append(result.Starts, job)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(p.evicted)) {
		e := p.evicted[id]
		e.victim.Message = cause.WouldPreempt(e.claimant.Name, shownID(e.claimant.ID), e.claimant.Queue, e.ground)
		result.Evictions = append(result.Evictions, e.victim)
	}
	for _, a := range applied {
		id := view.v.ParseID(a.GetId())
		a.Id = shownID(id)
		if job := view.v.Job(id); job != nil && view.v.StateOf(job) == state.Pending {
			waiting := planned(p.round.Job(id))
			waiting.Id = a.GetId()
			waiting.Pods = nil
			result.Waits = append(result.Waits, waiting)
		}
	}
	return result
}

func planned(job *musterv1.Job) *musterv1.PlannedJob {
	status := job.GetStatus()
	for _, pod := range status.GetPods() {
		pod.Gone = false
	}
	return &musterv1.PlannedJob{
		Name:    job.GetName(),
		Id:      status.GetId(),
		Queue:   job.GetQueue(),
		Pods:    status.GetPods(),
		Reason:  status.GetReason(),
		Message: status.GetMessage(),
	}
}
