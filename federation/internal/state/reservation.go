package state

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/timeline"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	// BookingStep divides every time that is booked.
	BookingStep = Time(time.Second)
	// AverageWindow is that of maxReservedAverage.
	AverageWindow = Time(24 * time.Hour)
)

// Combines are the values of combine.
var Combines = map[string]calendar.Combine{
	"all":        calendar.All,
	"any":        calendar.Any,
	"order":      calendar.Order,
	"orderNoGap": calendar.OrderNoGap,
}

// Reservation is one version of a reservation.
type Reservation struct {
	ID    calendar.ID
	Owner string
	Spec  *musterv1.Reservation
	// Anchor is when it was first applied.
	Anchor Time
	// Request has the window of occurrence 0, and no Count.
	calendar.Request
	Series []Series // in order
	// Due is when a round must next have it revisited.
	Due Time
}

// setSpec takes a checked document.
func (r *Reservation) setSpec(doc *musterv1.Reservation, names resource.Names) {
	r.Spec = doc
	r.Request = calendar.Request{
		Window:      timeline.Span{Start: r.TimeOf(doc.GetArrival()), End: r.TimeOf(doc.GetDeadline())},
		Repeat:      timeline.Repeat{Period: Time(duration(doc.GetPeriod()))},
		Combine:     Combines[doc.GetCombine()],
		Late:        doc.GetPrefer() == "late",
		Aligned:     doc.GetPrefer() == "quiet",
		MaxClusters: int(doc.GetMaxClusters()),
	}
	for _, stage := range doc.GetStages() {
		r.Stages = append(r.Stages, stageOf(stage, names))
	}
}

func stageOf(doc *musterv1.Stage, names resource.Names) calendar.Stage {
	selector, tolerations := Selector(doc.GetNodeSelector()), tolerationsOf(nil, doc.GetResources())
	stage := calendar.Stage{
		Size:     names.Vector(doc.GetResources()),
		Models:   doc.GetGpuModels(),
		HasGPUs:  resource.HasGPUs(doc.GetResources()),
		Count:    int(doc.GetCount()),
		Gang:     int(doc.GetGang()),
		Duration: Time(duration(doc.GetDuration())),
		Selects: func(labels map[string]string, taints []*musterv1.Taint) bool {
			return selector.Matches(labels) && tolerations.Cover(taints)
		},
	}
	if unknown := names.Unknown(doc.GetResources()); unknown != nil {
		stage.Unoffered = slices.Min(slices.Collect(maps.Keys(unknown)))
	}
	return stage
}

// TimeOf reads a checked time of the document. One like +10m counts from the step after the anchor, so that +5s to +10s is a
// window of five whole seconds.
func (r *Reservation) TimeOf(text string) Time {
	if d, err := time.ParseDuration(text); err == nil {
		return nextStep(r.Anchor) + Time(d)
	}
	t, _ := time.Parse(time.RFC3339, text)
	return Time(t.UnixNano())
}

func nextStep(t Time) Time { return (t + BookingStep - 1) / BookingStep * BookingStep }

// FormatTime writes a time for a message.
func FormatTime(t Time) string { return t.Wall().UTC().Format(time.RFC3339) }

// Offset returns how much later occurrence k is than occurrence 0.
func (r *Reservation) Offset(k int) Time { return Time(k) * r.Period }

// RequestFor returns what a series asks for, from now on.
func (r *Reservation) RequestFor(s Series, now Time) calendar.Request {
	request := r.Request
	request.Count = s.Count
	request.Window = r.Window.Shift(r.Offset(s.First))
	request.Window.Start = max(request.Window.Start, now)
	return request
}

// Ended counts those of a series's occurrences that have ended.
func (r *Reservation) Ended(s *Series, now Time) int {
	since := now - s.Span().End - r.Offset(s.First)
	if since < 0 {
		return 0
	}
	return min(s.Count, 1+int(since/max(r.Period, 1)))
}

// HasEnded reports whether all of its occurrences have.
func (r *Reservation) HasEnded(now Time) bool {
	series, _ := r.Next(now)
	return series == nil
}

// Next returns the first occurrence that has not ended, and its series; or nil.
func (r *Reservation) Next(now Time) (*Series, calendar.Booking) {
	for i := range r.Series {
		s := &r.Series[i]
		if ended := r.Ended(s, now); ended < s.Count {
			return s, s.Shift(r.Offset(s.First + ended))
		}
	}
	return nil, nil
}

// LastEnd returns when the latest occurrence that has ended did, or 0.
func (r *Reservation) LastEnd(now Time) (end Time) {
	for i := range r.Series {
		s := &r.Series[i]
		if ended := r.Ended(s, now); ended > 0 {
			end = s.Span().End + r.Offset(s.First+ended-1)
		}
	}
	return end
}

// Slot is a time at which a job may start in a reservation, and the allocations that are on then.
type Slot struct {
	Start Time
	calendar.Booking
}

// Slots returns those that are left of the next occurrence. One that has begun starts now.
func (r *Reservation) Slots(now Time) (slots []Slot) {
	series, next := r.Next(now)
	if series == nil || !series.IsFirm() {
		return nil
	}
	for _, a := range next {
		start := max(a.Start, now)
		isListed := len(slots) > 0 && slots[len(slots)-1].Start >= start
		if a.End <= now || isListed {
			continue
		}
		isOff := func(a calendar.Allocation) bool { return !a.Has(start) }
		slots = append(slots, Slot{start, slices.DeleteFunc(slices.Clone(next), isOff)})
	}
	return slots
}

// Covers returns until when it has room on the nodes of all the assignments, or 0 if it has none on one of them now.
func (r *Reservation) Covers(assignments []*Assignment, now Time) Time {
	ends := map[Pair]Time{}
	series, next := r.Next(now)
	for _, allocation := range next {
		if !series.IsFirm() || !allocation.Has(now) {
			continue
		}
		for _, a := range allocation.Assignments {
			ends[NodeOf(a)] = min(cmp.Or(ends[NodeOf(a)], allocation.End), allocation.End)
		}
	}
	until := timeline.Forever
	for _, a := range assignments {
		until = min(until, ends[NodeOf(a)])
	}
	return until
}

// HasStage reports whether one of the allocations is of the named stage. Any is of the stage without a name.
func (r *Reservation) HasStage(b calendar.Booking, name string) bool {
	isOfIt := func(a calendar.Allocation) bool { return r.Spec.GetStages()[a.Stage].GetName() == name }
	return name == "" || slices.ContainsFunc(b, isOfIt)
}
