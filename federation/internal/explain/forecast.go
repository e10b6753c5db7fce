package explain

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/heap"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/policy"
	"github.com/muster-sched/muster/federation/internal/slots"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A forecast plays through no more than so many jobs that go first, and so many that end.
const forecastJobs, forecastEnds = 128, 1 << 14

// expectedStart returns when the job should start, or policy.Never if nobody can tell.
func (q *inquiry) expectedStart(ahead jobsAhead) state.Time {
	if q.view.Paused {
		return policy.Never
	}
	if q.record.Hold.Claims() {
		return q.record.Hold.Deadline
	}
	if q.job.Reservation != "" {
		return q.expectedSlot()
	}
	if h := q.round.Holds[q.job.ID]; h != nil && h.IsFreeLater(q.now) {
		return h.Start
	}
	if q.record.AvoidUntil != 0 && q.fitsWith(q.cache.Room(), func(t *state.Terms) { *t.Shape = *t.Shape.Avoiding(badNodes(q.record, q.job.Shape)) }) {
		return q.record.AvoidUntil
	}
	if q.neverFits() || len(ahead.first) < ahead.count {
		return policy.Never
	}
	return q.forecast(ahead.first)
}

// expectedSlot returns the start of the job's slot. If the job has no place, that is the first slot that would hold it, of
// those in which rounds do not yet give out places.
func (q *inquiry) expectedSlot() state.Time {
	if p := q.round.Places[q.job.ID]; p != nil && !p.Obstructed {
		return p.Slot.Start
	}
	if q.neverFits() {
		return policy.Never
	}
	reservation := q.view.Reservations.Get(q.job.Reservation)
	for _, record := range reservation.Slots(q.now) {
		if record.Start-slots.Notice <= q.round.Now {
			continue
		}
		slot := slots.New(q.view, q.cache, q.now, reservation, &record)
		if slot.Suits(q.job) && slot.HasRoomFor(q.job, q.leastSizes) {
			return record.Start
		}
	}
	return policy.Never
}

// A stay is room that a job has until a known time.
type stay struct {
	job         *state.Job
	assignments []*state.Assignment
	until       state.Time
}

func endsFirst(a, b stay) bool { return a.until < b.until }

// A playthrough lets each job run to its time limit, and starts waiting jobs as room comes free. It changes the room, so
// it must run within a trial.
type playthrough struct {
	view   *state.View
	room   *place.Index
	budget *work.Budget
	// protected means that the jobs to be started are a protected queue's.
	protected bool

	now   state.Time
	stays []stay // a heap
}

// forecast returns when the job would start if the jobs ahead started before it, in their order.
func (q *inquiry) forecast(ahead []*state.Job) state.Time {
	trial := q.cache.Begin()
	defer trial.Rollback()
	p := &playthrough{
		view: q.view, room: q.cache.Room(), budget: work.NewBudget(inquiryWork), protected: q.job.Leaf.Backlog.Protected,
		now: q.now, stays: q.knownStays(),
	}
	for _, job := range append(slices.Clip(ahead), q.record) {
		if started := p.start(job); !started {
			return policy.Never
		}
	}
	return p.now
}

// start moves time on until a job fits, and starts the job. It returns false if no known end makes room.
func (p *playthrough) start(job *state.Job) bool {
	request, least := p.request(job), job.Shape.Sizes(gang.Range.Least)
	ended := 0
	for !p.room.Search(request).CanFit(least) {
		if len(p.stays) == 0 || p.budget.Exhausted() {
			return false
		}
		batch := min(1+ended/16, len(p.stays)) // A long wait is looked at less often.
		for range batch {
			p.endFirstStay()
		}
		ended += batch
	}
	assignments := p.room.Search(request).Largest()
	if assignments == nil {
		return false
	}
	p.room.Charge(request, assignments)
	if job.TimeLimit > 0 {
		p.stays = heap.Push(p.stays, stay{job, assignments, p.now + state.Time(job.TimeLimit)}, endsFirst)
	}
	return true
}

func (p *playthrough) endFirstStay() {
	first := p.stays[0]
	p.room.Release(place.RequestOf(first.job), first.assignments)
	p.now = max(p.now, first.until)
	p.stays = heap.Pop(p.stays, endsFirst)
}

// request returns a job as it looks for room at the playthrough's time, whatever that is by then. It keeps out of other
// queues' holds, and of the places in the slots that it would overlap.
func (p *playthrough) request(job *state.Job) *place.Request {
	request := place.RequestOf(job)
	request.Budget = p.budget
	request.Respects = func(kept *place.Nomination) bool {
		if kept.Slot == nil {
			return kept.Job.Queue != job.Queue
		}
		return p.now < kept.Slot.Span().End && job.Lifetime(p.now).End > kept.Slot.Start
	}
	if p.protected {
		request.Booked = func(key state.CalendarKey) state.Booked { return p.view.MostBooked(key, job.Lifetime(p.now), "") }
	}
	return request
}

// knownStays returns a heap of the attempts whose ends are known.
func (q *inquiry) knownStays() (stays []stay) {
	isSilent := func(piece state.Piece) bool { return q.view.Clusters.Get(piece.Cluster).Silent }
	add := func(job *state.Job, until state.Time) {
		// Nobody can tell when a silent agent will report that its pods are gone.
		if !slices.ContainsFunc(job.Pieces(), isSilent) {
			stays = append(stays, stay{job, job.Assignments(), until})
		}
	}
	for _, job := range q.view.Stopping.All() {
		add(job, policy.KilledAt(job))
	}
	for _, placement := range q.round.Plan.GetPlacements() {
		if job := q.view.Job(state.JobID(placement.GetJob())); job.TimeLimit > 0 {
			stays = append(stays, stay{job, placement.GetSlots(), q.now + state.Time(job.TimeLimit)})
		}
	}
	for _, p := range q.round.Places {
		// A place is nominated and not charged, so there is nothing to release. Time only has to reach its end.
		stays = append(stays, stay{job: q.record, until: p.Slot.Span().End})
	}
	for _, jobState := range []musterv1.JobStatus_State{state.Starting, state.Running} {
		for timer := range q.view.Timers.From(state.Timer{State: jobState}) {
			if timer.State != jobState || len(stays) >= forecastEnds {
				break
			}
			job := q.view.Job(timer.Job)
			if jobState == state.Running {
				add(job, timer.At)
			} else if job.TimeLimit > 0 {
				add(job, q.now+state.Time(job.TimeLimit))
			}
		}
	}
	heap.Init(stays, endsFirst)
	return stays
}
