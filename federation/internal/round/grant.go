package round

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/bound"
)

// grantHolds is step 8. In each leaf, the first blocked job gets a hold once it is out of patience, and the oldest once it
// starves. A hold is taken away while a job of a higher priority is blocked in its leaf.
func (s *steps) grantHolds(blocked *blockedLines) {
	if due := s.jobsDueForHolds(blocked); len(due) > 0 {
		s.findHolds(due)
	}
	s.dropOutrankedHolds(blocked.order)
}

// jobsDueForHolds returns at most one job of each leaf, the oldest first.
func (s *steps) jobsDueForHolds(blocked *blockedLines) []*state.Job {
	holds := s.keptHolds()
	var due []*state.Job
	for _, leaf := range s.tree.Leaves {
		lines := blocked.order.Blocked(leaf)
		if len(lines) == 0 {
			continue
		}
		job := s.starvingJob(leaf, lines, holds[leaf])
		if job == nil && len(holds[leaf]) == 0 && blocked.leaves[leaf.Number].mayBePassed {
			job = s.jobOutOfPatience(lines[0])
		}
		if job != nil {
			due = append(due, job)
		}
	}
	slices.SortFunc(due, func(a, b *state.Job) int { return cmp.Compare(a.ID, b.ID) })
	return due
}

// starvingJob returns the oldest job in a leaf's blocked lines if that job starves, and no other starving job of the leaf
// has a hold. Otherwise it returns nil. A job that has had service does not count until that is forgiven.
func (s *steps) starvingJob(leaf *queues.Queue, blocked []queues.Line, holds []*policy.Hold) *state.Job {
	if slices.ContainsFunc(holds, func(h *policy.Hold) bool { return s.policy.Starves(h.Record) }) {
		return nil
	}
	oldest := ^state.JobID(0)
	for i := range blocked {
		if blocked[i].Service == 0 {
			oldest = min(oldest, s.oldestIn(&blocked[i]))
		}
	}
	job := s.view.Job(oldest)
	if job == nil {
		return nil
	}
	if from := policy.StarvesAt(job); from > s.now {
		s.alarm.set(from)
		return nil
	}
	if s.policy.PacesStarving(leaf) {
		return nil
	}
	return job
}

// oldestIn returns the oldest job of a blocked line. If this round has started that one, it returns the line's first job, and
// the next round looks again.
func (s *steps) oldestIn(line *queues.Line) state.JobID {
	if !line.MayHideOlder {
		return line.Turn.Job
	}
	job := s.view.OldestIn(line.Turn.Line)
	hasHadItsTurn := line.Turn.Compare(state.Turn{Priority: job.Priority, Job: job.ID}) > 0
	if hasHadItsTurn {
		return line.Turn.Job
	}
	return job.ID
}

// jobOutOfPatience returns a line's first job if it has let others pass for long enough, and else nil. A job that has had service
// lets them pass until that is forgiven, since its hold would evict those that time slices put first.
func (s *steps) jobOutOfPatience(line queues.Line) *state.Job {
	if line.Service > 0 {
		return nil
	}
	job := s.view.Job(line.Turn.Job)
	if until := job.WaitingSince() + s.policy.Patience(line.Needs.Least, line.TimeLimit); until > s.now {
		s.alarm.set(until)
		return nil
	}
	return job
}

// findHolds gives jobs holds on the room that comes free the soonest, as far as the bound on holds allows.
func (s *steps) findHolds(due []*state.Job) {
	// The jobs that this round starts will end too, so a hold may wait for their room. But a search can wait only for the
	// attempts in the View, so that room counts as free here.
	trial := s.cache.Begin()
	defer trial.Rollback()
	for _, placement := range s.plan.proto.GetPlacements() {
		s.cache.Release(s.view.Job(state.JobID(placement.GetJob())).Terms, placement.GetSlots())
	}
	mostHolds := s.settings.Bounds.Value(bound.Holds)
	for _, record := range due[:min(len(due), mostHolds)] {
		if s.holdsOlderThan(record.ID) >= mostHolds {
			s.settings.Bounds.Reached(bound.Holds)
			continue
		}
		if s.plan.isFull() {
			return
		}
		h := s.newHold(record)
		if found := s.soonestRoom(h.Job, policy.Never); found != nil {
			s.plan.moveHold(h, found)
		}
	}
}

func (s *steps) holdsOlderThan(job state.JobID) int {
	older := 0
	for id, h := range s.result.Holds {
		if id < job && h.Kept {
			older++
		}
	}
	return older
}

// dropOutrankedHolds takes a hold away while a job of a higher priority is blocked in the same queue. A hold makes up for a
// job's size, and not for its low priority. Only a starving job keeps its hold.
func (s *steps) dropOutrankedHolds(order *queues.Order) {
	for id, record := range s.view.WithHolds.All() {
		h := s.result.Holds[id]
		if !h.Kept || s.policy.Starves(record) {
			continue
		}
		outranks := func(line queues.Line) bool { return line.Turn.Priority > record.Priority }
		if slices.ContainsFunc(order.Blocked(h.Job.Leaf), outranks) {
			s.plan.dropHold(h.Job)
		}
	}
}
