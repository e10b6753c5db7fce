package loop_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/internal/loop"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/logv1"
)

// A bench runs a Scheduler alone, with rounds that plan what a test says.
type bench struct {
	*world
	scheduler *loop.Scheduler
	// slow is the slow part of every round.
	slow func() *logv1.Plan
	// started has the slow parts that wait for the test to run them.
	started []func()
	events  []string
}

func newBench(t *testing.T) *bench {
	b := &bench{world: newWorld(t)}
	var err error
	_, b.scheduler, err = loop.Lead(t.Context(), loop.LeaderConfig{
		Term:     b,
		Bus:      b,
		Observer: unobserved{},
		Round: func(time.Time) loop.Round {
			b.events = append(b.events, "round")
			return loop.Round{Index: b.state.View().Index(), Slow: b.slow}
		},
		GoSlow: func(work func()) { b.started = append(b.started, work) },
		Log:    discard,
	})
	require.NoError(t, err)
	return b
}

func (b *bench) Commit(ctx context.Context, commands ...*logv1.Command) error {
	if commands[0].GetPlan() != nil {
		b.events = append(b.events, "plan")
	}
	return b.world.Commit(ctx, commands...)
}

// step returns what has happened in it, and the pause after it.
func (b *bench) step() (events []string, pause time.Duration) {
	b.events = nil
	pause, err := b.scheduler.Step(b.t.Context())
	require.NoError(b.t, err)
	return b.events, pause
}

func (b *bench) requireStep(want ...string) {
	b.t.Helper()
	events, _ := b.step()
	require.Equal(b.t, want, events)
}

func (b *bench) changeView() {
	b.commit(&logv1.Command{Op: &logv1.Command_Lead{Lead: new(logv1.Lead)}})
}

func TestARoundThatIsDueGoesBeforeAllWaitingQuestions(t *testing.T) {
	b := newBench(t)
	for i := range 1000 {
		b.scheduler.Ask(func() { b.events = append(b.events, fmt.Sprint("question ", i)) })
	}
	b.requireStep("round", "question 0")
	b.requireStep("question 1")
	b.changeView()
	b.requireStep("round", "question 2")
}

func TestTheSchedulerPausesOnlyWhenNoQuestionWaits(t *testing.T) {
	b := newBench(t)
	b.scheduler.Ask(func() {})
	b.scheduler.Ask(func() {})
	_, pause := b.step()
	require.Zero(t, pause)
	_, pause = b.step()
	require.Equal(t, protocol.TickInterval, pause)
}

func TestRoundsGoOnBesideOneSlowPartAtATime(t *testing.T) {
	b := newBench(t)
	b.slow = func() *logv1.Plan { return new(logv1.Plan) }
	b.requireStep("round")
	b.changeView()
	b.requireStep("round")
	require.Len(t, b.started, 1)

	b.started[0]()
	b.requireStep("plan", "round")
	require.Len(t, b.started, 2, "the next slow part begins on a View that shows the plan of the last")
}

func TestAFruitlessSlowPartIsRunAgainOnlyIfTheViewHasChanged(t *testing.T) {
	b := newBench(t)
	b.slow = func() *logv1.Plan { return nil }
	b.requireStep("round")
	b.changeView()
	b.requireStep("round")

	b.started[0]()
	b.requireStep("round")
	b.started[1]()
	b.requireStep()
	require.Len(t, b.started, 2)
}
