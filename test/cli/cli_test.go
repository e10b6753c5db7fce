package cli

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/test/internal/harness"
)

// furnished has something of each kind, and a second user, who owns the job "theirs".
func furnished(t *testing.T) (admin, guest harness.User) {
	t.Helper()
	admin = harness.NewDev(t)
	admin.Apply(admin.Must("examples", "reservation"), harness.Script("train", 1, "echo done"))
	guest = admin.As("guest", "--role", "submitter")
	guest.Apply(harness.Script("theirs", 1, "true"))
	return admin, guest
}

// offered returns what a shell would offer at the end of a line, and "FILES" if that is left to the shell.
func offered(u harness.User, line string) string {
	u.T.Helper()
	r := u.Try(append([]string{"__completeNoDesc"}, strings.Split(line, " ")...)...)
	require.Zero(u.T, r.Code)
	require.Regexp(u.T, "^Completion ended with directive: .*\n$", r.Stderr) // which the shell drops
	return strings.Join(strings.Fields(strings.NewReplacer(":4\n", "", ":0\n", "FILES").Replace(r.Stdout)), " ")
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
		"get jobs -o ": "wide json yaml trace", "plan -o ": "json", "report -o ": "csv json", "join east -o k": "kubernetes",
		"apply -f ": "FILES", "restore ": "FILES", "apply ": "", "run --cpu ": "",
	} {
		harness.Eventually(t, "`muster "+line+"` offers "+want, func() bool { return offered(u, line) == want }) // a busy broker may miss its second
	}
	harness.Eventually(t, "a user is offered their own jobs", func() bool { return offered(guest, "logs ") == "theirs" })
	require.Empty(t, offered(guest, "token revoke "))
	for _, shell := range []string{"bash", "zsh", "fish"} {
		require.Contains(t, u.Must("completion", shell), "__complete")
	}
}

func TestCLICompletesInSilenceWithoutABroker(t *testing.T) {
	t.Parallel()
	u := harness.NewUser(t)
	require.Empty(t, offered(u, "get queues "))
	dev := u.Dev()
	require.NoError(t, dev.Cmd.Process.Signal(syscall.SIGSTOP))
	require.Empty(t, offered(u, "get queues "))
	dev.Stop(syscall.SIGKILL)
	require.Empty(t, offered(u, "get queues "))
	require.Equal(t, "queues", offered(u, "get q"))
}

func TestCLISuggestsWhatWasMeant(t *testing.T) {
	u, guest := furnished(t)
	job := func(field string) string { return harness.Write(t, "job.yaml", harness.Script("a", 1, "true", field)) }
	for line, want := range map[string]string{
		"aply -f x": "apply", "jobs": "get jobs", "token creat a --role admin": "create", "help cancle": "cancel",
		"get jobs --wacth": "--watch", "apply -rerun": "--rerun", "get jobs -o jsno": "json", "examples gnag": "gang",
		"report -q reserch": "research", "report --by queue,onwer": "owner", "report -o cvs": "csv",
		"get qeues": "queues", "delete clustre east": "cluster",
		"get job trian": "train", "logs trian": "train", "cancel train boked": "booked", "explain Train": "train",
		"get jobs -q reserch": "research", "delete queue analytcs": "analytics", "get reservation slto": "slot",
		"cordon eats": "east", "drain east/east0": "east/east-0", "get node west0": "west/west-0", "token revoke geust": "guest",
		"run -q reserch true": "research", "apply -f " + job("queue: reserch"): "research", "plan -f " + job("reservation: slots"): "slot",
		"apply -f " + job("retrys: 1"): "retries", "broker --settings " + harness.Write(t, "broker.yaml", "lisen: x"): "listen",
	} {
		harness.Eventually(t, "`muster "+line+"` suggests "+want, func() bool {
			r := u.Try(strings.Fields(line)...)
			require.NotZero(t, r.Code, line)
			require.Equal(t, 1, strings.Count(r.Stderr, "\n"), r.Stderr)
			return strings.Contains(r.Stderr, ` (did you mean "`+want+`"?); `)
		})
	}
	u.Refused(1, `there is no job "unlike"; `, "logs", "unlike")
	guest.Refused(1, `there is no job "trian"; `, "logs", "trian")
}

func TestCLIEndsQuietlyOnAClosedPipe(t *testing.T) {
	u, _ := furnished(t)
	u.Must("wait", "train")
	file := harness.Write(t, "queue.yaml", "{kind: Queue, name: a}")
	fleet, trace := harness.Write(t, "fleet.yaml", u.Must("examples", "fleet")), harness.Write(t, "trace.swf", "1 0 0 10 1 -1 -1 1 10 -1 1 1 1 1 1 1 -1 -1\n")
	for _, line := range []string{
		"--help", "version", "schema", "examples", "examples gang", "completion bash", "get jobs", "get jobs -o json", "get queues -o yaml --watch",
		"logs train", "wait train", "explain train", "plan -f " + file, "apply -f " + file, "delete queue a", "cancel booked", "cordon west", "dashboard",
		"backup -", "join east --out -", "token create a --role viewer", "run yes", "sim --fleet " + fleet + " --trace " + trace + " --out /dev/stdout",
	} {
		reader, writer, err := os.Pipe()
		require.NoError(t, err)
		require.NoError(t, reader.Close())
		var stderr strings.Builder
		cmd := u.Command(strings.Fields(line)...)
		cmd.Stdout, cmd.Stderr = writer, &stderr
		require.Regexp(t, "broken pipe|exit status 141", cmd.Run(), "%s: %s", line, &stderr)
		require.NotContains(t, stderr.String(), "muster:", line)
		require.NoError(t, writer.Close())
	}
}

func TestCLICarriesExamplesThatApply(t *testing.T) {
	u := harness.NewDev(t)
	paths, err := filepath.Glob("deploy/examples/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".yaml")
		require.Regexp(t, "(?m)^"+name+" +[A-Z].*\\.$", u.Must("examples"))
		require.Equal(t, harness.Read(path), u.Must("examples", name))
		if name != "fleet" {
			u.Must("apply", "-f", path)
		}
	}
}
