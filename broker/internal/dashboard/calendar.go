package dashboard

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	day = 24 * time.Hour
	// The timeline has this many columns, as in the style sheet. The present is in the first.
	columns = 8
	// Allocations are drawn as one slot if their gap is less than this part of the timeline.
	resolution = 500
)

// A zoom is the length of a column, and how its start is written.
type zoom struct {
	Name   string
	column time.Duration
	layout string
}

var zooms = []zoom{
	{"Hour", 10 * time.Minute, "15:04"},
	{"8 hours", time.Hour, "15:04"},
	{"Day", 4 * time.Hour, "Mon 15:04"},
	{"Week", day, "Mon 2"},
	{"8 weeks", 7 * day, "Jan 2"},
}

type calendarPage struct {
	Zooms []zoom
	Zoom  zoom
	Ticks []string
	Rows  []calendarRow

	start, now time.Time
}

type calendarRow struct {
	*musterv1.Reservation
	// Next is the allocation that is under way or comes first, if any does.
	Next  *musterv1.Allocation
	Slots []slot
}

// newCalendarRow sorts the reservation's allocations by their start.
func newCalendarRow(reservation *musterv1.Reservation, now time.Time) calendarRow {
	allocations := reservation.GetStatus().GetAllocations()
	slices.SortStableFunc(allocations, func(a, b *musterv1.Allocation) int {
		return a.GetStart().AsTime().Compare(b.GetStart().AsTime())
	})
	for _, a := range allocations {
		if a.GetEnd().AsTime().After(now) {
			return calendarRow{Reservation: reservation, Next: a}
		}
	}
	return calendarRow{Reservation: reservation}
}

// Room describes Next, and all that starts with it.
func (row calendarRow) Room() string {
	total := amounts{}
	clusters := map[string]bool{}
	var models []string
	for _, a := range row.GetStatus().GetAllocations() {
		if a.GetStart().AsTime().Equal(row.Next.GetStart().AsTime()) {
			total.add(1, a.GetResources())
			clusters[a.GetCluster()] = true
			models = append(models, a.GetGpuModels()...)
		}
	}
	return total.describe(1) + modelNote(models) + " in " + strings.Join(slices.Sorted(maps.Keys(clusters)), " and ")
}

// modelNote follows an amount of room, as in "8 GPU (h100)". It is empty if there are no models.
func modelNote(models []string) string {
	if len(models) == 0 {
		return ""
	}
	return " (" + strings.Join(slices.Compact(slices.Sorted(slices.Values(models))), ", ") + ")"
}

// A slot is drawn as one bar.
type slot struct {
	Start, End time.Time
	Title      string

	allocations int
}

// add makes an allocation part of the slot. The title lists the first few.
func (s *slot) add(a *musterv1.Allocation) {
	const listed = 4
	start, end := a.GetStart().AsTime(), a.GetEnd().AsTime()
	if end.After(s.End) {
		s.End = end
	}
	s.allocations++
	if s.allocations <= listed {
		const layout = "Jan 2, 15:04"
		line := fmt.Sprintf("%s to %s UTC: %s in %s",
			start.Format(layout), end.Format(layout), size(a.GetResources())+modelNote(a.GetGpuModels()), a.GetCluster())
		s.Title = strings.TrimSpace(s.Title + "\n" + line)
	} else if s.allocations == listed+1 {
		s.Title += "\nand more"
	}
}

func (d *dashboard) calendar(r *http.Request) (*calendarPage, error) {
	reservations, err := all(r.Context(), d.api.ListReservations)
	if err != nil {
		return nil, err
	}
	p := &calendarPage{Zooms: zooms, now: time.Now().UTC()}
	for _, reservation := range reservations {
		p.Rows = append(p.Rows, newCalendarRow(reservation, p.now))
	}
	never := timestamppb.New(p.now.AddDate(100, 0, 0))
	slices.SortStableFunc(p.Rows, func(a, b calendarRow) int {
		return cmp.Or(a.Next.GetStart(), never).AsTime().Compare(cmp.Or(b.Next.GetStart(), never).AsTime())
	})
	p.Zoom = p.choose(param(r, "zoom"))
	p.start = p.now.Truncate(p.Zoom.column)
	for i := range time.Duration(columns) {
		p.Ticks = append(p.Ticks, p.start.Add(i*p.Zoom.column).Format(p.Zoom.layout))
	}
	for i := range p.Rows {
		p.Rows[i].Slots = p.slots(p.Rows[i].GetStatus().GetAllocations())
	}
	return p, nil
}

// choose returns the zoom of that name, or else the closest that shows every reservation's next slot.
func (p *calendarPage) choose(name string) zoom {
	if i := slices.IndexFunc(zooms, func(z zoom) bool { return z.Name == name }); i >= 0 {
		return zooms[i]
	}
	for _, z := range zooms {
		end := p.now.Add((columns - 1) * z.column)
		if !slices.ContainsFunc(p.Rows, func(row calendarRow) bool { return row.Next.GetEnd().AsTime().After(end) }) {
			return z
		}
	}
	return zooms[len(zooms)-1]
}

// slots returns those on the timeline, given allocations in the order of their start.
func (p *calendarPage) slots(allocations []*musterv1.Allocation) (slots []slot) {
	length := columns * p.Zoom.column
	for _, a := range allocations {
		start, end := a.GetStart().AsTime(), a.GetEnd().AsTime()
		if !end.After(p.start) || start.Sub(p.start) >= length {
			continue
		}
		if len(slots) == 0 || start.Sub(slots[len(slots)-1].End) > length/resolution {
			slots = append(slots, slot{Start: start})
		}
		slots[len(slots)-1].add(a)
	}
	return slots
}

// X is where a time lies on the timeline.
func (p *calendarPage) X(t time.Time) string {
	return percent(t.Sub(p.start).Seconds(), columns*p.Zoom.column.Seconds())
}

// Now is where the present lies on the timeline.
func (p *calendarPage) Now() string { return p.X(p.now) }

// Width is that of the part of a slot after the timeline's start. No slot is too short to see.
func (p *calendarPage) Width(s slot) string {
	length := columns * p.Zoom.column
	shown := min(s.End.Sub(s.Start), s.End.Sub(p.start))
	return percent(max(shown, length/resolution).Seconds(), length.Seconds())
}
