// Package hours makes reports of resource-hours. It adds up the days that the state has recorded, and the attempts that still
// hold room.
package hours

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/muster-sched/muster/internal/level"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A key has the values that an item is told apart by. The others are zero.
type key struct {
	day state.Day
	state.HoursGroup
}

// A total is one resource of an item, as an amount times milliseconds.
type total struct {
	resource   string
	held, lost float64
}

type item []total

func (it *item) add(name string, held, lost float64) {
	if held == 0 {
		return
	}
	i := slices.IndexFunc(*it, func(t total) bool { return t.resource == name })
	if i < 0 {
		i, *it = len(*it), append(*it, total{resource: name})
	}
	(*it)[i].held += held
	(*it)[i].lost += lost
}

// A tally is a report that is being added up.
type tally struct {
	*query
	view  *state.View
	items map[key]*item
}

// Report answers a request at a time, which must not be before the View's.
func Report(v *state.View, req *musterv1.ReportRequest, now state.Time) (*musterv1.Report, *musterv1.Refusal) {
	q, refusal := newQuery(req, now)
	if refusal != nil {
		return nil, refusal
	}
	report := &musterv1.Report{Since: timestamppb.New(q.first.Start().Wall()), Until: timestamppb.New(q.end.Start().Wall())}
	if v.Level < level.Accounting {
		report.CountedFrom = timestamppb.New(now.Wall())
		return report, nil
	}
	oldest := state.DayOf(now) - state.KeptDays
	if from := max(v.CountedFrom, oldest.Start()); from > q.first.Start() {
		report.CountedFrom = timestamppb.New(from.Wall())
	}
	q.first = max(q.first, oldest)

	t := &tally{query: q, view: v, items: map[key]*item{}}
	t.addRecorded()
	t.addRunning(now)
	if t.isTooLong() {
		const tooLong = "the report would have more than the limit of %d rows; ask for fewer keys or days, or for one queue or owner"
		return nil, spec.Invalid("by", fmt.Sprintf(tooLong, musterv1.MaxReportItems))
	}
	for _, k := range slices.SortedFunc(maps.Keys(t.items), q.compare) {
		report.Items = append(report.Items, q.message(k, *t.items[k]))
	}
	return report, nil
}

func (t *tally) isTooLong() bool { return len(t.items) > musterv1.MaxReportItems }

func (t *tally) itemOf(day state.Day, group state.HoursGroup) *item {
	k := t.keyOf(day, group)
	it := t.items[k]
	if it == nil {
		it = new(item)
		t.items[k] = it
	}
	return it
}

func (t *tally) addRecorded() {
	for row, amounts := range t.view.Hours.From(state.HoursKey{First: t.first.FirstInRow()}) {
		if row.First >= t.end || t.isTooLong() {
			return
		}
		if !t.selects(row.HoursGroup) {
			continue
		}
		first, end := max(t.first, row.First), min(t.end, row.First+state.DaysPerRow)
		if !t.byDay {
			t.addDays(row, amounts, first, end)
			continue
		}
		for day := first; day < end; day++ {
			t.addDays(row, amounts, day, day+1)
		}
	}
}

// addDays adds some days of a row to one item.
func (t *tally) addDays(row state.HoursKey, amounts []state.DailyAmounts, first, end state.Day) {
	var it *item // A group that held nothing on those days gets none.
	sum := func(days []float64) (sum float64) {
		for _, amount := range days[min(int(first-row.First), len(days)):min(int(end-row.First), len(days))] {
			sum += amount
		}
		return sum
	}
	for _, daily := range amounts {
		held := sum(daily.Held)
		if held == 0 {
			continue
		}
		if it == nil {
			it = t.itemOf(first, row.HoursGroup)
		}
		it.add(daily.Resource, held, sum(daily.Lost))
	}
}

func (t *tally) addRunning(now state.Time) {
	isCounted := map[state.JobID]bool{} // A gang may have pieces in several clusters.
	for piece := range t.view.Pieces.All() {
		if isCounted[piece.Job] || t.isTooLong() {
			continue
		}
		isCounted[piece.Job] = true
		job := t.view.Jobs.Get(piece.Job)
		for group, held := range job.Holdings(job.Assignments()) {
			if t.selects(group) && !held.IsZero() {
				t.addHolding(group, held, job.Latest(), now)
			}
		}
	}
}

func (t *tally) addHolding(group state.HoursGroup, held resource.Vector, attempt *state.Attempt, now state.Time) {
	add := func(day state.Day, milliseconds float64) {
		it := t.itemOf(day, group)
		for r, amount := range held {
			it.add(t.view.Resources[r], float64(amount)*milliseconds, 0)
		}
	}
	var inAll float64
	for day, milliseconds := range t.view.DaysHeld(attempt, now) {
		switch {
		case day < t.first || day >= t.end:
		case t.byDay:
			add(day, milliseconds)
		default:
			inAll += milliseconds
		}
	}
	if inAll > 0 {
		add(t.first, inAll)
	}
}

// inHours converts a total to the units of a report.
func inHours(name string, amountMilliseconds float64) float64 {
	unit := 1.0
	if name == resource.CPU {
		unit = 1000
	} else if resource.InBytes(name) {
		unit = 1 << 30
	}
	return amountMilliseconds / (unit * float64(time.Hour/time.Millisecond))
}

func (q *query) message(k key, it item) *musterv1.ReportItem {
	message := &musterv1.ReportItem{Hours: make(map[string]float64, len(it))}
	for _, d := range q.dimensions {
		d.show(k, message)
	}
	for _, t := range it {
		message.Hours[t.resource] = inHours(t.resource, t.held)
		if t.lost == 0 {
			continue
		}
		if message.LostHours == nil {
			message.LostHours = map[string]float64{}
		}
		message.LostHours[t.resource] = inHours(t.resource, t.lost)
	}
	return message
}
