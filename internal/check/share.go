package check

import (
	"regexp"
	"slices"
	"time"

	"github.com/muster-sched/muster/proto/musterv1"
)

var displacedBy = regexp.MustCompile(`^job (\S+) `)

// Evictions requires that room is claimed for whatever job has displaced another since the last State, and that no
// protected job is displaced. It must be shown the State after every command, once Look has seen that.
func (c *Checker) Evictions(s State) {
	for _, doc := range s.Jobs {
		j, attempts := c.jobs[doc.GetName()], doc.GetStatus().GetAttempts()
		if len(attempts) == 0 {
			continue
		}
		if last := attempts[len(attempts)-1]; last.GetReason() == "Preempted" && last.GetAttempt() > j.evicted {
			j.evicted = last.GetAttempt()
			claimant := c.jobs[displacedBy.FindStringSubmatch(last.GetMessage())[1]].doc
			claims := claimant.GetStatus().GetReason() == "Preempting" || claimant.GetReservation() != "" && claimant.GetStatus().GetState() == musterv1.JobStatus_Pending
			c.require(claims, 5, "job %s was evicted for %s, which has no claim", doc.GetName(), claimant.GetName())
			c.require(!s.protects(doc.GetQueue()), 5, "job %s was evicted from a protected queue", doc.GetName())
		}
	}
}

func (s State) protects(leaf string) (protected bool) {
	for _, queue := range s.Queues { // a parent is listed before its children
		if within(leaf, queue) && queue.Protected != nil {
			protected = queue.GetProtected()
		}
	}
	return protected
}

func (s State) guarantee(leaf string) amounts {
	return parse(s.Queues[slices.IndexFunc(s.Queues, func(q *musterv1.Queue) bool { return q.GetName() == leaf })].GetStatus().GetGuarantee())
}

// Owed requires that no job is plainly owed room for longer than allowed. Call it often, while all clusters are well
// and can meet all guarantees.
func (c *Checker) Owed(s State, now time.Time, allowed time.Duration) {
	entitled := slices.DeleteFunc(slices.Clone(s.Jobs), func(doc *musterv1.Job) bool {
		return doc.GetStatus().GetState() != musterv1.JobStatus_Pending || len(s.guarantee(doc.GetQueue())) == 0
	})
	for _, doc := range s.Jobs {
		// Among several, who goes first is the scheduler's to say.
		switch j := c.jobs[doc.GetName()]; {
		case len(entitled) != 1 || doc != entitled[0] || !s.owes(doc):
			j.owedSince = time.Time{}
		case j.owedSince.IsZero():
			j.owedSince = now
		default:
			c.require(now.Sub(j.owedSince) <= allowed, 5, "job %s is within its queue's guarantee, and has waited for %v: %s", doc.GetName(), allowed, doc.GetStatus().GetMessage())
		}
	}
}

// owes reports whether a job of one pod fits its queue's guarantee and limits, and a node, if the queues that have no
// guarantee make way.
func (s State) owes(doc *musterv1.Job) bool {
	set := doc.GetPodSets()[0]
	if len(doc.GetPodSets()) > 1 || set.GetMinCount() > 1 || len(set.GetNodeSelector())+len(doc.GetClusterSelector()) > 0 || doc.GetStatus().GetAttempt() > 0 || doc.GetReservation() != "" {
		return false
	}
	if slices.ContainsFunc(s.Jobs, func(j *musterv1.Job) bool { return j.GetReservation() != "" && !j.GetStatus().GetState().Finished() }) {
		return false // its room may be booked
	}
	staying := slices.DeleteFunc(charges(s.Jobs...), func(c charge) bool { return len(s.guarantee(c.queue)) == 0 && !s.protects(c.queue) })
	return slices.ContainsFunc(s.Nodes, func(node *musterv1.Node) bool {
		pod := charge{doc.GetQueue(), doc.GetStatus().GetOwner(), node.GetCluster(), node.GetName(), parse(set.GetResources())}
		all := append(slices.Clone(staying), pod)
		own := account{takes: func(c charge) bool { return c.queue == pod.queue }}.sum(all)
		for name, amount := range own {
			if amount > s.guarantee(pod.queue)[name] {
				return false
			}
		}
		return !slices.ContainsFunc(append(accounts(s), allowances(s, []*musterv1.Job{doc})...), func(a account) bool { return a.overrun(all, []charge{pod}) != "" })
	})
}
