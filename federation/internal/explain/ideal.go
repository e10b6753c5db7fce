package explain

import (
	"fmt"
	"slices"

	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// LowIdeal says why a queue's ideal of some resource is below both its guarantee and its demand. It returns nothing if none is.
func LowIdeal(v *state.View, tree *queues.Tree, queue *queues.Queue, share queues.Share) string {
	for r, guarantee := range slices.Backward(queue.Record.Guarantee) {
		due := min(guarantee, share.Used.At(r)+share.Pending.At(r))
		if ideal := share.Ideal.At(r); ideal < due {
			return fmt.Sprintf("its ideal is %s %s, below both its guarantee and its demand, since %s",
				v.Resources.Format(r, ideal), v.Resources[r], whyLow(v, tree, queue, share, r))
		}
	}
	return ""
}

func whyLow(v *state.View, tree *queues.Tree, queue *queues.Queue, share queues.Share, r int) string {
	var used int64 // in the clusters that take work
	var hog *queues.Queue
	for _, leaf := range tree.Leaves {
		if state.Within(leaf.Name, queue.Name) {
			used += leaf.Backlog.Used.At(r)
		} else if leaf.Backlog.Protected && leaf.Backlog.Used.At(r) > leaf.Guarantee.At(r) {
			hog = leaf
		}
	}
	switch ideal := share.Ideal.At(r); {
	case ideal >= queue.Guarantee.At(r):
		return "the clusters that take work have too little for all guarantees, which are scaled down in proportion"
	case ideal >= used+queue.Demand.At(r) && used < share.Used.At(r):
		return "some of its jobs run in clusters that take no work now, and those count for no ideal"
	case ideal >= used+queue.Demand.At(r):
		return "some of its waiting jobs ask for no share: they can never fit, wait for a reservation, or are beyond a userMax"
	case hog != nil:
		return fmt.Sprintf("queue %s is protected, and keeps the %s that it uses", hog.Name, v.Resources.Format(r, hog.Backlog.Used.At(r)))
	}
	for _, segment := range queue.Segments {
		for _, leaf := range tree.Leaves {
			if segment.Model != "" && leaf.Backlog.Protected && !queue.Contains(leaf) && leaf.Backlog.UsedOf[segment.Model].At(r) > 0 {
				return fmt.Sprintf("queue %s is protected, and keeps the %s that it uses", leaf.Name, segment.Model)
			}
		}
	}
	if len(tree.Fleet.Models) > 1 && resource.IsGPU(v.Resources[r]) {
		return "its jobs can use only some GPU models or clusters, which have too little or which other queues need too; " +
			"a guarantee under `gpuModels` or `clusters` would keep room there"
	}
	return "its jobs can use only some clusters, which have too little or which other queues need too; " +
		"a guarantee under `clusters` would keep room there"
}

// NoneAlong names a resource that a queue's jobs need, and of which its guarantee allows them none. It returns nothing if there is none.
func NoneAlong(v *state.View, queue *queues.Queue, share queues.Share) string {
	for r, name := range v.Resources {
		if share.Used.At(r)+share.Pending.At(r) > 0 && queue.GetsNoneAlong(r) {
			return fmt.Sprintf("its guarantee does not name %s, and none comes along, since other queues are guaranteed all of it; "+
				"they may evict its jobs for that, unless it is guaranteed some too", name)
		}
	}
	return ""
}
