package federation

import (
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/busv1"
)

// Pieces returns the whole set of pieces that should be in a cluster.
func (v *View) Pieces(cluster string) *busv1.Update {
	update := new(busv1.Update)
	for job := range v.v.JobsIn(cluster) {
		update.Put = append(update.Put, v.piece(job, cluster))
	}
	return update
}

// Updates returns, for each cluster whose set of pieces changed after an earlier View, how it did. Given a View of
// another State it returns nothing.
func (v *View) Updates(since *View) map[string]*busv1.Update {
	if !v.follows(since) {
		return nil
	}
	changed := v.changedPieces(since)
	updates := make(map[string]*busv1.Update, len(changed))
	for cluster, jobs := range changed {
		update := &busv1.Update{Base: since.Member(cluster).Revision}
		for _, id := range slices.Sorted(maps.Keys(jobs)) {
			if job := v.v.Jobs.Get(id); job.LivePiece(cluster) != nil {
				update.Put = append(update.Put, v.piece(job, cluster))
			} else {
				update.Remove = append(update.Remove, uint64(id))
			}
		}
		updates[cluster] = update
	}
	return updates
}

// changedPieces returns, by cluster, the jobs whose piece there came, went or changed after an earlier View.
func (v *View) changedPieces(since *View) map[string]map[JobID]bool {
	changed := map[string]map[JobID]bool{}
	for change := range v.v.Since(since.v) {
		for cluster := range change.Clusters() {
			if changed[cluster] == nil {
				changed[cluster] = map[JobID]bool{}
			}
			changed[cluster][change.Job().ID] = true
		}
	}
	return changed
}

// piece returns what a cluster's agent is told of a job's live piece there.
func (v *View) piece(job *state.Job, cluster string) *busv1.Piece {
	attempt, live := job.Latest(), job.LivePiece(cluster)
	piece := &busv1.Piece{
		Federation: v.v.Federation,
		Cluster:    cluster,
		Queue:      job.Queue,
		Job:        uint64(job.ID),
		JobId:      v.v.FormatID(job.ID),
		JobName:    job.Name,
		Attempt:    attempt.Number,
		Order:      attempt.Order(),
		Placed:     int64(attempt.Placed),
		Progress:   live.Progress,
		PreparedBy: live.PreparedBy,
		LeaseNanos: int64(job.Lease()),
		GraceNanos: int64(job.Grace()),
		PodSets:    v.podSets(job),
	}
	if job.OnClusterLost != state.PolicyWait {
		piece.LostAfterNanos = int64(job.LostAfter)
	}
	addPods(piece, attempt)
	// Endpoints come with the order to start, since a change that shows in the set must raise its revision.
	if attempt.Launched {
		addEndpoints(piece, attempt)
	}
	return piece
}

// podSets returns what an agent needs to run each of a job's pod sets, as yet without any pods.
func (v *View) podSets(job *state.Job) (sets []*busv1.PodSet) {
	gpu := slices.Index(v.v.Resources, resource.GPU)
	for i, doc := range job.Spec().GetPodSets() {
		set := &busv1.PodSet{Name: doc.GetName(), Command: doc.GetCommand(), Env: doc.GetEnv()}
		if doc.GetImage() != "" {
			set.Image, set.Resources, set.Kubernetes = doc.GetImage(), doc.GetResources(), doc.GetKubernetes()
		}
		if gpu >= 0 {
			set.Gpus = job.Shape.Sets[i].Request.At(gpu)
		}
		sets = append(sets, set)
	}
	return sets
}

// addPods gives each pod set its size over all clusters, and its pods in the piece's own.
func addPods(piece *busv1.Piece, attempt *state.Attempt) {
	for _, assignment := range attempt.Assignments {
		set := piece.PodSets[assignment.GetPodSet()]
		if assignment.GetCluster() == piece.GetCluster() {
			set.Pods = append(set.Pods, &busv1.Pods{Node: assignment.GetNode(), First: set.Size, Count: assignment.GetPods()})
		}
		set.Size += assignment.GetPods()
	}
}

// addEndpoints gives each pod set the endpoint that an agent has reported for it. An agent's numbers are not trusted.
func addEndpoints(piece *busv1.Piece, attempt *state.Attempt) {
	for _, reporter := range attempt.Pieces {
		for _, endpoint := range reporter.Endpoints {
			if set := int(endpoint.GetPodSet()); 0 <= set && set < len(piece.PodSets) {
				piece.PodSets[set].Endpoint = endpoint
			}
		}
	}
}
