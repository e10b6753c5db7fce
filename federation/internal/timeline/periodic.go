package timeline

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
)

// Periodic repeats a pattern for ever. The pattern is zero outside the period that begins at time 0.
type Periodic struct {
	Pattern Line
	Period  Time
}

// Fold returns the timeline that has an amount during a span, and again in every period.
func Fold(period Time, s Span, amount resource.Vector) Periodic {
	var parts []Line
	for s = s.Shift(s.Start%period - s.Start); s.End > 0; s = s.Shift(-period) {
		parts = append(parts, Block(s.Within(Span{0, period}), amount))
	}
	return Periodic{Sum(parts...), period}
}

// Range unrolls it over a window.
func (p Periodic) Range(w Span) Line {
	out := newBuilder(max(0, int(w.Len()/p.Period)+2) * len(p.Pattern))
	for start := w.Start - w.Start%p.Period; start < w.End; start += p.Period {
		for _, step := range p.Pattern {
			if at := max(start+step.At, w.Start); at < w.End {
				out.put(at, step.Value)
			}
		}
	}
	out.put(w.End, nil)
	return out.line
}

// Repeat says how often something occurs. Count is at least 1.
type Repeat struct {
	Period Time
	Count  int
}

// Extent returns the time from the start of the first occurrence to the end of the last.
func (r Repeat) Extent(first Span) Span {
	return Span{first.Start, first.End + Time(r.Count-1)*r.Period}
}

// Unroll returns an amount during each occurrence, within a window. That is nil if none is.
func (r Repeat) Unroll(first Span, amount resource.Vector, w Span) Line {
	if w = r.Extent(first).Within(w); r.Count == 1 || w.Len() <= 0 {
		return Block(w, amount)
	}
	if l := Fold(r.Period, first, amount).Range(w); len(l) > 0 {
		return l
	}
	return nil
}

// Least lays the occurrences of a window over the first, and returns the least that l has in any.
func (r Repeat) Least(l Line, first Span) Line {
	least := l.Range(first)
	var other Line
	for k := Time(1); k < Time(r.Count); k++ {
		w := first.Shift(k * r.Period)
		other = other[:0]
		for i := l.index(w.Start); i < 0 || i < len(l) && l[i].At < w.End; i++ {
			if i >= 0 {
				other = append(other, Step{l[i].At - k*r.Period, l[i].Value})
			}
		}
		if other.undercuts(least, first) {
			least = Merge(least, other, first, Min)
		}
		// The occurrences up to l's next change are like this one.
		k += max(0, (l.Next(w.Start)-w.End)/r.Period)
	}
	return least
}

// undercuts reports whether l has less than another of anything in a window. Mostly it has not, and nothing need be made.
func (l Line) undercuts(other Line, w Span) bool {
	for t := w.Start; t < w.End; t = min(l.Next(t), other.Next(t)) {
		a, b := l.At(t), other.At(t)
		if a.Short(b) >= 0 || len(a) > len(b) && slices.Min(a[len(b):]) < 0 {
			return true
		}
	}
	return false
}
