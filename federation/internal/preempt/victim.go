package preempt

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/gang"
	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// A Victim is an allocation as it would make way for one job.
type Victim struct {
	*Allocation
	// Lacked has the resources that the job lacks on the victim's nodes, or under a limit that counts the victim.
	Lacked resource.Set
	// Loss is what its queue gives up, and LostPods how many pods. They leave out the comeback. While a search goes on, they
	// are only estimates for an elastic attempt.
	Loss     resource.Vector
	LostPods int
	// Comeback is where it would start again, or nil.
	Comeback []*state.Assignment
}

// Whole returns an allocation as a victim that does not come back.
func Whole(a *Allocation, lacked resource.Set) Victim {
	v := Victim{Allocation: a, Lacked: lacked, Loss: a.Total, LostPods: int(a.Pods)}
	if a.IsStopping() {
		v.Loss, v.LostPods = a.Shape.Request(a.Keeps()), state.CountPods(a.Keeps())
	}
	return v
}

// AtBest is Whole, but for an elastic attempt, which may lose as little as nothing.
func AtBest(a *Allocation, lacked resource.Set) Victim {
	if a.isElastic {
		return Victim{Allocation: a, Lacked: lacked, LostPods: 1}
	}
	return Whole(a, lacked)
}

func (s *search) mayShrink(a *Allocation) bool {
	return a.isElastic && s.query.Comeback != nil && !a.IsLeaving()
}

// estimate returns a part's allocation as the victim that makes up for a lack there.
func (s *search) estimate(p part, lack place.Lack, lacked resource.Set) Victim {
	v := Whole(p.allocation, lacked)
	if !s.mayShrink(p.allocation) {
		return v
	}
	needed := resource.Dominant(lack.Amount, p.amount, p.amount)
	needed.Part = min(needed.Part, needed.Of)
	pods := max(1, int(needed.Scale(int64(cmp.Or(p.pods, v.LostPods)))))
	if v.LostPods-pods < v.Shape.LeastPods() {
		return v
	}
	share, loss := resource.Ratio{Part: int64(pods), Of: int64(v.LostPods)}, make(resource.Vector, len(v.Loss))
	for r, amount := range v.Loss {
		loss[r] = share.Scale(amount)
	}
	v.Loss, v.LostPods = loss, pods
	return v
}

// findComebacks gives each elastic victim the largest placement, up to its present size, that has room once all victims have
// made way for the assignments. The most important victims choose first.
func (s *search) findComebacks(assignments []*state.Assignment, victims []Victim) {
	var elastic []*Victim
	for i, v := range victims {
		if s.mayShrink(v.Allocation) {
			elastic = append(elastic, &victims[i])
		}
	}
	if elastic == nil {
		return
	}
	defer s.index.Begin().Rollback()
	for _, v := range victims {
		s.index.Release(place.RequestOf(v.Job), v.Assignments())
	}
	s.index.Charge(s.request, assignments)
	slices.SortFunc(elastic, func(a, b *Victim) int { return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.ID, b.ID)) })
	for _, v := range elastic {
		request := s.query.Comeback(v.Allocation)
		request.Budget = s.budget
		if v.Comeback = s.largestUpTo(request, v.Shape.Count(v.Keeps())); v.Comeback != nil {
			s.index.Charge(request, v.Comeback)
			v.Loss = v.Loss.Without(v.Shape.Request(v.Comeback))
			v.LostPods = max(1, v.LostPods-state.CountPods(v.Comeback))
		}
	}
}

func (s *search) largestUpTo(request *place.Request, sizes []int) (largest []*state.Assignment) {
	ranges := request.Shape.Ranges()
	for i := range ranges {
		if sizes[i] < ranges[i].Min { // Some of its pieces have ended.
			return nil
		}
		ranges[i].Max = sizes[i]
	}
	placing := s.index.Search(request)
	gang.Reduce(ranges, func(sizes []int) bool {
		found := placing.Fit(sizes)
		if found != nil {
			largest = found
		}
		return found != nil
	})
	return largest
}
