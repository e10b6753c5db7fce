package jobs

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

func TestTheSweepExampleRunsEachPointOnce(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(u.Must("examples", "sweep"))
	require.Equal(t, "1 succeeded, 0 failed, 0 cancelled\n", u.Must("wait", "sweep"))
	var want strings.Builder
	for task := range 6 {
		fmt.Fprintf(&want, "[%d] task %[1]d of 6: LR=%s SEED=%d\n", task, []string{"0.1", "0.01"}[task/3], 1+task%3)
	}
	require.Equal(t, want.String(), u.Must("logs", "sweep"))
	require.Equal(t, "task 4 of 6: LR=0.01 SEED=2\n", u.Must("logs", u.Status("sweep").GetId()+":4"))
	require.Regexp(t, `(?m)^sweep .* Succeeded .* 6/6$`, u.Must("get", "jobs"))
	require.Equal(t, 6, strings.Count(u.Must("get", "jobs", "--tasks"), "sweep:"))
	require.Equal(t, "job sweep unchanged\n", u.Apply(u.Must("get", "job", "sweep", "-o", "yaml")))
	u.Refused(1, "give an index from 0 to 5", "logs", "sweep:6")
}

func TestATaskWhoseAttemptsAreNoLongerKeptStillHasItsOutput(t *testing.T) {
	// Only the first tasks need be real. A simulated cluster takes this program for sleep, and ends the rest quickly.
	program := harness.Write(t, "sleep", "#!/bin/sh\necho task $MUSTER_TASK\n")
	require.NoError(t, os.Chmod(program, 0o700))
	u := harness.NewDev(t, "--fleet", harness.Write(t, "fleet.yaml",
		"[{kind: Cluster, name: real, nodes: [{resources: {cpu: 1}}]}, {kind: Cluster, name: quick, backend: simulated, nodes: [{resources: {cpu: 500}}]}]"))
	u.Must("cordon", "quick")
	u.Must("run", "--name", "many", "--array", "1500", "--detach", "--", program, "0")
	u.Must("wait", "many:0")
	u.Must("uncordon", "quick")
	u.Must("wait", "many")
	require.Empty(t, u.Status("many:0").GetAttempts())
	require.Equal(t, "task 0\n", u.Must("logs", "many:0"))
	u.Refused(1, "name one", "logs", "many")
}

func TestThePipelineExampleRunsItsFailureHandler(t *testing.T) {
	u := harness.NewDev(t)
	pipeline := u.Must("examples", "pipeline")
	u.Apply(pipeline)
	u.Must("wait", "tidy")
	require.Equal(t, "the training has failed\n", u.Must("logs", "alert"))
	require.Equal(t, "DependencyFailed", u.Await("publish", musterv1.JobStatus_Cancelled).GetReason())
	require.Regexp(t, `(?s)It comes after:\n  prepare .*After it come:\n  publish .*is not met\n  alert `, u.Must("explain", "fit"))

	first, rest, _ := strings.Cut(strings.SplitAfterN(pipeline, "\n", 2)[1], "- kind: Job\n  name: fit")
	backwards := harness.Write(t, "backwards.yaml", "- kind: Job\n  name: fit"+rest+first)
	u.Refused(1, "later in the file", "apply", "--rerun", "-f", backwards)
	u.Refused(125, `(did you mean "prepare"?)`, "run", "--after", "prepar", "true")
}

func TestTheCheckpointExampleOutlivesItsTimeLimit(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(u.Must("examples", "checkpoint"))
	u.Must("wait", "checkpoint")
	attempts := u.Status("checkpoint").GetAttempts()
	require.Equal(t, "TimeLimit", attempts[0].GetReason(), "it has exited 0, but only because it was told to stop")
	require.Regexp(t, `begins at step [1-9]\d*\ndone after 10 steps`, u.Must("logs", "checkpoint"))
}

func TestADaskHeadEndsItsWorkers(t *testing.T) {
	if exec.Command("/usr/bin/python3", "-c", "import distributed").Run() != nil {
		t.Skip("python3-distributed is not installed")
	}
	u := harness.NewDev(t)
	// Debian's package is for Debian's own Python, which need not be the first on the path.
	example := strings.ReplaceAll(harness.Read("deploy/examples/dask/job.yaml"), "  python3 -", "  /usr/bin/python3 -")
	u.Apply(example)
	out := u.Must("logs", "-f", "dask")
	require.Zero(t, u.Try("wait", "dask").Code, out)
	require.Contains(t, out, "[0] 3 workers found 332833500\n")
	require.Len(t, u.Where("dask"), 2)
}

func launcherJob(name, head, worker string) string {
	return fmt.Sprintf("{kind: Job, name: %s, maxClusters: 3, podSets: [{name: head, endsJob: true, resources: {cpu: 1}, command: [sh, -c, %q]}, "+
		"{name: worker, count: 4, resources: {cpu: 1}, command: [sh, -c, %q]}]}", name, head, worker)
}

func TestALauncherDecidesItsJobsResult(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(launcherJob("well", "echo $MUSTER_HOSTS", "trap 'exit 9' TERM; sleep 999 & wait"))
	u.Must("wait", "well")
	require.Len(t, strings.Split(strings.TrimSpace(u.Must("logs", "well", "--rank", "0")), ","), 5)

	u.Apply(launcherJob("stopped", "trap 'exit 0' TERM; sleep 999 & wait", "exit 3"))
	status := u.Await("stopped", musterv1.JobStatus_Failed)
	require.EqualValues(t, 3, status.GetAttempts()[0].GetExitCode())
	require.Positive(t, status.GetAttempts()[0].GetFailedRank())
}

func TestRunTakesAnArrayAndItsOtherFlags(t *testing.T) {
	u := harness.NewDev(t)
	require.Equal(t, "[0] 0\n[1] 1\n[2] 2\n", u.Must("run", "--array", "3", "--parallel", "2", "--", "sh", "-c", "echo $MUSTER_TASK"))
	out := u.Must("run", "--name", "mine", "--detach", "--time", "1d12h", "--priority", "3", "--retries", "2", "-l", "a=b",
		"-e", "GIVEN=x=y", "-e", "PATH", "--cluster", "north", "--", "sh", "-c", "seq 100000; echo $GIVEN $MUSTER_CLUSTER")
	job := new(musterv1.Job)
	u.Get(job, "job", "mine")
	require.Equal(t, job.GetStatus().GetId()+"\n", out)
	require.Equal(t, "36h 3 2 b", fmt.Sprint(job.GetTimeLimit(), " ", job.GetPriority(), job.GetRetries(), " ", job.GetLabels()["a"]))
	require.NotEmpty(t, job.GetPodSets()[0].GetEnv()["PATH"])
	u.Must("wait", "mine", "--timeout", "1d")
	require.Equal(t, "100000\nx=y north\n", u.Must("logs", "mine", "--tail", "2"))
	require.Empty(t, u.Must("logs", "mine", "--tail", "0"))
	require.True(t, strings.HasPrefix(u.Must("logs", "mine", "--tail", "50001"), "50001\n"))
	require.True(t, strings.HasPrefix(u.Must("logs", "mine", "-f", "--tail", "200000"), "1\n2\n"))

	u.Refused(125, `you have a job "mine" already`, "run", "--name", "mine", "true")
	u.Refused(125, "no such variable here", "run", "-e", "NOT_SET_ANYWHERE", "true")
	u.Refused(125, "--array: 0 is out of range", "run", "--array", "0", "true")
	u.Refused(125, "give --array N too", "run", "--parallel", "2", "true")
	require.Equal(t, 1, u.Try("run", "--array", "2", "--", "sh", "-c", "exit $MUSTER_TASK").Code)
}

func TestJobsAreChangedByTheirOwnersAndByAdmins(t *testing.T) {
	t.Parallel()
	admin := harness.NewUser(t)
	dev := admin.Dev()
	ada, bob := admin.As("ada", "--role", "submitter", "--queue", "research"), admin.As("bob", "--role", "submitter")
	id := strings.TrimSpace(ada.Must("run", "--name", "a1", "--detach", "--time", "1h", "sleep", "999"))
	admin.Apply(harness.Script("c1", 1, "true"))
	ada.Await("a1", musterv1.JobStatus_Running)
	require.Regexp(t, `(?m)^a1 .* research .* ada +- +\d+s +(1h0m|59m\d+s) +\w+/\w+-0 `, admin.Must("get", "jobs", "--owner", "ada", "--state", "Running,pending", "-o", "wide"))
	require.NotContains(t, ada.Must("get", "jobs", "--mine"), "c1")

	admin.Refused(1, "ada has one, with the id "+id, "cancel", "a1")
	bob.Refused(1, "belongs to ada", "suspend", id)
	ada.Refused(1, "may not use queue", "update", "a1", "--queue", "analytics")
	ada.Refused(1, "does not add to the limit", "update", "a1", "--time", "+1h")
	ada.Refused(1, "only select", "update", "a1", "-q", "analytics", "--time", "1h")
	ada.Refused(1, "--time: job \"a1\" has run for", "update", "a1", "--time", "1ms")
	require.Equal(t, "job a1 updated\n", admin.Must("update", "-q", "research", "--time", "2d"))

	printed := admin.Must("get", "job", id, "-o", "yaml")
	require.Equal(t, "job a1 unchanged\n", admin.Apply(printed))
	require.Equal(t, "job a1 updated\n", admin.Apply(printed+"priority: 7\n"))
	require.Contains(t, ada.Must("get", "job", "a1", "-o", "yaml"), "priority: 7")
	require.Len(t, admin.Jobs(), 2)
	require.Equal(t, "job a1 created\n", bob.Apply(printed), "the status counts only for an admin")

	require.Equal(t, "job a1 suspended\n", admin.Must("suspend", id))
	require.Equal(t, "Suspended", ada.Await("a1", musterv1.JobStatus_Pending).GetReason())
	admin.Must("update", id, "--queue", "analytics")
	ada.Must("unsuspend", "a1")
	require.EqualValues(t, 2, ada.Await("a1", musterv1.JobStatus_Running).GetAttempt())
	ada.Must("cancel", "a1")
	ada.Await("a1", musterv1.JobStatus_Cancelled)
	ada.Refused(1, "which the token may not use", "requeue", "a1")
	require.Equal(t, "job a1 requeued\n", admin.Must("requeue", id))
	require.EqualValues(t, 3, ada.Await("a1", musterv1.JobStatus_Running).GetAttempt())
	for _, call := range []string{"admin call=UpdateJobs", "admin call=SuspendJobs", "ada call=UnsuspendJobs", "admin call=RequeueJobs"} {
		dev.Says("msg=audit who=" + call + " what=.*(a1|" + id + ").* result=OK")
	}
}

func TestABrokenNodeFailsFewJobsAndIsSetAside(t *testing.T) {
	u := harness.NewDev(t, "--fleet", harness.Write(t, "fleet.yaml", "{kind: Cluster, name: c, nodes: [{count: 4, resources: {cpu: 1}}]}"))
	u.Must("run", "--name", "sweep", "--array", "20", "--retries", "1", "--", "sh", "-c", "test $MUSTER_NODE != c-0 && sleep 0.1")
	require.Regexp(t, "rank 0 exited with code 1, on node c/c-0", u.Must("get", "jobs", "--tasks", "-o", "yaml"))
	harness.Eventually(t, "the node is set aside", func() bool {
		return strings.Contains(u.Must("get", "node", "c-0"), "set aside for the jobs of admin")
	})
	require.Contains(t, u.Visitor().Gets(200, "GET /metrics", "Authorization", "Bearer "+u.Config().Token), `muster_node_set_aside{cluster="c",node="c-0",owner="admin"} 1`)
}
