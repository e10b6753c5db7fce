package federation_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

const oneDay = 24 * time.Hour

// atMidnight moves the clock on to the start of 10 September 2001.
func (w *world) atMidnight() *world {
	w.now = w.now.Truncate(oneDay).Add(oneDay)
	return w
}

// hours has a line for each item of a report, with its keys, its hours and any that were lost.
func (w *world) hours(req *musterv1.ReportRequest) (lines []string) {
	report, err := w.state.View().Report(req, w.now)
	require.NoError(w.t, err)
	for _, item := range report.GetItems() {
		line := fmt.Sprintln(item.GetDay(), item.GetQueue(), item.GetOwner(), item.GetCluster(), item.GetModel(), item.GetHours())
		if len(item.GetLostHours()) > 0 {
			line += fmt.Sprint("lost ", item.GetLostHours())
		}
		lines = append(lines, strings.Join(strings.Fields(strings.NewReplacer("map[", "", "]", "", "nvidia.com/", "").Replace(line)), " "))
	}
	return lines
}

func by(keys ...string) *musterv1.ReportRequest { return &musterv1.ReportRequest{By: keys} }

func TestHoursCountRunningAttemptsAndOutliveTheirJobsAndQueues(t *testing.T) {
	w := newWorld(t, cluster("a", 2, "cpu: 8, memory: 64Gi, nvidia.com/gpu: 4"), queue("lab.vision")).atMidnight()
	w.now = w.now.Add(22 * time.Hour)
	w.as("ann").run(job("train", "count: 2, resources: {cpu: 500m, memory: 2Gi, nvidia.com/gpu: 4}", "queue: lab.vision"))
	w.pass(3 * time.Hour)
	want := []string{"2001-09-10 ann cpu:2 memory:8 gpu:16", "2001-09-11 ann cpu:1 memory:4 gpu:8"}
	require.Equal(t, want, w.hours(by("day", "owner")))

	w.complete("train")
	w.pass(8 * oneDay)
	require.Empty(t, w.all(musterv1.JobStatus_Succeeded), "it has been pruned")
	require.NoError(t, w.delete(&logv1.Delete{Kind: &logv1.Delete_Queue{Queue: "lab.vision"}}))
	w.restart()
	require.Equal(t, want, w.hours(by("day", "owner")))
	require.Equal(t, []string{"lab.vision cpu:3 memory:12 gpu:24"}, w.hours(&musterv1.ReportRequest{Queue: "lab"}))
	require.Empty(t, w.hours(&musterv1.ReportRequest{Queue: "la"}))
	require.Empty(t, w.hours(&musterv1.ReportRequest{Owner: "bob"}))
}

func TestHoursAreByClusterAndModelAndEachPieceCountsUntilItIsGone(t *testing.T) {
	nodes := func(name, model string) string {
		return fmt.Sprintf("kind: Cluster, name: %s, backend: simulated, nodes: [{gpuModel: %s, resources: {cpu: 4, nvidia.com/gpu: 2}}]", name, model)
	}
	w := newWorld(t, nodes("east", "h100"), nodes("west", "t4")).atMidnight()
	w.run(job("gang", "count: 2, "+gpus(2), "maxClusters: 2"), job("prepare", oneCPU, "cluster: east"))
	w.pass(time.Hour)
	w.report("gang", "west", logv1.Progress_Gone, &logv1.Outcome{Reason: logv1.Outcome_Completed})
	w.pass(time.Hour)
	want := []string{"east cpu:2", "east h100 gpu:4", "west t4 gpu:2"}
	require.Equal(t, want, w.hours(by("cluster", "model")))
	w.complete("gang")
	require.Equal(t, want, w.hours(by("cluster", "model")))
}

func TestTheHoursOfAPreemptedAttemptAreLost(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "nvidia.com/gpu: 8"), guaranteed("owner", 8), queue("guest")).atMidnight()
	w.run(job("borrower", gpus(8), "queue: guest"))
	w.pass(2 * time.Hour)
	w.claims(job("claimant", gpus(8), "queue: owner"))
	w.complete("claimant")
	w.obey()
	w.pass(30 * time.Minute)
	w.complete("borrower")
	require.Equal(t, []string{"guest gpu:20 lost gpu:16", "owner gpu:8"}, w.hours(by()))
}

func TestAReportHasWholeDaysAndByDefaultTheLast30(t *testing.T) {
	w := newWorld(t, cluster("a", 1, "cpu: 1")).atMidnight()
	began := w.now
	w.run(job("long", oneCPU))
	w.pass(100*oneDay + time.Hour)
	between := func(since, until time.Duration) *musterv1.ReportRequest {
		return &musterv1.ReportRequest{Since: timestamppb.New(began.Add(since)), Until: timestamppb.New(began.Add(until))}
	}
	for range 2 { // while it runs, and then from the state's rows
		require.Equal(t, []string{"default cpu:697"}, w.hours(by()))
		require.Equal(t, []string{"default cpu:1680"}, w.hours(between(10*oneDay, 80*oneDay)))
		require.Equal(t, []string{"default cpu:48"}, w.hours(between(oneDay-time.Second, oneDay+time.Second)))
		w.complete("long")
	}
	for message, req := range map[string]*musterv1.ReportRequest{
		"is not after since":        between(oneDay, oneDay),
		"is in the future":          {Since: timestamppb.New(w.now.Add(oneDay))},
		`a report cannot be by "x"`: by("x"),
		"has owner twice":           by("owner", "owner"),
	} {
		_, err := w.state.View().Report(req, w.now)
		require.ErrorContains(t, err, message)
	}
}

func TestHoursAreKeptForTwoYearsInRecordsThatFollowTheGroups(t *testing.T) {
	w := newWorld(t, cluster("a", 100, "cpu: 1")).atMidnight()
	began := &musterv1.ReportRequest{Since: timestamppb.New(w.now)}
	count := func() (rows int) {
		for _, record := range w.records() {
			if record.GetHours() != nil || record.GetPastUse() != nil {
				rows++
			}
		}
		return rows
	}
	w.run(jobs("j", 100)...)
	w.pass(time.Hour)
	for _, name := range w.all(running) {
		w.complete(name)
	}
	require.Equal(t, 3, count(), "one of hours, and the past use of the queue and of the owner")
	w.pass(731 * oneDay)
	require.Equal(t, []string{"default cpu:100"}, w.hours(began))
	w.pass(oneDay)
	require.Empty(t, w.hours(began))
	w.pass(32 * oneDay)
	w.apply(queue("any"))
	require.Zero(t, count())
}

func TestAfterAnUpgradeHoursCountFromTheRaise(t *testing.T) {
	w := newWorldAt(t, 1, cluster("a", 1, "cpu: 1")).atMidnight()
	w.run(job("old", oneCPU))
	w.pass(5 * time.Hour)
	require.Empty(t, w.hours(by()))
	raised := w.now
	w.raise(federation.SupportedLevel)
	w.pass(2 * time.Hour)
	w.complete("old")
	w.restart()
	require.Equal(t, []string{"default cpu:2"}, w.hours(by()))
	report, err := w.state.View().Report(by(), w.now)
	require.NoError(t, err)
	require.True(t, raised.Equal(report.GetCountedFrom().AsTime()))
}

// BenchmarkReport times reports over a year in which each of 10,000 owners, in 1,000 queues, has held three resources on every day.
func BenchmarkReport(b *testing.B) {
	const queues, owners = 1_000, 10_000
	w := uniform(b, 1_000, 0, queues, "1")
	w.grow(cluster("gpu", owners/8, "cpu: 32, memory: 256Gi, nvidia.com/gpu: 8"))
	since := timestamppb.New(w.now)
	start := func(prefix string) {
		for i := range owners {
			w.as(fmt.Sprint("owner", i)).apply(job(prefix, "resources: {cpu: 2, memory: 8Gi, nvidia.com/gpu: 1}", fmt.Sprint("queue: q", i%queues)))
		}
		require.Len(b, w.fill().running, owners)
	}
	start("past")
	w.now = w.now.Add(365 * oneDay)
	before := liveMiB()
	for len(w.running) > 0 {
		w.finish(0, logv1.Outcome_Completed)
	}
	w.state.Peek()
	size := liveMiB() - before
	start("present")
	w.now = w.now.Add(time.Hour)
	for _, keys := range []string{"queue", "queue,owner,cluster,model", "day"} {
		b.Run(keys, func(b *testing.B) {
			for b.Loop() {
				report, err := w.state.View().Report(&musterv1.ReportRequest{Since: since, By: strings.Split(keys, ",")}, w.now)
				require.NoError(b, err)
				b.ReportMetric(float64(len(report.GetItems())), "rows")
			}
			b.ReportMetric(size, "state-MiB")
		})
	}
}
