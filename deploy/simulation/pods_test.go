package simulation

import (
	"cmp"
	"time"

	"github.com/muster-sched/muster/internal/check"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// A supervisor runs the pods of one piece, with or without an agent, as that of the process backend does.
type supervisor struct {
	*host
	piece   *busv1.Piece
	watcher *protocol.Agent
	pods    []check.Pod
	report  *logv1.Report
}

func (h *host) supervisorOf(piece *busv1.Piece) *supervisor {
	if s := h.supervisors[piece.GetJob()]; s != nil && s.piece.GetAttempt() == piece.GetAttempt() {
		return s
	}
	return nil
}

func (h *host) supervise(piece *busv1.Piece) {
	s := &supervisor{host: h, piece: piece, watcher: h.agent}
	h.supervisors[piece.GetJob()] = s
	if s.watchLease(); s.report != nil {
		return
	}
	var size int32
	for _, set := range piece.GetPodSets() {
		for _, pods := range set.GetPods() {
			for i := range pods.GetCount() {
				s.pods = append(s.pods, check.Pod{Job: piece.GetJobName(), JobID: piece.GetJobId(), Attempt: piece.GetAttempt(), Rank: size + pods.GetFirst() + i})
			}
		}
		size += set.GetSize()
	}
	h.say("%s starts attempt %d of %s", h.name, piece.GetAttempt(), piece.GetJobName())
	for i := range s.pods {
		s.pods[i].Size = size
		h.Started(s.pods[i])
	}
	s.reach(logv1.Progress_Running, nil)
	h.after(must(time.ParseDuration(piece.GetPodSets()[0].GetCommand()[1]))+h.moment(), func() {
		switch {
		case s.report.GetProgress() != logv1.Progress_Running:
		case h.strikes(0.05, "pod failed"):
			s.stop(logv1.Outcome_PodFailed)
		default:
			s.end(&logv1.Outcome{Reason: logv1.Outcome_Completed})
		}
	})
}

func (s *supervisor) reach(progress logv1.Progress, outcome *logv1.Outcome) {
	s.report = s.piece.Report(progress, outcome)
	s.observe(s.watcher, s.moment(), s.report)
}

func (s *supervisor) watchLease() {
	lease := time.Duration(s.piece.GetLeaseNanos())
	switch left := s.touch + lease - s.uptime - s.now; {
	case lease == 0 || s.broken == selfStop || s.report.GetProgress() > logv1.Progress_Running:
	case left > 0:
		s.after(left, s.watchLease)
	case s.report == nil:
		s.end(&logv1.Outcome{Reason: logv1.Outcome_ClusterLost})
	default:
		s.stop(logv1.Outcome_ClusterLost)
	}
}

// stop has the pods go at once, or only when they are killed.
func (s *supervisor) stop(reason logv1.Outcome_Reason) {
	if s.report.GetProgress() == logv1.Progress_Running {
		s.reach(logv1.Progress_Failing, &logv1.Outcome{Reason: reason})
		s.after(pick(s.world, s.moment(), time.Duration(s.piece.GetGraceNanos())), func() { s.end(nil) })
	}
}

func (s *supervisor) end(outcome *logv1.Outcome) {
	if s.report.GetProgress() == logv1.Progress_Gone {
		return
	}
	outcome = cmp.Or(s.report.GetOutcome(), outcome)
	s.say("%s ends attempt %d of %s: %v", s.name, s.piece.GetAttempt(), s.piece.GetJobName(), outcome.GetReason())
	for _, pod := range s.pods {
		s.Ended(pod, outcome.GetReason() == logv1.Outcome_Completed)
	}
	s.reach(logv1.Progress_Gone, outcome)
}
