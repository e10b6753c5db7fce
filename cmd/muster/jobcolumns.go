package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-sched/muster/proto/musterv1"
)

var jobColumns = []column[*musterv1.Job]{
	{"NAME", always, (*musterv1.Job).GetName},
	{"ID", always, func(j *musterv1.Job) string { return j.GetStatus().GetId() }},
	{"QUEUE", always, (*musterv1.Job).GetQueue},
	{"STATE", always, func(j *musterv1.Job) string { return j.GetStatus().GetState().String() }},
	{"PODS", always, func(j *musterv1.Job) string {
		return when(j.GetArray() == nil, fmt.Sprint(len(placed(j)), "/", podCount(j)))
	}},
	{"CLUSTERS", always, func(j *musterv1.Job) string { return countByCluster(placed(j)) }},
	{"REASON", always, func(j *musterv1.Job) string { return j.GetStatus().GetReason() }},
	{"TASKS", whenFilled, tasksOf},
	{"ATTEMPT", wideOnly, func(j *musterv1.Job) string { return fmt.Sprint(j.GetStatus().GetAttempt()) }},
	{"PRIORITY", wideOnly, func(j *musterv1.Job) string { return fmt.Sprint(j.GetPriority()) }},
	{"SUBMITTED", wideOnly, func(j *musterv1.Job) string {
		return j.GetStatus().GetSubmittedAt().AsTime().Format(time.RFC3339)
	}},
	{"LABELS", wideOnly, func(j *musterv1.Job) string { return pairs(j.GetLabels()) }},
	{"OWNER", wideOnly, func(j *musterv1.Job) string { return j.GetStatus().GetOwner() }},
	{"GPUS", wideOnly, gpusOf},
	{"RUN", wideOnly, timeRunOf},
	{"LEFT", wideOnly, timeLeftOf},
	{"NODES", wideOnly, nodesOf},
	{"MESSAGE", wideOnly, func(j *musterv1.Job) string {
		return cmp.Or(j.GetStatus().GetMessage(), j.GetStatus().GetPlacement())
	}},
	{"MODELS", whenFilled, modelsOfJob},
}

// placed leaves out the pods of an attempt that was given up.
func placed(job *musterv1.Job) []*musterv1.Pod {
	if job.GetStatus().GetState() == musterv1.JobStatus_Pending {
		return nil
	}
	return job.GetStatus().GetPods()
}

func countByCluster(pods []*musterv1.Pod) string {
	counts := map[string]int{}
	for _, pod := range pods {
		counts[pod.GetCluster()]++
	}
	return pairs(counts)
}

// progressOf says how many of an array's tasks have finished. For any other job it returns nothing.
func progressOf(job *musterv1.Job) string {
	tasks := job.GetStatus().GetTasks()
	return when(tasks != nil, fmt.Sprint(tasks.Total()-tasks.GetPending()-tasks.GetRunning(), "/", tasks.Total()))
}

func tasksOf(job *musterv1.Job) string {
	tasks := job.GetStatus().GetTasks()
	return progressOf(job) + when(tasks.GetRunning() > 0, fmt.Sprint(",running=", tasks.GetRunning())) +
		when(tasks.GetFailed() > 0, fmt.Sprint(",failed=", tasks.GetFailed()))
}

// gpusOf counts the GPUs that a job was given, or else those that it asks for. For an array, that is one task's.
func gpusOf(job *musterv1.Job) string {
	given := map[string]int64{}
	for _, pod := range placed(job) {
		given[pod.GetPodSet()]++
	}
	var gpus int64
	for _, set := range job.GetPodSets() {
		pods := cmp.Or(given[set.GetName()], int64(set.GetCount()))
		for name, quantity := range set.GetResources() {
			if perPod, err := strconv.ParseInt(quantity, 10, 64); err == nil && strings.HasSuffix(name, "/gpu") {
				gpus += pods * perPod
			}
		}
	}
	return when(gpus > 0, fmt.Sprint(gpus))
}

// modelsOfJob names the GPU models that a job was given, as in "a100,t4", or else those that each set asks for, as in "h100|a100".
func modelsOfJob(job *musterv1.Job) string {
	var asked []string
	for _, set := range job.GetPodSets() {
		if models := strings.Join(set.GetGpuModels(), "|"); models != "" && !slices.Contains(asked, models) {
			asked = append(asked, models)
		}
	}
	return cmp.Or(strings.Join(modelsOfPods(placed(job)), ","), strings.Join(asked, ","))
}

func modelsOfPods(pods []*musterv1.Pod) (models []string) {
	for _, pod := range pods {
		if model := pod.GetGpuModel(); model != "" && !slices.Contains(models, model) {
			models = append(models, model)
		}
	}
	return models
}

// latestAttempt returns nil for a job that has none, or waits for its next.
func latestAttempt(job *musterv1.Job) *musterv1.Attempt {
	attempts := job.GetStatus().GetAttempts()
	if len(attempts) == 0 || job.GetStatus().GetState() == musterv1.JobStatus_Pending {
		return nil
	}
	return attempts[len(attempts)-1]
}

// timeRun returns for how long a job's latest attempt has run, and false if that has not started.
func timeRun(job *musterv1.Job) (time.Duration, bool) {
	a, end := latestAttempt(job), time.Now()
	if a.GetEndedAt() != nil {
		end = a.GetEndedAt().AsTime()
	}
	return max(0, end.Sub(a.GetStartedAt().AsTime())), a.GetStartedAt() != nil
}

func timeRunOf(job *musterv1.Job) string {
	ran, hasStarted := timeRun(job)
	return when(hasStarted, roughly(ran))
}

func timeLeftOf(job *musterv1.Job) string {
	limit, err := time.ParseDuration(job.GetTimeLimit())
	if err != nil || job.GetStatus().GetState().Finished() {
		return ""
	}
	if ran, hasStarted := timeRun(job); hasStarted {
		limit = max(0, limit-ran)
	}
	return roughly(limit)
}

// roughly writes a duration's two largest units, such as 1d12h.
func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	case d >= time.Hour:
		return strings.TrimSuffix(d.Truncate(time.Minute).String(), "0s")
	}
	return d.Truncate(time.Second).String()
}

// nodesOf names the first few nodes of a job's latest attempt.
func nodesOf(job *musterv1.Job) string {
	const shown = 4
	var names []string
	seen := map[string]bool{}
	for _, pod := range placed(job) {
		if name := pod.GetCluster() + "/" + pod.GetNode(); !seen[name] {
			seen[name] = true
			names = append(names, name)
		}
	}
	return strings.Join(names[:min(len(names), shown)], ",") + when(len(names) > shown, fmt.Sprint(",+", len(names)-shown))
}
