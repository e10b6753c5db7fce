package timeline

import (
	"math/big"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
)

// Over combines all the values in a window that is not empty, as with Min or Max.
func (l Line) Over(w Span, op Op) resource.Vector {
	i := l.index(w.Start)
	result := slices.Clone(l.value(i))
	for ; l.end(i) < w.End; i++ {
		result = op.into(result, result, l[i+1].Value)
	}
	return result
}

// Starts returns, for each time, how many of a size fit in l from then on for a duration. That number is the only
// amount of its values. The duration and all of l's times must be multiples of tick, and l must end in zero.
func (l Line) Starts(size resource.Vector, duration, tick Time) Line {
	type piece struct {
		end  Time
		fits int64
	}
	out := newBuilder(len(l))
	if len(l) == 0 {
		return nil
	}
	// The pieces in the window that no later one undercuts, so the first is the least.
	window := make([]piece, 0, 8)
	for t, next := l[0].At, 0; t < Forever; {
		for ; next < len(l) && l[next].At < t+duration; next++ {
			p := piece{l.end(next), int64(max(0, l[next].Value.Holds(size)))}
			for len(window) > 0 && window[len(window)-1].fits >= p.fits {
				window = window[:len(window)-1]
			}
			window = append(window, p)
		}
		for window[0].end <= t {
			window = window[1:]
		}
		out.put(t, resource.Vector{window[0].fits})
		if t = window[0].end; next < len(l) {
			t = min(t, l[next].At-duration+tick)
		}
	}
	return out.line
}

// Integral measures areas under one resource of a Line. An amount times a duration can outgrow 64 bits.
type Integral struct {
	line     Line
	resource int
	before   []*big.Int // by step
}

// Integral prepares to measure resource i.
func (l Line) Integral(i int) *Integral {
	in := &Integral{l, i, []*big.Int{new(big.Int)}}
	for step := 1; step < len(l); step++ {
		in.before = append(in.before, in.until(step-1, l[step].At))
	}
	return in
}

func (in *Integral) until(step int, t Time) *big.Int {
	if step < 0 {
		return new(big.Int)
	}
	area := Area(in.line[step].Value.At(in.resource), t-in.line[step].At)
	return area.Add(area, in.before[step])
}

// Over returns the area in a window.
func (in *Integral) Over(w Span) *big.Int {
	area := in.until(in.line.index(w.End), w.End)
	return area.Sub(area, in.until(in.line.index(w.Start), w.Start))
}

// Area returns that of an amount over a duration.
func Area(amount int64, duration Time) *big.Int {
	area := big.NewInt(amount)
	return area.Mul(area, big.NewInt(int64(duration)))
}
