package cli

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/test/internal/harness"
)

func succeeds(t *testing.T, cmd *exec.Cmd, env ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = append(cmd.Environ(), env...), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s: %s", cmd.Args, &stderr)
	return string(out)
}

// worksAnywhere takes a new user's first steps, in an empty directory and with an empty home.
func worksAnywhere(t *testing.T, program, version string) {
	t.Helper()
	dir, home := t.TempDir(), t.TempDir()
	muster := func(args ...string) *exec.Cmd {
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + home, "PATH=/usr/bin:/bin"}
		return cmd
	}
	require.Regexp(t, "^muster "+version+"\n$", succeeds(t, muster("version")))
	harness.Start(t, muster("dev")).Ready()
	require.ElementsMatch(t, []string{"[0] 0", "[1] 1", ""}, strings.Split(succeeds(t, muster("run", "-n", "2", "--", "sh", "-c", "echo $RANK")), "\n"))

	apply := muster("apply", "-f", "-")
	apply.Stdin = strings.NewReader(succeeds(t, muster("examples", "gang")))
	succeeds(t, apply)
	require.Contains(t, succeeds(t, muster("logs", "-f", "gang")), "[6] rank 6 of 7, in ")
}

func TestInstalledWithGo(t *testing.T) {
	bin := t.TempDir()
	succeeds(t, exec.Command("go", "install", "./cmd/muster"), "GOBIN="+bin)
	worksAnywhere(t, filepath.Join(bin, "muster"), `(devel|v\d\S+)`)
}

func TestInstalledFromAnArchive(t *testing.T) {
	out, unpacked, name := t.TempDir(), t.TempDir(), "muster-v1.2.3-"+runtime.GOOS+"-"+runtime.GOARCH
	succeeds(t, exec.Command("sh", "deploy/dist.sh", "v1.2.3"), "OUT="+out, "BUILD_FLAGS=", "TARGETS="+runtime.GOOS+"/"+runtime.GOARCH)
	archive := filepath.Join(out, name+".tar.gz")
	data, err := os.ReadFile(archive)
	require.NoError(t, err)
	require.Equal(t, fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(data), name), harness.Read(filepath.Join(out, "SHA256SUMS")))

	succeeds(t, exec.Command("tar", "-C", unpacked, "-xzf", archive))
	for file := range strings.FieldsSeq("LICENSE README.md docs/install.md deploy/examples/fleet.yaml deploy/systemd/muster-agent.service deploy/systemd/muster-broker.service") {
		require.FileExists(t, filepath.Join(unpacked, name, file))
	}
	worksAnywhere(t, filepath.Join(unpacked, name, "muster"), `v1\.2\.3`)
}
