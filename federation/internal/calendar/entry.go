package calendar

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
)

// ID numbers reservations in the order of their acceptance, from 1.
type ID uint64

// Entry is room that is taken for a time, once or again and again.
type Entry struct {
	// ID is 0 for room that a protected job holds, and that nothing can take back.
	ID          ID
	Reservation string
	Stage       int
	First       timeline.Span
	timeline.Repeat
	Amount resource.Vector
	// Pods is how many take that amount, in an entry on a node.
	Pods int
}

// PodCount is a number of pods as an amount, for the lines that count pods.
func PodCount(pods int) resource.Vector { return resource.Vector{int64(pods)} }

// Meets reports whether the entry may overlap some occurrence of a window.
func (e *Entry) Meets(window timeline.Span, repeat timeline.Repeat) bool {
	if e.Extent(e.First).Within(repeat.Extent(window)).Len() <= 0 {
		return false
	}
	period := max(repeat.Period, e.Period)
	periodsDiffer := repeat.Period != 0 && e.Period != 0 && repeat.Period != e.Period
	if period == 0 || periodsDiffer {
		return true
	}
	phase := ((e.First.Start-window.Start)%period + period) % period
	return phase < window.Len() || phase+e.First.Len() > period
}

// Entries are those on one node, or under one limit.
type Entries []*Entry

// Load adds them up within a window.
func (es Entries) Load(w timeline.Span) timeline.Line {
	var lines []timeline.Line
	for _, e := range es {
		if line := e.Unroll(e.First, e.Amount, w); line != nil {
			lines = append(lines, line)
		}
	}
	return timeline.Sum(lines...)
}

// Most returns the greatest load of each resource at any time of a window.
func (es Entries) Most(w timeline.Span) (most resource.Vector) {
	if len(es) == 0 {
		return nil
	}
	for _, peak := range es.Peaks(w, 0, 0) {
		most = most.AtLeast(es.Load(peak).Over(peak, timeline.Max))
	}
	return most
}

// OfPods returns them with their pods for their amounts.
func (es Entries) OfPods() Entries {
	counted := make(Entries, len(es))
	for i, e := range es {
		counted[i] = new(*e)
		counted[i].Amount = PodCount(e.Pods)
	}
	return counted
}

// Leave returns what they leave of a capacity within a window.
func (es Entries) Leave(capacity resource.Vector, w timeline.Span) timeline.Line {
	if len(es) == 0 {
		return timeline.Block(w, capacity)
	}
	return timeline.Merge(timeline.Block(w, capacity), es.Load(w), w, timeline.Subtract)
}

// newestOf returns the newest reservation's entry that counts and takes, during a span, some resource of which free has less
// than none. It also returns when in the span that entry first does.
func (es Entries) newestOf(free resource.Vector, during timeline.Span, counts func(*Entry) bool) (newest *Entry, at timeline.Time) {
	isNegative := func(amount int64) bool { return amount < 0 }
	for _, e := range es {
		isNewer := e.ID > 0 && (newest == nil || e.ID > newest.ID)
		if !isNewer || !counts(e) || !slices.ContainsFunc(free.Where(e.Amount), isNegative) {
			continue
		}
		if load := e.Unroll(e.First, e.Amount, during); load != nil {
			newest, at = e, load[0].At
		}
	}
	return newest, at
}
