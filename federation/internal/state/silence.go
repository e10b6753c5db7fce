package state

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/spec"
	"github.com/muster-sched/muster/proto/logv1"
)

// Pods that must stop themselves are taken to be gone this long after their SIGKILL is due, and a thousandth of the
// whole time later for the drift of clocks.
const selfStopMargin = 5 * time.Second

// Lease is how long the job's pods may run while their agent is out of touch, or 0 for ever.
func (j *Job) Lease() time.Duration {
	if j.OnClusterLost == spec.Retry {
		return j.LostAfter
	}
	return 0
}

// IsLost reports whether a piece of the job is given up once its agent has gone unheard for so long.
func (j *Job) IsLost(quiet time.Duration) bool {
	switch j.OnClusterLost {
	case spec.Fail:
		return quiet >= j.LostAfter
	case spec.Retry:
		killed := j.LostAfter + j.GracePeriod
		return quiet >= killed+killed/1000+selfStopMargin
	default:
		return false
	}
}

// AgentIn returns the id of the agent that answers for a job's piece in a cluster.
func (j *Job) AgentIn(c *Cluster) string {
	if by := j.LivePiece(c.Name).PreparedBy; by != nil {
		return by.GetId()
	}
	return c.Agent.GetId()
}

func (s *State) silence(cmd *logv1.Silence) {
	c, quiet := s.editCluster(cmd.GetCluster()), time.Duration(cmd.GetQuiet())
	if c.Agent != nil && c.Agent.GetId() == cmd.GetAgent() && c.Silent != (quiet > 0) {
		c.Silent = quiet > 0
		s.putCluster(c)
	}
	if quiet <= 0 || s.Paused {
		return
	}
	for _, job := range slices.Collect(s.JobsIn(c.Name)) {
		// Nothing runs of an attempt that was not launched, so that need not wait.
		if job.AgentIn(c) == cmd.GetAgent() && (!job.Latest().Launched || job.IsLost(quiet)) {
			s.lose(job, c.Name, logv1.Outcome_ClusterLost, fmt.Sprintf("cluster %s was not heard from for %v", c.Name, quiet))
		}
	}
}

// lose gives a piece up without its agent's word. If that agent returns, it stops what is left before it starts anything.
func (s *State) lose(job *Job, cluster string, reason logv1.Outcome_Reason, message string) {
	s.advance(job, cluster, nil, &logv1.Report{Progress: logv1.Progress_Gone, Outcome: &logv1.Outcome{Reason: reason, Message: message}})
}
