// Package resource is exact arithmetic on amounts of CPU, memory, GPUs and whatever else nodes offer.
//
// An amount is an integer: thousandths of a core for cpu, and whole units for everything else. Names gives each
// resource its place in a Vector. Only Add, Charge and Deduct change their receivers, so records can share vectors.
//
// There are two ways to subtract. Charge gives back to a ledger what was charged to it, and panics if the ledger has less.
// Without and Deduct say what is left of some room, which may well be nothing.
package resource

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// Ceiling bounds every amount and every sum. A few amounts at the ceiling still add up within an int64.
const Ceiling = 1 << 60

// Vector holds one amount for each resource. Amounts past its length are zero.
type Vector []int64

// At returns the amount of resource i.
func (v Vector) At(i int) int64 {
	if i < len(v) {
		return v[i]
	}
	return 0
}

// Plus returns v + n·w, with no amount above Ceiling. It panics if n is negative.
func (v Vector) Plus(n int, w Vector) Vector {
	sum := make(Vector, max(len(v), len(w)))
	copy(sum, v)
	sum.Add(n, w)
	return sum
}

// Add is Plus in place, for a vector that nothing shares.
func (v *Vector) Add(n int, w Vector) {
	if n < 0 {
		panic("resource: Add cannot subtract; use Charge or Deduct")
	}
	if len(*v) < len(w) {
		*v = v.With(len(w)-1, 0)
	}
	for i, amount := range w {
		(*v)[i] = min((*v)[i]+times(n, amount), Ceiling)
	}
}

// Without returns what w leaves of v. That is nothing of a resource of which w has more.
func (v Vector) Without(w Vector) Vector {
	left := slices.Clone(v)
	left.Deduct(w)
	return left
}

// Deduct is Without in place, for a vector that nothing shares.
func (v Vector) Deduct(w Vector) {
	for i := range min(len(v), len(w)) {
		v[i] = max(v[i]-w[i], 0)
	}
}

// Charge adds n·w to a ledger that nothing shares. A negative n gives back what was charged before. To give back more than
// that is a broken invariant, and panics.
func (v *Vector) Charge(n int, w Vector) {
	if len(*v) < len(w) {
		*v = v.With(len(w)-1, 0)
	}
	for i, amount := range w {
		change := int64(n) * amount
		if n < 0 && uint64((*v)[i]) < uint64(-change) {
			panic(fmt.Sprintf("resource: a ledger holds %d of resource %d, and %d are given back", (*v)[i], i, -change))
		}
		(*v)[i] += change
	}
}

// Charged is Charge for a ledger that others may share.
func (v Vector) Charged(n int, w Vector) Vector {
	sum := make(Vector, max(len(v), len(w)))
	copy(sum, v)
	sum.Charge(n, w)
	return sum
}

func times(n int, amount int64) int64 {
	hi, lo := bits.Mul64(uint64(n), uint64(amount))
	if hi > 0 || lo > Ceiling {
		return Ceiling
	}
	return int64(lo)
}

// With returns v with another amount of resource i.
func (v Vector) With(i int, amount int64) Vector {
	w := make(Vector, max(len(v), i+1))
	copy(w, v)
	w[i] = amount
	return w
}

// Where returns v's amounts of the resources that among has some of.
func (v Vector) Where(among Vector) Vector {
	w := make(Vector, len(among))
	for i, amount := range among {
		if amount > 0 {
			w[i] = v.At(i)
		}
	}
	return w
}

// Min returns the lesser amount of each resource.
func (v Vector) Min(w Vector) Vector {
	least := make(Vector, min(len(v), len(w)))
	for i := range least {
		least[i] = min(v[i], w[i])
	}
	return least
}

// AtLeast returns v, raised to w wherever w has more. That is v itself if w has no more of anything.
func (v Vector) AtLeast(w Vector) Vector {
	for i, amount := range w {
		if amount > v.At(i) {
			v = v.With(i, amount)
		}
	}
	return v
}

// Shrink returns v, which is part of a sum, lowered in proportion wherever that sum exceeds a capacity. It rounds up.
func (v Vector) Shrink(sum, capacity Vector) Vector {
	if capacity.Covers(sum) {
		return v
	}
	scaled := make(Vector, len(v))
	for i, amount := range v {
		if amount > 0 {
			scaled[i] = Ratio{Part: min(capacity.At(i), sum[i]), Of: sum[i]}.Scale(amount)
		}
	}
	return scaled
}

// Holds returns how many times request fits in v. A request for nothing fits math.MaxInt32 times.
func (v Vector) Holds(request Vector) int {
	n := int64(math.MaxInt32)
	for i, amount := range request {
		if amount > 0 {
			n = min(n, v.At(i)/amount)
		}
	}
	return int(n)
}

// Short returns the last resource of which v has less than request, or -1 if request fits.
func (v Vector) Short(request Vector) int {
	for i := len(request) - 1; i >= 0; i-- { //nolint:modernize // With slices.Backward, it is too large to be inlined.
		if v.At(i) < request[i] {
			return i
		}
	}
	return -1
}

// Covers reports whether v has at least request of every resource.
func (v Vector) Covers(request Vector) bool {
	for i, amount := range request {
		if v.At(i) < amount {
			return false
		}
	}
	return true
}

// IsZero reports whether v holds nothing.
func (v Vector) IsZero() bool { return Vector{}.Covers(v) }

// Compare orders vectors by their last resource first. That is by devices such as GPUs, then cpu, then memory:
// the scarcer the resource, the more it counts.
func Compare(a, b Vector) int {
	for i := max(len(a), len(b)) - 1; i >= 0; i-- {
		if x, y := a.At(i), b.At(i); x != y {
			return cmp.Compare(x, y)
		}
	}
	return 0
}

// Limit holds an upper bound for each resource. Resources past its length have none.
type Limit []int64

// At returns the bound on resource i, which is Ceiling if there is none.
func (l Limit) At(i int) int64 {
	if i < len(l) {
		return l[i]
	}
	return Ceiling
}

// Left returns the room under the limit in each of the first n resources.
func (l Limit) Left(used Vector, n int) Vector {
	left := make(Vector, n)
	for i := range left {
		left[i] = max(0, l.At(i)-used.At(i))
	}
	return left
}

// Broken returns a resource that more would take from used to over the limit, or -1. Use that is already over a
// lowered limit stops only requests for that resource.
func (l Limit) Broken(used, more Vector) int {
	for i, bound := range l {
		if more.At(i) > 0 && used.At(i)+more.At(i) > bound {
			return i
		}
	}
	return -1
}

// Ratio is an exact fraction of two amounts. With Of zero it is greater than any other.
type Ratio struct{ Part, Of int64 }

// Compare orders ratios by value, without rounding.
func (r Ratio) Compare(s Ratio) int {
	if r.Of == 0 || s.Of == 0 {
		return cmp.Compare(s.Of, r.Of)
	}
	rHi, rLo := bits.Mul64(uint64(r.Part), uint64(s.Of))
	sHi, sLo := bits.Mul64(uint64(s.Part), uint64(r.Of))
	if rHi != sHi {
		return cmp.Compare(rHi, sHi)
	}
	return cmp.Compare(rLo, sLo)
}

// Scale returns amount·r, rounded up. The ratio must be at most 1.
func (r Ratio) Scale(amount int64) int64 {
	hi, lo := bits.Mul64(uint64(amount), uint64(r.Part))
	quotient, remainder := bits.Div64(hi, lo, uint64(r.Of))
	return int64(quotient + min(remainder, 1))
}

// ScaleDown is Scale, rounded down.
func (r Ratio) ScaleDown(amount int64) int64 {
	return amount - Ratio{Part: r.Of - r.Part, Of: r.Of}.Scale(amount)
}

// Dominant returns the greatest ratio of part to whole, over the resources that among has some of.
func Dominant(part, whole, among Vector) Ratio {
	greatest := Ratio{0, 1}
	for i, amount := range among {
		if r := (Ratio{part.At(i), whole.At(i)}); amount > 0 && r.Compare(greatest) > 0 {
			greatest = r
		}
	}
	return greatest
}
