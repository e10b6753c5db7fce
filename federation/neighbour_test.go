package federation_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
)

// Pods that ask for nothing leave their queue the neediest, however many of them start.
func TestCostlyJobsThatFitDoNotKeepAnotherQueueFromItsTurn(t *testing.T) {
	for name, c := range map[string]struct{ nodes, pods int }{
		"they spend the round's budget": {nodes: 10, pods: musterv1.MaxPods},
		"they fill the plan":            {nodes: 1000, pods: 1000},
	} {
		t.Run(name, func(t *testing.T) {
			const costly = 20
			w := newWorld(t, queue("other"), cluster("east", c.nodes, "cpu: 4", "labels: {zone: a}"))
			w.apply(times(costly, func(i int) string {
				return job(fmt.Sprint("j", i), fmt.Sprintf("count: %d, spread: {key: zone}", c.pods))
			})...)
			w.apply(job("small", oneCPU, "queue: other"))

			w.must(planned(w.planner.Round(w.state.View(), w.now).Plan()))
			require.Contains(t, w.all(starting), "small")
			require.Less(t, len(w.all(starting)), costly, "the first round ends early")
			w.schedule()
			require.Len(t, w.all(starting), costly+1)
		})
	}
}
