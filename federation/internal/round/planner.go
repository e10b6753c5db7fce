// Package round makes plans: which waiting jobs start, where and at what size, who makes way for them, and whose time
// is up.
//
// Planner.Round lists the steps, and each step has a file. They work with these parts:
//
//   - package cache has the room on the nodes, and all else that lasts from one round to the next;
//   - package queues has the tree of queues, their ideals, and the order of turns;
//   - package policy says who may take what from whom;
//   - a finder searches for one job's room, within the round's budget, and decides nothing;
//   - decisions writes the plan, and charges each decision to the cache, the tree and the policy.
//
// A new Planner makes the same plan from the same View and time as one that has run for long.
package round

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/cache"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// Settings are those of package federation, with the defaults filled in.
type Settings struct {
	StartTimeout, Retention, HalfLife time.Duration
	Policy                            policy.Settings
	// Step 7 runs only if the round starts at least LeastBatch single pods, and at most MostBatch.
	LeastBatch, MostBatch int
	Bounds                *bound.Lowered
}

// Planner runs rounds. It is not safe for concurrent use.
type Planner struct {
	settings Settings
	cache    *cache.Cache

	latest       *Round
	latestPolicy *policy.Policy
}

// NewPlanner returns a Planner with nothing cached.
func NewPlanner(settings Settings) *Planner {
	return &Planner{settings: settings, cache: cache.New(settings.Bounds)}
}

// Round makes a plan from a View. Whether the last plan was applied does not matter. While the federation is paused, as it
// is after a restore, the plan is empty.
func (p *Planner) Round(v *state.View, now state.Time) *Round {
	p.cache.Sync(v)
	s := newSteps(p.settings, p.cache, v, v.TimeAt(now))
	if !v.Paused {
		s.expireTimers()         // 1. Timers
		s.assignIdeals()         // 2. Ideals
		s.serveBookings()        // 3. Bookings
		s.serveClaims()          // 4. Claims
		s.serveHolds()           // 5. Holds
		blocked := s.dealTurns() // 6. Turns
		s.rearrangeSingles()     // 7. Flow
		s.grantHolds(blocked)    // 8. New holds
		s.retryPutOff(blocked)   // 9. Retries
		s.growElasticJobs()      // 10. Growth
		s.reviewNodes()          // 11. Bad nodes
	}
	p.latest = s.finish()
	p.latestPolicy = s.policy
	return p.latest
}

// Latest returns the last round that was made, or nil.
func (p *Planner) Latest() *Round { return p.latest }

// Borrow returns the cache and the policy as the latest round left them. The caller may search the room until the next
// round, and must roll back what it changes.
func (p *Planner) Borrow() (*cache.Cache, *policy.Policy) { return p.cache, p.latestPolicy }

// steps has a method for each step of a round. It holds the parts that the steps work with, and no state of its own.
type steps struct {
	settings Settings
	view     *state.View
	now      state.Time

	cache  *cache.Cache
	tree   *queues.Tree
	policy *policy.Policy
	finder *finder
	plan   *decisions
	alarm  *alarm
	result *Round
}

func newSteps(settings Settings, c *cache.Cache, v *state.View, now state.Time) *steps {
	tree := queues.NewTree(v, c.Fleet(), c.Backlog)
	tree.Remember(v, now)
	c.Room().ExpectDemand(tree.ModelDemands(), tree.Fleet.Guaranteed)
	result := newRound(v, now, tree)
	p := policy.New(policy.Inputs{
		Settings: settings.Policy, View: v, Now: now, Tree: tree, Holds: result.Holds,
		Running: c.Running, MayLackOnlyOthers: c.MayLackOnlyOthers,
	})
	return &steps{
		settings: settings,
		view:     v,
		now:      now,
		cache:    c,
		tree:     tree,
		policy:   p,
		finder:   newFinder(v, c, tree, p, settings.Bounds),
		plan:     newDecisions(settings, v, now, c, tree, p),
		alarm:    &alarm{now: now},
		result:   result,
	}
}

// finish completes the round's result.
func (s *steps) finish() *Round {
	if s.plan.isFull() {
		s.settings.Bounds.Reached(bound.PlanBytes)
	}
	s.alarm.set(s.policy.NextRight())
	s.result.Plan = s.plan.proto
	s.result.Next = s.alarm.next
	s.result.Work = s.finder.budget.spent()
	s.result.noRoom = s.finder.noRoom
	return s.result
}

// An alarm keeps the earliest time at which a step would decide otherwise.
type alarm struct{ now, next state.Time }

// set asks for a round at a time, if that time is still to come.
func (a *alarm) set(t state.Time) {
	if t <= a.now || t == policy.Never {
		return
	}
	if a.next == 0 || t < a.next {
		a.next = t
	}
}
