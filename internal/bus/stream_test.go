package bus

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/busv1"
)

// pair returns both ends of a stream from the leader to an agent, and a function that has the agent's handler return.
func pair(t *testing.T) (leader, agent *Stream, finish func(error)) {
	nats, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoLog: true, NoSigs: true})
	require.NoError(t, err)
	nats.Start()
	t.Cleanup(nats.Shutdown)
	conn, err := Await(t.Context(), "nats://"+awaitAddress(nats), nil, false, slog.Default())
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	streams, err := conn.Streams()
	require.NoError(t, err)
	t.Cleanup(streams.Close)

	accepted, result := make(chan *Stream, 1), make(chan error, 1)
	require.NoError(t, streams.ServeAsAgent(t.Context(), "east", "a", func(ctx context.Context, _ string, _ *busv1.Open, s *Stream) error {
		accepted <- s
		select {
		case err := <-result:
			return err
		case <-ctx.Done():
			return nil
		}
	}))
	leader, err = streams.DialAgent(t.Context(), "east", "a", new(busv1.Open))
	require.NoError(t, err)
	return leader, <-accepted, func(err error) { result <- err }
}

func awaitAddress(nats *server.Server) string {
	nats.ReadyForConnections(streamTimeout)
	return nats.Addr().String()
}

func TestAStreamDeliversAllThatCameBeforeItsEnd(t *testing.T) {
	for _, problem := range []error{nil, errors.New("the disk is full")} {
		leader, agent, finish := pair(t)
		sent := bytes.Repeat([]byte(rand.Text()), 5*window/26)
		go func() {
			_, _ = agent.Write(sent)
			finish(problem)
		}()
		var got bytes.Buffer
		_, err := leader.WriteTo(&got)
		require.Equal(t, problem, err)
		require.Equal(t, sent, got.Bytes())
		require.ErrorIs(t, leader.Send(new(busv1.Open)), io.ErrClosedPipe)
	}
}

func TestASenderWaitsForItsReceiver(t *testing.T) {
	leader, agent, _ := pair(t)
	written := make(chan int)
	go func() {
		n, _ := agent.Write(make([]byte, 100*window))
		written <- n
	}()
	require.Eventually(t, func() bool {
		leader.mu.Lock()
		defer leader.mu.Unlock()
		return leader.in.taken >= window
	}, streamTimeout, keepAliveInterval/100)
	require.NoError(t, leader.Send(&busv1.Open{Id: "the other way is free"}))
	require.NoError(t, agent.Recv(new(busv1.Open)))
	leader.Close(nil)
	require.Equal(t, window, <-written)
}

func TestAStreamEndsAtALoss(t *testing.T) {
	leader, agent, _ := pair(t)
	require.NoError(t, agent.Send(&busv1.Open{Id: "first"}))
	agent.mu.Lock()
	agent.out.frames++ // as if NATS had dropped one
	agent.mu.Unlock()
	require.NoError(t, agent.Send(&busv1.Open{Id: "third"}))
	got := new(busv1.Open)
	require.NoError(t, leader.Recv(got))
	require.Equal(t, "first", got.GetId())
	require.ErrorIs(t, leader.Recv(got), errLoss)
	require.EqualError(t, agent.Recv(got), errLoss.Error())
}
