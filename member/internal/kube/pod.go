package kube

import (
	"fmt"
	"strings"
	"time"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/logv1"
)

// A message from the cluster is cut at this many characters, since it goes into the log.
const longestMessage = 1000

// A trackedPod is one pod of a worker's piece, with what is known of it.
type trackedPod struct {
	pod.Pod
	key       podKey
	subdomain string        // its overlay's, if that has one
	cluster   string        // the cluster's name, for messages
	port      int32         // the port that the pod's peers dial, if it is the first of its set
	wake      wakeup        // wakes the pod's worker
	stopped   chan struct{} // closed once the pod's containers are known to have stopped

	// The Backend's mutex guards the fields below.
	view    *podView // nil until the pod is known to exist
	removed bool     // whether the API server no longer has the pod
	// endedBeforeDeletion is true once any view has shown that, since a later one may not.
	endedBeforeDeletion bool
	// verdict says how the pod ends, as far as that shows yet. It is final once the phase is, or the pod is removed.
	verdict        *logv1.Outcome
	isFinal        bool
	obstacle       obstacle
	nodeDeadSince  time.Time // zero unless the pod may still run on a node that is unreachable or deleted
	sendingWorkdir bool
	// copied is nil until its output is being copied, and is closed at the end of that. Only the worker's goroutine sets it.
	copied chan struct{}
}

// update takes in a later view of the pod, and wakes the worker.
func (p *trackedPod) update(view *podView, removed bool) {
	if p.view != nil && p.view.UID != view.UID {
		return // This is another pod of the same name.
	}
	p.view = view
	if removed {
		p.removed = true
	}
	p.endedBeforeDeletion = p.endedBeforeDeletion || endedBeforeDeletion(view)
	if !p.isFinal {
		p.verdict = p.judge()
		p.isFinal = p.removed || hasFinalPhase(view.status)
	}
	p.updateObstacle(time.Now())
	// A pod that is being deleted can no longer be bound.
	willNeverRun := view.DeletionTimestamp != nil && view.node == ""
	if p.removed || hasFinalPhase(view.status) || willNeverRun {
		p.markStopped()
	}
	p.wake.notify()
}

func (p *trackedPod) hasStopped() bool { return isClosed(p.stopped) }

func (p *trackedPod) markStopped() {
	if !p.hasStopped() {
		close(p.stopped)
	}
}

func (p *trackedPod) hasRun() bool { return p.view != nil && p.view.hasRun() }

// seemsToSucceed reports whether the main container has exited 0, and nothing shows yet that it was told to stop.
func (p *trackedPod) seemsToSucceed() bool { return p.verdict.GetReason() == logv1.Outcome_Completed }

func (p *trackedPod) hasSucceeded() bool { return p.isFinal && p.seemsToSucceed() }

// outcome returns an outcome whose message names the pod, and then says what became of it.
func (p *trackedPod) outcome(reason logv1.Outcome_Reason, format string, args ...any) *logv1.Outcome {
	what := strings.ToValidUTF8(fmt.Sprintf(format, args...), "")
	what = strings.TrimRight(what, ": \n") // The cluster's own message, which comes last, may be empty.
	message := fmt.Sprintf("rank %d on %s/%s %.*s", p.Rank, p.cluster, p.Node, longestMessage, what)
	return &logv1.Outcome{Reason: reason, Message: message, Rank: new(p.Rank)}
}

// observeNode keeps track of how long the pod's node has been dead. The view is nil for a node that was deleted.
func (p *trackedPod) observeNode(node *nodeView) {
	nodeIsAlive := node != nil && node.condition != unreachable
	if p.hasStopped() || nodeIsAlive {
		p.nodeDeadSince = time.Time{}
	} else if p.nodeDeadSince.IsZero() {
		p.nodeDeadSince = time.Now()
	}
}

func (p *trackedPod) isOnDeadNode() bool { return !p.nodeDeadSince.IsZero() }

// lostOutcome returns an outcome once the pod's node has been dead for lostAfter plus some extra time, and nil until
// then. With a lostAfter of 0, the job waits for its node for ever.
func (p *trackedPod) lostOutcome(lostAfter, extra time.Duration) *logv1.Outcome {
	if !p.isOnDeadNode() || lostAfter == 0 {
		return nil
	}
	if time.Since(p.nodeDeadSince) < lostAfter+extra {
		return nil
	}
	return p.outcome(logv1.Outcome_ClusterLost, "was given up, since its node was not heard from for %v", lostAfter)
}
