//go:build compat

package compat

import (
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// A workload takes a federation through many rules of Apply, and requires the right result of each. It uses only what
// the first release has. It leaves a state that has some of everything, and that does not change by itself.
type workload struct {
	harness.User
	// name stands for each @ in documents and arguments, so that one federation can have many workloads.
	name string
	gate harness.Gate
}

func runWorkload(admin harness.User, name string) workload {
	admin.T.Helper()
	admin.T.Log("running workload", name)
	w := workload{User: admin, name: name, gate: harness.NewGate(admin.T)}
	w.makeQueues()
	w.endJobsInEachWay()
	w.changeJobs()
	w.preempt()
	w.drain()
	w.reserve()
	w.useTokens()
	w.haveFilesRefused()
	w.leaveJobRunning()
	return w
}

func (w workload) expand(text string) string { return strings.ReplaceAll(text, "@", w.name) }

func (w workload) file(docs ...string) string {
	return harness.Write(w.T, "documents.yaml", w.expand(strings.Join(docs, "\n---\n")))
}

func (w workload) apply(docs ...string) {
	w.T.Helper()
	w.Must("apply", "-f", w.file(docs...))
}

func (w workload) do(line string) {
	w.T.Helper()
	w.Must(strings.Fields(w.expand(line))...)
}

// await returns a job's status once it is in a state.
func (w workload) await(job string, state musterv1.JobStatus_State) *musterv1.JobStatus {
	w.T.Helper()
	return w.Await(w.expand(job), state)
}

// requireEnd requires a job's last state, and the reason for which each of its attempts ended.
func (w workload) requireEnd(job string, state musterv1.JobStatus_State, reasons ...string) {
	w.T.Helper()
	var got []string
	for _, attempt := range w.await(job, state).GetAttempts() {
		got = append(got, attempt.GetReason())
	}
	require.Equal(w.T, reasons, got, "the attempts of job %s", w.expand(job))
}

func (w workload) makeQueues() {
	w.apply(
		"{kind: Queue, name: @.work, max: {cpu: 6}, userMax: {cpu: 6}, priority: 2, clusters: {west: {max: {cpu: 3}}}}",
		"{kind: Queue, name: @.owner, guarantee: {nvidia.com/gpu: 2}}",
		"{kind: Queue, name: @.borrower, preemptWithin: true}",
		"{kind: Queue, name: @.safe, protected: true, max: {example.com/seat: 8}, guarantee: {example.com/seat: 2}}",
		"{kind: Queue, name: @.brief}",
		"{kind: Cluster, name: @-unjoined, labels: {side: none}, network: far}",
	)
	w.do("delete queue @.brief")
	w.do("cordon @-unjoined")
}

func (w workload) endJobsInEachWay() {
	w.apply(
		harness.Script("@-gang", 6, "true", "queue: @.work, maxClusters: 2, labels: {kind: gang}"),
		harness.Script("@-retried", 1, "[ $MUSTER_ATTEMPT = 2 ]", "queue: @.work, retries: 3"),
		harness.Script("@-failed", 1, "exit 7", "queue: @.work, retries: 1"),
		harness.Script("@-late", 1, w.gate.Wait(), "queue: @.work, timeLimit: 1s, retries: 1"),
		`{kind: Job, name: @-sets, queue: @.work, podSets: [{name: chief, resources: {cpu: 500m}, command: ["true"]},
			{name: worker, count: 9, minCount: 1, step: 2, resources: {cpu: 1}, command: ["true"]}]}`,
	)
	w.requireEnd("@-gang", musterv1.JobStatus_Succeeded, "Completed")
	require.Len(w.T, w.Where(w.expand("@-gang")), len(clusters))
	w.requireEnd("@-retried", musterv1.JobStatus_Succeeded, "PodFailed", "Completed")
	w.requireEnd("@-failed", musterv1.JobStatus_Failed, "PodFailed", "PodFailed")
	w.requireEnd("@-late", musterv1.JobStatus_Failed, "TimeLimit")
	w.requireEnd("@-sets", musterv1.JobStatus_Succeeded, "Completed")
}

func (w workload) changeJobs() {
	const waiting = "{kind: Job, queue: @.work, podSets: [{resources: {cpu: 3}, command: [never]}], "
	w.apply(waiting+"name: @-waiting}", waiting+"name: @-cancelled}", waiting+"name: @-deleted}")
	w.apply(waiting + "name: @-waiting, priority: 5}")
	w.do("cancel @-cancelled")
	w.requireEnd("@-cancelled", musterv1.JobStatus_Cancelled)
	w.do("delete job @-deleted --force")

	w.apply(harness.Script("@-rerun", 1, "false", "queue: @.work"))
	w.requireEnd("@-rerun", musterv1.JobStatus_Failed, "PodFailed")
	w.Must("apply", "--rerun", "-f", w.file(harness.Script("@-rerun", 1, "true", "queue: @.work")))
	w.requireEnd("@-rerun", musterv1.JobStatus_Succeeded, "Completed")
}

// gated returns a pod set that runs until the workload ends.
func (w workload) gated(fields string) string {
	return "podSets: [{" + fields + `, command: [sh, -c, "` + w.gate.Wait() + `"]}]`
}

func (w workload) preempt() {
	w.apply("{kind: Job, name: @-borrower, queue: @.borrower, maxClusters: 2, " + w.gated("count: 4, resources: {nvidia.com/gpu: 1}") + "}")
	w.await("@-borrower", musterv1.JobStatus_Running)
	w.apply("{kind: Job, name: @-owner, queue: @.owner, " + w.gated("count: 2, resources: {nvidia.com/gpu: 1}") + "}")
	w.await("@-owner", musterv1.JobStatus_Running)

	w.do("cancel @-borrower")
	w.requireEnd("@-borrower", musterv1.JobStatus_Cancelled, "Preempted")
	w.do("cancel @-owner")
	w.requireEnd("@-owner", musterv1.JobStatus_Cancelled, "Cancelled")
	// The next workload needs the GPUs for a guarantee of its own.
	w.apply("{kind: Queue, name: @.owner, priority: 1}")
}

func (w workload) drain() {
	w.apply(harness.Script("@-drained", 1, "[ $MUSTER_ATTEMPT = 2 ] || "+w.gate.Wait(), "queue: @.work, clusterSelector: {side: west}"))
	node := "west/" + w.await("@-drained", musterv1.JobStatus_Running).GetPods()[0].GetNode()
	w.do("drain " + node)
	w.requireEnd("@-drained", musterv1.JobStatus_Succeeded, "Evicted", "Completed")
	w.do("uncordon " + node)
}

func (w workload) reserve() {
	const stage = "{count: 2, resources: {example.com/seat: 1}, duration: 1h}"
	const future = "{kind: Reservation, queue: @.work, arrival: +2h, deadline: +6h, "
	w.apply(
		"{kind: Reservation, name: @-now, queue: @.work, deadline: +2h, stages: ["+stage+"]}",
		`{kind: Job, name: @-booked, queue: @.work, reservation: @-now, timeLimit: 10m,
			podSets: [{count: 2, resources: {example.com/seat: 1}, command: ["true"]}]}`,
		future+"name: @-daily, period: 24h, until: +80h, prefer: quiet, stages: ["+stage+"]}",
		future+"name: @-chain, combine: order, prefer: late, stages: ["+stage+", "+stage+"]}",
		future+"name: @-dropped, stages: ["+stage+"]}",
	)
	w.requireEnd("@-booked", musterv1.JobStatus_Succeeded, "Completed")
	w.do("delete reservation @-dropped")
}

func (w workload) useTokens() {
	robot := w.As(w.expand("@-robot"), "--role", "submitter", "--queue", w.expand("@.work"), "--ttl", "24h")
	robot.Must("apply", "-f", w.file(harness.Script("@-robots", 1, "true", "queue: @.work")))
	robot.Must("wait", w.expand("@-robots"))

	visitor := w.As(w.expand("@-visitor"), "--role", "viewer")
	visitor.Must("get", "queues")
	w.do("token revoke @-visitor")
	visitor.Refused(1, "token", "get", "queues")
}

// haveFilesRefused sends files that are well-formed, and that only the state forbids. Each begins with a sound queue,
// which must not be applied either.
func (w workload) haveFilesRefused() {
	for words, doc := range map[string]string{
		"nowhere":  harness.Script("@-lost", 1, "true", "queue: nowhere"),
		"@-gang":   harness.Script("@-gang", 1, "false", "queue: @.work"),
		"@-absent": harness.Script("@-unbooked", 1, "true", "queue: @.work, reservation: @-absent"),
		"@.work":   "{kind: Queue, name: @.work.below}",
		"99 pods":  "{kind: Reservation, name: @-huge, queue: @.borrower, deadline: +2h, stages: [{count: 99, resources: {cpu: 1}, duration: 1h}]}",
	} {
		w.Refused(1, w.expand(words), "apply", "-f", w.file("{kind: Queue, name: @.refused}", doc))
	}
	w.Refused(1, "refused", "get", "queue", w.expand("@.refused"))
	w.Refused(1, w.expand("@.work"), "delete", "queue", w.expand("@.work"))
}

// leaveJobRunning starts a job that stops itself if its agent does not keep telling it that it is in touch.
func (w workload) leaveJobRunning() {
	w.apply("{kind: Job, name: @-running, queue: @.safe, onClusterLost: retry, lostAfter: 30m, clusterSelector: {side: east}, " +
		w.gated("count: 2, resources: {example.com/seat: 1}") + "}")
	w.await("@-running", musterv1.JobStatus_Running)
}

// finish lets the running job end, and requires that it has run undisturbed.
func (w workload) finish() {
	w.T.Helper()
	w.gate.Open()
	w.requireEnd("@-running", musterv1.JobStatus_Succeeded, "Completed")
}
