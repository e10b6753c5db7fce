// Package strikes tells whether the quick failures on a node are the node's fault, or the jobs'.
//
// A failure is the node's if the job has done well elsewhere since. A job without retries cannot show that, so its peers may:
// the jobs near it that run the same program. That is weaker evidence, so it takes more failures.
package strikes

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/muster-sched/muster/federation/internal/state"
	"github.com/muster-sched/muster/proto/logv1"
)

const (
	// Least is how many jobs must have failed on a node and done well elsewhere. With peers' evidence it takes leastWithPeers.
	Least, leastWithPeers = 3, 5
	// A job does well if it has succeeded, or has run for so many times as long as it took to fail, and for at least shortestProof.
	proofFactor   = 5
	shortestProof = 3 * time.Second
	// A job's peers are sought among so many ids before and after its own.
	peerDistance = 256
)

// Verdict says that a node fails the jobs of an owner, or with the empty name everybody's.
type Verdict struct {
	Owner string
	// Jobs counts those that show it. With none, the node is only suspected: enough jobs would show it, if those that run
	// elsewhere go on running. A node can fail a whole array in the time that this takes.
	Jobs int
}

// A tally counts the strikes that are the node's fault, by their evidence.
type tally struct{ byItself, byPeers int }

func (t tally) sum() int { return t.byItself + t.byPeers }

func (t tally) suffices() bool { return t.byItself >= Least || t.sum() >= leastWithPeers }

// Weigh returns the verdicts on a node. It also returns when some job will have run for long enough to change them, or 0.
func Weigh(v *state.View, node state.Pair, now state.Time) (verdicts []Verdict, next state.Time) {
	w := &weighing{view: v, node: node, now: now}
	later := &weighing{view: v, node: node, now: math.MaxInt64}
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
		} else if later.tally(byOwner[owner]).suffices() {
			verdicts = append(verdicts, Verdict{Owner: owner})
		}
	}
	for _, key := range v.SetAsidesOf(node) {
		if v.SetAsides.Get(key).Jobs > 0 {
			owners[key.Owner] = true
		}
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
	unproven := map[uint32][]*state.Job{} // by program
	longest := map[uint32]time.Duration{}
	for _, strike := range strikes {
		switch job := w.view.Job(strike.Job); {
		case job == nil:
		case w.doesWell(job, strike.Ran):
			t.byItself++
		case !w.hasFailedElsewhere(job):
			unproven[job.Program] = append(unproven[job.Program], job)
			longest[job.Program] = max(longest[job.Program], strike.Ran)
		}
	}
	for program, jobs := range unproven {
		if len(jobs) > 1 && w.peersDoWell(jobs[0], longest[program]) {
			t.byPeers += len(jobs)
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
	someDoWell := false
	for id, other := range w.view.Jobs.From(job.ID - min(job.ID, peerDistance)) {
		if id > job.ID+peerDistance {
			break
		}
		if other.Program != job.Program || other.Owner != job.Owner || other.ShapeKey != job.ShapeKey {
			continue
		}
		if w.hasFailedElsewhere(other) {
			return false
		}
		someDoWell = someDoWell || w.doesWell(other, failedAfter)
	}
	return someDoWell
}
