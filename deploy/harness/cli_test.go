package harness

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// furnished has something of each kind, and a second user, who owns the job "theirs".
func furnished(t *testing.T) (admin, guest user) {
	t.Helper()
	admin = newDev(t)
	admin.apply(admin.must("examples", "reservation"), script("train", 1, "echo done"))
	guest = admin.as("guest", "--role", "submitter")
	guest.apply(script("theirs", 1, "true"))
	return admin, guest
}

// offered returns what a shell would offer at the end of a line, and "FILES" if that is left to the shell.
func (u user) offered(line string) string {
	u.t.Helper()
	r := u.try(append([]string{"__completeNoDesc"}, strings.Split(line, " ")...)...)
	require.Zero(u.t, r.code)
	require.Regexp(u.t, "^Completion ended with directive: .*\n$", r.stderr) // which the shell drops
	return strings.Join(strings.Fields(strings.NewReplacer(":4\n", "", ":0\n", "FILES").Replace(r.stdout)), " ")
}

func TestCLICompletesLiveNames(t *testing.T) {
	u, guest := furnished(t)
	for line, want := range map[string]string{
		"expl": "explain", "help token ": "create revoke", "examples ga": "gang", "completion z": "zsh",
		"get ": "jobs queues clusters nodes reservations usage brokers tokens", "delete r": "reservation",
		"get job ": "booked train", "get jobs t": "train", "get job train ": "", "get usage ": "",
		"get queues ": "analytics default research", "get node w": "west/west-0", "delete reservations ": "slot",
		"logs t": "train", "explain b": "booked", "cancel train ": "booked", "wait -q re": "research", "run --queue a": "analytics",
		"drain ": "east north west", "cordon east/": "east/east-0", "join n": "north", "token revoke g": "guest", "token create a --role v": "viewer",
		"get jobs -o ": "wide json yaml", "plan -o ": "json", "join east -o k": "kubernetes",
		"apply -f ": "FILES", "restore ": "FILES", "apply ": "", "run --cpu ": "",
	} {
		eventually(t, "`muster "+line+"` offers "+want, func() bool { return u.offered(line) == want }) // a busy broker may miss its second
	}
	eventually(t, "a user is offered their own jobs", func() bool { return guest.offered("logs ") == "theirs" })
	require.Empty(t, guest.offered("token revoke "))
	for _, shell := range []string{"bash", "zsh", "fish"} {
		require.Contains(t, u.must("completion", shell), "__complete")
	}
}

func TestCLICompletesInSilenceWithoutABroker(t *testing.T) {
	t.Parallel()
	u := user{t, t.TempDir()}
	require.Empty(t, u.offered("get queues "))
	dev := u.dev()
	require.NoError(t, dev.cmd.Process.Signal(syscall.SIGSTOP))
	require.Empty(t, u.offered("get queues "))
	dev.stop(syscall.SIGKILL)
	require.Empty(t, u.offered("get queues "))
	require.Equal(t, "queues", u.offered("get q"))
}

func TestCLISuggestsWhatWasMeant(t *testing.T) {
	u, guest := furnished(t)
	job := func(field string) string { return write(t, "job.yaml", script("a", 1, "true", field)) }
	for line, want := range map[string]string{
		"aply -f x": "apply", "jobs": "get jobs", "token creat a --role admin": "create", "help cancle": "cancel",
		"get jobs --wacth": "--watch", "apply -rerun": "--rerun", "get jobs -o jsno": "json", "examples gnag": "gang",
		"get qeues": "queues", "delete clustre east": "cluster",
		"get job trian": "train", "logs trian": "train", "cancel train boked": "booked", "explain Train": "train",
		"get jobs -q reserch": "research", "delete queue analytcs": "analytics", "get reservation slto": "slot",
		"cordon eats": "east", "drain east/east0": "east/east-0", "get node west0": "west/west-0", "token revoke geust": "guest",
		"run -q reserch true": "research", "apply -f " + job("queue: reserch"): "research", "plan -f " + job("reservation: slots"): "slot",
		"apply -f " + job("retrys: 1"): "retries", "broker --settings " + write(t, "broker.yaml", "lisen: x"): "listen",
	} {
		eventually(t, "`muster "+line+"` suggests "+want, func() bool {
			r := u.try(strings.Fields(line)...)
			require.NotZero(t, r.code, line)
			require.Equal(t, 1, strings.Count(r.stderr, "\n"), r.stderr)
			return strings.Contains(r.stderr, ` (did you mean "`+want+`"?); `)
		})
	}
	u.refused(1, `there is no job "unlike"; `, "logs", "unlike")
	guest.refused(1, `there is no job "trian"; `, "logs", "trian")
}

func TestCLIEndsQuietlyOnAClosedPipe(t *testing.T) {
	u, _ := furnished(t)
	u.must("wait", "train")
	file := write(t, "queue.yaml", "{kind: Queue, name: a}")
	fleet, trace := write(t, "fleet.yaml", u.must("examples", "fleet")), write(t, "trace.swf", "1 0 0 10 1 -1 -1 1 10 -1 1 1 1 1 1 1 -1 -1\n")
	for _, line := range []string{
		"--help", "version", "schema", "examples", "examples gang", "completion bash", "get jobs", "get jobs -o json", "get queues -o yaml --watch",
		"logs train", "wait train", "explain train", "plan -f " + file, "apply -f " + file, "delete queue a", "cancel booked", "cordon west", "dashboard",
		"backup -", "join east --out -", "token create a --role viewer", "run yes", "sim --fleet " + fleet + " --trace " + trace + " --out /dev/stdout",
	} {
		reader, writer, err := os.Pipe()
		require.NoError(t, err)
		require.NoError(t, reader.Close())
		var stderr strings.Builder
		cmd := u.command(strings.Fields(line)...)
		cmd.Stdout, cmd.Stderr = writer, &stderr
		require.Regexp(t, "broken pipe|exit status 141", cmd.Run(), "%s: %s", line, &stderr)
		require.NotContains(t, stderr.String(), "muster:", line)
		require.NoError(t, writer.Close())
	}
}

func TestCLICarriesExamplesThatApply(t *testing.T) {
	u := newDev(t)
	paths, err := filepath.Glob("deploy/examples/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".yaml")
		require.Regexp(t, "(?m)^"+name+" +[A-Z].*\\.$", u.must("examples"))
		require.Equal(t, read(path), u.must("examples", name))
		if name != "fleet" {
			u.must("apply", "-f", path)
		}
	}
}
