package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/proto/musterv1"
)

var usageColumns = []column[*musterv1.Usage]{
	{"START", always, func(u *musterv1.Usage) string { return clock(u.GetStart()) }},
	{"END", always, func(u *musterv1.Usage) string { return clock(u.GetEnd()) }},
	{"BOOKED", always, func(u *musterv1.Usage) string { return pairs(u.GetResources()) }},
}

// A calendarRow is a reservation with the occurrence that is shown: the next, or else the last.
type calendarRow struct {
	*musterv1.Reservation
	start, end       *timestamppb.Timestamp
	clusters, models map[string]bool
}

var calendarColumns = []column[calendarRow]{
	{"NAME", always, calendarRow.GetName},
	{"QUEUE", always, calendarRow.GetQueue},
	{"STATE", always, func(r calendarRow) string { return r.GetStatus().GetState().String() }},
	{"START", always, func(r calendarRow) string { return clock(r.start) }},
	{"END", always, func(r calendarRow) string { return clock(r.end) }},
	{"PERIOD", always, calendarRow.GetPeriod},
	{"CLUSTERS", always, func(r calendarRow) string { return strings.Join(slices.Sorted(maps.Keys(r.clusters)), ",") }},
	{"OWNER", wideOnly, func(r calendarRow) string { return r.GetStatus().GetOwner() }},
	{"MESSAGE", always, func(r calendarRow) string { return r.GetStatus().GetMessage() }},
	{"MODELS", whenFilled, func(r calendarRow) string { return strings.Join(slices.Sorted(maps.Keys(r.models)), ",") }},
}

const chartWidth = 60

// calendar prints reservations and, if wide, a timeline that reaches the next occurrence of each.
func calendar(wide bool) func([]*musterv1.Reservation) error {
	list := newTable(calendarColumns, wide)
	return func(reservations []*musterv1.Reservation) error {
		now := time.Now()
		rows := make([]calendarRow, len(reservations))
		for i, r := range reservations {
			rows[i] = newCalendarRow(r, now)
		}
		if err := list.print(rows); err != nil {
			return err
		}
		if !wide {
			return nil
		}
		return printTimeline(rows, now)
	}
}

// printTimeline prints nothing if no reservation has time to come.
func printTimeline(rows []calendarRow, now time.Time) error {
	var reach time.Duration
	for _, row := range rows {
		period, _ := time.ParseDuration(row.GetPeriod()) // or none
		reach = max(reach, row.end.AsTime().Sub(now)+2*period)
	}
	if reach <= 0 {
		return nil
	}
	cell := (reach/chartWidth + time.Second).Truncate(time.Second)
	from := clock(timestamppb.New(now))
	to := clock(timestamppb.New(now.Add(chartWidth * cell)))
	axis := fmt.Sprintf("|%-*s%s|", chartWidth-len(to), from, to)
	columns := []column[calendarRow]{
		{"TIMELINE", always, calendarRow.GetName},
		{axis, always, func(r calendarRow) string { return r.chart(now, cell) }},
	}
	fmt.Println()
	return newTable(columns, true).print(rows)
}

func newCalendarRow(r *musterv1.Reservation, now time.Time) calendarRow {
	row := calendarRow{Reservation: r}
	occurrence := int32(-1)
	for _, a := range r.GetStatus().GetAllocations() {
		if a.GetOccurrence() != occurrence {
			if row.end.AsTime().After(now) {
				break
			}
			occurrence = a.GetOccurrence()
			row = calendarRow{Reservation: r, start: a.GetStart(), end: a.GetEnd(), clusters: map[string]bool{}, models: map[string]bool{}}
		}
		row.clusters[a.GetCluster()] = true
		for _, model := range a.GetGpuModels() {
			row.models[model] = true
		}
		if a.GetEnd().AsTime().After(row.end.AsTime()) {
			row.end = a.GetEnd()
		}
	}
	return row
}

// chart draws when the reservation has room, with one character for each cell of time.
func (r calendarRow) chart(from time.Time, cell time.Duration) string {
	cells := []rune(strings.Repeat("·", chartWidth))
	for _, a := range r.GetStatus().GetAllocations() {
		start := max(0, a.GetStart().AsTime().Sub(from))
		end := a.GetEnd().AsTime().Sub(from)
		for i := start / cell; i < chartWidth && i*cell < end; i++ {
			cells[i] = '█'
		}
	}
	return "|" + string(cells) + "|"
}

func clock(t *timestamppb.Timestamp) string { return when(t != nil, t.AsTime().Format(time.RFC3339)) }
