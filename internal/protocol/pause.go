package protocol

import (
	"fmt"
	"maps"
	"slices"

	"github.com/muster-sched/muster/proto/busv1"
)

// This many of an agent's differences are listed, and the rest are counted.
const shownDifferences = 100

// NeedsSurvey reports whether the caller must call Survey before it calls Flush. That is so once after a restore.
func (a *Agent) NeedsSurvey() bool {
	return a.history.hasSet() && !a.history.resumed && !a.history.surveyed
}

// Survey takes what the backend keeps output of. That is the only trace of an attempt whose result the lost history had.
func (a *Agent) Survey(remains []*busv1.Remains) {
	a.history.remains = remains
	a.history.surveyed = true
}

// unjudgedRemains returns the remains of the jobs of which differences says nothing. The leader judges those.
func (a *Agent) unjudgedRemains() (unjudged []*busv1.Remains) {
	for _, remains := range a.history.remains {
		local := a.pieces[remains.GetJob()]
		isHere := local != nil && !local.isGone()
		if !isHere && !isPrepared(a.history.set[remains.GetJob()]) {
			unjudged = append(unjudged, remains)
		}
	}
	return unjudged
}

// differences says what the agent will do about its set once the federation is resumed.
func (a *Agent) differences() (lines []string) {
	for _, job := range slices.Sorted(maps.Keys(a.pieces)) {
		local, wanted := a.pieces[job], a.history.set[job]
		if !local.wasStarted() || local.isGone() {
			continue
		}
		name := local.piece.GetJobName()
		if !local.is(wanted) || !isPrepared(wanted) {
			const unknown = "attempt %d of job %s runs, but is not in the backup; resuming stops it"
			lines = append(lines, fmt.Sprintf(unknown, local.piece.GetAttempt(), name))
		} else if wanted.GetOrder() == busv1.Piece_Stop {
			lines = append(lines, "job "+name+" runs, but is to stop; resuming stops it")
		}
	}
	for _, job := range slices.Sorted(maps.Keys(a.history.set)) {
		local, wanted := a.pieces[job], a.history.set[job]
		isHere := local != nil && local.is(wanted)
		if isPrepared(wanted) && !isHere {
			lines = append(lines, runsAgain(wanted.GetJobName()))
		}
	}
	return lines
}

// unknownToBackup says which of an agent's remains are of attempts that the backup does not know.
func (l *Leader) unknownToBackup(remains []*busv1.Remains) (lines []string) {
	for _, r := range remains {
		switch {
		case l.view.Pruned(r.GetJob()):
			const unknown = "job %s has run, but is not in the backup; resuming removes its output"
			lines = append(lines, fmt.Sprintf(unknown, r.GetJobName()))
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
			const orphaned = "%s: job %s was started by an agent that has been replaced; resuming runs it again"
			lines = append(lines, fmt.Sprintf(orphaned, cluster, job))
		}
	}
	for _, agent := range slices.SortedFunc(maps.Keys(l.differences), agentID.compare) {
		for _, line := range l.differences[agent] {
			lines = append(lines, agent.cluster+": "+line)
		}
	}
	return lines
}
