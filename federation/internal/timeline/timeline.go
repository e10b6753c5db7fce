// Package timeline is step functions of resource vectors over time. Amounts may be negative.
//
// No operation changes a Line, so they can be shared. Every Line that one returns is canonical: it has no leading zero
// and no equal neighbours.
package timeline

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/muster-sched/muster/federation/internal/resource"
)

// Time is in whatever unit the caller chooses.
type Time int64

// Wall reads it as nanoseconds since the Unix epoch.
func (t Time) Wall() time.Time { return time.Unix(0, int64(t)) }

// Forever is later than any other time, and can still be added to.
const Forever Time = 1 << 62

// Span is the time from Start until just before End.
type Span struct{ Start, End Time }

// Len is not positive for an empty span.
func (s Span) Len() Time { return s.End - s.Start }

// Has reports whether t is in s.
func (s Span) Has(t Time) bool { return s.Start <= t && t < s.End }

// Within returns the part of s that is in w.
func (s Span) Within(w Span) Span { return Span{max(s.Start, w.Start), min(s.End, w.End)} }

// Shift returns s, later by d.
func (s Span) Shift(d Time) Span { return Span{s.Start + d, s.End + d} }

// Mirror returns s as it is when time runs backwards.
func (s Span) Mirror() Span { return Span{-s.End, -s.Start} }

// Step is a value that holds until the next.
type Step struct {
	At    Time
	Value resource.Vector
}

// Line is zero before its first step, and keeps the value of its last for ever.
type Line []Step

// A builder makes a canonical Line. It carves the values from few allocations.
type builder struct {
	line  Line
	arena []int64
}

func newBuilder(steps int) builder { return builder{line: make(Line, 0, steps)} }

// put takes times in order, and copies the value. Of two at one time, the later counts.
func (b *builder) put(at Time, value resource.Vector) {
	if n := len(b.line); n > 0 && b.line[n-1].At == at {
		b.line = b.line[:n-1]
	}
	if resource.Compare(value, b.line.value(len(b.line)-1)) == 0 {
		return
	}
	if cap(b.arena)-len(b.arena) < len(value) {
		b.arena = make([]int64, 0, len(value)*max(1, cap(b.line)-len(b.line)))
	}
	b.arena = append(b.arena, value...)
	b.line = append(b.line, Step{at, slices.Clip(b.arena[len(b.arena)-len(value):])})
}

// Block returns the line that is amount during a span, and otherwise zero.
func Block(s Span, amount resource.Vector) Line {
	if s.Len() <= 0 || resource.Compare(amount, nil) == 0 {
		return nil
	}
	return Line{{s.Start, amount}, {s.End, nil}}
}

// index returns that of the step in force at t, or -1.
func (l Line) index(t Time) int {
	return sort.Search(len(l), func(i int) bool { return l[i].At > t }) - 1
}

func (l Line) value(i int) resource.Vector {
	if i < 0 {
		return nil
	}
	return l[i].Value
}

// end returns when step i gives way.
func (l Line) end(i int) Time {
	if i+1 < len(l) {
		return l[i+1].At
	}
	return Forever
}

// At returns the value at t.
func (l Line) At(t Time) resource.Vector { return l.value(l.index(t)) }

// Next returns the first time after t at which the value changes, or Forever.
func (l Line) Next(t Time) Time { return l.end(l.index(t)) }

// Range returns the same function, but zero outside a window.
func (l Line) Range(w Span) Line { return Merge(l, nil, w, Add) }

// Shift returns the same function, but later by d.
func (l Line) Shift(d Time) Line {
	if d == 0 {
		return l
	}
	shifted := slices.Clone(l)
	for i := range shifted {
		shifted[i].At += d
	}
	return shifted
}

// An Op combines two amounts.
type Op func(a, b int64) int64

// Add is an Op. Like those below, it takes amounts no further from zero than resource.Ceiling.
func Add(a, b int64) int64 { return a + b }

// Subtract is an Op.
func Subtract(a, b int64) int64 { return a - b }

// Min is an Op.
func Min(a, b int64) int64 { return min(a, b) }

// Max is an Op.
func Max(a, b int64) int64 { return max(a, b) }

// into may write over a.
func (op Op) into(result, a, b resource.Vector) resource.Vector {
	result = result[:0]
	for i := range max(len(a), len(b)) {
		result = append(result, op(a.At(i), b.At(i)))
	}
	return result
}

// Merge combines two lines at each instant of a window. Outside it, the result is zero.
func Merge(a, b Line, w Span, op Op) Line {
	i, j := a.index(w.Start), b.index(w.Start)
	out := newBuilder(max(0, a.index(w.End)-i+b.index(w.End)-j) + 2)
	var value resource.Vector
	for t := w.Start; t < w.End; {
		value = op.into(value, a.value(i), b.value(j))
		out.put(t, value)
		if t = min(a.end(i), b.end(j)); t == Forever {
			break
		}
		if t == a.end(i) {
			i++
		}
		if t == b.end(j) {
			j++
		}
	}
	out.put(w.End, nil)
	return out.line
}

// Take is Merge with Subtract. It reports whether the result is nowhere negative.
func Take(a, b Line, w Span) (Line, bool) {
	rest := Merge(a, b, w, Subtract)
	_, short := rest.Deficit()
	return rest, !short
}

// Deficit returns the first step in which an amount is negative, if there is one.
func (l Line) Deficit() (Step, bool) {
	for _, step := range l {
		if slices.ContainsFunc(step.Value, func(amount int64) bool { return amount < 0 }) {
			return step, true
		}
	}
	return Step{}, false
}

// Sum adds any number of lines.
func Sum(lines ...Line) Line {
	type edge struct {
		at         Time
		line, step int32
	}
	steps := 0
	for _, l := range lines {
		steps += len(l)
	}
	if steps == 0 {
		return nil
	} else if len(lines) == 1 {
		return lines[0]
	}
	edges := make([]edge, 0, steps)
	for n, l := range lines {
		for i, step := range l {
			edges = append(edges, edge{step.At, int32(n), int32(i)})
		}
	}
	slices.SortFunc(edges, func(a, b edge) int { return cmp.Compare(a.at, b.at) })
	out := newBuilder(steps)
	var sum resource.Vector
	for i, e := range edges {
		l := lines[e.line]
		sum = Op(Subtract).into(sum, sum, l.value(int(e.step)-1))
		if sum = Op(Add).into(sum, sum, l[e.step].Value); i+1 == steps || edges[i+1].at != e.at {
			out.put(e.at, sum)
		}
	}
	return out.line
}

// Mirror returns a line that ends in zero as it is when time runs backwards.
func (l Line) Mirror() Line {
	out := newBuilder(len(l))
	for i, step := range slices.Backward(l) {
		out.put(-step.At, l.value(i-1))
	}
	return out.line
}
