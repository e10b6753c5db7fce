package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/check"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

var (
	podFails      = fault("a pod fails")
	leaseRunsOut  = outcome("pods stop themselves when their lease runs out")
	stoppedAsDone = outcome("a piece completes while it is being told to stop")
)

// A supervisor runs the pods of one piece, with or without an agent, as that of the process backend does.
type supervisor struct {
	*host
	piece         *busv1.Piece
	watcher       *run
	pods          []check.Pod
	report        *logv1.Report
	completedSets uint32
	// stoppedAt is when the pods were told to stop.
	stoppedAt time.Duration
	// history is the checker of the history that has started it.
	history *check.Checker
}

func (h *host) supervisorOf(piece *busv1.Piece) *supervisor {
	if s := h.supervisors[piece.GetJob()]; s != nil && s.piece.GetAttempt() == piece.GetAttempt() && s.piece.GetPlaced() == piece.GetPlaced() {
		return s
	}
	return nil
}

func (w *world) isGone(job uint64) bool { return w.observer.View().Job(federation.JobID(job)) == nil }

func (r *run) supervise(piece *busv1.Piece) {
	s := &supervisor{host: r.host, piece: piece, watcher: r, history: r.checker}
	if !r.followsTheLog() {
		s.history = new(check.Checker)
	}
	r.supervisors[piece.GetJob()] = s
	s.watchLease()
	if s.report != nil {
		return
	}
	r.say("%s starts attempt %d of %s", r.name, piece.GetAttempt(), piece.GetJobName())
	s.pods = podsOf(piece)
	isBroken := func(set *busv1.PodSet) bool {
		return slices.ContainsFunc(set.GetPods(), func(pods *busv1.Pods) bool { return r.site.broken[pods.GetNode()] })
	}
	for _, pod := range s.pods {
		s.history.Started(pod)
	}
	s.recordUse()
	s.advance(logv1.Progress_Running, nil)
	if r.now < storm && slices.ContainsFunc(piece.GetPodSets(), isBroken) {
		r.reach(nodeBreaks)
		r.after(r.moment(), func() { s.stop(logv1.Outcome_PodFailed) })
	}
	if piece.GetInteractive() != "" && r.now < storm {
		r.after(r.outage(), func() { s.stop(logv1.Outcome_Disconnected) })
	}
	work := must(time.ParseDuration(piece.GetPodSets()[0].GetCommand()[1]))
	r.after(max(0, work-r.savedWork[s.pods[0].Job])+r.moment(), s.exit)
}

func podsOf(piece *busv1.Piece) (pods []check.Pod) {
	name := piece.GetJobName()
	if piece.GetTasks() > 0 {
		name = fmt.Sprint(name, ":", piece.GetTask())
	}
	var size int32
	for _, set := range piece.GetPodSets() {
		pod := check.Pod{Job: name, JobID: piece.GetJobId(), Attempt: piece.GetAttempt()}
		if set.GetEndsJob() {
			pod.Launchers = set.GetSize()
		}
		for _, onNode := range set.GetPods() {
			for i := range onNode.GetCount() {
				pod.Rank = size + onNode.GetFirst() + i
				pods = append(pods, pod)
			}
		}
		size += set.GetSize()
	}
	for i := range pods {
		pods[i].Size = size
	}
	return pods
}

func (s *supervisor) isRunning() bool { return s.report.GetProgress() == logv1.Progress_Running }

// exit is when the pods have done their work.
func (s *supervisor) exit() {
	switch {
	case !s.isRunning():
	case s.strikes(0.05, podFails):
		s.stop(logv1.Outcome_PodFailed)
	case s.piece.GetPodSets()[0].GetEndsJob() && slices.ContainsFunc(s.pods, isWorker):
		s.endLauncher()
	default:
		doc := s.observer.View().Job(federation.JobID(s.piece.GetJob()))
		s.reachIf(doc.GetStatus().GetState() == musterv1.JobStatus_Stopping, stoppedAsDone)
		s.end(&logv1.Outcome{Reason: logv1.Outcome_Completed})
	}
}

func isWorker(pod check.Pod) bool { return pod.Launchers == 0 }

// endLauncher has the pods of the first set complete. The others run until they are stopped.
func (s *supervisor) endLauncher() {
	var workers []check.Pod
	for _, pod := range s.pods {
		if isWorker(pod) {
			workers = append(workers, pod)
		} else {
			s.endPod(pod, true)
			s.completedSets = 1
		}
	}
	s.pods = workers
	s.advance(logv1.Progress_Running, nil)
}

func (s *supervisor) endPod(pod check.Pod, completed bool) {
	s.history.Ended(pod, completed)
	s.history.Releases(pod, s.now)
}

func (s *supervisor) advance(progress logv1.Progress, outcome *logv1.Outcome) {
	s.report = s.piece.Report(progress, outcome)
	s.report.CompletedSets = s.completedSets
	s.watcher.report(s.report)
}

func (s *supervisor) watchLease() {
	lease := time.Duration(s.piece.GetLeaseNanos())
	switch left := s.touch + lease - s.uptime - s.now; {
	case lease == 0 || s.report.GetProgress() > logv1.Progress_Running:
	case left > 0:
		s.after(left, s.watchLease)
	case s.report == nil:
		s.requireCauseForLapse()
		s.end(&logv1.Outcome{Reason: logv1.Outcome_ClusterLost})
	default:
		s.requireCauseForLapse()
		s.reach(leaseRunsOut)
		s.stop(logv1.Outcome_ClusterLost)
	}
}

// evictFrom has the cluster take away the pods on a node.
func (h *host) evictFrom(node string) {
	for _, job := range slices.Sorted(maps.Keys(h.supervisors)) {
		s := h.supervisors[job]
		for _, set := range s.piece.GetPodSets() {
			if slices.ContainsFunc(set.GetPods(), func(pods *busv1.Pods) bool { return pods.GetNode() == node }) {
				s.stop(logv1.Outcome_Evicted)
			}
		}
	}
}

// stop has the pods go at once, or only when they are killed.
func (s *supervisor) stop(reason logv1.Outcome_Reason) {
	if s.isRunning() {
		s.stoppedAt = s.now
		outcome := &logv1.Outcome{Reason: reason}
		if reason == logv1.Outcome_PodFailed && s.IntN(4) > 0 { // An agent of the first release names no rank.
			outcome.Rank = new(pick(s.world, s.pods...).Rank)
		}
		s.advance(logv1.Progress_Failing, outcome)
		s.after(pick(s.world, s.moment(), time.Duration(s.piece.GetGraceNanos())), func() { s.end(nil) })
	}
}

// limitGrace kills the pods, which are stopping, once they have had so long.
func (s *supervisor) limitGrace(grace time.Duration) {
	if grace < time.Duration(s.piece.GetGraceNanos()) {
		s.reach(graceCut)
		s.after(max(s.moment(), s.stoppedAt+grace-s.now), func() { s.end(nil) })
	}
}

func (s *supervisor) end(outcome *logv1.Outcome) {
	if s.report.GetProgress() == logv1.Progress_Gone {
		return
	}
	outcome = cmp.Or(s.report.GetOutcome(), outcome)
	s.say("%s ends attempt %d of %s: %v", s.name, s.piece.GetAttempt(), s.piece.GetJobName(), outcome.GetReason())
	for _, pod := range s.pods {
		s.endPod(pod, outcome.GetReason() == logv1.Outcome_Completed)
	}
	s.advance(logv1.Progress_Gone, outcome)
}
