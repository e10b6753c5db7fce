package state

import (
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/logv1"
)

// RecordPlan carries out decisions that were made on an earlier View, so it checks again everything that they relied on.
func (s *State) RecordPlan(cmd *logv1.Plan) {
	if s.Paused {
		return
	}
	for _, placement := range cmd.GetPlacements() {
		s.place(placement)
	}
	for _, hold := range cmd.GetHolds() {
		s.hold(hold)
	}
	for _, expiry := range cmd.GetExpiries() {
		s.expire(expiry)
	}
	for _, growth := range cmd.GetGrowths() {
		s.grow(growth)
	}
	for _, name := range cmd.GetTend() {
		s.Revisit(name)
	}
	s.rebookAll(cmd.GetRebookings())
	for _, decision := range cmd.GetSetAsides() {
		s.setAside(decision)
	}
	s.forgetStrikes(Time(cmd.GetForgetStrikes()))
	if cmd.HalfLife != nil {
		s.setHalfLife(time.Duration(cmd.GetHalfLife()))
	}
}

// place begins an attempt.
func (s *State) place(p *logv1.Placement) {
	old := s.Job(JobID(p.GetJob()))
	if !old.IsInLine() || old.NextAttempt() != p.GetAttempt() {
		return
	}
	assignments := s.compact(p.GetSlots())
	pieces := s.PiecesOf(old.Shape, assignments)
	if pieces == nil || !s.hasRoom(old, assignments, nil) {
		return
	}
	attempt := Attempt{
		Number:      p.GetAttempt(),
		Why:         p.GetWhy(),
		Held:        old.Hold.Aged() || s.Level >= level.Loans && old.isDisplaced() && s.Now < old.DisplacedUntil(),
		Lent:        p.GetLent() || p.GetWhy() == logv1.Placement_Resized && old.Hold.Resizes() && old.Latest().Lent,
		Assignments: assignments,
		Pieces:      pieces,
		Placed:      s.Now,
		GraceCut:    min(max(time.Duration(p.GetGraceCut()), 0), old.GracePeriod),
	}
	if old.Reservation != "" {
		attempt.BookedUntil = s.Reservations.Get(old.Reservation).Covers(assignments, s.Now)
		if attempt.BookedUntil == 0 {
			return
		}
	}
	mustClearBookings := s.Reservations.Len() > 0 && s.Protected(old.Queue)
	if mustClearBookings && !s.clearsBookings(old, &attempt) {
		return
	}

	job := *old
	job.State = Starting
	job.AvoidUntil = 0
	job.Hold, job.BookedPlace = nil, nil
	kept := old.Attempts[max(0, len(old.Attempts)+1-keptAttempts):]
	job.Attempts = append(slices.Clip(kept), attempt)
	s.putJob(old, &job)
}

// PiecesOf returns a piece for each cluster of the assignments, or nil if the shape could not run there whatever the load.
func (v *View) PiecesOf(shape *Shape, assignments []*Assignment) (pieces []Piece) {
	if !shape.allows(assignments) {
		return nil
	}
	var group SpanGroup
	for i, a := range assignments {
		key, set := NodeOf(a), &shape.Sets[a.GetPodSet()]
		node, cluster := v.Nodes.Get(key), v.Clusters.Get(key.Group)
		if node == nil || cluster.Cordoned(key.Name) {
			return nil
		}
		if a.GetGpuModel() != node.Model || !set.Matches(node, cluster) || !set.RunsOn(cluster) {
			return nil
		}
		staysInCluster := i > 0 && assignments[i-1].GetCluster() == cluster.Name // That spares most searches of the pieces.
		if staysInCluster || slices.ContainsFunc(pieces, func(p Piece) bool { return p.Cluster == cluster.Name }) {
			continue
		}
		if pieces == nil {
			group = shape.SpanGroup(cluster)
		}
		maySpan := shape.SpanGroup(cluster) == group && len(pieces) < shape.MaxClusters
		if !maySpan || !shape.Admits(cluster) {
			return nil
		}
		pieces = append(pieces, Piece{Cluster: cluster.Name})
	}
	return pieces
}

// allows reports whether the assignments are in rank order, and give each set a size that it allows, and one model if it names any.
func (s *Shape) allows(assignments []*Assignment) bool {
	var set int32
	for _, a := range assignments {
		if a.GetPodSet() < set || int(a.GetPodSet()) >= len(s.Sets) || a.GetPods() < 1 {
			return false
		}
		set = a.GetPodSet()
	}
	for i, size := range s.Count(assignments) {
		if !s.Sets[i].Allows(size) {
			return false
		}
	}
	return !slices.ContainsFunc(s.MixedSets(assignments), func(i int) bool { return s.Sets[i].NamesModels })
}

// hasRoom reports whether a job's assignments fit its limits and their nodes, once the victims are gone.
func (v *View) hasRoom(job *Job, assignments []*Assignment, victims []*Job) bool {
	for scope, limit := range v.Limits(job.Queue, job.Owner) {
		used := v.UsedIn(scope)
		for _, victim := range victims {
			used = used.Charged(-1, scope.PartOf(victim, victim.Assignments()))
		}
		if limit.Broken(used, scope.PartOf(job, assignments)) >= 0 {
			return false
		}
	}

	remaining := v.loadsWithout(victims)
	for key, more := range job.Shape.ByNode(assignments) {
		load, hasVictims := remaining[key]
		if !hasVictims {
			load = v.Loads.Get(key)
		}
		if !v.Nodes.Get(key).Room(load).Fits(more.Mix.Pods(), more.Vector) {
			return false
		}
	}
	return true
}

// loadsWithout returns what would remain on the nodes of some running jobs if those were gone.
func (v *View) loadsWithout(jobs []*Job) map[Pair]Load {
	if len(jobs) == 0 {
		return nil
	}
	loads := map[Pair]Load{}
	for _, job := range jobs {
		for _, a := range job.Assignments() {
			load, isListed := loads[NodeOf(a)]
			if !isListed {
				load = v.Loads.Get(NodeOf(a))
			}
			loads[NodeOf(a)] = load.With(-int(a.GetPods()), &job.Shape.Sets[a.GetPodSet()])
		}
	}
	return loads
}

// ClustersOf names the clusters of assignments, in order.
func ClustersOf(assignments []*Assignment) []string {
	return calendar.Booking{{Assignments: assignments}}.Clusters()
}

// NodeOf returns the key of an assignment's node.
func NodeOf(a *Assignment) Pair { return Pair{a.GetCluster(), a.GetNode()} }
