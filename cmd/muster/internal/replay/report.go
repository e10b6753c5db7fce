package replay

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// These bound a report, whatever the trace holds.
const (
	maxRows = 100
	// The page has a colour for each band.
	maxBands = 10
	steps    = 240
)

const day = 24 * time.Hour

// The bins are the same in every report, so that two can be compared.
var binLimits = []time.Duration{0, time.Minute, 10 * time.Minute, time.Hour, 6 * time.Hour, day, 7 * day}

// Report is the numbers that a schedule's page is drawn from. Times are in seconds, and amounts are of Resource.
type Report struct {
	Scores   Scores
	Resource string
	Capacity float64
	// Span runs from the first submission to the last end, and is at least a second.
	Span   float64
	Use    []Band
	Waits  []Waits
	Delays []Bin
}

// Band is a queue's mean use in each of the equal steps of the span.
type Band struct {
	Queue string
	Use   [steps]float64
}

// Waits sum up how long a queue's jobs waited for their first start. MeanDelay also counts what preemptions cost them.
type Waits struct {
	Queue                          string
	Guarantee, Hours               float64
	Jobs, Preemptions              int
	Mean, P50, P99, Max, MeanDelay float64
}

// Bin counts the jobs whose delay is above Over and at most UpTo. The first has no lower limit, and the last no upper.
type Bin struct {
	Over, UpTo float64
	Jobs       int
}

// A group is the jobs of one queue, or of all those that are left over.
type group struct {
	name            string
	guarantee, work float64
	jobs            []int
}

// Report sums up the schedule.
func (s *Schedule) Report() *Report {
	r := &Report{Scores: s.Scores(), Resource: s.resource, Capacity: s.capacity, Span: max(1, s.span().Seconds()), Delays: s.bins()}
	queues := s.byQueue()
	for _, g := range atMost(maxBands, queues) {
		r.Use = append(r.Use, s.band(g, r.Span/steps))
	}
	for _, g := range atMost(maxRows, queues) {
		r.Waits = append(r.Waits, s.waits(g))
	}
	return r
}

// HoursName is what people call the hours of the report's resource.
func (r *Report) HoursName() string {
	if r.Resource == cpuResource {
		return "CPU-hours"
	}
	return "GPU-hours"
}

// byQueue puts the queues that ask for most work first. That follows from the trace alone, so a queue keeps its row and
// its colour when the fleet changes.
func (s *Schedule) byQueue() []group {
	guarantees := s.guarantees()
	groups := map[string]group{}
	for i, j := range s.trace.jobs {
		g := groups[j.queue]
		g.name = j.queue
		g.guarantee = guarantees[j.queue]
		g.work += j.demand(s.resource) * j.run.Seconds()
		g.jobs = append(g.jobs, i)
		groups[j.queue] = g
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b group) int {
		return cmp.Or(cmp.Compare(b.work, a.work), cmp.Compare(a.name, b.name))
	})
}

// atMost merges the last groups, if there are more than n.
func atMost(n int, groups []group) []group {
	if len(groups) <= n {
		return groups
	}
	rest := group{name: fmt.Sprintf("%d other queues", len(groups)-n+1)}
	for _, g := range groups[n-1:] {
		rest.guarantee += g.guarantee
		rest.jobs = append(rest.jobs, g.jobs...)
	}
	return append(slices.Clone(groups[:n-1]), rest)
}

func (s *Schedule) band(g group, stepSeconds float64) Band {
	b := Band{Queue: g.name}
	for _, i := range g.jobs {
		demand := s.trace.jobs[i].demand(s.resource)
		for _, a := range s.attempts[i] {
			from := a.start.Seconds() / stepSeconds
			to := min(a.end.Seconds()/stepSeconds, steps)
			for step := int(from); float64(step) < to; step++ {
				covered := min(to, float64(step+1)) - max(from, float64(step))
				b.Use[step] += demand * covered
			}
		}
	}
	return b
}

func (s *Schedule) waits(g group) Waits {
	var waits, delays []float64
	var hours float64
	restarts := 0
	for _, i := range g.jobs {
		waits = append(waits, s.wait(i).Seconds())
		delays = append(delays, s.delay(i).Seconds())
		restarts += len(s.attempts[i]) - 1
		hours += s.hoursRun(i) * s.trace.jobs[i].demand(s.resource)
	}
	return Waits{
		Queue: g.name, Guarantee: g.guarantee, Hours: *tenths(hours), Jobs: len(g.jobs), Preemptions: restarts,
		Mean: *mean(waits), P50: *percentile(waits, 50), P99: *percentile(waits, 99), Max: *tenths(slices.Max(waits)),
		MeanDelay: *mean(delays),
	}
}

func (s *Schedule) bins() []Bin {
	bins := make([]Bin, len(binLimits)+1)
	for i, limit := range binLimits {
		bins[i].UpTo = limit.Seconds()
		bins[i+1].Over = limit.Seconds()
	}
	for i := range s.attempts {
		bin, _ := slices.BinarySearch(binLimits, s.delay(i))
		bins[bin].Jobs++
	}
	return bins
}
