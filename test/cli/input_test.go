package cli

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

func TestABadDocumentIsLocatedAndNothingIsApplied(t *testing.T) {
	u := harness.NewDev(t)
	for _, good := range []int{1, 10_000} { // the second file takes several log entries
		docs := make([]string, good)
		for i := range docs {
			docs[i] = harness.Script(fmt.Sprint("j", i), 100, "true") + "\n---\n"
		}
		path := harness.Write(t, "jobs.yaml", strings.Join(docs, "")+"kind: Job\nname: last\nqueue: nowhere\npodSets: [{command: [true]}]\n")
		want := fmt.Sprintf(`%s:%d:1: document %d (Job "last"): queue: there is no queue "nowhere"; apply it first`, path, 2*good+3, good+1)
		u.Refused(1, want, "apply", "-f", path)
		require.Empty(t, u.Jobs())

		if good > 1 {
			u.Apply(docs...)
			jobs := u.Jobs() // and several pages
			require.Len(t, jobs, good)
			require.Equal(t, "NeverFits", jobs[good-1].GetStatus().GetReason())
		}
	}
}

func TestARefusalNamesEveryFaultOfAFile(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(harness.Script("taken", 1, "true"))
	path := harness.Write(t, "f.yaml", `{kind: Job, name: lost, queue: nowhere, podSets: [{command: [true]}]}
---
{kind: Queue, name: new, guarantee: {cpu: 4}, max: {cpu: 2}}
---
{kind: Job, name: fine, queue: new, podSets: [{command: [true]}]}
---
{kind: Job, name: both, queue: nowhere, retries: -1, podSets: [{count: 0, command: [true]}]}
---
{kind: Reservation, name: huge, deadline: +2h, stages: [{resources: {cpu: 999}, duration: 1h}]}
---
{kind: Job, name: booked, reservation: huge, podSets: [{command: [true]}]}
---
{kind: Cluster, name: east, kubernetes: {allow: [{hostPaths: [scratch]}]}}
---
{kind: Job, name: taken, podSets: [{command: [other]}]}`)
	for _, command := range []string{"apply", "plan"} {
		result := u.Try(command, "-f", path)
		var fields []string
		for _, match := range regexp.MustCompile(`(?m)^muster: .*f.yaml:\d+:\d+: document (\d) \(.*?\): (\S+): `).FindAllStringSubmatch(result.Stderr, -1) {
			fields = append(fields, match[1]+" "+match[2])
		}
		require.Equal(t, []string{
			"1 queue", "2 guarantee.cpu", "4 queue", "4 retries", "4 podSets[0].count", "5 stages[0].resources",
			"7 kubernetes.allow[0].hostPaths[0]", "8 podSets",
		}, fields, result.Stderr)
		require.Equal(t, len(fields), strings.Count(result.Stderr, "\n"))
		require.Equal(t, 1, result.Code)
	}
	require.Len(t, u.Jobs(), 1)

	said := u.Try("apply", "-f", harness.Write(t, "many.yaml", harness.WaitingJobs(50, "nowhere"))).Stderr
	require.Equal(t, musterv1.MaxFaults, strings.Count(said, "there is no queue"))
	require.Contains(t, said, "the file may have more faults")
}

func TestWhatGetPrintsAppliesAsUnchanged(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(harness.Script("a", 2, `echo "<é😀>"`, "labels: {version: 1.10}"))
	for _, kind := range []string{"jobs", "queues", "clusters"} {
		for _, format := range []string{"json", "yaml"} {
			require.Regexp(t, `^(\w+ \w+ unchanged\n)+$`, u.Apply(u.Must("get", kind, "-o", format)))
		}
	}
}

func TestWatchPrintsChanges(t *testing.T) {
	u := harness.NewDev(t)
	watch := harness.Start(t, u.Command("get", "jobs", "--watch"))
	watch.Says("NAME")
	u.Apply(harness.Script("a", 1, "true"))
	watch.Says("a .* Succeeded")
}

func TestDeleteNeedsForceForWhatIsInUse(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(harness.Script("a", 1, "sleep 600", "queue: research"))
	u.Await("a", musterv1.JobStatus_Running)
	u.Refused(1, "use --force", "delete", "job", "a")
	u.Refused(1, "use --force", "delete", "queue", "research")
	u.Must("delete", "queue", "research", "--force")
	require.Equal(t, musterv1.JobStatus_Cancelled, u.Status("a").GetState())
	u.Must("delete", "job", "a")
	require.Empty(t, u.Jobs())
}

func TestTroubleAtTheStartIsOneLine(t *testing.T) {
	t.Parallel()
	u := harness.NewUser(t)
	u.Refused(1, "start `muster dev`", "get", "jobs")
	u.Refused(1, "allow it with --insecure", "dev", "--data", u.Dir, "--listen", ":0")
	dev := u.Dev()
	u.Refused(1, "is in use", "dev", "--data", u.Dir)
	u.Refused(1, "is in use", "broker", "--data", u.Dir, "--nats", "127.0.0.1:0", "--etcd", "127.0.0.1:0")
	u.Refused(1, "is in use", "agent", "--cluster", "east", "--data", filepath.Join(u.Dir, "agents/east"), "--nats", "127.0.0.1:0")

	require.NoError(t, dev.Cmd.Process.Signal(syscall.SIGSTOP)) // it keeps its port, and answers nothing
	u.Refused(125, "cannot reach", "wait", "a")
	dev.Stop(syscall.SIGKILL)
}

func TestOneFileMayNotSayTwoThingsOfOneName(t *testing.T) {
	u := harness.NewDev(t)
	u.Refused(1, "is that of document 1 too", "apply", "-f", harness.Write(t, "twice.yaml", "{kind: Queue, name: a}\n---\n{kind: Queue, name: a, priority: 1}"))
}

func TestRestartingDevKeepsWhatUsersHaveChanged(t *testing.T) {
	t.Parallel()
	u := harness.NewUser(t)
	dev := u.Dev()
	u.Apply("{kind: Queue, name: research, priority: 7}")
	dev.Stop(syscall.SIGTERM)
	u.Dev()
	require.Contains(t, u.Must("get", "queue", "research", "-o", "yaml"), "priority: 7")
}
