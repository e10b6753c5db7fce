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
	start, end *timestamppb.Timestamp
	clusters   map[string]bool
	chart      string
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
}

const chartWidth = 60

// calendar prints reservations and, if wide, a timeline that reaches the next occurrence of each.
func calendar(wide bool) func([]*musterv1.Reservation) error {
	list := newTable(calendarColumns, wide)
	return func(reservations []*musterv1.Reservation) error {
		now, rows := time.Now(), make([]calendarRow, len(reservations))
		var reach time.Duration
		for i, r := range reservations {
			rows[i] = newCalendarRow(r, now)
			period, _ := time.ParseDuration(r.GetPeriod()) // or none
			reach = max(reach, rows[i].end.AsTime().Sub(now)+2*period)
		}
		if err := list.print(rows); err != nil || !wide || reach <= 0 {
			return err
		}
		cell := (reach/chartWidth + time.Second).Truncate(time.Second)
		for i := range rows {
			rows[i].draw(now, cell)
		}
		from, to := clock(timestamppb.New(now)), clock(timestamppb.New(now.Add(chartWidth*cell)))
		axis := fmt.Sprintf("|%-*s%s|", chartWidth-len(to), from, to)
		fmt.Println()
		return newTable([]column[calendarRow]{{"TIMELINE", always, calendarRow.GetName}, {axis, always, func(r calendarRow) string { return r.chart }}}, wide).print(rows)
	}
}

func newCalendarRow(r *musterv1.Reservation, now time.Time) calendarRow {
	row, shown := calendarRow{Reservation: r}, int32(-1)
	for _, a := range r.GetStatus().GetAllocations() {
		if a.GetOccurrence() != shown {
			if row.end.AsTime().After(now) {
				break
			}
			row.start, row.end, row.clusters, shown = a.GetStart(), a.GetEnd(), map[string]bool{}, a.GetOccurrence()
		}
		if row.clusters[a.GetCluster()] = true; a.GetEnd().AsTime().After(row.end.AsTime()) {
			row.end = a.GetEnd()
		}
	}
	return row
}

func (r *calendarRow) draw(from time.Time, cell time.Duration) {
	cells := []rune(strings.Repeat("·", chartWidth))
	for _, a := range r.GetStatus().GetAllocations() {
		for t := max(0, a.GetStart().AsTime().Sub(from)) / cell; t < chartWidth && t*cell < a.GetEnd().AsTime().Sub(from); t++ {
			cells[t] = '█'
		}
	}
	r.chart = "|" + string(cells) + "|"
}

func clock(t *timestamppb.Timestamp) string { return when(t != nil, t.AsTime().Format(time.RFC3339)) }
