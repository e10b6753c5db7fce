package queues

import "github.com/muster-sched/muster/federation/internal/resource"

// A Stake is a queue's guarantee in the whole fleet, in one cluster or of one GPU model, and what the queue uses there.
type Stake struct {
	// Guarantee is the record's, scaled down if there is too little for all guarantees. Named has its resources.
	Guarantee resource.Vector
	Named     resource.Set
	// Used is what the queue will have once its claims are met, and its attempts that are stopping are gone.
	Used resource.Vector

	capacity *capacity
}

// A capacity is that of a segment, with the part of it that is guaranteed to nobody.
type capacity struct{ whole, unguaranteed resource.Vector }

// NewStake returns that of a guarantee in a segment. Nothing is used of it.
func (f *Fleet) NewStake(segment resource.Segment, guarantee resource.Vector) Stake {
	return Stake{Guarantee: guarantee, Named: guarantee.Set(), capacity: f.capacities[segment]}
}

// Allowance returns how much of resource r the queue may count on, were it to use so much more.
//
// That is its guarantee, if that names the resource. Any other resource comes along with those that it names: a queue that
// uses an eighth of the GPUs within its guarantee is allowed an eighth of the CPUs that are guaranteed to nobody.
func (s *Stake) Allowance(r int, more resource.Vector) int64 {
	if s.Named.Has(r) || s.Named.IsEmpty() {
		return s.Guarantee.At(r)
	}
	largest := resource.Ratio{Of: 1}
	for named := range s.Named.All() {
		whole := s.capacity.whole.At(named)
		part := resource.Ratio{Part: min(s.Used.At(named)+more.At(named), s.Guarantee[named], whole), Of: max(whole, 1)}
		if part.Compare(largest) > 0 {
			largest = part
		}
	}
	return largest.ScaleDown(s.capacity.unguaranteed.At(r))
}

// GetsNoneAlong reports whether the guarantee leaves out resource r, of which all is guaranteed to other queues.
func (s *Stake) GetsNoneAlong(r int) bool {
	return !s.Named.IsEmpty() && !s.Named.Has(r) && s.capacity.whole.At(r) > 0 && s.capacity.unguaranteed.At(r) == 0
}

// IsOver reports whether the queue uses more than its allowance of any of some resources, once so much is gone.
func (s *Stake) IsOver(in resource.Set, gone resource.Vector) bool {
	for r := range in.All() {
		if s.Used.At(r)-gone.At(r) > s.Allowance(r, nil) {
			return true
		}
	}
	return false
}

// Allows returns those of a job's resources in which the queue stays within its allowance with the job.
func (s *Stake) Allows(total resource.Vector) (within resource.Set) {
	for r, amount := range total {
		if amount > 0 && s.Used.At(r)+amount <= s.Allowance(r, total) {
			within.Add(r)
		}
	}
	return within
}

// Beyond returns the resources that the guarantee names, and in which a job would take the queue beyond it.
func (s *Stake) Beyond(total resource.Vector) (beyond resource.Set) {
	for r, guarantee := range s.Guarantee {
		if guarantee > 0 && total.At(r) > 0 && s.Used.At(r)+total[r] > guarantee {
			beyond.Add(r)
		}
	}
	return beyond
}

// Fits reports whether a job asks for something that the guarantee names, and fits it in all of that.
func (s *Stake) Fits(total resource.Vector) bool {
	return s.Named.Overlaps(total.Set()) && s.Beyond(total).IsEmpty()
}

// Covers reports whether a job fits the guarantee in the scarcest resource that both name. It stands for the job's being
// entitled where nobody knows yet what the job will lack.
func (s *Stake) Covers(total resource.Vector) bool {
	r := s.Named.Intersection(total.Set()).Scarcest()
	return r >= 0 && s.Used.At(r)+total[r] <= s.Guarantee[r]
}
