package federation_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

func TestAPreviewSaysWhatApplyThenDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d, settings := dice{t}, federation.Settings{HoldAfter: 20 * time.Second}
		w := d.busyWorld(settings)
		var docs []string
		for i := range d.roll(1, 5) {
			switch name := fmt.Sprint("new", i); d.roll(0, 5) {
			case 0:
				docs = append(docs, d.queue(d.pick("x.p", "y")))
			case 1:
				docs = append(docs, d.reservation(w, name), job(name, oneCPU, "queue: y, reservation: "+name))
			default:
				docs = append(docs, d.job(name, ""))
			}
		}
		before, trial := w.state.View(), *w
		records := slices.Collect(before.Records())
		trial.state = before.Fork()
		applied, foreseen := trial.try(new(logv1.Command), docs...)
		preview := federation.NewPreview(trial.state, settings, w.now)
		for preview.Step() {
			continue
		}
		plan := preview.Result(applied, before)
		requireSame(t, records, slices.Collect(w.state.View().Records()))

		_, err := w.try(new(logv1.Command), docs...)
		require.Equal(t, fmt.Sprint(foreseen), fmt.Sprint(err))
		// The agents stop all that they are told to, and then the rounds go on.
		for w.schedule(); len(w.all(stopping)) > 0; w.schedule() {
			for _, name := range w.all(stopping) {
				for cluster := range w.where(name) {
					w.report(name, cluster, logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_Stopped})
				}
			}
		}
		want, got := map[string]string{}, map[string]string{}
		for _, job := range plan.GetEvictions() {
			got[job.GetName()] = "evicted; "
		}
		for _, job := range plan.GetStarts() {
			got[job.GetName()] += fmt.Sprint(job.GetPods())
		}
		for _, job := range plan.GetWaits() {
			got[job.GetName()] += job.GetReason()
		}
		for id, job := range w.jobs() {
			name, old, now := job.GetName(), before.Job(id).GetStatus(), job.GetStatus()
			if old.GetState() == running && now.GetAttempts()[old.GetAttempt()-1].GetReason() == "Preempted" {
				want[name] = "evicted; "
			}
			if now.GetState() == starting {
				want[name] += fmt.Sprint(now.GetPods())
			} else if old == nil && now.GetState() == musterv1.JobStatus_Pending {
				want[name] += w.status(name).GetReason()
			}
		}
		require.Equal(t, want, got)
	})
}
