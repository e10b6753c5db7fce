package check

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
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
	c.remember(before)
	unfinished, claims := 0, map[*musterv1.Job][]*musterv1.Job{}
	endsSlice := false
	for _, doc := range s.Jobs {
		if !doc.GetStatus().GetState().Finished() {
			unfinished++
		}
		j := c.jobs[doc.GetName()]
		attempt := latest(doc)
		if attempt.GetReason() == "Preempted" && attempt.GetAttempt() > j.evicted {
			j.evicted = attempt.GetAttempt()
			c.evictions++
			claimant := c.jobs[claimantOf(attempt)].doc
			c.victim(s, doc, claimant)
			if EndedBySlice(attempt) {
				c.sliceVictim(doc, claimant)
				endsSlice = true
			}
			if groundOf(doc) != otherGround {
				claims[claimant] = append(claims[claimant], doc)
			}
		}
	}
	if endsSlice { // Other jobs wait after that, as after a change in demand.
		c.evictions = 0
	}
	// Each job may displace each other one on the way to a fair share, but not again and again.
	if most := unfinished * unfinished; c.evictions > most {
		c.fail(5, "%d jobs have been evicted %d times, with no change in demand", unfinished, c.evictions)
	}
	for claimant, victims := range claims {
		allows := func(earlier State) bool {
			return earlier.mayHaveAllowed(cmp.Or(named(earlier.Jobs, claimant.GetName()), claimant), victims, s) // It may have moved since.
		}
		c.require(slices.ContainsFunc(c.recent, allows), 5,
			"job %s, or another that was evicted for %s, was safe by the rules for guarantees", victims[0].GetName(), claimant.GetName())
	}
}

// remember keeps the states that a plan may have been made on, if it is applied to the given one.
func (c *Checker) remember(s State) {
	c.recent = append(c.recent, s)
	for len(c.recent) > 1 && s.Now.Sub(c.recent[1].Now) > planLatency && s.Seen-c.recent[1].Seen > planLatency {
		c.recent = c.recent[1:]
	}
}

func (c *Checker) victim(s State, victim, claimant *musterv1.Job) {
	booked := claimant.GetReservation() != "" && isPending(claimant)
	c.require(booked || claimant.GetStatus().GetReason() == "Preempting", 5,
		"job %s was evicted for %s, which has no claim", victim.GetName(), claimant.GetName())
	c.require(!s.protects(victim.GetQueue()), 5, "job %s was evicted from a protected queue", victim.GetName())
}

type ground int

const (
	otherGround ground = iota
	guaranteeGround
	clusterGround
	modelGround
	shareGround
)

// groundOf reads a victim's message, since level 1 stores nothing else.
func groundOf(victim *musterv1.Job) ground {
	switch message := latest(victim).GetMessage(); {
	case strings.HasSuffix(message, "guarantee back"):
		return guaranteeGround
	case strings.HasSuffix(message, "guarantee in that cluster back"):
		return clusterGround
	case strings.HasSuffix(message, "guarantee of that GPU model back"):
		return modelGround
	case strings.HasSuffix(message, "shares"):
		return shareGround
	}
	return otherGround
}

// Beyond this many victims, to try their orders takes too long. The first few must have one too.
const mostVictimsOrdered = 10

// mayHaveAllowed reports whether a plan that was made on a State, and led to a later one, could have evicted some victims within
// the rules. The API does not show a claim's nodes, nor what an elastic victim keeps, so it gives those the benefit of the doubt.
func (s State) mayHaveAllowed(claimant *musterv1.Job, victims []*musterv1.Job, after State) bool {
	c := s.court()
	if !c.meetsGuarantees() {
		return true
	}
	c.allowForPlan(after)
	lacked := slices.Collect(maps.Keys(leastOf(claimant, wholeFleet)))
	hasTitle := func(in *scope, victim *musterv1.Job) bool {
		asked := leastOf(claimant, in.segment)
		return slices.ContainsFunc(below(claimant.GetQueue(), victim.GetQueue()), func(queue string) bool {
			return slices.ContainsFunc(lacked, func(name string) bool {
				isEntitled, fits := c.standing(in, queue, asked, []string{name})
				asksForNamed, _ := c.standing(in, queue, asked, nil)
				return isEntitled || fits || asksForNamed && in.guarantees[queue][name] == 0
			})
		})
	}
	mayGo := func(victim *musterv1.Job, gone ledger) bool {
		ground := groundOf(victim)
		for _, in := range c.scopes {
			isTheScope := (in.cluster != "") == (ground == clusterGround) && (in.model != "") == (ground == modelGround)
			if isTheScope && (ground == shareGround || hasTitle(in, victim)) && c.mayLose(in, victim, claimant.GetQueue(), lacked, false, gone) {
				return true
			}
		}
		return false
	}
	loss := func(victim *musterv1.Job) ledger {
		if isElastic(victim) {
			return nil
		}
		return s.chargesOf(victim)
	}
	return someOrder(victims[:min(len(victims), mostVictimsOrdered)], ledger{}, loss, mayGo)
}

func isElastic(doc *musterv1.Job) bool {
	return slices.ContainsFunc(doc.GetPodSets(), func(set *musterv1.PodSet) bool { return set.GetMinCount() < set.GetCount() })
}

// allowForPlan has a court doubt what a plan that led to a later State has changed. The plan does not count the attempts that
// stop, nor those in clusters that take no work. It counts what it starts and what is claimed, in any segment and up to the job's
// full size. It also knows the model of a node that has gone.
func (c *court) allowForPlan(after State) {
	c.used = c.chargesOf(slices.DeleteFunc(slices.Clone(c.Jobs), func(doc *musterv1.Job) bool {
		// A victim that was not told to start yet is pending again at once.
		later := named(after.Jobs, doc.GetName())
		isStopping := later.GetStatus().GetState() == musterv1.JobStatus_Stopping || isPending(later)
		return isStopping || slices.ContainsFunc(doc.GetStatus().GetPods(), func(pod *musterv1.Pod) bool { return !c.takesWork(pod.GetCluster()) })
	})...)
	for _, doc := range slices.Concat(c.Jobs, after.Jobs) {
		isNew := doc.GetStatus().GetAttempt() > named(c.Jobs, doc.GetName()).GetStatus().GetAttempt()
		reason := latest(doc).GetReason()
		mayShrink := reason == "Preempted" && (isPending(doc) || isElastic(doc))
		mayComeBack := (reason == "Resized" || mayShrink) && !doc.GetStatus().GetState().Finished()
		if !isNew && !mayComeBack && doc.GetStatus().GetReason() != "Preempting" && !c.hidesModel(doc) {
			continue
		}
		for _, set := range doc.GetPodSets() {
			for queue := range path(doc.GetQueue()) {
				for in := range c.scopes {
					c.mayUse.add(in.account(queue), int(set.GetCount()), set.GetResources())
				}
			}
		}
	}
}

// JobsChanged notes that a user has updated, suspended or requeued jobs, which is a change in demand.
func (c *Checker) JobsChanged() { c.evictions = 0 }

// noteDemand starts the count of evictions again after anything but a job's start, its eviction, or its progress.
func (c *Checker) noteDemand(before, s State) {
	if c.evictions == 0 {
		return
	}
	sameJobs := slices.EqualFunc(before.Jobs, s.Jobs, func(a, b *musterv1.Job) bool {
		reason := latest(b).GetReason()
		ended := reason != latest(a).GetReason() && reason != "" && reason != "Preempted" && reason != "Resized"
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
		Clusters: queue.GetClusters(), GpuModels: queue.GetGpuModels(), MaxGracePeriod: queue.GetMaxGracePeriod(),
	}
}

// hasChanged reports whether one of a State's nodes offers something else in a later State.
func (s State) hasChanged(node *musterv1.Node, later State) bool {
	then := later.node(node.GetCluster(), node.GetName())
	return s.isOpen(node) != later.isOpen(then) || s.hasLost(node, later) || later.hasLost(then, s)
}
