package leader_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/broker/internal/leader"
	"github.com/muster-sched/muster/broker/internal/metrics"
	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/broker/internal/roster"
	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/embedded"
	"github.com/muster-sched/muster/internal/protocol"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/storage/raftstore"
)

// patience only keeps a test that has failed from hanging.
const patience = 2 * time.Minute

var discard = slog.New(slog.DiscardHandler)

// lead runs a Leader on real Raft and NATS until the test ends.
func lead(t *testing.T) (context.Context, *leader.Leader) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	address, stopNATS, err := embedded.NATS()
	require.NoError(t, err)
	t.Cleanup(stopNATS)
	conn, err := bus.Connect(address, nil, false, discard)
	require.NoError(t, err)
	t.Cleanup(conn.Close)

	state, err := replica.Open(raftstore.Config{Dir: t.TempDir(), Address: "alone", Log: discard})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, state.Close()) })
	require.NoError(t, state.Bootstrap([]raftstore.Server{state.Self()}))
	require.Eventually(t, func() bool { return state.Term().Leads() }, patience, 10*time.Millisecond)

	term := replica.Writer{Term: state.Term(), Now: func() (time.Time, error) { return time.Now(), nil }}
	l, err := leader.Begin(ctx, leader.Config{
		Replica: state,
		Term:    term,
		Roster:  roster.New(state, term, nil, discard),
		Bus:     conn,
		Silence: time.Hour,
		Metrics: metrics.New(state, conn, nil),
		Log:     discard,
	})
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() { _ = l.Run(ctx) })
	t.Cleanup(running.Wait)
	return ctx, l
}

func TestAnAgentJoinsAndIsAnsweredWhileTheSchedulerIsStuck(t *testing.T) {
	ctx, l := lead(t)
	stuck := make(chan struct{})
	go func() {
		_ = l.Ask(ctx, func(*federation.Planner) {
			close(stuck)
			<-t.Context().Done()
		})
	}()
	<-stuck

	downs, err := l.Bus.Downs(ctx, "east")
	require.NoError(t, err)
	agent := &logv1.Agent{Id: "a", Run: 1}
	cluster := &musterv1.Cluster{Name: "east", Backend: federation.Simulated}
	l.Bus.SendUp("east", &busv1.Up{Agent: agent, Sent: 1, Inventory: protocol.Inventory(cluster)})
	require.Equal(t, busv1.Ack_Serving, nextAnswer(ctx, t, downs).GetRole())
	l.Bus.SendUp("east", &busv1.Up{Agent: agent, Sent: 2})
	require.EqualValues(t, 2, nextAnswer(ctx, t, downs).GetSent())
}

func nextAnswer(ctx context.Context, t *testing.T, downs <-chan bus.Message[*busv1.Down]) *busv1.Ack {
	for {
		select {
		case down := <-downs:
			if ack := down.Body.GetAck(); ack != nil {
				return ack
			}
		case <-ctx.Done():
			require.FailNow(t, "a heartbeat has had no answer")
		}
	}
}

// Each question changes the View, so the next one must find that a round has come between them.
func TestARoundRunsBetweenAnyTwoOfAFloodOfQuestions(t *testing.T) {
	ctx, l := lead(t)
	const questions = 50
	errs := make(chan error, 2*questions)
	roundsMissed := 0
	var asking sync.WaitGroup
	for range questions {
		asking.Go(func() {
			errs <- l.Ask(ctx, func(*federation.Planner) {
				if l.Round.Get().View().Index() != l.Replica.View.Get().Index() {
					roundsMissed++
				}
				_, err := l.Term.Commit(ctx, &logv1.Command{Op: &logv1.Command_Lead{Lead: new(logv1.Lead)}})
				errs <- err
			})
		})
	}
	asking.Wait()
	for range cap(errs) {
		require.NoError(t, <-errs)
	}
	require.Zero(t, roundsMissed)
}

func TestAQuestionThatPanicsCostsOnlyItsOwnAnswerAndThePlanner(t *testing.T) {
	ctx, l := lead(t)
	var damaged, next *federation.Planner
	err := l.Ask(ctx, func(planner *federation.Planner) {
		damaged = planner
		panic("a fault in explain")
	})
	require.Equal(t, codes.Aborted, status.Code(err))
	require.NoError(t, l.Ask(ctx, func(planner *federation.Planner) { next = planner }))
	require.NotSame(t, damaged, next)
}
