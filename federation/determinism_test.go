package federation_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/bound"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func requireSame[M proto.Message](t require.TestingT, want, got []M) {
	require.Len(t, got, len(want))
	for i := range want {
		require.True(t, proto.Equal(want[i], got[i]), "want %v\n got %v", want[i], got[i])
	}
}

func restored(t require.TestingT, view *federation.View) *federation.View {
	state, err := federation.Restore(func(yield func(*logv1.Record, error) bool) {
		for record := range view.Records() {
			yield(proto.CloneOf(record), nil)
		}
	})
	require.NoError(t, err)
	return state.View()
}

// A Planner that has seen a whole history must plan as a new one does on a snapshot of it, whatever it was asked
// in between, and Apply must take all that they plan.
func TestWarmAndRestoredPlannersAgree(t *testing.T) {
	clusters := rapid.SampledFrom([]string{"a", "b", "c"})
	rapid.Check(t, func(t *rapid.T) {
		d, settings := dice{t}, federation.Settings{HoldAfter: 20 * time.Second, Flow: "always"}
		settings.HalfLife = time.Duration(d.roll(0, 2)) * time.Minute
		if d.roll(0, 2) == 2 {
			settings = lowered(settings, map[bound.Bound]int{
				bound.RoundWork: d.roll(0, 200), bound.IdleWork: d.roll(0, 100), bound.WorkBeforeShortcut: 0,
			})
		}
		w := d.world(settings)
		var names []string
		pick := func(t *rapid.T) string {
			if len(names) == 0 {
				t.Skip("no job yet")
			}
			return rapid.SampledFrom(names).Draw(t, "job")
		}
		submit := func(*rapid.T) {
			names = append(names, fmt.Sprint("j", len(names)))
			w.as(d.pick("", "other")).apply(d.job(names[len(names)-1], d.pick("retries: 1", "timeLimit: 1m", "timeLimit: 5m", "clusterSelector: {side: 0}")))
		}
		t.Repeat(map[string]func(*rapid.T){
			"submit":       submit,
			"submit again": submit,
			"submit two sets": func(*rapid.T) {
				names = append(names, fmt.Sprint("j", len(names)))
				second := fmt.Sprintf("podSets: [{name: second, command: [work], count: %d, %s}, {name: first, ", d.roll(1, 3), cpus(d.roll(1, 2)))
				w.apply(strings.Replace(d.job(names[len(names)-1], d.pick("", "timeLimit: 2m")), "podSets: [{", second, 1))
			},
			"book": func(*rapid.T) {
				name := d.pick("r0", "r1", "r2")
				if _, err := w.try(new(logv1.Command), d.reservation(w, name)); err == nil {
					names = append(names, fmt.Sprint("j", len(names)))
					w.apply(job(names[len(names)-1], "count: 3, minCount: 1, "+oneCPU, "maxClusters: 2, queue: y, reservation: "+name))
				}
			},
			"start":  func(t *rapid.T) { w.start(pick(t)) },
			"cancel": func(t *rapid.T) { w.cancel(pick(t)) },
			"lose a piece": func(t *rapid.T) {
				w.report(pick(t), clusters.Draw(t, "cluster"), logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_Reason(d.roll(0, 3))})
			},
			"resize":  func(t *rapid.T) { w.grow(d.cluster(clusters.Draw(t, "cluster"))) },
			"silence": func(t *rapid.T) { w.silence(clusters.Draw(t, "cluster"), time.Duration(d.roll(0, 2)/2)*time.Minute) },
			"limit": func(*rapid.T) {
				policy := func() string {
					return d.pick("order: age", "order: fair", "timeSlice: 2s", "order: fair, timeSlice: 20s")
				}
				w.apply(policy()+", "+d.queue("y"), queue("x", fmt.Sprintf("max: {cpu: %d}", d.roll(16, 20)), policy()))
			},
			"obey": func(*rapid.T) { w.obey() },
			"cordon": func(t *rapid.T) {
				name := clusters.Draw(t, "cluster")
				cordon := &logv1.Cordon{Cluster: name, Node: d.pick("", name+"-0", name+"-1"), Action: musterv1.CordonRequest_Action(d.roll(0, 2))}
				_, _ = w.do(&logv1.Command{Op: &logv1.Command_Cordon{Cordon: cordon}}) // there may be no such node
			},
			"settle": func(*rapid.T) { w.schedule() },
			"wait":   func(*rapid.T) { w.now = w.now.Add(time.Duration(d.roll(1, 90)) * time.Second) },
			"": func(t *rapid.T) {
				view := w.state.View()
				twin := restored(t, view)
				requireSame(t, slices.Collect(view.Records()), slices.Collect(twin.Records()))
				warm, cold := w.planner.Round(view, w.now), federation.NewPlanner(settings).Round(twin, w.now)
				requireSame(t, []*logv1.Plan{cold.Plan()}, []*logv1.Plan{warm.Plan()})
				requireSame(t, cold.Queues(), warm.Queues())
				require.Equal(t, cold.Next(), warm.Next())
				requireSame(t, slices.Collect(twin.Reservations("", w.now)), slices.Collect(view.Reservations("", w.now)))
				w.explainAll(warm)
				if warm.Plan() == nil || d.roll(0, 3) == 0 { // a plan may also be lost
					return
				}
				fork := twin.Fork()
				_, err := fork.Apply(&logv1.Command{Time: w.now.UnixNano(), Op: planned(proto.CloneOf(warm.Plan())).Op})
				require.NoError(t, err)
				w.must(planned(warm.Plan()))
				requireSame(t, slices.Collect(fork.View().Records()), slices.Collect(w.state.View().Records()))
				for _, p := range warm.Plan().GetPlacements() {
					require.Equal(t, p.GetAttempt(), w.state.View().Job(federation.JobID(p.GetJob())).GetStatus().GetAttempt())
				}
			},
		})
	})
}
