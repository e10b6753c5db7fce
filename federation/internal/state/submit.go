package state

import (
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A DocumentStep records document i of a Submit, by one of RecordQueue, RecordCluster, RecordReservation and RecordJob.
type DocumentStep func(i int, doc *musterv1.Document) (*musterv1.Applied, *musterv1.Refusal)

// Submit takes each document through a step, and keeps all of them or none.
func (s *State) Submit(docs []*musterv1.Document, step DocumentStep) ([]*musterv1.Applied, *musterv1.Refusal) {
	applied := make([]*musterv1.Applied, len(docs))
	change := func() *musterv1.Refusal { return s.submitEach(docs, step, applied) }
	var refusal *musterv1.Refusal
	if len(docs) == 1 && docs[0].GetJob() != nil {
		refusal = change() // RecordJob refuses before it writes, so there is nothing to undo.
	} else {
		refusal = s.atomically(change)
	}
	if refusal != nil {
		return nil, refusal
	}
	return applied, nil
}

func (s *State) submitEach(docs []*musterv1.Document, step DocumentStep, applied []*musterv1.Applied) *musterv1.Refusal {
	if refusal := s.defineForQueues(docs); refusal != nil {
		return refusal
	}
	hasQueues, sumsAreStale := false, false
	for i, doc := range docs {
		if doc.GetReservation() != nil && sumsAreStale {
			s.sumGuarantees()
			sumsAreStale = false
		}
		var refusal *musterv1.Refusal
		if applied[i], refusal = step(i, doc); refusal != nil {
			refusal.Document = int32(i)
			return refusal
		}
		if doc.GetQueue() != nil {
			hasQueues, sumsAreStale = true, true
		}
	}
	if !hasQueues {
		return nil
	}
	s.reviewAllClusters()
	// Guarantees are checked last, so that one file can move them about in any order.
	return s.checkGuarantees(docs)
}

// submitResolved records the documents of a Submit as the leader has resolved them.
func (s *State) submitResolved(cmd *logv1.Command) ([]*musterv1.Applied, *musterv1.Refusal) {
	resolutions := cmd.GetSubmit().GetResolutions()
	return s.Submit(cmd.GetSubmit().GetDocuments(), func(i int, _ *musterv1.Document) (*musterv1.Applied, *musterv1.Refusal) {
		var resolution *logv1.Resolution
		if len(resolutions) > 0 && int(resolutions[0].GetDocument()) == i {
			resolution, resolutions = resolutions[0], resolutions[1:]
		}
		applied, refusal := s.recordResolved(cmd, i, resolution)
		if refusal != nil {
			return nil, refusal
		}
		applied.Warning = resolution.GetWarning()
		applied.Slot = resolution.GetSlot()
		return applied, nil
	})
}

func (s *State) recordResolved(cmd *logv1.Command, i int, r *logv1.Resolution) (*musterv1.Applied, *musterv1.Refusal) {
	switch kind := cmd.GetSubmit().GetDocuments()[i].GetKind().(type) {
	case *musterv1.Document_Queue:
		return s.RecordQueue(kind.Queue)
	case *musterv1.Document_Cluster:
		return s.RecordCluster(kind.Cluster), nil
	case *musterv1.Document_Reservation:
		return s.recordPlanned(cmd, kind.Reservation, r)
	case *musterv1.Document_Job:
		return s.RecordJob(cmd, i, kind.Job, r.GetOverlays())
	}
	return nil, cause.UnknownCommand.Invalid("kind", nil)
}

// changeFrom says what a document does to the one that is stored.
func changeFrom(stored, doc proto.Message) musterv1.Applied_Change {
	if proto.Equal(stored, doc) {
		return musterv1.Applied_Unchanged
	}
	return musterv1.Applied_Updated
}
