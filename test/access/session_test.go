package access

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

// Run with this variable, the test's own program is a pod. It echoes on a free port, and answers the end of the input with its size.
const echoVariable = "ECHO_SERVER"

func serveEcho() {
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	fmt.Println(listener.Addr().(*net.TCPAddr).Port) //nolint:forcetypeassert // It is a TCP listener.
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		go func(conn net.Conn) {
			defer conn.Close()
			size, _ := io.Copy(conn, conn)
			fmt.Fprint(conn, size)
		}(conn)
	}
}

// startEchoes runs the job "echo", and returns the port of each of its ranks.
func startEchoes(u harness.User, ranks int) (ports []string) {
	self, err := os.Executable()
	require.NoError(u.T, err)
	u.Must("run", "--name", "echo", "-n", fmt.Sprint(ranks), "-e", echoVariable+"=1", "--detach", self)
	for rank := range ranks {
		port := ""
		harness.Eventually(u.T, "it listens", func() bool {
			port = strings.TrimSpace(u.Must("logs", "echo", "--rank", fmt.Sprint(rank)))
			return port != ""
		})
		ports = append(ports, port)
	}
	return ports
}

// echo sends some bytes to an address, and returns all that comes back.
func echo(t *testing.T, address string, sent []byte) []byte {
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer conn.Close()
	go func() {
		_, _ = conn.Write(sent)
		_ = conn.(*net.TCPConn).CloseWrite() //nolint:forcetypeassert // It is a TCP connection.
	}()
	got, _ := io.ReadAll(conn)
	return got
}

func awaitGone(t *testing.T, pid string) {
	number, err := strconv.Atoi(pid)
	require.NoError(t, err)
	harness.Eventually(t, "process "+pid+" is gone", func() bool { return syscall.Kill(number, 0) != nil })
}

func TestAnExecHasItsPodsSurroundings(t *testing.T) {
	u := harness.NewDev(t, "--fleet", harness.Write(t, "fleet.yaml", "{kind: Cluster, name: c, nodes: [{resources: {cpu: 2, nvidia.com/gpu: 2}}]}"))
	u.Must("run", "--name", "j", "-n", "2", "--gpus", "1", "-e", "KEY=value", "--chdir", "/usr", "--detach", "sleep", "600")
	u.Await("j", musterv1.JobStatus_Running)
	require.Equal(t, harness.Result{Code: 7, Stdout: "1 1 value /usr\n", Stderr: "oh\n"},
		u.Try("exec", "j", "--rank", "1", "--", "sh", "-c", "cat; echo $RANK $CUDA_VISIBLE_DEVICES $KEY $(pwd); echo oh >&2; exit 7"))
	text := strings.Repeat(rand.Text(), 400_000)
	require.Equal(t, harness.Result{Stdout: text}, u.Piping(text, "exec", "-i", "j", "cat"))
	require.Equal(t, harness.Result{Stdout: text[:3]}, u.Piping(text, "exec", "-i", "j", "--", "head", "-c", "3"))
	require.Equal(t, "left\n", u.Must("exec", "j", "--", "sh", "-c", "sleep 600 & echo left"), "a child does not hold it up")
	u.Must("exec", "j", "--", "sh", "-c", "yes & while sleep 0.01; do echo >&2; done & sleep 0.1") // Nor do children that write.
	u.Refused(127, "not found", "exec", "j", "no-such-program")
	u.Refused(125, "give one from 0 to 1", "exec", "j", "--rank", "2", "true")
	require.Empty(t, u.Must("logs", "j"))

	stubborn := harness.Start(t, u.Command("exec", "j", "--", "sh", "-c", "trap '' TERM HUP; echo pid $$.; exec sleep 600"))
	pid := stubborn.Says(`pid (\d+)\.`)
	u.Must("cancel", "j")
	stubborn.Says("the pod has ended")
	awaitGone(t, pid)
	u.Await("j", musterv1.JobStatus_Cancelled)
	u.Refused(125, "is Cancelled, and has no pods", "exec", "j", "true")
}

func TestOnlyTheOwnerAndAdminsConnectAndEachUseIsAudited(t *testing.T) {
	t.Parallel()
	admin := harness.NewUser(t)
	dev := admin.Dev()
	ada, bob := admin.As("ada", "--role", "submitter"), admin.As("bob", "--role", "submitter")
	port := startEchoes(ada, 1)[0]
	id := ada.Status("echo").GetId()
	bob.Refused(125, "belongs to ada", "exec", id, "true")
	bob.Refused(1, "belongs to ada", "port-forward", id, "0:"+port)
	admin.Must("exec", id, "true")

	shell := harness.Start(t, ada.Command("exec", "echo", "--", "sh", "-c", "echo pid $$.; exec sleep 600"))
	pid := shell.Says(`pid (\d+)\.`)
	address, forward := ada.Forward("echo", port)
	require.Equal(t, "hi2", string(echo(t, address, []byte("hi"))))
	for _, line := range []string{"bob call=Exec .*PermissionDenied", "admin call=Exec .*true.*OK", "ada call=Exec .*sleep 600", "ada call=PortForward .*" + port} {
		dev.Says("msg=audit who=" + line)
	}
	admin.Must("token", "revoke", "ada")
	shell.Says("revoked")
	forward.Says("revoked")
	awaitGone(t, pid)
	require.Equal(t, musterv1.JobStatus_Running, admin.Status(id).GetState())
}

func TestAForwardReachesOnlyItsPodsOwnPorts(t *testing.T) {
	u := harness.NewDev(t)
	ports := startEchoes(u, 2)
	address, forward := u.Forward("echo", ports[1], "--rank", "1")

	// This connection's reader stalls, and its writer is slowed down to that.
	stalled, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer stalled.Close()
	go func() { _, _ = io.Copy(stalled, rand.Reader) }()
	sent := bytes.Repeat([]byte(rand.Text()), 400_000)
	require.True(t, bytes.Equal(fmt.Append(sent, len(sent)), echo(t, address, sent)))

	others, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer others.Close()
	_, hostPort, _ := net.SplitHostPort(others.Addr().String())
	refusals := map[string]string{hostPort: "not the pod's", ports[1]: "not the pod's", fmt.Sprint(harness.FreePort(t)): "nothing listens"}
	for port, want := range refusals {
		address, refused := u.Forward("echo", port)
		require.Empty(t, echo(t, address, []byte("hi")))
		refused.Says(want)
	}
	u.Refused(1, "the remote port cannot be 0", "port-forward", "echo", "0:0")
	u.Must("cancel", "echo")
	forward.Says("has no pods any more")
}

func TestAnOperatorTurnsSessionsOff(t *testing.T) {
	t.Parallel()
	u, s := harness.NewUser(t), harness.NewSite(t)
	s.Broker(u).Ready()
	s.Agent("east", t.TempDir(), "--no-exec", "--no-port-forward").Ready()
	gate := harness.NewGate(t)
	u.Apply(harness.Script("j", 1, gate.Wait()))
	u.Await("j", musterv1.JobStatus_Running)
	require.Contains(t, u.Must("get", "clusters"), "no exec or interactive jobs, no port forwards: its agent has that turned off")
	u.Refused(125, "does not have the ability Exec: its agent has that turned off", "exec", "j", "true")
	u.Refused(1, "does not have the ability PortForward", "port-forward", "j", "0:80")
	harness.Start(t, u.Command("run", "-i", "cat")).Says("takes no interactive job")
	gate.Open()
}

func TestAnInteractiveJobTakesInputAndEndsWithItsSession(t *testing.T) {
	u := harness.NewDev(t)
	result := u.Piping("b\na\n", "run", "--name", "sorted", "-i", "--", "sh", "-c", "echo first; sort; exit 3")
	require.Equal(t, "first\na\nb\n", result.Stdout)
	require.Equal(t, 3, result.Code)
	require.Equal(t, result.Stdout, u.Must("logs", "sorted"))
	u.Refused(125, "cannot be detached", "run", "-i", "--detach", "cat")
	u.Refused(125, "an array has many tasks", "run", "-t", "--array", "2", "cat")

	cmd := u.Command("run", "--name", "cut", "-i", "--", "sh", "-c", "trap 'exit 0' TERM; echo ready to read; cat")
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	defer input.Close()
	harness.Start(t, cmd).Ready().Stop(syscall.SIGKILL)
	require.Equal(t, "Disconnected", u.Await("cut", musterv1.JobStatus_Failed).GetReason(), "its input was cut short, though it exits 0")
}

func TestAnInteractiveJobHasTheResultOfARankThatFailsAtOnce(t *testing.T) {
	u := harness.NewDev(t)
	for i := range 10 { // The failure races with the session.
		name := fmt.Sprint("j", i)
		result := u.Try("run", "-i", "-n", "2", "--name", name, "--", "sh", "-c", "[ $RANK = 1 ] && exit 3; exec sleep 600")
		require.Contains(t, result.Stderr, "failed (PodFailed): rank 1 exited with code 3")
		require.Equal(t, 3, result.Code)
		require.Equal(t, musterv1.JobStatus_Failed, u.Status(name).GetState())
	}
}

func TestSessionsInPipelines(t *testing.T) {
	u := harness.NewDev(t)
	u.Apply(harness.Script("j", 1, "sleep 600"))
	u.Await("j", musterv1.JobStatus_Running)
	for _, line := range []string{"exec j -it cat", "run -it cat"} {
		result := u.Piping("hi", strings.Fields(line)...)
		require.Equal(t, "hi", result.Stdout)
		require.Contains(t, result.Stderr, "-t is dropped")
		require.Zero(t, result.Code)
	}

	cmd, complaints := u.Command("run", "--name", "yes", "-i", "yes"), new(strings.Builder)
	cmd.Stderr = complaints
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	require.NoError(t, output.Close())
	require.EqualError(t, cmd.Wait(), "exit status 141")
	require.Equal(t, "job yes created\n", complaints.String())
	require.Equal(t, 1, u.Try("wait", "yes").Code)
}

func TestASessionSaysThatItsAgentHasStopped(t *testing.T) {
	t.Parallel()
	u, s, dir := harness.NewUser(t), harness.NewSite(t), t.TempDir()
	s.Broker(u).Ready()
	agent := s.Agent("east", dir).Ready()
	gate := harness.NewGate(t)
	u.Apply(harness.Script("j", 1, gate.Wait()))
	u.Await("j", musterv1.JobStatus_Running)
	shell := harness.Start(t, u.Command("exec", "j", "--", "sh", "-c", "echo ready to sleep; exec sleep 600")).Ready()
	agent.Stop(syscall.SIGTERM)
	shell.Says("the agent of cluster east has stopped or does not answer")
	gate.Open()
}

func TestAFailoverEndsSessionsAndOnlyInteractiveJobs(t *testing.T) {
	t.Parallel()
	r := harness.NewTrio(t)
	r.Site.Agent("east", t.TempDir()).Ready()
	address, forward := r.Forward("echo", startEchoes(r.User, 1)[0])
	follower, cfg := harness.NewUser(t), r.Config()
	cfg.Address = r.ByRole()[1].Address
	require.NoError(t, cfg.Save(filepath.Join(follower.Dir, client.FileName)))
	require.Equal(t, "hi", follower.Piping("hi", "exec", "-i", "echo", "cat").Stdout)
	shell := harness.Start(t, follower.Command("exec", "echo", "--", "sh", "-c", "echo pid $$.; exec sleep 600"))
	interactive := harness.Start(t, r.Command("run", "--name", "shell", "-t", "--", "sh", "-c", "echo begun; sleep 600"))
	pid := shell.Says(`pid (\d+)\.`)
	interactive.Says("begun")

	r.ByRole()[0].Stop(syscall.SIGKILL)
	shell.Says("leader has changed.*the job goes on")
	interactive.Says("leader has changed.*an interactive job ends with its session")
	forward.Says("new ones will work")
	harness.Eventually(t, "the forward works again", func() bool { return string(echo(t, address, []byte("hi"))) == "hi2" })
	awaitGone(t, pid)
	require.Equal(t, 1, r.Try("wait", "shell").Code)
	require.EqualValues(t, 1, r.Await("echo", musterv1.JobStatus_Running).GetAttempt())
	r.Must("cancel", "echo")
	r.Await("echo", musterv1.JobStatus_Cancelled)
}
