package policy

import (
	"iter"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"github.com/muster-sched/muster/federation/internal/preempt"
	"github.com/muster-sched/muster/federation/internal/queues"
	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
)

// RuleSet is some of the rules, with a bit for each.
type RuleSet uint

func (s RuleSet) with(rule int) RuleSet { return s | 1<<rule }

func (s RuleSet) has(rule int) bool { return s&(1<<rule) != 0 }

func (s RuleSet) String() string {
	var names []string
	for i := range rules {
		if s.has(i) {
			names = append(names, rules[i].name)
		}
	}
	return strings.Join(names, ", ")
}

// Right is a claimant's permission to evict by some rules. Its methods take attempts that Rank has seen.
type Right struct {
	Claimant Claimant
	Rules    RuleSet

	policy   *Policy
	released map[string]resource.Vector // what the search under way has taken from each leaf
}

// Rights yields a claimant's rights, the mildest first. Each has the rules of the one before, and one more.
func (p *Policy) Rights(c Claimant) iter.Seq[*Right] {
	return func(yield func(*Right) bool) {
		var set RuleSet
		for i := range rules {
			for _, cluster := range rules[i].clusters(c.Job.Leaf) {
				c.Cluster = cluster
				from := rules[i].from(p, &c)
				p.noteRefusal(from)
				if from > p.now {
					continue
				}
				set = set.with(i)
				if !yield(&Right{Claimant: c, Rules: set, policy: p}) {
					return
				}
			}
		}
	}
}

var wholeFleet = []string{""}

// clusters returns the values of Claimant.Cluster with which the rule is tried.
func (r *rule) clusters(leaf *queues.Queue) []string {
	if !r.perCluster {
		return wholeFleet
	}
	if len(leaf.Record.Local) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(leaf.Record.Local))
}

// noteRefusal keeps the time from which a claimant may use a rule for NextRight, if that time is still to come.
func (p *Policy) noteRefusal(from state.Time) {
	if from > p.now {
		p.nextRight = min(p.nextRight, from)
	}
}

// LacksRights reports whether a blocked job without a hold surely has no right. It is a shortcut past Rights, which most
// blocked jobs take. No larger size has a right that the least size lacks.
func (p *Policy) LacksRights(leaf *queues.Queue, least resource.Vector) bool {
	if len(leaf.Record.Local) > 0 || leaf.Record.Spec.GetPreemptWithin() || p.isGuaranteed(leaf, least) {
		return false
	}
	from := p.mayBalanceFrom(leaf, least)
	p.noteRefusal(from)
	return from > p.now
}

// RulesOf returns every rule that a blocked job may use at its least size. At no larger size can it evict any more.
func (p *Policy) RulesOf(job *Job) RuleSet {
	var set RuleSet
	c := Claimant{Job: job, Total: job.Needs.Least, Blocked: true}
	for right := range p.Rights(c) {
		set = right.Rules
	}
	return set
}

// WidestRight returns a right that reaches every attempt which any job of a leaf could evict by some rules, if that job
// has no hold and no more than the given priority.
func (p *Policy) WidestRight(leaf *queues.Queue, priority int32, set RuleSet) *Right {
	terms := &state.Terms{LineKey: state.LineKey{Queue: leaf.Name, Owner: "\x00"}} // No owner has this name.
	someOfEach := slices.Repeat(resource.Vector{1}, len(p.view.Resources))
	job := &Job{Terms: terms, Priority: priority, Leaf: leaf}
	return &Right{Claimant: Claimant{Job: job, Total: someOfEach, Blocked: true}, Rules: set, policy: p}
}

// Ground returns why an attempt must make way for the claimant, or false if it need not.
func (r *Right) Ground(a *preempt.Allocation) (logv1.Victim_Ground, bool) {
	p := r.policy
	switch {
	case a.OutsideFleet: // It could not run again before all its pieces are gone.
		return 0, false
	case IsLeaving(a):
		return logv1.Victim_Leaving, p.now < p.HangsAt(p.KilledAt(a.Job))
	case a.Protected || a.Booked:
		return 0, false
	}
	for set := uint(r.Rules); set != 0; set &= set - 1 { // each of the right's rules, the mildest first
		if ground, ok := rules[bits.TrailingZeros(set)].ground(p, &r.Claimant, a); ok {
			return ground, true
		}
	}
	return 0, false
}

// MayEvict reports whether an attempt must make way for the claimant.
func (r *Right) MayEvict(a *preempt.Allocation) bool {
	_, ok := r.Ground(a)
	return ok
}

// Balances reports whether the right includes the evening out of shares.
func (r *Right) Balances() bool { return r.Rules.has(evenOutShares) }

// Query returns the search for the right's victims, for the claimant at the sizes that its total stands for.
func (r *Right) Query(sizes []int) preempt.Query {
	q := preempt.Query{
		Request:         r.policy.Request(r.Claimant.Job, r.Claimant.Total),
		Sizes:           sizes,
		IsCandidate:     r.MayEvict,
		Price:           r.price,
		OnRelease:       r.noteRelease,
		OnlyPreemptible: r.ReachesOnlyBorrowers(),
	}
	q.Request.OnlyCluster = r.Claimant.Cluster
	if r.Balances() {
		q.AllowsAll = r.leavesIdeals
	}
	return q
}

// ReachesOnlyBorrowers reports whether every attempt that the right may evict is beyond its queue's guarantee.
func (r *Right) ReachesOnlyBorrowers() bool {
	for i := range rules {
		if r.Rules.has(i) && !rules[i].onlyBorrowers {
			return false
		}
	}
	return true
}

// Permits reports whether the victims that a search has found may all be evicted now.
func (r *Right) Permits(victims []*preempt.Allocation) bool {
	return r.keepsPace(victims) && r.keepsGuaranteeInUse(victims)
}

// keepsGuaranteeInUse reports whether a claimant that evicts guaranteed attempts of its own queue would be guaranteed in their
// place. If not, those victims could reclaim the guarantee from another queue, and the two queues could evict in a circle.
// That takes a second queue with a guarantee and jobs, so without one the answer is yes.
func (r *Right) keepsGuaranteeInUse(victims []*preempt.Allocation) bool {
	leaf := r.Claimant.Job.Leaf
	var freed resource.Vector
	for _, a := range victims {
		if a.Queue == leaf.Name && a.Standing > preempt.Borrowed && !IsLeaving(a) {
			freed = freed.Plus(1, a.Total)
		}
	}
	if freed == nil || r.policy.unusedGuarantee(leaf).inFleet.plus(freed).covers(r.Claimant.Total) {
		return true
	}
	for _, other := range r.policy.tree.Leaves {
		if other != leaf && other.Record.Jobs > 0 && !other.Guarantee.IsZero() {
			return false
		}
	}
	return true
}
