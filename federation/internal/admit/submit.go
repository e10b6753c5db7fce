package admit

import (
	"cmp"

	"github.com/muster-sched/muster/federation/internal/reserve"
	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/federation/internal/work"
	"github.com/muster-sched/muster/internal/fault"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A Submission checks, resolves and records the documents of one Submit. Each must be recorded before the next is resolved, since
// a reservation may rest on a queue of the same file, and a job on both.
type Submission struct {
	Planning reserve.Options
	// Rechecking is charged with the work that Apply would have. It may be nil.
	Rechecking *work.Budget

	state *state.State
	cmd   *logv1.Command
	// planned counts the reservations that were given room.
	planned     int
	resolutions []*logv1.Resolution
}

// Record is the state.Rules for the Submit.
func (sub *Submission) Record(s *state.State, cmd *logv1.Command) ([]*musterv1.Applied, *musterv1.Refusal) {
	sub.state, sub.cmd = s, cmd
	docs := cmd.GetSubmit().GetDocuments()
	all := make([]logv1.Resolution, len(docs))
	applied, refusal := s.Submit(docs, func(i int, doc *musterv1.Document) (*musterv1.Applied, *musterv1.Refusal) {
		applied, refusal := sub.recordDocument(i, doc, &all[i])
		return applied, fault.First(refusal) // The log keeps one fault of a request.
	})
	if refusal != nil {
		return nil, refusal
	}

	var check *QuotaCheck
	for i, doc := range docs {
		resolution := &all[i]
		// A queue or a cluster is judged beside all that the file says.
		if queue := doc.GetQueue(); queue != nil {
			if check == nil {
				check = NewQuotaCheck(&s.View)
			}
			resolution.Warning = check.warningOnApply(s.Queues.Get(queue.GetName()))
		}
		if cluster := doc.GetCluster(); cluster != nil {
			resolution.Warning = cmp.Or(resolution.GetWarning(), allowanceWarning(&s.View, cluster))
		}
		applied[i].Warning = resolution.GetWarning()
		applied[i].Slot = resolution.GetSlot()
		if doc.GetReservation() != nil || resolution.GetWarning() != "" || resolution.GetOverlays() != nil {
			resolution.Document = int32(i)
			sub.resolutions = append(sub.resolutions, resolution)
		}
	}
	return applied, nil
}

// recordDocument checks and records document i, and fills in its resolution.
func (sub *Submission) recordDocument(i int, doc *musterv1.Document, resolution *logv1.Resolution) (*musterv1.Applied, *musterv1.Refusal) {
	if refusal := spec.Document(doc, sub.state.Level); refusal != nil {
		return nil, refusal
	}
	switch {
	case doc.GetQueue() != nil:
		return sub.state.RecordQueue(doc.GetQueue())
	case doc.GetCluster() != nil:
		return sub.recordCluster(doc.GetCluster(), resolution)
	case doc.GetReservation() != nil:
		return sub.recordReservation(doc.GetReservation(), resolution)
	}
	return sub.recordJob(i, doc.GetJob(), resolution)
}

func (sub *Submission) recordCluster(doc *musterv1.Cluster, resolution *logv1.Resolution) (*musterv1.Applied, *musterv1.Refusal) {
	const advice = "belongs in a fleet file only, since an agent reports its own; remove it, or give this file to `muster dev --fleet`"
	if len(doc.GetNodes()) > 0 {
		return nil, spec.Invalid("nodes", advice)
	}
	if doc.GetBackend() != "" {
		return nil, spec.Invalid("backend", advice)
	}
	resolution.Warning = droppedPolicyWarning(&sub.state.View, doc)
	return sub.state.RecordCluster(doc), nil
}

func (sub *Submission) recordJob(i int, doc *musterv1.Job, resolution *logv1.Resolution) (*musterv1.Applied, *musterv1.Refusal) {
	resolution.Overlays = spec.Overlays(doc)
	applied, refusal := sub.state.RecordJob(sub.cmd, i, doc, resolution.GetOverlays())
	if refusal != nil {
		return nil, refusal
	}
	resolution.Warning = jobWarning(&sub.state.View, doc, resolution.GetOverlays())
	if doc.GetReservation() != "" {
		job := sub.state.Job(sub.state.ParseID(applied.GetId()))
		resolution.Warning = cmp.Or(resolution.GetWarning(), bookingWarning(&sub.state.View, job))
	}
	return applied, nil
}
