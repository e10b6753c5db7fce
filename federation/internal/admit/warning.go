package admit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/unmet"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/internal/suggest"
)

// A QuotaCheck compares queues' guarantees and limits with what the fleet has. What it finds is only a warning, because clusters come and go.
type QuotaCheck struct {
	view       *state.View
	capacity   resource.Vector
	models     map[string]resource.Vector // the capacity of each
	guarantees map[state.Segment]resource.Vector
}

// NewQuotaCheck adds up the fleet and its guarantees.
func NewQuotaCheck(v *state.View) *QuotaCheck {
	return &QuotaCheck{view: v, capacity: v.Capacity(), models: v.ModelCapacities(), guarantees: v.Guarantees()}
}

// Warning says what in a queue's document does not have the effect that it seems to, if anything.
func (q *QuotaCheck) Warning(queue *state.Queue) string {
	return cmp.Or(q.unoffered(queue), q.unmet(queue), q.protectedOnModels(queue), q.narrowerApart(queue))
}

// warningOnApply is Warning for the answer to a request, which is stored.
func (q *QuotaCheck) warningOnApply(queue *state.Queue) string {
	if q.view.Level < level.Admission {
		return q.unmet(queue)
	}
	return q.Warning(queue)
}

// A warning names no more than so many resources.
const namedResources = 8

// unoffered warns of the resources that no node has. While there are no nodes, nothing can be said.
func (q *QuotaCheck) unoffered(queue *state.Queue) string {
	if q.view.Nodes.Len() == 0 {
		return ""
	}
	named := map[string]string{}
	for _, quantities := range state.QuantitiesOf(queue.Spec) {
		maps.Copy(named, quantities)
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(named)), q.view.Offers)
	if len(names) == 0 {
		return ""
	}
	var parts []string
	for _, name := range names[:min(len(names), namedResources)] {
		parts = append(parts, strconv.Quote(name)+suggest.Ask(q.view.NearestResource(name)))
	}
	if more := len(names) - len(parts); more > 0 {
		parts = append(parts, fmt.Sprint(more, " more"))
	}
	return fmt.Sprintf("no node offers %s, so a quota for that has no effect; `muster get nodes` shows what they have", strings.Join(parts, " or "))
}

// unmet warns of guarantees that the fleet cannot meet.
func (q *QuotaCheck) unmet(queue *state.Queue) string {
	warning := q.shortfall("the fleet", queue.Guarantee, q.guarantees[state.Segment{}], q.capacity)
	for _, segment := range resource.SortedSegments(queue.Local) {
		own, all := queue.Local[segment].Guarantee, q.guarantees[segment]
		if model := segment.Model; model != "" {
			capacity, isKnown := q.models[model]
			if !isKnown {
				return unmet.Model(q.view, model) + "; the quota of it counts once one has"
			}
			warning = cmp.Or(warning, q.shortfall("GPU model "+model, own, all, capacity))
			continue
		}
		c := q.view.Clusters.Get(segment.Cluster)
		if c == nil || c.Deleted {
			return fmt.Sprintf("there is no cluster %q; the quota there counts once there is", segment.Cluster)
		}
		warning = cmp.Or(warning, q.shortfall("cluster "+segment.Cluster, own, all, c.Capacity))
	}
	return warning
}

func (q *QuotaCheck) shortfall(where string, own, all, capacity resource.Vector) string {
	names := q.view.Resources
	for i, amount := range own {
		if amount > 0 && all.At(i) > capacity.At(i) {
			return fmt.Sprintf("all guarantees add up to %s %s, and %s has %s; until it has more, they are scaled down in proportion",
				names.Format(i, all.At(i)), names[i], where, names.Format(i, capacity.At(i)))
		}
	}
	return ""
}

// bookingWarning warns of a job that plainly cannot start in its reservation.
func bookingWarning(v *state.View, job *state.Job) string {
	if job.Reservation == "" {
		return "" // The reservation has ended, so it is an ordinary job.
	}
	r, least := v.Reservations.Get(job.Reservation), job.Shape.Total(job.Shape.Sizes(gang.Range.Least))
	slots := r.Slots(v.Now)
	mayHoldIt := func(slot state.Slot) bool {
		room := bookedIn(r, slot, job.Shape.MaxClusters)
		asked := least.Where(room)
		return !asked.IsZero() && room.Covers(asked)
	}
	if slots == nil {
		return ""
	}
	if slices.ContainsFunc(slots, mayHoldIt) {
		return unbookedModelWarning(job, slots)
	}
	return fmt.Sprintf("it needs %s with maxClusters %d, and reservation %s books no such room; it will wait until that has ended",
		v.Resources.Describe(least), job.Shape.MaxClusters, job.Reservation)
}

// bookedIn returns what a slot has in so many of its largest clusters.
func bookedIn(r *state.Reservation, slot state.Slot, clusters int) (room resource.Vector) {
	byCluster := map[string]resource.Vector{}
	for _, allocation := range slot.Booking {
		for _, a := range allocation.Assignments {
			byCluster[a.GetCluster()] = byCluster[a.GetCluster()].Plus(int(a.GetPods()), r.Stages[allocation.Stage].Size)
		}
	}
	parts := slices.SortedFunc(maps.Values(byCluster), resource.Compare)
	for _, part := range parts[max(0, len(parts)-clusters):] {
		room.Add(1, part)
	}
	return room
}
