package replay

import (
	"cmp"
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/proto/logv1"
)

// Schedule is when and where each job of a trace ran.
type Schedule struct {
	fleet    *document.Fleet
	trace    *Trace
	attempts [][]attempt // of each of the trace's jobs
}

type attempt struct {
	start, end time.Duration
	placement  *logv1.Placement
}

func (s *Schedule) last(job int) *attempt { return &s.attempts[job][len(s.attempts[job])-1] }

func (s *Schedule) wait(job int) time.Duration {
	return s.attempts[job][0].start - s.trace.jobs[job].submit
}

func (s *Schedule) delay(job int) time.Duration {
	return s.last(job).end - s.trace.jobs[job].submit - s.trace.jobs[job].run
}

// amount returns how much of the trace's resource a list of the fleet's holds.
func (s *Schedule) amount(resources map[string]string) float64 {
	quantity := resource.MustParse(cmp.Or(resources[s.trace.resource], "0")) // the fleet was checked
	return quantity.AsApproximateFloat64()
}

func (s *Schedule) guarantees() map[string]float64 {
	guarantees := map[string]float64{}
	for _, doc := range s.fleet.Documents {
		guarantees[doc.GetQueue().GetName()] = s.amount(doc.GetQueue().GetGuarantee())
	}
	return guarantees
}

func clustersOf(p *logv1.Placement) (clusters []string) {
	for _, assignment := range p.GetSlots() {
		if !slices.Contains(clusters, assignment.GetCluster()) {
			clusters = append(clusters, assignment.GetCluster())
		}
	}
	return clusters
}

// WriteCSV writes a row for each pod of each attempt, with times in seconds from the first submission.
func (s *Schedule) WriteCSV(w io.Writer) error {
	out := csv.NewWriter(w)
	seconds := func(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', 3, 64) }
	_ = out.Write([]string{"job", "attempt", "cluster", "node", "start", "end"}) // Error has any error
	for i, attempts := range s.attempts {
		for _, a := range attempts {
			number := strconv.Itoa(int(a.placement.GetAttempt()))
			for _, pods := range a.placement.GetSlots() {
				row := []string{s.trace.jobs[i].id, number, pods.GetCluster(), pods.GetNode(), seconds(a.start), seconds(a.end)}
				for range pods.GetPods() {
					_ = out.Write(row)
				}
			}
		}
	}
	out.Flush()
	return out.Error()
}
