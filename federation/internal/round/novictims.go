package round

import (
	"github.com/muster-sched/muster/federation/internal/cache"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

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
	// priority is the highest of the jobs that the summary applies to.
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
