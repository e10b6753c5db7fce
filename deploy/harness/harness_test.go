// Package harness tests Muster from outside, as its users run it: real programs, in processes of their own.
package harness

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/musterv1"
)

// patience only keeps a test that has failed from hanging. No test measures time by it.
const patience = 2 * time.Minute

// TestMain builds the programs, puts them on PATH, and moves to the top of the repository.
func TestMain(m *testing.M) {
	if err := os.Chdir("../.."); err != nil {
		log.Fatal(err)
	}
	bin, err := filepath.Abs("bin/test")
	if err != nil {
		log.Fatal(err)
	}
	build := exec.Command("go", "build", "-o", bin+"/", "./cmd/muster", "./deploy/examples/primes", "./deploy/examples/api", "github.com/nats-io/nats-server/v2", "go.etcd.io/etcd/server/v3")
	if out, err := build.CombinedOutput(); err != nil {
		log.Fatalf("%v\n%s", err, out)
	}
	os.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	os.Unsetenv("MUSTER_TOKEN")
	m.Run()
}

// eventually asks until the answer is yes.
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

func write(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// read takes a file that is not there for an empty one.
func read(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

// A daemon is a program that runs until its test ends.
type daemon struct {
	t      testing.TB
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

func start(t testing.TB, cmd *exec.Cmd) *daemon {
	t.Helper()
	out, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer out.Close()
	cmd.Stdout, cmd.Stderr = out, out
	require.NoError(t, cmd.Start())
	d := &daemon{t, cmd, out.Name(), make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(d.exited)
	}()
	t.Cleanup(func() {
		if d.stop(syscall.SIGTERM); t.Failed() {
			t.Logf("%s:\n%s", cmd.Args, read(d.log))
		}
	})
	return d
}

// says waits until the program has written something that matches, and returns the last group of that.
func (d *daemon) says(pattern string) string {
	d.t.Helper()
	var match []string
	eventually(d.t, fmt.Sprint(d.cmd.Args, " says ", pattern), func() bool {
		exited := d.hasExited()
		match = regexp.MustCompile(pattern).FindStringSubmatch(read(d.log))
		require.False(d.t, match == nil && exited, "%s has exited without saying %s", d.cmd.Args, pattern)
		return match != nil
	})
	return match[len(match)-1]
}

func (d *daemon) ready() *daemon {
	d.t.Helper()
	d.says("(?m)^ready ")
	return d
}

func (d *daemon) hasExited() bool {
	select {
	case <-d.exited:
		return true
	default:
		return false
	}
}

// stop returns the exit code.
func (d *daemon) stop(signal syscall.Signal) int {
	d.t.Helper()
	_ = d.cmd.Process.Signal(signal) // it may have exited
	eventually(d.t, fmt.Sprint(d.cmd.Args, " exits"), d.hasExited)
	return d.cmd.ProcessState.ExitCode()
}

// A user types commands, with MUSTER_CONFIG set to a data directory's client.yaml.
type user struct {
	t   testing.TB
	dir string
}

type result struct {
	code           int
	stdout, stderr string
}

func (u user) command(args ...string) *exec.Cmd {
	cmd := exec.Command("muster", args...)
	cmd.Env = append(os.Environ(), "MUSTER_CONFIG="+filepath.Join(u.dir, "client.yaml"))
	return cmd
}

func (u user) try(args ...string) result {
	u.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := u.command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	require.NoError(u.t, cmd.Start())
	defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait()
	return result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func (u user) must(args ...string) string {
	u.t.Helper()
	r := u.try(args...)
	require.Zero(u.t, r.code, "muster %s: %s", args, r.stderr)
	return r.stdout
}

// refused requires an exit code, and one line that holds the words.
func (u user) refused(code int, words string, args ...string) {
	u.t.Helper()
	r := u.try(args...)
	require.Contains(u.t, r.stderr, words)
	require.Equal(u.t, 1, strings.Count(r.stderr, "\n"), r.stderr)
	require.Equal(u.t, code, r.code)
}

func (u user) apply(docs ...string) string {
	u.t.Helper()
	return u.must("apply", "-f", write(u.t, "documents.yaml", strings.Join(docs, "\n---\n")))
}

// script is a job whose pods each take 1 CPU and run a shell script.
func script(name string, pods int, text string, more ...string) string {
	return fmt.Sprintf("{kind: Job, name: %s, podSets: [{count: %d, resources: {cpu: 1}, command: [sh, -c, %q]}], %s}", name, pods, text, strings.Join(more, ", "))
}

func (u user) get(into proto.Message, args ...string) {
	u.t.Helper()
	u.decode(u.must(append([]string{"get", "-o", "json"}, args...)...), into)
}

func (u user) decode(text string, into proto.Message) {
	u.t.Helper()
	require.NoError(u.t, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal([]byte(text), into))
}

func (u user) jobs() []*musterv1.Job {
	u.t.Helper()
	list := new(musterv1.ListJobsResponse)
	u.get(list, "jobs")
	return list.GetItems()
}

func (u user) status(name string) *musterv1.JobStatus {
	u.t.Helper()
	job := new(musterv1.Job)
	u.get(job, "job", name)
	return job.GetStatus()
}

func (u user) await(name string, state musterv1.JobStatus_State) (status *musterv1.JobStatus) {
	u.t.Helper()
	eventually(u.t, fmt.Sprint("job ", name, " is ", state), func() bool {
		status = u.status(name)
		require.True(u.t, status.GetState() == state || !status.GetState().Finished(), "job %s: %v", name, status)
		return status.GetState() == state
	})
	return status
}

func (u user) where(name string) map[string]int {
	u.t.Helper()
	pods := map[string]int{}
	for _, pod := range u.status(name).GetPods() {
		pods[pod.GetCluster()]++
	}
	return pods
}

func (u user) dev(flags ...string) *daemon {
	u.t.Helper()
	return start(u.t, u.command(append([]string{"dev", "--data", u.dir}, flags...)...)).ready()
}

// newDev starts `muster dev`, by default with the examples' fleet, and makes the test a parallel one.
func newDev(t *testing.T, flags ...string) user {
	t.Helper()
	t.Parallel()
	u := user{t, t.TempDir()}
	u.dev(flags...)
	return u
}
