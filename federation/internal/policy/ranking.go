package policy

import (
	"math"

	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
)

// Rank notes on each attempt of a leaf what the rules read of it. If the leaf does not borrow, no guarantee reaches its attempts.
func Rank(fleet *queues.Fleet, leaf *queues.Queue, borrows bool, running *preempt.Allocations) {
	lowest, highest := int32(math.MaxInt32), int32(math.MinInt32)
	byOwner := map[string]resource.Vector{}
	for a := range running.Of(leaf.Name) {
		a.Leaf = int32(leaf.Number)
		a.Protected = leaf.Backlog.Protected
		a.OutsideFleet = !fleet.Complete && !fleet.Includes(a.Job)
		a.OverUserMax, a.HasRivals, a.AboveLowest = false, false, 0
		if !a.Stopping && !a.OutsideFleet {
			lowest, highest = min(lowest, a.Priority), max(highest, a.Priority)
			markOverUserMax(a, leaf.Record.UserMax, byOwner)
		}
		running.SetPreemptible(a, a.Stopping || borrows && !a.Protected)
	}
	if lowest >= highest {
		return // That spares most queues a second pass, and a queue may have very many attempts.
	}
	for a := range running.Of(leaf.Name) {
		a.HasRivals, a.AboveLowest = true, max(0, int64(a.Priority)-int64(lowest))
	}
}

// markOverUserMax adds an attempt to its owner's use, or marks the attempt if that would break the limit. So an owner's userMax
// goes to the attempts whose jobs were submitted first.
func markOverUserMax(a *preempt.Allocation, userMax resource.Limit, byOwner map[string]resource.Vector) {
	if len(userMax) == 0 {
		return
	}
	a.OverUserMax = userMax.Broken(byOwner[a.Owner], a.Total) >= 0
	if !a.OverUserMax {
		byOwner[a.Owner] = byOwner[a.Owner].Plus(1, a.Total)
	}
}
