package loop

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/logv1"
)

// Round is what the Scheduler needs of a federation.Round.
type Round struct {
	// Index is that of the View that the round ran on.
	Index uint64
	// Quick is the plan that is ready, or nil.
	Quick *logv1.Plan
	// Slow works out the rest of the plan, which may take seconds and may be nil. Slow itself is nil if there is no rest.
	Slow func() *logv1.Plan
	// Next is when another round is due even if nothing changes, or the zero time.
	Next time.Time
}

// Scheduler is the leader's loop for rounds. It runs them, logs their plans, and lets questions in between them.
//
// Its caller calls Step at the start, and whenever the View has changed, a question has arrived, a slow part has ended, or the
// pause that the last Step returned is over.
//
// A step waits for each plan to be applied, so one is in flight at a time and every round sees the plans before it. The slow
// part of a round runs beside the loop while later rounds go on. Apply drops what has gone stale of it meanwhile.
type Scheduler struct {
	cfg LeaderConfig
	// latest is nil if a round is due whatever the View and the time.
	latest *Round
	// slow is nil unless a slow part is running, or its plan has yet to be applied.
	slow      *slowPart
	questions []func()
	// offline is true while the broker has no connection to NATS. It logs no plans then.
	offline bool
}

type slowPart struct {
	// plan may be read once done is true.
	plan *logv1.Plan
	done atomic.Bool
	// passedOver is true if a later round's slow part was ignored for this one's sake.
	passedOver bool
}

// Ask has a step call question, at a time when no round runs.
func (s *Scheduler) Ask(question func()) { s.questions = append(s.questions, question) }

// Step takes one turn, and returns how long its caller may pause if nothing arrives.
func (s *Scheduler) Step(ctx context.Context) (pause time.Duration, err error) {
	if err := s.checkBus(ctx); err != nil {
		return 0, err
	}
	if err := s.finishSlowPart(ctx); err != nil {
		return 0, err
	}
	if err := s.runRoundIfDue(ctx); err != nil {
		return 0, err
	}
	s.answerOneQuestion()
	return s.pause()
}

// checkBus treats time without NATS as time without a leader: it is no fault of the clusters'.
func (s *Scheduler) checkBus(ctx context.Context) error {
	offline := !s.cfg.Bus.Connected()
	if offline == s.offline {
		return nil
	}
	s.offline = offline
	s.cfg.Observer.Offline(offline)
	if offline {
		s.cfg.Log.Warn("this broker leads but cannot reach NATS, so no job starts or stops")
		return nil
	}
	s.cfg.Log.Info("jobs start and stop again")
	return s.cfg.Term.Commit(ctx, leadCommand(s.cfg.Federation))
}

// runRoundIfDue runs one even while its plan is of no use, because reads need its reasons and shares.
func (s *Scheduler) runRoundIfDue(ctx context.Context) error {
	now, err := s.cfg.Term.Now()
	if err != nil {
		return err
	}
	if !s.isRoundDue(now) {
		return nil
	}
	round := s.cfg.Round(now)
	s.latest = &round
	s.startSlowPart(round.Slow)
	return s.logPlan(ctx, round.Quick)
}

func (s *Scheduler) isRoundDue(now time.Time) bool {
	if s.latest == nil || s.latest.Index != s.cfg.Term.View().Index() {
		return true
	}
	return !s.latest.Next.IsZero() && !now.Before(s.latest.Next)
}

func (s *Scheduler) logPlan(ctx context.Context, plan *logv1.Plan) error {
	if plan == nil || s.offline {
		return nil
	}
	return s.cfg.Term.Commit(ctx, &logv1.Command{Op: &logv1.Command_Plan{Plan: plan}})
}

// startSlowPart runs one at a time. Until its plan is applied, later rounds would only ask for the same work again.
func (s *Scheduler) startSlowPart(work func() *logv1.Plan) {
	if work == nil || s.offline {
		return
	}
	if s.slow != nil {
		s.slow.passedOver = true
		return
	}
	part := new(slowPart)
	s.slow = part
	s.cfg.GoSlow(func() {
		part.plan = work()
		part.done.Store(true)
	})
}

// finishSlowPart logs the plan of one that has ended. That changes the View, so a round follows. A round also follows if
// another slow part was ignored meanwhile. With neither, a round could only ask for the same fruitless work, for ever.
func (s *Scheduler) finishSlowPart(ctx context.Context) error {
	part := s.slow
	if part == nil || !part.done.Load() {
		return nil
	}
	s.slow = nil
	if part.passedOver {
		s.latest = nil
	}
	return s.logPlan(ctx, part.plan)
}

// answerOneQuestion leaves the others to later steps. So however many wait, a round that is due waits for one at most.
func (s *Scheduler) answerOneQuestion() {
	if len(s.questions) == 0 {
		return
	}
	question := s.questions[0]
	s.questions = s.questions[1:]
	question()
}

// pause lasts a tick at most, because nothing announces that NATS has come or gone, or that the clock was set.
func (s *Scheduler) pause() (time.Duration, error) {
	if len(s.questions) > 0 {
		return 0, nil
	}
	if s.latest.Next.IsZero() {
		return protocol.TickInterval, nil
	}
	now, err := s.cfg.Term.Now()
	if err != nil {
		return 0, err
	}
	return min(max(s.latest.Next.Sub(now), 0), protocol.TickInterval), nil
}
