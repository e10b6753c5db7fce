package round

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/state"
)

// The reasons for which a job waits, besides that for which its last attempt was given up.
const (
	Queued    = "Queued"
	QueueMax  = "QueueMax"
	NoFit     = "NoFit"
	NeverFits = "NeverFits"
	Paused    = "Paused"
)

// A block is why a line stopped. It is put into words only when somebody asks.
type block struct {
	from   state.Turn
	limit  limit
	search *place.Search
}

// Reason says why a job that is pending in the round's View waits.
func (r *Round) Reason(job *state.Job) (code, message string) {
	id := r.View.Lines.Get(state.Pair{Group: job.Queue, Name: job.Shape.Key}).ID
	b, blocked := r.blocked[id]
	never := r.root.leaf(job.Queue).backlog.never[id]
	switch {
	case r.View.Paused:
		return Paused, "the federation was restored from a backup, and starts nothing until `muster resume`"
	case never == nil && (!blocked || b.from.Compare(state.Turn{Priority: job.Priority, Job: job.ID}) > 0):
		return Queued, "it is waiting for its turn"
	case b.limit.queue != nil:
		return QueueMax, r.describeLimit(job.Shape, b.limit)
	case len(job.Shape.Avoid) > 0:
		outcome := job.Latest().Outcome
		return outcome.GetReason().String(), fmt.Sprintf("%s; it keeps out of %s for a while, and finds no room elsewhere",
			outcome.GetMessage(), strings.Join(job.Shape.Avoid, ", "))
	case never != nil:
		return NeverFits, r.describeShortfall(job, never.Shortfall(), "even when idle")
	}
	return NoFit, r.describeShortfall(job, b.search.Shortfall(), "now")
}

func (q *queue) leaf(name string) *queue {
	for q.backlog == nil {
		q = q.children[slices.IndexFunc(q.children, func(child *queue) bool { return state.Within(name, child.Name) })]
	}
	return q
}

func (r *Round) describeLimit(shape *state.Shape, l limit) string {
	i, names := l.resource, r.View.Resources
	least := shape.Total(shape.Sizes(gang.Range.Least))[i]
	if least > l.queue.Max[i] {
		return fmt.Sprintf("it needs %s %s, more than the max of queue %s, which is %s; raise that, or make the job smaller",
			names.Format(i, least), names[i], l.queue.Name, names.Format(i, l.queue.Max[i]))
	}
	return fmt.Sprintf("it needs %s %s, and queue %s uses %s of its max of %s",
		names.Format(i, least), names[i], l.queue.Name, names.Format(i, l.used), names.Format(i, l.queue.Max[i]))
}

func (r *Round) describeShortfall(job *state.Job, short place.Shortfall, when string) string {
	shape := job.Shape
	switch {
	case len(r.clusters) == 0:
		return "no cluster takes work; `muster get clusters` shows their states"
	case short.NoCluster:
		return "no cluster that takes work matches its clusterSelector " + describeSelector(shape.ClusterSelector)
	case short.Set < 0:
		return "there is room for each of its pod sets, but not for all together, " + when
	}
	set := shape.Sets[short.Set]
	needs := fmt.Sprintf("pod set %s needs %s of %s", job.Spec().GetPodSets()[short.Set].GetName(), pods(set.Min), r.View.Resources.Describe(set.Request))
	if len(set.NodeSelector) > 0 {
		needs += " on nodes with " + describeSelector(set.NodeSelector)
	}
	if set.HasImage {
		needs += " in clusters that run images"
	}
	if short.Room == short.Anywhere {
		return fmt.Sprintf("%s, and there is room for %d %s", needs, short.Room, when)
	}
	advice := "a higher maxClusters would reach"
	if short.Domains > 1 {
		advice = "maxClusters, networks and sameClusterLabel keep it from"
	}
	return fmt.Sprintf("%s, and the clusters that it may span have room for %d %s; %s the fleet's %d", needs, short.Room, when, advice, short.Anywhere)
}

func pods(n int) string {
	if n == 1 {
		return "1 pod"
	}
	return fmt.Sprintf("%d pods", n)
}

func describeSelector(s state.Selector) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(s)) {
		pairs = append(pairs, fmt.Sprintf("%s=%q", key, s[key]))
	}
	return strings.Join(pairs, ", ")
}
