package simulation

import (
	"slices"
	"time"

	"github.com/muster-sched/muster/internal/check"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

var (
	reportOfRunning = outcome("a report counts attempts that still hold room")
	reportOfLost    = outcome("a report has lost hours")
	reportOfModels  = outcome("a report has hours of a GPU model")

	secondsRan       = coreSeconds("pods have run, by their own records")
	secondsReported  = coreSeconds("the last reports have")
	secondsStarting  = coreSeconds("  of that, from a placement to the pod's start")
	secondsStopping  = coreSeconds("  of that, from a pod's end until the brokers learnt of it")
	secondsUnused    = coreSeconds("  of that, for pods that never started")
	secondsUnknown   = coreSeconds("  of that, for pods from a backup")
	secondsOutlasted = coreSeconds("pods have run on after they were given up")
)

var reportKeys = []string{"day", "queue", "owner", "cluster", "model"}

// useOf returns what a pod of a piece uses. Its owner and its resources are as they were submitted, and the rest as its agent was told.
func (s *supervisor) useOf(set int, pods *busv1.Pods) check.Use {
	written := s.submitted[s.piece.GetJobName()]
	return check.Use{
		Group:     check.Group{Queue: s.piece.GetQueue(), Owner: written.owner, Cluster: s.site.doc.GetName(), Model: pods.GetGpuModel()},
		Resources: written.doc.GetPodSets()[set].GetResources(),
	}
}

// recordUse is for pods that have just started. They are in the order of podsOf.
func (s *supervisor) recordUse() {
	next := 0
	for i, set := range s.piece.GetPodSets() {
		for _, onNode := range set.GetPods() {
			for range onNode.GetCount() {
				s.history.Uses(s.pods[next], s.useOf(i, onNode), s.now)
				next++
			}
		}
	}
}

// checkReport is for a broker that has applied all of the log. It asks by all keys, or by some of them.
func (b *broker) checkReport() {
	by := slices.Clone(reportKeys)
	b.Shuffle(len(by), func(i, j int) { by[i], by[j] = by[j], by[i] })
	by = by[:pick(b.world, 1, 2, len(by), len(by))]
	after := b.now - b.seen.Seen
	report := must(b.state.View().Report(&musterv1.ReportRequest{By: by}, b.seen.Now.Add(after)))
	b.checker.Report(report, by, after)

	has := func(holds func(*musterv1.ReportItem) bool) bool { return slices.ContainsFunc(report.GetItems(), holds) }
	b.reachIf(len(report.GetItems()) > 0 && b.isBusy(), reportOfRunning)
	b.reachIf(has(func(item *musterv1.ReportItem) bool { return len(item.GetLostHours()) > 0 }), reportOfLost)
	b.reachIf(has(func(item *musterv1.ReportItem) bool { return item.GetModel() != "" }), reportOfModels)
}

// countHours is for the end of a seed. Every pod asks for CPUs.
func (w *world) countHours() {
	var reported time.Duration
	for _, item := range must(w.observer.View().Report(new(musterv1.ReportRequest), w.seen.Now)).GetItems() {
		reported += time.Duration(item.GetHours()["cpu"] * float64(time.Hour))
	}
	gap := w.checker.GapIn("cpu")
	for of, d := range map[*topic]time.Duration{
		secondsRan: gap.Ran, secondsReported: reported, secondsStarting: gap.Starting, secondsStopping: gap.Stopping,
		secondsUnused: gap.Unused, secondsUnknown: gap.Unknown, secondsOutlasted: gap.Outlasted,
	} {
		w.tally.add(of, count{reached: int(d.Round(time.Second) / time.Second)})
	}
}
