package preempt

import (
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
)

// Whether a victim may go depends on those that have gone before it. This file finds an order in which each may.

// To read this many victims takes one unit of work.
const victimsPerUnit = 8

// count tells the query that a victim is gone, with sign 1, or is back, with sign -1.
func (s *search) count(v Victim, sign int) {
	if s.query.OnRelease != nil {
		s.query.OnRelease(v, sign)
	}
}

// mayFollow reports whether one more victim may go: after the victims so far, or just before the largest of its own queue.
func (s *search) mayFollow(v Victim) bool {
	lacked := s.lacked.Union(v.Lacked)
	if s.query.MayGo(v, lacked) {
		return true
	}
	s.wasRefused = true
	largest := s.largestOf(v.Queue)
	if largest == nil {
		return false
	}
	s.count(*largest, -1)
	defer s.count(*largest, 1)
	if !s.query.MayGo(v, lacked) {
		return false
	}
	s.count(v, 1)
	defer s.count(v, -1)
	return s.query.MayGo(*largest, lacked)
}

func (s *search) largestOf(queue string) (largest *Victim) {
	s.budget.Spend(len(s.victims) / victimsPerUnit)
	for i := range s.victims {
		v := &s.victims[i]
		if v.Queue == queue && (largest == nil || resource.Compare(v.Loss, largest.Loss) > 0) {
			largest = v
		}
	}
	return largest
}

// mayAllFollow is mayFollow for several victims in a row.
func (s *search) mayAllFollow(victims []Victim) bool {
	defer s.rollBack(s.mark())
	for i, v := range victims {
		if !s.mayFollow(v) {
			return false
		}
		if i < len(victims)-1 {
			s.note(v)
		}
	}
	return true
}

// putInOrder sorts victims so that each may go after those before it, and reports whether there is such an order. The search
// must have no victims of its own.
//
// It works from the end: any victim that may go after all the others is put last. That finds an order whenever there is one,
// since no victim is harder to evict for having fewer before it.
func (s *search) putInOrder(victims []Victim, lacked resource.Set) bool {
	for _, v := range victims {
		s.count(v, 1)
	}
	left := len(victims)
	for before := left + 1; left > 0 && left < before; {
		before = left
		s.budget.Spend(left)
		for i := left - 1; i >= 0; i-- {
			s.count(victims[i], -1)
			if s.query.MayGo(victims[i], lacked) {
				left--
				victims[i], victims[left] = victims[left], victims[i]
			} else {
				s.count(victims[i], 1)
			}
		}
	}
	for _, v := range victims[:left] {
		s.count(v, -1)
	}
	return left == 0
}

// A draft is a placement, and allocations without which it fits.
type draft struct {
	assignments []*state.Assignment
	victims     []Victim
}

// judge works out what a draft really lacks and what its victims really lose. It returns nil if they may not all go. The search
// must have no victims of its own.
func (s *search) judge(d draft) *Result {
	result := &Result{Assignments: d.assignments, Victims: make([]Victim, len(d.victims))}
	var there map[*Allocation]resource.Set
	there, result.Lacked = s.lackedAt(s.sites(d.assignments))
	for i, v := range d.victims {
		result.Victims[i] = Whole(v.Allocation, there[v.Allocation])
	}
	s.findComebacks(d.assignments, result.Victims)
	if !s.query.ForHold && !s.putInOrder(result.Victims, result.Lacked) {
		s.wasRefused = true
		return nil
	}
	result.Cost = s.price(result.Victims)
	return result
}
