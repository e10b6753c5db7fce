package harness

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// programs are the packages that Main builds. Go names etcd's program "server".
var programs = []string{
	"./cmd/muster",
	"./deploy/examples/api",
	"./deploy/examples/primes",
	"./test/internal/witness",
	"github.com/nats-io/nats-server/v2",
	"go.etcd.io/etcd/server/v3",
}

// A Program is the path of a muster program. The zero value is the one that [Main] has built from this tree.
type Program string

// Command returns a command that runs the program.
func (p Program) Command(args ...string) *exec.Cmd {
	return command(cmp.Or(string(p), "muster"), args...)
}

// command has no context, because a Daemon is stopped by a signal that it can handle, and not killed when its test ends.
func command(program string, args ...string) *exec.Cmd {
	return exec.Command(program, args...) //nolint:noctx // See above.
}

// Main moves to the top of the repository, builds the programs into bin/test, puts them on PATH and runs the tests.
func Main(m *testing.M) {
	if err := prepare(); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func prepare() error {
	root, err := moduleRoot()
	if err != nil {
		return err
	}
	if err := os.Chdir(root); err != nil {
		return err
	}
	bin := filepath.Join(root, "bin", "test")
	if err := build(bin); err != nil {
		return err
	}
	if err := os.Setenv("PATH", bin+":"+os.Getenv("PATH")); err != nil {
		return err
	}
	// The developer's own token would take the place of the one in a User's config.
	return os.Unsetenv("MUSTER_TOKEN")
}

// moduleRoot returns the nearest directory at or above the working one that has a go.mod.
func moduleRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("there is no go.mod above the working directory; run the tests from within the repository")
}

// build brings the programs in a directory up to date.
//
// `go test` runs the suites as parallel processes, so they take turns under a lock. The first links the programs. For
// the others Go finds them up to date, and so writes no file that is being run. The programs carry no stamp of git's
// state, since a commit or a stray file would then have them linked again.
func build(bin string) error {
	if err := os.MkdirAll(bin, 0o755); err != nil {
		return err
	}
	lock, err := os.Create(filepath.Join(bin, ".lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("cannot lock %s: %w", lock.Name(), err)
	}
	args := append([]string{"build", "-buildvcs=false", "-o", bin + "/"}, programs...)
	out, err := command("go", args...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("cannot build the programs: %w\n%s", err, out)
	}
	return nil
}
