package round

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// serveHolds is step 5. The jobs with a hold have their turns, the oldest first. For each that cannot start, the round keeps
// room, which the later ones keep clear of. Displaced gangs get their narrow holds before that.
func (s *steps) serveHolds() {
	s.holdForDisplaced()
	holdsLeft := s.settings.Bounds.Value(bound.Holds)
	for _, record := range s.view.WithHolds.All() {
		if record.Hold.Claims() {
			continue
		}
		h := s.newHold(record)
		block := s.takeTurn(h.Job, firstTry)
		if block == nil {
			continue
		}
		s.result.holdBlocks[record.ID] = block
		if holdsLeft == 0 {
			s.plan.dropHold(h.Job)
			continue
		}
		s.renewHold(h)
		if h.Kept {
			holdsLeft--
		}
	}
}

// renewHold keeps a hold where it is, or moves it to room that comes free sooner. A hold that has lost its room is moved, or
// else dropped.
func (s *steps) renewHold(h *policy.Hold) {
	room, held := s.cache.Room(), h.Record.Hold.Assignments
	stillValid := s.view.StillSuits(h.Job.Shape, held) && room.FitsWhenIdle(s.policy.HoldRequest(h.Job), held)
	if !stillValid {
		if found := s.soonestRoom(h.Job, policy.Never); found != nil {
			s.plan.moveHold(h, found)
		} else {
			s.plan.dropHold(h.Job)
		}
		return
	}
	// A search does not try every packing, so the job's turn may have missed that the held room is free.
	if room.Fits(s.policy.Request(h.Job, h.Job.Needs.Least), held) {
		s.plan.start(h.Job, held)
		return
	}
	if !s.anyJobMindsTime() {
		s.plan.keepHold(h, held, policy.Never)
		return
	}
	freeAt := func(assignments []*state.Assignment) state.Time {
		return s.cache.Ranked(s.tree).FreeAt(room, s.policy.HoldQuery(h.Job, policy.Never), assignments)
	}
	heldUntil := freeAt(held)
	var sooner *preempt.Result
	if heldUntil > s.now {
		sooner = s.soonestRoom(h.Job, heldUntil-1)
	}
	// A search may be more hopeful than FreeAt about whom the job could evict. Only one measure may decide, or the hold would
	// move without end.
	if sooner != nil && freeAt(sooner.Assignments) < heldUntil {
		s.plan.moveHold(h, sooner)
	} else {
		s.plan.keepHold(h, held, heldUntil)
	}
}

// soonestRoom returns the room for a hold that comes free the soonest, or nil if none does by the given time.
func (s *steps) soonestRoom(job *policy.Job, by state.Time) *preempt.Result {
	query := s.policy.HoldQuery(job, by)
	t := firstTry
	if isRetryTime(s.now) {
		t = retry
	}
	query.Request.Budget = s.finder.budgetFor(job, t)
	found := s.cache.Ranked(s.tree).FindVictims(s.cache.Room(), query)
	if found == nil && query.Request.Budget.Exhausted() {
		s.alarm.set(nextRetryTime(s.now))
	}
	return found
}

// anyJobMindsTime reports whether some job runs or waits with a time limit, or waits in a protected queue. If none does,
// it makes no difference where a hold is, or when its room comes free.
func (s *steps) anyJobMindsTime() bool {
	mindsTime := func(leaf *queues.Queue) bool { return leaf.Backlog.MindsTime }
	return anyRunsWithTimeLimit(s.view) || slices.ContainsFunc(s.tree.Leaves, mindsTime)
}

// anyRunsWithTimeLimit need only read one timer, since timers are ordered by their jobs' states.
func anyRunsWithTimeLimit(v *state.View) bool {
	for timer := range v.Timers.From(state.Timer{State: state.Running}) {
		return timer.State == state.Running
	}
	return false
}

// keptHolds returns the holds for which the round has kept room so far, by leaf.
func (s *steps) keptHolds() map[*queues.Queue][]*policy.Hold {
	byLeaf := map[*queues.Queue][]*policy.Hold{}
	for _, h := range s.result.Holds {
		if h.Kept {
			byLeaf[h.Job.Leaf] = append(byLeaf[h.Job.Leaf], h)
		}
	}
	return byLeaf
}
