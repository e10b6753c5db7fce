package api

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/batch"
	"github.com/muster-sched/muster/internal/fault"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/internal/workdir"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// submits returns the commands of a request.
func (w *write) submits(req *musterv1.ApplyRequest) (commands []*logv1.Command, _ error) {
	docs := req.GetDocuments()
	if len(docs) > w.server.Limits.Documents {
		return nil, cause.TooManyDocuments.Err(cause.Args{"documents": len(docs), "limit": w.server.Limits.Documents})
	}
	others := w.othersJobs(req)
	if err := w.check(docs, others); err != nil {
		return nil, err
	}
	if req.GetRerun() {
		if refusal := checkOrder(docs); refusal != nil {
			return nil, refusal
		}
	}
	w.matchStoredSelectors(req, others)
	if err := w.fitToLevel(docs); err != nil {
		return nil, err
	}
	for part := range batch.Messages(docs) {
		submit := &logv1.Submit{
			Rerun:        req.GetRerun(),
			Documents:    part,
			MaxOwnerJobs: int64(w.server.Limits.OwnerJobs),
			MaxQueueJobs: int64(w.server.Limits.QueueJobs),
		}
		if w.server.Replica.View.Get().Level() >= level.OwnerLimits {
			submit.MaxOwnerMib = int64(w.server.Limits.OwnerMiB)
			submit.MaxOwnerReservations = int64(w.server.Limits.OwnerReservations)
		}
		for i, doc := range part {
			if id, isAnothers := others[doc]; isAnothers {
				if submit.OthersJobs == nil {
					submit.OthersJobs = map[int32]uint64{}
				}
				submit.OthersJobs[int32(i)] = uint64(id)
			}
		}
		command := w.sign(&logv1.Command{Op: &logv1.Command_Submit{Submit: submit}})
		if err := w.server.Roster.Allow(command); err != nil {
			return nil, err
		}
		commands = append(commands, command)
	}
	return commands, nil
}

// check keeps bad documents out of the log, and names the jobs that have no name.
func (w *write) check(docs []*musterv1.Document, others map[*musterv1.Document]federation.JobID) error {
	name := "job-" + hex.EncodeToString(w.seed[:7])
	type identity struct {
		job, queue, cluster, reservation string
		othersJob                        federation.JobID
	}
	seen := make(map[identity]int, len(docs))
	var faults fault.List
	for i, doc := range docs {
		if job := doc.GetJob(); job != nil && job.GetName() == "" {
			job.Name = name
			if len(docs) > 1 {
				job.Name += "-" + strconv.Itoa(i+1)
			}
		}
		id := identity{doc.GetJob().GetName(), doc.GetQueue().GetName(), doc.GetCluster().GetName(), doc.GetReservation().GetName(), others[doc]}
		w.fillInQueue(doc)
		err := federation.Check(doc)
		if earlier, twice := seen[id]; twice && err == nil && !proto.Equal(doc, docs[earlier]) {
			err = cause.NameTwice.Err(cause.Args{"other": earlier + 1})
		}
		if folder := doc.GetJob().GetWorkdir(); err == nil && folder != "" && !workdir.IsID(folder) {
			err = cause.WorkdirIsPath.Err(cause.Args{"workdir": folder})
		}
		seen[id] = i
		faults.Add(shift(err, i))
		faults.Add(shift(mayApply(w.caller, doc), i))
		if faults.IsFull() {
			break
		}
	}
	if faults.IsEmpty() {
		return nil
	}
	return faults.Refusal()
}

// fitToLevel is for what the level's table of fields does not cover. It refuses overlays that have options, and drops labels
// that are optional, until the level has risen.
func (w *write) fitToLevel(docs []*musterv1.Document) error {
	if w.server.Replica.View.Get().Level() >= level.PodOptions {
		return nil
	}
	for _, doc := range docs {
		for _, set := range doc.GetJob().GetPodSets() {
			set.OptionalLabels = nil
			if set.Kubernetes != nil && podspec.OverlayOf(set).HasOptions() {
				return w.server.Roster.Meets(level.For("what the pod set's `kubernetes` asks for", level.PodOptions))
			}
		}
	}
	return nil
}

// othersJobs returns the jobs of other owners for which an admin's documents stand, as those that `muster get` prints do. That takes
// a status whose id and owner agree with a job of the document's name. A finished job that is to be rerun becomes the admin's own.
func (w *write) othersJobs(req *musterv1.ApplyRequest) map[*musterv1.Document]federation.JobID {
	view := w.server.Replica.View.Get()
	if !w.caller.IsAdmin() || view.Level() < level.JobChanges {
		return nil
	}
	jobs := map[*musterv1.Document]federation.JobID{}
	for _, doc := range req.GetDocuments() {
		stated := doc.GetJob().GetStatus()
		if stated.GetId() == "" || stated.GetOwner() == w.caller.GetName() {
			continue
		}
		id, _ := view.Find(stated.GetOwner(), doc.GetJob().GetName()) // or 0, which no job has
		if status := view.Job(id).GetStatus(); status.GetId() == stated.GetId() && status.GetOwner() == stated.GetOwner() {
			if isRerun := req.GetRerun() && status.GetState().Finished(); !isRerun {
				jobs[doc] = id
			}
		}
	}
	return jobs
}

// fillInQueue gives a document that names no queue the only one that the caller may use.
func (w *write) fillInQueue(doc *musterv1.Document) {
	queues := w.caller.GetQueues()
	if len(queues) != 1 {
		return
	}
	if job := doc.GetJob(); job != nil && job.GetQueue() == "" {
		job.Queue = queues[0]
	}
	if reservation := doc.GetReservation(); reservation != nil && reservation.GetQueue() == "" {
		reservation.Queue = queues[0]
	}
}

// checkOrder refuses a job that comes after one which the same file replaces later. It would go by the result of the old one.
func checkOrder(docs []*musterv1.Document) *musterv1.Refusal {
	first := map[string]int{} // by the job's name
	for i, doc := range docs {
		if _, isListed := first[doc.GetJob().GetName()]; !isListed {
			first[doc.GetJob().GetName()] = i
		}
	}
	for i, doc := range docs {
		job := doc.GetJob()
		for kind, refs := range [][]string{job.GetAfter(), job.GetAfterAny(), job.GetAfterFailure()} {
			for k, ref := range refs {
				if name, _, _ := strings.Cut(ref, ":"); first[name] > i {
					refusal := shift(cause.DependencyIsLater.Err(cause.Args{"job": name, "other": first[name] + 1}), i)
					refusal.Field = fmt.Sprintf("%s[%d]", []string{"after", "afterAny", "afterFailure"}[kind], k)
					return refusal
				}
			}
		}
	}
	return nil
}
