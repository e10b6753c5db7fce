package decay_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation/internal/decay"
)

func TestWhatIsLeftHalvesWithEachHalfLife(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		halfLife := time.Duration(rapid.Int64Range(1, int64(1000*24*time.Hour)).Draw(t, "half-life"))
		after := time.Duration(rapid.Int64Range(0, 100*int64(halfLife)).Draw(t, "after"))
		require.InDelta(t, math.Exp2(-float64(after)/float64(halfLife)), decay.Left(after, halfLife), 1e-9)
	})
}
