package kube

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/muster-sched/muster/member/internal/pod"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
)

// A link is how a piece's pods are reached.
type link uint8

const (
	alone  link = iota // the gang has one pod
	byName             // through a headless service
	byHost             // at their nodes' addresses
)

const (
	masterPort = 29500
	// On the host's network, a port is drawn from below Kubernetes' node ports. The scheduler refuses one that is taken.
	firstHostPort, hostPorts = 20000, 10000
	// Pods that have succeeded get this long to end. A container that a webhook has added may keep them running for ever.
	linger = 3 * time.Second
)

// A run is the life of one piece.
type run struct {
	*Backend
	piece     *busv1.Piece
	namespace string
	link      link
	members   []*member
	wake      chan struct{}
	copiers   sync.WaitGroup

	// These are the agent's orders, under the Backend's mutex. The piece that is started has its peers' addresses.
	started   *busv1.Piece
	halted    *logv1.Outcome
	forgotten bool
}

func (b *Backend) newRun(piece *busv1.Piece) *run {
	r := &run{Backend: b, piece: piece, namespace: b.namespace(piece.GetQueue()), wake: make(chan struct{}, 1)}
	own := pod.Of(piece)
	if world := pod.WorldSize(piece); b.HostNetwork && world > len(own) {
		r.link = byHost
	} else if world > 1 {
		r.link = byName
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range own {
		m := &member{Pod: p, run: r, key: keyFor(piece, p.Rank), port: masterPort, over: make(chan struct{})}
		if r.link == byHost {
			m.port = firstHostPort + rand.Int32N(hostPorts)
		}
		r.members, b.members[m.key] = append(r.members, m), m
	}
	b.runs[piece.GetJob()] = r
	return r
}

func (r *run) nudge() { nudge(r.wake) }

// await asks, under the mutex, whenever something has happened and each second. It reports false if the agent ends first.
func (r *run) await(ctx context.Context, holds func() bool) bool {
	for tick := time.Tick(time.Second); ctx.Err() == nil; {
		r.mu.Lock()
		held := holds()
		r.mu.Unlock()
		if held {
			return true
		}
		select {
		case <-r.wake:
		case <-tick:
		case <-ctx.Done():
		}
	}
	return false
}

// tell is silent once the agent is ending, since calls then fail for that reason alone.
func (r *run) tell(ctx context.Context, report *logv1.Report) {
	if ctx.Err() == nil {
		r.Report(report)
	}
}

// live takes a new piece through its whole life.
func (r *run) live(ctx context.Context) {
	outcome := r.create(ctx)
	if outcome == nil {
		r.tell(ctx, &logv1.Report{Job: r.piece.GetJob(), Attempt: r.piece.GetAttempt(), Progress: logv1.Progress_Prepared, Endpoints: r.endpoints()})
		r.await(ctx, func() bool {
			outcome = r.trouble()
			return outcome != nil || r.started != nil
		})
	}
	if outcome == nil && ctx.Err() == nil {
		outcome = r.ungate(ctx)
	}
	r.finish(ctx, outcome)
}

// adopt goes on with a piece that an earlier run of the agent was told to start, from the report that it last saved.
func (r *run) adopt(ctx context.Context, last *logv1.Report) {
	select {
	case <-r.synced:
	case <-ctx.Done():
		return
	}
	outcome := last.GetOutcome()
	r.mu.Lock()
	r.started = r.piece
	for _, m := range r.members {
		switch {
		case m.view == nil:
			m.verdict = m.outcome(logv1.Outcome_Lost, "has vanished")
			m.end()
		case m.view.gated && outcome == nil:
			outcome = m.outcome(logv1.Outcome_Lost, "was not started before its agent ended")
			fallthrough
		default:
			r.namespace = m.view.Namespace
		}
	}
	r.mu.Unlock()
	if last.GetProgress() == logv1.Progress_Gone {
		r.release(ctx)
	} else {
		r.finish(ctx, outcome)
	}
}

// finish watches the pods unless there is an outcome already, and sees them out.
func (r *run) finish(ctx context.Context, outcome *logv1.Outcome) {
	copying, stopCopying := context.WithCancel(ctx)
	defer stopCopying()
	running, completed := false, time.Time{}
	if outcome == nil {
		r.await(ctx, func() bool {
			r.copyOutput(copying)
			if outcome = r.trouble(); outcome == nil && !running && r.all((*member).hasRun) {
				running = true
				r.tell(ctx, r.piece.Report(logv1.Progress_Running, nil))
			}
			if completed.IsZero() && r.all((*member).hasSucceeded) {
				completed = time.Now()
			} else if !completed.IsZero() && time.Since(completed) > linger {
				outcome = &logv1.Outcome{Reason: logv1.Outcome_Stopped}
			}
			return outcome != nil || r.all((*member).isOver)
		})
	}
	if outcome != nil {
		outcome = r.stop(ctx, copying, outcome)
	}
	if ctx.Err() != nil {
		r.copiers.Wait()
		return
	}
	defer time.AfterFunc(lastOutputTimeout, stopCopying).Stop()
	r.copiers.Wait()

	r.mu.Lock()
	if r.all((*member).hasSucceeded) {
		outcome = &logv1.Outcome{Reason: logv1.Outcome_Completed}
	}
	r.mu.Unlock()
	r.tell(ctx, r.piece.Report(logv1.Progress_Gone, outcome))
	r.release(ctx)
}

func (r *run) all(holds func(*member) bool) bool {
	return !slices.ContainsFunc(r.members, func(m *member) bool { return !holds(m) })
}

// trouble returns why the pods must stop, or nil. Pods fail when their peers vanish, so any other cause goes first.
func (r *run) trouble() (outcome *logv1.Outcome) {
	for _, m := range r.members {
		switch own := cmp.Or(m.verdict, m.lost(0), m.overdue()); {
		case own == nil || own.GetReason() == logv1.Outcome_Completed:
		case outcome == nil || outcome.GetReason() == logv1.Outcome_PodFailed && own.GetReason() != logv1.Outcome_PodFailed:
			outcome = own
		}
	}
	return cmp.Or(outcome, r.halt())
}

// halt returns an outcome from the moment that the piece is told to stop, or its lease runs out.
func (r *run) halt() *logv1.Outcome {
	if lease := time.Duration(r.piece.GetLeaseNanos()); r.halted == nil && lease > 0 && r.started != nil && time.Since(r.touched) > lease {
		r.halted = &logv1.Outcome{Reason: logv1.Outcome_ClusterLost, Message: fmt.Sprintf("the agent of cluster %s was out of touch for %v", r.piece.GetCluster(), lease)}
	}
	return r.halted
}

func (r *run) viewOf(m *member) *podView {
	r.mu.Lock()
	defer r.mu.Unlock()
	return m.view
}
