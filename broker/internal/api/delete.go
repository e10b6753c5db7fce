package api

import (
	"context"

	"github.com/muster-sched/muster/broker/internal/auth"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func (s *server) Delete(ctx context.Context, req *musterv1.DeleteRequest) (*musterv1.DeleteResponse, error) {
	view, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	target, jobs := new(logv1.Delete), (*musterv1.JobSelector)(nil)
	switch {
	case req.GetJob() != "":
		id, err := view.Find(auth.Caller(ctx), req.GetJob())
		if err != nil {
			return nil, err
		}
		target.Kind = &logv1.Delete_Job{Job: uint64(id)}
		jobs = &musterv1.JobSelector{Jobs: []string{view.Job(id).GetStatus().GetId()}}
	case req.GetQueue() != "":
		target.Kind = &logv1.Delete_Queue{Queue: req.GetQueue()}
		jobs = &musterv1.JobSelector{Queue: req.GetQueue()}
	case req.GetCluster() != "":
		target.Kind, target.Force = &logv1.Delete_Cluster{Cluster: req.GetCluster()}, req.GetForce()
	default:
		return nil, refuse(musterv1.Refusal_Invalid, "nothing is named; give a job, a queue or a cluster")
	}

	// Force cancels jobs only if they are all that stands in the way.
	err = s.delete(ctx, target)
	if req.GetForce() && jobs != nil && musterv1.AsRefusal(err).GetKind() == musterv1.Refusal_Conflict {
		if err = s.stop(ctx, jobs); err == nil {
			err = s.delete(ctx, target)
		}
	}
	return new(musterv1.DeleteResponse), err
}

func (s *server) delete(ctx context.Context, target *logv1.Delete) error {
	s.writing.RLock()
	defer s.writing.RUnlock()
	results, err := s.commit(ctx, &logv1.Command{Op: &logv1.Command_Delete{Delete: target}})
	if err != nil {
		return err
	}
	return results[0].Refusal
}

// stop cancels jobs and waits until their pods are gone, unless that is up to a silent cluster.
func (s *server) stop(ctx context.Context, selector *musterv1.JobSelector) error {
	since, jobs, err := s.cancel(ctx, selector)
	if err != nil {
		return err
	}
	var stuck error
	_, err = s.Replica.View.Await(ctx, func(view *federation.View) bool {
		for id := range view.Ended(since, jobs) {
			delete(jobs, id)
		}
		since, stuck = view, silenced(view, jobs)
		return len(jobs) == 0 || stuck != nil
	})
	if err != nil {
		return err
	}
	return stuck
}

func silenced(view *federation.View, jobs jobSet) error {
	for cluster, member := range view.Members() {
		if !member.Silent {
			continue
		}
		for _, piece := range view.Pieces(cluster).GetPut() {
			if jobs[federation.JobID(piece.GetJob())] {
				return refuse(musterv1.Refusal_Conflict, "job %q is cancelled, but has pods in cluster %s, which is silent; "+
					"bring its agent back, or run `muster delete cluster %[2]s --force`", piece.GetJobName(), cluster)
			}
		}
	}
	return nil
}
