// Package simulated is the backend that runs nothing. A pod whose command is `sleep N` succeeds after that time, and
// any other runs until it is stopped.
package simulated

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// Backend holds timers for each piece that runs: one for its end, and one for each launcher that ends before.
type Backend struct {
	report func(...*logv1.Report)
	mu     sync.Mutex
	timers map[attemptKey][]*time.Timer
}

// An attemptKey names an attempt, and so its one piece in this cluster.
type attemptKey struct {
	job     uint64
	attempt int32
}

func keyOf(piece *busv1.Piece) attemptKey {
	return attemptKey{job: piece.GetJob(), attempt: piece.GetAttempt()}
}

// New returns a Backend with no pieces.
func New(report func(...*logv1.Report)) *Backend {
	return &Backend{report: report, timers: map[attemptKey][]*time.Timer{}}
}

// Prepare accepts any piece.
func (b *Backend) Prepare(piece *busv1.Piece) { b.report(piece.Report(logv1.Progress_Prepared, nil)) }

// Start starts the piece's timer.
func (b *Backend) Start(piece *busv1.Piece) { b.run(piece, 0) }

// Adopt goes on as if the piece had run all along.
func (b *Backend) Adopt(entry *busv1.JournalEntry) {
	started := time.Unix(0, entry.GetStarted())
	b.run(entry.GetPiece(), max(0, time.Since(started)))
}

// run ends the piece when its slowest pod would end, given that some time has elapsed already.
func (b *Backend) run(piece *busv1.Piece, elapsed time.Duration) {
	var longest time.Duration
	for _, set := range piece.GetPodSets() {
		if len(set.GetPods()) > 0 {
			longest = max(longest, duration(set.GetCommand()))
		}
	}
	b.report(piece.Report(logv1.Progress_Running, nil))
	b.mu.Lock()
	defer b.mu.Unlock()
	timers := []*time.Timer{time.AfterFunc(longest-elapsed, func() { b.end(piece, logv1.Outcome_Completed) })}
	for _, set := range piece.GetPodSets() {
		if ends := duration(set.GetCommand()); set.GetEndsJob() && ends < longest {
			timers = append(timers, time.AfterFunc(ends-elapsed, func() { b.reportLaunchers(piece, ends) }))
		}
	}
	b.timers[keyOf(piece)] = timers
}

// reportLaunchers tells of those that have completed once a piece has run for some time.
func (b *Backend) reportLaunchers(piece *busv1.Piece, ran time.Duration) {
	report := piece.Report(logv1.Progress_Running, nil)
	stillRuns := func(p pod.Pod) bool { return duration(p.Set.GetCommand()) > ran }
	report.CompletedSets = pod.CompletedSets(piece, slices.DeleteFunc(pod.Of(piece), stillRuns))
	b.report(report)
}

// Stop ends the piece at once.
func (b *Backend) Stop(piece *busv1.Piece) { b.end(piece, logv1.Outcome_Stopped) }

func (b *Backend) end(piece *busv1.Piece, reason logv1.Outcome_Reason) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, timer := range b.timers[keyOf(piece)] {
		timer.Stop()
	}
	delete(b.timers, keyOf(piece))
	b.report(piece.Report(logv1.Progress_Gone, &logv1.Outcome{Reason: reason}))
}

// Forget has nothing to let go of.
func (*Backend) Forget(uint64) {}

// Touch has no pods to keep alive.
func (*Backend) Touch(time.Duration) error { return nil }

// Output is always empty.
func (*Backend) Output(*busv1.OutputRequest) (*busv1.OutputReply, error) {
	return new(busv1.OutputReply), nil
}

// Serve refuses, since no pod is real.
func (*Backend) Serve(context.Context, *pod.Session) error { return pod.ErrNotRunning }

// Kept returns no jobs.
func (*Backend) Kept() ([]uint64, error) { return nil, nil }

// Remains returns no attempts, since none leaves anything behind.
func (*Backend) Remains() ([]*busv1.Remains, error) { return nil, nil }

// Prune has nothing to remove.
func (*Backend) Prune(uint64) error { return nil }

// Close stops the timers. The pieces go on when they are adopted.
func (b *Backend) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, timers := range b.timers {
		for _, timer := range timers {
			timer.Stop()
		}
	}
}
