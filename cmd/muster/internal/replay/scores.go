package replay

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Scores sum up a schedule, with times in seconds. docs/simulation.md defines them. One that is taken over no jobs is nil.
type Scores struct {
	Jobs            int      `json:"jobs"`
	MeanDelay       *float64 `json:"mean_delay_s"`
	P99Delay        *float64 `json:"p99_delay_s"`
	MaxDelay        float64  `json:"max_delay_s"`
	GangMeanDelay   *float64 `json:"gang_mean_delay_s"`
	BoundedSlowdown *float64 `json:"bounded_slowdown"`
	EntitledJobs    int      `json:"entitled_jobs"`
	EntitledP99Wait *float64 `json:"entitled_p99_wait_s"`
	Preemptions     int      `json:"preemptions"`
	SplitJobs       int      `json:"split_jobs"`
	GPUHours        float64  `json:"gpu_hours"`
	CPUHours        float64  `json:"cpu_hours"`
	// Utilisation is a fraction.
	Utilisation float64 `json:"utilisation"`
}

// Scores scores the schedule.
func (s *Schedule) Scores() Scores {
	const shortRun = 10 // seconds; the slowdown of a shorter job counts as if it had run this long
	var delays, gangDelays, slowdowns, entitledWaits []float64
	var split, restarts int
	var gpuHours, cpuHours, usedHours float64
	entitled := s.entitled()
	for i, attempts := range s.attempts {
		j := s.trace.jobs[i]
		delay := s.delay(i).Seconds()
		delays = append(delays, delay)
		slowdowns = append(slowdowns, max(1, (delay+j.run.Seconds())/max(j.run.Seconds(), shortRun)))
		if j.isGang() {
			gangDelays = append(gangDelays, delay)
		}
		if entitled[i] {
			entitledWaits = append(entitledWaits, s.wait(i).Seconds())
		}
		if slices.ContainsFunc(attempts, func(a attempt) bool { return len(clustersOf(a.placement)) > 1 }) {
			split++
		}
		restarts += len(attempts) - 1
		hours := s.hoursRun(i)
		gpuHours += hours * j.gpus()
		cpuHours += hours * j.demand(cpuResource)
		usedHours += hours * j.demand(s.resource)
	}
	var utilisation float64
	if availableHours := s.capacity * s.span().Hours(); availableHours > 0 {
		utilisation = usedHours / availableHours
	}
	return Scores{
		Jobs:            len(delays),
		MeanDelay:       mean(delays),
		P99Delay:        percentile(delays, 99),
		MaxDelay:        math.RoundToEven(slices.Max(delays)),
		GangMeanDelay:   mean(gangDelays),
		BoundedSlowdown: mean(slowdowns),
		EntitledJobs:    len(entitledWaits),
		EntitledP99Wait: percentile(entitledWaits, 99),
		Preemptions:     restarts,
		SplitJobs:       split,
		GPUHours:        rounded(gpuHours, 3),
		CPUHours:        rounded(cpuHours, 3),
		Utilisation:     rounded(utilisation, 4),
	}
}

// entitled says of each job whether its queue's unfinished work, itself included, fitted the guarantee when it came.
// Jobs that come at one instant count in the order of their ids as text.
func (s *Schedule) entitled() []bool {
	type event struct {
		at     time.Duration
		demand int64 // in thousandths, so that sums are exact
		job    int
	}
	jobs := s.trace.jobs
	events := make([]event, 0, 2*len(jobs))
	for i, j := range jobs {
		demand := int64(math.Round(1000 * j.demand(s.resource)))
		events = append(events, event{j.submit, demand, i}, event{s.last(i).end, -demand, i})
	}
	slices.SortFunc(events, func(a, b event) int {
		endsFirst := cmp.Compare(cmp.Compare(a.demand, 0), cmp.Compare(b.demand, 0))
		return cmp.Or(cmp.Compare(a.at, b.at), endsFirst, cmp.Compare(jobs[a.job].id, jobs[b.job].id))
	})
	guarantees := s.guarantees()
	unfinished := map[string]int64{} // by queue
	entitled := make([]bool, len(jobs))
	for _, e := range events {
		queue := jobs[e.job].queue
		unfinished[queue] += e.demand
		if e.demand > 0 {
			entitled[e.job] = float64(unfinished[queue]) <= math.Round(1000*guarantees[queue])
		}
	}
	return entitled
}

func mean(values []float64) *float64 {
	if len(values) == 0 {
		return nil
	}
	var sum float64
	for _, value := range values {
		sum += value
	}
	return tenths(sum / float64(len(values)))
}

func percentile(values []float64, percent int) *float64 {
	if len(values) == 0 {
		return nil
	}
	return tenths(slices.Sorted(slices.Values(values))[len(values)*percent/100])
}

func tenths(value float64) *float64 { return new(rounded(value, 1)) }

func rounded(value float64, decimals int) float64 {
	return math.Round(value*math.Pow10(decimals)) / math.Pow10(decimals)
}
