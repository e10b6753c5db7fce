package federation

import (
	"maps"
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// Pieces returns the whole set of pieces that should be in a cluster.
func (v *View) Pieces(cluster string) *busv1.Update {
	update := new(busv1.Update)
	for job := range v.v.JobsIn(cluster) {
		update.Put = append(update.Put, v.piece(job, cluster, layOut(job)))
	}
	return update
}

// Updates returns, for each cluster whose set of pieces changed after an earlier View, how it did. Given a View of
// another State it returns nothing. The pieces of one job share parts, so they must only be read.
func (v *View) Updates(since *View) map[string]*busv1.Update {
	if !v.follows(since) {
		return nil
	}
	updates, changed := map[string]*busv1.Update{}, v.changedPieces(since)
	for _, id := range slices.Sorted(maps.Keys(changed)) {
		job := v.v.Jobs.Get(id)
		var laidOut layout
		if job.Pieces() != nil {
			laidOut = layOut(job)
		}
		for _, cluster := range changed[id] {
			update := updates[cluster]
			if update == nil {
				update = &busv1.Update{Base: since.Member(cluster).Revision}
				updates[cluster] = update
			}
			if job.LivePiece(cluster) != nil {
				update.Put = append(update.Put, v.piece(job, cluster, laidOut))
			} else {
				update.Remove = append(update.Remove, uint64(id))
			}
		}
	}
	return updates
}

// changedPieces returns, by job, the clusters in which its piece came, went or changed after an earlier View.
func (v *View) changedPieces(since *View) map[JobID][]string {
	changed := map[JobID][]string{}
	for change := range v.v.Since(since.v) {
		id := change.Job().ID
		for cluster := range change.Clusters() {
			changed[id] = append(changed[id], cluster)
		}
	}
	for id, clusters := range changed {
		slices.Sort(clusters)
		changed[id] = slices.Compact(clusters)
	}
	return changed
}

// A layout is an attempt in all of its clusters. It is worked out once for all pieces, since a job may have a large document,
// 100,000 assignments and 1,000 pieces.
type layout struct {
	sets  []setLayout
	hosts []string
}

type setLayout struct {
	doc      *musterv1.PodSet
	size     int32
	pods     map[string][]*busv1.Pods // by cluster
	endpoint *logv1.Endpoint
}

// layOut returns that of a job's latest attempt.
func layOut(job *state.Job) layout {
	attempt, docs := job.Latest(), job.Spec().GetPodSets()
	sets := make([]setLayout, len(docs))
	for i, doc := range docs {
		sets[i] = setLayout{doc: doc, pods: map[string][]*busv1.Pods{}}
	}
	for _, assignment := range attempt.Assignments {
		set, cluster := &sets[assignment.GetPodSet()], assignment.GetCluster()
		pods := &busv1.Pods{Node: assignment.GetNode(), First: set.size, Count: assignment.GetPods(), GpuModel: job.Shape.ModelOf(assignment)}
		set.pods[cluster] = append(set.pods[cluster], pods)
		set.size += assignment.GetPods()
	}
	// Endpoints come with the order to start, since a change that shows in a set of pieces must raise its revision.
	if !attempt.Launched {
		return layout{sets: sets}
	}
	for _, piece := range attempt.Pieces {
		for _, endpoint := range piece.Endpoints {
			// The number is as an agent has reported it, and may be wrong.
			if i := int(endpoint.GetPodSet()); 0 <= i && i < len(sets) {
				sets[i].endpoint = endpoint
			}
		}
	}
	return layout{sets: sets, hosts: hostsOf(attempt)}
}

// hostsOf returns the address of each rank, or nil unless every agent has told those of all its pods.
func hostsOf(attempt *state.Attempt) (hosts []string) {
	if len(attempt.Pieces[0].Hosts) == 0 {
		return nil
	}
	left := map[string][]string{} // by cluster
	for _, piece := range attempt.Pieces {
		left[piece.Cluster] = piece.Hosts
	}
	for _, assignment := range attempt.Assignments {
		cluster, pods := assignment.GetCluster(), int(assignment.GetPods())
		if len(left[cluster]) < pods {
			return nil
		}
		hosts, left[cluster] = append(hosts, left[cluster][:pods]...), left[cluster][pods:]
	}
	return hosts
}

// piece returns what a cluster's agent is told of a job's live piece there.
func (v *View) piece(job *state.Job, cluster string, layout layout) *busv1.Piece {
	attempt, live, record := job.Latest(), job.LivePiece(cluster), v.v.Clusters.Get(cluster)
	piece := &busv1.Piece{
		Federation:    v.v.Federation,
		Cluster:       cluster,
		Queue:         job.Queue,
		Job:           uint64(job.ID),
		JobId:         v.v.FormatID(job.ID),
		JobName:       job.Name,
		Attempt:       attempt.Number,
		Order:         attempt.Order(),
		Placed:        int64(attempt.Placed),
		Progress:      live.Progress,
		Workdir:       job.Workdir,
		Interactive:   job.Interactive,
		CompletedSets: live.CompletedSets,
		Hosts:         layout.hosts,
		PreparedBy:    live.PreparedBy,
		LeaseNanos:    int64(job.Lease()),
		GraceNanos:    int64(job.Grace()),
		Defaults:      record.Spec.GetKubernetes().GetDefaults(),
	}
	if job.IsTask() {
		piece.JobName, piece.Task, piece.Tasks = job.Array.Name, job.Index(), job.Array.Count
	}
	if job.OnClusterLost != state.PolicyWait {
		piece.LostAfterNanos = int64(job.LostAfter)
	}
	gpu := slices.Index(v.v.Resources, resource.GPU)
	for i, whole := range layout.sets {
		set := whole.in(cluster)
		set.OptionalLabels = record.AllowedLabels(job.Queue, whole.doc.GetOptionalLabels())
		if gpu >= 0 {
			set.Gpus = job.Shape.Sets[i].Request.At(gpu)
		}
		piece.PodSets = append(piece.PodSets, set)
	}
	return piece
}

// in returns what an agent needs to run the set's pods in its cluster.
func (l setLayout) in(cluster string) *busv1.PodSet {
	set := &busv1.PodSet{
		Name:     l.doc.GetName(),
		Command:  l.doc.GetCommand(),
		Env:      l.doc.GetEnv(),
		Size:     l.size,
		Pods:     l.pods[cluster],
		Endpoint: l.endpoint,
		EndsJob:  l.doc.GetEndsJob(),
		Chdir:    l.doc.GetChdir(),
	}
	if l.doc.GetImage() != "" {
		set.Image, set.Resources, set.Kubernetes = l.doc.GetImage(), l.doc.GetResources(), l.doc.GetKubernetes()
	}
	return set
}
