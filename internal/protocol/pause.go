package protocol

import (
	"fmt"
	"maps"
	"slices"

	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// This many of an agent's differences are listed, and the rest are counted.
const shownDifferences = 100

// NeedsSurvey reports whether the caller must call Survey before it calls Flush. That is so once after a restore.
func (a *Agent) NeedsSurvey() bool { return a.revision > 0 && !a.resumed && !a.surveyed }

// Survey takes what the backend keeps output of. That is the only trace of an attempt whose result the lost history had.
func (a *Agent) Survey(remains []*busv1.Remains) { a.remains, a.surveyed = remains, true }

// unlisted returns the remains of the jobs that differences cannot judge.
func (a *Agent) unlisted() []*busv1.Remains {
	return slices.DeleteFunc(slices.Clone(a.remains), func(r *busv1.Remains) bool {
		h := a.held[r.GetJob()]
		return h != nil && !h.gone() || a.set[r.GetJob()].GetProgress() > logv1.Progress_Assigned
	})
}

// differences says what the agent will do about its set once the federation is resumed.
func (a *Agent) differences() (lines []string) {
	for _, job := range slices.Sorted(maps.Keys(a.held)) {
		h := a.held[job]
		switch name := h.piece.GetJobName(); {
		case h.started == 0 || h.gone():
		case !h.is(a.set[job]) || a.set[job].GetProgress() == logv1.Progress_Assigned:
			lines = append(lines, fmt.Sprintf("attempt %d of job %s runs, but is not in the backup; resuming stops it", h.piece.GetAttempt(), name))
		case a.set[job].GetOrder() == busv1.Piece_Stop:
			lines = append(lines, "job "+name+" runs, but is to stop; resuming stops it")
		}
	}
	for _, job := range slices.Sorted(maps.Keys(a.set)) {
		if piece, h := a.set[job], a.held[job]; piece.GetProgress() > logv1.Progress_Assigned && (h == nil || !h.is(piece)) {
			lines = append(lines, runsAgain(piece.GetJobName()))
		}
	}
	return lines
}

// unknownToBackup says which of an agent's remains are of attempts that the backup does not know.
func (l *Leader) unknownToBackup(remains []*busv1.Remains) (lines []string) {
	for _, r := range remains {
		switch {
		case l.view.Pruned(r.GetJob()):
			lines = append(lines, "job "+r.GetJobName()+" has run, but is not in the backup; resuming removes its output")
		case l.view.WouldRepeat(r.GetJob(), r.GetAttempt()):
			lines = append(lines, runsAgain(r.GetJobName()))
		}
	}
	return lines
}

func runsAgain(job string) string {
	return "job " + job + " has ended since the backup, and its result is lost; resuming runs it again"
}

func shorten(lines []string) []string {
	if more := len(lines) - shownDifferences; more > 0 {
		lines = append(lines[:shownDifferences], fmt.Sprintf("and so for %d more jobs", more))
	}
	return lines
}

// Differences says how the clusters differ from the backup from which a paused federation was restored.
func (l *Leader) Differences() (lines []string) {
	if !l.view.Paused() {
		return nil
	}
	for cluster, member := range l.view.Members() {
		if _, heard := l.differences[agentID{cluster, member.Agent.GetId()}]; !heard {
			lines = append(lines, cluster+": its agent has not reported, so nothing is known of its pods")
		}
		for job := range l.view.Orphans(cluster) {
			lines = append(lines, cluster+": job "+job+" was started by an agent that has been replaced; resuming runs it again")
		}
	}
	for _, agent := range slices.SortedFunc(maps.Keys(l.differences), agentID.compare) {
		for _, line := range l.differences[agent] {
			lines = append(lines, agent.cluster+": "+line)
		}
	}
	return lines
}
