package state

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// RecordJob queues the job of checked document i of a Submit, or updates the owner's job of that name.
func (s *State) RecordJob(cmd *logv1.Command, i int, doc *musterv1.Job, overlays []*logv1.Overlay) (*musterv1.Applied, *musterv1.Refusal) {
	owner, submit := cmd.GetOwner(), cmd.GetSubmit()
	if id, isAnothers := submit.GetOthersJobs()[int32(i)]; isAnothers {
		job, refusal := s.Find(owner, s.FormatID(JobID(id)))
		if refusal != nil {
			return nil, refusal
		}
		return s.updateJob(callerOf(cmd), job, doc)
	}
	old := s.JobNamed(owner, doc.GetName())
	replacesOld := old != nil && submit.GetRerun() && old.State.Finished()
	if old != nil && !replacesOld {
		return s.updateJob(callerOf(cmd), old, doc)
	}

	if refusal := s.CheckLeaf(doc.GetQueue(), "job"); refusal != nil {
		return nil, refusal
	}
	policy := s.PolicyOf(doc.GetQueue())
	gotDefaultLimit := doc.GetTimeLimit() == "" && policy.DefaultTimeLimit > 0
	doc = policy.WithDefaults(doc)
	if refusal := policy.check(callerOf(cmd), doc.GetQueue(), duration(doc.GetTimeLimit()), doc.GetPriority()); refusal != nil {
		return nil, refusal
	}
	booked, refusal := s.waitsForReservation(doc)
	if refusal != nil {
		return nil, refusal
	}
	dependencies, refusal := s.findDependencies(owner, doc)
	if refusal != nil {
		return nil, refusal
	}
	encoded := mustMarshal(doc)
	if refusal := s.checkRoomForJob(submit, owner, doc, len(encoded)-old.documentBytes()); refusal != nil {
		return nil, refusal
	}
	shape, refusal := s.shapeOf(doc, overlays)
	if refusal != nil {
		return nil, refusal
	}
	if refusal := s.takeWorkdir(callerOf(cmd), doc.GetWorkdir()); refusal != nil {
		return nil, refusal
	}

	if replacesOld {
		s.removeJob(old)
	}
	s.LastJob++
	job := &Job{ID: s.LastJob, Terms: s.termsOf(owner, doc, shape, booked), State: Pending, Submitted: s.Now, gotDefaultLimit: gotDefaultLimit}
	job.setSpec(doc, encoded)
	job.setArray(doc)
	s.addJob(job, dependencies)
	return s.applied(job, musterv1.Applied_Created), nil
}

// addJob records a new job or array. One that comes after a job which has ended in the wrong way is cancelled at once.
func (s *State) addJob(job *Job, dependencies map[Dependency]DependencyStatus) {
	for d, status := range dependencies {
		s.addDependency(job.Owner, d, status)
	}
	var lost cause.Args
	if dependencies != nil {
		s.awaitDependencies(job)
		lost = s.lostDependency(job.ID)
	}
	s.putJob(nil, job)
	if job.IsArray() {
		s.LastJob += JobID(job.Array.Count)
		s.putJob(nil, job.newTasks(job.ID+1, s.LastJob))
	}
	if lost != nil {
		s.cancelJob(job, cause.DependencyFailed.With(lost), false)
	}
}

// JobNamed returns an owner's job, or nil.
func (v *View) JobNamed(owner, name string) *Job { return v.Jobs.Get(v.Names.Get(Pair{owner, name})) }

func (v *View) applied(job *Job, change musterv1.Applied_Change) *musterv1.Applied {
	return &musterv1.Applied{Change: change, Name: job.Name, Id: v.FormatID(job.ID)}
}

// waitsForReservation reports whether a new job waits for the reservation that it names, as it does unless that has ended.
func (v *View) waitsForReservation(doc *musterv1.Job) (bool, *musterv1.Refusal) {
	name, stage := doc.GetReservation(), doc.GetStage()
	if name == "" {
		return false, nil
	}
	r := v.Reservations.Get(name)
	if r == nil {
		return false, cause.NoSuchReservation.Invalid("reservation", cause.Args{"reservation": name})
	}
	if r.Spec.GetQueue() != doc.GetQueue() {
		args := cause.Args{"reservation": name, "reservationQueue": r.Spec.GetQueue(), "queue": doc.GetQueue()}
		return false, cause.ReservationOfOtherQueue.Invalid("reservation", args)
	}
	isTheStage := func(s *musterv1.Stage) bool { return s.GetName() == stage }
	if stage != "" && !slices.ContainsFunc(r.Spec.GetStages(), isTheStage) {
		return false, cause.NoSuchStage.Invalid("stage", cause.Args{"reservation": name, "stage": stage})
	}
	return !r.HasEnded(v.Now), nil
}

// updateJob changes a job's priority, and refuses any other change.
func (s *State) updateJob(by caller, old *Job, doc *musterv1.Job) (*musterv1.Applied, *musterv1.Refusal) {
	stored := old.Spec()
	stored.Priority = doc.GetPriority()
	if doc.GetTimeLimit() == "" && old.gotDefaultLimit {
		stored.TimeLimit = ""
	}
	// The first release left these out of a batch/v1 Job, and the same file must still apply to the job that it made.
	for i, set := range stored.GetPodSets() {
		if len(set.OptionalLabels) == 0 && i < len(doc.GetPodSets()) {
			set.OptionalLabels = doc.GetPodSets()[i].GetOptionalLabels()
		}
	}
	if field := firstDifference(stored, doc); field != "" {
		code := cause.JobDiffers
		if old.State.Finished() {
			code = cause.FinishedJobDiffers
		}
		return nil, code.Conflict(field, cause.Args{"job": old.Name})
	}
	update := &logv1.JobUpdate{Priority: new(doc.GetPriority())}
	if refusal := s.checkPolicy(by, old, update); refusal != nil {
		return nil, refusal
	}
	_ = s.takeWorkdir(caller{owner: old.Owner}, old.Workdir) // It has that already, which need not wait for another job.
	if doc.GetPriority() == old.Priority {
		return s.applied(old, musterv1.Applied_Unchanged), nil
	}
	s.update(old, update)
	return s.applied(old, musterv1.Applied_Updated), nil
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
