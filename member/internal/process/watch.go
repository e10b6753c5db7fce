package process

import (
	"time"

	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// A watcher's pause grows by a quarter each time, so a new piece is looked at more often than an old one.
const (
	shortestWatchPause = 2 * time.Millisecond
	longestWatchPause  = 200 * time.Millisecond
)

// A supervisor that has not started a piece in this time may have stalled, and gets no more.
const stalledAfter = 10 * time.Second

// watch passes on a supervisor's reports until the piece is gone or the Backend is closed. The channel ended cuts a
// pause short, and is nil for a piece that was adopted.
func (b *Backend) watch(piece *busv1.Piece, ended <-chan struct{}) {
	dir := b.dir(piece)
	reported := piece.Report(logv1.Progress_Prepared, nil)
	pause, began := shortestWatchPause, time.Now()
	for {
		// The order matters: if the supervisor is gone before the report is read, that report is its last.
		supervisorIsGone := dir.supervisorIsGone()
		report := new(logv1.Report)
		_ = dir.Read(reportFile, report) // There may be no report yet.

		if report.GetProgress() == logv1.Progress_Gone {
			b.lockAndRelease(report)
			return
		}
		if supervisorIsGone {
			markOf(piece).killAll()
			gone := piece.Report(logv1.Progress_Gone, outcomeWithoutSupervisor(piece, report))
			gone.CompletedSets = report.GetCompletedSets()
			b.lockAndRelease(gone)
			return
		}
		if report.GetProgress() > reported.GetProgress() || report.GetCompletedSets() > reported.GetCompletedSets() {
			reported = report
			b.cfg.Report(report)
		}

		if reported.GetProgress() == logv1.Progress_Prepared && time.Since(began) > stalledAfter {
			b.retireSupervisorOf(piece)
		}
		if dir.hasOutstayedLease(piece) {
			markOf(piece).killAll()
		}
		select {
		case <-time.After(pause):
		case <-ended:
		case <-b.closed:
			return
		}
		pause = min(pause+pause/4, longestWatchPause)
	}
}

func (b *Backend) retireSupervisorOf(piece *busv1.Piece) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.live[piece.GetJob()].supervisor == b.supervisor.started {
		b.supervisor.close()
	}
}

func (b *Backend) wakeWatcher(job uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if live := b.live[job]; live != nil {
		select {
		case live.ended <- struct{}{}:
		default:
		}
	}
}

func (b *Backend) lockAndRelease(gone *logv1.Report) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.release(gone)
}

// outcomeWithoutSupervisor returns the outcome of a piece whose supervisor died. If the supervisor's last report says
// that it was stopping the pods, the reason for that stands.
func outcomeWithoutSupervisor(piece *busv1.Piece, last *logv1.Report) *logv1.Outcome {
	if outcome := last.GetOutcome(); outcome != nil {
		return outcome
	}
	message := "its pods in cluster " + piece.GetCluster() + " lost their supervisor"
	return &logv1.Outcome{Reason: logv1.Outcome_Lost, Message: message}
}
