// Package strikes tells whether the quick failures on a node are the node's fault, or the jobs'.
//
// A failure is the node's if the job has done well elsewhere since. A job without retries cannot show that, so its peers may:
// the jobs near it that run the same program. That is weaker evidence, so it takes more failures.
package strikes

import (
	"maps"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

const (
	// Least is how many jobs must have failed on a node and done well elsewhere. With peers' evidence it takes leastWithPeers.
	Least, leastWithPeers = 3, 5
	// A job does well if it has succeeded, or has run for so many times as long as it took to fail, and for at least shortestProof.
	proofFactor   = 5
	shortestProof = 3 * time.Second
	// A job's peers are sought among so many ids before and after its own, and so many programs are compared.
	peerDistance, programsCompared = 256, 16
)

// Verdict says that a node fails the jobs of an owner, or with the empty name everybody's.
type Verdict struct {
	Owner string
	Jobs  int
}

// A tally counts the strikes that are the node's fault, by their evidence.
type tally struct{ byItself, byPeers int }

func (t tally) sum() int { return t.byItself + t.byPeers }

func (t tally) suffices() bool { return t.byItself >= Least || t.sum() >= leastWithPeers }

// Weigh returns the verdicts on a node. It also returns when some job will have run for long enough to change them, or 0.
func Weigh(v *state.View, node state.Pair, now state.Time) (verdicts []Verdict, next state.Time) {
	w := &weighing{view: v, node: node, now: now}
	byOwner := map[string][]state.Strike{}
	for _, strike := range v.Strikes.Get(node) {
		byOwner[strike.Owner] = append(byOwner[strike.Owner], strike)
	}
	var all tally
	owners := map[string]bool{} // whose jobs the node is known to fail
	for _, owner := range slices.Sorted(maps.Keys(byOwner)) {
		t := w.tally(byOwner[owner])
		all.byItself, all.byPeers = all.byItself+t.byItself, all.byPeers+t.byPeers
		if t.sum() > 0 {
			owners[owner] = true
		}
		if t.suffices() {
			verdicts = append(verdicts, Verdict{Owner: owner, Jobs: t.sum()})
		}
	}
	for _, key := range v.SetAsidesOf(node) {
		owners[key.Owner] = true
	}
	if len(owners) > 1 && all.suffices() {
		verdicts = []Verdict{{Jobs: all.sum()}}
	}
	return verdicts, w.next
}

type weighing struct {
	view      *state.View
	node      state.Pair
	now, next state.Time
}

// tally is for the strikes of one owner.
func (w *weighing) tally(strikes []state.Strike) (t tally) {
	var unproven []*state.Job
	var longest time.Duration
	for _, strike := range strikes {
		switch job := w.view.Job(strike.Job); {
		case job == nil:
		case w.doesWell(job, strike.Ran):
			t.byItself++
		case !w.hasFailedElsewhere(job):
			unproven = append(unproven, job)
			longest = max(longest, strike.Ran)
		}
	}
	if len(unproven) == 0 || !w.peersDoWell(unproven[0], longest) {
		return t
	}
	for _, job := range unproven {
		if runsTheSame(job, unproven[0]) {
			t.byPeers++
		}
	}
	return t
}

// doesWell reports whether a job has succeeded, or has outlasted a failure, on other nodes.
func (w *weighing) doesWell(job *state.Job, failedAfter time.Duration) bool {
	isOnNode := func(a *state.Assignment) bool { return state.NodeOf(a) == w.node }
	attempt := job.Latest()
	if job.State != state.Succeeded && job.State != state.Running || attempt != nil && slices.ContainsFunc(attempt.Assignments, isOnNode) {
		return false
	}
	if job.State == state.Succeeded {
		return true
	}
	proven := attempt.Started + state.Time(max(proofFactor*failedAfter, shortestProof))
	if proven > w.now && (w.next == 0 || proven < w.next) {
		w.next = proven
	}
	return proven <= w.now
}

func (w *weighing) hasFailedElsewhere(job *state.Job) bool {
	return slices.ContainsFunc(job.Attempts, func(a state.Attempt) bool {
		return a.Outcome.GetReason() == logv1.Outcome_PodFailed && a.Outcome.GetNode() != state.NodeName(w.node)
	})
}

// peersDoWell reports whether some peer of a job does well elsewhere, and none has failed elsewhere.
func (w *weighing) peersDoWell(job *state.Job, failedAfter time.Duration) bool {
	someDoWell, compared := false, 0
	for id, other := range w.view.Jobs.From(job.ID - min(job.ID, peerDistance)) {
		if id > job.ID+peerDistance {
			break
		}
		if other.Owner != job.Owner || other.ShapeKey != job.ShapeKey {
			continue
		}
		hasFailed := w.hasFailedElsewhere(other)
		if !hasFailed && (someDoWell || !w.doesWell(other, failedAfter)) {
			continue
		}
		if compared++; compared > programsCompared {
			return false
		}
		if runsTheSame(job, other) {
			if hasFailed {
				return false
			}
			someDoWell = true
		}
	}
	return someDoWell
}

// runsTheSame reports whether two jobs have the same images and commands. Their variables may differ, as those of tasks do.
func runsTheSame(a, b *state.Job) bool {
	if a.Array != nil && b.Array != nil && a.Array.ID == b.Array.ID {
		return true
	}
	return slices.EqualFunc(a.Spec().GetPodSets(), b.Spec().GetPodSets(), func(x, y *musterv1.PodSet) bool {
		return x.GetImage() == y.GetImage() && slices.Equal(x.GetCommand(), y.GetCommand())
	})
}
