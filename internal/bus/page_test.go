package bus

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/busv1"
)

func TestAMessageThatLacksAPageIsDropped(t *testing.T) {
	message := &busv1.Up{Differences: []string{strings.Repeat("x", 2*pageBytes)}}
	a, err := paginate(message)
	require.NoError(t, err)
	b, err := paginate(message)
	require.NoError(t, err)
	require.Len(t, a, 3)

	partial, pages := assembler{}, slices.Concat([][]byte{a[0], a[2], b[1], b[2]}, b)
	for i, page := range pages {
		whole, err := partial.add("subject", page, new(busv1.Up))
		require.NoError(t, err)
		require.Equal(t, i == len(pages)-1, whole)
	}
}
