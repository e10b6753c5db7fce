package state

import (
	"iter"
	"strings"

	"github.com/muster-sched/muster/federation/internal/resource"
)

// Scope is what one ledger or one limit counts: the attempts of a queue and of those below it. It may narrow that to one
// owner's attempts, or to their pods in one segment.
type Scope struct {
	Queue string
	// PerOwner tells the owner with the empty name from all owners.
	PerOwner bool
	Owner    string
	Segment
}

// compare keeps a queue's scopes together, with those by segment first.
func (s Scope) compare(other Scope) int {
	switch {
	case s.Queue != other.Queue:
		return strings.Compare(s.Queue, other.Queue)
	case s.PerOwner && other.PerOwner:
		return strings.Compare(s.Owner, other.Owner)
	case s.PerOwner:
		return 1
	case other.PerOwner:
		return -1
	}
	return s.Compare(other.Segment)
}

// CalendarKey returns the key of the bookings that count against the scope. None counts against an owner.
func (s Scope) CalendarKey() CalendarKey { return keyOf(s.Queue, s.Segment) }

// PartOf returns how much of a job's assignments the scope counts.
func (s Scope) PartOf(job *Job, assignments []*Assignment) resource.Vector {
	if !Within(job.Queue, s.Queue) {
		return nil
	}
	if s.PerOwner && s.Owner != job.Owner {
		return nil
	}
	return job.Shape.RequestIn(s.Segment, assignments)
}

// charge adds what a job's piece in a cluster holds to its nodes, its scopes and its queues. With sign -1 it gives that back.
func (s *State) charge(job *Job, cluster string, assignments []*Assignment, sign int) {
	for _, a := range assignments {
		if a.GetCluster() != cluster {
			continue
		}
		load := s.Loads.at(NodeOf(a))
		*load = load.With(sign*int(a.GetPods()), &job.Shape.Sets[a.GetPodSet()])
		if load.Mix.Pods() == 0 {
			s.Loads.remove(NodeOf(a))
		}
	}

	for rest := assignments; len(rest) > 0; { // in runs of one cluster and one model
		segment, n := resource.SegmentOf(rest[0]), 1
		for n < len(rest) && resource.SegmentOf(rest[n]) == segment {
			n++
		}
		if segment.Cluster == cluster {
			s.chargeSegment(job, segment, rest[:n], sign)
		}
		rest = rest[n:]
	}
	total := job.Shape.RequestIn(Segment{Cluster: cluster}, assignments)
	s.chargeScope(Scope{Queue: job.Queue, PerOwner: true, Owner: job.Owner}, total, sign)
	for name := job.Queue; name != ""; name = Parent(name) {
		queue := s.editQueue(name)
		queue.Used = queue.Used.Charged(sign, total)
	}
}

func (s *State) chargeSegment(job *Job, segment Segment, assignments []*Assignment, sign int) {
	total := job.Shape.Request(assignments)
	s.chargeScope(Scope{Queue: job.Queue, Segment: segment}, total, sign)
	if segment.Model != "" {
		s.chargeModel(job, segment, assignments, total, sign)
	}
}

func (s *State) chargeScope(scope Scope, total resource.Vector, sign int) {
	used := s.ledger.at(scope)
	*used = used.Charged(sign, total)
	if used.IsZero() {
		s.ledger.remove(scope)
	}
}

// chargePieces is charge for each of some clusters. It reads the job's assignments once, since there may be 100,000 of them
// in 1,000 clusters.
func (s *State) chargePieces(job *Job, clusters []string, sign int) {
	if len(clusters) == 0 {
		return
	}
	if len(clusters) == 1 {
		s.charge(job, clusters[0], job.Latest().Assignments, sign)
		return
	}
	byCluster := make(map[string][]*Assignment, len(clusters))
	for _, a := range job.Latest().Assignments {
		byCluster[a.GetCluster()] = append(byCluster[a.GetCluster()], a)
	}
	for _, cluster := range clusters {
		s.charge(job, cluster, byCluster[cluster], sign)
	}
}

// UsedIn returns what is charged to a scope.
func (v *View) UsedIn(scope Scope) resource.Vector {
	top := scope.Queue
	if scope == (Scope{Queue: top}) {
		return v.Queues.Get(top).Used
	}
	// The ledger has only leaves, so that a placement writes few rows.
	used := v.usedByLeaf(scope)
	for below := range v.Queues.From(top + ".") {
		if !Within(below, top) {
			break
		}
		scope.Queue = below
		used = used.Plus(1, v.usedByLeaf(scope))
	}
	return used
}

// usedByLeaf adds up the rows of a cluster, which has one for each model and one for the nodes without.
func (v *View) usedByLeaf(scope Scope) (used resource.Vector) {
	if scope.Cluster == "" {
		return v.ledger.Get(scope)
	}
	for row, amounts := range v.ledger.From(scope) {
		if row.Queue != scope.Queue || row.Cluster != scope.Cluster {
			break
		}
		used.Add(1, amounts)
	}
	return used
}

// UsageOf yields what a leaf queue uses in each cluster: on the nodes without a model, and on those of each model.
func (v *View) UsageOf(leaf string) iter.Seq2[Segment, resource.Vector] {
	return func(yield func(Segment, resource.Vector) bool) {
		for scope, used := range v.ledger.From(Scope{Queue: leaf}) {
			if scope.Queue != leaf || scope.PerOwner || scope.Cluster != "" && !yield(scope.Segment, used) {
				return
			}
		}
	}
}

// Usage is UsageOf for every leaf queue.
func (v *View) Usage() iter.Seq2[Scope, resource.Vector] {
	return func(yield func(Scope, resource.Vector) bool) {
		for scope, used := range v.ledger.All() {
			if scope.Cluster != "" && !yield(scope, used) {
				return
			}
		}
	}
}

// Limits yields the limits on an owner's jobs in a leaf queue, each with the scope that it bounds.
func (v *View) Limits(leaf, owner string) iter.Seq2[Scope, resource.Limit] {
	return func(yield func(Scope, resource.Limit) bool) {
		offer := func(scope Scope, limit resource.Limit) bool { return len(limit) == 0 || yield(scope, limit) }
		for queue := range v.Path(leaf) {
			if !offer(Scope{Queue: queue.Name}, queue.Max) {
				return
			}
			if !offer(Scope{Queue: queue.Name, PerOwner: true, Owner: owner}, queue.UserMax) {
				return
			}
			if len(queue.Local) == 0 {
				continue
			}
			for _, segment := range resource.SortedSegments(queue.Local) {
				if !offer(Scope{Queue: queue.Name, Segment: segment}, queue.Local[segment].Max) {
					return
				}
			}
		}
	}
}

// Limited names the queues for which Limits yields any.
func (v *View) Limited() map[string]bool {
	limited := map[string]bool{}
	for name := range v.Queues.All() {
		for range v.Limits(name, "") {
			limited[name] = true
			break
		}
	}
	return limited
}
