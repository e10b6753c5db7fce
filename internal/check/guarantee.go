package check

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-sched/muster/proto/musterv1"
)

// A job avoids a cluster that has failed to start it for no longer than this.
const longestAvoidance = 5 * time.Minute

// Owed requires that no job is plainly owed room for longer than allowed, and returns those that are owed room now. Call it
// often, while brokers and clusters are well, with a State whose jobs say why they wait.
func (c *Checker) Owed(s State, allowed time.Duration) (owed []*musterv1.Job) {
	for _, doc := range s.Jobs {
		owes := isPending(doc) && s.owes(doc)
		if owes {
			owed = append(owed, doc)
		}
		waited := c.jobs[doc.GetName()].owed.update(owes, s.Now)
		if waited > allowed {
			c.fail(5, "job %s is within its queue's guarantee, and has waited for %v: %s",
				doc.GetName(), allowed, doc.GetStatus().GetMessage())
		}
	}
	return owed
}

// owes reports whether a waiting job's least size fits its queue's guarantee beside all that the queue uses, and has room
// once the other queues' borrowers make way.
func (s State) owes(doc *musterv1.Job) bool {
	guarantee := s.guarantee(doc.GetQueue())
	wanted := parse(s.queue(doc.GetQueue()).GetStatus().GetUsed())
	least := amounts{}
	for _, set := range doc.GetPodSets() {
		least.add(int(set.GetMinCount()), set.GetResources())
		wanted.add(int(set.GetMinCount()), set.GetResources())
	}
	if !guarantee.namesAnyOf(least) || !guarantee.covers(wanted) || !s.meetsGuarantees() || s.mayYield(doc) {
		return false
	}
	borrowed := s.borrowed()
	staying := slices.DeleteFunc(slices.Clone(s.Jobs), func(other *musterv1.Job) bool {
		return borrowed[other] && other.GetQueue() != doc.GetQueue() && !s.protects(other.GetQueue())
	})
	return s.plainlyFits(doc, staying)
}

// mayYield reports whether something other than a borrower may rightly keep a job waiting.
func (s State) mayYield(doc *musterv1.Job) bool {
	refused := slices.ContainsFunc(doc.GetStatus().GetAttempts(), func(a *musterv1.Attempt) bool {
		return a.GetReason() == "Refused" || a.GetReason() == "StartTimeout"
	})
	if refused && s.Now.Sub(latest(doc).GetEndedAt().AsTime()) < longestAvoidance {
		return true
	}
	hasRoomAhead := func(r *musterv1.Reservation) bool { return len(ahead(r, s.Now)) > 0 }
	if s.protects(doc.GetQueue()) && slices.ContainsFunc(s.Reservations, hasRoomAhead) {
		return true // it must keep clear of what is booked
	}
	return slices.ContainsFunc(s.Jobs, func(other *musterv1.Job) bool {
		booked := other.GetReservation() != "" && !other.GetStatus().GetState().Finished()
		// A hold binds a job of its own queue, and any job if the holder is within its guarantee.
		mayHold := other != doc && isPending(other) && len(s.guarantee(other.GetQueue())) > 0
		mayBind := mayHold && doc.GetStatus().GetReason() == "RoomHeld"
		return booked || mayBind
	})
}

// guarantee returns a queue's, in force.
func (s State) guarantee(queue string) amounts {
	return parse(s.queue(queue).GetStatus().GetGuarantee())
}

func (a amounts) namesAnyOf(request amounts) bool {
	for name, amount := range a {
		if amount > 0 && request[name] > 0 {
			return true
		}
	}
	return false
}

// covers looks only at the resources that a guarantee names.
func (a amounts) covers(use amounts) bool {
	for name, amount := range a {
		if amount > 0 && use[name] > amount {
			return false
		}
	}
	return true
}

// meetsGuarantees reports whether the open nodes have enough for all guarantees, so that none is scaled down.
func (s State) meetsGuarantees() bool {
	promised, capacity := amounts{}, amounts{}
	for _, queue := range s.Queues {
		if !strings.Contains(queue.GetName(), ".") {
			promised.add(1, queue.GetStatus().GetGuarantee())
		}
	}
	for _, node := range s.Nodes {
		if s.isOpen(node) {
			capacity.add(1, node.GetResources())
			capacity.add(-1, node.GetForeign())
		}
	}
	for name, amount := range promised {
		if amount > capacity[name] {
			return false
		}
	}
	return true
}

// use returns what a job's pods hold in all.
func use(doc *musterv1.Job) amounts {
	total := amounts{}
	for _, pod := range doc.GetStatus().GetPods() {
		if !pod.GetGone() {
			total.add(1, setOf(doc, pod).GetResources())
		}
	}
	return total
}

// mayBeGuaranteedLocally reports whether all of a job's pods are in clusters where its queue has a guarantee.
func (s State) mayBeGuaranteedLocally(doc *musterv1.Job) bool {
	local := s.queue(doc.GetQueue()).GetClusters()
	return !slices.ContainsFunc(doc.GetStatus().GetPods(), func(pod *musterv1.Pod) bool {
		return !pod.GetGone() && len(local[pod.GetCluster()].GetGuarantee()) == 0
	})
}

// borrowed has the jobs that are surely beyond their queue's guarantee. That goes to the oldest attempts that fit it. Where
// part of it is in a cluster others may go first, so only an attempt that could never fit is sure.
func (s State) borrowed() map[*musterv1.Job]bool {
	borrowed := map[*musterv1.Job]bool{}
	guaranteed := map[string]amounts{} // so far, by queue
	for _, doc := range s.Jobs {
		queue := doc.GetQueue()
		own := use(doc)
		if len(own) == 0 {
			continue
		}
		if guaranteed[queue] == nil {
			guaranteed[queue] = amounts{}
		}
		guarantee := s.guarantee(queue)
		with := maps.Clone(own)
		for name := range own {
			with[name] += guaranteed[queue][name]
		}
		switch {
		case doc.GetStatus().GetState() == musterv1.JobStatus_Stopping:
			borrowed[doc] = true
		case s.mayBeGuaranteedLocally(doc):
			continue
		case !guarantee.namesAnyOf(own) || !guarantee.covers(with):
			borrowed[doc] = true
		case len(s.queue(queue).GetClusters()) == 0:
			maps.Copy(guaranteed[queue], with)
		}
	}
	return borrowed
}
