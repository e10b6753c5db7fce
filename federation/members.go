package federation

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// Member is what a leader needs to know of a cluster to talk to its agent.
type Member struct {
	// Agent is the run that serves the cluster, or nil.
	Agent *logv1.Agent
	// Inventory is the version of the agent's nodes that the state holds, and Revision that of the set of pieces.
	Inventory, Revision uint64
	Silent              bool
}

func member(c *state.Cluster) Member {
	if c == nil {
		return Member{}
	}
	return Member{c.Agent, c.Inventory, c.Revision, c.Silent}
}

// Member returns the zero Member for a cluster that is not known.
func (v *View) Member(cluster string) Member { return member(v.v.Clusters.Get(cluster)) }

// Members yields the clusters that an agent serves, by name.
func (v *View) Members() iter.Seq2[string, Member] {
	return func(yield func(string, Member) bool) {
		for name, c := range v.v.Clusters.All() {
			if c.Agent != nil && !yield(name, member(c)) {
				return
			}
		}
	}
}

// Abilities returns what the agent in charge of a cluster can do, or nil if the cluster is not known.
func (v *View) Abilities(cluster string) *logv1.Abilities {
	c := v.v.Clusters.Get(cluster)
	if c == nil {
		return nil
	}
	return c.Abilities.Message()
}

// Pruned reports whether there was such a job and is no more.
func (v *View) Pruned(id JobID) bool { return id <= v.v.LastJob && v.v.Jobs.Get(id) == nil }

// WouldRepeat reports whether a job has yet to finish, and the state does not know that this attempt of it was started.
func (v *View) WouldRepeat(id JobID, attempt int32) bool {
	job := v.v.Jobs.Get(id)
	if job == nil || job.State.Finished() {
		return false
	}
	a := job.Latest()
	return a == nil || a.Number < attempt || a.Number == attempt && !a.Launched
}

// Origin returns the federation's id and epoch.
func (v *View) Origin() *busv1.Origin {
	return &busv1.Origin{Federation: v.v.Federation, Epoch: int64(v.v.Epoch)}
}

// IsNews reports whether applying an agent's report would change anything.
func (v *View) IsNews(cluster string, agent *logv1.Agent, r *logv1.Report) bool {
	return v.v.Learns(v.v.Jobs.Get(JobID(r.GetJob())), cluster, agent, r)
}

// Orphans yields the names of the jobs whose piece in a cluster was started by an agent that has since been replaced,
// and that agent's id.
func (v *View) Orphans(cluster string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		c := v.v.Clusters.Get(cluster)
		for _, job := range v.v.Orphans(c) {
			if !yield(job.Name, job.AgentIn(c)) {
				return
			}
		}
	}
}

// GiveUp returns the commands that give up a job's pieces whose agents have been replaced. They say, in each such
// agent's name, what it would have said had its pods stopped themselves.
func (v *View) GiveUp(id JobID) (commands []*logv1.Command) {
	job := v.v.Jobs.Get(id)
	for _, piece := range job.Pieces() {
		if c := v.v.Clusters.Get(piece.Cluster); job.LivePiece(c.Name) != nil && job.AgentIn(c) != c.Agent.GetId() {
			outcome := &logv1.Outcome{Reason: logv1.Outcome_ClusterLost, Message: "its pods in cluster " + c.Name + " were given up by force"}
			report := &logv1.Report{Job: uint64(id), Attempt: job.Latest().Number, Progress: logv1.Progress_Gone, Outcome: outcome}
			reports := &logv1.Reports{Cluster: c.Name, Agent: piece.PreparedBy, Reports: []*logv1.Report{report}}
			commands = append(commands, &logv1.Command{Op: &logv1.Command_Reports{Reports: reports}})
		}
	}
	return commands
}

// Loses reports whether a piece for which an agent answers is given up once that has been quiet for so long.
func (v *View) Loses(cluster, agent string, quiet time.Duration) bool {
	if v.v.Paused || quiet < spec.ShortestLostAfter {
		return false
	}
	c := v.v.Clusters.Get(cluster)
	for job := range v.v.JobsIn(cluster) {
		if job.AgentIn(c) == agent && job.IsLost(quiet) {
			return true
		}
	}
	return false
}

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
	changed := map[string]map[JobID]bool{}
	for change := range v.v.Since(since.v) {
		for cluster := range change.Clusters() {
			if changed[cluster] == nil {
				changed[cluster] = map[JobID]bool{}
			}
			changed[cluster][change.Job().ID] = true
		}
	}
	updates := make(map[string]*busv1.Update, len(changed))
	for cluster, ids := range changed {
		update := &busv1.Update{Base: since.Member(cluster).Revision}
		for _, id := range slices.Sorted(maps.Keys(ids)) {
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

func (v *View) piece(job *state.Job, cluster string) *busv1.Piece {
	doc, a, held := job.Spec(), job.Latest(), job.LivePiece(cluster)
	piece := &busv1.Piece{
		Job: uint64(job.ID), Attempt: a.Number, Order: a.Order(), Progress: held.Progress, PreparedBy: held.PreparedBy,
		Placed: int64(a.Placed), LeaseNanos: int64(job.Lease()), Queue: job.Queue,
		Federation: v.v.Federation, Cluster: cluster, JobName: job.Name, JobId: v.v.FormatID(job.ID), GraceNanos: int64(job.Grace()),
	}
	if job.OnClusterLost != spec.Wait {
		piece.LostAfterNanos = int64(job.LostAfter)
	}
	gpu := slices.Index(v.v.Resources, resource.GPU)
	for i, set := range doc.GetPodSets() {
		piece.PodSets = append(piece.PodSets, &busv1.PodSet{Name: set.GetName(), Command: set.GetCommand(), Env: set.GetEnv()})
		if set.GetImage() != "" {
			piece.PodSets[i].Image, piece.PodSets[i].Resources, piece.PodSets[i].Kubernetes = set.GetImage(), set.GetResources(), set.GetKubernetes()
		}
		if gpu >= 0 {
			piece.PodSets[i].Gpus = job.Shape.Sets[i].Request.At(gpu)
		}
	}
	for _, slot := range a.Assignments {
		set := piece.PodSets[slot.GetPodSet()]
		if slot.GetCluster() == cluster {
			set.Pods = append(set.Pods, &busv1.Pods{Node: slot.GetNode(), First: set.Size, Count: slot.GetPods()})
		}
		set.Size += slot.GetPods()
	}
	// Endpoints come with the order to start, since a change that shows in the set must raise its revision.
	for _, p := range a.Pieces {
		for _, endpoint := range p.Endpoints {
			if set := int(endpoint.GetPodSet()); a.Launched && 0 <= set && set < len(piece.PodSets) {
				piece.PodSets[set].Endpoint = endpoint
			}
		}
	}
	return piece
}
