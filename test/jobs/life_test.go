package jobs

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

func TestRunExitsWithTheJobsCode(t *testing.T) {
	u := harness.NewDev(t)
	require.Equal(t, "hello\n", u.Must("run", "echo", "hello"))
	ranks := u.Must("run", "-n", "4", "--max-clusters", "2", "--", "sh", "-c", "echo $RANK of $WORLD_SIZE")
	require.ElementsMatch(t, []string{"[0] 0 of 4", "[1] 1 of 4", "[2] 2 of 4", "[3] 3 of 4", ""}, strings.Split(ranks, "\n"))
	require.Equal(t, 7, u.Try("run", "--", "sh", "-c", "exit 7").Code)
	require.Equal(t, 127, u.Try("run", "--", "no-such-program").Code)
	u.Refused(125, "--min: 3 exceeds count 2", "run", "-n", "2", "--min", "3", "--", "true")
	u.Refused(125, `-q: there is no queue "nowhere"`, "run", "-q", "nowhere", "--", "true")
}

func TestInterruptingRunCancelsItsJob(t *testing.T) {
	u := harness.NewDev(t)
	run := harness.Start(t, u.Command("run", "--", "sh", "-c", "echo started; sleep 600"))
	run.Says("started")
	require.Equal(t, 130, run.Stop(syscall.SIGINT))
	require.Equal(t, musterv1.JobStatus_Cancelled, u.Jobs()[0].GetStatus().GetState())
}

func TestRunCancelsItsJobWhenNobodyReadsItsOutput(t *testing.T) {
	u := harness.NewDev(t)
	pipeline := exec.Command("sh", "-c", "muster run yes | head -1")
	pipeline.Env = u.Command().Env
	require.NoError(t, pipeline.Run())
	require.Equal(t, musterv1.JobStatus_Cancelled, u.Jobs()[0].GetStatus().GetState())
}

func TestWaitAndCancelSelect(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(harness.Script("good", 1, "true", "labels: {set: a}"), harness.Script("bad", 1, "false", "labels: {set: b}"), harness.Script("slow", 1, "sleep 600", "queue: research"))
	require.Equal(t, "1 succeeded, 0 failed, 0 cancelled\n", u.Must("wait", "-l", "set=a"))
	require.Equal(t, 1, u.Try("wait", "good", "bad").Code)
	u.Refused(124, "timed out", "wait", "slow", "--timeout", "50ms")
	u.Refused(125, `there is no job "other"`, "wait", "other")
	require.Equal(t, "job slow cancelled\n", u.Must("cancel", "-q", "research"))
	require.Equal(t, "0 succeeded, 0 failed, 1 cancelled\n", u.Try("wait", u.Status("slow").GetId()).Stdout)
}

func TestRetriesTimeLimitAndRerun(t *testing.T) {
	u := harness.NewDev(t)
	flaky := harness.Script("flaky", 1, `echo try $MUSTER_ATTEMPT; [ $MUSTER_ATTEMPT = 3 ]`, "retries: 2")
	u.Apply(flaky, harness.Script("stubborn", 1, `trap "" TERM; sleep 600`, "timeLimit: 200ms, gracePeriod: 100ms, retries: 5"))
	first := u.Await("flaky", musterv1.JobStatus_Succeeded)
	require.Len(t, first.GetAttempts(), 3)
	require.EqualValues(t, 1, first.GetAttempts()[0].GetExitCode())
	require.Equal(t, "try 2\n", u.Must("logs", "flaky", "--attempt", "2"))
	stubborn := u.Await("stubborn", musterv1.JobStatus_Failed)
	require.Equal(t, "TimeLimit", stubborn.GetReason())
	require.Len(t, stubborn.GetAttempts(), 1)

	require.Equal(t, "job flaky unchanged\n", u.Apply(flaky))
	require.Equal(t, "job flaky created\n", u.Must("apply", "--rerun", "-f", harness.Write(t, "job.yaml", flaky)))
	require.NotEqual(t, first.GetId(), u.Status("flaky").GetId())
}

func TestPruningRemovesAJobAndItsOutput(t *testing.T) {
	u := harness.NewDev(t, "--retention", "1ms")
	gate := harness.NewGate(t)
	output := func() []string {
		dirs, _ := filepath.Glob(filepath.Join(u.Dir, "agents/*/pods/[0-9]*"))
		return dirs
	}
	u.Apply(harness.Script("brief", 1, gate.Wait()))
	u.Await("brief", musterv1.JobStatus_Running)
	require.Len(t, output(), 1)
	gate.Open()
	harness.Eventually(t, "both are gone", func() bool { return len(u.Jobs())+len(output()) == 0 })
}

func TestAfterAKillEveryAcknowledgedJobIsThereAndRunsOnce(t *testing.T) {
	t.Parallel()
	u, gate, runs := harness.NewUser(t), harness.NewGate(t), harness.Write(t, "runs", "")
	record := "echo $MUSTER_JOB >> " + runs
	dev := u.Dev()
	u.Apply(harness.Script("across", 1, record+"; "+gate.Wait()))
	u.Await("across", musterv1.JobStatus_Running)
	names := []string{"across"}
	for range 3 {
		var docs []string
		for range 15 {
			names = append(names, fmt.Sprint("j", len(names)))
			docs = append(docs, harness.Script(names[len(names)-1], 1, record))
		}
		u.Apply(docs...)
		dev.Stop(syscall.SIGKILL)
		dev = u.Dev()
	}
	gate.Open()
	require.Equal(t, "46 succeeded, 0 failed, 0 cancelled\n", u.Must("wait", "-q", "default"))
	require.ElementsMatch(t, names, strings.Fields(harness.Read(runs)))
}

func TestStoppingDevStopsItsPodsAndTheirJobsRunAgain(t *testing.T) {
	t.Parallel()
	u, signals := harness.NewUser(t), harness.Write(t, "signals", "")
	dev := u.Dev()
	u.Apply(harness.Script("twice", 1, `[ $MUSTER_ATTEMPT = 2 ] && exit; trap "echo TERM >> `+signals+`; exit 1" TERM; echo up >> `+signals+`; sleep 600 & wait`))
	harness.Eventually(t, "the pod is up", func() bool { return harness.Read(signals) != "" })
	require.Zero(t, dev.Stop(syscall.SIGINT))
	require.Equal(t, "up\nTERM\n", harness.Read(signals))
	u.Dev()
	u.Must("wait", "twice")
}
