package federation_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
)

// Pods that ask for nothing leave their queue the neediest, however many of them start.
func TestCostlyJobsThatFitDoNotKeepAnotherQueueFromItsTurn(t *testing.T) {
	const costly = 20
	w := newWorld(t, queue("other"), cluster("east", 10, "cpu: 4", "labels: {zone: a}"))
	w.apply(times(costly, func(i int) string {
		return job(fmt.Sprint("j", i), fmt.Sprintf("count: %d, spread: {key: zone}", musterv1.MaxPods))
	})...)
	w.apply(job("small", oneCPU, "queue: other"))

	w.must(planned(w.planner.Round(w.state.View(), w.now).Plan()))
	require.Contains(t, w.all(starting), "small")
	require.Less(t, len(w.all(starting)), costly, "the first round ends with its budget")
	w.schedule()
	require.Len(t, w.all(starting), costly+1)
}
