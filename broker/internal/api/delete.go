package api

import (
	"cmp"
	"context"
	"crypto/sha256"

	"github.com/muster-sched/muster/broker/internal/cause"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (s *server) Delete(ctx context.Context, req *musterv1.DeleteRequest) (*musterv1.DeleteResponse, error) {
	w := s.begin(ctx)
	isForAdmins := cmp.Or(req.GetQueue(), req.GetCluster(), req.GetBroker()) != ""
	if isForAdmins && !w.caller.IsAdmin() {
		return nil, cause.OnlyAdminDeletes.Err(nil)
	}
	var err error
	switch {
	case req.GetJob() != "":
		target := &logv1.Delete{Kind: &logv1.Delete_Job{Job: req.GetJob()}}
		err = w.deleteWithJobs(ctx, target, &musterv1.JobSelector{Jobs: []string{req.GetJob()}}, req.GetForce())
	case req.GetQueue() != "":
		target := &logv1.Delete{Kind: &logv1.Delete_Queue{Queue: req.GetQueue()}}
		err = w.deleteWithJobs(ctx, target, &musterv1.JobSelector{Queue: req.GetQueue()}, req.GetForce())
	case req.GetCluster() != "":
		err = w.delete(ctx, &logv1.Delete{Kind: &logv1.Delete_Cluster{Cluster: req.GetCluster()}, Force: req.GetForce()})
	case req.GetReservation() != "":
		err = w.delete(ctx, &logv1.Delete{Kind: &logv1.Delete_Reservation{Reservation: req.GetReservation()}})
	case req.GetBroker() != "":
		err = w.removeBroker(ctx, req.GetBroker())
	default:
		err = cause.NothingNamed.Err(nil)
	}
	return new(musterv1.DeleteResponse), err
}

func (w *write) delete(ctx context.Context, target *logv1.Delete) error {
	_, err := w.commit(ctx, &logv1.Command{Op: &logv1.Command_Delete{Delete: target}})
	return err
}

// deleteWithJobs deletes something that unfinished jobs may keep. With force it stops those, but only if they are all
// that stands in the way.
func (w *write) deleteWithJobs(ctx context.Context, target *logv1.Delete, jobs *musterv1.JobSelector, force bool) error {
	err := w.delete(ctx, target)
	isKept := musterv1.AsRefusal(err).GetKind() == musterv1.Refusal_Conflict
	if !force || !isKept {
		return err
	}
	if err := w.stop(ctx, jobs); err != nil {
		return err
	}
	return w.delete(ctx, target)
}

func (w *write) removeBroker(ctx context.Context, name string) error {
	w.seed = sha256.Sum256(append(w.seed[:], name...)) // the mark's content does not tell one broker from another
	return w.server.Roster.Remove(ctx, name, w.sign(&logv1.Command{Op: doNothing()}))
}

// stop cancels jobs, and waits until their pods are gone.
func (w *write) stop(ctx context.Context, selector *musterv1.JobSelector) error {
	cancelled, err := w.cancel(ctx, &logv1.Cancel{Selector: selector})
	if err != nil {
		return err
	}
	view := w.server.Replica.View.Get()
	var jobs []federation.JobID
	for _, job := range cancelled {
		if id, err := view.Find("", job.GetId()); err == nil {
			jobs = append(jobs, id)
		}
	}
	if w.caller.IsAdmin() {
		if err := w.server.giveUpPods(ctx, view, jobs); err != nil {
			return err
		}
	}
	return w.server.awaitStop(ctx, func(view *federation.View) (federation.JobID, bool) {
		// A cancelled job that has stopped has done so for good, and need not be looked at again.
		for len(jobs) > 0 && !isStopping(view, jobs[0]) {
			jobs = jobs[1:]
		}
		if len(jobs) == 0 {
			return 0, false
		}
		return jobs[0], true
	})
}

// giveUpPods takes for gone those pods of some jobs whose agents have been replaced.
//
// The commands are not signed. They depend on the state, and would shift the keys of a request that is sent again.
func (s *server) giveUpPods(ctx context.Context, view *federation.View, jobs []federation.JobID) error {
	var commands []*logv1.Command
	for _, id := range jobs {
		commands = append(commands, view.GiveUp(id)...)
	}
	_, err := s.Term.Commit(ctx, commands...)
	return replica.Status(err)
}
