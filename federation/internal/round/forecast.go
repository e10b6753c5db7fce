package round

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/heap"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A forecast plays through no more than so many jobs that go first, and so many that end.
const forecastJobs, forecastEnds = 128, 1 << 14

// expectedStart returns when the job should start, or unknown.
func (q *inquiry) expectedStart() state.Time {
	switch h, a := q.holds[q.job.ID], q.awaited[q.job.ID]; {
	case q.View.Paused:
	case q.job.Hold.Claims():
		return q.job.Hold.Deadline
	case a != nil && !a.stuck:
		return a.Start
	case q.awaitsSlot():
		return q.laterSlot()
	case q.job.Reservation != "":
	case h != nil && h.endsAfter(q.now):
		return h.start
	case q.job.AvoidUntil != 0 && q.fits(&q.room, func(t *state.Terms) { t.Shape.Avoid = nil }):
		return q.job.AvoidUntil
	case q.c.never == nil && len(q.ahead) == q.nAhead:
		return q.forecast()
	}
	return unknown
}

// laterSlot returns the start of the first slot that would hold the job, of those that rounds do not yet make ready.
func (q *inquiry) laterSlot() state.Time {
	b := booking{Reservation: q.View.Reservations.Get(q.job.Reservation)}
	for _, slot := range b.Slots(q.now) {
		if slot.Start-notice <= q.last.now || !q.isMeantFor(b, &slot, q.c) {
			continue
		}
		if booked, _ := q.roomsOf(b, &slot); booked.Search(tenancy(q.job)).Fit(q.sizes) != nil {
			return slot.Start
		}
	}
	return unknown
}

// A stay is room that a job holds until a time.
type stay struct {
	job   *state.Job
	slots []*state.Assignment
	until state.Time
}

func endsFirst(a, b stay) bool { return a.until < b.until }

// forecast lets each job run to its time limit, and starts those ahead in their order, and then this one.
func (q *inquiry) forecast() state.Time {
	trial := q.room.Begin()
	defer trial.Rollback()
	stays, now := q.limitedStays(), q.now
	if q.bouncer != nil {
		now = q.bouncer.WaitingSince() + bounceRest
	}
	for _, job := range append(q.ahead, q.job) {
		g := tenancy(job)
		g.ID, g.Respects = job.ID, func(p *place.Nomination) bool {
			return p.Slot != nil && now < p.Slot.Span().End && job.Lifetime(now).End > p.Slot.Start || p.Slot == nil && p.Job.Queue != job.Queue
		}
		if q.c.leaf.backlog.protected { // they are all of one queue
			g.Booked = func(key state.CalendarKey) state.Booked { return q.View.MostBooked(key, job.Lifetime(now), "") }
		}
		least := job.Shape.Sizes(gang.Range.Least)
		for ended := 0; q.room.Search(g).Fit(least) == nil; {
			if len(stays) == 0 {
				return unknown
			}
			for batch := 1 + ended/16; batch > 0 && len(stays) > 0; batch, ended = batch-1, ended+1 { // a long wait is looked at less often
				q.room.Release(tenancy(stays[0].job), stays[0].slots)
				now, stays = max(now, stays[0].until), heap.Retop(stays, false, endsFirst)
			}
		}
		next := stay{job, q.room.Search(g).Largest(), now + state.Time(job.TimeLimit)}
		q.room.Charge(g, next.slots)
		if job.TimeLimit > 0 {
			stays = heap.Push(stays, next, endsFirst)
		}
	}
	return now
}

// limitedStays returns a heap of the attempts whose ends are known.
func (q *inquiry) limitedStays() (stays []stay) {
	add := func(job *state.Job, until state.Time) {
		// Nobody can tell when a silent agent will report that its pods are gone.
		if !slices.ContainsFunc(job.Pieces(), func(p state.Piece) bool { return q.View.Clusters.Get(p.Cluster).Silent }) {
			stays = append(stays, stay{job, job.Assignments(), until})
		}
	}
	for _, job := range q.View.Stopping.All() {
		add(job, q.killed(job))
	}
	for _, placement := range q.Plan.GetPlacements() {
		if job := q.View.Jobs.Get(state.JobID(placement.GetJob())); job.TimeLimit > 0 {
			stays = append(stays, stay{job, placement.GetSlots(), q.now + state.Time(job.TimeLimit)})
		}
	}
	for _, slot := range q.awaited { // its room is promised, not charged
		stays = append(stays, stay{job: q.job, until: slot.Span().End})
	}
	for _, s := range []musterv1.JobStatus_State{state.Starting, state.Running} {
		for timer := range q.View.Timers.From(state.Timer{State: s}) {
			if timer.State != s || len(stays) >= forecastEnds {
				break
			}
			if job := q.View.Jobs.Get(timer.Job); s == state.Running {
				add(job, timer.At)
			} else if job.TimeLimit > 0 {
				add(job, q.now+state.Time(job.TimeLimit))
			}
		}
	}
	heap.Init(stays, endsFirst)
	return stays
}
