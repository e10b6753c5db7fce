package replay

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-sched/muster/proto/musterv1"
)

var submitted = time.Date(2027, time.January, 5, 9, 0, 0, 0, time.UTC)

func at(seconds float64) *timestamppb.Timestamp {
	return timestamppb.New(submitted.Add(toMilliseconds(seconds)))
}

// liveJob has one pod of one CPU.
func liveJob(attempts ...*musterv1.Attempt) *musterv1.Job {
	return &musterv1.Job{
		Name: "train", Queue: "lab", TimeLimit: "1m",
		PodSets: []*musterv1.PodSet{{Name: "main", Resources: map[string]string{"cpu": "1"}}},
		Status: &musterv1.JobStatus{
			Owner: "ana", SubmittedAt: at(0), Attempts: attempts, Pods: []*musterv1.Pod{{PodSet: "main"}},
		},
	}
}

// roundTrip exports jobs 100 s after they were submitted, and reads them back.
func roundTrip(t *testing.T, docs ...*musterv1.Job) (text string, jobs []job, leftOut []string) {
	t.Helper()
	var out strings.Builder
	leftOut, err := Export(&out, docs, at(100).AsTime())
	require.NoError(t, err)
	trace, err := ReadTrace("t.csv", strings.NewReader(out.String()))
	require.NoError(t, err)
	return out.String(), trace.jobs, leftOut
}

func TestAnExportedGangReadsBackTheSame(t *testing.T) {
	sets := []podSet{
		{count: 1, resources: map[string]string{"cpu": "500m"}},
		{count: 2, resources: map[string]string{"memory": "16Gi", "nvidia.com/gpu": "4"}, models: []string{"h100", "a100"}},
		{count: 1, resources: map[string]string{"amd.com/gpu": "1"}},
	}
	doc := liveJob(&musterv1.Attempt{StartedAt: at(10), EndedAt: at(17.2), Size: 4})
	doc.PodSets, doc.Status.Pods = nil, nil
	for i, name := range []string{"launcher", "workers", "viewer"} {
		doc.PodSets = append(doc.PodSets, &musterv1.PodSet{Name: name, Resources: sets[i].resources, GpuModels: sets[i].models})
		for range sets[i].count {
			doc.Status.Pods = append(doc.Status.Pods, &musterv1.Pod{PodSet: name})
		}
	}
	text, jobs, leftOut := roundTrip(t, doc)
	require.Equal(t, "job,timestamp,duration,num_gpus,queue,owner,time_limit,gpu_models,pod_sets\n"+
		"train,2027-01-05T09:00:00.000Z,7.2,9,lab,ana,60,h100|a100,"+
		"1 x cpu=500m + 2 x memory=16Gi nvidia.com/gpu=4 + 1 x amd.com/gpu=1 gpu_models=\n", text)
	require.Equal(t, []job{{id: "1", queue: "lab", owner: "ana", line: 2, run: 7200 * time.Millisecond, limit: time.Minute, sets: sets}}, jobs)
	require.Empty(t, leftOut)
}

func TestTheExportedTimeIsThatOfAllAttempts(t *testing.T) {
	for name, c := range map[string]struct {
		attempts   []*musterv1.Attempt
		run, limit time.Duration
	}{
		"still running": {[]*musterv1.Attempt{{StartedAt: at(70)}}, 30 * time.Second, time.Minute},
		"one never started": {
			[]*musterv1.Attempt{{EndedAt: at(5)}, {StartedAt: at(10), EndedAt: at(20)}}, 10 * time.Second, time.Minute,
		},
		"stopped at its limit": {[]*musterv1.Attempt{{StartedAt: at(0), EndedAt: at(62)}}, time.Minute, time.Minute},
		"longer together than the limit": {
			[]*musterv1.Attempt{{StartedAt: at(0), EndedAt: at(40)}, {StartedAt: at(50), EndedAt: at(90)}}, 80 * time.Second, 0,
		},
		"larger at first": {
			[]*musterv1.Attempt{{StartedAt: at(0), EndedAt: at(10), Size: 3}, {StartedAt: at(20), EndedAt: at(25), Size: 1}},
			35 * time.Second, time.Minute,
		},
	} {
		_, jobs, _ := roundTrip(t, liveJob(c.attempts...))
		require.Equal(t, []time.Duration{c.run, c.limit}, []time.Duration{jobs[0].run, jobs[0].limit}, name)
	}
}

func TestAnExportCountsWhatItLeavesOut(t *testing.T) {
	forgotten := liveJob()
	forgotten.Status.State = musterv1.JobStatus_Succeeded
	_, jobs, leftOut := roundTrip(t, liveJob(), liveJob(&musterv1.Attempt{EndedAt: at(1)}), forgotten, liveJob(&musterv1.Attempt{StartedAt: at(1)}))
	require.Len(t, jobs, 1)
	require.Equal(t, []string{
		"left out the jobs that have not run: 2", "left out the tasks whose attempts are no longer kept: 1",
	}, leftOut)
}

func TestAnExportedOwnerStaysTextAndReadsBackTheSame(t *testing.T) {
	for _, owner := range []string{"=SUM(1,2)", "+a", "-a", "@a", "\ta", "\ra", "'=a"} {
		doc := liveJob(&musterv1.Attempt{StartedAt: at(99)})
		doc.Status.Owner = owner
		text, jobs, _ := roundTrip(t, doc)
		require.Contains(t, text, "'"+owner)
		require.Equal(t, owner, jobs[0].owner)
	}
}
