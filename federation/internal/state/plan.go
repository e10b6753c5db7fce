package state

import (
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/calendar"
	"github.com/muster-sched/muster/proto/logv1"
)

// plan carries out decisions that were made on an earlier View, so it checks again everything that they relied on.
func (s *State) plan(cmd *logv1.Plan) {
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
	for _, name := range cmd.GetTend() {
		s.tend(name)
	}
}

// place begins an attempt.
func (s *State) place(p *logv1.Placement) {
	old := s.Jobs.Get(JobID(p.GetJob()))
	if !old.is(Pending) || old.NextAttempt() != p.GetAttempt() {
		return
	}
	slots := s.shared(p.GetSlots())
	pieces := s.PiecesOf(old.Shape, slots)
	if pieces == nil || !s.hasRoom(old, slots, nil) {
		return
	}
	attempt := Attempt{Number: p.GetAttempt(), Assignments: slots, Pieces: pieces, Placed: s.Now, Held: old.Hold.Aged(), Why: p.GetWhy()}
	attempt.GraceCut = min(max(time.Duration(p.GetGraceCut()), 0), old.GracePeriod)
	if old.Reservation != "" {
		if attempt.BookedUntil = s.Reservations.Get(old.Reservation).Covers(p.GetSlots(), s.Now); attempt.BookedUntil == 0 {
			return
		}
	}
	if s.Reservations.Len() > 0 && s.Protected(old.Queue) && !s.clearsBookings(old, &attempt) {
		return
	}
	job := *old
	job.State, job.AvoidUntil, job.Hold = Starting, 0, nil
	job.BookedPlace = nil
	kept := old.Attempts[max(0, len(old.Attempts)+1-keptAttempts):]
	job.Attempts = append(slices.Clip(kept), attempt)
	s.putJob(old, &job)
}

// PiecesOf returns a piece for each cluster of the slots, or nil if the shape could not run there whatever the load.
func (v *View) PiecesOf(shape *Shape, slots []*Assignment) (pieces []Piece) {
	if !shape.allows(slots) {
		return nil
	}
	var domain SpanGroup
	for _, slot := range slots {
		key, set := NodeOf(slot), &shape.Sets[slot.GetPodSet()]
		node, cluster := v.Nodes.Get(key), v.Clusters.Get(key.Group)
		if node == nil || cluster.Cordoned(key.Name) || !set.Matches(node, cluster) || !set.RunsOn(cluster) {
			return nil
		}
		if slices.ContainsFunc(pieces, func(p Piece) bool { return p.Cluster == cluster.Name }) {
			continue
		}
		if pieces == nil {
			domain = shape.SpanGroup(cluster)
		}
		if !shape.Admits(cluster) || shape.SpanGroup(cluster) != domain || len(pieces) == shape.MaxClusters {
			return nil
		}
		pieces = append(pieces, Piece{Cluster: cluster.Name})
	}
	return pieces
}

// allows reports whether the slots are in rank order, and give each set a size that it allows.
func (s *Shape) allows(slots []*Assignment) bool {
	var set int32
	for _, slot := range slots {
		if slot.GetPodSet() < set || int(slot.GetPodSet()) >= len(s.Sets) || slot.GetPods() < 1 {
			return false
		}
		set = slot.GetPodSet()
	}
	for i, size := range s.Count(slots) {
		if !s.Sets[i].Allows(size) {
			return false
		}
	}
	return true
}

// hasRoom reports whether a job's slots fit its limits and their nodes, once the victims are gone.
func (v *View) hasRoom(job *Job, slots []*Assignment, victims []*Job) bool {
	for account, limit := range v.Limits(job.Queue, job.Owner) {
		used := v.UsedIn(account)
		for _, victim := range victims {
			used = used.Plus(-1, account.PartOf(victim, victim.Assignments()))
		}
		if limit.Broken(used, account.PartOf(job, slots)) >= 0 {
			return false
		}
	}
	freed := map[Pair]Load{}
	for _, victim := range victims {
		for _, slot := range victim.Assignments() {
			freed[NodeOf(slot)] = freed[NodeOf(slot)].With(int(slot.GetPods()), &victim.Shape.Sets[slot.GetPodSet()])
		}
	}
	for key, more := range job.Shape.ByNode(slots) {
		node, load := v.Nodes.Get(key), v.Loads.Get(key)
		if node.Capacity.Plus(-1, load.Plus(-1, freed[key].Vector)).Short(more.Vector) >= 0 || load.Mix.Pods()-freed[key].Mix.Pods()+more.Mix.Pods() > node.MaxPods {
			return false
		}
	}
	return true
}

// ClustersOf names the clusters of slots, in order.
func ClustersOf(slots []*Assignment) []string {
	return calendar.Booking{{Assignments: slots}}.Clusters()
}

// NodeOf returns the key of a slot's node.
func NodeOf(slot *Assignment) Pair { return Pair{slot.GetCluster(), slot.GetNode()} }
