package resource

import (
	"iter"
	"math/bits"
)

const wordBits = 64

// Set is some of the resources, by their places in a Vector. The zero value is empty.
type Set [MaxNames / wordBits]uint64

// Set returns the resources that v has some of.
func (v Vector) Set() (s Set) {
	for i, amount := range v {
		if amount > 0 {
			s.Add(i)
		}
	}
	return s
}

// Except returns v without its amounts of some resources.
func (v Vector) Except(s Set) Vector {
	if s.IsEmpty() {
		return v
	}
	w := make(Vector, len(v))
	for i, amount := range v {
		if !s.Has(i) {
			w[i] = amount
		}
	}
	return w
}

// Add puts resource i in the set.
func (s *Set) Add(i int) { s[i/wordBits] |= 1 << (i % wordBits) }

// Has reports whether resource i is in the set.
func (s Set) Has(i int) bool { return s[i/wordBits]&(1<<(i%wordBits)) != 0 }

// IsEmpty reports whether no resource is in the set.
func (s Set) IsEmpty() bool { return s == Set{} }

// Union returns the resources that are in either set.
func (s Set) Union(t Set) Set {
	for i := range s {
		s[i] |= t[i]
	}
	return s
}

// Intersection returns the resources that are in both sets.
func (s Set) Intersection(t Set) Set {
	for i := range s {
		s[i] &= t[i]
	}
	return s
}

// Without returns the resources that are in s and not in t.
func (s Set) Without(t Set) Set {
	for i := range s {
		s[i] &^= t[i]
	}
	return s
}

// Includes reports whether each resource of t is in s.
func (s Set) Includes(t Set) bool { return t.Without(s).IsEmpty() }

// Overlaps reports whether some resource is in both sets.
func (s Set) Overlaps(t Set) bool { return !s.Intersection(t).IsEmpty() }

// All yields the resources in their order.
func (s Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(i*wordBits + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// Scarcest returns the last resource of the set, or -1 if it is empty.
func (s Set) Scarcest() int {
	scarcest := -1
	for i := range s.All() {
		scarcest = i
	}
	return scarcest
}
