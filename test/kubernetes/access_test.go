//go:build kubernetes

package kubernetes

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/test/internal/harness"
)

// oddFolder returns one for a workdir, and what its program check prints.
func oddFolder(t *testing.T) (path, want string) {
	data := strings.Repeat(rand.Text(), 200_000)
	path = harness.Folder(t, map[string]string{
		"check":                              "#!/bin/sh\nset -e; test -d empty; sha256sum < link; cat ü*/*; echo changed > data; chmod 600 data; id -u",
		"data":                               data,
		"ü \xff/" + strings.Repeat("n", 200): "named\n",
	})
	require.NoError(t, os.Mkdir(filepath.Join(path, "empty"), 0o755))
	require.NoError(t, os.Symlink("data", filepath.Join(path, "link")))
	return path, fmt.Sprintf("%x  -\nnamed\n", sha256.Sum256([]byte(data)))
}

func podsStartInTheirWorkdir(t *testing.T, f *fleet) {
	l, east, west := joinedPair(t, f)
	folder, want := oddFolder(t)
	l.Apply(job("j", "command: [./check], kubernetes: {securityContext: {runAsUser: 1234}}, "+l.seats(3), "maxClusters: 2, workdir: "+folder))
	require.Equal(t, []string{"Completed"}, reasons(l.Await("j", succeeded)))
	for rank := range 3 {
		require.Equal(t, want+"1234\n", l.Must("logs", "j", "--rank", fmt.Sprint(rank)))
	}
	l.requireNothingLeft(east, west)

	run := func(args ...string) harness.Result { return l.Try(append([]string{"run", "--cpu", "10m"}, args...)...) }
	require.Equal(t, "/bin\n", run("--image", "images.test/shell:1", "--chdir", "/bin", "pwd").Stdout)
	require.Contains(t, run("--image", "images.test/shell:1", "cat", "train.py").Stderr, "send its folder")
	require.Contains(t, run("--image", "images.test/bare:1", "--workdir", folder, "busybox", "ls").Stderr, "an agent with --helper-image")
}

func aShellAndAForwardReachAPod(t *testing.T, f *fleet) {
	l := f.newLab(t)
	l.join(f.west)
	page := strings.Repeat(rand.Text(), 200_000)
	l.Apply(job("j", "command: [httpd, -f, -p, '127.0.0.1:8888'], env: {KEY: value}", "gracePeriod: 1s, workdir: "+harness.Folder(t, map[string]string{"page": page})))
	l.Await("j", running)
	require.Equal(t, harness.Result{Code: 7, Stdout: "in value 0 page\n", Stderr: "oh\n"},
		l.Piping("in ", "exec", "-i", "j", "--", "sh", "-c", "cat; echo $KEY $RANK *; echo oh >&2; exit 7"))
	require.Equal(t, harness.Result{Stdout: page}, l.Piping(page, "exec", "-i", "j", "cat"))
	l.OnTerminal("exec j -it -- sh").DriveShell()

	address, forward := l.Forward("j", 8888)
	response, err := http.Get("http://" + address + "/page")
	require.NoError(t, err)
	defer response.Body.Close()
	got, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, sha256.Sum256([]byte(page)), sha256.Sum256(got))

	sleeper := harness.Start(t, l.Command("exec", "j", "--", "sh", "-c", "echo ready to sleep; sleep 600")).Ready()
	l.Must("cancel", "j")
	harness.Eventually(t, "the exec ends with its pod", sleeper.HasExited)
	forward.Says("has no pods any more")
}

func anInteractiveJobRunsInAPod(t *testing.T, f *fleet) {
	l := f.newLab(t)
	east := l.join(f.east)
	const run = "run --image images.test/shell:1 --cpu 10m "
	l.OnTerminal(run + "-it -- sh").DriveShell()
	result := l.Piping("b\na\n", append(strings.Fields(run+"-i -- sh -c"), "echo first; sort")...)
	require.Equal(t, "first\na\nb\n", result.Stdout)
	require.Zero(t, result.Code, result.Stderr)

	cmd := l.Command(append(strings.Fields(run+"--name cut -i -- sh -c"), "echo ready to read; cat")...)
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	defer input.Close()
	harness.Start(t, cmd).Ready().Stop(syscall.SIGKILL)
	require.Equal(t, "Disconnected", l.Await("cut", failed).GetReason(), "its input was cut short, though it exits 0")
	east.awaitEmpty()
}
