package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// Pods whose main containers have all succeeded get this long to stop. A container that a webhook has added may keep them
// running for ever.
const lingerTimeout = 3 * time.Second

// A worker takes one piece through its life: it creates the pods, ungates them, watches them, stops them if it must,
// reports their result, and removes them.
//
// Several steps return an outcome. That is nil if all is well, and otherwise says why the pods must stop.
type worker struct {
	backend   *Backend
	piece     *busv1.Piece
	namespace string
	network   network
	pods      []*trackedPod
	wake      wakeup         // notified at each order, and at each change of a pod
	copiers   sync.WaitGroup // the goroutines that copy the pods' output
	unpacking chan struct{}  // holds an element for each pod that is being sent its workdir
	// hasHostnames is true once its pods are in their subdomains. The Backend's servicesMu guards it.
	hasHostnames bool
	// grace is the piece's grace period in nanoseconds. An order to stop may cut it.
	grace atomic.Int64

	// The Backend's mutex guards these. The first three are the agent's orders.
	started    *busv1.Piece   // the piece as it was told to start, with its peers' addresses; nil until then
	halted     *logv1.Outcome // nil until the piece is told to stop, or its lease runs out
	forgotten  bool           // whether the log has the piece's result
	attachment attachment
	gone       bool // whether all its pods have stopped, and that is reported
}

// addWorker makes a piece's worker and tracks its pods. The caller starts the worker's goroutine.
func (b *Backend) addWorker(piece *busv1.Piece) *worker {
	pods := pod.Of(piece)
	w := &worker{
		backend:   b,
		piece:     piece,
		namespace: b.cfg.Settings.namespaceOf(piece.GetQueue()),
		network:   chooseNetwork(b.cfg.Settings, len(pods), pod.WorldSize(piece)),
		wake:      newWakeup(),
		unpacking: make(chan struct{}, unpacksAtOnce),
	}
	w.grace.Store(piece.GetGraceNanos())
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range pods {
		tracked := &trackedPod{
			Pod:       p,
			key:       keyFor(piece, p.Rank),
			subdomain: subdomainOf(p.Set),
			cluster:   piece.GetCluster(),
			port:      w.network.choosePort(),
			wake:      w.wake,
			stopped:   make(chan struct{}),
		}
		w.pods = append(w.pods, tracked)
		b.tracked[tracked.key] = tracked
	}
	b.workers[piece.GetJob()] = w
	return w
}

// runNew takes a new piece through its whole life.
func (w *worker) runNew(ctx context.Context) {
	outcome := w.fetchWorkdir(ctx)
	if outcome == nil {
		outcome = w.createObjects(ctx)
	}
	if outcome == nil {
		prepared := w.piece.Report(logv1.Progress_Prepared, nil)
		prepared.Endpoints, prepared.Hosts = w.endpoints(), w.hosts()
		w.report(ctx, prepared)
		outcome = w.awaitStartOrder(ctx)
	}
	if outcome == nil && ctx.Err() == nil {
		outcome = w.ungatePods(ctx)
	}
	w.runToEnd(ctx, outcome)
}

// runAdopted goes on with a piece that an earlier run of the agent was told to start, from the report that it last saved.
func (w *worker) runAdopted(ctx context.Context, last *logv1.Report) {
	select {
	case <-w.backend.synced:
	case <-ctx.Done():
		return
	}
	outcome := w.adoptPods(last.GetOutcome())
	if last.GetProgress() == logv1.Progress_Gone {
		w.release(ctx)
	} else {
		w.runToEnd(ctx, outcome)
	}
}

// adoptPods looks at what the informer has found of an adopted piece's pods. It is given the outcome that was saved, if
// any, and returns the outcome to go on with.
func (w *worker) adoptPods(outcome *logv1.Outcome) *logv1.Outcome {
	w.backend.mu.Lock()
	defer w.backend.mu.Unlock()
	w.started = w.piece
	w.attachment.isLost = w.pods[0].IsInteractive(w.piece) // A session ends with its agent.
	for _, p := range w.pods {
		if p.view == nil {
			p.verdict = p.outcome(logv1.Outcome_Lost, "has vanished")
			p.markStopped()
			continue
		}
		w.namespace = p.view.Namespace // The earlier run may have had other settings.
		if p.view.gated && outcome == nil {
			outcome = p.outcome(logv1.Outcome_Lost, "was not started before its agent ended")
		}
	}
	return outcome
}

// runToEnd watches the pods unless there is an outcome already, stops them if it must, reports the piece gone, and
// removes it.
func (w *worker) runToEnd(ctx context.Context, outcome *logv1.Outcome) {
	copyCtx, stopCopying := context.WithCancel(ctx)
	defer stopCopying()
	copyOutput := func() { w.startCopiers(copyCtx) }

	if outcome == nil {
		if slices.ContainsFunc(w.piece.GetPodSets(), hasVolumes) {
			w.backend.goroutines.Go(func() { w.watchMounts(copyCtx) })
		}
		outcome = w.watchPods(ctx, func() {
			w.startUnpackers(copyCtx)
			copyOutput()
		})
		w.addHint(ctx, outcome)
	}
	if outcome != nil {
		outcome = w.stopPods(ctx, outcome, copyOutput)
	}
	if ctx.Err() != nil {
		w.copiers.Wait()
		return
	}
	copyDeadline := time.AfterFunc(lastOutputTimeout, stopCopying)
	defer copyDeadline.Stop()
	w.copiers.Wait()
	w.checkProbes(ctx)

	gone := w.piece.Report(logv1.Progress_Gone, w.finalOutcome(outcome))
	gone.CompletedSets = w.completedSets(w.podsWhere((*trackedPod).hasSucceeded))
	w.report(ctx, gone)
	w.release(ctx)
}

func hasVolumes(set *busv1.PodSet) bool { return set.GetKubernetes().GetFields()["volumes"] != nil }

// watchPods returns nil once all pods have stopped by themselves, or an outcome as soon as they must be stopped. It
// reports the piece running when all its pods are. It calls serve, under the mutex, each time that it looks.
func (w *worker) watchPods(ctx context.Context, serve func()) *logv1.Outcome {
	var (
		outcome         *logv1.Outcome
		reportedRunning bool
		launchers       launcherWatch
		succeededAt     time.Time // when all main containers were first seen to have exited 0
	)
	w.poll(ctx, func() bool {
		serve()
		outcome = w.checkForTrouble()
		if w.watchLaunchers(ctx, &launchers, outcome) {
			outcome = nil
			return false
		}
		if outcome == nil && !reportedRunning && w.allPods((*trackedPod).hasRun) {
			reportedRunning = true
			w.report(ctx, w.piece.Report(logv1.Progress_Running, nil))
		}
		if succeededAt.IsZero() {
			if w.allPods((*trackedPod).seemsToSucceed) {
				succeededAt = time.Now()
			}
		} else if time.Since(succeededAt) > lingerTimeout {
			outcome = &logv1.Outcome{Reason: logv1.Outcome_Stopped}
		}
		return outcome != nil || w.allPods((*trackedPod).hasStopped)
	})
	return outcome
}

// finalOutcome revises what the pods were stopped for, which is nil if they were not, now that their verdicts are final. If
// all have succeeded, so has the piece. And what seemed a failure, or a success, may have been the kubelet's eviction.
func (w *worker) finalOutcome(outcome *logv1.Outcome) *logv1.Outcome {
	w.backend.mu.Lock()
	defer w.backend.mu.Unlock()
	if w.allPods((*trackedPod).hasSucceeded) && !w.attachment.isLost {
		return &logv1.Outcome{Reason: logv1.Outcome_Completed}
	}
	var troubles troubles
	switch {
	case outcome == nil || outcome.GetReason() == logv1.Outcome_Stopped:
	case outcome.GetReason() == logv1.Outcome_PodFailed:
		troubles.add(outcome)
	default:
		return outcome
	}
	for _, p := range w.pods {
		// The agent itself has deleted the others.
		if p.isFinal && (!p.wasEndedByDeletion() || p.wasTakenByItsNode()) {
			troubles.add(p.verdict)
		}
	}
	return cmp.Or(troubles.cause(), outcome, w.checkSession())
}

// troubles gathers the outcomes of a piece's pods.
type troubles struct{ firstFailure, firstOther *logv1.Outcome }

// add takes an outcome that may be nil.
func (t *troubles) add(outcome *logv1.Outcome) {
	switch {
	case outcome == nil || outcome.GetReason() == logv1.Outcome_Completed:
	case outcome.GetReason() == logv1.Outcome_PodFailed:
		t.firstFailure = cmp.Or(t.firstFailure, outcome)
	default:
		t.firstOther = cmp.Or(t.firstOther, outcome)
	}
}

// cause returns the one that explains the others, or nil. Pods fail when their peers vanish, so any other goes before a failure.
func (t *troubles) cause() *logv1.Outcome { return cmp.Or(t.firstOther, t.firstFailure) }

// checkForTrouble returns why the pods must stop, or nil. The caller holds the mutex.
func (w *worker) checkForTrouble() *logv1.Outcome {
	var troubles troubles
	for _, p := range w.pods {
		p.observeNode(w.backend.cachedNode(p.Node))
		lost := p.lostOutcome(w.lostAfter(), 0)
		stuck := p.obstacle.outcomeAt(time.Now(), w.backend.cfg.Settings.PullTimeout)
		troubles.add(cmp.Or(p.verdict, lost, stuck))
	}
	w.checkLease()
	return cmp.Or(w.checkSession(), troubles.cause(), w.halted)
}

// checkLease halts a started piece whose lease has run out. The caller holds the mutex.
func (w *worker) checkLease() {
	lease := time.Duration(w.piece.GetLeaseNanos())
	if lease <= 0 || w.started == nil || w.halted != nil {
		return
	}
	if time.Since(w.backend.touched) > lease {
		message := fmt.Sprintf("the agent of cluster %s was out of touch for %v", w.piece.GetCluster(), lease)
		w.halted = &logv1.Outcome{Reason: logv1.Outcome_ClusterLost, Message: message}
	}
}

// lostAfter returns how long a pod's node may be dead before the pod is given up, or 0 for no limit.
func (w *worker) lostAfter() time.Duration { return time.Duration(w.piece.GetLostAfterNanos()) }

func (w *worker) gracePeriod() time.Duration { return time.Duration(w.grace.Load()) }

// poll calls step under the mutex until step returns true: at once, whenever the worker is woken, and each second. It
// returns false if the agent ends first.
func (w *worker) poll(ctx context.Context, step func() (done bool)) bool {
	ticks := time.Tick(time.Second)
	for ctx.Err() == nil {
		w.backend.mu.Lock()
		done := step()
		w.backend.mu.Unlock()
		if done {
			return true
		}
		select {
		case <-w.wake:
		case <-ticks:
		case <-ctx.Done():
		}
	}
	return false
}

// report is silent once the agent is ending, since calls then fail for that reason alone.
func (w *worker) report(ctx context.Context, report *logv1.Report) {
	if ctx.Err() == nil {
		w.backend.cfg.Report(report)
	}
}

// allPods reports whether something holds for every pod. The caller holds the mutex.
func (w *worker) allPods(holds func(*trackedPod) bool) bool {
	for _, p := range w.pods {
		if !holds(p) {
			return false
		}
	}
	return true
}

// podsWhere takes the mutex to list the pods for which something holds.
func (w *worker) podsWhere(holds func(*trackedPod) bool) []*trackedPod {
	w.backend.mu.Lock()
	defer w.backend.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.pods), func(p *trackedPod) bool { return !holds(p) })
}

// viewOf takes the mutex to read a pod's view, which is nil unless the pod is known to exist.
func (w *worker) viewOf(p *trackedPod) *podView {
	w.backend.mu.Lock()
	defer w.backend.mu.Unlock()
	return p.view
}
