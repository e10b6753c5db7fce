package state

import "github.com/muster-sched/muster/proto/logv1"

// A pod set with endsJob is a launcher. Once all its pods have exited 0 by themselves, the attempt has completed, whatever
// becomes of the others.

// completedSetsIn returns the launchers that a report says have completed in its piece.
func (j *Job) completedSetsIn(r *logv1.Report) uint32 { return r.GetCompletedSets() & j.EndingSets }

// hasEndedBySet reports whether some launcher has completed in every piece that has pods of it.
func (j *Job) hasEndedBySet() bool {
	if j.EndingSets == 0 {
		return false
	}
	a := j.Latest()
	done := make(map[string]uint32, len(a.Pieces)) // by cluster
	for _, piece := range a.Pieces {
		done[piece.Cluster] = piece.CompletedSets
		if piece.Completed {
			done[piece.Cluster] = j.EndingSets
		}
	}
	sets := j.EndingSets
	for _, assignment := range a.Assignments {
		sets &^= 1 << assignment.GetPodSet() &^ done[assignment.GetCluster()]
	}
	return sets != 0
}
