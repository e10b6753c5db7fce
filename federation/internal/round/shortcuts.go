package round

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/cache"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// This file spares a round the searches that must fail. Thousands of blocked jobs of different shapes would else cost a
// search each, in every round.
//
// Once failed searches of one kind have cost more than a look at every node, the finder makes a summary of the room that
// such a search could find at best. A job that needs more is blocked without a search. A summary lasts for one round, and
// can only be too small if that round's plan has changed something, so that another round follows.

// A trigger says when failed searches have cost enough to pay for a summary: at a threshold, and whenever their cost has
// doubled since.
type trigger struct{ wasted, threshold int }

func (t *trigger) isDue() bool { return t.wasted > t.threshold }

func (t *trigger) rearm() { t.threshold = 2 * t.wasted }

// noRoom is what a round knows of the shapes that have no free room. Room only shrinks while jobs have their turns.
type noRoom struct {
	bounds *bound.Lowered
	// byShape has the failed searches whose outcome is the same for every job of the shape.
	byShape map[string]*place.Search

	trigger   trigger
	summaries []*roomSummary // of the free room, the latest last
}

func newNoRoom(v *state.View, bounds *bound.Lowered) *noRoom {
	return &noRoom{
		bounds:  bounds,
		byShape: map[string]*place.Search{},
		trigger: trigger{threshold: bounds.Value(bound.WorkBeforeShortcut) + v.Nodes.Len()},
	}
}

func (n *noRoom) noteFailure(room *place.Index, spent int) {
	n.trigger.wasted += spent
	if !n.trigger.isDue() {
		return
	}
	n.bounds.Reached(bound.WorkBeforeShortcut)
	n.trigger.rearm()
	free := new(roomSummary)
	for node := range allNodes(room) {
		free.add(node.Free())
	}
	n.summaries = append(n.summaries, free)
}

// shortage returns what shows that a job has no free room, or nil. It leaves a job that would break a limit to the search,
// which finds that at once and names the limit.
func (n *noRoom) shortage(room *place.Index, terms *state.Terms, least resource.Vector) *Shortage {
	if len(n.summaries) == 0 {
		return nil
	}
	shortage := n.summaries[len(n.summaries)-1].shortage(terms.Shape)
	if shortage == nil || breaksLimit(room, terms, least, nil) {
		return nil
	}
	return shortage
}

// blockOf returns what is known to block the jobs of a shape, or nil.
func (n *noRoom) blockOf(shape *state.Shape) *Block {
	if search := n.byShape[shape.Key]; search != nil {
		return &Block{Search: search}
	}
	for _, free := range slices.Backward(n.summaries) {
		if shortage := free.shortage(shape); shortage != nil {
			return &Block{Shortage: shortage}
		}
	}
	return nil
}

// breaksLimit reports whether total is more than some limit over all clusters leaves, even once so much is freed below
// each queue.
func breaksLimit(room *place.Index, terms *state.Terms, total resource.Vector, freedBelow map[string]resource.Vector) bool {
	for _, quota := range room.Quotas(terms.Queue, terms.Owner) {
		if quota.Cluster != "" {
			continue
		}
		left := quota.Available(&place.Request{})
		left.Add(1, freedBelow[quota.Queue])
		if !left.Covers(total) {
			return true
		}
	}
	return false
}

// noVictims is what a round knows of the room that evictions cannot make.
type noVictims struct {
	cache  *cache.Cache
	tree   *queues.Tree
	policy *policy.Policy
	bounds *bound.Lowered

	threshold int
	byLeaf    map[*queues.Queue]*leafFailures
}

// leafFailures is about the failed searches for victims of one leaf's jobs.
type leafFailures struct {
	trigger   trigger
	byRules   map[policy.RuleSet]*evictable
	summaries int
}

// evictable is the room that there would be once all attempts were gone that some rules let a leaf's jobs evict.
type evictable struct {
	// priority is the highest of the jobs that the summary holds for.
	priority   int32
	nodes      roomSummary
	freedBelow map[string]resource.Vector // by queue
}

func newNoVictims(v *state.View, c *cache.Cache, tree *queues.Tree, p *policy.Policy, bounds *bound.Lowered) *noVictims {
	return &noVictims{
		cache: c, tree: tree, policy: p, bounds: bounds,
		threshold: bounds.Value(bound.WorkBeforeShortcut) + 2*(v.Nodes.Len()+v.Pieces.Len()),
		byLeaf:    map[*queues.Queue]*leafFailures{},
	}
}

func (n *noVictims) summariesOf(leaf *queues.Queue) int {
	if failures := n.byLeaf[leaf]; failures != nil {
		return failures.summaries
	}
	return 0
}

// noteFailure notes that a blocked job has found no victims.
func (n *noVictims) noteFailure(job *policy.Job, spent int) {
	if job.Hold != nil {
		return // It has rights that the leaf's other jobs lack.
	}
	failures := n.byLeaf[job.Leaf]
	if failures == nil {
		failures = &leafFailures{trigger: trigger{threshold: n.threshold}, byRules: map[policy.RuleSet]*evictable{}}
		n.byLeaf[job.Leaf] = failures
	}
	failures.trigger.wasted += spent
	if !failures.trigger.isDue() {
		return
	}
	n.bounds.Reached(bound.WorkBeforeShortcut)
	failures.trigger.rearm()
	failures.summaries++
	rules := n.policy.RulesOf(job)
	failures.byRules[rules] = n.summarize(job, rules)
}

func (n *noVictims) summarize(job *policy.Job, rules policy.RuleSet) *evictable {
	right := n.policy.WidestRight(job.Leaf, job.Priority, rules)
	running := n.cache.Ranked(n.tree)
	e := &evictable{priority: job.Priority, freedBelow: map[string]resource.Vector{}}
	var room resource.Vector
	for node := range allNodes(n.cache.Room()) {
		room = append(room[:0], node.Free()...)
		for a, amounts := range running.On(node) {
			if right.MayEvict(a) {
				room.Add(1, amounts)
			}
		}
		e.nodes.add(room)
	}
	if !n.cache.Room().IsLimited(job.Queue) {
		return e
	}
	for _, leaf := range n.tree.Leaves {
		var freed resource.Vector
		for a := range running.Of(leaf.Name) {
			if right.MayEvict(a) {
				freed.Add(1, a.Total)
			}
		}
		for q := leaf; q.Parent != nil && freed != nil; q = q.Parent {
			e.freedBelow[q.Name] = e.freedBelow[q.Name].Plus(1, freed)
		}
	}
	return e
}

// excludes reports whether a summary shows that no eviction makes room for a blocked job without a hold.
func (n *noVictims) excludes(job *policy.Job) bool {
	if n.summariesOf(job.Leaf) == 0 {
		return false
	}
	e := n.byLeaf[job.Leaf].byRules[n.policy.RulesOf(job)]
	if e == nil || job.Priority > e.priority {
		return false
	}
	return e.nodes.shortage(job.Shape) != nil || breaksLimit(n.cache.Room(), job.Terms, job.Needs.Least, e.freedBelow)
}
