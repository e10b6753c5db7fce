package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/decay"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/proto/logv1"
)

// Past use is an average of what was held, in which each moment counts half as much for each half-life that has passed since.
// A queue that has held 32 GPUs for one half-life, and none before, has a past use of 16. The state keeps it for each leaf queue
// and for each owner there, whether or not anything reads it. So it is known at once when an admin turns on what does.

// defaultHalfLife holds while shares remember nothing. `order: fair` needs one even then.
const defaultHalfLife = 24 * time.Hour

// pastUse is written only when the use changes. Its value at any later time follows from that.
type pastUse struct {
	// averages are by resource, as they were at a time. Since then, used has been held.
	averages []float64
	at       Time
	used     resource.Vector
}

// PastUse returns that of a leaf queue, or of an owner there, by resource. The time must not be before the View's.
func (v *View) PastUse(scope Scope, now Time) []float64 {
	return v.averagesAt(v.pastUse.Get(scope), now)
}

func (v *View) averagesAt(past pastUse, now Time) []float64 {
	if past.at == now || past.at == 0 {
		return past.averages
	}
	left := decay.Left(time.Duration(now-past.at), cmp.Or(v.HalfLife, defaultHalfLife))
	averages := make([]float64, max(len(past.averages), len(past.used)))
	copy(averages, past.averages)
	for r, average := range averages {
		averages[r] = decay.Toward(float64(past.used.At(r)), average, left)
	}
	return averages
}

// followUse has the past use of a leaf queue, and of an owner there, go on from what they hold now.
func (s *State) followUse(queue, owner string) {
	s.advancePastUse(Scope{Queue: queue})
	s.advancePastUse(Scope{Queue: queue, PerOwner: true, Owner: owner})
}

func (s *State) advancePastUse(scope Scope) {
	past := s.pastUse.at(scope)
	*past = pastUse{averages: s.averagesAt(*past, s.Now), at: s.Now, used: s.heldIn(scope)}
}

// heldIn is UsedIn for a queue that may have been deleted, or have got children, since it was a leaf.
func (v *View) heldIn(scope Scope) resource.Vector {
	if scope.PerOwner {
		return v.ledger.Get(scope)
	}
	if queue := v.Queues.Get(scope.Queue); queue != nil && queue.Children == 0 {
		return queue.Used
	}
	return nil
}

// setHalfLife leaves the use so far counted by the old one.
func (s *State) setHalfLife(halfLife time.Duration) {
	for _, scope := range s.pastUse.keys() {
		past := s.pastUse.at(scope)
		past.averages, past.at = s.averagesAt(*past, s.Now), s.Now
	}
	s.HalfLife = max(halfLife, 0)
}

// forgetPastUse drops that of the queues and owners that have held nothing since a time.
func (s *State) forgetPastUse(since Time) {
	for _, scope := range s.pastUse.keys() {
		if past := s.pastUse.Get(scope); past.at < since && past.used.IsZero() {
			s.pastUse.remove(scope)
		}
	}
}

func (v *View) yieldPastUse(yield func(*logv1.Record) bool) bool {
	for scope, past := range v.pastUse.All() {
		record := &logv1.PastUseRecord{Queue: scope.Queue, Time: int64(past.at), Averages: map[string]float64{}}
		if scope.PerOwner {
			record.Owner = new(scope.Owner)
		}
		for r, average := range past.averages {
			if average != 0 {
				record.Averages[v.Resources[r]] = average
			}
		}
		if !yield(&logv1.Record{Kind: &logv1.Record_PastUse{PastUse: record}}) {
			return false
		}
	}
	return true
}

// restorePastUse needs the jobs to be restored already.
func (s *State) restorePastUse(record *logv1.PastUseRecord) {
	scope := Scope{Queue: record.Queue, PerOwner: record.Owner != nil, Owner: record.GetOwner()}
	averages := make([]float64, len(s.Resources))
	for name, average := range record.Averages {
		if r := slices.Index(s.Resources, name); r >= 0 {
			averages[r] = average
		}
	}
	s.pastUse.put(scope, pastUse{averages: averages, at: Time(record.Time), used: s.heldIn(scope)})
}
