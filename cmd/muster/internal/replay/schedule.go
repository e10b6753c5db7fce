package replay

import (
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/muster-sched/muster/federation"

	"github.com/muster-sched/muster/cmd/muster/internal/sheet"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/proto/logv1"
)

// Schedule is when and where each job of a trace ran.
type Schedule struct {
	// final is the state after the last job has ended.
	final    *federation.View
	fleet    *document.Fleet
	trace    *Trace
	attempts [][]attempt // of each of the trace's jobs
	// resource is the one that the scores and the report measure, and capacity is how much of it the fleet has.
	resource string
	capacity float64
}

type attempt struct {
	start, end time.Duration
	placement  *logv1.Placement
	// isOverdue means that the scheduler has stopped it for its time limit, as it may after the cost of a restart.
	isOverdue bool
}

func (s *Schedule) last(job int) *attempt { return &s.attempts[job][len(s.attempts[job])-1] }

func (s *Schedule) wait(job int) time.Duration {
	return s.attempts[job][0].start - s.trace.jobs[job].submit
}

func (s *Schedule) delay(job int) time.Duration {
	return s.last(job).end - s.trace.jobs[job].submit - s.trace.jobs[job].run
}

// hoursRun adds up a job's attempts, so it includes what restarts cost.
func (s *Schedule) hoursRun(job int) (hours float64) {
	for _, a := range s.attempts[job] {
		hours += (a.end - a.start).Hours()
	}
	return hours
}

// span returns the time from the first submission to the last end.
func (s *Schedule) span() (span time.Duration) {
	for i := range s.attempts {
		span = max(span, s.last(i).end)
	}
	return span
}

// Warnings say where the replay departs from the trace: the rows that were skipped or mended, and the queues that were made.
func (s *Schedule) Warnings() []string {
	known := map[string]bool{}
	for _, doc := range s.fleet.Documents {
		if queue := doc.GetQueue(); queue != nil {
			known[queue.GetName()] = true
		}
	}
	fleetHasQueues := len(known) > 0
	known[defaultQueue] = true
	var made []string
	for _, j := range s.trace.jobs {
		if !known[j.queue] {
			known[j.queue] = true
			made = append(made, j.queue)
		}
	}
	messages := s.trace.warnings.messages()
	if fleetHasQueues && made != nil {
		messages = append(messages, "the fleet lacks these queues, so they have no guarantee: "+someOf(made))
	}
	return messages
}

func (s *Schedule) guarantees() map[string]float64 {
	guarantees := map[string]float64{}
	for _, doc := range s.fleet.Documents {
		guarantees[doc.GetQueue().GetName()] = amountOf(doc.GetQueue().GetGuarantee()[s.resource])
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
		id := sheet.Text(s.trace.jobs[i].id)
		for _, a := range attempts {
			number := strconv.Itoa(int(a.placement.GetAttempt()))
			for _, pods := range a.placement.GetSlots() {
				row := []string{id, number, pods.GetCluster(), pods.GetNode(), seconds(a.start), seconds(a.end)}
				for range pods.GetPods() {
					_ = out.Write(row)
				}
			}
		}
	}
	out.Flush()
	return out.Error()
}
