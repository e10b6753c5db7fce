package check

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster-sched/muster/internal/level"
	"github.com/muster-sched/muster/proto/musterv1"
)

// A job avoids a cluster that has failed to start it for no longer than this.
const longestAvoidance = 5 * time.Minute

// Owed requires that no job is owed room for longer than allowed, that no victim outstays its grace period by as much, and that the end
// of a time slice leads to a placement. It returns the jobs that are owed room now. Call it often, once brokers and clusters are well
// for good, with a State whose jobs say why they wait.
func (c *Checker) Owed(s State, allowed time.Duration) (owed []*musterv1.Job) {
	c.isCalm = true
	c.slicesPayOff(s)
	oracle := sync.OnceValue(func() *Oracle { return NewOracle(s) })
	for _, doc := range s.Jobs {
		mayBeOwed := isPending(doc) && s.hasGuarantee(doc) && !s.mayYield(doc)
		isInDoubt := mayBeOwed && s.hidesRoomFrom(doc)
		owes := mayBeOwed && !isInDoubt && oracle() != nil && oracle().owes(doc)
		if owes {
			owed = append(owed, doc)
		}
		if c.jobs[doc.GetName()].noteOwed(owes, isInDoubt, s.Now) > allowed {
			c.fail(5, "job %s may claim room under a guarantee, and has waited for %v: %s",
				doc.GetName(), allowed, doc.GetStatus().GetMessage())
		}
		isEvicted := doc.GetStatus().GetState() == musterv1.JobStatus_Stopping && latest(doc).GetReason() == "Preempted"
		if most := s.maxGrace(doc); c.jobs[doc.GetName()].stopping.update(isEvicted, s.Now) > most+allowed {
			c.fail(5, "job %s was evicted, and keeps its room for longer than %v", doc.GetName(), most)
		}
	}
	return owed
}

// noteOwed returns for how long a job has been owed room. A spell of doubt stops that clock, and does not set it back.
func (j *job) noteOwed(owes, isInDoubt bool, now time.Time) time.Duration {
	if isInDoubt {
		j.owedBefore += j.owed.update(true, now)
	} else if !owes {
		j.owedBefore = 0
	}
	return j.owedBefore + j.owed.update(owes, now)
}

// maxGrace returns the longest that a job may take to stop once it is evicted.
func (s State) maxGrace(doc *musterv1.Job) time.Duration {
	own, _ := time.ParseDuration(doc.GetGracePeriod())
	if s.Level < level.GraceLimits {
		return own
	}
	for name := range path(doc.GetQueue()) {
		if most, err := time.ParseDuration(s.queue(name).GetMaxGracePeriod()); err == nil {
			return min(own, most)
		}
	}
	return min(own, time.Hour)
}

// Beyond this many pods or running jobs, brute force takes too long.
const mostPodsTried, mostJobsTried = 4, 10

// owes reports whether the guarantees let a waiting job claim room.
func (o *Oracle) owes(doc *musterv1.Job) bool {
	running := slices.DeleteFunc(slices.Clone(o.Jobs), func(other *musterv1.Job) bool { return len(o.charges[other]) == 0 })
	set := doc.GetPodSets()[0]
	isPlain := len(doc.GetPodSets()) == 1 && set.GetSpread() == nil && set.GetPack() == nil
	if !isPlain || set.GetMinCount() > mostPodsTried || len(running) > mostJobsTried {
		return o.plainlyOwes(doc)
	}
	for claim := range o.Claims(doc, running) {
		if len(claim.Victims) > 0 {
			return true
		}
	}
	return o.plainlyOwes(doc)
}

// plainlyOwes reports whether a job fits a guarantee in the fleet or of a model, and has room there once the queues that have none
// make way.
func (o *Oracle) plainlyOwes(doc *musterv1.Job) bool {
	owesOn := func(model string) bool { return o.plainlyOwesIn(segment{model: model}, doc) }
	return o.plainlyOwesIn(wholeFleet, doc) || slices.ContainsFunc(o.models(), owesOn)
}

func (o *Oracle) plainlyOwesIn(in segment, doc *musterv1.Job) bool {
	for queue := range path(doc.GetQueue()) {
		if _, fits := o.standing(o.scopes[in], queue, leastOf(doc, in), nil); !fits {
			continue
		}
		mayGo := func(other *musterv1.Job) bool {
			isGuaranteed := func(name string) bool { return len(o.scopes[wholeFleet].guarantees[name]) > 0 }
			isOutside := slices.Contains(below(doc.GetQueue(), other.GetQueue()), queue)
			isThere := o.charges[other][in.account(other.GetQueue())] != nil
			return isOutside && isThere && !o.protects(other.GetQueue()) && !slices.ContainsFunc(below(other.GetQueue(), queue), isGuaranteed)
		}
		staying := slices.DeleteFunc(slices.Clone(o.Jobs), mayGo)
		if in == wholeFleet && o.plainlyFits(doc, staying) || in != wholeFleet && o.plainlyFitsIn(in, doc, staying) {
			return true
		}
	}
	return false
}

// leastOf returns what a job's least size counts against a guarantee in a segment.
func leastOf(doc *musterv1.Job, in segment) amounts {
	least := amounts{}
	for _, set := range doc.GetPodSets() {
		if in.binds(set) {
			least.add(int(set.GetMinCount()), set.GetResources())
		}
	}
	return least
}

// hasGuarantee reports whether a job's queue has one, or a queue above it.
func (s State) hasGuarantee(doc *musterv1.Job) bool {
	top, _, _ := strings.Cut(doc.GetQueue(), ".")
	return len(s.queue(top).GetStatus().GetGuarantee()) > 0
}

// isBetweenAttempts reports whether a job has room that the API does not show, or shows room that it is about to lose.
func isBetweenAttempts(doc *musterv1.Job) bool {
	status := doc.GetStatus()
	isResized := isPending(doc) && strings.Contains(status.GetMessage(), "is kept for it")
	return status.GetState() == musterv1.JobStatus_Stopping || status.GetReason() == "Preempting" || isResized
}

// hidesRoomFrom reports whether the room that a waiting job seems to be owed may be another's.
func (s State) hidesRoomFrom(doc *musterv1.Job) bool {
	mayTakeIt := func(other *musterv1.Job) bool { return other != doc && isBetweenAttempts(other) }
	return doc.GetStatus().GetReason() != "Preempting" && slices.ContainsFunc(s.Jobs, mayTakeIt)
}

// mayYield reports whether something other than a guarantee may rightly keep a job waiting.
func (s State) mayYield(doc *musterv1.Job) bool {
	if isGated := slices.Contains([]string{"Dependency", "Suspended", "Parallel", "Backoff"}, doc.GetStatus().GetReason()); isGated {
		return true
	}
	if keepsOffBadNodes := strings.Contains(doc.GetStatus().GetMessage(), "where it or other jobs have failed"); keepsOffBadNodes {
		return true
	}
	if mayRest := len(slices.DeleteFunc(slices.Clone(doc.GetStatus().GetAttempts()), earnsNoRest)) >= 2; mayRest {
		return true
	}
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
	mayBorrow := doc.GetTimeLimit() == "" && !s.protects(doc.GetQueue())
	return slices.ContainsFunc(s.Jobs, func(other *musterv1.Job) bool {
		booked := other.GetReservation() != "" && !other.GetStatus().GetState().Finished()
		// A hold binds a job of its own queue, and any job if the holder is within its guarantee.
		mayHold := other != doc && isPending(other) && s.hasGuarantee(other)
		goesFirst := !mayBorrow && other.GetQueue() == doc.GetQueue() && other.GetPriority() > doc.GetPriority() // by rule 7
		return booked || mayHold && (goesFirst || strings.Contains(doc.GetStatus().GetMessage(), "held for job"))
	})
}

func earnsNoRest(a *musterv1.Attempt) bool { return a.GetReason() != "Preempted" || EndedBySlice(a) }
