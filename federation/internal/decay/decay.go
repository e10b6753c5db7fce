// Package decay works out exponential decay, to the same bits on every machine.
//
// The replicated state holds its results. The powers of package math will not do for that, since some processors have their own.
// Square roots and products are rounded alike on all.
package decay

import (
	"math"
	"math/bits"
	"time"
)

// A part of a half-life is counted in so many bits. That is a tenth of a millisecond of a week.
const fractionBits = 32

// roots[i] is what is left after 2^i of those parts.
var roots = func() (all [fractionBits]float64) {
	left := 0.5
	for i := fractionBits - 1; i >= 0; i-- {
		left = math.Sqrt(left)
		all[i] = left
	}
	return all
}()

// Left returns the part that is left after some time, from 0 to 1. The time must not be negative, and the half-life must be positive.
func Left(after, halfLife time.Duration) float64 {
	const nothingLeftAfter = 64
	halvings := after / halfLife
	if halvings >= nothingLeftAfter {
		return 0
	}
	high, low := bits.Mul64(uint64(after%halfLife), 1<<fractionBits)
	fraction, _ := bits.Div64(high, low, uint64(halfLife))
	left := math.Ldexp(1, -int(halvings))
	for ; fraction != 0; fraction &= fraction - 1 {
		left *= roots[bits.TrailingZeros64(fraction)]
	}
	return left
}

// Toward returns where an average has got to, if a part of its distance from a steady value is left.
func Toward(steady, average, left float64) float64 {
	return steady + float64((average-steady)*left) // The conversion keeps a compiler from fusing the product with the sum.
}
