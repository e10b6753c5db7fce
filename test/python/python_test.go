//go:build python

package python

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/client"
	"github.com/muster-sched/muster/test/internal/harness"
)

// interpreter is the one that sees Debian's packages.
const interpreter = "/usr/bin/python3"

func TestMain(m *testing.M) { harness.Main(m) }

// An installation is the folders that have the client and its tests, as PYTHONPATH lists them.
type installation string

// install builds from a copy, since pip leaves files where it builds.
func install(t *testing.T) installation {
	source, target := t.TempDir(), t.TempDir()
	require.NoError(t, os.CopyFS(source, os.DirFS("python")))
	pip := exec.Command(interpreter, "-m", "pip", "install", "--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir",
		"--target", target, source)
	out, err := pip.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.FileExists(t, filepath.Join(target, "muster", "py.typed"))
	return installation(target + ":" + filepath.Join(source, "tests"))
}

// command returns a user's Python, in an empty folder.
func (i installation) command(u harness.User, args ...string) *exec.Cmd {
	cmd := exec.Command(interpreter, args...)
	cmd.Dir = u.T.TempDir()
	cmd.Env = append(os.Environ(), "PYTHONPATH="+string(i), "MUSTER_CONFIG="+filepath.Join(u.Dir, client.FileName))
	return cmd
}

// pass requires that a module of tests, or one test, runs and passes with some more variables.
func (i installation) pass(u harness.User, tests string, env ...string) {
	u.T.Helper()
	cmd := i.command(u, "-m", "unittest", "--verbose", tests)
	cmd.Env = append(cmd.Env, env...)
	result := u.Run(cmd)
	require.Zero(u.T, result.Code, result.Stderr)
	require.Regexp(u.T, `\nRan [1-9]\d* tests? in \S+\n\nOK\n`, result.Stderr)
}

func TestTheInstalledClient(t *testing.T) {
	python := install(t)
	for _, tests := range []string{"test_config", "test_ignore", "test_retries"} {
		t.Run(tests, func(t *testing.T) {
			t.Parallel()
			python.pass(harness.NewUser(t), tests)
		})
	}
	for _, tests := range []string{"test_jobs", "test_reports", "test_workdirs"} {
		t.Run(tests, func(t *testing.T) { python.pass(harness.NewDev(t), tests) })
	}
	for _, test := range []string{"test_follow", "test_submit", "test_upload"} {
		t.Run("test_failover/"+test, func(t *testing.T) { failOver(t, python, test) })
	}
	t.Run("test_tls", func(t *testing.T) { useTLS(t, python) })
	t.Run("manual", func(t *testing.T) { runExample(t, python) })
}

// failOver runs a test that kills the leader, since only that test knows the moment.
func failOver(t *testing.T, python installation, test string) {
	t.Parallel()
	r := harness.NewTrio(t)
	r.Site.Agent("east", t.TempDir()).Ready()
	r.AwaitVoters(3)
	harness.Eventually(t, "the brokers take workdirs", func() bool { return r.Leader().GetStatus().GetLevel() == federation.SupportedLevel })
	replicas := r.ByRole()
	var addresses []string
	for _, replica := range replicas {
		addresses = append(addresses, replica.Address)
	}
	python.pass(r.User, "test_failover.FailoverTest."+test,
		"BROKERS="+strings.Join(addresses, ","), fmt.Sprint("LEADER_PID=", replicas[0].Cmd.Process.Pid))
	harness.Eventually(t, "the leader has exited", replicas[0].HasExited)
}

func useTLS(t *testing.T, python installation) {
	site := harness.NewTLSSite(t)
	other := t.TempDir()
	site.Must(append(site.SetupArgs, "--out", other)...)
	python.pass(site.User, "test_tls", "OTHER_CA="+harness.Read(filepath.Join(other, "broker1", "ca.crt")))
}

// runExample runs the first example of the manual, and compares its output with the block that follows it.
func runExample(t *testing.T, python installation) {
	u := harness.NewDev(t)
	blocks := regexp.MustCompile("(?s)```python\n(.*?)```\\s+```text\n(.*?)```").FindStringSubmatch(harness.Read("docs/python.md"))
	require.NotNil(t, blocks)
	result := u.Run(python.command(u, "-c", blocks[1]))
	require.Equal(t, harness.Result{Stdout: blocks[2]}, result)
}
