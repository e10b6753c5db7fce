package state

import (
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/cause"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// beginEpoch pauses a state that was read from a backup, whose last command was at the time given.
func (s *State) beginEpoch(backedUp Time) {
	s.Epoch = max(s.Now, s.Epoch+1)
	s.Paused = true
	// The lost history gave ids to jobs too, though not a million a second.
	s.LastJob += 1_000_000 * JobID(1+(s.Now-backedUp)/Time(time.Second))
	if s.Level >= level.Arrays {
		s.LastJob += 100 * musterv1.MaxTasks // An array takes many at once.
	}
	for _, old := range s.Clusters.values() {
		c := s.editCluster(old.Name)
		c.Silent = c.Agent != nil
		s.putCluster(c)
	}
}

// Orphans returns the jobs with a piece in a cluster for which another agent answers than the one in charge.
func (v *View) Orphans(c *Cluster) []*Job {
	if c.Takeovers == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Collect(v.JobsIn(c.Name)), func(job *Job) bool { return job.AgentIn(c) == c.Agent.GetId() })
}

// resume gives up the pieces whose agents did not come back from the backup.
func (s *State) resume() {
	if !s.Paused {
		return
	}
	s.Paused = false
	s.LeaderSince = s.Now
	s.reviewAllClusters()
	for _, c := range s.Clusters.values() {
		lost := s.outcome(logv1.Outcome_Lost, cause.AgentGoneInRestore.With(cause.Args{"cluster": c.Name}))
		for _, job := range s.Orphans(c) {
			s.giveUp(job, c.Name, lost)
		}
	}
}
