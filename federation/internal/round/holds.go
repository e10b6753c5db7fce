package round

import (
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// serveHolds is step 5. The jobs with a hold have their turns, the oldest first. For each that cannot start, the round keeps
// room, which the later ones keep clear of.
func (s *steps) serveHolds() {
	holdsLeft := s.settings.Bounds.Value(bound.Holds)
	for _, record := range s.view.WithHolds.All() {
		if record.Hold.Claims() {
			continue
		}
		h := s.newHold(record)
		block := s.takeTurn(h.Job, s.finder.find(h.Job, firstTry))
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

// renewHold keeps a hold where it is, or moves it to room that comes free sooner.
func (s *steps) renewHold(h *policy.Hold) {
	room, held := s.cache.Room(), h.Record.Hold.Assignments
	stillValid := s.view.PiecesOf(h.Job.Shape, held) != nil && room.FitsWhenIdle(s.policy.HoldRequest(h.Job), held)
	if !stillValid {
		if found := s.soonestRoom(h.Job, policy.Never); found != nil {
			s.plan.moveHold(h, found)
		} else {
			s.plan.dropHold(h.Job)
		}
		return
	}
	if room.Fits(s.policy.Request(h.Job, h.Job.Needs.Least), held) { // The job's turn did not find this packing again.
		s.plan.start(h.Job, held)
		return
	}
	if !s.anyJobMindsTime() {
		s.plan.keepHold(h, held, policy.Never)
		return
	}
	free := s.cache.Ranked(s.tree).FreeAt(room, s.policy.HoldQuery(h.Job, policy.Never), held)
	var sooner *preempt.Result
	if free > s.now {
		sooner = s.soonestRoom(h.Job, free-1)
	}
	if sooner != nil {
		s.plan.moveHold(h, sooner)
	} else {
		s.plan.keepHold(h, held, free)
	}
}

// soonestRoom returns the room for a hold that comes free the soonest, or nil if none does by the given time.
func (s *steps) soonestRoom(job *policy.Job, by state.Time) *preempt.Result {
	query := s.policy.HoldQuery(job, by)
	t := firstTry
	if isRetryTime(s.now) {
		t = retry
	}
	query.Request.Budget = s.finder.partFor(job, t)
	found := s.cache.Ranked(s.tree).FindVictims(s.cache.Room(), query)
	if found == nil && query.Request.Budget.Exhausted() {
		s.alarm.set(nextRetryTime(s.now))
	}
	return found
}

// anyJobMindsTime reports whether some job runs or waits with a time limit, or waits in a protected queue. If none does,
// it makes no difference where a hold is, or when its room comes free.
func (s *steps) anyJobMindsTime() bool {
	for timer := range s.view.Timers.From(state.Timer{State: state.Running}) {
		if timer.State == state.Running {
			return true
		}
		break
	}
	for _, leaf := range s.tree.Leaves {
		if leaf.Backlog.MindsTime {
			return true
		}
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
