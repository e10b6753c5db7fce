package state

import (
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/proto/logv1"
)

// Policy is what becomes of a job when a cluster that holds it has been silent for its lostAfter.
type Policy uint8

// The policies.
const (
	PolicyWait Policy = iota
	PolicyRetry
	PolicyFail
)

// Policies are the values of onClusterLost.
var Policies = map[string]Policy{"wait": PolicyWait, "retry": PolicyRetry, "fail": PolicyFail}

// Pods that must stop themselves are taken to be gone this long after their SIGKILL is due, and a thousandth of the
// whole time later for the drift of clocks.
const selfStopMargin = 5 * time.Second

// Lease is how long the job's pods may run while their agent is out of touch, or 0 for ever.
func (j *Job) Lease() time.Duration {
	if j.OnClusterLost == PolicyRetry {
		return j.LostAfter
	}
	return 0
}

// IsLost reports whether a piece of the job is given up once its agent has gone unheard for so long.
func (j *Job) IsLost(quiet time.Duration) bool {
	switch j.OnClusterLost {
	case PolicyFail:
		return quiet >= j.LostAfter
	case PolicyRetry:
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
	isInCharge, isSilent := c.Agent != nil && c.Agent.GetId() == cmd.GetAgent(), quiet > 0
	if isInCharge && c.Silent != isSilent {
		c.Silent = isSilent
		s.putCluster(c)
	}
	if !isSilent || s.Paused {
		return
	}
	lost := s.outcome(logv1.Outcome_ClusterLost, cause.ClusterSilent.With(cause.Args{"cluster": c.Name, "silence": quiet}))
	for _, job := range slices.Collect(s.JobsIn(c.Name)) {
		// Nothing runs of an attempt that was not launched, so that need not wait.
		isLost := !job.Latest().Launched || job.IsLost(quiet)
		if isLost && job.AgentIn(c) == cmd.GetAgent() {
			s.giveUp(job, c.Name, lost)
		}
	}
}

// abandonedIn returns the clusters in which pods of the job's latest attempt may run on, until their agent is heard again.
func (j *Job) abandonedIn() (clusters []string) {
	a := j.Latest()
	if a == nil || !a.Launched || j.OnClusterLost != PolicyFail {
		return nil
	}
	// Level 1 does not record which piece it has given up.
	mayBeAny := a.Outcome.GetReason() == logv1.Outcome_ClusterLost && !slices.ContainsFunc(a.Pieces, func(p Piece) bool { return p.Abandoned })
	for _, piece := range a.Pieces {
		if piece.Abandoned || mayBeAny {
			clusters = append(clusters, piece.Cluster)
		}
	}
	return clusters
}
