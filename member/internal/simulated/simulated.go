// Package simulated is the backend that runs nothing. A pod whose command is `sleep N` succeeds after that time, and
// any other runs until it is stopped.
package simulated

import (
	"math"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

const forever time.Duration = math.MaxInt64

// Backend holds a timer for each piece that runs.
type Backend struct {
	report func(...*logv1.Report)
	mu     sync.Mutex
	timers map[key]*time.Timer
}

// New returns a Backend with no pieces.
func New(report func(...*logv1.Report)) *Backend {
	return &Backend{report: report, timers: map[key]*time.Timer{}}
}

// Prepare accepts any piece.
func (b *Backend) Prepare(piece *busv1.Piece) { b.report(piece.Report(logv1.Progress_Prepared, nil)) }

// Start begins the piece's time.
func (b *Backend) Start(piece *busv1.Piece) { b.run(piece, 0) }

// Adopt goes on as if the piece had run all along.
func (b *Backend) Adopt(entry *busv1.JournalEntry) {
	b.run(entry.GetPiece(), max(0, time.Since(time.Unix(0, entry.GetStarted()))))
}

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
	b.timers[keyOf(piece)] = time.AfterFunc(longest-elapsed, func() { b.end(piece, logv1.Outcome_Completed) })
}

// Stop ends the piece at once.
func (b *Backend) Stop(piece *busv1.Piece) { b.end(piece, logv1.Outcome_Stopped) }

type key struct {
	job     uint64
	attempt int32
}

func keyOf(piece *busv1.Piece) key { return key{piece.GetJob(), piece.GetAttempt()} }

func (b *Backend) end(piece *busv1.Piece, reason logv1.Outcome_Reason) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if timer := b.timers[keyOf(piece)]; timer != nil {
		timer.Stop()
		delete(b.timers, keyOf(piece))
	}
	b.report(piece.Report(logv1.Progress_Gone, &logv1.Outcome{Reason: reason}))
}

// duration reads a command as sleep(1) would.
func duration(command []string) time.Duration {
	if len(command) != 2 || path.Base(command[0]) != "sleep" {
		return forever
	}
	number := strings.TrimRight(command[1], "smhd")
	unit := map[string]time.Duration{"": time.Second, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour}[command[1][len(number):]]
	n, err := strconv.ParseFloat(number, 64)
	if nanos := n * float64(unit); err == nil && unit > 0 && 0 <= nanos && nanos < float64(forever) {
		return time.Duration(nanos)
	}
	return forever
}

// Forget has nothing to let go of.
func (*Backend) Forget(uint64) {}

// Touch has no pods to keep alive.
func (*Backend) Touch(time.Duration) error { return nil }

// Output is always empty.
func (*Backend) Output(*busv1.OutputRequest) (*busv1.OutputReply, error) {
	return new(busv1.OutputReply), nil
}

// Kept returns no jobs.
func (*Backend) Kept() ([]uint64, error) { return nil, nil }

// Remains returns none.
func (*Backend) Remains() ([]*busv1.Remains, error) { return nil, nil }

// Prune has nothing to remove.
func (*Backend) Prune(uint64) error { return nil }

// Close stops the timers. The pieces go on when they are adopted.
func (b *Backend) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, timer := range b.timers {
		timer.Stop()
	}
}
