package calendar

import (
	"iter"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Combine says which stages are booked, and in what order.
type Combine uint8

// The ways to combine stages.
const (
	All Combine = iota
	Any
	Order
	OrderNoGap
)

// Request is what a reservation asks for.
type Request struct {
	// Window is that of the first occurrence.
	Window timeline.Span
	timeline.Repeat
	Combine Combine
	// Late plans from the deadline backwards. Aligned looks for the least booked times.
	Late, Aligned bool
	MaxClusters   int
	Stages        []Stage
}

// Stage is Count pods of a Size, each for a Duration, in gangs that start together.
type Stage struct {
	Size        resource.Vector
	Count, Gang int
	Duration    timeline.Time
	Selects     func(nodeLabels map[string]string, taints []*musterv1.Taint) bool
	// HasGPUs means that it asks for some. If it has Models, all its pods get one of those.
	HasGPUs bool
	Models  []string
	// Unoffered names a resource that it asks for and that is not in Size, since the federation does not know it.
	Unoffered string
	// At, unless it is 0, is the only time at which it may start. That is for requests that are neither late nor aligned.
	At timeline.Time
}

// Suits reports whether the stage may use a node.
func (s *Stage) Suits(model string, labels map[string]string, taints []*musterv1.Taint) bool {
	return (len(s.Models) == 0 || slices.Contains(s.Models, model)) && s.Selects(labels, taints)
}

// WithOneModel yields each way to give the stages one of their models each, the best first.
func WithOneModel(stages []Stage) iter.Seq[[]Stage] {
	return func(yield func([]Stage) bool) {
		i := slices.IndexFunc(stages, func(s Stage) bool { return len(s.Models) > 1 })
		if i < 0 {
			yield(stages)
			return
		}
		for _, model := range stages[i].Models {
			narrowed := slices.Clone(stages)
			narrowed[i].Models = []string{model}
			for each := range WithOneModel(narrowed) {
				if !yield(each) {
					return
				}
			}
		}
	}
}

// MixesModels reports whether an allocation has several, although its stage names models.
func (r *Request) MixesModels(a Allocation) bool {
	return len(r.Stages[a.Stage].Models) > 0 && len(a.Models()) > 1
}

// Allocation is pods of one stage on their nodes, in the first occurrence.
type Allocation struct {
	Stage int
	timeline.Span
	Assignments []*logv1.Slot
}

// Models returns those of its nodes, in order.
func (a Allocation) Models() (models []string) {
	for _, assignment := range a.Assignments {
		if model := assignment.GetGpuModel(); model != "" && !slices.Contains(models, model) {
			models = append(models, model)
		}
	}
	slices.Sort(models)
	return models
}

// Pods counts them.
func (a Allocation) Pods() int { return a.podsIn(resource.Segment{}) }

func (a Allocation) podsIn(segment resource.Segment) (pods int) {
	for _, assignment := range a.Assignments {
		if segment.Has(assignment) {
			pods += int(assignment.GetPods())
		}
	}
	return pods
}

// Booking is all the allocations of a request, the earliest first.
type Booking []Allocation

// Span is from the first start to the last end.
func (b Booking) Span() timeline.Span {
	hull := timeline.Span{Start: timeline.Forever, End: -timeline.Forever}
	for _, a := range b {
		hull = timeline.Span{Start: min(hull.Start, a.Start), End: max(hull.End, a.End)}
	}
	return hull
}

// Clusters names those that it has pods in, in order.
func (b Booking) Clusters() (names []string) {
	for _, a := range b {
		for _, assignment := range a.Assignments {
			names = append(names, assignment.GetCluster())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Shift returns it, later by d.
func (b Booking) Shift(d timeline.Time) Booking {
	b = slices.Clone(b)
	for i := range b {
		b[i].Span = b[i].Shift(d)
	}
	return b
}
