package federation_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/logv1"
)

// sliced has one node of 8 GPUs, and queue q with slices of an hour.
func sliced(t *testing.T, more ...string) *world {
	t.Helper()
	return newWorld(t, cluster("a", 1, "nvidia.com/gpu: 8"), queue("q", append(more, "timeSlice: 1h")...), queue("other"))
}

func TestALongServedAttemptMakesWayAfterItsSliceAtNoCost(t *testing.T) {
	w := sliced(t)
	w.run(job("long", gpus(8), "queue: q"))
	w.pass(10 * time.Minute)
	w.run(job("short", gpus(1), "queue: q"))
	require.Contains(t, w.objections("short"), "SlicesNotOver")
	w.live(50*time.Minute - time.Second)
	require.Equal(t, names{"long"}, w.all(running))
	w.live(2 * time.Second)
	require.Equal(t, names{"short"}, w.all(running))
	require.Contains(t, w.status("long").GetMessage(), "since this job had had its time slice, and far more service")
	require.Contains(t, w.explain("long").GetShare(), "it has run for 1h, and jobs of its queue that have had less service go first until")

	w.complete("short")
	w.complete("long")
	require.Equal(t, "Succeeded Completed", w.is("long"), "it has no retries")
}

func TestSlicesHoldOnlyWithinOneQueueAndPriority(t *testing.T) {
	for name, c := range map[string]struct{ queue, long, short string }{
		"another queue":     {"priority: 0", "queue: q", "queue: other"},
		"a lower priority":  {"priority: 0", "queue: q, priority: 1", "queue: q"},
		"a higher priority": {"priority: 0", "queue: q", "queue: q, priority: 1"},
		"a protected queue": {"protected: true, max: {nvidia.com/gpu: 8}", "queue: q", "queue: q"},
		"a child opts out":  {"priority: 0", "queue: q.steady", "queue: q.steady"},
	} {
		t.Run(name, func(t *testing.T) {
			w := withoutBalancing(sliced(t, c.queue))
			if c.long == "queue: q.steady" {
				w.apply(queue("q.steady", "timeSlice: 0s"))
			}
			w.run(job("long", gpus(8), c.long))
			w.pass(100 * time.Hour)
			w.submit(job("short", gpus(1), c.short))
			w.live(oneDay)
			require.Equal(t, names{"long"}, w.all(running))
			require.EqualValues(t, 1, w.status("long").GetAttempt())
		})
	}
}

func TestJobsThatHaveHadLittleServiceGoFirst(t *testing.T) {
	w := sliced(t)
	w.run(job("old", gpus(8), "queue: q"))
	w.pass(5 * time.Hour)
	w.run(alike("new", 3, gpus(8), "queue: q")...)
	w.restart()
	require.EqualValues(t, 2, w.explain("old").GetJobsAhead())
	for _, name := range []string{"new0", "new1", "new2", "old"} {
		require.Equal(t, names{name}, w.all(running))
		w.complete(name)
		w.obey()
	}
}

func TestLongJobsTakeEverLongerTurns(t *testing.T) {
	w := sliced(t)
	w.run(alike("j", 2, gpus(8), "queue: q")...)
	w.live(10 * oneDay)
	for _, name := range []string{"j0", "j1"} {
		require.Greater(t, w.status(name).GetAttempt(), int32(2))
		require.Less(t, w.status(name).GetAttempt(), int32(10))
	}
}

func TestALongJobGetsItsTurnsAlthoughShortOnesKeepComing(t *testing.T) {
	w := sliced(t).atMidnight()
	w.as("long").run(job("long", gpus(8), "queue: q"))
	w.as("short")
	for i := range 10 * 48 {
		w.apply(job(fmt.Sprint("short", i), gpus(8), "queue: q"), job(fmt.Sprint("spare", i), gpus(8), "queue: q"))
		w.live(30 * time.Minute)
		if name := w.all(running)[0]; name != "long" {
			w.complete(name)
		}
	}
	report, err := w.state.View().Report(by("owner"), w.now)
	require.NoError(t, err)
	for _, item := range report.GetItems() {
		require.Greater(t, item.GetHours()["nvidia.com/gpu"], 8*10*24/4.0, "%s has had a quarter of the time", item.GetOwner())
	}
}

func TestAnElasticJobShrinksForASlice(t *testing.T) {
	w := sliced(t)
	w.run(job("long", "count: 8, minCount: 2, "+gpus(1), "queue: q"))
	w.pass(10 * time.Hour)
	w.run(job("short", gpus(2), "queue: q"))
	require.Equal(t, names{"long", "short"}, w.all(running))
	require.Equal(t, map[string]int{"a": 6}, w.where("long"))
}

func TestARequeuedJobWaitsAsANewOne(t *testing.T) {
	w := sliced(t)
	w.run(job("again", gpus(8), "queue: q"))
	w.pass(5 * time.Hour)
	w.run(job("first", gpus(8), "queue: q"), job("second", gpus(8), "queue: q"))
	w.cancel("again")
	w.act(logv1.ChangeJobs_Requeue, "again")
	require.Zero(t, w.explain("again").GetJobsAhead())
}

func TestManyLongJobsAllGetTurnsAndKeepNoShortOneOut(t *testing.T) {
	w := sliced(t)
	w.run(alike("long", 10, gpus(8), "queue: q")...)
	waited := 0
	for day := range 60 {
		w.live(23 * time.Hour)
		short := fmt.Sprint("short", day)
		w.submit(job(short, gpus(1), "queue: q"))
		hours := 0
		for w.obey(); w.is(short) != "Running"; hours++ {
			require.Less(t, hours, 26, "on day %d", day)
			w.live(time.Hour)
		}
		waited += hours
		w.complete(short)
	}
	require.Less(t, waited, 60*2, "hours in all")
	for i := range 10 {
		attempts := w.status(fmt.Sprint("long", i)).GetAttempts()
		require.WithinDuration(t, w.now, attempts[len(attempts)-1].GetPlacedAt().AsTime(), 14*oneDay)
	}
}

func TestABurstOfJobsThatNeedTwoSlicesDoesNotEvictItself(t *testing.T) {
	w := sliced(t)
	w.run(alike("j", 10, gpus(8), "queue: q")...)
	w.live(time.Hour + time.Second)
	for i := 1; i < 9; i++ {
		w.live(2 * time.Hour)
		require.Equal(t, names{fmt.Sprint("j", i)}, w.all(running))
		w.complete(fmt.Sprint("j", i))
		w.obey()
	}
}

func TestSmallJobsDoNotKeepPassingALargeOneBySlices(t *testing.T) {
	w := sliced(t)
	for i := range 8 {
		if i == 3 {
			w.apply(job("large", gpus(8), "queue: q"))
		}
		w.submit(job(fmt.Sprint("small", i), gpus(4), "queue: q"))
		w.live(40 * time.Minute)
	}
	require.Positive(t, w.status("large").GetAttempt())
}
