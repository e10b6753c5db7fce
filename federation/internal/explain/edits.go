package explain

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

// No longer timeLimit is advised.
const longestAdvised = 30 * 24 * time.Hour

// jobEdits returns the changes to the job with which it would find room now. If there are none and it can never fit, it
// returns those with which it could.
func (q *inquiry) jobEdits() (all []*musterv1.Remedy) {
	// A new job has no hold, and so might be lent room just as this one is. Then any change would seem to help.
	if q.job.Reservation == "" && !q.fitsWith(q.cache.Room(), func(*state.Terms) {}) {
		all = q.editsThatFit(q.cache.Room())
	}
	for _, remedy := range all {
		remedy.AtOnce = q.record.Hold == nil // Others may take the room that a hold gives up.
	}
	if len(all) == 0 && q.neverFits() {
		all = q.editsThatFit(q.cache.Idle())
		for _, remedy := range all {
			remedy.Message += ", and it starts when there is room"
		}
	}
	// A job whose slot has passed would wait for the next one if it were applied again, or be refused.
	if q.job.Reservation == "" && q.record.Spec().GetReservation() != "" {
		for _, remedy := range all {
			remedy.Message += "; remove reservation too"
			remedy.Edits = append(remedy.Edits, q.unbooking()...)
		}
	}
	return all
}

// editsThatFit returns the changes to one field of the job with which it would find room in an index.
func (q *inquiry) editsThatFit(room *place.Index) []*musterv1.Remedy {
	all := slices.Concat(q.moreClusters(room), q.shorterTimeLimit(room), q.fewerClusterRules(room))
	for i, doc := range q.record.Spec().GetPodSets() {
		remedies := slices.Concat(q.fewerPods(room, i), q.smallerPods(room, i, doc), q.otherModels(room, i), q.fewerNodeRules(room, i))
		if len(q.leastSizes) > 1 {
			for _, remedy := range remedies {
				remedy.Message += " in pod set " + doc.GetName()
			}
		}
		all = append(all, remedies...)
	}
	return all
}

func (q *inquiry) moreClusters(room *place.Index) []*musterv1.Remedy {
	// It counts down from all clusters, so that the greatest number of steps gives the fewest clusters.
	most := min(room.Len(), spec.MaxClusters)
	clusters := func(steps int) int { return most + 1 - steps }
	steps := q.greatestThatFits(room, most-q.job.Shape.MaxClusters, func(t *state.Terms, n int) { t.Shape.MaxClusters = clusters(n) })
	if steps == 0 {
		return nil
	}
	value := strconv.Itoa(clusters(steps))
	return remedyBy("raise maxClusters to "+value, q.edit(value, "maxClusters"))
}

func (q *inquiry) shorterTimeLimit(room *place.Index) []*musterv1.Remedy {
	longest := int(cmp.Or(q.job.TimeLimit, longestAdvised) / time.Second)
	seconds := q.greatestThatFits(room, longest, func(t *state.Terms, n int) { t.TimeLimit = time.Duration(n) * time.Second })
	if seconds <= 1 {
		return nil
	}
	// It advises a tenth less, since it will be a while until the job is applied again.
	limit := (time.Duration(seconds) * time.Second / 10 * 9).Truncate(time.Second)
	if limit > 10*time.Minute {
		limit = limit.Truncate(time.Minute)
	}
	message := fmt.Sprintf("set timeLimit to %v or less, so that it may use room that is kept for later", limit)
	remedies := remedyBy(message, q.edit(limit.String(), "timeLimit"))
	if q.view.Level >= level.JobChanges {
		remedies[0].Command = []string{"update", q.view.FormatID(q.job.ID), "--time", limit.String()}
	}
	return remedies
}

func (q *inquiry) fewerClusterRules(room *place.Index) (all []*musterv1.Remedy) {
	shape := q.job.Shape
	if shape.Cluster != "" && q.fitsWith(room, func(t *state.Terms) { t.Shape.Cluster = "" }) {
		all = append(all, remedyBy("remove the job's `cluster` field", q.edit("", "cluster"))...)
	}
	if len(shape.ClusterSelector) > 0 && q.fitsWith(room, func(t *state.Terms) { t.Shape.ClusterSelector = nil }) {
		all = append(all, remedyBy("remove clusterSelector", q.edit("", "clusterSelector"))...)
	}
	if shape.SameClusterLabel != "" && q.fitsWith(room, func(t *state.Terms) { t.Shape.SameClusterLabel = "" }) {
		all = append(all, remedyBy("remove sameClusterLabel", q.edit("", "sameClusterLabel"))...)
	}
	return all
}

func (q *inquiry) fewerPods(room *place.Index, i int) []*musterv1.Remedy {
	// It goes down by whole steps, so that the sizes that the set allows now stay among those that it allows then.
	set := &q.job.Shape.Sets[i]
	lowerSizes := (set.Min - 1) / set.Step
	size := func(n int) int { return set.Min - (lowerSizes+1-n)*set.Step }
	n := q.greatestThatFits(room, lowerSizes, func(t *state.Terms, n int) { t.Shape.Sets[i].Min = size(n) })
	if n == 0 {
		return nil
	}
	value := strconv.Itoa(size(n))
	return remedyBy("lower minCount to "+value, q.edit(value, "podSets", strconv.Itoa(i), "minCount"))
}

func (q *inquiry) smallerPods(room *place.Index, i int, doc *musterv1.PodSet) (all []*musterv1.Remedy) {
	if doc.GetKubernetes() != nil {
		return nil // The size of its pods is not only in its resources.
	}
	request := q.job.Shape.Sets[i].Request
	for r, asked := range slices.Backward(request) {
		name := q.view.Resources[r]
		step := resource.Step(name)
		shrink := func(t *state.Terms, steps int) { t.Shape.Sets[i].Request = request.With(r, int64(steps)*step) }
		amount := step * int64(q.greatestThatFits(room, int((asked-1)/step), shrink))
		// A pod that has less than half is of no use, unless the job has no choice.
		if amount > 0 && (2*amount >= asked || q.neverFits()) {
			value := resource.Format(name, amount)
			all = append(all, remedyBy(fmt.Sprintf("lower %s to %s for each pod", name, value), q.resourceEdit(i, name, value))...)
		}
	}
	return all
}

func (q *inquiry) fewerNodeRules(room *place.Index, i int) (all []*musterv1.Remedy) {
	set := &q.job.Shape.Sets[i]
	for _, rule := range []struct {
		field  string
		given  bool
		remove func(*state.PodSet)
	}{
		{"nodeSelector", len(set.NodeSelector) > 0, func(s *state.PodSet) { s.NodeSelector = nil }},
		{"kubernetes.affinity", set.NodeAffinity != nil, func(s *state.PodSet) { s.NodeAffinity = nil }},
		{"gpuModels", set.Models != nil, func(s *state.PodSet) { s.Models = nil }},
		{"spread", set.Spread.Key != "", func(s *state.PodSet) { s.Spread = state.Spread{} }},
		{"pack", set.Pack.Key != "", func(s *state.PodSet) { s.Pack = state.Pack{} }},
	} {
		if rule.given && q.fitsWith(room, func(t *state.Terms) { rule.remove(&t.Shape.Sets[i]) }) {
			path := append([]string{"podSets", strconv.Itoa(i)}, strings.Split(rule.field, ".")...)
			all = append(all, remedyBy("remove "+rule.field, q.edit("", path...))...)
		}
	}
	return all
}

// fitsWith reports whether a new job in this one's place would find room in an index, once its terms are changed. The change
// gets a copy of the terms, the shape and the pod sets. Once the budget for remedies is spent, nothing fits.
func (q *inquiry) fitsWith(room *place.Index, change func(*state.Terms)) bool {
	if q.remedyBudget.Exhausted() {
		return false
	}
	terms, shape := *q.job.Terms, *q.job.Shape
	shape.Sets = slices.Clone(shape.Sets)
	terms.Shape = &shape
	change(&terms)
	shape.Key = fmt.Sprintf("?%#v", shape) // The index keeps what it measures by this key, and no real key has a "?" first.

	job := *q.job
	job.Terms = &terms
	job.Hold = nil
	request := q.policy.Request(&job, shape.Total(shape.Sizes(gang.Range.Full)))
	request.Budget = q.remedyBudget.Part(room.WorkFor(&shape))
	if room.Idle {
		request.Booked = nil
	}
	return room.Search(request).CanFit(shape.Sizes(gang.Range.Least))
}

// greatestThatFits returns the greatest n from 1 to most with which the changed job would find room, or 0.
func (q *inquiry) greatestThatFits(room *place.Index, most int, change func(t *state.Terms, n int)) int {
	fits := func(n int) bool { return q.fitsWith(room, func(t *state.Terms) { change(t, n) }) }
	if most < 1 || !fits(1) {
		return 0
	}
	return sort.Search(most, func(i int) bool { return !fits(i + 1) })
}

// edit returns one that sets a field of the job, or removes the field if the value is empty.
func (q *inquiry) edit(value string, path ...string) *musterv1.Edit {
	name := q.record.Name
	if q.record.IsTask() {
		name = q.record.Array.Name
	}
	return &musterv1.Edit{Kind: "Job", Name: name, Path: path, Value: value}
}

// remedyBy returns a list of one remedy, which is one edit.
func remedyBy(message string, edit *musterv1.Edit) []*musterv1.Remedy {
	return []*musterv1.Remedy{{Message: message, Edits: []*musterv1.Edit{edit}}}
}

// unbooking returns the edits that make the job an ordinary one.
func (q *inquiry) unbooking() []*musterv1.Edit {
	edits := []*musterv1.Edit{q.edit("", "reservation")}
	if q.record.Spec().GetStage() != "" {
		edits = append(edits, q.edit("", "stage"))
	}
	return edits
}
