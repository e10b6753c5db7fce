package round

import (
	"time"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A plan is one log entry, so it ends at about planBytes. The next round goes on from there.
const (
	planBytes     = 256 << 10
	decisionBytes = 24 // of an expiry, or of a slot without its names
)

// Agents that are there have reported to a new leader within this time.
const timeToReport = 3 * time.Second

// Round is the outcome of one round. It does not change once it is returned.
type Round struct {
	View *state.View
	Plan *logv1.Plan
	// Next is when a timer runs out that the plan does not deal with, or 0.
	Next state.Time

	clusters []place.Cluster
	root     *queue
	budget   int
	blocked  map[state.LineID]block
}

// expire plans an expiry for each timer that has run out, and notes when the next one will.
func (r *Round) expire(p *Planner, now state.Time) {
	for _, s := range []musterv1.JobStatus_State{state.Running, state.Starting, state.Pending, state.Succeeded, state.Failed, state.Cancelled} {
		for timer := range r.View.Timers.From(state.Timer{State: s}) {
			if timer.State != s || r.budget < planBytes/2 {
				break
			}
			if due := p.due(timer); due > now {
				if r.Next == 0 || due < r.Next {
					r.Next = due
				}
				break
			}
			r.Plan.Expiries = append(r.Plan.Expiries, &logv1.Expiry{Job: uint64(timer.Job), State: s, Timer: int64(timer.At)})
			r.budget -= decisionBytes
		}
	}
}

func (p *Planner) due(timer state.Timer) state.Time {
	var allowed time.Duration
	switch {
	case timer.State == state.Starting:
		// The brokers' downtime is not the clusters' fault.
		timer.At, allowed = max(timer.At, p.view.LeaderSince), p.StartTimeout
	case timer.State == state.Running && timer.At < p.view.LeaderSince:
		// Its pods may have ended in time, and their agents had nobody to tell.
		timer.At, allowed = p.view.LeaderSince, timeToReport
	case timer.State.Finished():
		allowed = p.Retention
	}
	return timer.At + state.Time(allowed)
}

// fill gives the neediest queue's first job its turn, until every line is empty or blocked.
func (r *Round) fill(room *place.Fleet) {
	r.blocked = map[state.LineID]block{}
	// Room only shrinks during a round, so a shape that found none in one queue finds none in the next.
	noRoom := map[string]*place.Search{}

	for r.root.waits() && r.budget > 0 {
		leaf := r.root.neediest()
		head := leaf.lines[0]
		b := block{from: head.turn, search: noRoom[head.Shape.Key]}
		if b.limit = leaf.overMax(head.least); b.limit.queue == nil && b.search == nil {
			b.search = room.Search(head.Shape)
			if slots, sizes := fit(leaf, head, b.search); slots != nil {
				room.Take(head.Shape, slots)
				r.place(head, slots)
				leaf.advance(r.View, head.Shape.Total(sizes))
				continue
			}
			noRoom[head.Shape.Key] = b.search
		}
		r.blocked[head.ID] = b
		leaf.skipLine()
	}
}

// fit returns the slots and sizes of the largest gang that fits both its queue and the nodes, or nil.
func fit(leaf *queue, head line, search *place.Search) (slots []*logv1.Slot, sizes []int) {
	sizes, _ = gang.Reduce(head.ranges, func(sizes []int) bool {
		if leaf.overMax(head.Shape.Total(sizes)).queue != nil {
			return false
		}
		found := search.Fit(sizes)
		if found != nil {
			slots = found
		}
		return found != nil
	})
	return slots, sizes
}

func (r *Round) place(head line, slots []*logv1.Slot) {
	r.Plan.Placements = append(r.Plan.Placements, &logv1.Placement{Job: uint64(head.turn.Job), Attempt: head.attempt, Slots: slots})
	for _, slot := range slots {
		r.budget -= decisionBytes + len(slot.GetCluster()) + len(slot.GetNode())
	}
}
