package federation

import (
	"iter"
	"time"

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
	return Member{Agent: c.Agent, Inventory: c.Inventory, Revision: c.Revision, Silent: c.Silent}
}

// Member returns the zero Member for a cluster that is not known.
func (v *View) Member(cluster string) Member { return member(v.v.Clusters.Get(cluster)) }

// Members yields the clusters that an agent serves, by name.
func (v *View) Members() iter.Seq2[string, Member] {
	return func(yield func(string, Member) bool) {
		for name, c := range v.v.Clusters.All() {
			if c.Agent == nil {
				continue
			}
			if !yield(name, member(c)) {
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
func (v *View) Pruned(id JobID) bool { return id <= v.v.LastJob && v.v.Job(id) == nil }

// WouldRepeat reports whether a job has yet to finish, and the state does not know that this attempt of it was started.
func (v *View) WouldRepeat(id JobID, attempt int32) bool {
	job := v.v.Job(id)
	if job == nil || job.State.Finished() {
		return false
	}
	latest := job.Latest()
	if latest == nil || latest.Number < attempt {
		return true
	}
	return latest.Number == attempt && !latest.Launched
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
	job := v.v.Job(id)
	for _, piece := range job.Pieces() {
		if piece.Progress == logv1.Progress_Gone || !agentWasReplaced(piece, v.v.Clusters.Get(piece.Cluster)) {
			continue
		}
		outcome := &logv1.Outcome{
			Reason:  logv1.Outcome_ClusterLost,
			Message: "its pods in cluster " + piece.Cluster + " were given up by force",
		}
		report := &logv1.Report{Job: uint64(id), Attempt: job.Latest().Number, Progress: logv1.Progress_Gone, Outcome: outcome}
		reports := &logv1.Reports{Cluster: piece.Cluster, Agent: piece.PreparedBy, Reports: []*logv1.Report{report}}
		commands = append(commands, &logv1.Command{Op: &logv1.Command_Reports{Reports: reports}})
	}
	return commands
}

// Loses reports whether any piece for which an agent answers is given up once the agent has been quiet for so long.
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
