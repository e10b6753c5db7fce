package federation_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
)

func requireSame[M proto.Message](t *rapid.T, want, got []M) {
	require.Len(t, got, len(want))
	for i := range want {
		require.True(t, proto.Equal(want[i], got[i]), "want %v\n got %v", want[i], got[i])
	}
}

func restored(t *rapid.T, view *federation.View) *federation.View {
	state, err := federation.Restore(func(yield func(*logv1.Record, error) bool) {
		for record := range view.Records() {
			yield(proto.CloneOf(record), nil)
		}
	})
	require.NoError(t, err)
	return state.View()
}

// A Planner that has seen a whole history must plan as a new one does on a snapshot of it, and Apply must take all that
// they plan.
func TestWarmAndRestoredPlannersAgree(t *testing.T) {
	clusters := rapid.SampledFrom([]string{"a", "b", "c"})
	rapid.Check(t, func(t *rapid.T) {
		draw := func(least, most int) int { return rapid.IntRange(least, most).Draw(t, "n") }
		resize := func(name string) string {
			return cluster(name, draw(1, 3), fmt.Sprintf("cpu: %d, nvidia.com/gpu: %d", draw(2, 6), draw(0, 2)), fmt.Sprintf("labels: {side: %d}", draw(0, 1)))
		}
		w := newWorld(t, resize("a"), resize("b"), resize("c"), queue("x.p", "guarantee: {cpu: 4}"), queue("x.q", "max: {cpu: 6}"))
		var names []string
		pick := func(t *rapid.T) string {
			if len(names) == 0 {
				t.Skip("no job yet")
			}
			return rapid.SampledFrom(names).Draw(t, "job")
		}
		submit := func(*rapid.T) {
			names = append(names, fmt.Sprint("j", len(names)))
			set := fmt.Sprintf("count: %d, minCount: %d, resources: {cpu: %d, nvidia.com/gpu: %d}", draw(2, 5), draw(1, 2), draw(1, 3), draw(0, 3)/3)
			w.apply(job(names[len(names)-1], set, "queue: "+[]string{"default", "x.p", "x.q"}[draw(0, 2)], []string{"retries: 1", "timeLimit: 1m", "clusterSelector: {side: 0}"}[draw(0, 2)],
				fmt.Sprintf("priority: %d, maxClusters: %d", draw(0, 1), draw(1, 3))))
		}
		t.Repeat(map[string]func(*rapid.T){
			"submit":       submit,
			"submit again": submit,
			"start":        func(t *rapid.T) { w.start(pick(t)) },
			"cancel":       func(t *rapid.T) { w.cancel(pick(t)) },
			"lose a piece": func(t *rapid.T) {
				w.report(pick(t), clusters.Draw(t, "cluster"), logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_Reason(draw(0, 3))})
			},
			"resize":  func(t *rapid.T) { w.grow(resize(clusters.Draw(t, "cluster"))) },
			"silence": func(t *rapid.T) { w.silence(clusters.Draw(t, "cluster"), time.Duration(draw(0, 2)/2)*time.Minute) },
			"limit":   func(*rapid.T) { w.apply(queue("x", fmt.Sprintf("max: {cpu: %d}", draw(4, 12)))) },
			"wait":    func(*rapid.T) { w.now = w.now.Add(time.Duration(draw(1, 90)) * time.Second) },
			"": func(t *rapid.T) {
				view := w.state.View()
				twin := restored(t, view)
				requireSame(t, slices.Collect(view.Records()), slices.Collect(twin.Records()))
				warm, cold := w.planner.Round(view, w.now), federation.NewPlanner(federation.Settings{}).Round(twin, w.now)
				requireSame(t, []*logv1.Plan{cold.Plan()}, []*logv1.Plan{warm.Plan()})
				requireSame(t, cold.Queues(), warm.Queues())
				require.Equal(t, cold.Next(), warm.Next())
				if warm.Plan() == nil || draw(0, 3) == 0 { // a plan may also be lost
					return
				}
				w.must(planned(warm.Plan()))
				for _, p := range warm.Plan().GetPlacements() {
					require.Equal(t, p.GetAttempt(), w.state.View().Job(federation.JobID(p.GetJob())).GetStatus().GetAttempt())
				}
			},
		})
	})
}
