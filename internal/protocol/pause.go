package protocol

import (
	"fmt"
	"maps"
	"slices"

	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// An agent lists this many differences, and counts the rest.
const shownDifferences = 100

// differences says what the agent will do about its set once the federation is resumed.
func (a *Agent) differences() (lines []string) {
	for _, job := range slices.Sorted(maps.Keys(a.held)) {
		h := a.held[job]
		switch name := h.piece.GetJobName(); {
		case h.started == 0 || h.gone():
		case !h.is(a.set[job]):
			lines = append(lines, fmt.Sprintf("attempt %d of job %s runs, but is not in the backup; resuming stops it", h.piece.GetAttempt(), name))
		case a.set[job].GetOrder() == busv1.Piece_Stop:
			lines = append(lines, "job "+name+" runs, but is to stop; resuming stops it")
		}
	}
	for _, job := range slices.Sorted(maps.Keys(a.set)) {
		if piece, h := a.set[job], a.held[job]; piece.GetProgress() > logv1.Progress_Assigned && (h == nil || !h.is(piece)) {
			lines = append(lines, "job "+piece.GetJobName()+" has ended since the backup, and its result is lost; resuming runs it again")
		}
	}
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
	for cluster, m := range l.view.Members() {
		if _, heard := l.differences[agentID{cluster, m.Agent.GetId()}]; !heard {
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
