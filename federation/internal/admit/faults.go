package admit

import (
	"strings"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/federation/internal/reserve"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/internal/fault"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Faults returns all that is wrong with the documents of a Submit, or nil. It records them on a fork as Admit does, but goes
// on past one that is refused.
func (r *Request) Faults(cmd *logv1.Command) *musterv1.Refusal {
	search := faultSearch{
		Submission:   Submission{Planning: reserve.Options{Budget: r.planning}, Rechecking: r.rechecking},
		queues:       map[string]bool{},
		reservations: map[string]bool{},
		jobs:         map[string]bool{},
	}
	fork := r.view.Fork()
	trial := r.envelope(cmd)
	trial.Request, trial.Op = nil, cmd.GetOp()
	_, _ = fork.Apply(trial, search.rules) // The search has its faults.
	return search.faults.Refusal()
}

type faultSearch struct {
	Submission
	faults fault.List
	// These name those whose documents were refused. That they are missing is no further fault.
	queues, reservations, jobs map[string]bool
}

// stop returns a refusal that ends the Submit, and leaves no receipt.
func stop() *musterv1.Refusal { return cause.Outdated.Conflict("", nil) }

func (f *faultSearch) rules(s *state.State, cmd *logv1.Command) ([]*musterv1.Applied, *musterv1.Refusal) {
	f.state, f.cmd = s, cmd
	docs := cmd.GetSubmit().GetDocuments()
	_, refusal := s.Submit(docs, func(i int, doc *musterv1.Document) (*musterv1.Applied, *musterv1.Refusal) {
		isPastLimit := f.try(i, doc)
		// After the last document, Submit adds up the guarantees, for which it needs every queue.
		lacksQueues := i == len(docs)-1 && len(f.queues) > 0
		if isPastLimit || lacksQueues || f.faults.IsFull() {
			return nil, stop()
		}
		return nil, nil
	})
	if !cause.Outdated.Is(refusal.GetCause()) {
		f.faults.Add(cause.Worded(refusal))
	}
	return nil, stop()
}

// try records a document or notes its faults. It reports whether the request is past a limit, as it then stays.
func (f *faultSearch) try(i int, doc *musterv1.Document) (isPastLimit bool) {
	_, refusal := f.recordDocument(i, doc, new(logv1.Resolution))
	if refusal == nil {
		return false
	}
	for _, found := range append(fault.Each(refusal), f.checkQueue(doc)) {
		if found != nil && !f.follows(found) {
			found.Document = int32(i)
			f.faults.Add(cause.Worded(found))
		}
	}
	if queue := doc.GetQueue(); queue != nil {
		f.queues[queue.GetName()] = true
	}
	if reservation := doc.GetReservation(); reservation != nil {
		f.reservations[reservation.GetName()] = true
	}
	if job := doc.GetJob(); job != nil {
		f.jobs[job.GetName()] = true
	}
	return refusal.GetKind() == musterv1.Refusal_Exhausted
}

// checkQueue is for a document whose own faults have kept it from being recorded.
func (f *faultSearch) checkQueue(doc *musterv1.Document) *musterv1.Refusal {
	if job := doc.GetJob(); job != nil {
		return f.state.CheckLeaf(job.GetQueue(), "job")
	}
	if reservation := doc.GetReservation(); reservation != nil {
		return f.state.CheckLeaf(reservation.GetQueue(), "reservation")
	}
	return nil
}

// follows reports whether a fault only follows from that of an earlier document.
func (f *faultSearch) follows(found *musterv1.Refusal) bool {
	why := found.GetCause()
	if cause.NoSuchWorkdir.Is(why) {
		return true // That of a plan is never stored. For an apply, it is named once it is the first fault.
	}
	if cause.NoSuchDependency.Is(why) {
		job, _, _ := strings.Cut(why.GetArgs()["job"], ":")
		return f.jobs[job]
	}
	namesReservation := cause.NoSuchReservation.Is(why) || cause.NoSuchStage.Is(why)
	return cause.NoSuchQueue.Is(why) && f.queues[why.GetArgs()["queue"]] || namesReservation && f.reservations[why.GetArgs()["reservation"]]
}
