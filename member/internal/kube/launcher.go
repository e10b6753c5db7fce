package kube

import (
	"context"
	"slices"
	"time"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// A launcherWatch is what a worker remembers of its piece's launchers, the pod sets with endsJob.
type launcherWatch struct {
	reported uint32 // the sets that it has reported completed
	// exited has since when each of their pods seems to have succeeded. It has the zero time for one that was stopped for lingering.
	exited map[*trackedPod]time.Time
	// failedAt is when a failure began to wait for the launcher.
	failedAt time.Time
}

// watchLaunchers reports those that have completed. It is given why the pods must stop, or nil, and says whether that is to wait
// for the launcher. The caller holds the mutex.
func (w *worker) watchLaunchers(ctx context.Context, l *launcherWatch, trouble *logv1.Outcome) (mustWait bool) {
	if !slices.ContainsFunc(w.piece.GetPodSets(), (*busv1.PodSet).GetEndsJob) {
		return false
	}
	var succeeded []*trackedPod
	onlyWorkersFailed := trouble.GetReason() == logv1.Outcome_PodFailed && w.halted == nil
	for _, p := range w.pods {
		switch {
		case !p.Set.GetEndsJob():
		case p.hasSucceeded():
			succeeded = append(succeeded, p)
		case p.seemsToSucceed():
			w.stopIfLingering(ctx, l, p)
		case p.verdict != nil:
			onlyWorkersFailed = false
		}
	}
	if sets := w.completedSets(succeeded); sets != l.reported {
		l.reported = sets
		report := w.piece.Report(logv1.Progress_Running, nil)
		report.CompletedSets = sets
		w.report(ctx, report)
	}
	if onlyWorkersFailed && l.failedAt.IsZero() {
		l.failedAt = time.Now()
	}
	return onlyWorkersFailed && time.Since(l.failedAt) < pod.LauncherPatience
}

// stopIfLingering deletes a pod whose main container has long exited 0, so that its verdict becomes final.
func (w *worker) stopIfLingering(ctx context.Context, l *launcherWatch, p *trackedPod) {
	if l.exited == nil {
		l.exited = map[*trackedPod]time.Time{}
	}
	since, isKnown := l.exited[p]
	if !isKnown {
		l.exited[p] = time.Now()
	} else if !since.IsZero() && time.Since(since) > lingerTimeout {
		l.exited[p] = time.Time{}
		w.backend.goroutines.Go(func() {
			retryForever(ctx, w.backend.cfg.Log, "stop pod "+p.key.name, func() error { return w.stopPod(ctx, p) })
		})
	}
}

// completedSets is pod.CompletedSets for the piece's pods that have succeeded.
func (w *worker) completedSets(succeeded []*trackedPod) uint32 {
	pods := make([]pod.Pod, len(succeeded))
	for i, p := range succeeded {
		pods[i] = p.Pod
	}
	return pod.CompletedSets(w.piece, pods)
}
