package state

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/proto/logv1"
)

// The state adds up what pieces have held once they are gone. A report adds those that still hold room.
//
// The sums are amounts times whole milliseconds, in floating point. Such whole numbers are exact up to 2^53, which is 100,000 cores
// for one group and day, and any amount of memory that is asked for in MiB. Beyond that they round where an integer would overflow.

// Day counts days in UTC since the Unix epoch.
type Day int32

const (
	// KeptDays is how many days before the present one are kept: two years.
	KeptDays = 731
	// DaysPerRow is how many one row of the hours has. A row for each day would take several times the memory, most of it for keys.
	DaysPerRow = 32
	dayLength  = Time(24 * time.Hour)
)

// DayOf returns the day of a time.
func DayOf(t Time) Day { return Day(t / dayLength) }

// Start returns the midnight at which the day begins.
func (d Day) Start() Time { return Time(d) * dayLength }

// FirstInRow returns the first day of the rows that have this one.
func (d Day) FirstInRow() Day { return d - d%DaysPerRow }

// HoursGroup is all that the hours tell attempts apart by.
type HoursGroup struct{ Queue, Owner, Cluster, Model string }

// HoursKey names a row of the hours.
type HoursKey struct {
	First Day
	HoursGroup
}

func (a HoursKey) compare(b HoursKey) int {
	switch {
	case a.First != b.First:
		return cmp.Compare(a.First, b.First)
	case a.Queue != b.Queue:
		return cmp.Compare(a.Queue, b.Queue)
	}
	return cmp.Or(cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Model, b.Model))
}

// DailyAmounts has the sums of one resource for the days of a row, but for the zeros at the end. Lost is the part of Held whose
// attempts were preempted.
type DailyAmounts struct {
	Resource   string
	Held, Lost []float64
}

// Holdings returns what some assignments of a job hold, by group.
func (j *Job) Holdings(assignments []*Assignment) map[HoursGroup]resource.Vector {
	holdings := make(map[HoursGroup]resource.Vector, 1)
	for _, a := range assignments {
		set, group := &j.Shape.Sets[a.GetPodSet()], HoursGroup{Queue: j.Queue, Owner: j.Owner, Cluster: a.GetCluster()}
		if set.HasGPUs {
			group.Model = a.GetGpuModel()
		}
		held := holdings[group]
		held.Add(int(a.GetPods()), set.Request)
		holdings[group] = held
	}
	return holdings
}

// DaysHeld yields each day that is counted of an attempt's time until an end, with the milliseconds that fall on it.
func (v *View) DaysHeld(a *Attempt, end Time) iter.Seq2[Day, float64] {
	inMilliseconds := func(t Time) int64 { return time.Duration(t).Round(time.Millisecond).Milliseconds() }
	return func(yield func(Day, float64) bool) {
		start := max(a.Placed, v.CountedFrom, (DayOf(end) - KeptDays).Start())
		for day := DayOf(start); day.Start() < end; day++ {
			milliseconds := inMilliseconds(min(end, (day+1).Start())) - inMilliseconds(max(start, day.Start()))
			if milliseconds > 0 && !yield(day, float64(milliseconds)) {
				return
			}
		}
	}
}

// addHours counts the pieces that a change ends.
func (s *State) addHours(change Change) {
	attempt := change.After.Latest()
	wasPreempted := attempt.Outcome.GetReason() == logv1.Outcome_Preempted
	ended := map[string]bool{}
	for i, piece := range change.Before.Pieces() {
		ended[piece.Cluster] = change.Before.livePieceAt(i) != nil && change.After.livePieceAt(i) == nil
	}
	isElsewhere := func(a *Assignment) bool { return !ended[a.GetCluster()] }
	for group, held := range change.Before.Holdings(slices.DeleteFunc(slices.Clone(attempt.Assignments), isElsewhere)) {
		for day, milliseconds := range s.DaysHeld(attempt, s.Now) {
			row := s.Hours.at(HoursKey{day.FirstInRow(), group})
			*row = s.withDay(*row, int(day-day.FirstInRow()), held, milliseconds, wasPreempted)
		}
	}
}

// withDay returns a copy of a row that has more on one of its days.
func (v *View) withDay(row []DailyAmounts, day int, held resource.Vector, milliseconds float64, isLost bool) []DailyAmounts {
	row = slices.Clone(row)
	for r, amount := range held {
		if amount == 0 {
			continue
		}
		i := slices.IndexFunc(row, func(d DailyAmounts) bool { return d.Resource == v.Resources[r] })
		if i < 0 {
			i, row = len(row), append(row, DailyAmounts{Resource: v.Resources[r]})
		}
		more := float64(float64(amount) * milliseconds) // The conversion keeps a compiler from fusing this with the addition.
		row[i].Held = plusAt(row[i].Held, day, more)
		if isLost {
			row[i].Lost = plusAt(row[i].Lost, day, more)
		}
	}
	return row
}

func plusAt(sums []float64, i int, more float64) []float64 {
	next := make([]float64, max(len(sums), i+1))
	copy(next, sums)
	next[i] += more
	return next
}

// forgetOldDays drops the rows whose days are all too old to keep, and the past use of those who have held nothing since.
func (s *State) forgetOldDays() {
	oldest := DayOf(s.Now) - KeptDays
	for s.Hours.Len() > 0 && s.Hours.first().First < oldest.FirstInRow() {
		s.Hours.remove(s.Hours.first())
	}
	s.forgetPastUse(oldest.Start())
}

func (v *View) yieldHours(yield func(*logv1.Record) bool) bool {
	for key, row := range v.Hours.All() {
		record := &logv1.HoursRecord{FirstDay: int32(key.First), Queue: key.Queue, Owner: key.Owner, Cluster: key.Cluster, Model: key.Model}
		for _, d := range row {
			record.Resources = append(record.Resources, &logv1.DailyAmounts{Resource: d.Resource, Held: d.Held, Lost: d.Lost})
		}
		if !yield(&logv1.Record{Kind: &logv1.Record_Hours{Hours: record}}) {
			return false
		}
	}
	return true
}

func (s *State) restoreHours(r *logv1.HoursRecord) {
	row := make([]DailyAmounts, len(r.Resources))
	for i, d := range r.Resources {
		row[i] = DailyAmounts{Resource: d.Resource, Held: d.Held, Lost: d.Lost}
	}
	s.Hours.put(HoursKey{Day(r.FirstDay), HoursGroup{Queue: r.Queue, Owner: r.Owner, Cluster: r.Cluster, Model: r.Model}}, row)
}
