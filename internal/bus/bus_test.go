package bus_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/internal/bus"
	"github.com/muster-sched/muster/internal/embedded"
	"github.com/muster-sched/muster/proto/busv1"
)

func TestAMessageLargerThanNATSTakesArrivesWhole(t *testing.T) {
	url, stop, err := embedded.NATS()
	require.NoError(t, err)
	defer stop()
	conn, err := bus.Connect(url, nil, false, slog.Default())
	require.NoError(t, err)
	defer conn.Close()
	ups, err := conn.Ups(t.Context())
	require.NoError(t, err)

	conn.SendUp("east", &busv1.Up{Differences: []string{strings.Repeat("x", 5<<20)}})
	up := <-ups
	require.Equal(t, "east", up.Address)
	require.Len(t, up.Body.GetDifferences()[0], 5<<20)
}
