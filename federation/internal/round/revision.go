package round

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// No longer timeLimit is advised.
const longestAdvised = 30 * 24 * time.Hour

// fits reports whether a new job would find room in its place, on other terms.
func (q *inquiry) fits(fleet *place.Index, revise func(*state.Terms)) bool {
	c, terms := candidate{line: q.c.line, leaf: q.c.leaf}, *q.c.Terms
	c.attempt, terms.Shape = 1, new(*terms.Shape)
	terms.Shape.Sets = slices.Clone(terms.Shape.Sets)
	revise(&terms)
	terms.Shape.Key, c.Terms = fmt.Sprintf("?%#v", *terms.Shape), &terms
	sizes := terms.Shape.Sizes(gang.Range.Least)
	g := q.guest(&c, terms.Shape.Total(terms.Shape.Sizes(gang.Range.Full)))
	if fleet.Idle {
		g.Booked = nil
	}
	return fleet.Search(g).Fit(sizes) != nil
}

// greatest returns the greatest number from 1 to most with which the job would find room, or 0.
func (q *inquiry) greatest(fleet *place.Index, most int, revise func(t *state.Terms, n int)) int {
	fails := func(i int) bool { return !q.fits(fleet, func(t *state.Terms) { revise(t, i+1) }) }
	if most < 1 || fails(0) {
		return 0
	}
	return sort.Search(most, fails)
}

func (q *inquiry) edit(message, value string, path ...string) *musterv1.Remedy {
	return &musterv1.Remedy{Message: message, Edits: []*musterv1.Edit{{Kind: "Job", Name: q.job.Name, Path: path, Value: value}}}
}

// unbooking returns the edits that make it an ordinary job.
func (q *inquiry) unbooking() []*musterv1.Edit {
	edits := []*musterv1.Edit{{Kind: "Job", Name: q.job.Name, Path: []string{"reservation"}}}
	if q.job.Spec().GetStage() != "" {
		edits = append(edits, &musterv1.Edit{Kind: "Job", Name: q.job.Name, Path: []string{"stage"}})
	}
	return edits
}

// edits returns the revisions with which the job would find room now, or else with which one that can never fit could.
func (q *inquiry) edits() (all []*musterv1.Remedy) {
	// Without its hold or its past it might be lent room as it is, and then any change would seem to help.
	if q.job.Reservation == "" && !q.fits(&q.room, func(*state.Terms) {}) {
		all = q.revisions(&q.room)
	}
	for _, remedy := range all {
		remedy.AtOnce = q.job.Hold == nil // others may take the room that a hold gives up
	}
	if all == nil && q.c.never != nil {
		all = q.revisions(&q.idle)
		for _, remedy := range all {
			remedy.Message += ", and it starts when there is room"
		}
	}
	// A job whose slot has passed would wait for the next one if it were applied again, or be refused.
	if q.job.Reservation == "" && q.job.Spec().GetReservation() != "" {
		for _, remedy := range all {
			remedy.Message, remedy.Edits = remedy.GetMessage()+"; remove reservation too", append(remedy.Edits, q.unbooking()...)
		}
	}
	return all
}

// revisions returns the changes to one field of the job with which it would find room.
func (q *inquiry) revisions(fleet *place.Index) (all []*musterv1.Remedy) {
	shape, clusters := q.job.Shape, min(fleet.Len(), spec.MaxClusters)
	if fewer := q.greatest(fleet, clusters-shape.MaxClusters, func(t *state.Terms, n int) { t.Shape.MaxClusters = clusters + 1 - n }); fewer > 0 {
		n := strconv.Itoa(clusters + 1 - fewer)
		all = append(all, q.edit("raise maxClusters to "+n, n, "maxClusters"))
	}
	longest := int(cmp.Or(q.job.TimeLimit, longestAdvised) / time.Second)
	if seconds := q.greatest(fleet, longest, func(t *state.Terms, n int) { t.TimeLimit = time.Duration(n) * time.Second }); seconds > 1 {
		limit := time.Duration(seconds) * time.Second / 10 * 9 // it will be a while until it is applied
		if limit = limit.Truncate(time.Second); limit > 10*time.Minute {
			limit = limit.Truncate(time.Minute)
		}
		all = append(all, q.edit(fmt.Sprintf("set timeLimit to %v or less, so that it may use room that is kept for later", limit), limit.String(), "timeLimit"))
	}
	if len(shape.ClusterSelector) > 0 && q.fits(fleet, func(t *state.Terms) { t.Shape.ClusterSelector = nil }) {
		all = append(all, q.edit("remove clusterSelector", "", "clusterSelector"))
	}
	if shape.SameClusterLabel != "" && q.fits(fleet, func(t *state.Terms) { t.Shape.SameClusterLabel = "" }) {
		all = append(all, q.edit("remove sameClusterLabel", "", "sameClusterLabel"))
	}
	for i, doc := range q.job.Spec().GetPodSets() {
		all = append(all, q.setRevisions(fleet, i, doc)...)
	}
	return all
}

func (q *inquiry) setRevisions(fleet *place.Index, i int, doc *musterv1.PodSet) (all []*musterv1.Remedy) {
	set, of := q.job.Shape.Sets[i], ""
	if len(q.sizes) > 1 {
		of = " in pod set " + doc.GetName()
	}
	add := func(message, value string, path ...string) {
		all = append(all, q.edit(message+of, value, append([]string{"podSets", strconv.Itoa(i)}, path...)...))
	}
	// It goes down by whole steps, so that the sizes that the set allows now stay among them.
	lower := (set.Min - 1) / set.Step
	size := func(n int) int { return set.Min - (lower+1-n)*set.Step }
	if n := q.greatest(fleet, lower, func(t *state.Terms, n int) { t.Shape.Sets[i].Min = size(n) }); n > 0 {
		add(fmt.Sprint("lower minCount to ", size(n)), strconv.Itoa(size(n)), "minCount")
	}
	for r, asked := range slices.Backward(set.Request) {
		name := q.View.Resources[r]
		if doc.GetKubernetes() != nil { // its size is not only in its resources
			break
		}
		step := resource.Step(name)
		amount := step * int64(q.greatest(fleet, int((asked-1)/step), func(t *state.Terms, n int) { t.Shape.Sets[i].Request = set.Request.With(r, int64(n)*step) }))
		if amount > 0 && (2*amount >= asked || q.c.never != nil) { // a pod that has less than half is of no use, unless it has no choice
			add(fmt.Sprintf("lower %s to %s for each pod", name, resource.Format(name, amount)), resource.Format(name, amount), "resources", name)
		}
	}
	for _, rule := range []struct {
		field  string
		given  bool
		remove func(*state.PodSet)
	}{
		{"nodeSelector", len(set.NodeSelector) > 0, func(s *state.PodSet) { s.NodeSelector = nil }},
		{"spread", set.Spread.Key != "", func(s *state.PodSet) { s.Spread = state.Spread{} }},
		{"pack", set.Pack.Key != "", func(s *state.PodSet) { s.Pack = state.Pack{} }},
	} {
		if rule.given && q.fits(fleet, func(t *state.Terms) { rule.remove(&t.Shape.Sets[i]) }) {
			add("remove "+rule.field, "", rule.field)
		}
	}
	return all
}
