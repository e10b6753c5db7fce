package preempt

import (
	"cmp"
	"slices"

	"github.com/muster-sched/muster/federation/internal/place"
	"github.com/muster-sched/muster/federation/internal/resource"
)

// This file chooses among the candidates on one node.

// Lists of this many stay on the stack.
const usualResources, usualVictims = 8, 8

// cheapestEnough returns victims that make up for a lack, or nil. They are the cheapest that will do, or the largest that will,
// whichever cost less.
func (s *search) cheapestEnough(lack place.Lack, lacked resource.Set, candidates []candidate) []Victim {
	cheapest := s.firstEnough(lack, lacked, candidates)
	if len(cheapest) == 1 || len(candidates) == 1 {
		return cheapest
	}
	bySize := slices.Clone(candidates)
	slices.SortStableFunc(bySize, func(a, b candidate) int { return compareUpTo(lack.Amount, b.amount, a.amount) })
	largest := s.firstEnough(lack, lacked, bySize)
	if cheapest == nil || largest != nil && isBetter(new(s.price(largest)), new(s.price(cheapest))) {
		return largest
	}
	return cheapest
}

// compareUpTo is resource.Compare for as much of two vectors as is within a limit.
func compareUpTo(limit, a, b resource.Vector) int {
	for i, most := range slices.Backward(limit) {
		if order := cmp.Compare(min(a.At(i), most), min(b.At(i), most)); order != 0 {
			return order
		}
	}
	return 0
}

// firstEnough takes the candidates that may go, in order, until they make up for a lack. It then drops those that it can do
// without. It returns nil if all of them are too little.
func (s *search) firstEnough(lack place.Lack, lacked resource.Set, candidates []candidate) []Victim {
	start := s.mark()
	defer s.rollBack(start)
	var amounts [usualResources]int64
	var chosen [usualVictims]*part
	left, parts := place.Lack{Amount: append(amounts[:0], lack.Amount...), Pods: lack.Pods}, chosen[:0]
	for i := range candidates {
		p := &candidates[i].part
		if !left.IsEasedBy(p.pods, p.amount) {
			continue
		}
		v := s.estimate(*p, left, lacked)
		if !s.mayFollow(v) {
			continue
		}
		parts = append(parts, p)
		if left.IsMetBy(p.pods, p.amount) {
			return withoutNeedless(lack, slices.Concat(s.victims[start.victims:], []Victim{v}), parts)
		}
		left.Amount.Deduct(p.amount)
		left.Pods = max(0, left.Pods-p.pods)
		s.note(v)
	}
	return nil
}

// withoutNeedless drops the victims without whose parts the others still make up for a lack, the last first.
func withoutNeedless(lack place.Lack, victims []Victim, parts []*part) []Victim {
	if len(victims) == 1 {
		return victims
	}
	freed, pods := make(resource.Vector, len(lack.Amount)), 0
	for _, p := range parts {
		freed.Charge(1, p.amount)
		pods += p.pods
	}
	for i, p := range slices.Backward(parts) {
		freed.Charge(-1, p.amount)
		if lack.IsMetBy(pods-p.pods, freed) {
			pods -= p.pods
			victims = slices.Delete(victims, i, i+1)
		} else {
			freed.Charge(1, p.amount)
		}
	}
	return victims
}

// withAllOthers adds to some victims each candidate that may go after them.
func (s *search) withAllOthers(victims []Victim, candidates []candidate, lacked resource.Set) []Victim {
	defer s.rollBack(s.mark())
	for _, v := range victims {
		s.note(v)
	}
	for _, c := range candidates {
		if v := Whole(c.allocation, lacked); !v.released && s.mayFollow(v) {
			victims = append(victims, v)
			s.note(v)
		}
	}
	return victims
}
