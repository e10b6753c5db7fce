package check

import (
	"regexp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/musterv1"
)

// A plan is made on a state that may be this much older than the one that it is applied to.
const planLatency = time.Second

// Feature level 1 stores no cause for an eviction, only these words, which therefore never change.
var level1Claimant = regexp.MustCompile(`^job (\S+) `)

// claimantOf returns the name of the job for which an attempt was preempted.
func claimantOf(attempt *musterv1.Attempt) string {
	if cause := attempt.GetCause(); cause != nil {
		return cause.GetArgs()["job"]
	}
	return level1Claimant.FindStringSubmatch(attempt.GetMessage())[1]
}

// victims checks the evictions of the last command. A job that has displaced another must say why it waits.
func (c *Checker) victims(before, s State) {
	unfinished := 0
	for _, doc := range s.Jobs {
		if !doc.GetStatus().GetState().Finished() {
			unfinished++
		}
		j := c.jobs[doc.GetName()]
		attempt := latest(doc)
		if attempt.GetReason() == "Preempted" && attempt.GetAttempt() > j.evicted {
			j.evicted = attempt.GetAttempt()
			c.evictions++
			c.victim(before, s, doc, c.jobs[claimantOf(attempt)].doc)
		}
	}
	// Each job may displace each other one on the way to a fair share, but not again and again.
	if most := unfinished * unfinished; c.evictions > most {
		c.fail(5, "%d jobs have been evicted %d times, with no change in demand", unfinished, c.evictions)
	}
	met := s.meetsGuarantees()
	for _, doc := range s.Jobs {
		c.jobs[doc.GetName()].guaranteed.update(met && s.isWithinGuarantee(doc), s.Now)
	}
}

func (c *Checker) victim(before, s State, victim, claimant *musterv1.Job) {
	booked := claimant.GetReservation() != "" && isPending(claimant)
	c.require(booked || claimant.GetStatus().GetReason() == "Preempting", 5,
		"job %s was evicted for %s, which has no claim", victim.GetName(), claimant.GetName())
	c.require(!s.protects(victim.GetQueue()), 5, "job %s was evicted from a protected queue", victim.GetName())

	// A booking, or a guarantee in one cluster, may move guaranteed work.
	local := before.queue(claimant.GetQueue()).GetClusters()
	hasStrongerGround := booked || slices.ContainsFunc(victim.GetStatus().GetPods(), func(pod *musterv1.Pod) bool {
		return len(local[pod.GetCluster()].GetGuarantee()) > 0
	})
	if hasStrongerGround || claimant.GetQueue() == victim.GetQueue() || before.mayHaveLent(claimant, victim) {
		return
	}
	if guaranteed := c.jobs[victim.GetName()].guaranteed; !guaranteed.IsZero() {
		c.require(before.Now.Sub(guaranteed.Time) < planLatency, 5,
			"job %s was within its queue's guarantee, and was evicted for %s", victim.GetName(), claimant.GetName())
	}
}

// mayHaveLent reports whether a job with no time limit may have started on room that was held for another. It must then make way
// even if it is guaranteed, provided that the holder is too.
func (s State) mayHaveLent(holder, doc *musterv1.Job) bool {
	passed := !latest(doc).GetPlacedAt().AsTime().Before(holder.GetStatus().GetSubmittedAt().AsTime())
	return passed && doc.GetTimeLimit() == "" && len(s.guarantee(holder.GetQueue())) > 0
}

// isWithinGuarantee reports whether a job runs, and is surely guaranteed: all that its queue uses is.
func (s State) isWithinGuarantee(doc *musterv1.Job) bool {
	if doc.GetStatus().GetState() != musterv1.JobStatus_Running {
		return false
	}
	guarantee := s.guarantee(doc.GetQueue())
	return guarantee.namesAnyOf(use(doc)) && guarantee.covers(parse(s.queue(doc.GetQueue()).GetStatus().GetUsed()))
}

// noteDemand starts the count of evictions again after anything but a job's start, its eviction, or its progress.
func (c *Checker) noteDemand(before, s State) {
	if c.evictions == 0 {
		return
	}
	sameJobs := slices.EqualFunc(before.Jobs, s.Jobs, func(a, b *musterv1.Job) bool {
		reason := latest(b).GetReason()
		ended := reason != latest(a).GetReason() && reason != "" && reason != "Preempted"
		return a.GetName() == b.GetName() && a.GetPriority() == b.GetPriority() && !ended
	})
	sameNodes := slices.EqualFunc(before.Nodes, s.Nodes, func(a, b *musterv1.Node) bool {
		return !before.hasChanged(a, s) && a.GetName() == b.GetName()
	})
	sameQueues := slices.EqualFunc(before.Queues, s.Queues, func(a, b *musterv1.Queue) bool {
		return proto.Equal(withoutStatus(a), withoutStatus(b))
	})
	if !sameJobs || !sameNodes || !sameQueues {
		c.evictions = 0
	}
}

func withoutStatus(queue *musterv1.Queue) *musterv1.Queue {
	return &musterv1.Queue{
		Name: queue.GetName(), Guarantee: queue.GetGuarantee(), Max: queue.GetMax(), UserMax: queue.GetUserMax(),
		Priority: queue.GetPriority(), PreemptWithin: queue.GetPreemptWithin(), Protected: queue.Protected,
		Clusters: queue.GetClusters(),
	}
}

// hasChanged reports whether one of a State's nodes offers something else in a later State.
func (s State) hasChanged(node *musterv1.Node, later State) bool {
	then := later.node(node.GetCluster(), node.GetName())
	return s.isOpen(node) != later.isOpen(then) || s.hasLost(node, later) || later.hasLost(then, s)
}
