package replay

import (
	"cmp"
	"encoding/csv"
	"io"
	"math"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/proto/logv1"
)

// Schedule is when and where each job of a trace ran.
type Schedule struct {
	fleet *document.Fleet
	trace *Trace
	runs  [][]run // the attempts of each of the trace's jobs
}

type run struct {
	start, end time.Duration
	placement  *logv1.Placement
}

func (s *Schedule) last(job int) *run { return &s.runs[job][len(s.runs[job])-1] }

func clustersOf(p *logv1.Placement) (clusters []string) {
	for _, slot := range p.GetSlots() {
		if !slices.Contains(clusters, slot.GetCluster()) {
			clusters = append(clusters, slot.GetCluster())
		}
	}
	return clusters
}

// WriteCSV writes a row for each pod of each attempt, with times in seconds from the first submission.
func (s *Schedule) WriteCSV(w io.Writer) error {
	out := csv.NewWriter(w)
	seconds := func(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', 3, 64) }
	_ = out.Write([]string{"job", "attempt", "cluster", "node", "start", "end"}) // Error has any error
	for i, runs := range s.runs {
		for _, r := range runs {
			for _, slot := range r.placement.GetSlots() {
				row := []string{s.trace.jobs[i].id, strconv.Itoa(int(r.placement.GetAttempt())), slot.GetCluster(), slot.GetNode(), seconds(r.start), seconds(r.end)}
				for range slot.GetPods() {
					_ = out.Write(row)
				}
			}
		}
	}
	out.Flush()
	return out.Error()
}

// Scores sum up a schedule, in seconds. docs/simulation.md defines them. One that is taken over no jobs is nil.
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
}

// Scores scores the schedule.
func (s *Schedule) Scores() Scores {
	const shortRun = 10 // seconds; the slowdown of a shorter job counts as if it had run this long
	var delays, gangDelays, slowdowns, entitledWaits []float64
	entitled, split, restarts := s.entitled(), 0, 0
	for i, runs := range s.runs {
		j := s.trace.jobs[i]
		delay := (s.last(i).end - j.submit - j.run).Seconds()
		delays, slowdowns = append(delays, delay), append(slowdowns, max(1, (delay+j.run.Seconds())/max(j.run.Seconds(), shortRun)))
		if j.pods > 1 {
			gangDelays = append(gangDelays, delay)
		}
		if entitled[i] {
			entitledWaits = append(entitledWaits, (runs[0].start - j.submit).Seconds())
		}
		if slices.ContainsFunc(runs, func(r run) bool { return len(clustersOf(r.placement)) > 1 }) {
			split++
		}
		restarts += len(runs) - 1
	}
	return Scores{
		Jobs: len(delays), MeanDelay: mean(delays), P99Delay: p99(delays), MaxDelay: math.RoundToEven(slices.Max(delays)), GangMeanDelay: mean(gangDelays),
		BoundedSlowdown: mean(slowdowns), EntitledJobs: len(entitledWaits), EntitledP99Wait: p99(entitledWaits), Preemptions: restarts, SplitJobs: split,
	}
}

// entitled says of each job whether its queue's unfinished work, itself included, fitted the guarantee when it came.
// Jobs that come at one instant count in the order of their ids as text.
func (s *Schedule) entitled() []bool {
	room := map[string]int64{}
	for _, doc := range s.fleet.Documents {
		if text, ok := doc.GetQueue().GetGuarantee()[s.trace.resource]; ok {
			guarantee := resource.MustParse(text) // the fleet was checked
			room[doc.GetQueue().GetName()] = int64(guarantee.AsApproximateFloat64())
		}
	}
	type event struct {
		at     time.Duration
		demand int64
		job    int
	}
	jobs := s.trace.jobs
	events := make([]event, 0, 2*len(jobs))
	for i, j := range jobs {
		demand := int64(j.pods) * int64(j.size)
		events = append(events, event{j.submit, demand, i}, event{s.last(i).end, -demand, i})
	}
	slices.SortFunc(events, func(a, b event) int {
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(cmp.Compare(a.demand, 0), cmp.Compare(b.demand, 0)), cmp.Compare(jobs[a.job].id, jobs[b.job].id))
	})
	entitled := make([]bool, len(jobs))
	for _, e := range events {
		if room[jobs[e.job].queue] -= e.demand; e.demand > 0 {
			entitled[e.job] = room[jobs[e.job].queue] >= 0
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

func p99(values []float64) *float64 {
	if len(values) == 0 {
		return nil
	}
	return tenths(slices.Sorted(slices.Values(values))[len(values)*99/100])
}

func tenths(value float64) *float64 { return new(math.Round(value*10) / 10) }
