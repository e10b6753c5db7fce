package api

import (
	"context"
	"crypto/sha256"
	"iter"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (s *server) Delete(ctx context.Context, req *musterv1.DeleteRequest) (*musterv1.DeleteResponse, error) {
	target, jobs := new(logv1.Delete), (*musterv1.JobSelector)(nil)
	switch {
	case req.GetQueue()+req.GetCluster()+req.GetBroker() != "" && !auth.From(ctx).IsAdmin():
		return nil, forbid("", "only an admin may delete queues, clusters and brokers")
	case req.GetJob() != "":
		target.Kind, jobs = &logv1.Delete_Job{Job: req.GetJob()}, &musterv1.JobSelector{Jobs: []string{req.GetJob()}}
	case req.GetQueue() != "":
		target.Kind, jobs = &logv1.Delete_Queue{Queue: req.GetQueue()}, &musterv1.JobSelector{Queue: req.GetQueue()}
	case req.GetCluster() != "":
		target.Kind, target.Force = &logv1.Delete_Cluster{Cluster: req.GetCluster()}, req.GetForce()
	case req.GetReservation() != "":
		target.Kind = &logv1.Delete_Reservation{Reservation: req.GetReservation()}
	case req.GetBroker() != "":
		return new(musterv1.DeleteResponse), s.begin(ctx).removeBroker(ctx, req.GetBroker())
	default:
		return nil, refuse(musterv1.Refusal_Invalid, "nothing is named; give a job, a queue, a cluster, a reservation or a broker")
	}

	// Force cancels jobs only if they are all that stands in the way.
	w := s.begin(ctx)
	_, err := w.commit(ctx, &logv1.Command{Op: &logv1.Command_Delete{Delete: target}})
	if req.GetForce() && jobs != nil && musterv1.AsRefusal(err).GetKind() == musterv1.Refusal_Conflict {
		if err = w.stop(ctx, jobs); err == nil {
			_, err = w.commit(ctx, &logv1.Command{Op: &logv1.Command_Delete{Delete: target}})
		}
	}
	return new(musterv1.DeleteResponse), err
}

func (w *write) removeBroker(ctx context.Context, name string) error {
	w.seed = sha256.Sum256(append(w.seed[:], name...)) // the mark's content does not tell one broker from another
	return w.server.Roster.Remove(ctx, name, w.sign(&logv1.Command{Op: doNothing()}))
}

// stop cancels jobs, and waits until their pods are gone. It gives up those of agents that have been replaced.
func (w *write) stop(ctx context.Context, selector *musterv1.JobSelector) error {
	cancelled, err := w.cancel(ctx, selector)
	if err != nil {
		return err
	}
	// These are not signed: they depend on the state, and would shift the keys of a request that is sent again.
	var giveUp []*logv1.Command
	view := w.server.Replica.View.Get()
	for _, job := range cancelled {
		if id, err := view.Find("", job.GetId()); err == nil && w.caller.IsAdmin() {
			giveUp = append(giveUp, view.GiveUp(id)...)
		}
	}
	if _, err := w.server.Term.Commit(ctx, giveUp...); err != nil {
		return replica.Status(err)
	}
	return w.server.awaitStop(ctx, func(view *federation.View) iter.Seq[federation.JobID] {
		return func(yield func(federation.JobID) bool) {
			for ; len(cancelled) > 0; cancelled = cancelled[1:] { // one that is passed has stopped for good
				if id, err := view.Find("", cancelled[0].GetId()); err == nil && !yield(id) {
					return
				}
			}
		}
	})
}
