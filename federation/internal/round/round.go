package round

import (
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
	"github.com/muster-sched/muster/proto/logv1"
)

// An expiry, a victim, or a slot without its names takes about so much of bound.PlanBytes.
const decisionBytes = 24

// Round is the outcome of one round. It does not change once it is returned.
type Round struct {
	View *state.View
	Plan *logv1.Plan
	// Next is when the plan could differ although nothing else has changed, or 0.
	Next state.Time

	now     state.Time
	fleet   *pool
	root    *queue
	leaves  map[string]*queue
	blocked map[state.LineID]*block // nil for a line that had turns, and was not stopped
	// Room only shrinks once the lines have their turns, so a shape that found none in one line finds none in the next.
	noRoom map[string]*place.Search
	holds  map[state.JobID]*hold
	// awaited has the jobs that have a place in a booked slot.
	awaited map[state.JobID]*awaited
}

// A planning is a round under way.
type planning struct {
	*Round
	*Planner
	budget    int
	allRanked bool
	work      int // of the searches for victims
	// timed means that some job has a time limit, or waits in a protected queue.
	timed    bool
	bookings []booking // that jobs wait for
	singles  []single
	balance  balance
	// hopes has, by shape, the most pods of each set that evicting all borrowers would make room for.
	hopes map[string][]int
}

// Round makes a plan from a View. Whether the last plan was applied does not matter.
func (planner *Planner) Round(v *state.View, now state.Time) *Round {
	planner.catchUp(v)
	r := &Round{
		View: v, now: v.TimeAt(now), Plan: new(logv1.Plan), fleet: planner.pool,
		blocked: map[state.LineID]*block{}, holds: map[state.JobID]*hold{}, awaited: map[state.JobID]*awaited{}, noRoom: map[string]*place.Search{},
	}
	p := &planning{Round: r, Planner: planner, budget: planner.Bounds.Value(bound.PlanBytes), hopes: map[string][]int{}}
	for timer := range v.Timers.From(state.Timer{State: state.Running}) {
		p.timed = timer.State == state.Running
		break
	}
	p.plant()
	if !v.Paused {
		p.expire()
		p.tendCalendar()
		p.assignIdeals()
		p.serveBookings()
		p.serveClaims()
		p.serveHolds()
		p.fill()
		p.rearrange()
		p.grantHolds()
	}
	if p.budget <= 0 {
		p.Bounds.Reached(bound.PlanBytes)
	}
	planner.last = p
	return r
}

// reached reports whether a time has come, and otherwise asks for a round then.
func (p *planning) reached(t state.Time) bool {
	if t > p.now && (p.Next == 0 || t < p.Next) {
		p.Next = t
	}
	return t <= p.now
}

// fill gives the neediest queue's first job its turn, until every line is empty or blocked.
func (p *planning) fill() {
	p.root.lineUp(p.pool.capacity[""])
	for p.root.waits() && p.budget > 0 {
		leaf := p.root.neediest()
		head := &candidate{line: leaf.lines[0], leaf: leaf}
		if b := p.try(head); b != nil {
			p.blocked[head.turn.Line] = b
			if leaf.stuck == nil {
				has := resource.Dominant(leaf.used, leaf.ideal, head.least)
				leaf.passed = has.Part < has.Of && p.room.HasSome(head.least)
			}
			leaf.skipLine(func(l *line) bool { return !l.moved && p.foundNoRoom(l) && !p.hasRight(leaf, l.least) })
		} else {
			if !head.moved {
				p.blocked[head.turn.Line] = nil
			}
			leaf.advance(p.View)
		}
	}
}

func (p *planning) foundNoRoom(l *line) bool {
	if l.noRoomIn != p.rounds && p.noRoom[l.ShapeKey] != nil {
		l.noRoomIn = p.rounds
	}
	return l.noRoomIn == p.rounds
}

// A candidate is a job that has its turn.
type candidate struct {
	line
	leaf *queue
	hold *hold // if it has one
}

// try starts a job or claims room for it, or else says why not.
func (p *planning) try(c *candidate) *block {
	search, slots := p.noRoom[c.ShapeKey], []*state.Assignment(nil)
	if search == nil {
		g := p.guest(c, c.most)
		if slots = p.room.FitSingle(g); slots != nil {
			p.start(c, slots)
			return nil
		}
		search = p.room.Search(g)
		if slots = search.Largest(); slots == nil && !search.DependsOnJob() && c.hold == nil {
			p.noRoom[c.ShapeKey] = search
		}
	}
	claim := p.findClaim(c, slots)
	switch {
	case claim != nil && len(claim.Victims) == 0: // at a size that its guarantee covers, it may ignore a hold
		p.start(c, claim.Assignments)
	case claim != nil && !p.ObserveOnly:
		p.claim(c, claim)
	case slots != nil:
		p.start(c, slots)
	default:
		return &block{from: c.turn, search: search, spared: claim.names()}
	}
	return nil
}

func (p *planning) start(c *candidate, slots []*state.Assignment) {
	placement := &logv1.Placement{Job: uint64(c.turn.Job), Attempt: c.attempt, Slots: slots, GraceCut: p.graceCut(c, slots)}
	switch {
	case c.Reservation != "":
		placement.Why = logv1.Placement_Booked
	case c.hold != nil && c.hold.Job.Hold.Claims():
		placement.Why = logv1.Placement_Cleared
	case c.hold != nil:
		placement.Why = logv1.Placement_Held
	case c.Shape.IsSingle() && len(p.singles) <= p.MostBatch:
		p.singles = append(p.singles, single{c, placement})
	}
	p.Plan.Placements = append(p.Plan.Placements, placement)
	p.room.Charge(&place.Request{Queue: c.Queue, Owner: c.Owner, Shape: c.Shape}, slots)
	p.spend(slots)
	c.leaf.admit(c.Shape, slots)
}

func (p *planning) spend(slots []*state.Assignment) {
	for _, slot := range slots {
		p.budget -= decisionBytes + len(slot.GetCluster()) + len(slot.GetNode())
	}
}
