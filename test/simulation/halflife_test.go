package simulation

import (
	"slices"
	"time"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

var (
	halfLife        = feature("shares remember use")
	halfLivesDiffer = feature("a broker has another half-life than the rest, or none")
)

// drawHalfLife seldom takes one in which use fades within a seed, since that has the leader run several rounds a second.
func (w *world) drawHalfLife() time.Duration {
	return pick(w, pick(w, 20*time.Second, time.Minute, time.Minute), 3*time.Minute, 10*time.Minute, 7*24*time.Hour)
}

// brokerSettings returns the seed's, or those with another half-life.
func (w *world) brokerSettings() federation.Settings {
	settings := w.settings
	if settings.HalfLife > 0 && w.draws(0.3, halfLivesDiffer) {
		settings.HalfLife = pick(w, 0, w.drawHalfLife())
	}
	return settings
}

func (w *world) countHalfLife(plan *logv1.Plan) {
	if plan == nil {
		return
	}
	w.reachIf(plan.HalfLife != nil && plan.GetHalfLife() != int64(w.settings.HalfLife), halfLivesDiffer)
	hasPastUse := func(queue *musterv1.Queue) bool { return len(queue.GetStatus().GetPastUse()) > 0 }
	w.reachIf(len(plan.GetPlacements()) > 0 && slices.ContainsFunc(w.seen.Queues, hasPastUse), halfLife)
}

// checkHalfLife requires that the state has the leader's once all is mended.
func (w *world) checkHalfLife() {
	for record := range w.observer.View().Records() {
		logged, want := time.Duration(record.GetHeader().GetHalfLife()), w.leader().settings.HalfLife
		w.require(logged == want || w.seen.Level < level.Accounting, "the state has a half-life of %v, and the leader one of %v", logged, want)
		return // The header comes first.
	}
}
