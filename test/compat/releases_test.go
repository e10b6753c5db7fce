//go:build compat

package compat

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/test/internal/harness"
)

// releases lists the commits that were released, the oldest first. Add each new one.
var releases = []string{
	"64820e4",
}

func TestMain(m *testing.M) { harness.Main(m) }

// thisVersion is the muster program that the harness builds from this tree.
const thisVersion harness.Program = ""

// A release is a commit's files, and the muster program that they make.
type release struct {
	source  string
	program harness.Program
}

// forEachRelease runs a subtest for each. It makes the test a parallel one.
func forEachRelease(t *testing.T, test func(*testing.T, release)) {
	t.Parallel()
	for _, commit := range releases {
		t.Run(commit, func(t *testing.T) {
			r, err := prepareRelease(commit)
			require.NoError(t, err)
			test(t, r)
		})
	}
}

var preparing sync.Mutex

// prepareRelease builds a commit in bin/compat, unless an earlier run has. It makes the program last, so a run that was
// interrupted leaves nothing that looks complete.
func prepareRelease(commit string) (release, error) {
	preparing.Lock()
	defer preparing.Unlock()
	dir, err := filepath.Abs(filepath.Join("bin", "compat", commit))
	if err != nil {
		return release{}, err
	}
	program := filepath.Join(dir, "muster")
	r := release{source: filepath.Join(dir, "source"), program: harness.Program(program)}
	if _, err := os.Stat(program); !errors.Is(err, fs.ErrNotExist) {
		return r, err
	}
	if err := export(commit, r.source); err != nil {
		return release{}, err
	}
	if _, err := output(r.source, "go", "build", "-buildvcs=false", "-ldflags", "-X main.version="+commit, "-o", program+".new", "./cmd/muster"); err != nil {
		return release{}, err
	}
	return r, os.Rename(program+".new", program)
}

// export replaces a directory with a commit's files.
func export(commit, dir string) error {
	if _, err := output(".", "git", "cat-file", "-e", commit+"^{commit}"); err != nil {
		return fmt.Errorf("git's history lacks the release %s; use a full clone, or run `git fetch --unshallow`: %w", commit, err)
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	archive := dir + ".tar"
	if _, err := output(".", "git", "archive", "--output", archive, commit); err != nil {
		return err
	}
	if _, err := output(dir, "tar", "-xf", archive); err != nil {
		return err
	}
	return os.Remove(archive)
}

// output runs a program in a directory, and returns what it prints. Its error holds all that the program has said.
func output(dir, program string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

// tool returns the path of a program of deploy/tools.
func tool(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("bin", "tools", name))
	require.NoError(t, err)
	require.FileExists(t, path, "run `make compat`, which builds the tools")
	return path
}
