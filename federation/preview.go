package federation

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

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
	// These have the jobs that were placed, and why others were evicted.
	placed  map[JobID]bool
	evicted map[JobID]*musterv1.PlannedJob
}

// NewPreview takes over a fork.
func NewPreview(fork *State, s Settings, now time.Time) *Preview {
	return &Preview{state: fork, planner: NewPlanner(s), now: now, placed: map[JobID]bool{}, evicted: map[JobID]*musterv1.PlannedJob{}}
}

// Step runs a round, and reports whether anything came of it.
func (p *Preview) Step() bool {
	p.round = p.planner.Round(p.state.View(), p.now)
	plan := p.round.Plan()
	if plan != nil {
		p.apply(&logv1.Command{Op: &logv1.Command_Plan{Plan: plan}})
	}
	view := p.state.View()
	for _, hold := range plan.GetHolds() {
		for _, victim := range hold.GetVictims() {
			if id := JobID(victim.GetJob()); victim.GetGround() != logv1.Victim_Leaving && !p.placed[id] {
				p.evicted[id] = planned(view.Job(id))
			}
		}
	}
	for _, placement := range plan.GetPlacements() {
		p.placed[JobID(placement.GetJob())] = true
	}
	if plan != nil {
		return true
	}
	for id, job := range view.v.Stopping.All() {
		for _, piece := range job.Pieces() {
			if view.Unheard(id) == "" {
				gone := &logv1.Report{Job: uint64(id), Attempt: job.Latest().Number, Progress: logv1.Progress_Gone, Outcome: &logv1.Outcome{Reason: logv1.Outcome_Stopped}}
				p.apply(&logv1.Command{Op: &logv1.Command_Reports{Reports: &logv1.Reports{Cluster: piece.Cluster, Agent: piece.PreparedBy, Reports: []*logv1.Report{gone}}}})
			}
		}
	}
	return p.state.View().v.Stopping.Len() < view.v.Stopping.Len()
}

func (p *Preview) apply(command *logv1.Command) {
	command.Time = p.now.UnixNano()
	_, _ = p.state.Apply(command) // no plan or report is refused
}

var claimantID = regexp.MustCompile(` \((\S+)\)`)

// Result sums up the steps. It takes what became of the documents that were applied to the fork, and the View that was forked.
func (p *Preview) Result(applied []*musterv1.Applied, forked *View) *musterv1.PlanResponse {
	result, view := &musterv1.PlanResponse{Applied: applied}, p.round.View()
	add := func(list *[]*musterv1.PlannedJob, id JobID, job *musterv1.PlannedJob) {
		if *list = append(*list, job); id > forked.v.LastJob {
			job.Id = ""
		}
	}
	for _, id := range slices.Sorted(maps.Keys(p.placed)) {
		if view.v.Jobs.Get(id).Pieces() != nil {
			add(&result.Starts, id, planned(view.Job(id)))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(p.evicted)) {
		job := p.evicted[id]
		job.Message = strings.Replace(job.GetMessage(), " took its room", " would take its room", 1)
		if claimant := claimantID.FindStringSubmatch(job.GetMessage()); claimant != nil && view.v.ParseID(claimant[1]) > forked.v.LastJob {
			job.Message = strings.Replace(job.GetMessage(), claimant[0], "", 1)
		}
		add(&result.Evictions, id, job)
	}
	for _, a := range applied {
		id := view.v.ParseID(a.GetId())
		if job := view.v.Jobs.Get(id); job != nil && job.State == state.Pending {
			waiting := planned(p.round.Job(id))
			waiting.Pods = nil
			add(&result.Waits, id, waiting)
		}
		if id > forked.v.LastJob {
			a.Id = ""
		}
	}
	return result
}

func planned(job *musterv1.Job) *musterv1.PlannedJob {
	s := job.GetStatus()
	for _, pod := range s.GetPods() {
		pod.Gone = false
	}
	return &musterv1.PlannedJob{Name: job.GetName(), Id: s.GetId(), Queue: job.GetQueue(), Pods: s.GetPods(), Reason: s.GetReason(), Message: s.GetMessage()}
}
