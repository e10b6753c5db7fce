package state

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// A job remembers this many attempts.
const keptAttempts = 100

var completed = &logv1.Outcome{Reason: logv1.Outcome_Completed, ExitCode: proto.Int32(0)}

// Order is what the agents must do with the attempt's pieces.
func (a *Attempt) Order() busv1.Piece_Order {
	switch {
	case a.Outcome != nil:
		return busv1.Piece_Stop
	case a.Launched:
		return busv1.Piece_Start
	}
	return busv1.Piece_Prepare
}

// progress returns how far the attempt's slowest piece has come.
func (a *Attempt) progress() logv1.Progress {
	least := logv1.Progress_Gone
	for _, piece := range a.Pieces {
		least = min(least, piece.Progress)
	}
	return least
}

// laggards returns the clusters that hold the attempt back.
func (a *Attempt) laggards() (clusters []string) {
	least := a.progress()
	for _, piece := range a.Pieces {
		if piece.Progress == least {
			clusters = append(clusters, piece.Cluster)
		}
	}
	return clusters
}

func (s *State) reports(cmd *logv1.Reports) {
	for _, report := range cmd.GetReports() {
		job := s.Jobs.Get(JobID(report.GetJob()))
		if s.Learns(job, cmd.GetCluster(), cmd.GetAgent(), report) {
			s.advance(job, cmd.GetCluster(), cmd.GetAgent(), report)
		}
	}
}

// advance moves a piece on. Progress only rises, so reports may come twice and in any order.
func (s *State) advance(old *Job, cluster string, agent *logv1.Agent, r *logv1.Report) {
	job := old.edit()
	piece := job.LivePiece(cluster)
	hasMovedOn := r.GetProgress() > piece.Progress
	piece.Progress = max(piece.Progress, r.GetProgress())
	piece.CompletedSets |= old.completedSetsIn(r)

	outcome := r.GetOutcome()
	switch {
	case !hasMovedOn:
	case piece.Progress == logv1.Progress_Prepared:
		piece.PreparedBy = agent
		piece.Endpoints, piece.Hosts = r.GetEndpoints(), r.GetHosts()
	case piece.Progress == logv1.Progress_Running:
	case outcome.GetReason() == logv1.Outcome_Completed:
		piece.Completed = true
	default:
		if outcome.GetReason() == logv1.Outcome_Refused {
			job.avoid(s.refuser(job, cluster, outcome))
		}
		job.stop(s.reported(job.Latest(), cluster, outcome))
	}
	s.settle(job)
	s.putJob(old, job)
}

// refuser returns what a job is to avoid after a refusal: the node that the agent names, or else the whole cluster.
func (v *View) refuser(job *Job, cluster string, outcome *logv1.Outcome) string {
	isThere := func(a *Assignment) bool { return NodeOf(a) == Pair{cluster, outcome.GetNode()} }
	if v.Level >= level.AvoidedNodes && slices.ContainsFunc(job.Latest().Assignments, isThere) {
		return cluster + "/" + outcome.GetNode()
	}
	return cluster
}

// reported returns what is stored of the outcome of an attempt's piece, which may be nil. Only Apply gives an outcome a Cause.
func (v *View) reported(a *Attempt, cluster string, outcome *logv1.Outcome) *logv1.Outcome {
	if outcome == nil {
		return new(logv1.Outcome)
	}
	stored := &logv1.Outcome{Reason: outcome.Reason, Message: outcome.Message, ExitCode: outcome.ExitCode}
	if outcome.GetReason() == logv1.Outcome_PodFailed && v.Level >= level.BadNodes {
		stored.Rank, stored.Node = a.failedPod(cluster, outcome.Rank)
	}
	return stored
}

// giveUp takes a piece to be gone without its agent's word. If that agent returns, it stops what is left before it starts anything.
func (s *State) giveUp(old *Job, cluster string, outcome *logv1.Outcome) {
	job := old.edit()
	piece := job.LivePiece(cluster)
	piece.Progress = logv1.Progress_Gone
	piece.Abandoned = job.Latest().Launched && job.OnClusterLost == PolicyFail && s.Level >= level.JobChanges
	job.stop(outcome)
	s.settle(job)
	s.putJob(old, job)
}

// Learns reports whether r is news of a piece that holds room, could be true, and comes from the agent that would
// know. The job may be nil.
func (v *View) Learns(j *Job, cluster string, agent *logv1.Agent, r *logv1.Report) bool {
	piece := j.LivePiece(cluster)
	if piece == nil || j.Latest().Number != r.GetAttempt() {
		return false
	}
	hasMoreSets := j.completedSetsIn(r)&^piece.CompletedSets != 0
	isNews := (piece.Progress < r.GetProgress() || hasMoreSets) && r.GetProgress() <= logv1.Progress_Gone
	saysItRan := r.GetProgress() == logv1.Progress_Running || r.GetOutcome().GetReason() == logv1.Outcome_Completed || hasMoreSets
	if !isNews || (saysItRan && !j.Latest().Launched) {
		return false
	}
	if piece.PreparedBy == nil {
		return v.Clusters.Get(cluster).ServedBy(agent)
	}
	return piece.PreparedBy.GetId() == agent.GetId() && piece.PreparedBy.GetRun() <= agent.GetRun()
}

// interrupt evicts the latest attempt. The comeback is the job's claim for the next one, or nil. If the attempt is stopping
// already, it keeps its outcome.
func (s *State) interrupt(old *Job, outcome *logv1.Outcome, comeback *Hold) {
	job := old.edit()
	s.interruptAttempt(job, outcome, comeback)
	s.putJob(old, job)
}

// interruptAttempt is interrupt for a copy from edit.
func (s *State) interruptAttempt(job *Job, outcome *logv1.Outcome, comeback *Hold) {
	job.limitGrace(s.GraceIfEvicted(job, s.Now))
	job.Hold = comeback
	if job.State != Stopping {
		job.stop(outcome)
		s.settle(job)
	}
}

// stop records why the latest attempt must end. The first reason stands, unless a later one outranks it.
func (j *Job) stop(outcome *logv1.Outcome) {
	a := j.Latest()
	switch {
	case a.Outcome == nil || outranks(outcome.GetReason(), a.Outcome.GetReason()):
		a.Outcome = outcome
	case a.Outcome.ExitCode == nil && outcome.ExitCode != nil:
		a.Outcome = proto.CloneOf(a.Outcome)
		a.Outcome.ExitCode = outcome.ExitCode
	}
}

func outranks(later, first logv1.Outcome_Reason) bool {
	switch later {
	case logv1.Outcome_ClusterLost:
		// Its pods may still run, so the job's policy must decide, unless the job is to end anyway.
		return first != later && first != logv1.Outcome_Cancelled && first != logv1.Outcome_TimeLimit
	case logv1.Outcome_Lost, logv1.Outcome_Refused, logv1.Outcome_Evicted:
		// Pods fail when their peers vanish, and may be reported first.
		return first == logv1.Outcome_PodFailed
	default:
		return false
	}
}

func (j *Job) avoid(names ...string) {
	all := slices.Concat(j.Shape.Avoid, names)
	slices.Sort(all)
	j.setAvoid(slices.Compact(all))
}

// settle moves a job on as far as its pieces allow.
func (s *State) settle(job *Job) {
	a := job.Latest()
	progress := a.progress()
	if job.hasEndedBySet() {
		a.Outcome, job.Hold = completed, nil
	}
	if a.Launched && progress >= logv1.Progress_Running && a.Started == 0 {
		a.Started = s.Now
	}
	if a.Outcome != nil && a.Stopped == 0 {
		a.Stopped = s.Now
	}
	switch {
	case a.Outcome != nil && !a.Launched:
		// No piece was told to start, and now none will be, so the room is free without waiting for the agents.
		for i := range a.Pieces {
			a.Pieces[i].Progress = logv1.Progress_Gone
		}
		s.endAttempt(job)
	case progress == logv1.Progress_Gone:
		s.endAttempt(job)
	case a.Outcome != nil:
		job.State = Stopping
	case progress >= logv1.Progress_Running:
		job.State = Running
	case progress == logv1.Progress_Prepared:
		a.Launched = true
	}
}
