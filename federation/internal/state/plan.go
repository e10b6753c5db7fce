package state

import (
	"slices"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/proto/logv1"
)

func (s *State) plan(cmd *logv1.Plan) {
	if s.Paused {
		return
	}
	for _, placement := range cmd.GetPlacements() {
		s.place(placement)
	}
	for _, expiry := range cmd.GetExpiries() {
		s.expire(expiry)
	}
}

// place begins an attempt. The Planner worked on an earlier View, so everything that it relied on is checked again.
func (s *State) place(p *logv1.Placement) {
	old := s.Jobs.Get(JobID(p.GetJob()))
	if !old.is(Pending) || old.nextAttempt() != p.GetAttempt() {
		return
	}
	sizes, ok := old.Shape.sizesOf(p.GetSlots())
	if !ok || !s.underMax(old.Queue, old.Shape.Total(sizes)) || !s.fitsNodes(old.Shape, p.GetSlots()) {
		return
	}
	pieces := s.piecesOf(old.Shape, p.GetSlots())
	if pieces == nil {
		return
	}

	job := *old
	job.State, job.AvoidUntil = Starting, 0
	kept := old.Attempts[max(0, len(old.Attempts)+1-keptAttempts):]
	job.Attempts = append(slices.Clip(kept), Attempt{Number: p.GetAttempt(), Slots: p.GetSlots(), Pieces: pieces, Placed: s.Now})
	s.putJob(old, &job)
}

// sizesOf counts the pods of each set. It fails unless the slots are in rank order and the sizes are allowed.
func (s *Shape) sizesOf(slots []*logv1.Slot) ([]int, bool) {
	sizes := make([]int, len(s.Sets))
	var set int32
	for _, slot := range slots {
		if slot.GetPodSet() < set || int(slot.GetPodSet()) >= len(sizes) || slot.GetPods() < 1 {
			return nil, false
		}
		set = slot.GetPodSet()
		sizes[set] += int(slot.GetPods())
	}
	for i, size := range sizes {
		if !s.Sets[i].Allows(size) {
			return nil, false
		}
	}
	return sizes, true
}

func (v *View) underMax(leaf string, total resource.Vector) bool {
	for queue := range v.Path(leaf) {
		if queue.Max.Broken(queue.Used, total) >= 0 {
			return false
		}
	}
	return true
}

func (v *View) fitsNodes(shape *Shape, slots []*logv1.Slot) bool {
	taken := map[*Node]resource.Vector{}
	for _, slot := range slots {
		key, set := Pair{slot.GetCluster(), slot.GetNode()}, &shape.Sets[slot.GetPodSet()]
		node, cluster := v.Nodes.Get(key), v.Clusters.Get(key.Group)
		if node == nil || cluster.Cordoned(key.Name) || !set.NodeSelector.Matches(node.Labels) || !set.RunsOn(cluster) {
			return false
		}
		taken[node] = taken[node].Plus(int(slot.GetPods()), set.Request)
		if node.Capacity.Plus(-1, v.Load.Get(key)).Short(taken[node]) >= 0 {
			return false
		}
	}
	return true
}

// piecesOf returns a piece for each cluster of the slots, or nil if the job may not span those clusters.
func (v *View) piecesOf(shape *Shape, slots []*logv1.Slot) (pieces []Piece) {
	domain := shape.Domain(v.Clusters.Get(slots[0].GetCluster()))
	for _, slot := range slots {
		if slices.ContainsFunc(pieces, func(p Piece) bool { return p.Cluster == slot.GetCluster() }) {
			continue
		}
		cluster := v.Clusters.Get(slot.GetCluster())
		if !shape.Admits(cluster) || shape.Domain(cluster) != domain || len(pieces) == shape.MaxClusters {
			return nil
		}
		pieces = append(pieces, Piece{Cluster: cluster.Name})
	}
	return pieces
}
