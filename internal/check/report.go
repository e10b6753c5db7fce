package check

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/muster-sched/muster/proto/musterv1"
)

// This file has what promise 2 says of reports. It knows no resource that is counted in bytes.

// A cell is one number of a report. The keys that the report is not by are empty.
type cell struct {
	day string
	Group
	resource string
}

func (at cell) String() string { return fmt.Sprintf("%s of %+v %s", at.resource, at.Group, at.day) }

// keys are those that a report is by.
type keys []string

func (by keys) cell(day time.Time, group Group, resource string) cell {
	ifBy := func(key, value string) string {
		if slices.Contains(by, key) {
			return value
		}
		return ""
	}
	at := cell{resource: resource, Group: Group{
		Queue: ifBy("queue", group.Queue), Owner: ifBy("owner", group.Owner), Cluster: ifBy("cluster", group.Cluster), Model: ifBy("model", group.Model),
	}}
	if slices.Contains(by, "day") && !day.IsZero() {
		at.day = day.UTC().Format(time.DateOnly)
	}
	return at
}

// sums holds thousandths of a resource times milliseconds.
type sums map[cell]float64

const sumsPerHour = 1000 * float64(time.Hour/time.Millisecond)

func (s sums) add(by keys, day time.Time, use Use, d time.Duration) {
	for resource, quantity := range use.Resources {
		s[by.cell(day, use.Group, resource)] += float64(thousandths(quantity)) * float64(d) / float64(time.Millisecond)
	}
}

// Report checks a broker's answer to a request for all days so far, by some keys. The broker must have applied the commands up to the
// last State, and have been asked so long after that.
func (c *Checker) Report(report *musterv1.Report, by []string, after time.Duration) {
	now := instant{c.last.Now.Add(after), c.last.Seen + after}
	held, lost, overAllDays := sums{}, sums{}, sums{}
	for _, item := range report.GetItems() {
		group := Group{Queue: item.GetQueue(), Owner: item.GetOwner(), Cluster: item.GetCluster(), Model: item.GetModel()}
		for resource, hours := range item.GetHours() {
			held[cell{item.GetDay(), group, resource}] += hours * sumsPerHour
			overAllDays[cell{"", group, resource}] += hours * sumsPerHour
		}
		for resource, hours := range item.GetLostHours() {
			lost[cell{item.GetDay(), group, resource}] += hours * sumsPerHour
		}
	}
	least, most := c.stays.byPods(by, now)
	c.within("hours are not the pods' own", overAllDays, least, most)
	wantHeld, wantLost := c.stays.byLog(by, now)
	c.within("hours are not those of the pieces", held, wantHeld, wantHeld)
	c.within("lost hours are not those of the preempted pieces", lost, wantLost, wantLost)
}

// within allows for the rounding of floating point, which is far less than a millisecond of the least amount.
func (c *Checker) within(complaint string, got, least, most sums) {
	const rounding = 0.01
	for _, cells := range []sums{got, least} {
		for at := range cells {
			if got[at] < least[at]-rounding || got[at] > most[at]+rounding {
				c.fail(2, "a report's %s: it has %.3f s of %v, and should have from %.3f to %.3f", complaint, got[at]/1e6, at, least[at]/1e6, most[at]/1e6)
			}
		}
	}
}

// counted returns the part of a stay that a report at some time counts, and whether there is one.
func (s Stays) counted(p *stay, now instant) (from, until instant, isCounted bool) {
	from, until = p.placed, now
	if from.seen < s.countedFrom.seen {
		from = s.countedFrom
	}
	if p.isGone {
		until = p.gone
	}
	return from, until, !s.countedFrom.now.IsZero() && from.seen <= until.seen
}

// byLog returns the exact sums, which count whole milliseconds of the federation's clock.
func (s Stays) byLog(by keys, now instant) (held, lost sums) {
	const day = 24 * time.Hour
	held, lost = sums{}, sums{}
	for _, stays := range s.byAttempt {
		for rank := range stays {
			p := &stays[rank]
			from, until, isCounted := s.counted(p, now)
			at, end := from.now.Round(time.Millisecond), until.now.Round(time.Millisecond)
			for ; isCounted && at.Before(end); at = at.Truncate(day).Add(day) {
				d := min(end.Sub(at), at.Truncate(day).Add(day).Sub(at))
				held.add(by, at, p.held, d)
				if p.isLost {
					lost.add(by, at, p.held, d)
				}
			}
		}
	}
	return held, lost
}

// Gap is how a pod's own time differs from what is counted of it. That is Ran + Starting + Stopping + Unused + Unknown - Outlasted,
// plus Drift.
type Gap struct {
	// Ran is by the pod's own word.
	Ran time.Duration
	// Starting is from its placement to its start, and Stopping from its end until the brokers learnt of that.
	Starting, Stopping time.Duration
	// Unused is the time of a pod that was placed, and never started.
	Unused time.Duration
	// Unknown is the time of a pod from a backup, after its last word in that.
	Unknown time.Duration
	// Outlasted is for how long it ran on after the brokers had given it up.
	Outlasted time.Duration
	// Drift is how much more the federation's clock has advanced than the steady one. Leaders' clocks differ and jump, and a command
	// bears the time at which it was proposed.
	Drift time.Duration
}

func (s Stays) gapOf(p *stay, now instant) (gap Gap) {
	from, until, isCounted := s.counted(p, now)
	if !isCounted {
		return gap
	}
	gap.Drift = until.now.Sub(from.now) - (until.seen - from.seen)
	started, ended := until.seen, until.seen
	if p.hasStarted {
		started, ended = max(p.started, from.seen), now.seen
	}
	if p.hasEnded {
		ended = max(p.ended, from.seen)
	}
	gap.Ran = ended - started
	if p.mayOutlast || p.isFromBackup {
		gap.Outlasted = max(0, ended-max(started, until.seen))
	}
	before, after := min(started, until.seen)-from.seen, max(0, until.seen-ended)
	switch {
	case !p.hasStarted:
		gap.Unused = before
	case p.isFromBackup:
		gap.Starting, gap.Unknown = before, after
	default:
		gap.Starting, gap.Stopping = before, after
	}
	return gap
}

// byPods returns the least and the most that the pods' own records allow, over all days. Each pod adds the time that it ran, under the
// keys that it gives, and widens the bounds by no more than its own Gap.
func (s Stays) byPods(by keys, now instant) (least, most sums) {
	least, most = sums{}, sums{}
	for _, stays := range s.byAttempt {
		for rank := range stays {
			p := &stays[rank]
			gap, use := s.gapOf(p, now), p.used
			if !p.hasStarted {
				use = p.held
			}
			if p.isRemodelled {
				use.Model = p.held.Model
			}
			slack := gap.Starting + gap.Stopping + gap.Unused + gap.Unknown
			least.add(by, time.Time{}, use, gap.Ran-gap.Outlasted+min(0, gap.Drift)-time.Millisecond)
			most.add(by, time.Time{}, use, gap.Ran+slack+max(0, gap.Drift)+time.Millisecond)
		}
	}
	return least, most
}

// GapIn adds up the Gaps until the last State, each times the pod's amount of a resource.
func (c *Checker) GapIn(resource string) (all Gap) {
	for _, stays := range c.stays.byAttempt {
		for rank := range stays {
			gap, amount := c.stays.gapOf(&stays[rank], c.last.instant()), float64(parse(stays[rank].held.Resources)[resource])/1000
			times := func(d time.Duration) time.Duration { return time.Duration(math.Round(float64(d) * amount)) }
			all.Ran += times(gap.Ran)
			all.Starting += times(gap.Starting)
			all.Stopping += times(gap.Stopping)
			all.Unused += times(gap.Unused)
			all.Unknown += times(gap.Unknown)
			all.Outlasted += times(gap.Outlasted)
			all.Drift += times(gap.Drift)
		}
	}
	return all
}
