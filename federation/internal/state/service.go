package state

import (
	"math"
	"math/bits"
	"time"

	"github.com/muster-sched/muster/federation/internal/resource"
)

// In a queue with time slices, jobs go by their service: their size times how long they have run. A job's size is the same for all of
// its line. So the state need only keep apart those that have run for different times, which it does by LineKey.Served.

// UsualWait returns how long a job waits behind those that have had less service, before it counts as having had none.
func UsualWait(slice time.Duration) time.Duration { return atMostHorizon(24, slice) }

func atMostHorizon(times int, d time.Duration) time.Duration {
	return time.Duration(times) * min(d, time.Duration(Horizon)/time.Duration(times))
}

// RanFor returns for how long a job's attempts have run until a time. One below the full size counts in proportion.
func (j *Job) RanFor(now Time) (ran time.Duration) {
	most := j.Shape.MostPods()
	isElastic := j.Shape.LeastPods() < most
	for i := range j.Attempts {
		a := &j.Attempts[i]
		if a.Started == 0 {
			continue
		}
		length := int64(now - a.Started)
		if a.Ended != 0 {
			length = int64(a.Ended - a.Started)
		}
		if isElastic {
			length = resource.Ratio{Part: int64(CountPods(a.Assignments)), Of: int64(most)}.Scale(length)
		}
		ran += time.Duration(length)
	}
	return ran
}

// noteService puts a job that is queued again in the line of those that have run for about as long: 0, 1, 2, 4 or 8 slices, and so on.
func (s *State) noteService(j *Job) {
	var served, forgivenAfter time.Duration
	if slice := s.PolicyOf(j.Queue).TimeSlice; slice > 0 {
		if whole := j.RanFor(s.Now) / slice; whole > 0 {
			served = slice << (bits.Len64(uint64(whole)) - 1)
			forgivenAfter = atMostHorizon(1+s.timesServedWouldFill(j), UsualWait(slice))
		}
	}
	s.setServed(j, served, forgivenAfter)
}

// setServed is for a copy from edit.
func (s *State) setServed(j *Job, served, forgivenAfter time.Duration) {
	if j.Served == served && j.ForgivenAfter == forgivenAfter {
		return
	}
	terms := *j.Terms
	terms.Served, terms.ForgivenAfter = served, forgivenAfter
	j.Terms = s.share(terms)
}

// timesServedWouldFill returns how often the served jobs that wait in a job's queue would fill all the room that it has. The job waits
// so much longer. Otherwise a few long jobs could be forgiven in turn, and keep all others out.
func (v *View) timesServedWouldFill(job *Job) int {
	queue := v.Queues.Get(job.Queue)
	ratio := resource.Dominant(queue.servedWaiting, queue.Used, queue.Used.Where(job.Shape.Request(job.Latest().Assignments)))
	return int(min(ratio.Part/ratio.Of, math.MaxInt16))
}

// countServed adds a job, which may be nil, to its queue's servedWaiting if it belongs there. With sign -1 it takes it out.
func (s *State) countServed(job *Job, sign int) {
	if job.IsInLine() && job.Served > 0 {
		queue := s.editQueue(job.Queue)
		queue.servedWaiting = queue.servedWaiting.Charged(sign, job.Shape.Request(job.Latest().Assignments))
	}
}
