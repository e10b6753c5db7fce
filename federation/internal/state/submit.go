package state

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (s *State) submit(by caller, cmd *logv1.Submit) ([]*musterv1.Applied, *musterv1.Refusal) {
	applied := make([]*musterv1.Applied, len(cmd.GetDocuments()))
	change := func() *musterv1.Refusal {
		edits, summed := s.QueueEdits, s.QueueEdits
		for i, doc := range cmd.GetDocuments() {
			if doc.GetReservation() != nil && summed != s.QueueEdits {
				s.sumGuarantees()
				summed = s.QueueEdits
			}
			var refusal *musterv1.Refusal
			if applied[i], refusal = s.applyDocument(by, cmd, doc); refusal != nil {
				refusal.Document = int32(i)
				return refusal
			}
		}
		if edits != s.QueueEdits {
			s.shakeAll()
		}
		// Guarantees are checked last, so that one file can move them about in any order.
		return s.checkGuarantees(cmd.GetDocuments(), applied)
	}
	var refusal *musterv1.Refusal
	if len(applied) == 1 && cmd.GetDocuments()[0].GetJob() != nil {
		refusal = change() // applyJob refuses before it writes
	} else {
		refusal = s.atomically(change)
	}
	if refusal != nil {
		return nil, refusal
	}
	return applied, nil
}

func (s *State) applyDocument(by caller, cmd *logv1.Submit, doc *musterv1.Document) (*musterv1.Applied, *musterv1.Refusal) {
	if refusal := spec.Document(doc); refusal != nil {
		return nil, refusal
	}
	switch {
	case doc.GetQueue() != nil:
		return s.applyQueue(doc.GetQueue())
	case doc.GetCluster() != nil:
		return s.applyCluster(doc.GetCluster())
	case doc.GetReservation() != nil:
		return s.applyReservation(by, cmd.GetRerun(), doc.GetReservation())
	}
	job, change, refusal := s.applyJob(by.owner, cmd, doc.GetJob())
	if refusal != nil {
		return nil, refusal
	}
	applied := s.applied(job, change)
	applied.Warning = cmp.Or(spec.Warning(doc.GetJob()), s.outgrowsBooking(job))
	return applied, nil
}

func (v *View) applied(job *Job, change musterv1.Applied_Change) *musterv1.Applied {
	return &musterv1.Applied{Change: change, Name: job.Name, Id: v.FormatID(job.ID)}
}

func (s *State) applyJob(owner string, cmd *logv1.Submit, doc *musterv1.Job) (*Job, musterv1.Applied_Change, *musterv1.Refusal) {
	old := s.Jobs.Get(s.Names.Get(Pair{owner, doc.GetName()}))
	if old != nil && (!cmd.GetRerun() || !old.State.Finished()) {
		return s.updateJob(old, doc)
	}
	job := &Job{ID: s.LastJob + 1, State: Pending, Submitted: s.Now}
	booked, refusal := s.binds(doc)
	if refusal = cmp.Or(s.needsLeaf(doc.GetQueue(), "jobs"), refusal); refusal == nil {
		refusal = s.checkBacklog(cmd, owner, doc.GetQueue())
	}
	if refusal == nil {
		refusal = s.setTerms(job, owner, doc, booked)
	}
	if refusal != nil {
		return nil, 0, refusal
	}
	if old != nil {
		s.putJob(old, nil)
	}
	job.setSpec(doc, mustMarshal(doc))
	s.LastJob++
	s.putJob(nil, job)
	return job, musterv1.Applied_Created, nil
}

func (v *View) needsLeaf(name, things string) *musterv1.Refusal {
	switch queue := v.Queues.Get(name); {
	case queue == nil:
		return invalid("queue", "there is no queue %q; apply it first, or pick one from `muster get queues`", name)
	case queue.Children > 0:
		return invalid("queue", "%q has queues below it, and %s go to leaves; name one of those", name, things)
	}
	return nil
}

func (s *State) updateJob(old *Job, doc *musterv1.Job) (*Job, musterv1.Applied_Change, *musterv1.Refusal) {
	stored := old.Spec()
	stored.Priority = doc.GetPriority()
	if field := firstDifference(stored, doc); field != "" {
		advice := "give the new job another name, or cancel this one and apply with --rerun"
		if old.State.Finished() {
			advice = "it has finished, so apply with --rerun to replace it"
		}
		return nil, 0, conflict(field, "differs from that of the job %q that exists, and only priority may change; %s", old.Name, advice)
	}
	if doc.GetPriority() == old.Priority {
		return old, musterv1.Applied_Unchanged, nil
	}
	job := old.edit()
	job.setSpec(doc, mustMarshal(doc))
	s.putJob(old, job)
	return job, musterv1.Applied_Updated, nil
}

func firstDifference(a, b proto.Message) string {
	fields := a.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); !a.ProtoReflect().Get(field).Equal(b.ProtoReflect().Get(field)) {
			return field.JSONName()
		}
	}
	return ""
}

// mustMarshal is for messages that were themselves decoded or checked, so that failure is a broken invariant.
func mustMarshal(m proto.Message) []byte {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	if err != nil {
		panic(fmt.Sprintf("state: cannot encode %T: %v", m, err))
	}
	return data
}

// mustUnmarshal is for what mustMarshal made.
func mustUnmarshal[M proto.Message](data []byte, m M) M {
	if err := proto.Unmarshal(data, m); err != nil {
		panic(fmt.Sprintf("state: cannot decode %T: %v", m, err))
	}
	return m
}
