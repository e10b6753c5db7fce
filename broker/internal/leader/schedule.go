package leader

import (
	"context"
	"runtime/debug"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/loop"
)

// schedule runs the Scheduler.
func (l *Leader) schedule(ctx context.Context) error {
	for ctx.Err() == nil {
		_, changed := l.Replica.View.Watch()
		pause, err := l.scheduler.Step(ctx)
		if err != nil {
			return err
		}
		// Each step answers a question, and at most one is taken after it. So the others wait in Ask, where they can give up.
		select {
		case question := <-l.questions:
			l.scheduler.Ask(question)
		case <-changed:
		case <-l.slowEnded:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// runRound runs one on the latest View, and shows it to the API and the metrics.
func (l *Leader) runRound(now time.Time) loop.Round {
	began := time.Now()
	round := l.planner.Round(l.Replica.View.Get(), now)
	l.Metrics.Round(round, time.Since(began))
	l.Round.Set(round)
	quick, slow := round.Parts()
	return loop.Round{Index: round.View().Index(), Quick: quick, Slow: slow, Next: round.Next()}
}

func (l *Leader) goSlow(work func()) {
	go func() {
		work()
		l.slowEnded.raise()
	}()
}

// Ask lends the Planner to a question between two rounds. A second Planner would have to index the whole fleet first.
// After an error, the question may still be running.
func (l *Leader) Ask(ctx context.Context, question func(*federation.Planner)) error {
	answered := make(chan error, 1)
	waiting := l.questions
	for {
		select {
		case waiting <- func() { answered <- l.lend(question) }:
			waiting = nil
		case err := <-answered:
			return err
		case <-l.ended:
			return status.Error(codes.Unavailable, "the lead has passed on; ask again")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// lend survives a question's panic, since any viewer may ask and the next leader would be asked the same.
func (l *Leader) lend(question func(*federation.Planner)) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			l.Log.Error("a question to the scheduler failed; please report this", "panic", cause, "stack", string(debug.Stack()))
			l.replacePlanner()
			err = status.Error(codes.Aborted, "the scheduler failed to answer; the leader's log has the cause")
		}
	}()
	question(l.planner)
	return nil
}

// replacePlanner is for one that a question may have left half changed. A Planner is only a cache.
func (l *Leader) replacePlanner() {
	l.planner = federation.NewPlanner(l.Settings)
	l.planner.Round(l.Round.Get().View(), time.Now())
}
