package harness

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
)

func TestABadDocumentIsLocatedAndNothingIsApplied(t *testing.T) {
	u := newDev(t)
	for _, good := range []int{1, 10_000} { // the second file takes several log entries
		docs := make([]string, good)
		for i := range docs {
			docs[i] = script(fmt.Sprint("j", i), 100, "true") + "\n---\n"
		}
		path := write(t, "jobs.yaml", strings.Join(docs, "")+"kind: Job\nname: last\nqueue: nowhere\npodSets: [{command: [true]}]\n")
		want := fmt.Sprintf(`%s:%d:1: document %d (Job "last"): queue: there is no queue "nowhere"; apply it first`, path, 2*good+3, good+1)
		u.refused(1, want, "apply", "-f", path)
		require.Empty(t, u.jobs())

		if good > 1 {
			u.apply(docs...)
			jobs := u.jobs() // and several pages
			require.Len(t, jobs, good)
			require.Equal(t, "NeverFits", jobs[good-1].GetStatus().GetReason())
		}
	}
}

func TestWhatGetPrintsAppliesAsUnchanged(t *testing.T) {
	u := newDev(t)
	u.apply(script("a", 2, `echo "<é😀>"`, "labels: {version: 1.10}"))
	for _, kind := range []string{"jobs", "queues", "clusters"} {
		for _, format := range []string{"json", "yaml"} {
			require.Regexp(t, `^(\w+ \w+ unchanged\n)+$`, u.apply(u.must("get", kind, "-o", format)))
		}
	}
}

func TestWatchPrintsChanges(t *testing.T) {
	u := newDev(t)
	watch := start(t, u.command("get", "jobs", "--watch"))
	watch.says("NAME")
	u.apply(script("a", 1, "true"))
	watch.says("a .* Succeeded")
}

func TestDeleteNeedsForceForWhatIsInUse(t *testing.T) {
	u := newDev(t)
	u.apply(script("a", 1, "sleep 600", "queue: research"))
	u.await("a", musterv1.JobStatus_Running)
	u.refused(1, "use --force", "delete", "job", "a")
	u.refused(1, "use --force", "delete", "queue", "research")
	u.must("delete", "queue", "research", "--force")
	require.Equal(t, musterv1.JobStatus_Cancelled, u.status("a").GetState())
	u.must("delete", "job", "a")
	require.Empty(t, u.jobs())
}

func TestOnlyTheHealthChecksAreOpen(t *testing.T) {
	t.Parallel()
	u, stranger := user{t, t.TempDir()}, user{t, t.TempDir()}
	address := u.dev().says(`ready at (\S+),`)
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusOK, "/v1/jobs": http.StatusUnauthorized, "/metrics": http.StatusUnauthorized, "/v1/openapi.json": http.StatusUnauthorized, "/raft/x": http.StatusUnauthorized, "/": http.StatusUnauthorized} {
		response, err := http.Get("http://" + address + path)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, want, response.StatusCode, path)
	}
	for token, want := range map[string]string{"": "has no token", "wrong": "does not know this token"} {
		require.NoError(t, client.Config{Address: address, Token: token}.Save(filepath.Join(stranger.dir, client.FileName)))
		stranger.refused(1, want, "get", "jobs")
	}
}

func TestTroubleAtTheStartIsOneLine(t *testing.T) {
	t.Parallel()
	u := user{t, t.TempDir()}
	u.refused(1, "start `muster dev`", "get", "jobs")
	u.refused(1, "allow it with --insecure", "dev", "--data", u.dir, "--listen", ":0")
	dev := u.dev()
	u.refused(1, "is in use", "dev", "--data", u.dir)
	u.refused(1, "is in use", "broker", "--data", u.dir, "--nats", "127.0.0.1:0", "--etcd", "127.0.0.1:0")
	u.refused(1, "is in use", "agent", "--cluster", "east", "--data", filepath.Join(u.dir, "agents/east"), "--nats", "127.0.0.1:0")

	require.NoError(t, dev.cmd.Process.Signal(syscall.SIGSTOP)) // it keeps its port, and answers nothing
	u.refused(125, "cannot reach", "wait", "a")
	dev.stop(syscall.SIGKILL)
}

func TestOneFileMayNotSayTwoThingsOfOneName(t *testing.T) {
	u := newDev(t)
	u.refused(1, "is that of document 1 too", "apply", "-f", write(t, "twice.yaml", "{kind: Queue, name: a}\n---\n{kind: Queue, name: a, priority: 1}"))
}

func TestRestartingDevKeepsWhatUsersHaveChanged(t *testing.T) {
	t.Parallel()
	u := user{t, t.TempDir()}
	dev := u.dev()
	u.apply("{kind: Queue, name: research, priority: 7}")
	dev.stop(syscall.SIGTERM)
	u.dev()
	require.Contains(t, u.must("get", "queue", "research", "-o", "yaml"), "priority: 7")
}
