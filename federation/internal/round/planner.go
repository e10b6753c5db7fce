// Package round makes plans: which waiting jobs start, where and at what size, and whose time is up.
//
// A Planner keeps indexes from one round to the next, so that a round's work follows what changed. They are only a
// cache: a new Planner makes the same plan from the same View.
package round

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
)

// Planner runs rounds. It is not safe for concurrent use.
type Planner struct {
	StartTimeout, Retention time.Duration

	view     *state.View        // that the caches match,
	proposed []*logv1.Placement // but for the room that these took

	room, idle place.Fleet
	clusters   []place.Cluster
	backlogs   map[string]*backlog  // by leaf queue
	prospects  map[string]*prospect // by shape key
}

// Round makes a plan from a View. Whether the last plan was applied does not matter.
func (p *Planner) Round(v *state.View, now state.Time) *Round {
	p.catchUp(v)
	r := &Round{View: v, Plan: new(logv1.Plan), clusters: p.clusters, root: p.tree(), budget: planBytes}
	if !v.Paused {
		r.expire(p, now)
		if r.root.lineUp() {
			r.root.rank(r.assignIdeals())
			r.fill(&p.room)
		}
	}
	p.proposed = r.Plan.GetPlacements()
	return r
}

// catchUp brings the caches from the last View to v.
func (p *Planner) catchUp(v *state.View) {
	if !v.Follows(p.view) {
		*p = Planner{StartTimeout: p.StartTimeout, Retention: p.Retention, view: v, idle: place.Fleet{Idle: true}}
	}
	p.room.Sync(v)
	if p.idle.Sync(v) || p.backlogs == nil {
		p.clusters, p.backlogs, p.prospects = p.idle.Clusters(), map[string]*backlog{}, map[string]*prospect{}
	}
	for _, placement := range p.proposed {
		p.room.Reload(v, placement.GetSlots())
	}
	for change := range v.Since(p.view) {
		if job := change.Charged(); job != nil {
			p.room.Reload(v, job.Latest().Slots)
		}
		delete(p.backlogs, change.Job().Queue)
	}
	p.view = v
}

// tree returns the queues as they stand, under a root that has no record.
func (p *Planner) tree() *queue {
	root := &queue{Queue: new(state.Queue)}
	parents := map[string]*queue{"": root}
	for name, record := range p.view.Queues.All() { // a name sorts before those below it
		q := &queue{Queue: record, parent: parents[state.Parent(name)], used: record.Used}
		q.parent.children = append(q.parent.children, q)
		if record.Children > 0 {
			parents[name] = q
		} else {
			q.backlog = p.backlog(record)
		}
	}
	return root
}
