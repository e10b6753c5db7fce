// Package round makes plans: which waiting jobs start, where and at what size, who makes way for them, and whose time
// is up.
//
// A Planner keeps indexes from one round to the next, so that a round's work follows what changed. They are only a
// cache: a new Planner makes the same plan from the same View.
package round

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/share"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// Settings are those of package federation, with the defaults filled in.
type Settings struct {
	StartTimeout, Retention    time.Duration
	HoldAfter, BalanceInterval time.Duration
	Pace                       share.Pace
	// The flow gets a round's single pods if their number is within these.
	LeastBatch, MostBatch int
	ObserveOnly           bool
	Bounds                *bound.Lowered
}

// Planner runs rounds. It is not safe for concurrent use.
type Planner struct {
	Settings

	view *state.View // that the caches match

	rounds     uint32
	last       *planning
	room, idle place.Index
	tenants    *preempt.Allocations // nil until a round needs them

	rankings map[string]*ranking // by leaf queue: those that rounds have needed, and that still hold

	// These start again when a cluster or a queue's document changes.
	pool      *pool
	backlogs  map[string]*backlog // by leaf queue
	prospects map[state.Pair]*prospect
}

// catchUp brings the caches from the last View to v.
func (p *Planner) catchUp(v *state.View) {
	// Cached vectors lose their meaning when the resources are listed anew.
	if !v.SharesRecords(p.view) {
		*p = Planner{Settings: p.Settings, view: v, room: place.Index{Bounds: p.Bounds}, idle: place.Index{Idle: true, Bounds: p.Bounds}}
	}
	p.room.Sync(v)
	if p.idle.Sync(v) || p.pool == nil || v.QueueEdits != p.view.QueueEdits {
		next := newPool(v, p.idle.Clusters())
		if p.pool == nil || v.QueueEdits != p.view.QueueEdits || !next.ranksAs(p.pool) {
			p.rankings = map[string]*ranking{}
		}
		p.pool, p.backlogs, p.prospects = next, map[string]*backlog{}, map[state.Pair]*prospect{}
	}
	for change := range v.Since(p.view) {
		if p.tenants != nil {
			p.tenants.Follow(change)
		}
		if change.IsProgress() {
			continue
		}
		if b := p.backlogs[change.Job().Queue]; b != nil {
			b.stale = true
		}
		if change.Before.Pieces() != nil || change.After.Pieces() != nil {
			delete(p.rankings, change.Job().Queue)
		}
	}
	p.view, p.rounds = v, p.rounds+1
}

func (p *Planner) running() *preempt.Allocations {
	if p.tenants == nil {
		p.tenants = preempt.NewAllocations(p.view)
	}
	return p.tenants
}
