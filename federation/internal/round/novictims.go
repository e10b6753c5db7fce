package round

import (
	"slices"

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
	byPowers  map[policy.Powers]*evictable
	summaries int
}

// evictable is the room that there would be once all attempts were gone that some powers let a leaf's jobs evict.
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
	powers, areShared := n.policy.PowersOf(job)
	if !areShared {
		return
	}
	failures := n.byLeaf[job.Leaf]
	if failures == nil {
		failures = &leafFailures{trigger: trigger{threshold: n.threshold}, byPowers: map[policy.Powers]*evictable{}}
		n.byLeaf[job.Leaf] = failures
	}
	failures.trigger.wasted += spent
	if !failures.trigger.isDue() {
		return
	}
	n.bounds.Reached(bound.WorkBeforeShortcut)
	failures.trigger.rearm()
	failures.summaries++
	failures.byPowers[powers] = n.summarize(job, powers)
}

func (n *noVictims) summarize(job *policy.Job, powers policy.Powers) *evictable {
	mayEvict := n.policy.WidestRight(job.Leaf, job.Priority, powers)
	running := n.cache.Ranked(n.tree)
	e := &evictable{priority: job.Priority, freedBelow: map[string]resource.Vector{}}
	var room resource.Vector
	for node := range n.cache.Room().AllNodes() {
		room = append(room[:0], node.Free()...)
		for a, amounts := range running.On(node) {
			switch {
			case !mayEvict(a, node.Key.Group):
			case a.IsLeaving():
				room.Add(1, amounts)
			default:
				room.Add(1, amounts.Except(powers.Barred))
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
			if slices.ContainsFunc(a.Pieces(), func(piece state.Piece) bool { return mayEvict(a, piece.Cluster) }) {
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
	powers, areShared := n.policy.PowersOf(job)
	e := n.byLeaf[job.Leaf].byPowers[powers]
	if e == nil || !areShared || job.Priority > e.priority {
		return false
	}
	return e.nodes.shortage(job.Shape) != nil || breaksLimit(n.cache.Room(), job.Terms, job.Needs.Least, e.freedBelow)
}
