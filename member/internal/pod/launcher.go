package pod

import (
	"slices"
	"time"

	"github.com/muster-sched/muster/proto/busv1"
)

// LauncherPatience is how long a pod's failure waits for the job's launcher, a pod set with endsJob. Workers often fail because their
// launcher is ending, and may be seen to first. To stop the launcher then would take its success away.
const LauncherPatience = 2 * time.Second

// AwaitsLauncher reports whether the failure of a piece's pod does.
func (p Pod) AwaitsLauncher(piece *busv1.Piece) bool {
	return !p.Set.GetEndsJob() && slices.ContainsFunc(piece.GetPodSets(), (*busv1.PodSet).GetEndsJob)
}

// CompletedSets returns a bit for each launcher that has pods in a piece, all of which have completed. It is given the pods that have.
func CompletedSets(piece *busv1.Piece, completed []Pod) (sets uint32) {
	left := map[*busv1.PodSet]int32{}
	for _, set := range piece.GetPodSets() {
		for _, pods := range set.GetPods() {
			left[set] += pods.GetCount()
		}
	}
	for _, p := range completed {
		left[p.Set]--
	}
	for i, set := range piece.GetPodSets() {
		if set.GetEndsJob() && len(set.GetPods()) > 0 && left[set] == 0 {
			sets |= 1 << i
		}
	}
	return sets
}
