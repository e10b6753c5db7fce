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
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// No longer timeLimit is advised.
const longestAdvised = 30 * 24 * time.Hour

// fits reports whether the job would find room on other terms.
func (q *inquiry) fits(fleet *place.Fleet, revise func(*state.Terms)) bool {
	c, terms := *q.c, *q.c.Terms
	terms.Shape = new(*terms.Shape)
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
func (q *inquiry) greatest(fleet *place.Fleet, most int, revise func(t *state.Terms, n int)) int {
	fails := func(i int) bool { return !q.fits(fleet, func(t *state.Terms) { revise(t, i+1) }) }
	if most < 1 || fails(0) {
		return 0
	}
	return sort.Search(most, fails)
}

func (q *inquiry) edit(message, value string, path ...string) *musterv1.Remedy {
	return &musterv1.Remedy{Message: message, Edits: []*musterv1.Edit{{Kind: "Job", Name: q.job.Name, Path: path, Value: value}}}
}

// revisions returns the changes to one field of the job with which it would find room.
func (q *inquiry) revisions(fleet *place.Fleet) (all []*musterv1.Remedy) {
	shape, clusters := q.job.Shape, fleet.Len()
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

func (q *inquiry) setRevisions(fleet *place.Fleet, i int, doc *musterv1.PodSet) (all []*musterv1.Remedy) {
	set, of := q.job.Shape.Sets[i], ""
	if len(q.sizes) > 1 {
		of = " in pod set " + doc.GetName()
	}
	add := func(message, value string, path ...string) {
		all = append(all, q.edit(message+of, value, append([]string{"podSets", strconv.Itoa(i)}, path...)...))
	}
	if n := q.greatest(fleet, set.Min-1, func(t *state.Terms, n int) { t.Shape.Sets[i].Min = n }); n > 0 {
		add(fmt.Sprint("lower minCount to ", n), strconv.Itoa(n), "minCount")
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
