package jobs

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

func reportOf(u harness.User, flags ...string) *musterv1.Report {
	u.T.Helper()
	report := new(musterv1.Report)
	u.Decode(u.Must(append([]string{"report", "-o", "json"}, flags...)...), report)
	return report
}

func TestAReportCountsARunningJobAndOutlivesItsDeletionAndARestore(t *testing.T) {
	u, gate, backup := harness.NewDev(t), harness.NewGate(t), filepath.Join(t.TempDir(), "backup")
	alice := u.As("alice", "--role", "submitter")
	require.JSONEq(t, `{"items": []}`, alice.Must("report", "-q", "research", "-o", "json"))
	u.Apply("{kind: Queue, name: lab.trial}")
	alice.Must("run", "--detach", "--name", "j", "-q", "lab.trial", "--cluster", "east", "--cpu", "2", "--memory", "1Gi", "--", "sh", "-c", gate.Wait())
	alice.Await("j", musterv1.JobStatus_Running)
	var running float64
	for range 2 {
		before := running
		harness.Eventually(t, "the running job's hours have grown", func() bool {
			running = 0
			for _, item := range reportOf(alice).GetItems() {
				running += item.GetHours()["cpu"]
			}
			return running > before
		})
	}

	gate.Open()
	alice.Must("wait", "j")
	alice.Must("delete", "job", "j")
	u.Must("delete", "queue", "lab.trial")
	flags := []string{"--by", "queue,owner,cluster", "-q", "lab.trial", "--since", "2d"}
	ended := reportOf(u, flags...)
	require.Len(t, ended.GetItems(), 1)
	item := ended.GetItems()[0]
	require.Equal(t, []string{"lab.trial", "alice", "east"}, []string{item.GetQueue(), item.GetOwner(), item.GetCluster()})
	require.GreaterOrEqual(t, item.GetHours()["cpu"], running)
	require.InEpsilon(t, item.GetHours()["cpu"], 2*item.GetHours()["memory"], 1e-9)
	require.Empty(t, reportOf(u, "-q", "lab.trial", "--owner", "bob").GetItems(), "a deleted queue is known by its hours")
	require.Regexp(t, `^owner,cpu,memory,lost:cpu,lost:memory\nalice,0\.\d+,0\.\d+,0,0\n$`, u.Must("report", "--by", "owner", "-o", "csv"))
	table := u.Try("report")
	require.Regexp(t, `^QUEUE +CPU-HOURS +MEMORY-GiB-HOURS\nlab.trial .*\nTOTAL .*\n\nUsed from \S+ through \S+, in UTC.\n$`, table.Stdout)
	require.Contains(t, table.Stderr, "the report counts from 20")
	u.Refused(1, "--until: is not after since", "report", "--since", "2020-01-02", "--until", "2020-01-01")

	u.Must("backup", backup)
	u.Dir = t.TempDir()
	u.Must("restore", backup, "--data", u.Dir)
	u.Dev("--silence", "2s")
	restored := reportOf(u, flags...)
	require.True(t, proto.Equal(ended, restored), "%v became %v", ended, restored)
}

func TestOnlyAnAdminGoesAboveAQueuesMaximums(t *testing.T) {
	admin := harness.NewDev(t)
	user := admin.As("alice", "--role", "submitter")
	admin.Apply("{kind: Queue, name: lab, maxTimeLimit: 2h, maxPriority: 10, order: fair}", "{kind: Queue, name: lab.a}")
	require.Regexp(t, `(?m)^lab .* maxPriority=10,maxTimeLimit=2h,order=fair$`, user.Must("get", "queues", "-o", "wide"))
	user.Must("run", "--detach", "--name", "j", "-q", "lab.a", "--", "sleep", "600")
	require.Contains(t, user.Must("get", "job", "j", "-o", "yaml"), "timeLimit: 2h")

	for _, c := range []struct{ flag, field, value, words string }{
		{"--time", "timeLimit", "3h", ": the job's time limit would be 3h, and the maxTimeLimit of queue lab.a is 2h"},
		{"--priority", "priority", "11", ": the job's priority would be 11, and the maxPriority of queue lab.a is 10"},
	} {
		run := []string{"run", "--detach", "-q", "lab.a", c.flag, c.value, "--", "true"}
		update := []string{"update", user.Status("j").GetId(), c.flag, c.value}
		apply := []string{"apply", "-f", harness.Write(t, "job.yaml", harness.Script(strings.ToLower(c.field), 1, "true", "queue: lab.a", c.field+": "+c.value))}
		user.Refused(125, c.flag+c.words, run...)
		user.Refused(1, c.flag+c.words, update...)
		user.Refused(1, c.field+c.words, apply...)
		for _, args := range [][]string{run, update, apply} {
			admin.Must(args...)
		}
	}
}

func TestALongJobMakesWayAfterItsTimeSlice(t *testing.T) {
	u := harness.NewDev(t, "--fleet", harness.Write(t, "fleet.yaml", `
- {kind: Cluster, name: east, nodes: [{resources: {cpu: 1}}]}
- {kind: Queue, name: sliced, timeSlice: 1s}`))
	u.Apply(harness.Script("long", 1, "[ $MUSTER_ATTEMPT != 1 ] || exec sleep 600", "queue: sliced"))
	u.Await("long", musterv1.JobStatus_Running)
	u.Apply(harness.Script("short", 1, "true", "queue: sliced"))
	u.Must("wait", "short", "long") // The long job has no retries.

	cause := u.Status("long").GetAttempts()[0].GetCause()
	require.Equal(t, "TimeSlice", cause.GetArgs()["ground"], cause)
	item := reportOf(u).GetItems()[0]
	require.GreaterOrEqual(t, item.GetLostHours()["cpu"], 1.0/3600, "it has had its whole slice")
	require.Less(t, item.GetLostHours()["cpu"], item.GetHours()["cpu"])
}

func TestWithAHalfLifeQueuesHaveAPastUse(t *testing.T) {
	u := harness.NewDev(t, "--half-life", "50ms")
	u.Apply(harness.Script("j", 2, "sleep 600", "queue: research"))
	u.Await("j", musterv1.JobStatus_Running)
	harness.Eventually(t, "the past use has reached the use", func() bool {
		queue := new(musterv1.Queue)
		u.Get(queue, "queue", "research")
		return queue.GetStatus().GetPastUse()["cpu"] == "2"
	})
	require.Regexp(t, `IDEAL +PAST-USE\nresearch .* cpu=2\n`, u.Must("get", "queue", "research"))
	require.Regexp(t, `(?s)Past use.*queue-research.*past-use[^>]*>2<`, u.Visitor().Page("/queues"))
	scraper, token := u.Stranger(), u.Config().Token
	harness.Eventually(t, "the metrics have the past use", func() bool {
		metrics := scraper.Gets(http.StatusOK, "GET /metrics", "Authorization", "Bearer "+token)
		return strings.Contains(metrics, `muster_queue_resource{queue="research",resource="cpu",share="past_use"} 2`)
	})
}

func TestSetupWritesAHalfLifeOnlyIfItIsGivenOne(t *testing.T) {
	t.Parallel()
	u, out := harness.NewUser(t), t.TempDir()
	setup := []string{"setup", "--broker", "127.0.0.1", "--nats", "127.0.0.1", "--etcd", "127.0.0.1", "--out", out}
	settings := filepath.Join(out, "broker1", "broker.yaml")
	u.Must(setup...)
	require.NotContains(t, harness.Read(settings), "half-life")
	u.Refused(1, "-1h0m0s is out of range", append(setup, "--half-life", "-1h")...)
	u.Must(append(setup, "--half-life", "7d")...)
	require.Contains(t, harness.Read(settings), "\nhalf-life: 168h0m0s\n")
	u.Refused(1, "give --data", "broker", "--settings", settings) // It has taken the settings by then.
}
