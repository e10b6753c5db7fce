package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
)

// A gate holds pods up until it is opened, or its test ends.
type gate struct {
	t    testing.TB
	path string
}

func newGate(t testing.TB) gate {
	t.Helper()
	return gate{t, write(t, "gate", "")}
}

func (g gate) wait() string { return "while [ -e " + g.path + " ]; do sleep 0.05; done" }

func (g gate) open() { require.NoError(g.t, os.Remove(g.path)) }

func TestRunExitsWithTheJobsCode(t *testing.T) {
	u := newDev(t)
	require.Equal(t, "hello\n", u.must("run", "echo", "hello"))
	ranks := u.must("run", "-n", "4", "--max-clusters", "2", "--", "sh", "-c", "echo $RANK of $WORLD_SIZE")
	require.ElementsMatch(t, []string{"[0] 0 of 4", "[1] 1 of 4", "[2] 2 of 4", "[3] 3 of 4", ""}, strings.Split(ranks, "\n"))
	require.Equal(t, 7, u.try("run", "--", "sh", "-c", "exit 7").code)
	require.Equal(t, 127, u.try("run", "--", "no-such-program").code)
	u.refused(125, "--min: 3 exceeds count 2", "run", "-n", "2", "--min", "3", "--", "true")
	u.refused(125, `-q: there is no queue "nowhere"`, "run", "-q", "nowhere", "--", "true")
}

func TestInterruptingRunCancelsItsJob(t *testing.T) {
	u := newDev(t)
	run := start(t, u.command("run", "--", "sh", "-c", "echo started; sleep 600"))
	run.says("started")
	require.Equal(t, 130, run.stop(syscall.SIGINT))
	require.Equal(t, musterv1.JobStatus_Cancelled, u.jobs()[0].GetStatus().GetState())
}

func TestRunCancelsItsJobWhenNobodyReadsItsOutput(t *testing.T) {
	u := newDev(t)
	pipeline := exec.Command("sh", "-c", "muster run yes | head -1")
	pipeline.Env = u.command().Env
	require.NoError(t, pipeline.Run())
	require.Equal(t, musterv1.JobStatus_Cancelled, u.jobs()[0].GetStatus().GetState())
}

func TestWaitAndCancelSelect(t *testing.T) {
	u := newDev(t)
	u.apply(script("good", 1, "true", "labels: {set: a}"), script("bad", 1, "false", "labels: {set: b}"), script("slow", 1, "sleep 600", "queue: research"))
	require.Equal(t, "1 succeeded, 0 failed, 0 cancelled\n", u.must("wait", "-l", "set=a"))
	require.Equal(t, 1, u.try("wait", "good", "bad").code)
	u.refused(124, "timed out", "wait", "slow", "--timeout", "50ms")
	u.refused(125, `there is no job "other"`, "wait", "other")
	require.Equal(t, "job slow cancelled\n", u.must("cancel", "-q", "research"))
	require.Equal(t, "0 succeeded, 0 failed, 1 cancelled\n", u.try("wait", u.status("slow").GetId()).stdout)
}

func TestRetriesTimeLimitAndRerun(t *testing.T) {
	u := newDev(t)
	flaky := script("flaky", 1, `echo try $MUSTER_ATTEMPT; [ $MUSTER_ATTEMPT = 3 ]`, "retries: 2")
	u.apply(flaky, script("stubborn", 1, `trap "" TERM; sleep 600`, "timeLimit: 200ms, gracePeriod: 100ms, retries: 5"))
	first := u.await("flaky", musterv1.JobStatus_Succeeded)
	require.Len(t, first.GetAttempts(), 3)
	require.EqualValues(t, 1, first.GetAttempts()[0].GetExitCode())
	require.Equal(t, "try 2\n", u.must("logs", "flaky", "--attempt", "2"))
	stubborn := u.await("stubborn", musterv1.JobStatus_Failed)
	require.Equal(t, "TimeLimit", stubborn.GetReason())
	require.Len(t, stubborn.GetAttempts(), 1)

	require.Equal(t, "job flaky unchanged\n", u.apply(flaky))
	require.Equal(t, "job flaky created\n", u.must("apply", "--rerun", "-f", write(t, "job.yaml", flaky)))
	require.NotEqual(t, first.GetId(), u.status("flaky").GetId())
}

func TestPruningRemovesAJobAndItsOutput(t *testing.T) {
	u := newDev(t, "--retention", "1ms")
	gate := newGate(t)
	output := func() []string {
		dirs, _ := filepath.Glob(filepath.Join(u.dir, "agents/*/pods/[0-9]*"))
		return dirs
	}
	u.apply(script("brief", 1, gate.wait()))
	u.await("brief", musterv1.JobStatus_Running)
	require.Len(t, output(), 1)
	gate.open()
	eventually(t, "both are gone", func() bool { return len(u.jobs())+len(output()) == 0 })
}

func TestAfterAKillEveryAcknowledgedJobIsThereAndRunsOnce(t *testing.T) {
	t.Parallel()
	u, gate, runs := user{t, t.TempDir()}, newGate(t), write(t, "runs", "")
	record := "echo $MUSTER_JOB >> " + runs
	dev := u.dev()
	u.apply(script("across", 1, record+"; "+gate.wait()))
	u.await("across", musterv1.JobStatus_Running)
	names := []string{"across"}
	for range 3 {
		var docs []string
		for range 15 {
			names = append(names, fmt.Sprint("j", len(names)))
			docs = append(docs, script(names[len(names)-1], 1, record))
		}
		u.apply(docs...)
		dev.stop(syscall.SIGKILL)
		dev = u.dev()
	}
	gate.open()
	require.Equal(t, "46 succeeded, 0 failed, 0 cancelled\n", u.must("wait", "-q", "default"))
	require.ElementsMatch(t, names, strings.Fields(read(runs)))
}

func TestStoppingDevStopsItsPodsAndTheirJobsRunAgain(t *testing.T) {
	t.Parallel()
	u, signals := user{t, t.TempDir()}, write(t, "signals", "")
	dev := u.dev()
	u.apply(script("twice", 1, `[ $MUSTER_ATTEMPT = 2 ] && exit; trap "echo TERM >> `+signals+`; exit 1" TERM; echo up >> `+signals+`; sleep 600 & wait`))
	eventually(t, "the pod is up", func() bool { return read(signals) != "" })
	require.Zero(t, dev.stop(syscall.SIGINT))
	require.Equal(t, "up\nTERM\n", read(signals))
	u.dev()
	u.must("wait", "twice")
}
