// Package cache holds all that rounds keep from one to the next, so that a round's work follows what has changed.
//
// A round begins with Sync, which brings every cache up to the round's View. Whatever the round then charges, releases,
// nominates or marks as evicted lasts until the next Sync, which takes it all back: what was applied of the plan comes in
// again with the View. Within a round, Begin starts a trial whose charges and releases can be rolled back.
//
// No answer depends on what was cached. A new Cache gives the same answers for the same View.
package cache

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// Cache is not safe for concurrent use. Each field's comment says when Sync renews it.
type Cache struct {
	bounds *bound.Lowered
	view   *state.View

	// These follow each change to a cluster or to an attempt. The attempts are indexed only once a round needs them.
	room, idle *place.Index
	running    *preempt.Allocations

	// These start again when a cluster or a queue's document changes, or which nodes are set aside.
	fleet       *queues.Fleet
	needs       map[needsKey]*queues.Needs
	clusterSets map[string]*queues.ClusterSet
	allClusters *queues.ClusterSet
	setAside    map[string][]string
	avoiding    map[avoidance]*state.Shape

	// A leaf's backlog is made again with the fleet, and after any change to one of the leaf's jobs.
	backlogs map[string]*cachedBacklog

	// rankings has the leaves whose attempts are ranked, and whether each borrowed then. A leaf is dropped when that or one of
	// its attempts changes. All are when a queue's document changes, and when a cluster changes while some cluster takes no work.
	rankings map[string]bool

	// The searches that ran out of budget are forgotten when a cluster, a queue's document or any node's load changes.
	abandoned map[searchKey]abandonedSearch

	// These last for one round.
	evicted     []*preempt.Allocation
	allRanked   bool
	lacks       lackCache
	roomChanged bool // The round has charged, released or nominated something.
}

// New returns a Cache that holds nothing.
func New(bounds *bound.Lowered) *Cache { return &Cache{bounds: bounds} }

// Sync begins a round on a View.
func (c *Cache) Sync(v *state.View) {
	// Cached vectors lose their meaning when the resources are listed anew.
	if !v.SharesRecords(c.view) {
		c.reset(v)
	}
	c.forgetRound()
	c.room.Sync(v)
	clustersChanged := c.idle.Sync(v)
	queuesChanged := c.fleet == nil || v.QueueEdits != c.view.QueueEdits || v.Level != c.view.Level
	if clustersChanged || queuesChanged || v.SetAsideEdits != c.view.SetAsideEdits {
		c.renewFleet(v, queuesChanged)
	}
	for change := range v.Since(c.view) {
		c.follow(change)
	}
	c.view = v
}

func (c *Cache) reset(v *state.View) {
	*c = Cache{
		bounds: c.bounds,
		view:   v,
		room:   &place.Index{Bounds: c.bounds},
		idle:   &place.Index{Bounds: c.bounds, Idle: true},
	}
}

func (c *Cache) forgetRound() {
	for _, a := range c.evicted {
		a.ForgetEviction()
	}
	c.evicted = nil
	c.allRanked = false
	c.lacks = lackCache{}
	c.roomChanged = false
}

func (c *Cache) renewFleet(v *state.View, queuesChanged bool) {
	fleet := queues.NewFleet(v, c.idle)
	if queuesChanged || !fleet.Complete || !c.fleet.Complete {
		c.rankings = map[string]bool{}
	}
	c.fleet = fleet
	c.needs = map[needsKey]*queues.Needs{}
	c.clusterSets = map[string]*queues.ClusterSet{}
	c.allClusters = c.clusterSet(slices.Repeat([]bool{true}, len(fleet.Clusters)))
	c.setAside, c.avoiding = setAsideByOwner(v), map[avoidance]*state.Shape{}
	c.backlogs = map[string]*cachedBacklog{}
	c.abandoned = nil
}

// follow takes in one change to a job.
func (c *Cache) follow(change state.Change) {
	if c.running != nil {
		c.running.Follow(change)
	}
	if change.IsProgress() {
		return
	}
	leaf := change.Job().Queue
	if cached := c.backlogs[leaf]; cached != nil {
		cached.stale = true
	}
	if change.Before != nil && change.Before.Queue != leaf && c.backlogs[change.Before.Queue] != nil {
		c.backlogs[change.Before.Queue].stale = true
	}
	if change.Before.Pieces() != nil || change.After.Pieces() != nil {
		delete(c.rankings, leaf)
	}
	if c.abandoned != nil && change.Allocated() != nil {
		c.abandoned = nil
	}
}

// Room returns the room on every node and under every limit. Callers search it, and change it only through the Cache or
// within a trial that they roll back.
func (c *Cache) Room() *place.Index { return c.room }

// Idle returns the room that there would be if nothing ran.
func (c *Cache) Idle() *place.Index { return c.idle }

// Fleet returns the clusters that take work.
func (c *Cache) Fleet() *queues.Fleet { return c.fleet }

// Charge takes the room of a placement.
func (c *Cache) Charge(terms *state.Terms, assignments []*state.Assignment) {
	c.roomChanged = true
	c.room.Charge(&place.Request{Queue: terms.Queue, Owner: terms.Owner, Shape: terms.Shape}, assignments)
}

// Release frees the room of a placement that is charged, by the View or by Charge.
func (c *Cache) Release(terms *state.Terms, assignments []*state.Assignment) {
	c.roomChanged = true
	c.room.Release(&place.Request{Queue: terms.Queue, Owner: terms.Owner, Shape: terms.Shape}, assignments)
}

// Begin starts a trial. Its Rollback undoes each Charge and Release since then, but no nomination.
func (c *Cache) Begin() place.Trial { return c.room.Begin() }

// Nominate keeps room for a job that cannot start in it yet.
func (c *Cache) Nominate(n *place.Nomination, assignments []*state.Assignment) {
	c.roomChanged = true
	c.room.Nominate(n, assignments)
}

// MarkEvicted notes that the round stops an attempt, and where its job starts again, if it does. The attempt keeps its room.
func (c *Cache) MarkEvicted(a *preempt.Allocation, comeback []*state.Assignment) {
	a.Evict(comeback)
	c.evicted = append(c.evicted, a)
}

// Running returns the attempts that hold room. What policy.Rank notes of them may be out of date.
func (c *Cache) Running() *preempt.Allocations {
	if c.running == nil {
		c.running = preempt.NewAllocations(c.view)
	}
	return c.running
}

// Ranked returns the attempts that hold room, once policy.Rank has seen them.
func (c *Cache) Ranked(tree *queues.Tree) *preempt.Allocations {
	if c.allRanked {
		return c.Running()
	}
	for _, leaf := range tree.Leaves {
		if leaf.Record.Jobs == 0 {
			continue
		}
		borrows := leaf.Borrows()
		if borrowed, isRanked := c.rankings[leaf.Name]; !isRanked || borrowed != borrows {
			policy.Rank(c.fleet, leaf, borrows, c.Running())
			c.rankings[leaf.Name] = borrows
		}
	}
	c.allRanked = true
	return c.Running()
}
